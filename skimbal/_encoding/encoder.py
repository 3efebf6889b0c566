"""The map from a table's rows to features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Generic, Self, TypeVar

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Table
from skimbal._encoding.block import Block
from skimbal._encoding.derived.derivation import Cells, Derivation, Evidence, Periods
from skimbal._encoding.mostly_zero import SparseScaled
from skimbal._encoding.widened import Values, Widened, dense_cells, widen
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.namespace import NUMPY, Array, Namespace

NO_TEXTS: Mapping[int, np.ndarray] = MappingProxyType({})


@saved_as("BlockEncoder")
@dataclass(frozen=True)
class BlockEncoder:
    """The centred features of each block in turn, and then those that stay sparse.

    The blocks read the table's own columns and, numbered on from those, derived ones.
    """

    blocks: tuple[Block, ...]
    centre: np.ndarray  # the mean of each of the blocks' features
    sparse: SparseScaled
    derivations: tuple[Derivation, ...] = ()
    periods: Periods | None = None  # those in which the derivations were cross-fitted
    directions: np.ndarray | None = None  # of the table's columns, if any has one

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.centre) + self.sparse.width

    def values(self, table: Table) -> Values:
        """Return what to encode for new rows."""
        if not self.derivations:
            return table.values
        cells = Cells.of(table, self._sources)
        return widen(table.values, [d.served(NUMPY, cells) for d in self.derivations])

    def including(self, evidence: Evidence) -> "Encoded[Self]":
        """Take in a chunk of training rows, and return what to encode for those."""
        evidence = replace(evidence, periods=self.periods)
        derived = [derivation.for_training(evidence) for derivation in self.derivations]
        derivations = tuple(d.including(evidence) for d in self.derivations)
        encoder = replace(self, derivations=derivations)
        return Encoded(encoder, widen(evidence.table.values, derived))

    def features(
        self, xp: Namespace, values: Array, texts: Mapping[int, np.ndarray] = NO_TEXTS
    ) -> Array:
        """Return all the features of a table's dense rows, in double precision."""
        if self.derivations:
            cells = Cells({j: values[:, j] for j in self._sources}, texts)
            derived = [derivation.served(xp, cells) for derivation in self.derivations]
            values = xp.concatenate([values, *derived], axis=1)
        parts = []
        if self.blocks:
            dense = xp.take(values, self.dense_columns, axis=1)
            parts.append(self.block_features(xp, dense))
        if self.sparse.width:
            mostly_zero = xp.take(values, self.sparse.columns, axis=1)
            parts.append(self.sparse.features(xp, mostly_zero))
        return xp.concatenate(parts, axis=1)

    def encode(self, values: Matrix) -> Matrix:
        """Return the same for training: in single precision, and sparse if any are."""
        dense = self.block_features(NUMPY, self.dense_cells(values)).astype(np.float32)
        if not self.sparse.width:
            return dense
        parts = sparse.csr_array(dense), self.sparse.sparse_features(values)
        return sparse.hstack(parts, format="csr")

    def is_sparse(self, values: Values) -> bool:
        """Return whether `encode` gives a sparse matrix."""
        return self.sparse.width > 0

    def row_size(self, values: Values) -> int:
        """Return about how many numbers a row takes up while it is encoded."""
        return max(len(self.centre), stored_width(values))

    @cached_property
    def _sources(self) -> list[int]:
        return sorted(
            {j for derivation in self.derivations for j in derivation.sources}
        )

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
            block.features(xp, xp.take(cells, self.places(block.columns), axis=1))
            for block in self.blocks
        ]
        features = xp.concatenate(parts, axis=1) if parts else cells
        features -= self.centre
        return features

    def places(self, columns: np.ndarray) -> np.ndarray:
        """Return where some columns are among the `dense_columns`."""
        return self.dense_columns.searchsorted(columns)


@saved_as("RawEncoder")
@dataclass(frozen=True)
class RawEncoder:
    """Each column as it is, for ``encoding=None``. It acts as a `BlockEncoder` does."""

    width: int
    directions: np.ndarray | None = None

    def values(self, table: Table) -> Values:
        return table.values

    def including(self, evidence: Evidence) -> "Encoded[Self]":
        return Encoded(self, evidence.table.values)

    def features(
        self, xp: Namespace, values: Array, texts: Mapping[int, np.ndarray] = NO_TEXTS
    ) -> Array:
        return values

    def encode(self, values: Matrix) -> Matrix:
        return values.astype(np.float32, copy=False)

    def is_sparse(self, values: Values) -> bool:
        return sparse.issparse(values)

    def row_size(self, values: Values) -> int:
        return stored_width(values)


Encoder = BlockEncoder | RawEncoder
Own = TypeVar("Own", bound=Encoder, covariant=True)


@dataclass(frozen=True)
class Encoded(Generic[Own]):
    """An encoder, and what it is to read for some rows."""

    encoder: Own
    values: Values


def stored_width(values: Values) -> int:
    """Return how many numbers a row holds, counting a sparse one as 1."""
    own = values.own if isinstance(values, Widened) else values
    return 1 if sparse.issparse(own) else values.shape[1]
