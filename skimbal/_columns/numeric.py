"""Numeric columns, whether they come as numbers or as strings such as "$1,200.50".

A string may not say what it means: "1,234" is 1234 in one country and 1.234 in another,
and "5m" may be metres or millions. So each string is first parsed both with a decimal
point and with a decimal comma, into a `_ParsedNumber`. `Numeric.infer` then settles the
decimal mark, the unit and the meaning of suffixes from the whole training column.
Later cells are read by those conventions, and refused if they contradict them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import isnan, nan
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from skimbal._columns.base import MAX_ERROR_SHARE, MIN_VARIED_VALUES, Kind, ParseResult
from skimbal._columns.categorical import (
    MAX_FREQUENT_VALUES,
    MIN_FREQUENT_ROWS,
    floats_merge_ids,
)
from skimbal._columns.cells import (
    BOOLEAN_DIGITS,
    EXACT_INTEGERS,
    NUMBER_TYPES,
    Scalar,
    datetime64_to_seconds,
    to_number,
    to_scalar,
)
from skimbal._columns.containers import Column
from skimbal._columns.datetime import parse_duration
from skimbal._persistence.codec import saved_as

# What each suffix multiplies by, with "" for a number that has none.
Multipliers: TypeAlias = tuple[tuple[str, float], ...]

MAX_UNITS = 8
# So many whole numbers such as "987" show that the mark in "1.234" is for thousands.
MIN_HUNDREDS = 10
# Cells such as "2,5" are typos if there are this many such as "1.234" for each.
POINTS_PER_TYPO = 200

_MAGNITUDES = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6}
_MAGNITUDES |= {"b": 1e9, "bn": 1e9, "billion": 1e9}
_CREDIT_DEBIT = ("cr", "dr")
_MILLIONS = re.compile(r"\d[.,]\d+ ?[MB]")
_ZERO_PADDED = re.compile(r"\s*0\d+\s*")
_LETTERED_CODE = re.compile(r"\s*[A-Za-z]{1,4}-?\d[\w.-]*\s*")
_NUMBERED_LABEL = re.compile(r"\d+(?:[A-Z]*|[a-f]|st|nd|rd|th)")
# A column that was boolean in training may later come as "yes" and "no".
_YES_OR_NO: dict[object, float] = {"yes": 1.0, "Yes": 1.0, "YES": 1.0}
_YES_OR_NO |= {"no": 0.0, "No": 0.0, "NO": 0.0}


class _ParsedNumber(NamedTuple):
    """A cell's value with each decimal mark, or NaN if it cannot have that mark."""

    with_point: float
    with_comma: float
    unit: str = ""  # or a currency, in lower case and in the singular

    @property
    def is_ambiguous(self) -> bool:
        return abs(self.with_point - self.with_comma) > 0

    @property
    def suffix(self) -> str:
        """The unit without its currency, such as the "k" of "$1.2K"."""
        return _CURRENCY.sub("", self.unit) if self.unit else ""

    def value(self, decimal_comma: bool = False) -> float:
        """Return the value with one decimal mark, unless only the other is possible."""
        if isnan(self.with_point) or (decimal_comma and not isnan(self.with_comma)):
            return self.with_comma
        return self.with_point

    def multiplied(self, factor: float) -> "_ParsedNumber":
        """Replace the suffix by the factor that it stands for."""
        point, comma = (float(f"{value * factor:.15g}") for value in self[:2])
        return _ParsedNumber(point, comma, self.unit.removesuffix(self.suffix).strip())


_UNPARSEABLE = _ParsedNumber(nan, nan)


