"""What every derivation offers, and the training rows that it learns from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skimbal._columns.schema import Table
from skimbal._encoding.widened import dense_cells
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import take
from skimbal._utils.groups import factorize, hash_rows
from skimbal._utils.labels import Labels
from skimbal._utils.namespace import NUMPY, Array, Namespace

N_FOLDS = 10
MAX_TARGETS = 8


@dataclass(frozen=True)
class Cells:
    """Some columns of a table's rows, by their positions."""

    numbers: Mapping[int, Array]  # each of shape (rows,)
    texts: Mapping[int, np.ndarray]

    @classmethod
    def of(
        cls, table: Table, columns: Sequence[int], rows: np.ndarray | None = None
    ) -> Self:
        """Take these columns, in rising order, of some rows or of all."""
        values = table.values if rows is None else table.values[rows]
        rising = np.unique(np.array(columns, np.intp))
        by_column = np.ascontiguousarray(dense_cells(values, rising).T)
        numbers = dict(zip(rising.tolist(), by_column, strict=True))
        return cls(numbers, {j: take(texts, rows) for j, texts in table.texts.items()})


@saved_as("Periods")
@dataclass(frozen=True)
class Periods:
    """The first training rows' span of time, cut into one period for each fold."""

    column: int
    ends: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """Labelled rows, in folds, so that no row's columns are derived from its label."""

    table: Table
    labels: Labels
    bundles: np.ndarray | None  # each row's, unless all are alone
    copies: np.ndarray | None
    periods: Periods | None = None
    # Set by `ignoring`, in place of those that follow from the rows.
    given_weights: np.ndarray | None = None
    given_folds: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Keep some rows, which must be in order, without their texts."""
        if len(rows) == len(self.labels):
            return self
        return replace(
            self,
            table=Table(self.table.schema, self.table.values[rows]),
            labels=self.labels[rows],
            bundles=take(self.bundles, rows),
            copies=take(self.copies, rows),
            given_weights=take(self.given_weights, rows),
            given_folds=take(self.given_folds, rows),
        )

    def ignoring(self, rows: np.ndarray) -> Self:
        """Give no weight to the rows that a mask marks, but keep the folds."""
        weights = np.where(rows, 0, self.weights)
        return replace(self, given_weights=weights, given_folds=self.folds)

    def column(self, position: int) -> np.ndarray:
        return Cells.of(self.table, [position]).numbers[position]

    @cached_property
    def targets(self) -> np.ndarray:
        """The codes of the classes to tell from the rest: all but the commonest."""
        return np.argsort(self.labels.sizes, stable=True)[:-1][:MAX_TARGETS]

    @property
    def seen_targets(self) -> list[int]:
        """Those of them that have rows."""
        return [k for k in self.targets.tolist() if self.labels.sizes[k]]

    @cached_property
    def weights(self) -> np.ndarray:
        """How much each row counts: about one, and that for all its copies together."""
        if self.given_weights is not None:
            return self.given_weights
        weights = self.labels.row_weights / self.labels.row_weights.max()
        weights = weights / weights[weights > 0].mean()
        if self.copies is None:
            return weights
        keys = self.copies * len(self.labels.classes) + self.labels.codes
        numbers = factorize(keys)
        return weights / np.bincount(numbers)[numbers]

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold, which is that of its whole bundle.

        If the folds are periods, only what lasts from one to another seems useful.
        Otherwise a row's fold follows from its cells. Either way, `partial_fit` puts a
        row that it meets again in the same fold.
        """
        if self.given_folds is not None:
            return self.given_folds
        ids = np.arange(len(self.labels)) if self.bundles is None else self.bundles
        _, first, ids = np.unique(ids, return_index=True, return_inverse=True)
        hashes = hash_rows(self.table.values)[first]
        order = np.argsort(hashes, stable=True)
        # Equal rows that are not one bundle are common rows, and go to all the folds.
        repeats = np.empty(len(first), np.intp)
        repeats[order] = np.arange(len(first)) - hashes[order].searchsorted(
            hashes[order]
        )
        folds = ((hashes >> np.uint64(32)).astype(np.intp) + repeats) % N_FOLDS
        if self.periods is not None:
            period = self.periods.ends.searchsorted(
                self.column(self.periods.column)[first]
            )
            folds = np.where(period < N_FOLDS, period, folds)
        return folds[ids]


class Derivation(ABC):
    """A way to make new columns from some of a table's."""

    @property
    @abstractmethod
    def sources(self) -> tuple[int, ...]:
        """The positions of the columns that it reads."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns that it makes."""

    @property
    def is_faint(self) -> bool:
        """Whether its columns say so little that bins of them would only fit noise."""
        return False

    @property
    def tallied(self) -> range:
        """Those of its columns that are tallies of other rows' labels."""
        return range(0)

    @abstractmethod
    def describe(self, names: Sequence[object]) -> str:
        """Say what it makes, given the names of the table's columns."""

    @abstractmethod
    def served(self, xp: Namespace, cells: Cells) -> Array:
        """Return the columns for new rows, of shape (rows, width)."""

    def for_training(self, evidence: Evidence) -> np.ndarray:
        """Return them for training rows, before `including` has taken those in."""
        return self.served(NUMPY, Cells.of(evidence.table, self.sources))

    def including(self, evidence: Evidence) -> Self:
        """Return the derivation that also knows these rows' labels."""
        return self


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Number each value's bin, of equal shares. Missing values have their own."""
    ordered = np.sort(values)
    n_present = np.count_nonzero(~np.isnan(ordered))
    edges = ordered[np.arange(1, n_bins) * n_present // n_bins]
    return np.append(edges, np.nan).searchsorted(values, side="right")
