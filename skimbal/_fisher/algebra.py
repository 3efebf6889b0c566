"""The linear algebra: shrinking and whitening a covariance, and Fisher's axes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh, lapack, svd

from skimbal._persistence.codec import saved_as

# Among standardised columns, a direction with less variance than this has none. It
# is the square of the `tol` of scikit-learn's LinearDiscriminantAnalysis.
MIN_VARIANCE = 1e-8
# A column whose deviation within the classes is under this share of the distance
# between them varies only by rounding.
MIN_DEVIATION = 1e-7


@dataclass(frozen=True)
class Axes:
    """Orthonormal axes, one a column, with the variance along each, largest first."""

    vectors: np.ndarray
    variances: np.ndarray


@saved_as("Shrinkage")
@dataclass(frozen=True)
class Shrinkage:
    """How far a covariance moves toward a diagonal one.

    The targets are those of LinearDiscriminantAnalysis: the mean variance for a given
    amount, and each column's own variance for "auto".
    """

    amount: float
    to_mean: bool

    @classmethod
    def choose(
        cls, covariance: np.ndarray, option: float | str | None, n_rows: float
    ) -> Self:
        """Resolve the `shrinkage` option, for a covariance that is worth `n_rows`."""
        if not isinstance(option, str):
            return cls(float(option or 0), to_mean=True)
        correlation = _standardise(covariance, np.sqrt(covariance.diagonal()))
        squares = np.vdot(correlation, correlation)
        return cls(oas(squares, len(correlation), n_rows), to_mean=False)

    def ridge(self, variances: np.ndarray) -> np.ndarray:
        """Return what is added to the diagonal."""
        target = (
            np.full_like(variances, variances.mean()) if self.to_mean else variances
        )
        return self.amount * target

    def apply(self, covariance: np.ndarray) -> None:
        """Shrink a covariance in place."""
        ridge = self.ridge(covariance.diagonal())
        covariance *= 1 - self.amount
        np.fill_diagonal(covariance, covariance.diagonal() + ridge)


@dataclass(frozen=True)
class Scales:
    """Each column's deviation or, if it has none, the range of its class means."""

    values: np.ndarray
    varies: np.ndarray

    @classmethod
    def of(cls, variances: np.ndarray, offsets: np.ndarray) -> Self:
        deviations, gaps = np.sqrt(variances), np.ptp(offsets, axis=0)
        varies = deviations > MIN_DEVIATION * gaps
        return cls(np.where(varies, deviations, gaps), varies)

    def outnumber(self, degrees_of_freedom: float) -> bool:
        """Say whether so many columns vary that they could separate any labels."""
        return bool(np.count_nonzero(self.varies) > degrees_of_freedom)


def whiten(covariance: np.ndarray, offsets: np.ndarray, n_rows: float) -> np.ndarray:
    """Return a basis, one vector a column, in which the covariance is the identity.

    Directions with no variance are dropped, unless the class means, `offsets`, differ
    along them. Those separate classes perfectly, and are given `MIN_VARIANCE`. With
    more columns than rows, some combination of columns separates any labels at all,
    so then only a column that does it alone counts.
    """
    columns = Scales.of(covariance.diagonal(), offsets)
    scales, used = columns.values, np.flatnonzero(columns.values)
    if columns.outnumber(n_rows - len(offsets)):
        offsets = np.where(columns.varies, 0, offsets)
    standardised = _standardise(covariance, scales)
    axes = _whiten_regular(standardised)
    if axes is None:
        axes = _whiten_singular(standardised, offsets[:, used] / scales[used])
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


def _whiten_singular(covariance: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    variances, axes = eigh(
        covariance.T, driver="evd", overwrite_a=True, check_finite=False
    )
    n_flat = np.searchsorted(variances, MIN_VARIANCE)
    flat, axes = axes[:, :n_flat], axes[:, n_flat:]
    axes /= np.sqrt(variances[n_flat:])
    if n_flat:
        axes = np.hstack([flat @ separating_axes(offsets @ flat), axes])
    return axes


def separating_axes(offsets: np.ndarray) -> np.ndarray:
    """Whiten the directions where class means differ, in a space of no variance."""
    principal = _principal_axes(offsets)
    return principal.vectors[:, principal.variances > MIN_VARIANCE] / MIN_VARIANCE**0.5


def discriminant_axes(centroids: np.ndarray, shares: np.ndarray, n_axes: int) -> Axes:
    """Return the axes that best spread whitened class means, with shares of variance.

    Each axis has the last class above the first. Where the means span fewer than
    `n_axes` dimensions, the remaining axes are zero.
    """
    centroids = centroids - shares @ centroids
    principal = _principal_axes(np.sqrt(shares)[:, np.newaxis] * centroids)
    total = principal.variances.sum()
    rank = np.count_nonzero(principal.variances[:n_axes] > 1e-24 * total)
    found = principal.vectors[:, :rank]

    vectors, ratios = np.zeros((len(found), n_axes)), np.zeros(n_axes)
    vectors[:, :rank] = found * np.copysign(1, (centroids[-1] - centroids[0]) @ found)
    ratios[:rank] = principal.variances[:rank] / total
    return Axes(vectors, ratios)


def _principal_axes(points: np.ndarray) -> Axes:
    """Return the principal axes of points about zero, with their sums of squares."""
    _, lengths, axes = svd(points, full_matrices=False, check_finite=False)
    return Axes(axes.T, lengths**2)


def _standardise(covariance: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the covariance of the columns over their scales, where those are not 0."""
    used = np.flatnonzero(scales)
    standardised = covariance[used].take(used, axis=1)
    standardised /= scales[used]
    standardised /= scales[used, np.newaxis]
    return standardised


def oas(squares: float, width: int, n_rows: float) -> float:
    """Return the oracle approximating shrinkage, from correlations' sum of squares.

    This is equation 23 of Chen et al. (2010), less its terms in 2 / n_features, as in
    `sklearn.covariance.oas`.
    """
    numerator, denominator = squares + width**2, (n_rows + 1) * (squares - width)
    return float(numerator / denominator) if numerator < denominator else 1.0
