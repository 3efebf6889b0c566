"""Columns of dates and times, read as seconds since 1970 UTC.

`Datetime.infer` settles from the training column how its strings are written, what its
numbers count, and on which clock its hours are told. Each later cell is read by that
alone, and refused if it has no safe reading. If the rows have different offsets from
UTC, a second column of the table, read by `UtcOffset`, holds each row's own.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from math import nan
from typing import Self

import numpy as np

from skimbal._columns.base import Kind
from skimbal._columns.cells import (
    as_text,
    datetime64_to_seconds,
    is_missing,
    is_missing_marker,
    to_number,
    to_scalar,
)
from skimbal._columns.containers import Column
from skimbal._columns.date_format import (
    UnknownYearError,
    are_labels,
    find_unparsed_date,
    infer_affixes,
    infer_format,
)
from skimbal._columns.date_numbers import (
    COUNT,
    DIGITS,
    PER_SECOND,
    are_digit_dates,
    infer_unit,
    to_seconds,
)
from skimbal._columns.date_strings import (
    POSIX_LAST_YEAR,
    DateFormat,
    Doubt,
    parse_date,
    parse_digits,
)
from skimbal._columns.parsed_times import (
    ParsedTimes,
    dtype_zone,
    plain_numbers,
    scalars,
)
from skimbal._columns.time_zones import MIXED, find_zone, transitions
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import NUMPY, Array, Namespace

MAX_SENTINELS = 2

_REMEDY = (
    "Convert it to dates, as with pandas.to_datetime(column, format=...), or write "
    "them like 2024-12-31. If they are not dates, declare its kind in column_kinds."
)


@saved_as("Datetime")
@dataclass(frozen=True)
class Datetime(Kind):
    """Dates, with or without a time of day, in seconds since 1970 UTC."""

    name = "date"

    order: str | None = None  # of a day such as 01/02/2024, if training showed it
    had_unparseable: bool = False
    sentinels: tuple[str, ...] = ()  # numbers, such as 0, that stood for no date
    last_year: int = POSIX_LAST_YEAR  # the latest that two digits can mean
    ignored_zone: str = ""  # the one zone of training, if its offset is not known
    zone: str | None = "UTC"  # of the local clock: a name, `MIXED`, or None for none
    unit: str | None = None  # of its numbers, if training had numbers for dates
    prefix: str = ""
    suffix: str = ""

    @classmethod
    def infer(cls, column: Column) -> Self | None:
        """Take a column that is nearly all dates, and learn how they are written.

        Raise if it is plainly of dates that cannot be parsed.
        """
        if (array := column.array) is not None:
            if array.dtype.kind == "M":
                return cls()._fitted(column)
            return cls(zone=None, unit=DIGITS) if are_digit_dates(array) else None
        sample = [to_scalar(cell) for cell in column.unique.sample]
        texts = [c for c in sample if isinstance(c, str) and not is_missing_marker(c)]
        affixes = infer_affixes(texts)
        kind = None
        if affixes or any(isinstance(cell, datetime) for cell in sample):
            try:
                kind = cls._with_format(column, affixes or DateFormat())
            except ValueError:
                if not are_labels(texts, affixes or DateFormat()):
                    raise
        elif are_digit_dates(plain_numbers(sample)):
            are_all = are_digit_dates(plain_numbers(scalars(column)))
            kind = cls(unit=DIGITS) if are_all else None
        if example := find_unparsed_date(texts, (kind or cls())._format):
            raise _unparsed_error(column, example)
        if kind is None or (affixes and are_labels(texts, kind._format)):
            return None
        is_mostly_dates = kind._parse(column).result(column).is_mostly_parsed
        return kind._fitted(column) if is_mostly_dates else None

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Take a column that is declared to be of dates, whatever it holds."""
        if column.array is None:
            numbers = plain_numbers(scalars(column))
            is_numeric = bool(np.sum(~np.isnan(numbers)) > len(numbers) / 2)
        else:
            numbers, is_numeric = column.array, column.array.dtype.kind != "M"
        if is_numeric:
            kind = cls(unit=infer_unit(numbers))
        elif column.array is None:
            sample = [cell for cell in column.unique.sample if isinstance(cell, str)]
            kind = cls._with_format(column, infer_affixes(sample) or DateFormat())
            if example := find_unparsed_date(sample, kind._format):
                raise _unparsed_error(column, example)
        else:
            kind = cls()
        if column.array is None:
            result = kind._parse(column).result(column)
            if result.unparseable and not result.is_mostly_parsed:
                raise _unparsed_error(column, min(result.unparseable))
        return kind._fitted(column)

    @classmethod
    def fit_numbers(cls, numbers: np.ndarray) -> Self:
        """Do as `fit` does, for a column of a matrix."""
        return cls.fit(Column("", numbers.tolist()))

    def partial_fit(self, column: Column) -> Self:
        """Learn the order of day and month if it was still open, and allow words."""
        if column.array is not None:
            return self
        kind = self
        if self.order is None:
            with suppress(UnknownYearError):
                order = infer_format(scalars(column), self._format).order
                kind = replace(self, order=order)
        has_words = bool(kind._parse(column).result(column).unparseable)
        return replace(kind, had_unparseable=self.had_unparseable or has_words)

    def extra_kinds(self, column: Column) -> tuple[Kind, ...]:
        if self.zone != MIXED:
            return ()
        offsets = self._parse(column).offsets
        distinct, counts = np.unique(offsets[~np.isnan(offsets)], return_counts=True)
        return (UtcOffset(self, float(distinct[counts.argmax()])),)

    def transform(self, column: Column) -> np.ndarray:
        array = column.array
        if array is not None and array.dtype.kind == "f":
            seconds = self.transform_numbers(array, column.name)
            return self._to_utc(column, seconds, np.bool_(self.unit in PER_SECOND))
        if array is not None and self.unit != COUNT:
            seconds = datetime64_to_seconds(array)
            return self._to_utc(
                column, seconds, np.bool_(dtype_zone(column) is not None)
            )
        times = self._parse(column)
        for doubt, cell in times.doubts.items():
            error = column.ambiguity if doubt is Doubt.NO_ORDER else column.error
            raise error(f"holds dates such as {cell!r}, {doubt.value}. {_REMEDY}")
        if self.unit == COUNT and times.dates:
            raise column.error(
                "holds dates, but in training it held numbers whose unit and start are "
                "not known. Give it the form that it had then."
            )
        self._check_numbers(column, times.other_numbers)
        if not self.had_unparseable and np.isnan(times.seconds).any():
            times.result(column).check_no_words("dates")
        return self._to_utc(column, times.seconds, ~np.isnan(times.offsets))

    def transform_numbers(self, numbers: np.ndarray, name: Hashable) -> np.ndarray:
        """Read numbers, and refuse any that is neither a time nor a sentinel."""
        seconds = np.full(len(numbers), nan)
        if self.unit:
            seconds = self.numbers_to_seconds(NUMPY, numbers)
        others = np.unique(numbers[np.isnan(seconds) & ~np.isnan(numbers)])
        self._check_numbers(Column(name, []), others.tolist())
        return seconds

    def numbers_to_seconds(self, xp: Namespace, numbers: Array) -> Array:
        """Convert the column of a matrix, which is in seconds if there is no `unit`."""
        return to_seconds(xp, numbers, self.unit) if self.unit else numbers

    def read_cell(self, cell: object) -> float | None:
        time: object = cell
        if type(cell) is str:
            time = parse_date(cell, self._format)
        if self.unit == DIGITS and type(cell) in (int, float, str):
            digits = as_text(cell)
            time = None if digits.startswith("0") else parse_digits(digits)
        if not isinstance(time, datetime) or self.unit == COUNT:
            return nan if cell is None else None
        if is_missing(time):
            return nan
        if time.tzinfo:
            return to_number(time) if self._takes_zones else None
        if self.zone is None:
            return to_number(time)
        if self.zone == MIXED:
            return None
        return float(transitions(self.zone).to_utc(to_number(time)))

    @classmethod
    def _with_format(cls, column: Column, affixes: DateFormat) -> Self:
        try:
            return cls(**infer_format(scalars(column), affixes)._asdict())
        except UnknownYearError as error:
            raise column.ambiguity(
                f"holds dates such as '{error}', and training does not show whether "
                f"the year comes first or last. {_REMEDY}"
            ) from None

    def _fitted(self, column: Column) -> Self:
        """Add the zone, and what the column holds besides dates."""
        if column.array is not None and column.array.dtype.kind == "M":
            zone = dtype_zone(column)
            if zone is None or find_zone(zone):
                return replace(self, zone=zone)
        times = self._parse(column)
        return replace(
            self,
            zone=times.zone,
            had_unparseable=bool(times.result(column).unparseable),
            sentinels=tuple(sorted(map(as_text, times.other_numbers))[:MAX_SENTINELS]),
        )

    @cached_property
    def _format(self) -> DateFormat:
        return DateFormat(
            self.order, self.last_year, self.ignored_zone, self.prefix, self.suffix
        )

    @property
    def _takes_zones(self) -> bool:
        return self.zone is not None and not self.ignored_zone

    def _parse(self, column: Column) -> ParsedTimes:
        return ParsedTimes.from_column(column, self._format, self.unit)

    def _to_utc(
        self, column: Column, seconds: np.ndarray, is_zoned: np.ndarray | np.bool_
    ) -> np.ndarray:
        """Take the times that have no zone in that of training."""
        is_present = ~np.isnan(seconds)
        if not self._takes_zones and (is_zoned & is_present).any():
            had = f"the unknown one {self.ignored_zone!r}" * bool(self.ignored_zone)
            raise column.error(
                f"has a time zone, where training had {had or 'none'}. Give it in the "
                "local time of training, as with "
                "column.dt.tz_convert(zone).dt.tz_localize(None)."
            )
        is_naive = ~is_zoned & is_present
        if self.zone in (None, "UTC") or not is_naive.any():
            return seconds
        if self.zone == MIXED:
            raise column.error(
                "has times with no offset from UTC, where training had several "
                "offsets. Give each time its own, as in 2024-12-31T13:45-05:00, or fit "
                "on times in one zone."
            )
        return np.where(is_naive, transitions(self.zone).to_utc(seconds), seconds)

    def _check_numbers(self, column: Column, numbers: Sequence[float]) -> None:
        if others := set(numbers) - set(map(float, self.sentinels)):
            example = as_text(min(others))
            raise column.error(
                f"holds numbers such as {example} where dates were expected. "
                "Convert it to dates, as with pandas.to_datetime(column, unit=...)."
            )


