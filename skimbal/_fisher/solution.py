"""The fit of a discriminant, and its result.

Each class is modelled as a Gaussian with its own mean and a covariance that all share.
Once that covariance is whitened, the likeliest class is the one with the nearest mean,
allowing for the priors, and Fisher's directions are the principal axes of the means.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import svd

from skimbal._fisher.dual import Residuals, solve_dual
from skimbal._fisher.primal import Shrinkage, solve_primal
from skimbal._fisher.products import check_finite
from skimbal._fisher.statistics import (
    KeptRows,
    Pooling,
    Statistics,
    check_n_values,
    fit_statistics,
)
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.explanation import Contributions, Explanation, as_shares, gather
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import row_slices
from skimbal._utils.validation import Header


@dataclass(frozen=True)
class Config:
    """The estimator's options, checked and resolved."""

    pooled: bool
    shrinkage: float | str | None
    priors: np.ndarray | None  # None for the observed shares
    n_components: int


def fit_discriminant(
    X: Matrix,
    labels: Labels,
    header: Header,
    config: Config,
    earlier: Statistics | None = None,
) -> "Discriminant":
    """Fit these rows and any earlier ones. A class with no weight has probability 0."""
    if earlier is None:
        statistics = fit_statistics(X, labels, config.pooled)
    else:
        statistics = earlier.partial_fit(X, labels)

    seen = statistics.weights > 0
    shares = statistics.weights / statistics.weights.sum()
    priors = shares if config.priors is None else np.where(seen, config.priors, 0)
    priors = priors / priors.sum()
    xbar = shares @ statistics.means
    means = statistics.means - xbar

    pooling = Pooling.from_statistics(statistics, config.pooled)
    if isinstance(statistics, KeptRows):
        whitening = solve_dual(statistics, means[seen], pooling, config.shrinkage)
    else:
        whitening = solve_primal(statistics, means[seen], pooling, config.shrinkage)
    centroids = means @ whitening.basis * seen[:, np.newaxis]

    slopes, constants = centroids, centroid_intercepts(centroids, priors)
    if len(labels.classes) == 2:
        slopes, constants = np.diff(slopes, axis=0), np.diff(constants)
    coef = slopes @ whitening.basis.T

    class_weights = shares if config.pooled else seen / seen.sum()
    axes, ratios = _principal_axes(
        centroids[seen], class_weights[seen], config.n_components
    )
    deferred = DeferredCovariance(config.pooled, whitening.shrinkage.to_mean)
    return Discriminant(
        classes=labels.classes,
        header=header,
        statistics=statistics,
        priors=priors,
        xbar=xbar,
        covariance=deferred if whitening.covariance is None else whitening.covariance,
        shrinkage=whitening.shrinkage.amount,
        coef=coef,
        intercept=constants - coef @ xbar,
        scalings=whitening.basis @ axes,
        explained_variance_ratio=ratios,
    )


@np.errstate(divide="ignore")
def centroid_intercepts(centroids: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return each class's score at the origin. Its whitened mean is the slope."""
    return np.log(priors) - (centroids**2).sum(axis=1) / 2


def _principal_axes(
    centroids: np.ndarray, shares: np.ndarray, n_axes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes that best spread the centroids, and their shares of variance.

    Each axis is a column, and has the last class above the first. Where the centroids
    span fewer than `n_axes` dimensions, the remaining axes are zero.
    """
    centroids = centroids - shares @ centroids
    weighted = np.sqrt(shares)[:, np.newaxis] * centroids
    _, lengths, vectors = svd(weighted, full_matrices=False, check_finite=False)
    variances = lengths**2
    rank = np.count_nonzero(variances[:n_axes] > 1e-24 * variances.sum())
    found = vectors[:rank].T

    axes, ratios = np.zeros((len(found), n_axes)), np.zeros(n_axes)
    axes[:, :rank] = found * np.copysign(1, (centroids[-1] - centroids[0]) @ found)
    ratios[:rank] = variances[:rank] / variances.sum()
    return axes, ratios


@saved_as("DeferredCovariance")
@dataclass(frozen=True)
class DeferredCovariance:
    """How to build the covariance on request, after the dual solve did without it."""

    pooled: bool
    shrinks_to_mean: bool

    def build(self, kept: KeptRows, shrinkage: float) -> np.ndarray:
        width = kept.means.shape[1]
        check_n_values(
            width * (width + 3 * len(kept.labels)),
            f"X had {width:,} columns, so covariance_",
        )
        pooling = Pooling.from_statistics(kept, self.pooled)
        covariance = Residuals.from_rows(kept, pooling).covariance()
        Shrinkage(shrinkage, self.shrinks_to_mean).apply(covariance)
        return covariance


@saved_as("Discriminant")
@dataclass(frozen=True)
class Discriminant:
    """A fitted discriminant. `FisherDiscriminant` documents the fields it shows."""

    classes: np.ndarray
    header: Header
    statistics: Statistics
    priors: np.ndarray
    xbar: np.ndarray
    covariance: np.ndarray | DeferredCovariance
    shrinkage: float
    coef: np.ndarray
    intercept: np.ndarray
    scalings: np.ndarray
    explained_variance_ratio: np.ndarray

    @cached_property
    def directions(self) -> np.ndarray:
        """The scalings as rows of unit length."""
        lengths = np.hypot.reduce(self.scalings, initial=0)
        return (self.scalings / np.where(lengths > 0, lengths, 1)).T

    @cached_property
    def covariance_matrix(self) -> np.ndarray:
        if isinstance(self.covariance, np.ndarray):
            return self.covariance
        assert isinstance(self.statistics, KeptRows)
        return self.covariance.build(self.statistics, self.shrinkage)

    def explain(self, X: Matrix) -> Explanation:
        """Measure each column's term from the mean row or, if X is sparse, from 0."""
        is_sparse = sparse.issparse(X)

        @np.errstate(invalid="ignore", over="ignore")
        def contributions(rows: slice) -> Contributions:
            if is_sparse:
                part = sparse.csr_array(X[rows], dtype=np.float64)
                terms = [_scale_columns(part, coef) for coef in self.coef]
            else:
                terms = list((X[rows] - self.xbar) * self.coef[:, np.newaxis])
            check_finite(np.array([own.sum() for own in terms]), X)
            return terms

        base = self.intercept if is_sparse else self.intercept + self.coef @ self.xbar
        row_size = X.size // X.shape[0] + 1  # a sparse matrix's size counts its entries
        slices = row_slices(X.shape[0], row_size * len(base), least=1)
        return gather(contributions, slices, base, X.copy(), self.header)

    def feature_importances(self) -> np.ndarray:
        """Return the standard deviation of each column's terms, as a share of all."""
        statistics, weights = self.statistics, self.statistics.weights
        if isinstance(statistics, KeptRows):
            pooling = Pooling.from_statistics(statistics, pooled=True)
            within = Residuals.from_rows(statistics, pooling).variances()
        else:
            within = np.einsum("kjj->j", statistics.scatter) / weights.sum()
        squares = np.square(statistics.means - self.xbar)
        between = np.average(squares, axis=0, weights=weights)
        deviations = np.sqrt(np.maximum(within, 0) + between)
        return as_shares(np.abs(self.coef).sum(axis=0) * deviations)


def _scale_columns(X: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)
