"""From class statistics to log-odds and Fisher's directions."""

from dataclasses import dataclass

import numpy as np

from skimbal._core.header import Header
from skimbal._core.saving import saved_as
from skimbal._fisher.algebra import discriminant_axes, shrink, whiten
from skimbal._fisher.options import Options
from skimbal._fisher.statistics import ClassStatistics


@saved_as("Discriminant")
@dataclass(frozen=True)
class Discriminant:
    """A fitted discriminant. `FisherDiscriminant` documents the fields it shows."""

    classes: np.ndarray
    header: Header
    statistics: ClassStatistics
    priors: np.ndarray
    xbar: np.ndarray
    covariance: np.ndarray
    shrinkage: float
    coef: np.ndarray
    intercept: np.ndarray
    scalings: np.ndarray
    directions: np.ndarray
    explained_variance_ratio: np.ndarray


def solve(
    options: Options, classes: np.ndarray, header: Header, statistics: ClassStatistics
) -> Discriminant:
    """Find the discriminant. A class with no weight so far gets no probability."""
    seen = statistics.weights > 0
    shares = statistics.weights / statistics.weights.sum()
    priors = shares if options.priors is None else np.where(seen, options.priors, 0)
    priors = priors / priors.sum()
    xbar = shares @ statistics.means
    if options.pooled:
        covariance = statistics.pooled_covariance()
    else:
        covariance, shares = statistics.balanced_covariance(), seen / seen.sum()
    shrinkage = shrink(covariance.matrix, options.shrinkage, covariance.n_rows)

    # In this basis the covariance is the identity, so the nearest centroid wins.
    offsets = statistics.means - xbar
    basis = whiten(covariance.matrix, offsets[seen], statistics.sizes.sum())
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
        covariance=covariance.matrix,
        shrinkage=shrinkage,
        coef=coef,
        intercept=constants - coef @ xbar,
        scalings=scalings,
        directions=(scalings / np.where(lengths > 0, lengths, 1)).T,
        explained_variance_ratio=axes.variances,
    )
