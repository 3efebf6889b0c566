"""Blocks of features that are 0 or 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._core.namespace import Array, Namespace
from skimbal._core.saving import saved_as
from skimbal._features.block import Block, columns_of
from skimbal._features.profile import Profile


@saved_as("Flags")
@dataclass(frozen=True)
class Flags(Block):
    """Whether a cell has a given value: a category's level, or a number's spike.

    A spike is far more frequent than its neighbours, as a sentinel such as -999 is.
    """

    values: np.ndarray  # one for each entry of `columns`

    @classmethod
    def learn(cls, profiles: Sequence[Profile]) -> Self:
        flagged = [_values_to_flag(profile) for profile in profiles]
        columns = np.repeat(columns_of(profiles), [len(own) for own in flagged])
        return cls(columns, np.array([value for own in flagged for value in own]))

    def features(self, xp: Namespace, cells: Array) -> Array:
        # The tolerance lets a value match its own rounding to single precision.
        matches = xp.abs(cells - self.values) <= 1e-7 * np.abs(self.values)
        return xp.cast(matches, "float64")


@saved_as("Missing")
@dataclass(frozen=True)
class Missing(Block):
    """Whether a cell is missing, for the columns in which some are and some are not."""

    @classmethod
    def learn(cls, profiles: Sequence[Profile]) -> Self:
        return cls(columns_of([p for p in profiles if p.n_missing and len(p.values)]))

    def features(self, xp: Namespace, cells: Array) -> Array:
        return xp.cast(xp.isnan(cells), "float64")


def _values_to_flag(profile: Profile) -> np.ndarray:
    if profile.has_levels:
        return profile.values[profile.values >= 0]  # rare values are read as -1
    return profile.spikes() if profile.n_numbers > 2 else np.empty(0)
