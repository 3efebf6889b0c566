"""What a sample of the training rows shows of each column. Blocks learn from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

MIN_LEVEL_ROWS = 3


@dataclass(frozen=True)
class Profile:
    """The distinct values of one column."""

    column: int  # its position in the table
    kind: str  # a kind's name, or "faint" for a number that is to get no bins
    max_flags: int  # for a category's levels, or a number's spikes
    values: np.ndarray  # sorted, and without NaN
    counts: np.ndarray  # the rows that have each value
    balanced_counts: np.ndarray  # the same, with every class counting equally
    n_missing: int
    max_bins: int = 1

    @classmethod
    def of(
        cls,
        column: int,
        kind: str,
        max_flags: int,
        cells: np.ndarray,
        codes: np.ndarray,
    ) -> Self:
        """Describe a column's cells, whose rows are of the classes `codes`."""
        present = ~np.isnan(cells)
        values, inverse, counts = np.unique(
            cells[present], return_inverse=True, return_counts=True
        )
        balanced = np.bincount(inverse, 1 / np.bincount(codes)[codes[present]])
        return cls(
            column, kind, max_flags, values, counts, balanced, len(cells) - len(inverse)
        )

    @property
    def n_numbers(self) -> int:
        """The number of distinct values, or zero if they are not quantities."""
        return len(self.values) if self.kind in ("number", "date", "faint") else 0

    @property
    def takes_bins(self) -> bool:
        return self.n_numbers > 2 and self.kind != "faint"

    def frequent_levels(self) -> np.ndarray:
        """Return the levels to flag, if this is a category that varies."""
        if self.kind != "category" or len(self.values) < 2:
            return np.empty(0)
        largest = np.argsort(-self.counts, stable=True)[: self.max_flags]
        return self.values[np.sort(largest[self.counts[largest] >= MIN_LEVEL_ROWS])]

    @property
    def median(self) -> float:
        return float(self._quantiles(self.counts, 0.5))

    @property
    def spread(self) -> float:
        """The interquartile range or, if that is zero, a typical distance."""
        low, median, high = self._quantiles(self.counts, [0.25, 0.5, 0.75])
        if high > low:
            return high - low
        return np.median(np.abs(self.values[self.values != median] - median))

    def bin_edges(self) -> np.ndarray:
        """Cut into at most `max_bins` bins of equal shares of the balanced rows."""
        shares = np.linspace(0, 1, self.max_bins + 1)
        return np.unique(self._quantiles(self.balanced_counts, shares))

    def spikes(self) -> np.ndarray:
        """Return up to two frequent values with over thrice each neighbour's rows."""
        counts = self.counts
        neighbours = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
        is_frequent = counts >= max(8, counts.sum() / 100)
        spikes = np.flatnonzero(is_frequent & (counts > 3 * neighbours))
        largest_first = spikes[np.argsort(-counts[spikes])]
        return self.values[largest_first[: min(2, self.max_flags)]]

    def _quantiles(self, counts: np.ndarray, shares: ArrayLike) -> np.ndarray:
        reached = np.cumsum(counts)
        return self.values[np.searchsorted(reached, np.multiply(shares, reached[-1]))]
