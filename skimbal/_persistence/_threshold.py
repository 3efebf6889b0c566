"""Format 4's records of the tuner."""

from collections.abc import Callable

from skimbal._persistence.state import State, tagged, without


def _held_out(old: State) -> State:
    return tagged("HeldOut", **without(old, "bundles"), row_groups=old["bundles"])


UPGRADES: dict[str, Callable[[State], object]] = {"HeldOut": _held_out}
