"""What every kind of column can do, and the kind that is not read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from skimbal._columns.cells import Column
from skimbal._columns.scalars import is_placeholder
from skimbal._persistence.codec import saved_as

# A few cells that cannot be read are strays. So many rows of nothing else are not.
MIN_UNREADABLE_ROWS = 20
MAX_STRAY_SHARE = 0.05
MIN_VARIED_VALUES = 20


class Kind(ABC):
    """One way to read a column, with all that was learned for it at fit."""

    name: ClassVar[str]  # "number", "category", "date", "text" or "unused"
    takes_floats: ClassVar[bool] = True  # whether a matrix can stand for the column

    @abstractmethod
    def read(self, column: Column) -> np.ndarray:
        """Return a number for each cell, and NaN for a missing one."""

    def read_cell(self, cell: object) -> float | None:
        """Return what `read` would for a usual cell, far sooner. Else return None."""
        return None

    def extended(self, column: Column) -> Self:
        """Return this kind, with whatever a later chunk of the column adds to it."""
        return self


@saved_as("Unused")
@dataclass(frozen=True)
class Unused(Kind):
    """A column with nothing to learn from, which may later hold anything."""

    name = "unused"

    def read(self, column: Column) -> np.ndarray:
        return np.zeros(len(column.source))

    def read_cell(self, cell: object) -> float:
        return 0.0


@dataclass(frozen=True)
class Reading:
    """An attempt to read a column's distinct values as numbers, or as dates."""

    column: Column
    numbers: np.ndarray  # one for each distinct value, or NaN if it was not read
    strays: dict[str, int]  # the rows of each unread text that is no placeholder

    @classmethod
    def of(cls, column: Column, cells: Sequence[object], numbers: list[float]) -> Self:
        found = np.array(numbers, np.float64)
        strays = {
            str(cells[i]): int(column.distinct.counts[i])
            for i in np.flatnonzero(np.isnan(found)).tolist()
            if not is_placeholder(str(cells[i]))
        }
        return cls(column, found, strays)

    @property
    def is_convincing(self) -> bool:
        """Whether the strays are few: among the rows, or among many varied values."""
        is_read = ~np.isnan(self.numbers)
        n_values, n_rows = is_read.sum(), self.column.distinct.counts[is_read].sum()
        n_strays, n_stray_rows = len(self.strays), sum(self.strays.values())
        if n_values >= MIN_VARIED_VALUES and n_strays <= n_values / 4:
            return n_strays <= 2 or n_stray_rows <= n_rows
        return n_rows > 0 and n_stray_rows <= MAX_STRAY_SHARE * n_rows

    def require_some(self, expected: str) -> None:
        """Refuse a column that holds something else altogether."""
        n_rows = sum(self.strays.values())
        if n_rows >= MIN_UNREADABLE_ROWS and np.isnan(self.numbers).all():
            raise self.column.error(
                f"held {expected} in training, but now only values such as "
                f"{min(self.strays)!r}. Give it the form that it had then."
            )
