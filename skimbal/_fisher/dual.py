"""The dual solve: the primal's model, from a Gram matrix of rows by rows.

With more columns than rows, the covariance is too large to build. It is R'R, where R
holds the rows' residuals from their class means, and RR' has the same non-zero
eigenvalues. The model needs only the directions that tell the class means apart, so the
solve whitens a space that holds those, with about as many dimensions as classes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, eigh, qr, solve_triangular

from skimbal._fisher.primal import (
    MIN_VARIANCE,
    ColumnScales,
    Shrinkage,
    Whitening,
    separating_axes,
)
from skimbal._fisher.products import ShiftedRows, check_finite
from skimbal._fisher.statistics import KeptRows, Pooling
from skimbal._utils.arrays import Matrix, to_dense


@dataclass(frozen=True)
class Residuals:
    """The matrix R, with a row for each training row, whose R'R is the covariance.

    Subtracting the means would fill sparse rows, so it is done to their products.
    """

    rows: Matrix  # as in `ShiftedRows`
    codes: np.ndarray
    shares: np.ndarray  # (n_classes, n_rows) Of each row in each class's weight.
    row_scales: np.ndarray  # (n_rows, 1) What each centred row is multiplied by.

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")
    def from_rows(cls, kept: KeptRows, pooling: Pooling) -> Self:
        """Factor the classes' shared covariance."""
        rows = ShiftedRows.from_rows(kept.X, kept.labels)
        codes = np.sort(kept.labels.codes)
        weights = np.ones(len(codes)) if rows.weights is None else rows.weights
        shares = np.zeros((len(kept.means), len(codes)))
        shares[codes, np.arange(len(codes))] = weights / kept.weights[codes]
        row_scales = np.sqrt(weights * pooling.factors[codes])[:, np.newaxis]
        return cls(rows.X, codes, shares, row_scales)

    def __len__(self) -> int:
        return len(self.codes)

    def scale_columns(self, factors: np.ndarray) -> Self:
        """Multiply each column of R by a factor."""
        if isinstance(self.rows, np.ndarray):
            return replace(self, rows=self.rows * factors)
        return replace(self, rows=self.rows @ sparse.diags_array(factors))

    def matmat(self, matrix: np.ndarray) -> np.ndarray:
        """Return R times `matrix`."""
        return self._centre(self.rows @ matrix)

    def rmatmat(self, matrix: np.ndarray) -> np.ndarray:
        """Return R' times `matrix`."""
        matrix = self.row_scales * matrix
        by_class = np.zeros((len(self.shares), matrix.shape[1]))
        np.add.at(by_class, self.codes, matrix)
        return ((matrix - self.shares.T @ by_class).T @ self.rows).T

    def gram(self) -> np.ndarray:
        """Return RR'."""
        return self._centre(self._centre(to_dense(self.rows @ self.rows.T)).T)

    def covariance(self) -> np.ndarray:
        """Return R'R."""
        factor = self._centre(to_dense(self.rows.copy()))
        return factor.T @ factor

    @np.errstate(invalid="ignore", over="ignore")
    def variances(self) -> np.ndarray:
        """Return the diagonal of R'R."""
        weights = self.row_scales.ravel() ** 2
        totals = np.bincount(self.codes, weights, len(self.shares))
        about_origins = weights @ self.rows**2
        return np.maximum(about_origins - totals @ (self.shares @ self.rows) ** 2, 0)

    def _centre(self, values: np.ndarray) -> np.ndarray:
        """Subtract the class means and scale the rows, in place."""
        values -= (self.shares @ values)[self.codes]
        values *= self.row_scales
        return values


def solve_dual(
    kept: KeptRows,
    means: np.ndarray,
    pooling: Pooling,
    shrinkage_option: float | str | None,
) -> Whitening:
    """Find the part of `solve_primal`'s basis in which the centred `means` differ."""
    residuals = Residuals.from_rows(kept, pooling)
    variances = residuals.variances()
    check_finite(variances, kept.X)
    if isinstance(shrinkage_option, str):
        shrinkage = _choose_shrinkage(residuals, variances, pooling.effective_size)
    else:
        shrinkage = Shrinkage.from_amount(shrinkage_option)

    ridge = shrinkage.ridge(variances)
    shrunk = (1 - shrinkage.amount) * variances + ridge
    scales = ColumnScales.from_variances(shrunk, means)
    # Too slight a ridge leaves no variance outside the span of the rows.
    n_unshrunk = np.count_nonzero(scales.varies & (ridge < MIN_VARIANCE * shrunk))
    if ridge.any() and n_unshrunk <= len(residuals) - len(means):
        ridge = np.maximum(ridge, MIN_VARIANCE * shrunk)
        basis = _whiten_with_ridge(residuals, means, scales, shrinkage.amount, ridge)
    else:
        scales = ColumnScales.from_variances(variances, means)
        basis = _whiten_row_space(
            residuals, means, scales, kept.sizes.sum() - len(means)
        )
    return Whitening(basis, shrinkage, covariance=None)


