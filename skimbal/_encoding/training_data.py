"""The training rows: a table, its labels and weights, and which rows are related."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.schema import Table
from skimbal._columns.text import Text
from skimbal._groups.cells import Cells
from skimbal._groups.related import find_related_rows
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import dense_columns
from skimbal._utils.groups import UNGROUPED, Groups
from skimbal._utils.hashing import factorize, hash_rows
from skimbal._utils.labels import Labels
from skimbal._utils.oversampling import find_parents

N_FOLDS = 10
# Of more classes, only the rarest are target encoded, and only they choose the columns.
MAX_TARGETS, MAX_TESTED_TARGETS = 128, 8


@saved_as("TimeFolds")
@dataclass(frozen=True)
class TimeFolds:
    """Folds that are consecutive periods of a date column."""

    column: int
    ends: np.ndarray  # of each period, in seconds since 1970


@dataclass(frozen=True)
class TrainingData:
    """Labelled rows. Any that an oversampler made come after the real ones."""

    table: Table
    labels: Labels
    groups: Groups = UNGROUPED  # of the real rows
    duplicates: Groups = UNGROUPED  # of the real rows
    parents: np.ndarray | None = None  # the two real rows behind each synthetic one
    time_folds: TimeFolds | None = None
    mean_weight: float | None = None  # of a whole stream, if this is a later chunk

    @classmethod
    def from_table(
        cls, table: Table, labels: Labels, groups: ArrayLike | None = None
    ) -> Self:
        """Find the synthetic rows, and which of the real ones are related."""
        # An oversampler in a pipeline appends rows, but does not extend `groups`.
        n_grouped = len(labels) if groups is None else len(np.atleast_1d(groups))
        parents = find_parents(table.values, labels, n_grouped)
        cells, real = Cells.from_table(table), labels
        if parents is not None:
            n_real = len(labels) - len(parents)
            cells, real = Cells.from_table(table[:n_real]), labels[:n_real]
        if groups is not None:
            ids = cast(np.ndarray, Groups.read(groups, n_grouped).ids)
            groups = ids[: len(real)] if ids.any() else None  # one cannot be split
        related = find_related_rows(cells, real, groups)
        return cls(table, labels, related.groups, related.duplicates, parents)

    def __len__(self) -> int:
        return len(self.labels)

    def sample(self, rows: np.ndarray) -> Self:
        """Keep some rows, which must be in order, without their texts."""
        if len(rows) == len(self):
            return self
        return type(self)(
            Table(self.table.schema, self.table.values[rows]),
            self.labels[rows],
            self._with_synthetic(self.groups)[rows],
            self._with_synthetic(self.duplicates)[rows],
            time_folds=self.time_folds,
        )

    def column(self, position: int) -> np.ndarray:
        """Return one column of the table's values."""
        return dense_columns(self.table.values, [position]).ravel()

    @cached_property
    def real_labels(self) -> Labels:
        """The labels of the rows that no oversampler made."""
        if self.parents is None:
            return self.labels
        return self.labels[: -len(self.parents)]

    @cached_property
    def targets(self) -> np.ndarray:
        """The classes that supervised encodings predict: all but the commonest."""
        return np.argsort(self.labels.sizes, stable=True)[:-1][:MAX_TARGETS]

    @property
    def seen_targets(self) -> list[int]:
        """The rarest of them that have rows, on which tests choose the features."""
        seen = [k for k in self.targets.tolist() if self.labels.sizes[k]]
        return seen[:MAX_TESTED_TARGETS]

    @cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight in those encodings: about one, shared among duplicates."""
        weights = self.labels.row_weights / self.labels.row_weights.max()
        weights = weights / weights[weights > 0].mean()
        if self.mean_weight is not None:
            weights = self.labels.row_weights / self.mean_weight
        if (ids := self._with_synthetic(self.duplicates).ids) is None:
            return weights
        ids = factorize(ids * len(self.labels.classes) + self.labels.codes)
        return weights / np.bincount(ids)[ids]

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold for cross-fitting those encodings, which is its group's.

        It follows from the row's date or else its hash, and not from a shuffle, so that
        `partial_fit` puts a row that it meets again in the same fold. Folds by date
        also make only those effects seem useful that last from one period to another.
        """
        ids = self._with_synthetic(self.groups).ids
        _, first, ids = np.unique(
            np.arange(len(self)) if ids is None else ids,
            return_index=True,
            return_inverse=True,
        )
        # Short texts may yet be dropped, and a row that is met again has zeros there.
        schema = self.table.schema
        short = [j for j in self.table.texts if schema.kind(j) != Text()]
        ignored = np.array(short) if 0 < len(short) < schema.width else None
        hashes = hash_rows(self.table.values, ignored)[first]
        # Equal rows that are not one group are common rows, and go to all the folds.
        order = np.argsort(hashes, stable=True)
        ascending = hashes[order]
        n_equal_before = np.empty(len(first), np.intp)
        n_equal_before[order] = np.arange(len(first)) - ascending.searchsorted(
            ascending
        )
        folds = ((hashes >> np.uint64(32)).astype(np.intp) + n_equal_before) % N_FOLDS
        if self.time_folds is not None:
            dates = self.column(self.time_folds.column)[first]
            periods = self.time_folds.ends.searchsorted(dates)
            folds = np.where(periods < N_FOLDS, periods, folds)
        return folds[ids]

    def _with_synthetic(self, groups: Groups) -> Groups:
        """Extend groups of the real rows: a synthetic row joins its first parent."""
        if self.parents is None:
            return groups
        origins = np.append(np.arange(len(self.real_labels)), self.parents[:, 0])
        return Groups(origins) if groups.ids is None else groups[origins]
