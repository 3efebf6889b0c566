"""An encoder's features times a kernel, by the quickest way for each part of them.

Dense products are in double precision, because the order of their sums varies with the
number of rows. Sparse ones sum each row in one order, so single precision will do.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skimbal._core.arrays import Matrix
from skimbal._core.namespace import NUMPY
from skimbal._core.threads import map_slices, row_slices
from skimbal._features.encoder import BlockEncoder, Encoder, RawEncoder
from skimbal._features.numbers import Ramps
from skimbal._features.widened import Values
from skimbal._mlp.serve.lookup import Lookup

# With fewer bins than this, a column's dense product is quicker than a lookup.
MIN_LOOKUP_BINS = 5


@dataclass(frozen=True)
class Projection:
    """Computes ``kernel @ encoder.features(values).T`` for the rows of a table."""

    encoder: Encoder
    product: "_RawProduct | _BlockProduct"
    n_units: int

    @classmethod
    def of(cls, encoder: Encoder, kernel: np.ndarray) -> Self:
        """Prepare a kernel of shape (units, features)."""
        if isinstance(encoder, RawEncoder):
            return cls(encoder, _RawProduct(_doubles(kernel.T)), len(kernel))
        return cls(encoder, _BlockProduct.of(encoder, kernel.T), len(kernel))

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

        n_rows = values.shape[0] if rows is None else len(rows)
        slices = row_slices(n_rows, self.encoder.row_size(values) + self.n_units)
        return np.concatenate(list(map_slices(of_slice, slices)), axis=-1)


@dataclass(frozen=True)
class _RawProduct:
    weights: np.ndarray

    def __call__(self, values: Matrix) -> np.ndarray:
        return values.astype(np.float64, copy=False) @ self.weights


@dataclass(frozen=True)
class _BlockProduct:
    """The sum of lookups for long ramps, a dense product and a sparse one."""

    rest: BlockEncoder  # the encoder without the ramps that are looked up
    dense_weights: np.ndarray
    sparse_weights: np.ndarray
    lookups: tuple[Lookup, ...]

    @classmethod
    def of(cls, encoder: BlockEncoder, weights: np.ndarray) -> Self:
        dense, sparse = np.split(weights, [len(encoder.centre)])
        blocks, lookups, is_dense, start = [], [], np.ones(len(dense), bool), 0
        for block in encoder.blocks:
            features, start = np.arange(start, start + block.width), start + block.width
            if (
                isinstance(block, Ramps)
                and (is_long := _to_look_up(encoder, block)).any()
            ):
                own = features[is_long[block.owners]]
                lookups.append(
                    Lookup.of(block.select(is_long), encoder.centre[own], dense[own])
                )
                is_dense[own], block = False, block.select(~is_long)
            if block.width:
                blocks.append(block)
        rest = replace(encoder, blocks=tuple(blocks), centre=encoder.centre[is_dense])
        return cls(rest, _doubles(dense[is_dense]), sparse, tuple(lookups))

    def __call__(self, values: Matrix) -> np.ndarray:
        cells = self.rest.dense_cells(values)
        product = self.rest.block_features(NUMPY, cells) @ self.dense_weights
        for lookup in self.lookups:
            # `rest` still reads those columns, for their scaled values.
            product += lookup.product(cells[:, self.rest.places(lookup.columns)])
        if self.rest.sparse.width:
            product += self.rest.sparse.sparse_features(values) @ self.sparse_weights
        return product


def _to_look_up(encoder: BlockEncoder, ramps: Ramps) -> np.ndarray:
    """Mark the long ramps, but not of a column whose direction rounding could turn."""
    constrained = () if encoder.directions is None else encoder.directions.nonzero()
    return (ramps.n_bins >= MIN_LOOKUP_BINS) & ~np.isin(ramps.columns, constrained)


def _doubles(weights: np.ndarray) -> np.ndarray:
    return weights.astype(np.float64, order="C")