@saved_as("Numeric")
@dataclass(frozen=True)
class Numeric(Kind):
    """Numbers and booleans, and durations and times of day in seconds."""

    name = "number"

    decimal_comma: bool = False
    unit: str | None = ""  # that of the training cells; None if units were only typos
    had_unparseable: bool = False
    multipliers: Multipliers = ()
    guessed_thousands: bool = False  # whether "1,234" or "1.234" might have been 1.234

    @classmethod
    def infer(cls, column: Column) -> Self | None:
        """Take a column that is nearly all numbers, unless they are codes or labels."""
        if column.array is not None:
            return cls()
        if all(isnan(_parse(to_scalar(cell)).value()) for cell in column.unique.sample):
            return None
        cells = [to_scalar(cell) for cell in column.unique.values]
        numbers = [_parse(cell) for cell in cells]
        multipliers = _infer_multipliers(numbers, cells)
        numbers = _apply_multipliers(numbers, multipliers)
        comma = _has_decimal_comma(numbers)
        values = [number.value(comma) for number in numbers]
        parsed = ParseResult.from_numbers(column, cells, values)
        if not parsed.is_mostly_parsed or _are_codes(parsed, cells):
            return None
        guessed = _guesses_thousands(numbers, comma)
        units = Counter(number.unit for number in numbers if number.unit)
        is_mixed = len(units) > 1 or _mixes_magnitudes(numbers)
        if is_mixed and units.total() <= MAX_ERROR_SHARE * len(cells):
            return cls(comma, None, True, multipliers, guessed)
        if units and not _are_units(units, is_mixed, cells, len(column.source)):
            return None
        unit = min(units, default="")
        return cls(comma, unit, bool(parsed.unparseable), multipliers, guessed)

    def transform(self, column: Column) -> np.ndarray:
        array = column.array
        if array is not None and array.dtype.kind == "f":
            self._check_credit_debit(column, array)
            self._check_percentages(column, array)
            self._check_thousands(column, array)
            return array
        cells = [to_scalar(cell) for cell in column.unique.values]
        if not self.had_unparseable:
            if any(isinstance(cell, datetime) for cell in cells):
                raise column.error(
                    "holds dates where numbers were expected. Convert it."
                )
            cells = [_YES_OR_NO.get(cell, cell) for cell in cells]
        numbers = [_parse(cell) for cell in cells]
        if self.multipliers:
            unmarked = [n.value() for n in numbers if n.suffix not in _CREDIT_DEBIT]
            self._check_credit_debit(column, np.array(unmarked))
            numbers = _apply_multipliers(numbers, self.multipliers)
        if self.unit is None:
            numbers = [_UNPARSEABLE if n.unit else n for n in numbers]
        self._check_units(column, numbers)
        self._check_decimal_mark(column, numbers)
        if self.guessed_thousands:
            floats = [cell for cell in cells if type(cell) is float]
            self._check_thousands(column, np.array(floats))
        values = [number.value(self.decimal_comma) for number in numbers]
        if not self.had_unparseable:
            ParseResult.from_numbers(column, cells, values).check_any_parsed("numbers")
        return column.unique.to_rows(values)

    def read_cell(self, cell: object) -> float | None:
        if self.multipliers or self.guessed_thousands:
            return None
        if isinstance(cell, NUMBER_TYPES):
            return None if self.unit == "%" else to_number(cell)
        if type(cell) is not str:
            return None
        number = _parse(cell)
        value = number.value(self.decimal_comma)
        return value if number.unit == self.unit and not isnan(value) else None

    def _check_units(self, column: Column, numbers: Sequence[_ParsedNumber]) -> None:
        """Refuse two units, or a suffix that changes the value where others lack it."""
        units = {self.unit or "", *(number.unit for number in numbers)} - {""}
        if not units:
            return
        last_word = min(units).split()[-1]
        changes_value = last_word in (*_MAGNITUDES, *_CREDIT_DEBIT, "%", "‰")
        if len(units) == 1 and (
            (changes_value and not self.unit) or _mixes_magnitudes(numbers)
        ):
            units.add("")
        if len(units) > 1:
            listed = " and ".join(repr(u) if u else "none" for u in sorted(units))
            raise column.error(
                f"has numbers in different units, here or against training: {listed}. "
                "Convert them to one unit, or list the column in categorical_features."
            )
        unitless = [n.value(self.decimal_comma) for n in numbers if not n.unit]
        self._check_percentages(column, np.array(unitless))

    def _check_percentages(self, column: Column, values: np.ndarray) -> None:
        """Refuse numbers with no unit that could be either shares or percentages."""
        if self.unit == "%" and _any_nonzero(values) and np.nanmax(np.abs(values)) < 1:
            raise column.error(
                "had percentages in training, but holds numbers below 1 with no '%', "
                "which might be shares. Write them all as percentages, like '0.5%'."
            )

    def _check_credit_debit(self, column: Column, unmarked: np.ndarray) -> None:
        """Refuse amounts that are neither credits nor debits, where all had been."""
        were_all_marked = self.multipliers and "" not in dict(self.multipliers)
        if were_all_marked and _any_nonzero(unmarked):
            raise column.error(
                "has amounts with no 'CR' or 'DR' beside others with it, here or in "
                "training, so their sign is not known. Write them all in one way."
            )

    def _check_thousands(self, column: Column, values: np.ndarray) -> None:
        """Refuse floats such as 1.234, where that string was taken for 1234."""
        if self.guessed_thousands and _any_nonzero(values[np.abs(values) < 1000] % 1):
            example = "1.234" if self.decimal_comma else "1,234"
            raise column.error(
                f"had text such as {example!r} in training, which was read as 1234, "
                "but now holds fractions. Pass it as text, or fit on parsed numbers."
            )

    def _check_decimal_mark(
        self, column: Column, numbers: Sequence[_ParsedNumber]
    ) -> None:
        """Refuse cells like "1,234" if others contradict the mark of training."""
        n_points, n_commas = _count_decimal_marks(numbers)
        n_against = n_points if self.decimal_comma else n_commas
        if n_against and self.guessed_thousands:
            raise column.error(
                f"has decimal {'points' if self.decimal_comma else 'commas'}, but in "
                "training that mark was taken for thousands. Fit on parsed numbers."
            )
        if n_against <= MAX_ERROR_SHARE * (n_points + n_commas):
            return
        if not self.decimal_comma and _commas_are_typos(numbers, n_commas):
            return
        for cell, number in zip(column.unique.values, numbers, strict=True):
            if number.is_ambiguous:
                raise column.error(
                    "has both decimal points and decimal commas, here or against "
                    f"training, so {cell!r} can be read in two ways. Write all its "
                    "numbers in one way."
                )


