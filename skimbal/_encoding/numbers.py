"""Blocks for quantities: the scaled value, and a ramp for each quantile bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skimbal._encoding.block import Block, positions_of
from skimbal._encoding.profile import Profile
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import Array, Namespace

# Scaled values are clipped here, where squashing has long since flattened them.
FAR = 1e4
MAX_BINS = 16
# Wide tables get fewer bins, so as to stay within this many features.
FEATURE_BUDGET = 1024


@saved_as("Scaled")
@dataclass(frozen=True)
class Scaled(Block):
    """Each value's distance from the median, in spreads, and squashed."""

    median: np.ndarray
    spread: np.ndarray
    low: np.ndarray  # values are clipped to `low` and `high`, so that none overflows
    high: np.ndarray

    @classmethod
    def learn(cls, profiles: Sequence[Profile]) -> Self:
        profiles = [profile for profile in profiles if profile.n_numbers > 2]
        median = np.array([profile.median for profile in profiles])
        spread = np.array([profile.spread for profile in profiles])
        low, high = median - FAR * spread, median + FAR * spread
        for i, profile in enumerate(profiles):
            if profile.kind == "date":  # a trend is not carried past the dates seen
                low[i], high[i] = profile.values[[0, -1]]
        return cls(positions_of(profiles), median, spread, low, high)

    def features(self, xp: Namespace, cells: Array) -> Array:
        filled = xp.where(xp.isnan(cells), self.median, cells)
        clipped = clip(xp, filled, self.low, self.high)
        return squash(xp, (clipped - self.median) / self.spread)


@saved_as("Ramps")
@dataclass(frozen=True)
class Ramps(Block):
    """A feature for each bin, which rises from 0 to 1 across it.

    This is the piecewise linear encoding of Gorishniy et al. (2022), arXiv:2203.05556.
    """

    fill: np.ndarray  # for each column, the value that stands for a missing one
    n_bins: np.ndarray  # for each column
    low: np.ndarray  # for each bin, one column's after another's
    high: np.ndarray

    @classmethod
    def learn(cls, profiles: Sequence[Profile]) -> Self:
        # A single ramp would repeat the scaled value, which a switch does not have.
        profiles = [
            profile
            for profile in profiles
            if profile.n_numbers == 2 or (profile.takes_bins and profile.max_bins > 1)
        ]
        edges = [profile.bin_edges() for profile in profiles]
        return cls(
            positions_of(profiles),
            fill=np.array([profile.median for profile in profiles]),
            n_bins=np.array([len(own) - 1 for own in edges], np.intp),
            low=np.array([edge for own in edges for edge in own[:-1]]),
            high=np.array([edge for own in edges for edge in own[1:]]),
        )

    @property
    def width(self) -> int:
        return len(self.low)

    @property
    def feature_columns(self) -> np.ndarray:
        return self.columns[self.owners]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each bin, the place of its column in `columns`."""
        return np.repeat(np.arange(len(self.columns)), self.n_bins)

    def features(self, xp: Namespace, cells: Array) -> Array:
        filled = xp.where(xp.isnan(cells), self.fill, cells)
        ramps = clip(xp, xp.take(filled, self.owners, axis=-1), self.low, self.high)
        ramps -= self.low
        ramps /= self.high - self.low
        return ramps

    def select(self, kept: np.ndarray) -> "Ramps":
        """Return the ramps that a mask keeps: all or none of each column's."""
        columns = np.unique(self.owners[kept])
        return Ramps(
            self.columns[columns],
            fill=self.fill[columns],
            n_bins=self.n_bins[columns],
            low=self.low[kept],
            high=self.high[kept],
        )


def clip(xp: Namespace, values: Array, low: np.ndarray, high: np.ndarray) -> Array:
    """Bring each column's values within its own bounds."""
    return xp.minimum(xp.maximum(values, low), high)


def squash(xp: Namespace, values: Array) -> Array:
    """Double small values, and bend large ones smoothly towards 6."""
    return values / xp.sqrt(values * values / 36 + 0.25)


def bins_within_budget(profiles: Sequence[Profile], budget: int) -> int:
    """Return the most bins a column may have, leaving room for two more features."""
    n_values = np.array([p.n_numbers for p in profiles if p.takes_bins])
    n_others = sum(
        (p.n_numbers > 1) + len(p.frequent_levels())
        for p in profiles
        if not p.takes_bins
    )
    for n_bins in range(MAX_BINS, 1, -1):
        if (np.minimum(n_values - 1, n_bins) + 2).sum() + n_others <= budget:
            return n_bins
    return 1
