"""Columns of labels, codes and ids."""

import re
import unicodedata
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from math import isnan, nan
from numbers import Real
from typing import Self

import numpy as np

from skimbal._columns.cells import Column
from skimbal._columns.kinds import MAX_STRAY_SHARE, Kind
from skimbal._columns.scalars import as_text, bare_number, is_placeholder
from skimbal._persistence.codec import saved_as

# A spelling is a level of its own if it has this share of the rows of the commonest.
MIN_EARNEST_SHARE = 0.2
# Codes seldom repeat if most rows have one that is rarer than this, or ranks lower.
MIN_COMMON_ROWS = 5
MAX_COMMON_CODES = 255
# The years 2001 to 2039, in nanoseconds since 1970.
EPOCH_NANOSECONDS = 1e18, 2.2e18

_NUMERAL = re.compile(r"(-?)0*(\d+?)(?:\.(\d*?)0*)?")
_LONG_INTEGER = re.compile(r"-?\d{16,300}")
_TRUTHS = {"true": "1", "false": "0"}
_ANSWERS = {"1": "yes", "0": "no"}


@dataclass(frozen=True)
class _LookUps:
    """The position of each level, and of each folded spelling's first level."""

    exact: dict[str, int]
    folded: dict[str, int]


@saved_as("LevelList")
@dataclass(frozen=True)
class Category(Kind):
    """Values read as their positions in `levels`, or -1 if they are not there."""

    name = "category"
    takes_floats = False

    levels: tuple[str, ...]
    # From `extended`, to spare folding every level again. Keyword fields are not saved.
    ready: _LookUps | None = field(
        default=None, kw_only=True, compare=False, repr=False
    )

    @classmethod
    def learn(cls, column: Column) -> Self:
        return cls(_levels(_count_spellings(column)))

    def read(self, column: Column) -> np.ndarray:
        cells = column.distinct.values
        positions = [
            self._position(cell if type(cell) is str else as_text(cell))
            for cell in cells
        ]
        for cell, position in zip(cells, positions, strict=True):
            if position == -1 and not isinstance(cell, str) and self._refuses(cell):
                raise column.error(
                    f"holds {type(cell).__name__} values such as {cell!r}, but in "
                    f"training had values such as {self.levels[0]!r}. Give it the "
                    "type that it had then."
                )
        return column.distinct.spread(positions)

    def read_cell(self, cell: object) -> float | None:
        if type(cell) is str:
            return self._position(cell)
        return nan if cell is None or (type(cell) is float and isnan(cell)) else None

    def extended(self, column: Column) -> Self:
        """Append the levels that are new."""
        self.read(column)  # which refuses values of another type
        counts = _count_spellings(column)
        new = _levels({t: n for t, n in counts.items() if self._position(t) == -1})
        if not new:
            return self
        exact = _positions(new, len(self.levels))
        ready = _LookUps(self._exact | exact, self._folded | _by_folding(exact))
        return type(self)(self.levels + new, ready=ready)

    def _position(self, text: str) -> float:
        if (position := self._exact.get(text)) is not None:
            return position
        if not (key := _fold(text)):
            return nan
        return self._folded.get(key, self._folded.get(_ANSWERS.get(key, key), -1))

    def _refuses(self, cell: object) -> bool:
        """Return whether a cell is a number, where every level is a word."""
        return self._has_only_words and bool(_NUMERAL.fullmatch(_fold(as_text(cell))))

    @cached_property
    def _has_only_words(self) -> bool:
        return not any(map(_NUMERAL.fullmatch, self._folded))

    @cached_property
    def _exact(self) -> dict[str, int]:
        return self.ready.exact if self.ready else _positions(self.levels, 0)

    @cached_property
    def _folded(self) -> dict[str, int]:
        return self.ready.folded if self.ready else _by_folding(self._exact)


