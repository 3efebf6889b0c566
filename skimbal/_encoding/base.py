"""The two stages of an encoder, and what each is given.

An `Extractor` derives new numeric columns from a table's own, such as a date's weekday
or a category's target encoding. A `Block` then turns columns, of the table or derived,
into features, by scaling, binning or one-hot encoding them.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skimbal._columns.schema import Table
from skimbal._encoding.training_data import TrainingData
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.namespace import NUMPY, Array, Namespace

MIN_CATEGORY_ROWS = 3

Texts: TypeAlias = Mapping[int, np.ndarray]  # by the position of their column


@dataclass(frozen=True)
class DerivedColumn:
    """What is known of one column that an extractor makes."""

    sources: tuple[int, ...]  # the positions of the table's columns behind it
    description: str  # in which "{0!r}" stands for the name of column 0
    is_target_encoded: bool = False
    is_weak: bool = False  # so that bins of it would only fit noise


class Extractor(ABC):
    """Derives numeric columns from some of a table's."""

    @property
    @abstractmethod
    def outputs(self) -> list[DerivedColumn]:
        """The columns that it makes."""

    @cached_property
    def columns(self) -> np.ndarray:
        """The positions of the columns that it reads, sorted."""
        return np.unique([j for output in self.outputs for j in output.sources])

    @abstractmethod
    def transform(self, xp: Namespace, cells: Array, texts: Texts) -> Array:
        """Map new rows' cells, of shape (rows, columns), to (rows, outputs)."""

    def transform_table(self, table: Table) -> np.ndarray:
        """Do the same for a table, which may be sparse."""
        cells = dense_columns(table.values, self.columns)
        return self.transform(NUMPY, cells, table.texts)

    def cross_fit(self, data: TrainingData) -> np.ndarray:
        """Do the same for training rows, such that none is derived from its own label.

        Call it before `partial_fit` takes those rows in.
        """
        return self.transform_table(data.table)

    def partial_fit(self, data: TrainingData) -> Self:
        """Return the extractor that has also learned from these rows."""
        return self


@dataclass(frozen=True)
class AugmentedMatrix:
    """A table's values with derived columns after them, joined only for rows taken.

    So X is never copied whole, and may be a memory map.
    """

    values: Matrix
    derived: np.ndarray

    @classmethod
    def from_parts(cls, values: Matrix, derived: Sequence[np.ndarray]) -> Self:
        """Put each extractor's columns after a table's own."""
        return cls(values, np.hstack([np.empty((values.shape[0], 0)), *derived]))

    def __len__(self) -> int:
        return len(self.derived)

    def __getitem__(self, rows: np.ndarray | slice) -> Matrix:
        if not self.derived.shape[1]:
            return self.values[rows]
        parts = [self.values[rows], self.derived[rows]]
        if self.is_sparse:
            return sparse.hstack(parts, "csr", np.float64)
        return np.hstack(parts, dtype=np.float64)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.values)

    @property
    def row_size(self) -> int:
        """How many numbers a row holds, counting a sparse one as 1."""
        return 1 if self.is_sparse else self.values.shape[1] + self.derived.shape[1]


@dataclass(frozen=True)
class ColumnSummary:
    """The distribution of one column in a sample of the training rows."""

    column: int  # its position in the augmented matrix
    # As what to encode it: a "category", a "number", a "weak" number without bins, or a
    # "date" whose trend is not extrapolated. Other kinds get only a missing indicator.
    kind: str
    values: np.ndarray  # distinct, sorted, and without NaN
    counts: np.ndarray  # the rows that have each value
    balanced_counts: np.ndarray  # the same, with every class counting equally
    n_missing: int
    max_one_hot: int  # how many of its values may get a feature of their own
    max_bins: int = 1

    @classmethod
    def from_cells(
        cls,
        column: int,
        kind: str,
        cells: np.ndarray,
        codes: np.ndarray,
        max_one_hot: int,
    ) -> Self:
        """Summarise a column's cells, whose rows are of the classes `codes`."""
        present = ~np.isnan(cells)
        values, inverse, counts = np.unique(
            cells[present], return_inverse=True, return_counts=True
        )
        balanced = np.bincount(inverse, 1 / np.bincount(codes)[codes[present]])
        n_missing = len(cells) - len(inverse)
        return cls(column, kind, values, counts, balanced, n_missing, max_one_hot)

    @property
    def n_numbers(self) -> int:
        """The number of distinct values, or zero if they are not quantities."""
        return len(self.values) if self.kind in ("number", "date", "weak") else 0

    @property
    def takes_bins(self) -> bool:
        return self.n_numbers > 2 and self.kind != "weak"

    @property
    def median(self) -> float:
        return float(self.quantiles(0.5))

    def quantiles(self, shares: ArrayLike) -> np.ndarray:
        return self._quantiles(self.counts, shares)

    def bin_edges(self) -> np.ndarray:
        """Return quantiles in which every class counts equally.

        No value counts for more than one bin of the whole, so that a column that is
        mostly zero still has bins for the rest.
        """
        counts = self.balanced_counts
        counts = np.minimum(counts, counts.sum() / self.max_bins)
        return np.unique(self._quantiles(counts, np.linspace(0, 1, self.max_bins + 1)))

    def _quantiles(self, counts: np.ndarray, shares: ArrayLike) -> np.ndarray:
        reached = np.cumsum(counts)
        return self.values[np.searchsorted(reached, np.multiply(shares, reached[-1]))]

    def frequent_categories(self) -> np.ndarray:
        """Return the values to one-hot encode, if this is a category that varies."""
        if self.kind != "category" or len(self.values) + (self.n_missing > 0) < 2:
            return np.empty(0)
        largest = np.argsort(-self.counts, stable=True)[: self.max_one_hot]
        return self.values[np.sort(largest[self.counts[largest] >= MIN_CATEGORY_ROWS])]


@dataclass(frozen=True)
class Block(ABC):
    """Features that are computed alike, each from one column of an augmented matrix."""

    columns: np.ndarray  # the positions of the columns that it reads; they may repeat

    @classmethod
    @abstractmethod
    def fit(cls, summaries: Sequence[ColumnSummary]) -> Self:
        """Take those of the columns that this block suits, which may be none."""

    @abstractmethod
    def transform(self, xp: Namespace, cells: Array) -> Array:
        """Map cells to features, with columns and features along the last axis."""

    @abstractmethod
    def describe(self, n_features: int) -> str:
        """Say what a column became, if it has so many of this block's features."""

    def append(self, other: Self) -> Self:
        """Return one block with the features of both, which costs half the calls."""
        return type(self)(*map(np.append, astuple(self), astuple(other)))

    @property
    def feature_columns(self) -> np.ndarray:
        """For each feature, the position of the column that it is made from."""
        return self.columns

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.feature_columns)


def positions(summaries: Sequence[ColumnSummary]) -> np.ndarray:
    """Return the positions of these columns."""
    return np.array([summary.column for summary in summaries], np.intp)