@saved_as("RawNumeric")
@dataclass(frozen=True)
class RawNumeric(Kind):
    """Numbers as they are, with no conventions to learn, for ``encoding=None``."""

    name = "number"

    def transform(self, column: Column) -> np.ndarray:
        if (array := column.array) is not None:
            return datetime64_to_seconds(array) if array.dtype.kind == "M" else array
        unique = column.unique
        try:
            return unique.to_rows([to_number(cell) for cell in unique.values])
        except (TypeError, ValueError) as error:
            raise column.error(
                f"has type {column.dtype_name}, where numbers were expected ({error}). "
                "Convert or drop it. A text column needs encoding='auto', and must "
                "have been text in training."
            ) from error

    def read_cell(self, cell: object) -> float | None:
        return to_number(cell) if isinstance(cell, NUMBER_TYPES) else None


def _any_nonzero(values: np.ndarray) -> bool:
    """Return whether any value is neither zero nor missing."""
    return bool((np.abs(values) > 0).any())


# Decimal marks


def _has_decimal_comma(numbers: Sequence[_ParsedNumber]) -> bool:
    """Decide by the values that allow only one mark, and else by their sizes."""
    n_points, n_commas = _count_decimal_marks(numbers)
    if n_points:
        return n_commas > n_points
    if not _commas_are_typos(numbers, n_commas):
        return True
    is_small = all(abs(n.with_point) < 1000 for n in numbers if n.is_ambiguous)
    return _n_ambiguous_points(numbers) > 0 and is_small and _has_many_hundreds(numbers)


def _guesses_thousands(numbers: Sequence[_ParsedNumber], comma: bool) -> bool:
    """Return whether a mark is taken for thousands, with no decimals to confirm it."""
    if not any(n.is_ambiguous and abs(n.value(comma)) >= 1000 for n in numbers):
        return False
    n_points, n_commas = _count_decimal_marks(numbers)
    if n_points or any(n.value(comma) % 1 > 0 for n in numbers):
        return False
    # pandas reads "1.234" as a fraction, whatever the other cells show.
    return comma or not (n_commas or _has_many_hundreds(numbers))


