"""The map from a table's rows to features."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
from scipy import sparse

from skimbal._core.arrays import Matrix
from skimbal._core.namespace import NUMPY, Array, Namespace
from skimbal._core.saving import saved_as
from skimbal._features.block import Block
from skimbal._features.mostly_zero import SparseScaled


@saved_as("BlockEncoder")
@dataclass(frozen=True)
class BlockEncoder:
    """The centred features of each block in turn, and then those that stay sparse."""

    blocks: tuple[Block, ...]
    centre: np.ndarray  # the mean of each of the blocks' features
    sparse: SparseScaled

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.centre) + self.sparse.width

    def features(self, xp: Namespace, values: Array) -> Array:
        """Return all the features of dense rows, in double precision."""
        parts = []
        if self.blocks:
            cells = xp.take(values, self.dense_columns, axis=1)
            parts.append(self.block_features(xp, cells))
        if self.sparse.width:
            cells = xp.take(values, self.sparse.columns, axis=1)
            parts.append(self.sparse.features(xp, cells))
        return xp.concatenate(parts, axis=1)

    def encode(self, values: Matrix) -> Matrix:
        """Return the same for training: in single precision, and sparse if any are."""
        dense = self.block_features(NUMPY, self.dense_cells(values)).astype(np.float32)
        if not self.sparse.width:
            return dense
        parts = sparse.csr_array(dense), self.sparse.sparse_features(values)
        return sparse.hstack(parts, format="csr")

    def is_sparse(self, values: Matrix) -> bool:
        """Return whether `encode` gives a sparse matrix."""
        return self.sparse.width > 0

    def row_size(self, values: Matrix) -> int:
        """Return about how many numbers a row takes up while it is encoded."""
        return max(len(self.centre), _stored_width(values))

    @cached_property
    def dense_columns(self) -> np.ndarray:
        """The positions of all the columns that do not stay sparse and are read."""
        read = {column for block in self.blocks for column in block.columns.tolist()}
        return np.array(sorted(read), np.intp)

    def dense_cells(self, values: Matrix) -> np.ndarray:
        """Return the `dense_columns` of some rows."""
        return dense_cells(values, self.dense_columns)

    def block_features(self, xp: Namespace, cells: Array) -> Array:
        """Return the blocks' features, from the cells of the `dense_columns`."""
        parts = [
            block.features(xp, xp.take(cells, self.places(block), axis=1))
            for block in self.blocks
        ]
        features = xp.concatenate(parts, axis=1) if parts else cells
        features -= self.centre
        return features

    def start_of(self, block: Block) -> int:
        """Return the position of a block's first feature."""
        before = takewhile(lambda other: other is not block, self.blocks)
        return sum(other.width for other in before)

    def places(self, block: Block) -> np.ndarray:
        """Return where a block's columns are among the `dense_columns`."""
        return self.dense_columns.searchsorted(block.columns)


@saved_as("RawEncoder")
@dataclass(frozen=True)
class RawEncoder:
    """Each column as it is, for ``encoding=None``. It acts as a `BlockEncoder` does."""

    width: int

    def features(self, xp: Namespace, values: Array) -> Array:
        return values

    def encode(self, values: Matrix) -> Matrix:
        return values.astype(np.float32, copy=False)

    def is_sparse(self, values: Matrix) -> bool:
        return sparse.issparse(values)

    def row_size(self, values: Matrix) -> int:
        return _stored_width(values)


Encoder = BlockEncoder | RawEncoder


def dense_cells(values: Matrix, columns: np.ndarray) -> np.ndarray:
    """Return some of a matrix's columns, in order, as an array in double precision."""
    if len(columns) < values.shape[1]:
        values = values[:, columns]
    cells = values if isinstance(values, np.ndarray) else values.toarray()
    return np.asarray(cells, np.float64)


def _stored_width(values: Matrix) -> int:
    return 1 if sparse.issparse(values) else values.shape[1]
