"""The results of `algebra` with more columns than rows, from matrices of rows by rows.

The model needs only the directions that tell the class means apart. So these functions
whiten a space that holds those, with about as many dimensions as there are classes.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh, qr, solve_triangular

from skimbal._fisher.algebra import (
    MIN_VARIANCE,
    Scales,
    Shrinkage,
    oas,
    separating_axes,
)
from skimbal._fisher.residuals import Residuals


def choose_shrinkage(
    residuals: Residuals, variances: np.ndarray, option: float | str | None, n: float
) -> Shrinkage:
    """Resolve the `shrinkage` option, for a covariance that is worth `n` rows."""
    if not isinstance(option, str):
        return Shrinkage(float(option or 0), to_mean=True)
    gram = residuals.scaled(_reciprocal(np.sqrt(variances))).gram()
    amount = oas(np.square(gram).sum(), int(np.count_nonzero(variances)), n)
    return Shrinkage(amount, to_mean=False)


def whiten_residuals(
    residuals: Residuals,
    variances: np.ndarray,
    shrinkage: Shrinkage,
    offsets: np.ndarray,
    n_rows: float,
) -> np.ndarray:
    """Return the part of `algebra.whiten`'s basis where the class means differ."""
    ridge, kept = shrinkage.ridge(variances), 1 - shrinkage.amount
    shrunk = kept * variances + ridge
    scales = Scales.of(shrunk, offsets)
    # Too slight a ridge leaves no variance outside the span of the rows.
    n_bare = np.count_nonzero(scales.varies & (ridge < MIN_VARIANCE * shrunk))
    has_ridge = ridge.any() and n_bare <= len(residuals) - len(offsets)
    if not has_ridge:
        scales = Scales.of(variances, offsets)
    units = _reciprocal(scales.values)
    flat = offsets * units * ~scales.varies

    if has_ridge:
        ridge = np.maximum(ridge, MIN_VARIANCE * shrunk)
        factors = _reciprocal(np.sqrt(ridge)) * scales.varies
        axes = _whiten_ridge(residuals.scaled(kept**0.5 * factors), offsets * factors)
    else:
        factors = units * scales.varies
        span = _Span(residuals.scaled(factors))
        axes = span.whiten(offsets * factors)
        if not scales.outnumber(n_rows - len(offsets)):
            # The second pass removes what rounding left of the first.
            flat += span.remove_from(span.remove_from(offsets * factors))
    axes *= factors[:, np.newaxis]
    if not flat.any():
        return axes
    return np.hstack([separating_axes(flat) * units[:, np.newaxis], axes])


def _whiten_ridge(residuals: Residuals, offsets: np.ndarray) -> np.ndarray:
    """Whiten R'R + I, whose inverse is I - R'(RR' + I)^-1 R by Woodbury's identity."""
    gram = residuals.gram()
    gram[np.diag_indices_from(gram)] += 1
    factor = cho_factor(gram, overwrite_a=True, check_finite=False)
    amounts = cho_solve(factor, residuals.times(offsets.T), check_finite=False)
    axes = _orthonormal(offsets.T - residuals.combine(amounts))
    root = np.vstack([residuals.times(axes), np.eye(axes.shape[1])])
    return solve_triangular(np.linalg.qr(root, mode="r"), axes.T, trans="T").T


class _Span:
    """The directions in which the residuals vary, as combinations of their rows."""

    def __init__(self, residuals: Residuals) -> None:
        variances, vectors = eigh(
            residuals.gram(), driver="evd", overwrite_a=True, check_finite=False
        )
        n_flat = np.searchsorted(variances, MIN_VARIANCE)
        self.residuals, self.vectors = residuals, vectors[:, n_flat:]
        self.variances = variances[n_flat:, np.newaxis]

    def whiten(self, points: np.ndarray) -> np.ndarray:
        """Return axes of unit variance that hold the whitened points."""
        turns = _orthonormal(self._whitened(points))
        return self.residuals.combine(self.vectors @ (turns / self.variances))

    def remove_from(self, points: np.ndarray) -> np.ndarray:
        """Return the part of each point that lies outside the span."""
        return points - self.residuals.combine(self.vectors @ self._whitened(points)).T

    def _whitened(self, points: np.ndarray) -> np.ndarray:
        return self.vectors.T @ self.residuals.times(points.T) / self.variances


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return qr(vectors, mode="economic", check_finite=False)[0]


def _reciprocal(values: np.ndarray) -> np.ndarray:
    """Return one over each value, but zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
