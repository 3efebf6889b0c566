"""The linear algebra: shrinking and whitening a covariance, and Fisher's axes."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, lapack, svd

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


def shrink(
    covariance: np.ndarray, shrinkage: float | str | None, n_rows: float
) -> float:
    """Shrink a covariance in place, and return by how much.

    The targets are those of LinearDiscriminantAnalysis: the mean variance for a given
    amount, and each column's own variance for "auto".
    """
    variances = covariance.diagonal().copy()
    if isinstance(shrinkage, str):
        amount, target = _oas(covariance, n_rows), variances
    else:
        amount, target = float(shrinkage or 0), variances.mean()
    covariance *= 1 - amount
    np.fill_diagonal(covariance, (1 - amount) * variances + amount * target)
    return amount


def whiten(covariance: np.ndarray, offsets: np.ndarray, n_rows: float) -> np.ndarray:
    """Return a basis, one vector a column, in which the covariance is the identity.

    Directions with no variance are dropped, unless the class means, `offsets`, differ
    along them. Those separate classes perfectly, and are given `MIN_VARIANCE`. With
    more columns than rows, some combination of columns separates any labels at all,
    so then only a column that does it alone counts.
    """
    deviations, gaps = np.sqrt(covariance.diagonal()), np.ptp(offsets, axis=0)
    varies = deviations > MIN_DEVIATION * gaps
    scales = np.where(varies, deviations, gaps)
    used = np.flatnonzero(scales)
    if np.count_nonzero(varies) > n_rows - len(offsets):
        offsets = np.where(varies, 0, offsets)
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
        turns = _principal_axes(offsets @ flat)
        separating = flat @ turns.vectors[:, turns.variances > MIN_VARIANCE]
        axes = np.hstack([separating / np.sqrt(MIN_VARIANCE), axes])
    return axes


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


def _oas(covariance: np.ndarray, n_rows: float) -> float:
    """Return the oracle approximating shrinkage of the correlation matrix.

    This is equation 23 of Chen et al. (2010), less its terms in 2 / n_features, as in
    `sklearn.covariance.oas`.
    """
    correlation = _standardise(covariance, np.sqrt(covariance.diagonal()))
    squares, width = np.vdot(correlation, correlation), len(correlation)
    numerator, denominator = squares + width**2, (n_rows + 1) * (squares - width)
    return float(numerator / denominator) if numerator < denominator else 1.0
