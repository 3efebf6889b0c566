"""From class statistics to log-odds and Fisher's directions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skimbal._fisher.algebra import Shrinkage, discriminant_axes, whiten
from skimbal._fisher.kept import KeptRows, Statistics
from skimbal._fisher.options import Options
from skimbal._fisher.products import check_finite
from skimbal._fisher.statistics import Pooling, check_memory
from skimbal._fisher.wide import choose_shrinkage, whiten_residuals
from skimbal._persistence.codec import saved_as
from skimbal._utils.validation import Header


@saved_as("DeferredCovariance")
@dataclass(frozen=True)
class DeferredCovariance:
    """How to build the covariance of kept rows, which their fit does without."""

    pooled: bool
    shrinkage: Shrinkage

    def build(self, rows: KeptRows) -> np.ndarray:
        width = rows.means.shape[1]
        check_memory(
            width * (width + 3 * len(rows.labels)),
            f"X had {width:,} columns, so covariance_",
        )
        pooling = Pooling.of(rows.weights, rows.sizes, self.pooled)
        covariance = rows.residuals(pooling).covariance()
        self.shrinkage.apply(covariance)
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
    directions: np.ndarray
    explained_variance_ratio: np.ndarray

    @cached_property
    def covariance_matrix(self) -> np.ndarray:
        if isinstance(self.covariance, np.ndarray):
            return self.covariance
        assert isinstance(self.statistics, KeptRows)
        return self.covariance.build(self.statistics)


@dataclass(frozen=True)
class _Whitening:
    """A shrunk covariance, and a basis in which it is the identity."""

    covariance: np.ndarray | DeferredCovariance
    shrinkage: Shrinkage
    basis: np.ndarray


def solve(
    options: Options, classes: np.ndarray, header: Header, statistics: Statistics
) -> Discriminant:
    """Find the discriminant. A class with no weight so far gets no probability."""
    seen = statistics.weights > 0
    shares = statistics.weights / statistics.weights.sum()
    priors = shares if options.priors is None else np.where(seen, options.priors, 0)
    priors = priors / priors.sum()
    xbar = shares @ statistics.means
    if not options.pooled:
        shares = seen / seen.sum()

    # In this basis the covariance is the identity, so the nearest centroid wins.
    offsets = statistics.means - xbar
    whitening = _whiten(options, statistics, offsets[seen])
    basis = whitening.basis
    centroids = offsets @ basis * seen[:, np.newaxis]
    with np.errstate(divide="ignore"):
        slopes, constants = centroids, np.log(priors) - (centroids**2).sum(axis=1) / 2
    if len(classes) == 2:
        slopes, constants = np.diff(slopes, axis=0), np.diff(constants)
    coef = slopes @ basis.T

    axes = discriminant_axes(centroids[seen], shares[seen], options.n_components)
    scalings = basis @ axes.vectors
    lengths = np.hypot.reduce(scalings, initial=0)
    return Discriminant(
        classes=classes,
        header=header,
        statistics=statistics,
        priors=priors,
        xbar=xbar,
        covariance=whitening.covariance,
        shrinkage=whitening.shrinkage.amount,
        coef=coef,
        intercept=constants - coef @ xbar,
        scalings=scalings,
        directions=(scalings / np.where(lengths > 0, lengths, 1)).T,
        explained_variance_ratio=axes.variances,
    )


def _whiten(
    options: Options, statistics: Statistics, offsets: np.ndarray
) -> _Whitening:
    pooling = Pooling.of(statistics.weights, statistics.sizes, options.pooled)
    n_rows = statistics.sizes.sum()
    if isinstance(statistics, KeptRows):
        residuals = statistics.residuals(pooling)
        variances = residuals.variances()
        check_finite(variances, statistics.X)
        shrinkage = choose_shrinkage(
            residuals, variances, options.shrinkage, pooling.n_rows
        )
        basis = whiten_residuals(residuals, variances, shrinkage, offsets, n_rows)
        deferred = DeferredCovariance(options.pooled, shrinkage)
        return _Whitening(deferred, shrinkage, basis)
    covariance = statistics.covariance(pooling)
    shrinkage = Shrinkage.choose(covariance, options.shrinkage, pooling.n_rows)
    shrinkage.apply(covariance)
    return _Whitening(covariance, shrinkage, whiten(covariance, offsets, n_rows))
