"""Features that are 0 or 1: one-hot encoding, and indicators of missing values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._encoding.base import MIN_CATEGORY_ROWS, Block, ColumnSummary, positions
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import Array, Namespace

MAX_SPIKES, MIN_SPIKE_ROWS, MIN_SPIKE_SHARE = 2, 8, 0.01


@saved_as("OneHot")
@dataclass(frozen=True)
class OneHot(Block):
    """Whether a cell has a given value: a frequent category, or a number's spike.

    A spike is far more frequent than its neighbours, as a sentinel such as -999 is.
    """

    values: np.ndarray  # one for each entry of `columns`
    tolerances: np.ndarray

    @classmethod
    def fit(cls, summaries: Sequence[ColumnSummary]) -> Self:
        chosen = [
            _spikes(summary) if summary.n_numbers > 2 else summary.frequent_categories()
            for summary in summaries
        ]
        columns = np.repeat(positions(summaries), [len(own) for own in chosen])
        values = np.array([value for own in chosen for value in own])
        # A fraction also matches its own rounding to single precision. Whole numbers
        # may be ids, and match only themselves.
        rounding = np.minimum(1e-7 * np.abs(values), 0.01)
        return cls(columns, values, np.where(values % 1, rounding, 0))

    def transform(self, xp: Namespace, cells: Array) -> Array:
        return xp.cast(xp.abs(cells - self.values) <= self.tolerances, "float64")

    def describe(self, n_features: int) -> str:
        return f"one-hot: {n_features}"

    def select(self, kept: np.ndarray) -> "OneHot":
        """Return the features that a mask keeps."""
        return OneHot(self.columns[kept], self.values[kept], self.tolerances[kept])


@saved_as("MissingIndicator")
@dataclass(frozen=True)
class MissingIndicator(Block):
    """Whether a cell is missing, for the columns in which some are and some are not."""

    @classmethod
    def fit(cls, summaries: Sequence[ColumnSummary]) -> Self:
        return cls(positions([s for s in summaries if s.n_missing and _has_values(s)]))

    def transform(self, xp: Namespace, cells: Array) -> Array:
        return xp.cast(xp.isnan(cells), "float64")

    def describe(self, n_features: int) -> str:
        return "missing indicator"


def _has_values(summary: ColumnSummary) -> bool:
    """Return whether there are any, other than a stray word or two."""
    min_rows = MIN_CATEGORY_ROWS if summary.kind == "category" else 1
    return summary.counts.sum() >= min_rows


def _spikes(summary: ColumnSummary) -> np.ndarray:
    """Return the most frequent values that have over thrice each neighbour's rows.

    A value that is frequent only in a rare class counts too.
    """
    counts, balanced = summary.counts, summary.balanced_counts
    neighbours = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
    shares = np.maximum(counts / counts.sum(), balanced / balanced.sum() / 2)
    is_frequent = (counts >= MIN_SPIKE_ROWS) & (shares >= MIN_SPIKE_SHARE)
    spikes = np.flatnonzero(is_frequent & (counts > 3 * neighbours))
    largest_first = spikes[np.argsort(-shares[spikes])]
    return summary.values[largest_first[: min(MAX_SPIKES, summary.max_one_hot)]]
