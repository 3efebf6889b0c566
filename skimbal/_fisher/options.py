"""The discriminant's options, checked and resolved."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._utils.validation import check_choice, check_number


@dataclass(frozen=True)
class Options:
    """How to solve."""

    pooled: bool
    shrinkage: float | str | None
    priors: np.ndarray | None  # None for the observed shares
    n_components: int

    @classmethod
    def check(
        cls,
        classes: np.ndarray,
        n_features: int,
        *,
        within: str,
        shrinkage: float | str | None,
        priors: ArrayLike | None,
        n_components: int | None,
    ) -> Self:
        """Check the estimator's options against the shape of the data."""
        check_choice("within", within, ["pooled", "balanced"])
        check_number("shrinkage", shrinkage, "[0, 1]", also=["auto", None])
        most = min(len(classes) - 1, n_features)
        name = f"With {len(classes)} classes and {n_features} features, n_components"
        check_number(name, n_components, f"[1, {most}]", integer=True, also=[None])
        checked_priors = _check_priors(priors, classes)
        return cls(within == "pooled", shrinkage, checked_priors, n_components or most)


def _check_priors(priors: ArrayLike | None, classes: np.ndarray) -> np.ndarray | None:
    """Return one probability a class, or None for the observed shares."""
    if priors is None:
        return None
    if isinstance(priors, str) and priors == "uniform":
        return np.full(len(classes), 1 / len(classes))
    values = np.asarray(priors)
    if (
        values.shape != classes.shape
        or values.dtype.kind != "f"
        or not (values.min() > 0 and abs(values.sum() - 1) < 1e-5)
    ):
        raise ValueError(
            "priors must be None, 'uniform' or positive probabilities that sum to 1, "
            f"one for each of the classes {classes.tolist()}; got {priors!r}."
        )
    return values.astype(np.float64)
