"""The saved form of an estimator.

An estimator's result is saved as plain state: dicts, tuples, arrays and text. A typed
value becomes a dict of its fields, under a tag that `saved_as` gave its class. So a
file names no private class or module, and those may move.

To change the fields of a saved value, add a function to `MIGRATIONS` and a fixture to
``tests/saved``.
"""

from collections.abc import Callable
from typing import TypeVar

from skimbal._persistence.migrations import MIGRATIONS
from skimbal._persistence.state import TAG, State, tagged, without

Value = TypeVar("Value", bound=type)

FORMAT_VERSION = len(MIGRATIONS) + 1

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def saved_as(tag: str) -> Callable[[Value], Value]:
    """Let a dataclass or a named tuple be saved, under a tag that never changes."""

    def register(cls: Value) -> Value:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def save(attributes: State) -> State:
    """Return an estimator's attributes as plain state, in the current format."""
    state = {**attributes, "_format_version": FORMAT_VERSION}
    if "_result" in state:
        state["_result"] = _to_plain(state["_result"])
    return state


def load(state: State, estimator_name: str) -> State:
    """Return an estimator's attributes from its state, in any format so far."""
    version = state["_format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {estimator_name} was saved in format {version}, but this release "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skimbal."
        )
    state = without(state, "_format_version")
    for migrate in MIGRATIONS[version - 1 :]:
        state = migrate(state)
    if "_result" in state:
        state["_result"] = _from_plain(state["_result"])
    return state


def _to_plain(value: object) -> object:
    if tag := _TAGS.get(type(value)):
        names = getattr(value, "__match_args__", ())  # those of its fields
        return tagged(tag, **{name: _to_plain(getattr(value, name)) for name in names})
    if type(value) is tuple:
        return tuple(map(_to_plain, value))
    return value


def _from_plain(plain: object) -> object:
    if isinstance(plain, dict) and TAG in plain:
        fields = without(plain, TAG).items()
        return _CLASSES[plain[TAG]](**{name: _from_plain(v) for name, v in fields})
    if type(plain) is tuple:
        return tuple(map(_from_plain, plain))
    return plain