def _count_decimal_marks(numbers: Sequence[_ParsedNumber]) -> tuple[int, int]:
    """Count the values that can only have a decimal point, and a decimal comma."""
    counts = Counter((isnan(n.with_point), isnan(n.with_comma)) for n in numbers)
    return counts[False, True], counts[True, False]


def _n_ambiguous_points(numbers: Sequence[_ParsedNumber]) -> int:
    """Count the values such as "1.234"."""
    return sum(abs(n.with_comma) > abs(n.with_point) for n in numbers)


def _commas_are_typos(numbers: Sequence[_ParsedNumber], n_commas: int) -> bool:
    return n_commas * POINTS_PER_TYPO <= _n_ambiguous_points(numbers)


def _has_many_hundreds(numbers: Sequence[_ParsedNumber]) -> bool:
    count = sum(100 <= abs(n.with_point) == abs(n.with_comma) < 1000 for n in numbers)
    return count >= max(MIN_HUNDREDS, MAX_ERROR_SHARE * len(numbers))


# Suffixes, units and codes


def _infer_multipliers(
    numbers: Sequence[_ParsedNumber], cells: Sequence[Scalar]
) -> Multipliers:
    """Find the suffixes that give a sign, as "CR" does, or a magnitude, as "K" does."""
    found = _suffixes(numbers)
    if found & {*_CREDIT_DEBIT} and found <= {"", *_CREDIT_DEBIT}:
        # Of two forms, the last is negative. A third is refused by `transform`.
        return tuple(zip(sorted(found)[-2:], (1.0, -1.0), strict=False))
    if len(found) < 2 or not found <= {"", *_MAGNITUDES}:
        return ()
    # "5 m" may be metres, and "12B" a seat.
    if found - {"", "m", "b"} or any(_MILLIONS.search(str(cell)) for cell in cells):
        return (("", 1.0), *_MAGNITUDES.items())
    return ()


def _apply_multipliers(
    numbers: list[_ParsedNumber], multipliers: Multipliers
) -> list[_ParsedNumber]:
    known = {suffix: factor for suffix, factor in multipliers if suffix}
    if not known:
        return numbers
    return [n.multiplied(known[n.suffix]) if n.suffix in known else n for n in numbers]


def _suffixes(numbers: Sequence[_ParsedNumber]) -> set[str]:
    """Return the suffixes in use, with "" if a number other than zero has none."""
    return {n.suffix for n in numbers if n.suffix or abs(n.value()) > 0}


def _mixes_magnitudes(numbers: Sequence[_ParsedNumber]) -> bool:
    """Return whether there are both numbers such as "5m" and plain ones."""
    found = _suffixes(numbers)
    return "" in found and not found.isdisjoint(_MAGNITUDES)


def _are_units(
    units: Counter[str], is_mixed: bool, cells: Sequence[Scalar], n_rows: int
) -> bool:
    """Tell "5 kg" from labels such as "12A" and "2nd", or "3 days" and "2 months"."""
    if not is_mixed:
        return units.total() > 1 or len(cells) >= MIN_VARIED_VALUES
    max_categories = min(MAX_FREQUENT_VALUES, n_rows / MIN_FREQUENT_ROWS)
    min_values = max(MIN_VARIED_VALUES, n_rows / 50, max_categories)
    if len(units) > MAX_UNITS or len(cells) < min_values:
        return False
    n_labels = sum(bool(_NUMBERED_LABEL.fullmatch(str(cell))) for cell in cells)
    return n_labels < 0.9 * len(cells)


def _are_codes(parsed: ParseResult, cells: Sequence[Scalar]) -> bool:
    """Look for leading zeros, codes such as "V57", ranges, and very long ids."""
    column, values = parsed.column, parsed.numbers
    texts = (cell for cell in cells if isinstance(cell, str))
    n_padded = sum(bool(_ZERO_PADDED.fullmatch(text)) for text in texts)
    n_lettered = sum(bool(_LETTERED_CODE.fullmatch(t)) for t in parsed.unparseable)
    share_unique, few = len(cells) / column.unique.counts.sum(), len(cells) / 200
    if n_padded > few or (n_lettered > max(1, few) and share_unique < 0.9):
        return True
    if len(cells) < MIN_VARIED_VALUES:  # "<=50K" and ">50K" must stay apart
        bounds = values[[bool(_BOUND.search(str(cell).strip())) for cell in cells]]
        if any(np.sum(values == bound) > 1 for bound in bounds):
            return True
    return bool((np.abs(values) >= EXACT_INTEGERS).any()) and floats_merge_ids(column)


