"""The words in a column of numbers or dates, such as "STOLEN" among response codes.

The column's own kind reads a word as missing. `Words` reads the column a second time,
as categories, and to it every number or date is missing.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Self

import numpy as np

from skimbal._columns.categorical import Categorical
from skimbal._columns.cells import BOOLEAN_DIGITS, EXACT_INTEGERS, is_missing_marker
from skimbal._columns.containers import Column
from skimbal._persistence.codec import saved_as

# What spellings of one number may differ in: a fraction of zero, punctuation and signs.
_ORNAMENTS = re.compile(r"[.,]0+\b(?<!\d{3})|^\s*\+|[^\w<>≤≥+]|_")


@saved_as("Words")
@dataclass(frozen=True)
class Words(Categorical):
    """The categories of the cells that `select` keeps.

    A few may be numbers too, as "4.10" is where "4.1" is another cell.
    """

    takes_floats = True

    @classmethod
    def infer(
        cls, column: Column, numbers: np.ndarray, *, with_spellings: bool
    ) -> Self | None:
        """List the words of a column, given what its own kind read in each row."""
        if _is_read_in_full(column, numbers):
            return None
        spellings: tuple[str, ...] = ()
        if with_spellings:
            by_value = column.unique.from_rows(numbers)
            spellings = ambiguous_spellings(column.unique.values, by_value)
        words = cls(spellings).select(column, numbers)
        categories = Categorical.fit(words).categories
        return cls(categories) if categories else None

    def select(self, column: Column, numbers: np.ndarray) -> Column:
        """Return the column with a gap in place of each cell that is no word."""
        if _is_read_in_full(column, numbers):
            return column.emptied()
        by_value = column.unique.from_rows(numbers).tolist()
        return column.keeping(list(map(self.is_word, column.unique.values, by_value)))

    def is_word(self, cell: object, number: float) -> bool:
        """Return whether a cell is a word, given what the column's own kind read."""
        if isnan(number):
            return not is_missing_marker(str(cell))
        return cell in self._exact

    def _check_unknown(self, column: Column, cell: object) -> None:
        """Take a cell of any type, such as a 0 that stands for no date."""


def ambiguous_spellings(
    cells: Sequence[object], numbers: np.ndarray
) -> tuple[str, ...]:
    """Return the strings that their numbers do not tell apart, as "4.10" and "<4.1".

    The shortest spelling of each number is left out, since the number stands for it.
    """
    values, counts = np.unique(numbers, return_counts=True)
    shared = values[(counts > 1) & (np.abs(values) < EXACT_INTEGERS)]
    texts = defaultdict(list)
    for i in np.flatnonzero(np.isin(numbers, shared)).tolist():
        if isinstance(cell := cells[i], str):
            texts[numbers[i]].append(cell)
    found = []
    for spellings in texts.values():
        usual = min(map(_essence, spellings), key=lambda text: (len(text), text))
        found += [text for text in spellings if _essence(text) != usual]
    return tuple(found)


def _is_read_in_full(column: Column, numbers: np.ndarray) -> bool:
    """Return whether a column of a numeric or temporal dtype was read in full."""
    array = column.array
    return array is not None and np.array_equal(np.isnan(array), np.isnan(numbers))


def _essence(text: str) -> str:
    text = _ORNAMENTS.sub("", text.casefold())
    return BOOLEAN_DIGITS.get(text, text)
