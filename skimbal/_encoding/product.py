"""Features times a kernel for many rows, without forming the features.

A column's piecewise-linear features times their weights are a piecewise-linear function
of its value, so the product can be interpolated between the two bin edges around it. Of
a column's one-hot features, at most one is set. Either way the product is a lookup, as
in an embedding layer, and its cost does not grow with the number of features.

Dense products are in double precision, because the order of their sums varies with a
row's position. Lookups sum each row in one order, so single precision will do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._encoding.base import AugmentedMatrix, Block
from skimbal._encoding.encoder import Encoder, FeatureEncoder, IdentityEncoder
from skimbal._encoding.numeric import PiecewiseLinear
from skimbal._encoding.one_hot import OneHot
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import map_in_threads, row_slices

# With fewer features of one block, a column's dense product is quicker than a lookup.
MIN_LOOKUP_FEATURES = 5


class FastProduct(ABC):
    """Computes ``kernel @ encoder.encode(rows).T`` for rows of an augmented matrix."""

    @staticmethod
    def from_kernel(
        encoder: Encoder, kernel: np.ndarray, dtype: type[np.floating] = np.float32
    ) -> "FastProduct":
        """Take a kernel of (units, features). Lookups are summed in `dtype`."""
        if isinstance(encoder, IdentityEncoder):
            return _PlainProduct(kernel.T.astype(np.float64, order="C"))
        return _LookupProduct.from_weights(encoder, kernel.T, dtype)

    @abstractmethod
    def __call__(self, rows: Matrix) -> np.ndarray:
        """Return the product, of shape (units, rows)."""

    @abstractmethod
    def _row_size(self, n_stored: int) -> int:
        """Return how many numbers it works on for a row that holds `n_stored`."""

    def slices(self, n_rows: int, values: Matrix) -> list[slice]:
        """Cut rows like a table's `values` into as many as it should take at once."""
        n_stored = 1 if sparse.issparse(values) else values.shape[1]
        # A slice takes some hundreds of calls, which matter more than the cache.
        return row_slices(n_rows, self._row_size(n_stored) // 3 + 1)

    def map(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        matrix: AugmentedMatrix,
        rows: np.ndarray,
    ) -> np.ndarray:
        """Apply `function` to the product of some rows, a slice at a time.

        Rows are the last axis of both its argument and its result.
        """
        parts = map_in_threads(
            lambda part: function(self(matrix[rows[part]])),
            self.slices(len(rows), matrix.values),
        )
        return np.concatenate(list(parts), axis=-1)


@dataclass(frozen=True)
class _PlainProduct(FastProduct):
    weights: np.ndarray  # (features, units)

    def __call__(self, rows: Matrix) -> np.ndarray:
        return (rows.astype(np.float64, copy=False) @ self.weights).T

    def _row_size(self, n_stored: int) -> int:
        return self.weights.shape[1] + n_stored


@dataclass(frozen=True)
class _LookupProduct(FastProduct):
    """The sum of a dense product, lookups and a sparse product."""

    encoder: FeatureEncoder
    dense_blocks: tuple[Block, ...]
    dense_weights: np.ndarray  # and last, what centring the features adds
    lookups: "tuple[_BinLookup | _OneHotLookup, ...]"
    table: np.ndarray  # the lookups' tables, in turn
    sparse_weights: np.ndarray

    @classmethod
    def from_weights(
        cls, encoder: FeatureEncoder, weights: np.ndarray, dtype: type[np.floating]
    ) -> Self:
        ends = np.cumsum([block.width for block in encoder.blocks], dtype=np.intp)
        *by_block, sparse_weights = np.split(weights, ends)
        dense_blocks, dense_weights = [], []
        lookups: list[_BinLookup | _OneHotLookup] = []
        for block, own in zip(encoder.blocks, by_block, strict=True):
            columns = block.feature_columns
            is_long = np.bincount(columns)[columns] >= MIN_LOOKUP_FEATURES
            if isinstance(block, PiecewiseLinear) and is_long.any():
                lookups.append(_BinLookup.build(block.select(is_long), own[is_long]))
                block, own = block.select(~is_long), own[~is_long]
            elif isinstance(block, OneHot) and is_long.any():
                lookups.append(_OneHotLookup.build(block.select(is_long), own[is_long]))
                block, own = block.select(~is_long), own[~is_long]
            if block.width:
                dense_blocks.append(block)
                dense_weights.append(own)
        centring = -encoder.means @ weights[: len(encoder.means)]
        return cls(
            encoder,
            tuple(dense_blocks),
            np.vstack([*dense_weights, centring], dtype=np.float64),
            tuple(lookups),
            np.vstack([weights[:0], *(each.table for each in lookups)], dtype=dtype),
            np.ascontiguousarray(sparse_weights),
        )

    def __call__(self, rows: Matrix) -> np.ndarray:
        # Cells of shape (columns, rows) give NumPy the longest loops.
        read = self.encoder.dense_columns
        cells = np.ascontiguousarray(dense_columns(rows, read).T)

        def cells_of(columns: np.ndarray) -> np.ndarray:
            return cells[read.searchsorted(columns)]

        parts = [b.transform(NUMPY, cells_of(b.columns).T).T for b in self.dense_blocks]
        ones = np.ones((1, rows.shape[0]))
        product = np.concatenate([*parts, ones]).T @ self.dense_weights
        if self.lookups:
            product += self._mixture(cells_of) @ self.table
        if self.encoder.sparse.width:
            product += self.encoder.sparse.transform_sparse(rows) @ self.sparse_weights
        return product.T

    def _row_size(self, n_stored: int) -> int:
        n_features, n_units = self.dense_weights.shape
        return n_units + max(n_features + 4 * len(self.encoder.dense_columns), n_stored)

    def _mixture(
        self, cells_of: Callable[[np.ndarray], np.ndarray]
    ) -> sparse.csr_array:
        """Return how much each row takes of each line of the table."""
        lines, shares, start = [], [], 0
        for lookup in self.lookups:
            for entries in lookup.entries(cells_of(lookup.columns)):
                lines.append(entries.lines + start)
                shares.append(entries.shares)
            start += len(lookup.table)
        by_row = np.concatenate(lines, dtype=np.int32).T.copy()
        mixture = sparse.csr_array(
            (
                np.concatenate(shares, dtype=self.table.dtype).T.ravel(),
                by_row.ravel(),
                np.arange(0, by_row.size + 1, by_row.shape[1], dtype=np.int32),
            ),
            (len(by_row), len(self.table)),
        )
        mixture.eliminate_zeros()  # whole numbers mostly lie on an edge
        return mixture


@dataclass(frozen=True)
class _Entries:
    """Some lines of a lookup's table, and how much to take of each: (columns, rows)."""

    lines: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class _Edges:
    """Rising values for each of several columns, one column's after another's."""

    first: np.ndarray  # (columns, 1) the position of each column's first
    later: np.ndarray  # (most, columns, 1) the values after it, padded with infinity

    @classmethod
    def build(cls, values: np.ndarray, sizes: np.ndarray) -> Self:
        first = sizes.cumsum() - sizes
        depths = np.arange(1, sizes.max())[:, None]
        later = values.take(first + depths, mode="clip")
        return cls(first[:, None], np.where(depths < sizes, later, np.inf)[:, :, None])

    def search(self, cells: np.ndarray) -> np.ndarray:
        """Return the position of the last value up to each cell, or else the first."""
        passed = (cells >= self.later).view(np.uint8)
        return self.first + passed.sum(axis=0, dtype=np.min_scalar_type(len(passed)))


@dataclass(frozen=True)
class _BinLookup:
    """The product of each column's piecewise-linear features, at each of its edges."""

    columns: np.ndarray
    block: PiecewiseLinear
    edges: _Edges
    table: np.ndarray  # (edges, units)

    @classmethod
    def build(cls, block: PiecewiseLinear, weights: np.ndarray) -> Self:
        # At a column's k-th edge, its first k features are one and the others zero.
        by_column = np.split(weights, block.n_bins.cumsum()[:-1])
        table = [np.tri(len(own) + 1, len(own), -1) @ own for own in by_column]
        edges = _Edges.build(block.low, block.n_bins)
        return cls(block.columns, block, edges, np.concatenate(table))

    @np.errstate(over="ignore")
    def entries(self, cells: np.ndarray) -> list[_Entries]:
        """Interpolate between the edges around the cells, which are overwritten."""
        block = self.block
        np.copyto(cells, block.fill[:, None], where=np.isnan(cells))
        bins = self.edges.search(cells)
        cells -= block.low.take(bins)
        cells /= (block.high - block.low).take(bins)
        shares = cells.clip(0, 1, out=cells)
        below = bins + np.arange(len(cells))[:, None]  # each column has one more edge
        return [_Entries(below, 1 - shares), _Entries(below + 1, shares)]


@dataclass(frozen=True)
class _OneHotLookup:
    """The weights of each column's one-hot features, in the order of their values."""

    columns: np.ndarray
    values: np.ndarray
    tolerances: np.ndarray
    edges: _Edges
    table: np.ndarray  # (features, units)

    @classmethod
    def build(cls, block: OneHot, weights: np.ndarray) -> Self:
        order = np.lexsort((block.values, block.columns))
        values, tolerances = block.values[order], block.tolerances[order]
        columns, sizes = np.unique(block.columns, return_counts=True)
        edges = _Edges.build(values - 2 * tolerances, sizes)
        return cls(columns, values, tolerances, edges, weights[order])

    def entries(self, cells: np.ndarray) -> list[_Entries]:
        nearest = self.edges.search(cells)
        distances = np.abs(cells - self.values.take(nearest))
        return [_Entries(nearest, distances <= self.tolerances.take(nearest))]
