"""Format 4's records of columns."""

from collections.abc import Callable

from skimbal._persistence.state import State

UPGRADES: dict[str, Callable[[State], object]] = {}
