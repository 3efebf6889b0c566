"""Statistics of a level or of a pair of levels: its rows, and their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._encoding.derived.derivation import N_FOLDS, Cells, Derivation, Evidence
from skimbal._encoding.index import Index
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import NUMPY, Array, Namespace

# Neither is a code or a simple fraction, so different levels get different keys.
_MISSING, _PAIRING = -0.3183098861837907, 0.6180339887498949
# Statistics are clear if the levels differ widely, and the target classes have rows.
MAX_CLEAR_STRENGTH, MIN_CLEAR_ROWS = 2, 500


@saved_as("LevelStatistics")
@dataclass(frozen=True)
class LevelStatistics(Derivation):
    """The log of a level's count, and its shrunken log-odds of each target class.

    A training row's come from the other folds or, with a `clock`, from earlier rows.
    """

    columns: tuple[int, ...]  # one, or a pair
    targets: np.ndarray
    strength: float  # the rows of a target class that the prior is worth
    clock: int | None
    keys: np.ndarray  # of the levels seen, sorted
    # For each key and fold, the weight of all the rows and then that of each target's.
    tallies: sparse.csr_array

    @classmethod
    def empty(
        cls,
        columns: tuple[int, ...],
        targets: np.ndarray,
        strength: float,
        clock: int | None,
    ) -> Self:
        tallies = sparse.csr_array((0, N_FOLDS * (1 + len(targets))), dtype=np.float32)
        return cls(columns, targets, strength, clock, np.empty(0), tallies)

    @property
    def sources(self) -> tuple[int, ...]:
        return self.columns

    @property
    def width(self) -> int:
        return 1 + len(self.targets)

    @property
    def is_faint(self) -> bool:
        return (
            self.strength > MAX_CLEAR_STRENGTH
            or self._totals[:, 1:].sum() < MIN_CLEAR_ROWS
        )

    @property
    def tallied(self) -> range:
        return range(1, self.width)

    def describe(self, names: Sequence[object]) -> str:
        pair = " and ".join(repr(names[column]) for column in self.columns)
        text = "statistics of levels" if len(self.columns) == 1 else f"pairs of {pair}"
        return (
            text if self.clock is None else f"{text} in order of {names[self.clock]!r}"
        )

    def served(self, xp: Namespace, cells: Cells) -> Array:
        at = self._index.find(xp, level_keys(xp, cells, self.columns))
        return xp.take(self._served, at, axis=0)

    def for_training(self, evidence: Evidence) -> np.ndarray:
        known = self.including(evidence)
        keys = level_keys(NUMPY, Cells.of(evidence.table, self.columns), self.columns)
        at = known.keys.searchsorted(keys)
        if self.clock is None:
            return known._columns(known._in_other_folds(at, evidence.folds))
        # The earlier chunks' tallies, with a row for each key that is now known.
        before = replace(known, tallies=self._aligned_to(known.keys))
        history = earlier_sums(at, evidence.column(self.clock), self._amounts(evidence))
        return known._columns(before._in_other_folds(at, evidence.folds) + history)

    def including(self, evidence: Evidence) -> Self:
        keys = level_keys(NUMPY, Cells.of(evidence.table, self.columns), self.columns)
        known, at = np.unique(np.concatenate([self.keys, keys]), return_inverse=True)
        amounts = self._amounts(evidence)
        rows, which = np.nonzero(amounts)
        places = at[len(self.keys) :][rows], evidence.folds[rows] * self.width + which
        shape = len(known), N_FOLDS * self.width
        added = sparse.csr_array((amounts[rows, which], places), shape, np.float32)
        return replace(self, keys=known, tallies=self._aligned_to(known) + added)

    def _amounts(self, evidence: Evidence) -> np.ndarray:
        """Return what each row adds to the tallies of its level and fold."""
        is_target = evidence.labels.codes[:, None] == self.targets
        return evidence.weights[:, None] * np.insert(is_target, 0, True, axis=1)

    def _aligned_to(self, keys: np.ndarray) -> sparse.csr_array:
        own = self.tallies.tocoo()
        places = keys.searchsorted(self.keys)[own.row], own.col
        return sparse.csr_array((own.data, places), (len(keys), own.shape[1]))

    def _in_other_folds(self, at: np.ndarray, folds: np.ndarray) -> np.ndarray:
        own = [self.tallies[at, folds * self.width + k] for k in range(self.width)]
        return np.maximum(self._totals[at] - np.column_stack(own), 0)

    def _columns(self, sums: np.ndarray) -> np.ndarray:
        """Turn levels' summed tallies into the derived columns."""
        overall = self._totals.sum(axis=0)
        prior = (overall[1:] + 0.5) / (overall[0] + 1)
        counts, hits = sums[:, :1], sums[:, 1:]
        shares = (hits + self.strength) / (counts + self.strength / prior)
        return np.column_stack([np.log1p(counts), np.log(shares) - np.log1p(-shares)])

    @cached_property
    def _totals(self) -> np.ndarray:
        return self.tallies @ np.tile(np.eye(self.width), (N_FOLDS, 1))

    @cached_property
    def _index(self) -> Index:
        return Index(self.keys)

    @cached_property
    def _served(self) -> np.ndarray:
        """The columns for each key, and last for a level that was never seen."""
        columns = self._columns(np.vstack([self._totals, np.zeros(self.width)]))
        if self.clock is None:  # a training row counted its level in all folds but one
            columns[:-1, 0] = np.log1p(self._totals[:, 0] * (1 - 1 / N_FOLDS))
        return columns


def level_keys(xp: Namespace, cells: Cells, columns: tuple[int, ...]) -> Array:
    """Return a number that stands for each row's level, or its pair of levels."""
    missing, first = xp.constant(_MISSING), cells.numbers[columns[0]]
    keys = xp.where(xp.isnan(first), missing, first)
    if len(columns) == 1:
        return keys
    second = cells.numbers[columns[1]]
    return keys + xp.where(xp.isnan(second), missing, second) * xp.constant(_PAIRING)


def earlier_sums(
    levels: np.ndarray, times: np.ndarray, amounts: np.ndarray
) -> np.ndarray:
    """For each row, sum the `amounts` of its level's rows at strictly earlier times."""
    order = np.lexsort((times, levels))
    levels, times = levels[order], times[order]
    starts_level = np.append(True, levels[1:] != levels[:-1])
    starts_time = starts_level | np.append(True, times[1:] != times[:-1])
    level_start, time_start = (
        np.flatnonzero(starts)[starts.cumsum() - 1]
        for starts in (starts_level, starts_time)
    )
    running = np.insert(amounts[order].cumsum(axis=0), 0, 0, axis=0)
    sums = np.empty_like(running[1:])
    sums[order] = np.maximum(running[time_start] - running[level_start], 0)
    return sums
