"""Blocks of features that are 0 or 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._encoding.block import Block, positions_of
from skimbal._encoding.profile import Profile
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import Array, Namespace


@saved_as("Flags")
@dataclass(frozen=True)
class Flags(Block):
    """Whether a cell has a given value: a category's level, or a number's spike.

    A spike is far more frequent than its neighbours, as a sentinel such as -999 is.
    """

    values: np.ndarray  # one for each entry of `columns`
    tolerances: np.ndarray

    @classmethod
    def learn(cls, profiles: Sequence[Profile]) -> Self:
        flagged = [_values_to_flag(profile) for profile in profiles]
        columns = np.repeat(positions_of(profiles), [len(own) for own in flagged])
        values = np.array([value for own in flagged for value in own])
        # A fraction also matches its own rounding to single precision. Whole numbers
        # may be ids, and match only themselves.
        rounding = np.minimum(1e-7 * np.abs(values), 0.01)
        return cls(columns, values, np.where(values % 1, rounding, 0))

    def features(self, xp: Namespace, cells: Array) -> Array:
        return xp.cast(xp.abs(cells - self.values) <= self.tolerances, "float64")

    def select(self, kept: np.ndarray) -> "Flags":
        """Return the flags that a mask keeps."""
        return Flags(self.columns[kept], self.values[kept], self.tolerances[kept])


@saved_as("Missing")
@dataclass(frozen=True)
class Missing(Block):
    """Whether a cell is missing, for the columns in which some are and some are not."""

    @classmethod
    def learn(cls, profiles: Sequence[Profile]) -> Self:
        return cls(positions_of([p for p in profiles if p.n_missing and len(p.values)]))

    def features(self, xp: Namespace, cells: Array) -> Array:
        return xp.cast(xp.isnan(cells), "float64")


def _values_to_flag(profile: Profile) -> np.ndarray:
    return profile.spikes() if profile.n_numbers > 2 else profile.frequent_levels()
