"""Sufficient statistics: all that a discriminant needs to know of its training rows.

They come in two forms, with the same attributes:

- `ClassStatistics` has each class's weight and mean, and the scatter about the means.
  Its size does not depend on the number of rows.
- `KeptRows` has the rows themselves, while they are fewer than the columns, since a
  scatter matrix would then be the larger.

Both are immutable. Their `partial_fit` returns the statistics of all the rows so far,
which do not depend on how those were ordered or cut into chunks.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._fisher.products import (
    MAX_DENSITY,
    ShiftedRows,
    check_finite,
    sum_products,
)
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import map_in_threads, row_slices
from skimbal._utils.validation import check_size

MIN_SLICE_ROWS = 4096  # keeps the matrix product at full speed when X is wide
MAX_THREADED_VALUES = 2**22  # each thread holds a scatter of its own

# How many arrays of each shape a fit holds at once, to check its size in advance.
N_SQUARE_MATRICES = 5  # the covariance, and the eigensolver's input and workspace
N_ROW_COPIES = 3  # as kept, as residuals, and standardised
N_MEAN_COPIES = 10  # with a value for each class and column


@saved_as("ClassStatistics")
@dataclass(frozen=True)
class ClassStatistics:
    """The weights, means and scatter of the classes.

    The private methods write to the arrays of a value that is still being built.
    """

    # (n_classes,) The sum of each class's weights.
    weights: np.ndarray
    # (n_classes,) Each class's `_sample_sizes`.
    sizes: np.ndarray
    # (n_classes, n_features)
    means: np.ndarray
    # (n_classes or 1, n_features, n_features) Sums of products about the class means,
    # for each class or pooled.
    scatter: np.ndarray

    @classmethod
    def fit(cls, X: Matrix, labels: Labels, is_pooled: bool) -> Self:
        """Summarise rows, with one scatter for all classes or one for each."""
        n_classes, n_features = len(labels.classes), X.shape[1]
        n_scatters = 1 if is_pooled else n_classes
        _check_scatter_size(n_scatters, n_features)
        empty = cls(
            weights=np.zeros(n_classes),
            sizes=np.zeros(n_classes),
            means=np.zeros((n_classes, n_features)),
            scatter=np.zeros((n_scatters, n_features, n_features)),
        )
        return empty.partial_fit(X, labels)

    def partial_fit(self, X: Matrix, labels: Labels) -> Self:
        """Add rows, in one pass over slices of them."""
        total = deepcopy(self)
        slices = row_slices(len(labels), X.shape[1], least=MIN_SLICE_ROWS)
        each = map_in_threads if self.scatter.size <= MAX_THREADED_VALUES else map
        for part in each(lambda rows: self._summarise(X[rows], labels[rows]), slices):
            total._merge(part)
        check_finite(total.scatter.diagonal(axis1=1, axis2=2), X)
        return total

    @property
    def is_pooled(self) -> bool:
        return len(self.scatter) == 1

    @np.errstate(invalid="ignore", over="ignore")
    def _summarise(self, X: Matrix, labels: Labels) -> Self:
        """Return the statistics of one slice of rows, in the same form as these."""
        rows = ShiftedRows.from_rows(X, labels)
        weights, sizes = np.zeros(len(self.means)), np.zeros(len(self.means))
        shifted_means, scatter = rows.shifted_means(), np.zeros(self.scatter.shape)
        for code, span in rows.spans.items():
            own = None if rows.weights is None else rows.weights[span]
            if own is None:
                weights[code] = sizes[code] = span.stop - span.start
            else:
                weights[code], sizes[code] = own.sum(), _sample_sizes(own).sum()
            if not self.is_pooled:
                sum_products(rows.X[span], own, out=scatter[code])
        if self.is_pooled:
            sum_products(rows.X, rows.weights, out=scatter[0])
        summary = type(self)(weights, sizes, rows.origins + shifted_means, scatter)
        # Products about the origins become products about the means.
        summary._add_outer_products(shifted_means, -weights)
        return summary

    @np.errstate(invalid="ignore", over="ignore")
    def _merge(self, other: Self) -> None:
        """Add other rows, by the pairwise update of Chan, Golub and LeVeque."""
        total = self.weights + other.weights
        share = other.weights / np.where(total > 0, total, 1)
        differences = other.means - self.means
        self.scatter[:] += other.scatter
        self._add_outer_products(differences, self.weights * share)
        self.means[:] += share[:, np.newaxis] * differences
        self.weights[:] = total
        self.sizes[:] += other.sizes

    def _add_outer_products(self, vectors: np.ndarray, factors: np.ndarray) -> None:
        """Add a multiple of each class's vector's outer product to its scatter."""
        scaled = factors[:, np.newaxis] * vectors
        if self.is_pooled:
            self.scatter[0] += scaled.T @ vectors
        else:
            for code in np.flatnonzero(factors):
                self.scatter[code] += np.outer(scaled[code], vectors[code])


@saved_as("KeptRows")
@dataclass(frozen=True)
class KeptRows:
    """A copy of the training rows that have weight, while the columns are more."""

    # A dense matrix or, as plain arrays that any release of SciPy can load, a CSR
    # matrix's data, indices and indptr.
    rows: np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]
    labels: Labels
    means: np.ndarray
    is_pooled: bool  # whether the scatter, once there are rows enough, is to be pooled

    @classmethod
    def fit(cls, X: Matrix, labels: Labels, is_pooled: bool) -> Self:
        """Copy the rows, and find the class means."""
        used = np.flatnonzero(labels.row_weights)
        _check_rows_size(X, len(used), len(labels.classes))
        X, labels = X[used], labels[used]
        shifted = ShiftedRows.from_rows(X, labels)
        with np.errstate(invalid="ignore", over="ignore"):
            means = shifted.origins + shifted.shifted_means()
        check_finite(means, X)
        if isinstance(X, np.ndarray):
            return cls(np.asarray(X), labels, means, is_pooled)
        return cls((X.data, X.indices, X.indptr), labels, means, is_pooled)

    def partial_fit(self, X: Matrix, labels: Labels) -> Self | ClassStatistics:
        """Add rows, and change to a scatter once that is the smaller."""
        earlier = self.labels
        if len(earlier) + labels.sizes.sum() >= X.shape[1]:
            statistics = ClassStatistics.fit(self.X, earlier, self.is_pooled)
            return statistics.partial_fit(X, labels)
        used = np.flatnonzero(labels.row_weights)
        joined = Labels(
            labels.classes,
            np.append(earlier.codes, labels.codes[used]),
            np.append(earlier.row_weights, labels.row_weights[used]),
        )
        return self.fit(_stack(self.X, X[used]), joined, self.is_pooled)

    @property
    def X(self) -> Matrix:
        if isinstance(self.rows, np.ndarray):
            return self.rows
        return sparse.csr_array(self.rows, (len(self.labels), self.means.shape[1]))

    @property
    def weights(self) -> np.ndarray:
        return self.labels.totals

    @property
    def sizes(self) -> np.ndarray:
        sizes = _sample_sizes(self.labels.row_weights)
        return np.bincount(self.labels.codes, sizes, len(self.means))


Statistics = ClassStatistics | KeptRows


def fit_statistics(X: Matrix, labels: Labels, is_pooled: bool) -> Statistics:
    """Summarise the first rows, in whichever form is the smaller."""
    n_rows = len(labels) if labels.weights is None else np.count_nonzero(labels.weights)
    if n_rows < X.shape[1]:
        return KeptRows.fit(X, labels, is_pooled)
    return ClassStatistics.fit(X, labels, is_pooled)


@dataclass(frozen=True)
class Pooling:
    """How the classes' scatters add up to their shared covariance."""

    factors: np.ndarray  # one for each class's scatter
    effective_size: float  # the number of rows that would estimate it as well

    @classmethod
    def from_statistics(cls, statistics: Statistics, pooled: bool) -> Self:
        """Divide the summed scatter by the total weight, or average the covariances.

        A class of one row has no covariance, and is left out of the average.
        """
        weights, sizes = statistics.weights, statistics.sizes
        usable = sizes > 1
        if pooled or not usable.any():
            return cls(np.full(len(weights), 1 / weights.sum()), sizes.sum())
        factors, sizes = np.zeros(len(weights)), sizes[usable]
        factors[usable] = sizes / (sizes - 1) / weights[usable] / len(sizes)
        return cls(factors, len(sizes) ** 2 / (1 / sizes).sum())