@saved_as("UtcOffset")
@dataclass(frozen=True)
class UtcOffset(Kind):
    """The seconds by which each row's clock is ahead of UTC."""

    name = "offset"

    dates: Datetime  # for the format of the strings
    usual: float  # stands in where there is none, as in a matrix

    def transform(self, column: Column) -> np.ndarray:
        array = column.array
        if array is not None and array.dtype.kind == "M":
            zone = dtype_zone(column)
            if zone and find_zone(zone):
                seconds = datetime64_to_seconds(array)
                offsets = transitions(zone).offsets_at(NUMPY, seconds)
                return np.where(np.isnan(seconds), self.usual, offsets)
        return np.nan_to_num(self.dates._parse(column).offsets, nan=self.usual)

    def read_cell(self, cell: object) -> float | None:
        time = parse_date(cell, self.dates._format) if type(cell) is str else cell
        if isinstance(time, datetime) and time.tzinfo:
            return (time.utcoffset() or timedelta()).total_seconds()
        return self.usual if cell is None else None

    def partial_fit(self, column: Column) -> Self:
        return replace(self, dates=self.dates.partial_fit(column))


def _unparsed_error(column: Column, example: str) -> ValueError:
    return column.error(
        f"is of dates, but has values such as {example!r} that cannot be parsed. "
        + _REMEDY
    )