# Parsing one cell

_SYMBOLS = "$¢£¤¥\u20a0-\u20bf฿"
_ISO_CODES = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR"
_CURRENCY = re.compile(
    rf"^(?:\S+ |\S*[{_SYMBOLS}]$|(?:{_ISO_CODES}|rs|kr|fr)\.?$)", re.I
)
_WORD = rf"(?:[^\W\d_]|[%‰°{_SYMBOLS}])(?:[^\W\d_]|[/.{_SYMBOLS}]){{0,15}}"
_NUMBER = re.compile(
    rf"""'?(?P<before>[-+(]?)\ ?
    (?P<currency>[A-Z]{{0,3}}[{_SYMBOLS}]|%
        |(?:{_ISO_CODES}|Rs\.?|kr\.?|Fr\.)(?=[-\ ]|[\d,]+[.,]\d)|)\ ?
    (?P<sign>[-+(]?)\ ?
    (?P<digits>[.,]?\d+(?:[.,'_\ ]\d+)*\.?)(?P<exponent>[eE][-+]?\d+|)(?P<close>\)?)\ ?
    (?P<unit>(?:sq\.?\ |fl\.?\ |per\ )?{_WORD}(?:(?<=m)[23])?|)
    (?P<after>[-)]?)""",
    re.VERBOSE,
)
# Digits are grouped in threes or, in India, in twos before the last three. G stands for
# the marks that may separate the groups.
_WHOLE = r"\d*|[1-9]\d{0,2}(?:[G]\d{3})+|[1-9]\d?(?:[G]\d\d)+[G]\d{3}"
_WITH_POINT = re.compile(rf"(?:{_WHOLE})(?:\.\d*)?".replace("G", ",'_ "))
_WITH_COMMA = re.compile(rf"(?:{_WHOLE})(?:,\d*)?".replace("G", ".'_ "))
_FROM_POINT = str.maketrans("", "", ",'_ ")
_FROM_COMMA = str.maketrans(",", ".", ".'_ ")
_TO_ASCII = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
_TO_ASCII |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # full-width forms
# The marks of "<100" and "90+".
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥]) ?|(?<=[\w%])\+(?= ?[^\W\d]|$)")


def _parse(cell: Scalar) -> _ParsedNumber:
    """Parse a cell such as "1,234.50", "(12 €)", "5 kg", "90+", "TRUE" or "13:45"."""
    if not isinstance(cell, str):
        return _UNPARSEABLE if isinstance(cell, datetime) else _ParsedNumber(cell, cell)
    text = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip()
    text = _BOUND.sub("", text)
    if text[-4:-3] != "." and "_" not in text:  # or it might have thousands
        try:
            value = float(text)
        except ValueError:
            pass
        else:
            return _ParsedNumber(value, nan if "." in text else value)
    if len(text) < 60 and (found := _NUMBER.fullmatch(" ".join(text.split()))):
        return _from_match(found)
    if ":" in text:
        value = parse_duration(text)
    else:
        value = to_number(BOOLEAN_DIGITS.get(text.lower()))
    return _ParsedNumber(value, value)


def _from_match(found: re.Match[str]) -> _ParsedNumber:
    before, currency, sign, digits, exponent, close, unit, after = found.groups()
    signs = before + sign + close + after
    if signs not in ("", "+", "-", "()"):
        return _UNPARSEABLE
    minus = "-" if signs in ("-", "()") else ""
    with_point = with_comma = nan
    if _WITH_POINT.fullmatch(digits):
        with_point = float(minus + digits.translate(_FROM_POINT) + exponent)
    if _WITH_COMMA.fullmatch(digits):
        with_comma = float(minus + digits.translate(_FROM_COMMA) + exponent)
    if isnan(with_point) and isnan(with_comma):
        return _UNPARSEABLE
    unit = unit.lower().rstrip(".")
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    return _ParsedNumber(with_point, with_comma, f"{currency.lower()} {unit}".strip())
