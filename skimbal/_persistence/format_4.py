"""From saved format 4 to format 5, one record at a time.

Each function takes a record's fields, in which inner records have been upgraded
already. A field that format 4 added may be absent, if the model was saved before that.
"""

from collections.abc import Callable

from skimbal._persistence import _columns, _fisher, _threshold
from skimbal._persistence.state import TAG, State, tagged, without


def from_format_4(state: State) -> State:
    """Upgrade every record in a fitted estimator's result."""
    if "_result" not in state:
        return state
    return state | {"_result": _upgraded(state["_result"])}


def _upgraded(plain: object) -> object:
    if type(plain) is tuple:
        return tuple(map(_upgraded, plain))
    if not (isinstance(plain, dict) and TAG in plain):
        return plain
    fields = {name: _upgraded(value) for name, value in without(plain, TAG).items()}
    if upgrade := UPGRADES.get(plain[TAG]):
        return upgrade(fields)
    return tagged(plain[TAG], **fields)


def _groups(old: State) -> State:
    return tagged("Groups", ids=old["ids"], given=old["grouped"])


UPGRADES: dict[str, Callable[[State], object]] = {
    "Bundles": _groups,
    **_columns.UPGRADES,
    **_fisher.UPGRADES,
    **_threshold.UPGRADES,
}
