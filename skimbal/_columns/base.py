"""What the kinds of column have in common.

A kind is a frozen transformer from one column to one number a row. Its class method
`infer` returns an instance fitted on a training column, or None if the column is not
of that kind.

Numbers and dates are often strings, among which some are words. `ParseResult` decides
whether the column is still one of numbers or dates. Its words are then read by `Words`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.cells import is_missing_marker
from skimbal._columns.containers import Column
from skimbal._persistence.codec import saved_as

# The share of a column that may disagree with the rest, and be taken for typos.
MAX_ERROR_SHARE = 0.05
# A column with fewer unique values than this may well be categorical.
MIN_VARIED_VALUES = 20

_ARE_HELD_OUT = ContextVar("are_held_out", default=False)


@contextmanager
def held_out_rows() -> Iterator[None]:
    """Take for missing a word that a fold's training rows happened to lack.

    Held-out rows are the user's training data, all of which a whole fit would accept.
    """
    token = _ARE_HELD_OUT.set(True)
    try:
        yield
    finally:
        _ARE_HELD_OUT.reset(token)


class Kind(ABC):
    """One way to read a column, with all that was learned for it at fit."""

    name: ClassVar[str]  # "number", "category", "date", "text" or "unused"
    takes_floats: ClassVar[bool] = True  # whether a matrix can stand for the column

    @abstractmethod
    def transform(self, column: Column) -> np.ndarray:
        """Return a number for each cell, and NaN for a missing one."""

    def read_cell(self, cell: object) -> float | None:
        """Convert one cell as `transform` does, or return None to leave it to that.

        This is the fast path for a single record. It takes the cells that none of
        `transform`'s checks could refuse, and spares them the making of a column.
        """
        return None

    def extra_kinds(self, column: Column) -> "tuple[Kind, ...]":
        """Return the further ways to read a training column, if this one loses some."""
        return ()

    def partial_fit(self, column: Column) -> Self:
        """Return this kind, with whatever a later chunk of the column adds to it."""
        return self


@saved_as("Unused")
@dataclass(frozen=True)
class Unused(Kind):
    """A column with nothing to learn from, which may later hold anything."""

    name = "unused"

    def transform(self, column: Column) -> np.ndarray:
        return np.zeros(len(column.source))

    def read_cell(self, cell: object) -> float:
        return 0.0


@dataclass(frozen=True)
class ParseResult:
    """The outcome of parsing a column's unique values as numbers, or as dates."""

    column: Column
    numbers: np.ndarray  # one for each unique value, or NaN if it did not parse
    unparseable: dict[str, int]  # the rows of each word, but for "N/A" and such

    @classmethod
    def from_numbers(
        cls, column: Column, cells: Sequence[object], numbers: ArrayLike
    ) -> Self:
        """Take the column's unique values, and the number parsed from each."""
        numbers = np.asarray(numbers, np.float64)
        unparseable = {
            str(cells[i]): int(column.unique.counts[i])
            for i in np.flatnonzero(np.isnan(numbers)).tolist()
            if not is_missing_marker(str(cells[i]))
        }
        return cls(column, numbers, unparseable)

    @property
    def is_mostly_parsed(self) -> bool:
        """Whether the column is one of numbers or dates, with or without words.

        Varied values must outnumber the words, or their rows must. A few values lose
        nothing as categories, so those allow only rare words.
        """
        is_parsed = ~np.isnan(self.numbers)
        n_values, n_rows = is_parsed.sum(), self.column.unique.counts[is_parsed].sum()
        n_word_rows = sum(self.unparseable.values())
        if n_values >= MIN_VARIED_VALUES:
            return len(self.unparseable) <= n_values or n_word_rows <= n_rows
        return n_rows > 0 and n_word_rows <= MAX_ERROR_SHARE * n_rows

    def check_no_words(self, expected: str) -> None:
        """Refuse any word, in a column that had none in training."""
        if self.unparseable and not _ARE_HELD_OUT.get():
            raise self.column.error(
                f"held only {expected} in training, but now holds "
                f"{next(iter(self.unparseable))!r}. Give it the form that it had "
                "then, or make it None if it is missing."
            )
