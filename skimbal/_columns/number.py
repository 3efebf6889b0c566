"""Columns of quantities, whether they come as numbers or as text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import isnan
from typing import Self, TypeAlias

import numpy as np

from skimbal._columns.category import (
    MAX_COMMON_CODES,
    MIN_COMMON_ROWS,
    floats_merge_ids,
)
from skimbal._columns.cells import EXACT_INTEGERS, Column
from skimbal._columns.kinds import MAX_STRAY_SHARE, MIN_VARIED_VALUES, Kind, Reading
from skimbal._columns.numerals import NO_NUMERAL, Numeral, is_bound, parse_numeral
from skimbal._columns.scalars import bare_number, plain
from skimbal._persistence.codec import saved_as

# What each suffix multiplies by, with "" for a number that has none.
Factors: TypeAlias = tuple[tuple[str, float], ...]

MAX_UNITS = 8
# So many whole numbers such as "987" show that the mark in "1.234" is for thousands.
MIN_HUNDREDS = 10
# Cells such as "2,5" are slips if there are this many such as "1.234" for each.
POINTS_PER_SLIP = 200

_MULTIPLES = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6}
_MULTIPLES |= {"b": 1e9, "bn": 1e9, "billion": 1e9}
_SIDES = ("cr", "dr")  # credit and debit
_MILLIONS = re.compile(r"\d[.,]\d+ ?[MB]")
_PADDED = re.compile(r"\s*0\d+\s*")
_CODE = re.compile(r"\s*[A-Za-z]{1,4}-?\d[\w.-]*\s*")
_LABEL = re.compile(r"\d+(?:[A-Z]*|[a-f]|st|nd|rd|th)")
# A column that was boolean in training may later come as answers.
_ANSWERS: dict[object, float] = {"yes": 1.0, "Yes": 1.0, "YES": 1.0}
_ANSWERS |= {"no": 0.0, "No": 0.0, "NO": 0.0}


@saved_as("Quantity")
@dataclass(frozen=True)
class Number(Kind):
    """Numbers and booleans, and durations and times of day in seconds."""

    name = "number"

    decimal_comma: bool = False
    unit: str | None = ""  # that of the training cells; None if units were strays
    had_strays: bool = False
    factors: Factors = ()
    guessed_thousands: bool = False  # whether "1,234" or "1.234" might have been 1.234

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        """Take a column that is nearly all numbers, unless they are codes."""
        if column.array is not None:
            return cls()
        probe = [_numeral(plain(cell)) for cell in column.distinct.probe]
        if all(isnan(numeral.value(False)) for numeral in probe):
            return None
        cells = [plain(cell) for cell in column.distinct.values]
        numerals = [_numeral(cell) for cell in cells]
        factors = _factors(numerals, cells)
        numerals = _scaled(numerals, factors)
        comma = _has_decimal_comma(numerals)
        reading = Reading.of(column, cells, [n.value(comma) for n in numerals])
        if not reading.is_convincing or _are_codes(reading, cells):
            return None
        guessed = _guesses_thousands(numerals, comma)
        units = Counter(numeral.unit for numeral in numerals if numeral.unit)
        is_mixed = len(units) > 1 or _mixes_sizes(numerals)
        if is_mixed and units.total() <= MAX_STRAY_SHARE * len(cells):
            return cls(comma, None, True, factors, guessed)
        if units and not _are_units(units, is_mixed, cells, len(column.source)):
            return None
        unit = min(units, default="")
        return cls(comma, unit, bool(reading.strays), factors, guessed)

    def read(self, column: Column) -> np.ndarray:
        array = column.array
        if array is not None and array.dtype.kind == "f":
            self._check_sides(column, array)
            self._check_bare(column, array)
            self._check_whole(column, array)
            return array
        cells = [plain(cell) for cell in column.distinct.values]
        if any(isinstance(cell, datetime) for cell in cells) and not self.had_strays:
            raise column.error("holds dates where numbers were expected. Convert it.")
        if not self.had_strays:
            cells = [_ANSWERS.get(cell, cell) for cell in cells]
        numerals = [_numeral(cell) for cell in cells]
        if self.factors:
            unmarked = [n for n in numerals if n.suffix not in _SIDES]
            self._check_sides(column, np.array([n.value(False) for n in unmarked]))
            numerals = _scaled(numerals, self.factors)
        if self.unit is None:
            numerals = [NO_NUMERAL if n.unit else n for n in numerals]
        self._check_units(column, numerals)
        self._check_convention(column, numerals)
        numbers = [numeral.value(self.decimal_comma) for numeral in numerals]
        reading = Reading.of(column, cells, numbers)
        if self.guessed_thousands:
            self._check_whole(column, np.array([c for c in cells if type(c) is float]))
        if not self.had_strays:
            reading.require_some("numbers")
        return column.distinct.spread(reading.numbers)

    def read_cell(self, cell: object) -> float | None:
        if self.factors or self.guessed_thousands:
            return None
        if type(cell) is not str:
            return None if self.unit == "%" else bare_number(cell)
        numeral = parse_numeral(cell)
        value = numeral.value(self.decimal_comma)
        return value if numeral.unit == self.unit and not isnan(value) else None

    def _check_units(self, column: Column, numerals: Sequence[Numeral]) -> None:
        units = {self.unit or "", *(numeral.unit for numeral in numerals)} - {""}
        if not units:
            return
        bare = np.array([n.value(self.decimal_comma) for n in numerals if not n.unit])
        last_word = min(units).split()[-1]
        if len(units) == 1 and (
            (not self.unit and last_word in (*_MULTIPLES, *_SIDES, "%", "‰"))
            or _mixes_sizes(numerals)
        ):
            units.add("")
        if len(units) > 1:
            listed = " and ".join(repr(u) if u else "none" for u in sorted(units))
            raise column.error(
                f"has numbers in different units, here or against training: {listed}. "
                "Convert them to one unit, or list the column in categorical_features."
            )
        self._check_bare(column, bare)

    def _check_bare(self, column: Column, numbers: np.ndarray) -> None:
        """Refuse numbers with no unit that could be either shares or percentages."""
        if self.unit == "%" and _any(numbers) and np.nanmax(np.abs(numbers)) < 1:
            raise column.error(
                "had percentages in training, but holds numbers below 1 with no '%', "
                "which might be shares. Write them all as percentages, like '0.5%'."
            )

    def _check_sides(self, column: Column, unmarked: np.ndarray) -> None:
        """Refuse amounts that are neither credits nor debits, where all had been."""
        if self.factors and "" not in dict(self.factors) and _any(unmarked):
            raise column.error(
                "has amounts with no 'CR' or 'DR' beside others with it, here or in "
                "training, so their sign is not known. Write them all in one way."
            )

    def _check_whole(self, column: Column, numbers: np.ndarray) -> None:
        """Refuse floats that are what the training cells give by the other reading."""
        if self.guessed_thousands and _any(numbers[np.abs(numbers) < 1000] % 1):
            example = "1.234" if self.decimal_comma else "1,234"
            raise column.error(
                f"had text such as {example!r} in training, which was read as 1234, "
                "but now holds fractions. Pass it as text, or fit on parsed numbers."
            )

    def _check_convention(self, column: Column, numerals: Sequence[Numeral]) -> None:
        """Refuse cells like "1,234" if others contradict the convention for them."""
        n_point, n_comma = _votes(numerals)
        n_against = n_point if self.decimal_comma else n_comma
        if n_against and self.guessed_thousands:
            raise column.error(
                f"has decimal {'points' if self.decimal_comma else 'commas'}, but in "
                "training that mark was taken for thousands. Fit on parsed numbers."
            )
        if n_against <= MAX_STRAY_SHARE * (n_point + n_comma):
            return
        if not self.decimal_comma and n_comma * POINTS_PER_SLIP <= _n_dotted(numerals):
            return
        for cell, numeral in zip(column.distinct.values, numerals, strict=True):
            if numeral.is_ambiguous:
                raise column.error(
                    "has both decimal points and decimal commas, here or against "
                    f"training, so {cell!r} can be read in two ways. Write all its "
                    "numbers in one way."
                )


def _numeral(cell: str | float | datetime) -> Numeral:
    if isinstance(cell, str):
        return parse_numeral(cell)
    return NO_NUMERAL if isinstance(cell, datetime) else Numeral(cell, cell)


def _any(numbers: np.ndarray) -> bool:
    """Return whether any number is neither zero nor missing."""
    return bool((np.abs(numbers) > 0).any())


def _votes(numerals: Sequence[Numeral]) -> tuple[int, int]:
    """Count the values that can only have a decimal point, and a decimal comma."""
    votes = Counter((isnan(n.with_point), isnan(n.with_comma)) for n in numerals)
    return votes[False, True], votes[True, False]


def _n_dotted(numerals: Sequence[Numeral]) -> int:
    """Count the values such as "1.234"."""
    return sum(abs(n.with_comma) > abs(n.with_point) for n in numerals)


def _has_many_hundreds(numerals: Sequence[Numeral]) -> bool:
    count = sum(100 <= abs(n.with_point) == abs(n.with_comma) < 1000 for n in numerals)
    return count >= max(MIN_HUNDREDS, MAX_STRAY_SHARE * len(numerals))


def _has_decimal_comma(numerals: Sequence[Numeral]) -> bool:
    n_point, n_comma = _votes(numerals)
    if n_point:
        return n_comma > n_point
    n_dotted = _n_dotted(numerals)
    if n_comma * POINTS_PER_SLIP > n_dotted:
        return True
    is_small = all(abs(n.with_point) < 1000 for n in numerals if n.is_ambiguous)
    return n_dotted > 0 and is_small and _has_many_hundreds(numerals)


def _guesses_thousands(numerals: Sequence[Numeral], comma: bool) -> bool:
    """Return whether a mark is taken for thousands, with no decimals to confirm it."""
    if not any(n.is_ambiguous and abs(n.value(comma)) >= 1000 for n in numerals):
        return False
    n_point, n_comma = _votes(numerals)
    if n_point or any(n.value(comma) % 1 > 0 for n in numerals):
        return False
    # pandas reads "1.234" as a fraction, whatever the other cells show.
    return comma or not (n_comma or _has_many_hundreds(numerals))


def _suffixes(numerals: Sequence[Numeral]) -> set[str]:
    """Return the suffixes in use, with "" if a number other than zero has none."""
    return {n.suffix for n in numerals if n.suffix or abs(n.value(False)) > 0}


def _factors(numerals: Sequence[Numeral], cells: Sequence[object]) -> Factors:
    """Find the suffixes that give a sign, as "CR" does, or a size, as "K" does."""
    found = _suffixes(numerals)
    if found & {*_SIDES} and found <= {"", *_SIDES}:
        # Of two forms, the last is negative. A third is refused when it is read.
        return tuple(zip(sorted(found)[-2:], (1.0, -1.0), strict=False))
    if len(found) < 2 or not found <= {"", *_MULTIPLES}:
        return ()
    # "5 m" may be metres, and "12B" a seat.
    if found - {"", "m", "b"} or any(_MILLIONS.search(str(cell)) for cell in cells):
        return (("", 1.0), *_MULTIPLES.items())
    return ()


def _scaled(numerals: list[Numeral], factors: Factors) -> list[Numeral]:
    known = {suffix: factor for suffix, factor in factors if suffix}
    if not known:
        return numerals
    return [n.times(known[n.suffix]) if n.suffix in known else n for n in numerals]


def _mixes_sizes(numerals: Sequence[Numeral]) -> bool:
    """Return whether there are both numbers such as "5m" and plain ones."""
    found = _suffixes(numerals)
    return "" in found and not found.isdisjoint(_MULTIPLES)


def _are_codes(reading: Reading, cells: Sequence[object]) -> bool:
    """Look for leading zeros, codes such as "V57", bands, and very long ids."""
    distinct = reading.column.distinct
    n_padded = sum(isinstance(c, str) and bool(_PADDED.fullmatch(c)) for c in cells)
    n_lettered = sum(bool(_CODE.fullmatch(stray)) for stray in reading.strays)
    share_distinct, few = len(cells) / distinct.counts.sum(), len(cells) / 200
    if n_padded > few or (n_lettered > max(1, few) and share_distinct < 0.9):
        return True
    numbers = reading.numbers
    if len(cells) < MIN_VARIED_VALUES:  # "<=50K" and ">50K" must stay apart
        bounds = numbers[[is_bound(str(cell)) for cell in cells]]
        if any(np.sum(numbers == bound) > 1 for bound in bounds):
            return True
    is_huge = (np.abs(numbers) >= EXACT_INTEGERS).any()
    return bool(is_huge) and floats_merge_ids(reading.column)


def _are_units(
    units: Counter[str], is_mixed: bool, cells: Sequence[object], n_rows: int
) -> bool:
    """Tell "5 kg" from labels such as "12A" and "2nd", or "3 days" and "2 months"."""
    if not is_mixed:
        return units.total() > 1 or len(cells) >= MIN_VARIED_VALUES
    n_levels = min(MAX_COMMON_CODES, n_rows / MIN_COMMON_ROWS)
    few = max(MIN_VARIED_VALUES, n_rows / 50, n_levels)
    if len(units) > MAX_UNITS or len(cells) < few:
        return False
    return sum(bool(_LABEL.fullmatch(str(cell))) for cell in cells) < 0.9 * len(cells)
