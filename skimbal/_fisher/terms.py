"""Each column's term in the log-odds, and how widely the terms vary."""

import numpy as np
from scipy import sparse

from skimbal._fisher.kept import KeptRows, Statistics
from skimbal._fisher.products import check_finite
from skimbal._fisher.solution import Discriminant
from skimbal._fisher.statistics import Pooling
from skimbal._utils.arrays import Matrix
from skimbal._utils.explanation import Contributions, Explanation, as_shares, gather
from skimbal._utils.parallel import row_slices


def explain_terms(model: Discriminant, X: Matrix) -> Explanation:
    """Measure the terms from the mean row or, if X is sparse, from zero."""
    is_sparse = sparse.issparse(X)

    @np.errstate(invalid="ignore", over="ignore")
    def terms(rows: slice) -> Contributions:
        if is_sparse:
            offsets = sparse.csr_array(X[rows], dtype=np.float64)
            found = [_scale_columns(offsets, coef) for coef in model.coef]
        else:
            found = list((X[rows] - model.xbar) * model.coef[:, np.newaxis])
        check_finite(np.array([own.sum() for own in found]), X)
        return found

    base = model.intercept if is_sparse else model.intercept + model.coef @ model.xbar
    row_size = X.size // X.shape[0] + 1  # a sparse matrix's size counts its entries
    slices = row_slices(X.shape[0], row_size * len(base), least=1)
    return gather(terms, slices, base, X.copy(), model.header)


def term_importances(model: Discriminant) -> np.ndarray:
    """Return the standard deviation of each column's terms, as a share of all."""
    deviations = np.sqrt(_variances(model.statistics, model.xbar))
    return as_shares(np.abs(model.coef).sum(axis=0) * deviations)


def _scale_columns(X: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)


def _variances(statistics: Statistics, xbar: np.ndarray) -> np.ndarray:
    """Return each column's variance: that within the classes plus that between them."""
    weights = statistics.weights
    if isinstance(statistics, KeptRows):
        pooling = Pooling.of(weights, statistics.sizes, pooled=True)
        within = statistics.residuals(pooling).variances()
    else:
        within = np.einsum("kjj->j", statistics.scatter) / weights.sum()
    between = np.average(np.square(statistics.means - xbar), axis=0, weights=weights)
    return np.maximum(within, 0) + between