@saved_as("NumericCode")
@dataclass(frozen=True)
class Code(Kind):
    """A category of numbers, each of which is its own code. Any other value is -1."""

    name = "category"

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        """Take numbers, and numerals that seldom repeat, if floats keep them apart."""
        if column.array is not None and column.array.dtype.kind == "f":
            return cls()
        cells = column.distinct.values
        are_numbers = not column.has_category_type and all(
            isinstance(cell, Real) for cell in cells
        )
        if not (are_numbers or seldom_repeats(column)):
            return None
        try:
            codes = [_float(text) for text in map(as_text, cells) if text.strip()]
        except ValueError:
            return None
        return None if np.isinf(codes).any() or floats_merge_ids(column) else cls()

    def read(self, column: Column) -> np.ndarray:
        if column.array is not None and column.array.dtype.kind == "f":
            return column.array
        return column.distinct.spread([_code(cell) for cell in column.distinct.values])

    def read_cell(self, cell: object) -> float | None:
        return _code(cell) if type(cell) is str else bare_number(cell)


def seldom_repeats(column: Column) -> bool:
    """Return whether most rows have a rare value."""
    counts = column.distinct.counts
    common = np.sort(counts[counts >= MIN_COMMON_ROWS])[-MAX_COMMON_CODES:]
    return bool(common.sum() < counts.sum() / 2)


def floats_merge_ids(column: Column) -> bool:
    """Return whether integers repeat, are no timestamps, and need all their digits."""
    cells = column.distinct.values
    if len(cells) > column.distinct.counts.sum() / 2:
        return False
    texts = (as_text(cell).strip() for cell in cells)
    ids = {int(text) for text in texts if _LONG_INTEGER.fullmatch(text)}
    if not ids:
        return False
    earliest, latest = EPOCH_NANOSECONDS
    if earliest < min(ids) < max(ids) - 10**9 < latest:  # and they span a second
        return False
    return len(set(map(float, ids))) < (1 - MAX_STRAY_SHARE) * len(ids)


def _code(cell: object) -> float:
    if (number := bare_number(cell)) is not None:
        return number
    if isinstance(cell, timedelta):  # as a column of durations is read
        return cell // timedelta(microseconds=1) / 1e6
    text = as_text(cell)
    try:
        return _float(text)
    except ValueError:
        return nan if is_placeholder(text) else -1


def _float(text: str) -> float:
    return float(_TRUTHS.get(text.lower(), text))


def _count_spellings(column: Column) -> dict[str, int]:
    counts: dict[str, int] = {}
    distinct = column.distinct
    for cell, n_rows in zip(distinct.values, distinct.counts.tolist(), strict=True):
        text = cell if type(cell) is str else as_text(cell)
        if text.endswith(".0") and text[:-2].isdecimal():
            text = text[:-2]
        if text.strip():
            counts[text] = counts.get(text, 0) + n_rows
    return counts


def _levels(counts: dict[str, int]) -> tuple[str, ...]:
    """Sort the spellings, without those that are slips for a commoner one."""
    texts = sorted(counts)
    folded = list(map(_fold, texts))
    if len(set(folded)) < len(folded):
        most: dict[str, int] = {}
        for text, key in zip(texts, folded, strict=True):
            most[key] = max(most.get(key, 0), counts[text])
        pairs = zip(texts, folded, strict=True)
        texts = [t for t, key in pairs if counts[t] >= MIN_EARNEST_SHARE * most[key]]
        folded = list(map(_fold, texts))
    order = sorted(range(len(texts)), key=folded.__getitem__)
    if all(map(str.isdecimal, folded)):
        order.sort(key=lambda i: len(folded[i]))
    return tuple(texts[i] for i in order)


def _positions(levels: tuple[str, ...], start: int) -> dict[str, int]:
    return {level: i for i, level in enumerate(levels, start)}


def _by_folding(positions: dict[str, int]) -> dict[str, int]:
    """Map each folded spelling to the position of its first level."""
    return {_fold(level): i for level, i in reversed(positions.items())}


def _fold(text: str) -> str:
    """Spell alike what differs only in case, spaces, or the zeros around a number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = text.strip().casefold()
    if text[:1] in "-0123456789" and (found := _NUMERAL.fullmatch(text)):
        sign, whole, fraction = found.groups()
        return f"{sign}{whole}.{fraction}" if fraction else sign + whole
    if text[:1] in "([":  # an interval, whose ends may be integers or floats
        return text.replace(".0,", ",").replace(".0]", "]").replace(".0)", ")")
    return _TRUTHS.get(text, text)
