"""Categorical columns: labels, codes and ids, read as one number for each category.

`Categorical` is an ordinal encoder, which lists the categories as strings. A value that
is not in the list is looked up again after folding its case, spaces and padding zeros,
so that "Web ", "web" and "WEB", or 7, 7.0 and "007", find the same category.

`NumericCategorical` serves categories that are numbers already. It needs no list, so a
column of a million ids costs nothing to store, and a matrix can stand for it.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from math import isnan, nan
from numbers import Real
from typing import Self

import numpy as np

from skimbal._columns.base import MAX_ERROR_SHARE, Kind
from skimbal._columns.cells import (
    BOOLEAN_DIGITS,
    EPOCH_SECONDS,
    NUMBER_TYPES,
    as_text,
    is_missing_marker,
    to_number,
)
from skimbal._columns.containers import Column
from skimbal._persistence.codec import saved_as

UNKNOWN = -1  # the code of a category that training lacked
# Of strings that fold alike, each is a category of its own if it has this share of the
# rows of the commonest. Rarer ones are typos.
MIN_VARIANT_SHARE = 0.2
# A value is frequent if it has this many rows, and is among so many of the commonest.
MIN_FREQUENT_ROWS = 5
MAX_FREQUENT_VALUES = 255

_DECIMAL = re.compile(r"(-?)0*(\d+?)(?:\.(\d*?)0*)?")
_LONG_INTEGER = re.compile(r"-?\d{16,300}")
# A column of "yes" and "no" in training may later come as booleans.
_YES_OR_NO = {"1": "yes", "0": "no"}


@saved_as("Categorical")
@dataclass(frozen=True)
class Categorical(Kind):
    """Values read as their positions in `categories`, or as `UNKNOWN`."""

    name = "category"
    takes_floats = False

    categories: tuple[str, ...]
    # `_exact` and `_folded` as `partial_fit` extended them, to spare folding every
    # category again for each chunk. Keyword fields are not saved.
    lookups: tuple[dict[str, int], dict[str, int]] | None = field(
        default=None, kw_only=True, compare=False, repr=False
    )

    @classmethod
    def fit(cls, column: Column) -> Self:
        """List the categories of a column, which may be of any type."""
        return cls(_select_categories(_count_strings(column)))

    def transform(self, column: Column) -> np.ndarray:
        cells = column.unique.values
        codes = [self._code(as_text(cell)) for cell in cells]
        for cell, code in zip(cells, codes, strict=True):
            if code == UNKNOWN and self._is_number_among_words(cell):
                raise changed_type_error(column, cell, self.categories[0])
        return column.unique.to_rows(codes)

    def read_cell(self, cell: object) -> float | None:
        if type(cell) is str:
            return self._code(cell)
        return nan if cell is None or (type(cell) is float and isnan(cell)) else None

    def partial_fit(self, column: Column) -> Self:
        """Append the new categories, so that the known ones keep their codes."""
        self.transform(column)  # which refuses values of another type
        counts = _count_strings(column).items()
        new = _select_categories({s: n for s, n in counts if self._code(s) == UNKNOWN})
        if not new:
            return self
        exact = _number_from(len(self.categories), new)
        lookups = self._exact | exact, self._folded | _fold_keys(exact)
        return type(self)(self.categories + new, lookups=lookups)

    def _code(self, text: str) -> float:
        if (code := self._exact.get(text)) is not None:
            return code
        if not (key := _fold(text)):
            return nan
        folded = self._folded
        return folded.get(key, folded.get(_YES_OR_NO.get(key, key), UNKNOWN))

    def _is_number_among_words(self, cell: object) -> bool:
        if isinstance(cell, str) or not self._has_only_words:
            return False
        return bool(_DECIMAL.fullmatch(_fold(as_text(cell))))

    @cached_property
    def _has_only_words(self) -> bool:
        return not any(map(_DECIMAL.fullmatch, self._folded))

    @cached_property
    def _exact(self) -> dict[str, int]:
        return self.lookups[0] if self.lookups else _number_from(0, self.categories)

    @cached_property
    def _folded(self) -> dict[str, int]:
        return self.lookups[1] if self.lookups else _fold_keys(self._exact)


@saved_as("NumericCategorical")
@dataclass(frozen=True)
class NumericCategorical(Kind):
    """Categories that are numbers, each its own code. Any other value is `UNKNOWN`."""

    name = "category"

    @classmethod
    def infer(cls, column: Column) -> Self | None:
        """Take numbers, and numeric strings that seldom repeat, if floats suit them."""
        if column.array is not None and column.array.dtype.kind == "f":
            return cls()
        cells = column.unique.values
        are_numbers = not column.has_categorical_dtype and all(
            isinstance(cell, Real) for cell in cells
        )
        if not (are_numbers or seldom_repeats(column)):
            return None
        try:
            codes = [_parse_code(as_text(cell)) for cell in cells]
        except ValueError:
            return None
        return None if np.isinf(codes).any() or floats_merge_ids(column) else cls()

    def transform(self, column: Column) -> np.ndarray:
        if column.array is not None and column.array.dtype.kind == "f":
            return column.array
        return column.unique.to_rows([_own_code(c) for c in column.unique.values])

    def read_cell(self, cell: object) -> float | None:
        if isinstance(cell, NUMBER_TYPES):
            return to_number(cell)
        return _own_code(cell) if type(cell) is str else None


def changed_type_error(column: Column, cell: object, category: object) -> ValueError:
    """Return the error for a cell of another type than the categories of training."""
    return column.error(
        f"holds {type(cell).__name__} values such as {cell!r}, but in training had "
        f"values such as {category!r}. Give it the type that it had then."
    )


def seldom_repeats(column: Column) -> bool:
    """Return whether fewer than half of the rows have a frequent value."""
    counts = column.unique.counts
    frequent = np.sort(counts[counts >= MIN_FREQUENT_ROWS])[-MAX_FREQUENT_VALUES:]
    return bool(frequent.sum() < counts.sum() / 2)


def floats_merge_ids(column: Column) -> bool:
    """Return whether a column has repeated ids too long for float64 to keep apart."""
    cells = column.unique.values
    if len(cells) > column.unique.counts.sum() / 2:
        return False
    texts = (as_text(cell).strip() for cell in cells)
    ids = {int(text) for text in texts if _LONG_INTEGER.fullmatch(text)}
    if not ids:
        return False
    # Timestamps in nanoseconds, which span over a second, can spare their last digits.
    earliest, latest = (1e9 * seconds for seconds in EPOCH_SECONDS)
    if earliest < min(ids) < max(ids) - 10**9 < latest:
        return False
    return len(set(map(float, ids))) < (1 - MAX_ERROR_SHARE) * len(ids)


def _own_code(cell: object) -> float:
    """Return the number that a cell of a `NumericCategorical` column stands for."""
    if isinstance(cell, NUMBER_TYPES):
        return to_number(cell)
    if isinstance(cell, timedelta):  # codes must equal `Column.array` to the last bit
        return cell // timedelta(microseconds=1) / 1e6
    text = as_text(cell)
    try:
        return _parse_code(text)
    except ValueError:
        return nan if is_missing_marker(text) else UNKNOWN


def _parse_code(text: str) -> float:
    return to_number(BOOLEAN_DIGITS.get(text.lower(), text))


def _count_strings(column: Column) -> dict[str, int]:
    """Count the rows of each value as a string, leaving out blank ones."""
    counts: dict[str, int] = {}
    unique = column.unique
    for cell, n_rows in zip(unique.values, unique.counts.tolist(), strict=True):
        text = as_text(cell)
        if text.endswith(".0") and text[:-2].isdecimal():
            text = text[:-2]
        if text.strip():
            counts[text] = counts.get(text, 0) + n_rows
    return counts


def _select_categories(counts: dict[str, int]) -> tuple[str, ...]:
    """Sort the strings, without those that are rare variants of a commoner one."""
    texts = sorted(counts)
    folded = list(map(_fold, texts))
    if len(set(folded)) < len(folded):
        most: dict[str, int] = {}
        for text, key in zip(texts, folded, strict=True):
            most[key] = max(most.get(key, 0), counts[text])
        pairs = zip(texts, folded, strict=True)
        texts = [t for t, key in pairs if counts[t] >= MIN_VARIANT_SHARE * most[key]]
        folded = list(map(_fold, texts))
    order = sorted(range(len(texts)), key=folded.__getitem__)
    if all(map(str.isdecimal, folded)):  # so that "2" comes before "10"
        order.sort(key=lambda i: len(folded[i]))
    return tuple(texts[i] for i in order)


def _number_from(start: int, categories: Sequence[str]) -> dict[str, int]:
    return {category: code for code, category in enumerate(categories, start)}


def _fold_keys(codes: dict[str, int]) -> dict[str, int]:
    """Map each folded form to the code of the first category that has it."""
    return {_fold(category): code for category, code in reversed(codes.items())}


def _fold(text: str) -> str:
    """Remove the differences of case, of spaces, and of the zeros around a number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = text.strip().casefold()
    if text[:1] in "-0123456789" and (found := _DECIMAL.fullmatch(text)):
        sign, whole, fraction = found.groups()
        return f"{sign}{whole}.{fraction}" if fraction else sign + whole
    if text[:1] in "([":  # an interval, whose ends may be integers or floats
        return text.replace(".0,", ",").replace(".0]", "]").replace(".0)", ")")
    return BOOLEAN_DIGITS.get(text, text)
