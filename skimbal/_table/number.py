"""Columns of quantities, whether they come as numbers or as text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import isnan
from typing import Self

import numpy as np

from skimbal._core.saving import saved_as
from skimbal._table.cells import EXACT_INTEGERS, Column
from skimbal._table.kinds import MAX_STRAY_SHARE, MIN_VARIED_VALUES, Kind, Reading
from skimbal._table.numerals import NO_NUMERAL, Numeral, parse_numeral
from skimbal._table.scalars import as_text, plain

MAX_UNITS = 8
# Units that change the size of a number, so that one without them is not comparable.
_MULTIPLES = frozenset({"k", "m", "b", "mn", "bn", "million", "billion"})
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
        comma = _has_decimal_comma(numerals)
        reading = Reading.of(column, cells, [n.value(comma) for n in numerals])
        if not reading.is_convincing or _are_codes(reading, cells):
            return None
        units = Counter(numeral.unit for numeral in numerals if numeral.unit)
        if len(units) > 1 and units.total() <= MAX_STRAY_SHARE * len(cells):
            return cls(comma, None, had_strays=True)
        if units and not _are_units(units, cells, len(column.source)):
            return None
        return cls(comma, min(units, default=""), bool(reading.strays))

    def read(self, column: Column) -> np.ndarray:
        array = column.array
        if array is not None and array.dtype.kind == "f":
            self._check_bare(column, array)
            return array
        cells = [plain(cell) for cell in column.distinct.values]
        if any(isinstance(cell, datetime) for cell in cells) and not self.had_strays:
            raise column.error("holds dates where numbers were expected. Convert it.")
        if not self.had_strays:
            cells = [_ANSWERS.get(cell, cell) for cell in cells]
        numerals = [_numeral(cell) for cell in cells]
        if self.unit is None:
            numerals = [NO_NUMERAL if n.unit else n for n in numerals]
        self._check_units(column, numerals)
        self._check_convention(column, numerals)
        numbers = [numeral.value(self.decimal_comma) for numeral in numerals]
        reading = Reading.of(column, cells, numbers)
        if not self.had_strays:
            reading.require_some("numbers")
        return column.distinct.spread(reading.numbers)

    def _check_units(self, column: Column, numerals: Sequence[Numeral]) -> None:
        units = {self.unit or "", *(numeral.unit for numeral in numerals)} - {""}
        if not units:
            return
        bare = np.array([n.value(self.decimal_comma) for n in numerals if not n.unit])
        last_word = min(units).split()[-1]
        if len(units) == 1 and (
            (not self.unit and last_word in (*_MULTIPLES, "%", "‰"))
            or (last_word in _MULTIPLES and len(bare) < len(numerals) and _any(bare))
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

    def _check_convention(self, column: Column, numerals: Sequence[Numeral]) -> None:
        """Refuse cells like "1,234" if others contradict the convention for them."""
        n_point, n_comma = _votes(numerals)
        n_against = n_point if self.decimal_comma else n_comma
        if n_against <= MAX_STRAY_SHARE * (n_point + n_comma):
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


def _has_decimal_comma(numerals: Sequence[Numeral]) -> bool:
    n_point, n_comma = _votes(numerals)
    if n_point or n_comma:
        return n_comma > n_point
    # Beside whole numbers such as "987", the point of "1.234" marks thousands.
    return any(abs(n.with_comma) > abs(n.with_point) for n in numerals) and any(
        100 <= abs(n.with_point) == abs(n.with_comma) < 1000 for n in numerals
    )


def _are_codes(reading: Reading, cells: Sequence[object]) -> bool:
    """Look for leading zeros, for codes such as "V57", and for very long ids."""
    distinct = reading.column.distinct
    n_padded = sum(isinstance(c, str) and bool(_PADDED.fullmatch(c)) for c in cells)
    n_lettered = sum(bool(_CODE.fullmatch(stray)) for stray in reading.strays)
    share_distinct, few = len(cells) / distinct.counts.sum(), len(cells) / 200
    if n_padded > few or (n_lettered > max(1, few) and share_distinct < 0.9):
        return True
    repeats = share_distinct <= 0.5
    huge = np.flatnonzero(np.abs(reading.numbers) >= EXACT_INTEGERS)
    ids = [i for i in huge if isinstance(distinct.values[i], int | np.integer | str)]
    ids = [i for i in ids if as_text(distinct.values[i]).strip(" -").isdecimal()]
    return bool(ids) and (repeats or len(set(reading.numbers[ids])) < len(ids))


def _are_units(units: Counter[str], cells: Sequence[object], n_rows: int) -> bool:
    """Tell "5 kg" from labels such as "12A" and "2nd", or "2 door" and "4 seat"."""
    if len(units) == 1 and (units.total() > 1 or len(cells) >= MIN_VARIED_VALUES):
        return True
    if len(units) > MAX_UNITS or len(cells) < max(MIN_VARIED_VALUES, n_rows / 50):
        return False
    return sum(bool(_LABEL.fullmatch(str(cell))) for cell in cells) < 0.9 * len(cells)