def _choose_shrinkage(
    residuals: Residuals, variances: np.ndarray, n_rows: float
) -> Shrinkage:
    """Use the Gram matrix, whose sum of squares is that of the correlations."""
    gram = residuals.scale_columns(_reciprocal(np.sqrt(variances))).gram()
    width = int(np.count_nonzero(variances))
    return Shrinkage.from_oas(np.square(gram).sum(), width, n_rows)


def _whiten_with_ridge(
    residuals: Residuals,
    means: np.ndarray,
    scales: ColumnScales,
    amount: float,
    ridge: np.ndarray,
) -> np.ndarray:
    """Scale the columns so that the shrunk covariance is R'R + I, and whiten that.

    By Woodbury's identity, its inverse is I - R'(RR' + I)^-1 R.
    """
    factors = _reciprocal(np.sqrt(ridge)) * scales.varies
    residuals = residuals.scale_columns((1 - amount) ** 0.5 * factors)
    points = (means * factors).T
    gram = residuals.gram()
    gram[np.diag_indices_from(gram)] += 1
    cholesky = cho_factor(gram, overwrite_a=True, check_finite=False)
    dual_coef = cho_solve(cholesky, residuals.matmat(points), check_finite=False)
    axes = _orthonormal(points - residuals.rmatmat(dual_coef))
    root = np.vstack([residuals.matmat(axes), np.eye(axes.shape[1])])
    axes = solve_triangular(np.linalg.qr(root, mode="r"), axes.T, trans="T").T
    axes *= factors[:, np.newaxis]
    return _with_separating_axes(axes, _in_constant_columns(means, scales), scales)


def _whiten_row_space(
    residuals: Residuals,
    means: np.ndarray,
    scales: ColumnScales,
    degrees_of_freedom: float,
) -> np.ndarray:
    """Whiten the span of the standardised residuals, as a pseudo-inverse would."""
    factors = _reciprocal(scales.values) * scales.varies
    residuals = residuals.scale_columns(factors)
    variances, vectors = eigh(
        residuals.gram(), driver="evd", overwrite_a=True, check_finite=False
    )
    n_null = np.searchsorted(variances, MIN_VARIANCE)
    variances, vectors = variances[n_null:, np.newaxis], vectors[:, n_null:]

    def whitened(points: np.ndarray) -> np.ndarray:
        return vectors.T @ residuals.matmat(points.T) / variances

    def in_null_space(points: np.ndarray) -> np.ndarray:
        return points - residuals.rmatmat(vectors @ whitened(points)).T

    rotation = _orthonormal(whitened(means * factors))
    axes = residuals.rmatmat(vectors @ (rotation / variances))
    axes *= factors[:, np.newaxis]
    null_means = _in_constant_columns(means, scales)
    if not scales.can_separate_any_labels(degrees_of_freedom):
        # The second pass removes what rounding left of the first.
        null_means += in_null_space(in_null_space(means * factors))
    return _with_separating_axes(axes, null_means, scales)


def _in_constant_columns(means: np.ndarray, scales: ColumnScales) -> np.ndarray:
    """Standardise the class means, and zero them in the columns that vary."""
    return means * _reciprocal(scales.values) * ~scales.varies


def _with_separating_axes(
    axes: np.ndarray, null_means: np.ndarray, scales: ColumnScales
) -> np.ndarray:
    """Add the directions of no variance in which the standardised means differ."""
    if not null_means.any():
        return axes
    units = _reciprocal(scales.values)[:, np.newaxis]
    return np.hstack([separating_axes(null_means) * units, axes])


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return qr(vectors, mode="economic", check_finite=False)[0]


def _reciprocal(values: np.ndarray) -> np.ndarray:
    """Return one over each value, but zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
