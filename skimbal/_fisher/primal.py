"""The primal solve: shrink and whiten a covariance matrix of columns by columns.

To whiten is to find a basis in which the covariance is the identity. A singular
covariance needs no shrinkage for that. Directions with no variance are dropped, unless
the class means differ along them. Those separate classes perfectly, and are given
`MIN_VARIANCE`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh, lapack, svd

from skimbal._fisher.statistics import ClassStatistics, Pooling

# Among standardised columns, a direction with less variance than this has none. It
# is the square of the `tol` of scikit-learn's LinearDiscriminantAnalysis.
MIN_VARIANCE = 1e-8
# A column whose standard deviation within the classes is under this share of the
# distance between them varies only by rounding.
MIN_DEVIATION = 1e-7


@dataclass(frozen=True)
class Shrinkage:
    """How far a covariance moves toward a diagonal one.

    The targets are those of LinearDiscriminantAnalysis: the mean variance for a given
    amount, and each column's own variance for "auto".
    """

    amount: float
    to_mean: bool

    @classmethod
    def from_amount(cls, amount: float | None) -> Self:
        """Shrink as far as the user said."""
        return cls(float(amount or 0), to_mean=True)

    @classmethod
    def from_oas(cls, sum_of_squares: float, width: int, n_rows: float) -> Self:
        """Find the oracle approximating shrinkage of a correlation matrix.

        This is equation 23 of Chen et al. (2010), less its terms in 2 / n_features, as
        in `sklearn.covariance.oas`.
        """
        numerator = sum_of_squares + width**2
        denominator = (n_rows + 1) * (sum_of_squares - width)
        amount = float(numerator / denominator) if numerator < denominator else 1.0
        return cls(amount, to_mean=False)

    def ridge(self, variances: np.ndarray) -> np.ndarray:
        """Return what is added to the diagonal."""
        if self.to_mean:
            return np.full_like(variances, self.amount * variances.mean())
        return self.amount * variances

    def apply(self, covariance: np.ndarray) -> None:
        """Shrink a covariance in place."""
        ridge = self.ridge(covariance.diagonal())
        covariance *= 1 - self.amount
        np.fill_diagonal(covariance, covariance.diagonal() + ridge)


@dataclass(frozen=True)
class Whitening:
    """What a solve finds."""

    basis: np.ndarray  # (n_features, n_axes) In it, the covariance is the identity.
    shrinkage: Shrinkage
    covariance: np.ndarray | None  # after shrinkage, if the solve built it


@dataclass(frozen=True)
class ColumnScales:
    """Each column's standard deviation or, without one, its class means' range."""

    values: np.ndarray
    varies: np.ndarray  # within the classes

    @classmethod
    def from_variances(cls, variances: np.ndarray, means: np.ndarray) -> Self:
        deviations, ranges = np.sqrt(variances), np.ptp(means, axis=0)
        varies = deviations > MIN_DEVIATION * ranges
        return cls(np.where(varies, deviations, ranges), varies)

    def can_separate_any_labels(self, degrees_of_freedom: float) -> bool:
        """Say whether so many columns vary that some combination of them always can.

        A perfect separation is then believed only of a column that achieves it alone.
        """
        return bool(np.count_nonzero(self.varies) > degrees_of_freedom)


def solve_primal(
    statistics: ClassStatistics,
    means: np.ndarray,
    pooling: Pooling,
    shrinkage_option: float | str | None,
) -> Whitening:
    """Whiten the shared covariance, given the centred means of the classes seen."""
    if statistics.is_pooled:
        covariance = pooling.factors[0] * statistics.scatter[0]
    else:
        covariance = np.tensordot(pooling.factors, statistics.scatter, axes=1)
    if isinstance(shrinkage_option, str):
        shrinkage = _choose_shrinkage(covariance, pooling.effective_size)
    else:
        shrinkage = Shrinkage.from_amount(shrinkage_option)
    shrinkage.apply(covariance)
    basis = _whiten(covariance, means, statistics.sizes.sum() - len(means))
    return Whitening(basis, shrinkage, covariance)


def separating_axes(means: np.ndarray) -> np.ndarray:
    """Whiten the directions where class means differ, in a space of no variance."""
    _, lengths, axes = svd(means, full_matrices=False, check_finite=False)
    return axes.T[:, lengths**2 > MIN_VARIANCE] / MIN_VARIANCE**0.5


def _choose_shrinkage(covariance: np.ndarray, n_rows: float) -> Shrinkage:
    correlation = _standardise(covariance, np.sqrt(covariance.diagonal()))
    sum_of_squares = np.vdot(correlation, correlation)
    return Shrinkage.from_oas(sum_of_squares, len(correlation), n_rows)


def _whiten(
    covariance: np.ndarray, means: np.ndarray, degrees_of_freedom: float
) -> np.ndarray:
    """Standardise the columns, so that their units do not matter, and whiten them."""
    columns = ColumnScales.from_variances(covariance.diagonal(), means)
    scales, used = columns.values, np.flatnonzero(columns.values)
    if columns.can_separate_any_labels(degrees_of_freedom):
        means = np.where(columns.varies, 0, means)
    standardised = _standardise(covariance, scales)
    axes = _whiten_regular(standardised)
    if axes is None:
        axes = _whiten_singular(standardised, means[:, used] / scales[used])
    axes /= scales[used, np.newaxis]
    basis = np.zeros((len(scales), axes.shape[1]))
    basis[used] = axes
    return basis


def _whiten_regular(covariance: np.ndarray) -> np.ndarray | None:
    """Return the inverse Cholesky factor, unless some direction may have no variance.

    It takes a fraction of the eigenvectors' time. The sum of its squares is that of the
    inverse variances, and so bounds the least of them.
    """
    factor, failed = lapack.dpotrf(covariance.T)
    if failed or not factor.size:
        return None
    inverse, _ = lapack.dtrtri(factor, overwrite_c=True)
    return inverse if lapack.dlange("F", inverse) < MIN_VARIANCE**-0.5 else None


def _whiten_singular(covariance: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Scale the eigenvectors, and search the null space for separating directions."""
    variances, axes = eigh(
        covariance.T, driver="evd", overwrite_a=True, check_finite=False
    )
    n_null = np.searchsorted(variances, MIN_VARIANCE)
    null_space, axes = axes[:, :n_null], axes[:, n_null:]
    axes /= np.sqrt(variances[n_null:])
    if n_null:
        axes = np.hstack([null_space @ separating_axes(means @ null_space), axes])
    return axes


def _standardise(covariance: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the covariance of the columns over their scales, where those are not 0."""
    used = np.flatnonzero(scales)
    standardised = covariance[used].take(used, axis=1)
    standardised /= scales[used]
    standardised /= scales[used, np.newaxis]
    return standardised
