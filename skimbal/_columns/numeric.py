"""Numeric columns, whether they come as numbers or as strings such as "$1,200.50".

`Numeric` learns the decimal mark, the unit and the meaning of suffixes from the whole
training column. It then reads each cell by those conventions alone, and refuses one
whose meaning they leave open.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, nan
from typing import Self

import numpy as np

from skimbal._columns import number_conventions as conventions
from skimbal._columns.base import MAX_ERROR_SHARE, MIN_VARIED_VALUES, Kind, ParseResult
from skimbal._columns.categorical import seldom_repeats
from skimbal._columns.cells import NUMBER_TYPES, datetime64_to_seconds, to_number
from skimbal._columns.containers import Column
from skimbal._columns.number_conventions import Multipliers
from skimbal._columns.number_parser import NO_NUMBER, ParsedNumber, parse_number
from skimbal._columns.words import ambiguous_spellings
from skimbal._persistence.codec import saved_as

# A column that was boolean in training may later come as "yes" and "no".
_YES_OR_NO = {"yes": 1.0, "no": 0.0}
# pandas writes a column of whole days with no time.
_DAYS = (("day", 86400.0),)


class _OpenMeaning(ValueError):
    """A cell holds a number, but training does not settle which. It says why not."""


@saved_as("Numeric")
@dataclass(frozen=True)
class Numeric(Kind):
    """Numbers and booleans, and durations and times of day in seconds."""

    name = "number"

    decimal_comma: bool = False
    unit: str = ""  # the text around the numbers of training
    had_unparseable: bool = False  # whether training had words
    multipliers: Multipliers = ()
    guessed_thousands: bool = False  # whether "1,234" or "1.234" might have been 1.234
    had_other_units: bool = False  # in so few cells that those are words
    had_small_fractions: bool = False  # so that "1,234" may well be 1.234
    takes_plain: bool = True  # not if all were percentages, say, or durations
    takes_durations: bool = False

    @classmethod
    def infer(cls, column: Column) -> Self | None:
        """Take a column of numbers and any words, unless they are codes or labels."""
        if column.array is not None:
            return cls.fit(column)
        sample = column.unique.sample
        if all(isnan(number.value()) for number in _parse_quantities(sample)):
            return None
        cells = column.unique.values
        numbers = _parse_quantities(cells)
        kind, numbers, n_in_other_units = cls._from_numbers(numbers, cells)
        values = np.array([number.value(kind.decimal_comma) for number in numbers])
        parsed = ParseResult.from_numbers(column, cells, values)
        if not parsed.is_mostly_parsed or conventions.are_codes(parsed):
            return None
        is_varied = len(cells) >= MIN_VARIED_VALUES
        if n_in_other_units and not kind.had_other_units:
            are_many = is_varied and seldom_repeats(column)
            if not are_many or conventions.are_labels(numbers, cells):
                return None
            raise _mixed_units_error(column, numbers)
        # A few bands such as "<=50K" and ">50K" are categories, and so is a lone "2nd".
        if not is_varied and (
            ambiguous_spellings(cells, values)
            or sum(bool(n.unit) for n in numbers) == 1
        ):
            return None
        return kind._completed(parsed, numbers)

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Learn the conventions of a column that is known to hold numbers."""
        if (array := column.array) is not None and array.dtype.kind == "f":
            if column.has_duration_dtype:
                return cls(multipliers=_DAYS, takes_plain=False, takes_durations=True)
            return cls(had_small_fractions=conventions.has_only_small_fractions(array))
        cells = column.unique.values
        numbers = _parse_quantities(cells)
        if all(isnan(number.value()) for number in numbers):
            numbers = list(map(parse_number, cells))
        kind, numbers, n_in_other_units = cls._from_numbers(numbers, cells)
        if n_in_other_units and not kind.had_other_units:
            raise _mixed_units_error(column, numbers)
        values = [number.value(kind.decimal_comma) for number in numbers]
        return kind._completed(ParseResult.from_numbers(column, cells, values), numbers)

    @classmethod
    def _from_numbers(
        cls, numbers: list[ParsedNumber], cells: Sequence[object]
    ) -> tuple[Self, list[ParsedNumber], int]:
        """Learn the unit and the marks. Return too the numbers as those leave them.

        The last value is the number of cells in other units.
        """
        if any(number.is_duration for number in numbers):
            multipliers: Multipliers = _DAYS
        else:
            multipliers = conventions.infer_multipliers(numbers, cells)
        takes_plain = _takes_plain(numbers, multipliers)
        if factors := _factors(multipliers):
            numbers = [
                n.multiplied(factors[n.suffix]) if n.suffix in factors else n
                for n in numbers
            ]
        unit, n_others = conventions.infer_unit(numbers)
        are_words = 0 < n_others <= MAX_ERROR_SHARE * len(cells)
        if are_words:
            numbers = [n if n.unit in ("", unit) else NO_NUMBER for n in numbers]
        comma = conventions.has_decimal_comma(numbers)
        kind = cls(
            decimal_comma=comma,
            unit=unit,
            multipliers=multipliers,
            guessed_thousands=conventions.guesses_thousands(numbers, comma),
            had_other_units=are_words,
            takes_plain=takes_plain,
            takes_durations=multipliers == _DAYS,
        )
        return kind, numbers, n_others

    def _completed(self, parsed: ParseResult, numbers: list[ParsedNumber]) -> Self:
        """Note the words and the sizes, and refuse a column with two decimal marks."""
        column = parsed.column
        cells = zip(column.unique.values, numbers, strict=True)
        ambiguous = next((cell for cell, n in cells if n.is_ambiguous), None)
        if ambiguous and conventions.mixes_decimal_marks(numbers, self.decimal_comma):
            raise column.error(
                f"has both decimal points and decimal commas, so {ambiguous!r} can be "
                "read in two ways. Write all its numbers in one way."
            )
        # Labels, such as "EUR5" among plain numbers, must not be read as numbers later.
        words = (parse_number(word) for word in parsed.unparseable)
        has_labels = any(n.unit and n.has_usual_unit for n in words)
        return replace(
            self,
            had_unparseable=bool(parsed.unparseable),
            had_other_units=self.had_other_units or has_labels,
            had_small_fractions=conventions.has_only_small_fractions(parsed.numbers),
        )

    def transform(self, column: Column) -> np.ndarray:
        array = column.array
        is_safe = self.takes_durations if column.has_duration_dtype else self.takes_any
        if array is not None and array.dtype.kind == "f" and is_safe:
            return array
        cells, values = column.unique.values, []
        for cell in cells:
            try:
                values.append(self._read(cell))
            except _OpenMeaning as problem:
                raise column.error(f"holds {cell!r}, {problem}") from None
        if not self.had_unparseable:
            ParseResult.from_numbers(column, cells, values).check_no_words("numbers")
        return column.unique.to_rows(values)

    def read_cell(self, cell: object) -> float | None:
        if isinstance(cell, NUMBER_TYPES):
            return to_number(cell) if self.takes_any else None
        if type(cell) is str:
            with suppress(_OpenMeaning):
                value = self._read(cell)
                return value if self.had_unparseable or not isnan(value) else None
        return None

    @cached_property
    def takes_any(self) -> bool:
        """Whether every plain number is read as it is."""
        return self.takes_plain and not (self.guessed_thousands or self._is_percentage)

    @cached_property
    def _is_percentage(self) -> bool:
        return self.unit in conventions.PERCENTAGES

    @cached_property
    def _factors(self) -> dict[str, float]:
        return _factors(self.multipliers)

    def _read(self, cell: object) -> float:
        """Return a cell's number, or NaN if it is a word, or raise `_OpenMeaning`."""
        number = parse_number(cell)
        if is_marked := number.suffix in self._factors:
            number = number.multiplied(self._factors[number.suffix])
        value = number.value(self.decimal_comma)
        if isnan(value):
            is_known = isinstance(cell, str) and not self.had_unparseable
            return _YES_OR_NO.get(str(cell).lower(), nan) if is_known else nan
        if number.prefix or number.suffix:
            if (unit := number.unit) == self.unit:
                is_marked = is_marked or not self.multipliers
            elif self.had_other_units or not number.has_usual_unit:
                return nan
            elif self.unit or number.suffix in conventions.SCALING_SUFFIXES:
                raise _OpenMeaning(
                    f"and so numbers in different units: {unit!r} here, and "
                    f"{repr(self.unit) if self.unit else 'none'} in training. Convert "
                    "them to one unit."
                )
        if number.is_duration:
            if not self.takes_durations:
                raise _OpenMeaning(
                    "a duration or a time, where training had plain numbers. Convert "
                    "it to the unit that those were in."
                )
        elif value and not is_marked and not self.takes_any:
            self._check_plain(value)
        if self.guessed_thousands or self.had_small_fractions:
            self._check_decimal_mark(cell, number)
        return value

    def _check_plain(self, value: float) -> None:
        """Refuse a number that lacks the mark which gave those of training a scale."""
        if self._is_percentage and (not self.takes_plain or abs(value) < 1):
            raise _OpenMeaning(
                "where training had percentages, so it might be one of those or of "
                f"shares. Write them all as percentages, like '0.5{self.unit}'."
            )
        if not self.takes_plain and self.takes_durations:
            raise _OpenMeaning(
                "where training had durations or times, so its unit is not known. "
                "Convert it, as with pandas.to_timedelta(column, unit=...), or write "
                "it like '01:30:00' or 'PT1H30M'."
            )
        if not self.takes_plain:
            marks = " or ".join(repr(s.upper()) for s in self._factors or [self.unit])
            raise _OpenMeaning(
                f"which has no {marks} as other amounts have, here or in training, so "
                "its sign or size is not known. Write them all in one way."
            )

    def _check_decimal_mark(self, cell: object, number: ParsedNumber) -> None:
        """Refuse a cell whose mark is at odds with what training suggested."""
        value = number.value(self.decimal_comma)
        if self.had_small_fractions and number.is_ambiguous and abs(value) >= 1000:
            raise _OpenMeaning(
                "which can be read in two ways, since training had small fractions "
                "and no thousands. Write its numbers as training had them."
            )
        expected = number.with_comma if self.decimal_comma else number.with_point
        is_fraction = not isinstance(cell, str) and abs(value) < 1000 and value % 1
        if self.guessed_thousands and (isnan(expected) or is_fraction):
            example = "1.234" if self.decimal_comma else "1,234"
            raise _OpenMeaning(
                f"but in training text such as {example!r} was only guessed to be "
                "1234. Write it as training had it, or fit on parsed numbers."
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


def _parse_quantities(cells: Sequence[object]) -> list[ParsedNumber]:
    return conventions.without_labels(list(map(parse_number, cells)), cells)


def _factors(multipliers: Multipliers) -> dict[str, float]:
    return {suffix: factor for suffix, factor in multipliers if suffix}


def _takes_plain(numbers: Sequence[ParsedNumber], multipliers: Multipliers) -> bool:
    """Return whether a number means the same without the marks that training had."""
    if multipliers and multipliers != _DAYS:
        return "" in dict(multipliers)
    scales = conventions.SCALING_SUFFIXES - conventions.DOUBTFUL_MAGNITUDES
    marks = {*scales, *dict(multipliers)}
    are_marked = [
        n.is_duration or n.suffix in marks for n in numbers if abs(n.value()) > 0
    ]
    return not (are_marked and all(are_marked))


def _mixed_units_error(column: Column, numbers: Sequence[ParsedNumber]) -> ValueError:
    units = sorted({n.unit for n in numbers if not isnan(n.value())})
    return column.error(
        "has numbers in different units: "
        f"{' and '.join(repr(unit) if unit else 'none' for unit in units[:5])}. "
        "Convert them to one unit, or declare it a 'category' in column_kinds."
    )
