"""The weights, means and scatter of classes, which absorb rows in any order."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._fisher.products import check_finite, copy_rows, move_origin, sum_products
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix, take
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import map_in_threads, row_slices
from skimbal._utils.validation import check_size

WORKING_MATRICES = 5  # the covariance, and the eigensolver's input and workspace
MIN_SLICE_ROWS = 4096  # keeps the matrix product at full speed when X is wide
MAX_THREADED_VALUES = 2**22  # each thread holds a scatter of its own


@dataclass(frozen=True)
class Pooling:
    """How the classes' scatters add up to their shared covariance."""

    factors: np.ndarray  # one for each class's scatter
    n_rows: float  # what the covariance is worth

    @classmethod
    def of(cls, weights: np.ndarray, sizes: np.ndarray, pooled: bool) -> Self:
        """Divide the summed scatter by the total weight, or average the covariances.

        A class of one row has no covariance, and is left out of the average.
        """
        usable = sizes > 1
        if pooled or not usable.any():
            return cls(np.full(len(weights), 1 / weights.sum()), sizes.sum())
        factors, sizes = np.zeros(len(weights)), sizes[usable]
        factors[usable] = sizes / (sizes - 1) / weights[usable] / len(sizes)
        return cls(factors, len(sizes) ** 2 / (1 / sizes).sum())


@saved_as("ClassStatistics")
@dataclass(frozen=True)
class ClassStatistics:
    """All that a linear discriminant needs to know of its training rows.

    The private methods write to the arrays of a value that is still being built.
    """

    # (n_classes,) The sum of each class's weights.
    weights: np.ndarray
    # (n_classes,) Sample sizes: a row counts as its weight, but at least once, so
    # that weights which were scaled to sum to one do not pass for a single row.
    sizes: np.ndarray
    # (n_classes, n_features)
    means: np.ndarray
    # (n_classes or 1, n_features, n_features) Sums of products about the class means,
    # for each class or pooled.
    scatter: np.ndarray

    @classmethod
    def empty(cls, n_classes: int, n_features: int, n_matrices: int) -> Self:
        """Return the statistics of no rows."""
        return cls(
            weights=np.zeros(n_classes),
            sizes=np.zeros(n_classes),
            means=np.zeros((n_classes, n_features)),
            scatter=np.zeros((n_matrices, n_features, n_features)),
        )

    @property
    def is_pooled(self) -> bool:
        return len(self.scatter) == 1

    def plus(self, X: Matrix, labels: Labels) -> Self:
        """Return the statistics of these rows together with those so far."""
        total = deepcopy(self)
        slices = row_slices(len(labels), X.shape[1], least=MIN_SLICE_ROWS)
        each = map_in_threads if self.scatter.size <= MAX_THREADED_VALUES else map
        for part in each(lambda rows: self._of(X[rows], labels[rows]), slices):
            total._absorb(part)
        check_finite(total.scatter.diagonal(axis1=1, axis2=2), X)
        return total

    def covariance(self, pooling: Pooling) -> np.ndarray:
        """Return the classes' shared covariance."""
        if self.is_pooled:
            return pooling.factors[0] * self.scatter[0]
        return np.tensordot(pooling.factors, self.scatter, axes=1)

    @np.errstate(invalid="ignore", over="ignore")
    def _of(self, X: Matrix, labels: Labels) -> Self:
        """Return the statistics of one slice of rows, in the same form as these."""
        new = self.empty(len(self.means), X.shape[1], len(self.scatter))
        order = np.concatenate(labels.class_rows)
        X = copy_rows(X, order)
        offsets = np.zeros_like(new.means)  # of each class's mean from its origin
        ends = np.cumsum([len(rows) for rows in labels.class_rows])
        for code, rows in enumerate(labels.class_rows):
            if not len(rows):
                continue
            span = slice(ends[code] - len(rows), ends[code])
            given = take(labels.weights, rows)
            weights = np.ones(len(rows)) if given is None else given
            new.weights[code] = weights.sum()
            new.sizes[code] = np.maximum(weights, 1).sum()
            new.means[code] = move_origin(X, span, span.start + weights.argmax())
            offsets[code] = weights @ X[span] / new.weights[code]
            if not new.is_pooled:
                sum_products(X[span], given, new.scatter[code])
        if new.is_pooled:
            sum_products(X, take(labels.weights, order), new.scatter[0])
        new.means[:] += offsets
        new._add_products(offsets, -new.weights)
        return new

    @np.errstate(invalid="ignore", over="ignore")
    def _absorb(self, other: Self) -> None:
        """Add other rows, by the pairwise update of Chan, Golub and LeVeque."""
        total = self.weights + other.weights
        share = other.weights / np.where(total > 0, total, 1)
        steps = other.means - self.means
        self.scatter[:] += other.scatter
        self._add_products(steps, self.weights * share)
        self.means[:] += share[:, np.newaxis] * steps
        self.weights[:] = total
        self.sizes[:] += other.sizes

    def _add_products(self, vectors: np.ndarray, factors: np.ndarray) -> None:
        """Add a multiple of each class's vector's outer product to its scatter."""
        scaled = factors[:, np.newaxis] * vectors
        if self.is_pooled:
            self.scatter[0] += scaled.T @ vectors
        else:
            for code in np.flatnonzero(factors):
                self.scatter[code] += np.outer(scaled[code], vectors[code])


def check_scatter_memory(n_matrices: int, n_features: int) -> None:
    """Refuse a width whose square matrices do not fit in the free memory."""
    n_matrices = max(n_matrices + WORKING_MATRICES, 3 * n_matrices + 1)
    check_memory(
        n_matrices * n_features**2,
        f"X has {n_features:,} columns, so the fit, with {n_matrices} square matrices "
        "of that width,",
    )


def check_memory(n_values: int, subject: str) -> None:
    """Refuse work on too many float64 values."""
    remedy = "Reduce the columns first, with TruncatedSVD or SelectKBest."
    check_size(8 * n_values, subject, remedy)
