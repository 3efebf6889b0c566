"""Categorical columns: labels, codes and ids, read as one number for each category.

`Categorical` is an ordinal encoder, which lists the categories as strings. A value that
is not in the list is looked up again after folding its case, spaces and padding zeros,
so that "Web ", "web" and "WEB", or 7, 7.0 and "007", find the same category. Some
readers make a gap of "None" and others do not, so each may stand for the other.

`NumericCategorical` serves categories that are numbers already. It needs no list, so a
column of a million ids costs nothing to store, and a matrix can stand for it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from math import isnan, nan
from numbers import Real
from sys import float_info
from typing import Self

import numpy as np

from skimbal._columns.base import Kind
from skimbal._columns.cells import (
    BOOLEAN_DIGITS,
    EPOCH_SECONDS,
    EXACT_INTEGERS,
    GAP_MARKS,
    NUMBER_TYPES,
    READER_MARKS,
    as_text,
    is_missing_marker,
    to_number,
)
from skimbal._columns.containers import Column
from skimbal._persistence.codec import saved_as

UNKNOWN = -1  # the code of a category that training lacked
# Of strings that differ only in case or spacing, each is a category of its own if it
# has this share of the rows of the commonest. Rarer ones are typos.
MIN_VARIANT_SHARE = 0.2
# A value is frequent if it has this many rows, and is among so many of the commonest.
MIN_FREQUENT_ROWS = 5
MAX_FREQUENT_VALUES = 255
# `partial_fit` lists no more categories than this.
MAX_CATEGORIES = 2**20
# A column holds references if this long a list has under this share of new values.
MIN_REFERENCES, MIN_KNOWN_SHARE = 2**15, 0.02

_DECIMAL = re.compile(r"(-?)0*(\d+?)(?:\.(\d*?)0*)?")
# A column of "yes" and "no" in training may later come as booleans.
_YES_OR_NO = {"1": "yes", "0": "no"}


@saved_as("Categorical")
@dataclass(frozen=True)
class Categorical(Kind):
    """Values read as their positions in `categories`, or as `UNKNOWN`."""

    name = "category"
    takes_floats = False

    categories: tuple[str, ...]
    # The category for which a gap stands, and so does a mark of one that training
    # lacked. "" leaves both missing. With None, such a mark is a new category.
    gap: str | None = None
    # `_exact` and `_folded` as `partial_fit` extended them, to spare folding every
    # category again for each chunk. Keyword fields are not saved.
    lookups: tuple[dict[str, int], dict[str, int]] | None = field(
        default=None, kw_only=True, compare=False, repr=False
    )

    @classmethod
    def fit(cls, column: Column) -> Self:
        """List the categories of a column, which may be of any type."""
        counts = _count_strings(column)
        categories = _select_categories(counts)
        marks = [text for text in categories if text.strip().lower() in GAP_MARKS]
        if not marks or sum(counts.values()) < len(column.source):
            return cls(categories, gap="")
        likeliest = max(marks, key=lambda m: (_fold(m) in READER_MARKS, counts[m]))
        return cls(categories, gap=likeliest)

    def transform(self, column: Column) -> np.ndarray:
        cells = column.unique.values
        codes = [self._code(as_text(cell)) for cell in cells]
        for cell, code in zip(cells, codes, strict=True):
            if code == UNKNOWN or type(cell) is not str:
                self._check_digits(column, cell)
            if code == UNKNOWN and not isinstance(cell, str):
                self._check_unknown(column, cell)
        return np.append(codes, self._gap_code)[column.unique.inverse]

    def read_cell(self, cell: object) -> float | None:
        if type(cell) is str:
            code = self._code(cell)
            return None if code == UNKNOWN and _is_rounded(cell) else code
        is_gap = cell is None or (type(cell) is float and isnan(cell))
        return self._gap_code if is_gap else None

    def partial_fit(self, column: Column) -> Self:
        """Append the new categories, so that the known ones keep their codes.

        Of references, only those that repeat are worth a place. The commonest values
        take the last places of a list that is nearly full.
        """
        counts = _count_strings(column)
        unknown = {s: n for s, n in counts.items() if self._code(s) == UNKNOWN}
        are_few_known = len(counts) - len(unknown) < MIN_KNOWN_SHARE * len(counts)
        if are_few_known and len(self.categories) >= MIN_REFERENCES:
            unknown = {s: n for s, n in unknown.items() if n > 1}
        room = max(MAX_CATEGORIES - len(self.categories), 0)
        new = _select_categories(dict(Counter(unknown).most_common(room)))
        if not new:
            return self
        exact = _number_from(len(self.categories), new)
        lookups = self._exact | exact, _fold_keys(exact) | self._folded
        return replace(self, categories=self.categories + new, lookups=lookups)

    def _code(self, text: str) -> float:
        if (code := self._exact.get(text)) is not None:
            return code
        if not (text := _fold(text)):
            return self._gap_code
        key = _fold_number(text)
        for form in text, key, _YES_OR_NO.get(key, key):
            if (code := self._folded.get(form)) is not None:
                return code
        return self._gap_code if text in GAP_MARKS and self.gap is not None else UNKNOWN

    def _check_unknown(self, column: Column, cell: object) -> None:
        """Refuse a number where every category is a word."""
        if self._has_only_words and _DECIMAL.fullmatch(_fold_number(_fold(str(cell)))):
            raise changed_type_error(column, cell, self.categories[0])

    def _check_digits(self, column: Column, cell: object) -> None:
        """Refuse a float that has lost the last digits of an id."""
        if self._has_long_ids and _is_rounded(cell):
            raise column.error(
                f"holds the float {cell!r}, which has too few digits for the ids of "
                "training. A gap makes floats of a column of integers, so read it as "
                "text or as nullable integers, as with dtype='Int64'."
            )

    @cached_property
    def _gap_code(self) -> float:
        return self._exact[self.gap] if self.gap else nan

    @cached_property
    def _has_only_words(self) -> bool:
        return bool(self.categories) and not any(map(_DECIMAL.fullmatch, self._folded))

    @cached_property
    def _has_long_ids(self) -> bool:
        return any(float(each) != each for each in _long_integers(self.categories))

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
        """Take numbers, and numeric strings that seldom repeat, if floats part them."""
        if column.array is not None and column.array.dtype.kind == "f":
            return cls()
        cells = column.unique.values
        are_numbers = not column.has_categorical_dtype and all(
            isinstance(cell, Real) for cell in cells
        )
        if not (are_numbers or seldom_repeats(column)):
            return None
        texts = {_fold(text) for text in _count_strings(column)}
        if not are_numbers and any("_" in text for text in texts):
            return None  # `float` would ignore it
        try:
            codes = np.array([_parse_code(text) for text in texts])
        except ValueError:
            return None
        short = codes[np.abs(codes) < EXACT_INTEGERS]
        are_merged = len(np.unique(short)) < len(short) or floats_merge_ids(column)
        return None if np.isinf(codes).any() or are_merged else cls()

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
    ids = _long_integers(map(as_text, cells))
    if not ids:
        return False
    # Timestamps in nanoseconds, which span over a second, can spare their last digits.
    earliest, latest = (1e9 * seconds for seconds in EPOCH_SECONDS)
    if earliest < min(ids) < max(ids) - 10**9 < latest:
        return False
    return len(set(map(float, ids))) < len(ids)


def _is_rounded(cell: object) -> bool:
    """Return whether a cell is a float too large to be exact, or is written as one."""
    if isinstance(cell, str) and "e+" in cell.lower():
        with suppress(ValueError):
            cell = float(cell)
    return isinstance(cell, float | np.floating) and abs(float(cell)) >= EXACT_INTEGERS


def _long_integers(texts: Iterable[str]) -> set[int]:
    """Return the integers that may be too long for a float, but do not overflow one."""
    shortest = len(str(EXACT_INTEGERS))
    long = (
        text.strip() for text in texts if shortest <= len(text) < float_info.max_10_exp
    )
    return {int(text) for text in long if text.removeprefix("-").isdecimal()}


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
    """Sort the strings, without rare variants of another's case or spacing."""
    texts = sorted(counts)
    folded = list(map(_fold, texts))
    if len(set(folded)) < len(folded):
        most: dict[str, int] = {}
        for text, key in zip(texts, folded, strict=True):
            most[key] = max(most.get(key, 0), counts[text])
        pairs = zip(texts, folded, strict=True)
        texts = [t for t, key in pairs if counts[t] >= MIN_VARIANT_SHARE * most[key]]
        folded = list(map(_fold, texts))
    folded = list(map(_fold_number, folded))
    order = sorted(range(len(texts)), key=folded.__getitem__)
    if all(map(str.isdecimal, folded)):  # so that "2" comes before "10"
        order.sort(key=lambda i: len(folded[i]))
    return tuple(texts[i] for i in order)


def _number_from(start: int, categories: Sequence[str]) -> dict[str, int]:
    return {category: code for code, category in enumerate(categories, start)}


def _fold_keys(codes: dict[str, int]) -> dict[str, int]:
    """Map each folded form to the code of the first category that has it."""
    by_case = [(_fold(category), code) for category, code in reversed(codes.items())]
    return {_fold_number(text): code for text, code in by_case} | dict(by_case)


def _fold(text: str) -> str:
    """Remove the differences of case and of spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    return text.strip().casefold()


def _fold_number(text: str) -> str:
    """Remove from folded text the zeros around a number, which a reader may drop."""
    if text[:1] in "-0123456789" and (found := _DECIMAL.fullmatch(text)):
        sign, whole, fraction = found.groups()
        return f"{sign}{whole}.{fraction}" if fraction else sign + whole
    if text[:1] in "([":  # an interval, whose ends may be integers or floats
        return text.replace(".0,", ",").replace(".0]", "]").replace(".0)", ")")
    return BOOLEAN_DIGITS.get(text, text)
