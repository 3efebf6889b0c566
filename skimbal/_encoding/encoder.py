"""The fitted map from a table's rows to features.

`transform` is the whole map, in operations that can also be exported. Training and
large batches take it in two steps, so that they can work on some rows at a time and
keep sparse input sparse: `augment` adds the derived columns, and `encode` the features.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Schema, Table
from skimbal._encoding.base import (
    AugmentedMatrix,
    Block,
    DerivedColumn,
    Extractor,
    Texts,
)
from skimbal._encoding.numeric import SparseScaler
from skimbal._encoding.training_data import TimeFolds, TrainingData
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.namespace import NUMPY, Array, Namespace

MAX_DESCRIBED_COLUMNS = 200


@saved_as("FeatureEncoder")
@dataclass(frozen=True)
class FeatureEncoder:
    """The centred features of each block in turn, and then those that stay sparse.

    The blocks read the table's own columns and, numbered on from those, derived ones.
    """

    blocks: tuple[Block, ...]
    means: np.ndarray  # of each of the blocks' features, in training
    sparse: SparseScaler
    extractors: tuple[Extractor, ...] = ()
    time_folds: TimeFolds | None = None  # in which the extractors were cross-fitted

    def transform(self, xp: Namespace, values: Array, texts: Texts) -> Array:
        """Return all the features of a table's dense rows, in double precision."""
        derived = [
            extractor.transform(xp, xp.take(values, extractor.columns, axis=1), texts)
            for extractor in self.extractors
        ]
        if derived:
            values = xp.concatenate([values, *derived], axis=1)
        parts = []
        if self.blocks:
            cells = xp.take(values, self.dense_columns, axis=1)
            parts.append(self.block_features(xp, cells))
        if self.sparse.width:
            cells = xp.take(values, self.sparse.columns, axis=1)
            parts.append(self.sparse.transform(xp, cells))
        return xp.concatenate(parts, axis=1)

    def augment(self, table: Table) -> AugmentedMatrix:
        """Add the derived columns to new rows."""
        derived = [extractor.transform_table(table) for extractor in self.extractors]
        return AugmentedMatrix.from_parts(table.values, derived)

    def cross_fit(self, data: TrainingData) -> AugmentedMatrix:
        """Add them to training rows, before `partial_fit` takes those in."""
        derived = [extractor.cross_fit(data) for extractor in self.extractors]
        return AugmentedMatrix.from_parts(data.table.values, derived)

    def partial_fit(self, data: TrainingData) -> Self:
        """Return the encoder whose target encodings include these rows."""
        extractors = (extractor.partial_fit(data) for extractor in self.extractors)
        return replace(self, extractors=tuple(extractors))

    def encode(self, rows: Matrix) -> Matrix:
        """Return the features of augmented rows: in float32, and sparse if any are."""
        dense, *others = self.encode_parts(rows)
        dense = dense.astype(np.float32)
        if not others:
            return dense
        return sparse.hstack([sparse.csr_array(dense), *others], format="csr")

    def encode_parts(self, rows: Matrix) -> list[Matrix]:
        """Return the blocks' features in float64, and any sparse ones apart."""
        dense = self.block_features(NUMPY, dense_columns(rows, self.dense_columns))
        if not self.sparse.width:
            return [dense]
        return [dense, self.sparse.transform_sparse(rows)]

    def block_features(self, xp: Namespace, cells: Array) -> Array:
        """Return the blocks' features, from the cells of the `dense_columns`."""
        n_rows = cells.shape[0]
        if n_rows == 1:  # as a vector, one row spares NumPy a third of its overhead
            cells = cells[0]
        parts = [
            block.transform(xp, xp.take(cells, places, axis=-1))
            for block, places in zip(self.blocks, self._block_places, strict=True)
        ]
        features = xp.concatenate(parts, axis=-1) if parts else cells
        features -= self.means
        return features[np.newaxis] if n_rows == 1 else features

    def describe(self, schema: Schema) -> str:
        """Return a line for each column, with its kind and its features."""
        kinds = schema.column_kinds()
        names = list(map(schema.name, range(schema.width)))
        made: defaultdict[int, list[str]] = defaultdict(list)
        for block in self.blocks:
            for column, count in Counter(block.feature_columns.tolist()).items():
                if column < schema.width:
                    made[schema.source(column)].append(block.describe(count))
        for column in self.sparse.columns.tolist():
            made[column].append("scaled value, kept sparse")
        for output in self.derived_columns:
            for column in output.sources:
                made[schema.source(column)].append(output.description.format(*names))

        lines = [
            f"{name!r} ({kinds[name]}): "
            + (", ".join(dict.fromkeys(made[column])) or "no features")
            for column, name in enumerate(list(kinds)[:MAX_DESCRIBED_COLUMNS])
        ]
        if len(kinds) > len(lines):
            lines.append(f"... and {len(kinds) - len(lines):,} more columns")
        return "\n".join(lines)

    def is_sparse(self, values: Matrix) -> bool:
        """Return whether `encode` gives a sparse matrix for a table's `values`."""
        return self.sparse.width > 0

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.means) + self.sparse.width

    def row_size(self, matrix: AugmentedMatrix) -> int:
        """Return about how many numbers a row takes up while it is encoded."""
        return max(len(self.means), matrix.row_size)

    @property
    def derived_columns(self) -> list[DerivedColumn]:
        return [output for each in self.extractors for output in each.outputs]

    @cached_property
    def dense_columns(self) -> np.ndarray:
        """The positions of all the columns that the blocks read, sorted."""
        read = {column for block in self.blocks for column in block.columns.tolist()}
        return np.array(sorted(read), np.intp)

    @cached_property
    def feature_columns(self) -> np.ndarray:
        """For each of the blocks' features, the column that it is made from."""
        columns = (block.feature_columns for block in self.blocks)
        return np.concatenate([np.empty(0, np.intp), *columns])

    def reads(self, column: int) -> bool:
        """Return whether any feature depends on one of the table's columns."""
        extracted = (extractor.columns for extractor in self.extractors)
        read = self.dense_columns, self.sparse.columns, *extracted
        return any(column in columns for columns in read)

    @cached_property
    def _block_places(self) -> list[np.ndarray]:
        return [self.dense_columns.searchsorted(block.columns) for block in self.blocks]


@saved_as("IdentityEncoder")
@dataclass(frozen=True)
class IdentityEncoder:
    """Each column as it is, for ``encoding=None``, with `FeatureEncoder`'s methods."""

    width: int
    time_folds = None

    def transform(self, xp: Namespace, values: Array, texts: Texts) -> Array:
        return values

    def augment(self, table: Table) -> AugmentedMatrix:
        return AugmentedMatrix.from_parts(table.values, [])

    def cross_fit(self, data: TrainingData) -> AugmentedMatrix:
        return self.augment(data.table)

    def partial_fit(self, data: TrainingData) -> Self:
        return self

    def encode(self, rows: Matrix) -> Matrix:
        return rows.astype(np.float32, copy=False)

    def encode_parts(self, rows: Matrix) -> list[Matrix]:
        if sparse.issparse(rows):
            return [sparse.csr_array(rows)]
        return [np.array(rows, np.float64)]

    def describe(self, schema: Schema) -> str:
        return f"All {self.width:,} columns are used as they are."

    def reads(self, column: int) -> bool:
        return True

    def is_sparse(self, values: Matrix) -> bool:
        return sparse.issparse(values)

    def row_size(self, matrix: AugmentedMatrix) -> int:
        return matrix.row_size


Encoder = FeatureEncoder | IdentityEncoder
