"""An encoder's features times a kernel, by the quickest way for each part of them.

Dense products are in double precision, because the order of their sums varies with a
row's position. Sparse ones sum each row in one order, so single precision will do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._encoding.block import Block
from skimbal._encoding.encoder import BlockEncoder, Encoder, RawEncoder, stored_width
from skimbal._encoding.flags import Flags
from skimbal._encoding.numbers import Ramps
from skimbal._encoding.widened import Values
from skimbal._mlp.serve.lookup import FlagLookup, Lookup, Lookups, RampLookup
from skimbal._utils.arrays import Matrix
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import map_in_threads, row_slices

# With fewer ramps or flags, a column's dense product is quicker than a lookup.
MIN_LOOKUP_FEATURES = 5


@dataclass(frozen=True)
class Projection:
    """Computes ``kernel @ encoder.features(values).T`` for the rows of a table."""

    encoder: Encoder
    product: "_RawProduct | _BlockProduct"
    n_units: int

    @classmethod
    def of(
        cls, encoder: Encoder, kernel: np.ndarray, dtype: type[np.floating] = np.float32
    ) -> Self:
        """Take a kernel of (units, features). Lookups are summed in `dtype`."""
        if isinstance(encoder, RawEncoder):
            weights = kernel.T.astype(np.float64, order="C")
            return cls(encoder, _RawProduct(weights), len(kernel))
        return cls(encoder, _BlockProduct.of(encoder, kernel.T, dtype), len(kernel))

    def map(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        values: Values,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Apply `function` to the product of some rows, or of all, a slice at a time.

        Rows are the last axis of both its argument and its result.
        """

        def of_slice(part: slice) -> np.ndarray:
            return function(
                self.product(values[part if rows is None else rows[part]]).T
            )

        slices = self.slices(values.shape[0] if rows is None else len(rows), values)
        return np.concatenate(list(map_in_threads(of_slice, slices)), axis=-1)

    def slices(self, n_rows: int, values: Values) -> list[slice]:
        """Cut rows like these into as many as `product` should take at once."""
        # A slice takes some hundreds of calls, which matter more than the cache.
        width = self.n_units + self.product.row_size(values)
        return row_slices(n_rows, width // 3 + 1)


@dataclass(frozen=True)
class _RawProduct:
    weights: np.ndarray

    def row_size(self, values: Values) -> int:
        return stored_width(values)

    def __call__(self, values: Matrix) -> np.ndarray:
        return values.astype(np.float64, copy=False) @ self.weights


@dataclass(frozen=True)
class _BlockProduct:
    """The sum of a dense product, lookups and a sparse product."""

    encoder: BlockEncoder
    dense_blocks: tuple[Block, ...]
    dense_weights: np.ndarray  # and last, what centring the features adds
    lookups: Lookups | None
    sparse_weights: np.ndarray

    @classmethod
    def of(
        cls, encoder: BlockEncoder, weights: np.ndarray, dtype: type[np.floating]
    ) -> Self:
        ends = np.cumsum([block.width for block in encoder.blocks], dtype=np.intp)
        *by_block, sparse = np.split(weights, ends)
        blocks, dense = [], []
        lookups: list[Lookup] = []
        for block, own in zip(encoder.blocks, by_block, strict=True):
            columns = block.feature_columns
            is_long = np.bincount(columns)[columns] >= MIN_LOOKUP_FEATURES
            if isinstance(block, Ramps) and is_long.any():
                lookups.append(RampLookup.of(block.select(is_long), own[is_long]))
                block, own = block.select(~is_long), own[~is_long]
            elif isinstance(block, Flags) and is_long.any():
                lookups.append(FlagLookup.of(block.select(is_long), own[is_long]))
                block, own = block.select(~is_long), own[~is_long]
            if block.width:
                blocks.append(block)
                dense.append(own)
        centring = -encoder.centre @ weights[: len(encoder.centre)]
        return cls(
            encoder,
            tuple(blocks),
            np.vstack([*dense, centring], dtype=np.float64),
            Lookups.of(lookups, dtype) if lookups else None,
            np.ascontiguousarray(sparse),
        )

    def row_size(self, values: Values) -> int:
        encoded = len(self.dense_weights) + 4 * len(self.encoder.dense_columns)
        return max(encoded, stored_width(values))

    def __call__(self, values: Matrix) -> np.ndarray:
        """Return the product, of shape (rows, units)."""
        encoder = self.encoder
        cells = np.ascontiguousarray(encoder.dense_cells(values).T)

        def cells_of(reader: Block | Lookup) -> np.ndarray:
            return cells[encoder.places(reader.columns)]

        parts = [b.features(NUMPY, cells_of(b).T).T for b in self.dense_blocks]
        ones = np.ones((1, values.shape[0]))
        product = np.concatenate([*parts, ones]).T @ self.dense_weights
        if self.lookups is not None:
            product += self.lookups.product(list(map(cells_of, self.lookups.each)))
        if encoder.sparse.width:
            product += encoder.sparse.sparse_features(values) @ self.sparse_weights
        return product
