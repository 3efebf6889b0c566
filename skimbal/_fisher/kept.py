"""The rows themselves, kept while they are fewer than the columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._fisher.products import MAX_DENSITY, check_finite
from skimbal._fisher.residuals import Residuals
from skimbal._fisher.statistics import (
    WORKING_MATRICES,
    ClassStatistics,
    Pooling,
    check_memory,
    check_scatter_memory,
)
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels

WORKING_COPIES = 3  # of the rows: as kept, as residuals, and standardised
WORKING_MEANS = 10  # arrays with a value for each class and column


@saved_as("SparseRows")
@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix as plain arrays."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


@saved_as("KeptRows")
@dataclass(frozen=True)
class KeptRows:
    """Stands in for `ClassStatistics`, whose scatter would be larger than the rows."""

    rows: np.ndarray | SparseRows  # without those of weight zero
    labels: Labels
    means: np.ndarray
    is_pooled: bool  # whether a scatter, once there are rows enough, is to be pooled

    @classmethod
    def of(cls, X: Matrix, labels: Labels, is_pooled: bool) -> Self:
        """Keep a copy of the rows that have weight."""
        used = np.flatnonzero(labels.row_weights)
        _check_memory(X, len(used), len(labels.classes))
        X, labels = X[used], labels[used]
        means = Residuals.of(X, labels, np.ones(len(labels.classes))).means
        check_finite(means, X)
        if isinstance(X, np.ndarray):
            return cls(np.asarray(X), labels, means, is_pooled)
        return cls(SparseRows(X.data, X.indices, X.indptr), labels, means, is_pooled)

    @property
    def X(self) -> Matrix:
        if isinstance(rows := self.rows, np.ndarray):
            return rows
        shape = len(self.labels), self.means.shape[1]
        return sparse.csr_array((rows.data, rows.indices, rows.indptr), shape)

    @property
    def weights(self) -> np.ndarray:
        return self.labels.totals

    @property
    def sizes(self) -> np.ndarray:
        counted = np.maximum(self.labels.row_weights, 1)
        return np.bincount(self.labels.codes, counted, len(self.means))

    def plus(self, X: Matrix, labels: Labels) -> Self | ClassStatistics:
        """Add rows, and change to a scatter once that is the smaller."""
        earlier = self.labels
        if len(earlier) + labels.sizes.sum() >= X.shape[1]:
            return _scatter(self.X, earlier, self.is_pooled).plus(X, labels)
        used = np.flatnonzero(labels.row_weights)
        joined = Labels(
            labels.classes,
            np.append(earlier.codes, labels.codes[used]),
            np.append(earlier.row_weights, labels.row_weights[used]),
        )
        return self.of(_stack(self.X, X[used]), joined, self.is_pooled)

    def residuals(self, pooling: Pooling) -> Residuals:
        """Return a factor of the classes' shared covariance."""
        return Residuals.of(self.X, self.labels, pooling.factors)


Statistics = ClassStatistics | KeptRows


def summarise(X: Matrix, labels: Labels, is_pooled: bool) -> Statistics:
    """Describe the first rows, in the form whose size follows X's smaller side."""
    n_rows = len(labels) if labels.weights is None else np.count_nonzero(labels.weights)
    if n_rows < X.shape[1]:
        return KeptRows.of(X, labels, is_pooled)
    return _scatter(X, labels, is_pooled)


def _scatter(X: Matrix, labels: Labels, is_pooled: bool) -> ClassStatistics:
    n_classes, n_features = len(labels.classes), X.shape[1]
    n_matrices = 1 if is_pooled else n_classes
    check_scatter_memory(n_matrices, n_features)
    return ClassStatistics.empty(n_classes, n_features, n_matrices).plus(X, labels)


def _stack(first: Matrix, second: Matrix) -> Matrix:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.vstack([first, second])
    parts = [sparse.csr_array(part.astype(np.float64)) for part in (first, second)]
    return sparse.vstack(parts, format="csr")


def _check_memory(X: Matrix, n_rows: int, n_classes: int) -> None:
    n_features = X.shape[1]
    size = n_rows * n_features
    if not isinstance(X, np.ndarray) and X.nnz < MAX_DENSITY * size:
        size = 2 * X.nnz  # with their indices
    n_values = WORKING_MATRICES * n_rows**2 + WORKING_COPIES * size
    check_memory(
        n_values + WORKING_MEANS * n_classes * n_features,
        f"X has {n_rows:,} rows and {n_features:,} columns, so the fit",
    )
