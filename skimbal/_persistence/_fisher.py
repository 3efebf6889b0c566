"""Format 4's records of the discriminant."""

from collections.abc import Callable

from skimbal._persistence.state import State, tagged, without


def _discriminant(old: State) -> State:
    """Drop the directions, which follow from the scalings."""
    return tagged("Discriminant", **without(old, "directions"))


def _deferred_covariance(old: State) -> State:
    """Drop the amount of shrinkage, which the discriminant has too."""
    to_mean = old["shrinkage"]["to_mean"]
    return tagged("DeferredCovariance", pooled=old["pooled"], shrinks_to_mean=to_mean)


def _sparse_rows(old: State) -> object:
    return old["data"], old["indices"], old["indptr"]


UPGRADES: dict[str, Callable[[State], object]] = {
    "Discriminant": _discriminant,
    "DeferredCovariance": _deferred_covariance,
    "SparseRows": _sparse_rows,
}
