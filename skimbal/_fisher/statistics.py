"""The weights, means and scatter of classes, which absorb rows in any order."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import psutil

from skimbal._fisher.blocks import check_finite, move_origin, sum_products, take
from skimbal._threads import map_blocks, row_blocks

WORKING_MATRICES = 5  # the covariance, and the eigensolver's input and workspace
MIN_BLOCK_ROWS = 4096  # keeps the matrix product at full speed when X is wide
MAX_THREADED_VALUES = 2**22  # each thread holds a scatter of its own


@dataclass
class ClassStatistics:
    """All that a linear discriminant needs to know of its training rows."""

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

    def update(self, X: Any, codes: np.ndarray, weights: np.ndarray | None) -> None:
        """Absorb rows, given their classes' positions and their weights."""

        def of_rows(rows: slice) -> ClassStatistics:
            return self._of(
                X[rows], codes[rows], None if weights is None else weights[rows]
            )

        blocks = row_blocks(len(codes), X.shape[1], least=MIN_BLOCK_ROWS)
        each = map_blocks if self.scatter.size <= MAX_THREADED_VALUES else map
        for statistics in each(of_rows, blocks):
            self._merge(statistics)
        check_finite(self.scatter.diagonal(axis1=1, axis2=2), X)

    def pooled_covariance(self) -> tuple[np.ndarray, float]:
        """Return the summed scatter over the total weight, and its sample size."""
        return self.scatter.sum(axis=0) / self.weights.sum(), self.sizes.sum()

    def balanced_covariance(self) -> tuple[np.ndarray, float]:
        """Return the mean of the classes' covariances, and its effective sample size.

        A class of one row has no covariance and is left out.
        """
        usable = self.sizes > 1
        if not usable.any():
            return self.pooled_covariance()
        sizes = self.sizes[usable]
        factors = np.zeros(len(usable))
        factors[usable] = sizes / (sizes - 1) / self.weights[usable] / len(sizes)
        covariance = np.tensordot(factors, self.scatter, axes=1)
        return covariance, len(sizes) ** 2 / (1 / sizes).sum()

    @np.errstate(invalid="ignore", over="ignore")
    def _of(self, X: Any, codes: np.ndarray, weights: np.ndarray | None) -> Self:
        """Return the statistics of one block of rows, in the same form as these."""
        new = self.empty(len(self.means), X.shape[1], len(self.scatter))
        # NumPy sorts narrow integers in linear time.
        order = codes.astype(np.min_scalar_type(len(self.means))).argsort(kind="stable")
        if weights is not None:
            order = order[weights[order] > 0]
            weights = weights[order]
        block, offsets = take(X, order), np.zeros_like(new.means)
        counts = np.bincount(codes[order])
        stops = counts.cumsum()
        for code in np.flatnonzero(counts):
            span = slice(stops[code] - counts[code], stops[code])
            w = np.ones(counts[code]) if weights is None else weights[span]
            new.weights[code], new.sizes[code] = w.sum(), np.maximum(w, 1).sum()
            new.means[code] = move_origin(block, span, span.start + w.argmax())
            offsets[code] = w @ block[span] / new.weights[code]
            if len(new.scatter) > 1:
                own = None if weights is None else w
                sum_products(block[span], own, new.scatter[code])
        if len(new.scatter) == 1:
            sum_products(block, weights, new.scatter[0])
        new.means += offsets
        new._add_products(offsets, -new.weights)
        return new

    @np.errstate(invalid="ignore", over="ignore")
    def _merge(self, other: "ClassStatistics") -> None:
        """Absorb other rows, by the pairwise update of Chan, Golub and LeVeque."""
        total = self.weights + other.weights
        share = other.weights / np.where(total > 0, total, 1)
        steps = other.means - self.means
        self.scatter += other.scatter
        self._add_products(steps, self.weights * share)
        self.means += share[:, np.newaxis] * steps
        self.weights, self.sizes = total, self.sizes + other.sizes

    def _add_products(self, vectors: np.ndarray, factors: np.ndarray) -> None:
        """Add a multiple of each class's vector's outer product to its scatter."""
        scaled = factors[:, np.newaxis] * vectors
        if len(self.scatter) == 1:
            self.scatter[0] += scaled.T @ vectors
        else:
            for code in np.flatnonzero(factors):
                self.scatter[code] += np.outer(scaled[code], vectors[code])


def check_memory(n_matrices: int, n_features: int) -> None:
    """Refuse a width whose square matrices do not fit in the free memory."""
    n_matrices = max(n_matrices + WORKING_MATRICES, 3 * n_matrices + 1)
    needed = 8 * n_matrices * n_features**2 / 2**30
    if needed > 0.01 and needed > (free := psutil.virtual_memory().available / 2**30):
        raise MemoryError(
            f"X has {n_features:,} columns, so the fit needs {needed:,.1f} GiB for "
            f"{n_matrices} square matrices of that width, but {free:,.1f} GiB is "
            "free. Reduce the columns first, with TruncatedSVD or SelectKBest."
        )