def _sample_sizes(weights: np.ndarray) -> np.ndarray:
    """Count each row as its weight, but at least once.

    So weights that were scaled to sum to one do not pass for a single row.
    """
    return np.maximum(weights, 1)


def _stack(first: Matrix, second: Matrix) -> Matrix:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.vstack([first, second])
    parts = [sparse.csr_array(part.astype(np.float64)) for part in (first, second)]
    return sparse.vstack(parts, format="csr")


def check_n_values(n_values: int, subject: str) -> None:
    """Refuse work on more float64 values than the size limit allows."""
    remedy = "Reduce the columns first, with TruncatedSVD or SelectKBest."
    check_size(8 * n_values, subject, remedy)


def _check_scatter_size(n_scatters: int, n_features: int) -> None:
    # The peak is in the solve, or while the old, the new and a slice's scatters exist.
    n_matrices = max(n_scatters + N_SQUARE_MATRICES, 3 * n_scatters + 1)
    check_n_values(
        n_matrices * n_features**2,
        f"X has {n_features:,} columns, so the fit, with {n_matrices} square matrices "
        "of that width,",
    )


def _check_rows_size(X: Matrix, n_rows: int, n_classes: int) -> None:
    n_features = X.shape[1]
    size = n_rows * n_features
    if not isinstance(X, np.ndarray) and X.nnz < MAX_DENSITY * size:
        size = 2 * X.nnz  # with their indices
    check_n_values(
        N_SQUARE_MATRICES * n_rows**2
        + N_ROW_COPIES * size
        + N_MEAN_COPIES * n_classes * n_features,
        f"X has {n_rows:,} rows and {n_features:,} columns, so the fit",
    )
