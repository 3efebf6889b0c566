"""What every block of features offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._encoding.profile import Profile
from skimbal._utils.namespace import Array, Namespace


@dataclass(frozen=True)
class Block(ABC):
    """Features that are computed alike, each from some of a table's columns."""

    columns: np.ndarray  # the positions of the columns that it reads; they may repeat

    @classmethod
    @abstractmethod
    def learn(cls, profiles: Sequence[Profile]) -> Self:
        """Choose the columns that this block suits, which may be none."""

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.columns)

    @property
    def feature_columns(self) -> np.ndarray:
        """For each feature, the position of the column that it is made from."""
        return self.columns

    @abstractmethod
    def features(self, xp: Namespace, cells: Array) -> Array:
        """Map cells of shape (rows, columns) to features of shape (rows, width)."""


def positions_of(profiles: Sequence[Profile]) -> np.ndarray:
    """Return the positions of these columns in the table."""
    return np.array([profile.column for profile in profiles], np.intp)
