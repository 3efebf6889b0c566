"""Columns of dates and times, read as seconds since 1970 UTC.

A string such as "01/02/24" does not say whether the day or the month comes first, nor
in which century it lies. `Datetime.infer` settles both from the whole training column,
and later cells are parsed in that format. What is still ambiguous then is refused.

The second half of the module parses single strings. It splits each into its day and
its time of day, and caches the days, of which a column has far fewer than cells.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from itertools import pairwise
from math import isnan, nan
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from skimbal._columns.base import MAX_ERROR_SHARE, Kind, ParseResult
from skimbal._columns.cells import (
    Scalar,
    datetime64_to_seconds,
    is_missing,
    to_number,
    to_scalar,
)
from skimbal._columns.containers import Column
from skimbal._persistence.codec import saved_as

# The orders in which a day of three numbers may be written.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d %m %y", "%m %d %y", "%y %m %d"
POSIX_LAST_YEAR = 2068  # the latest that two digits mean to `strptime`
# Years of two digits up to this are in the 2000s, unless the others show otherwise.
USUAL_LAST_YEAR = 30
MAX_YEARS_APART = 5  # within one run of years
MAX_SENTINELS = 2

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e\+\d+)?")
_REMEDY = (
    "Convert it to dates, as with pandas.to_datetime(column, format=...), or write "
    "them like 2024-12-31."
)


class _Format(NamedTuple):
    """What a string may leave open, and its column must settle."""

    order: str = DAY_FIRST
    last_year: int = POSIX_LAST_YEAR
    ignored_zone: str = ""


class _UnknownZone(Exception):
    """A date has a time zone whose offset is not known."""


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

    @classmethod
    def infer(cls, column: Column) -> Self | None:
        """Take a column that is nearly all dates, and learn their format."""
        if column.array is not None:
            return cls() if column.array.dtype.kind == "M" else None
        sample = [to_scalar(cell) for cell in column.unique.sample]
        zone = _only_unknown_zone(sample)
        orders = DAY_FIRST, MONTH_FIRST, YEAR_FIRST
        formats = (_Format(order, ignored_zone=zone) for order in orders)
        if not any(_n_parsed(_parse_all(column, sample, form)) for form in formats):
            return None
        cells = [to_scalar(cell) for cell in column.unique.values]
        order, seconds = _infer_order(column, cells, _Format(ignored_zone=zone))
        parsed = ParseResult.from_numbers(column, cells, seconds)
        if not parsed.is_mostly_parsed:
            return None
        return cls(
            order=order,
            had_unparseable=bool(parsed.unparseable),
            sentinels=tuple(sorted(_numbers_among_dates(parsed))[:MAX_SENTINELS]),
            last_year=_infer_last_year(seconds),
            ignored_zone=zone,
        )

    def transform(self, column: Column) -> np.ndarray:
        if self.ignored_zone:
            self._check_zones(column)
        if column.array is not None and column.array.dtype.kind == "M":
            return datetime64_to_seconds(column.array)
        cells = [to_scalar(cell) for cell in column.unique.values]
        if self.order is None:
            seconds = self._parse_in_either_order(column, cells)
        else:
            seconds = _parse_all(column, cells, self._format)
            self._check_order(column, cells, seconds)
        parsed = ParseResult.from_numbers(column, cells, seconds)
        if numbers := _numbers_among_dates(parsed) - set(self.sentinels):
            raise column.error(
                f"holds numbers such as {min(numbers)} where dates were "
                "expected. Convert it to dates, as with "
                "pandas.to_datetime(column, unit=...)."
            )
        if not self.had_unparseable:
            parsed.check_any_parsed("dates")
        return column.unique.to_rows(seconds)

    def read_cell(self, cell: object) -> float | None:
        if self.ignored_zone:
            return None
        if isinstance(cell, datetime):
            return nan if is_missing(cell) else _parse(cell, self._format)
        if type(cell) is str and (self.order or _starts_with_year(cell)):
            with suppress(_UnknownZone):
                seconds = _parse(cell, self._format)
                return None if isnan(seconds) else seconds
        return None

    @cached_property
    def _format(self) -> _Format:
        return _Format(self.order or DAY_FIRST, self.last_year, self.ignored_zone)

    def _parse_in_either_order(
        self, column: Column, cells: Sequence[Scalar]
    ) -> np.ndarray:
        """Parse the cells that can mean only one day, and refuse the others."""
        by_day, by_month = _parse_in_both_orders(column, cells, self._format)
        if (differs := np.abs(by_day - by_month) > 0).any():
            raise column.error(
                f"holds dates such as {cells[differs.argmax()]!r}, and training does "
                f"not show whether the day or the month comes first. {_REMEDY}"
            )
        return np.fmax(by_day, by_month)

    def _check_order(
        self, column: Column, cells: Sequence[Scalar], seconds: np.ndarray
    ) -> None:
        """Refuse dates in another order, of which those like 01/02 would be misread."""
        failed = [cells[i] for i in np.flatnonzero(np.isnan(seconds)).tolist()]
        by_day, by_month = _parse_in_both_orders(column, failed, self._format)
        is_date = ~np.isnan(np.fmax(by_day, by_month))
        if is_date.sum() > MAX_ERROR_SHARE / 5 * _n_parsed(seconds):
            raise column.error(
                f"holds dates such as {failed[is_date.argmax()]!r}, whose day and "
                f"month are not in the order that most had in training. {_REMEDY}"
            )

    def _check_zones(self, column: Column) -> None:
        """Refuse other zones, whose distance from the ignored one is not known."""
        zones = {_zone_name(cell) for cell in column.unique.values}
        if others := zones - {"", self.ignored_zone}:
            raise column.error(
                f"has the time zone {min(others)!r} beside the unknown one "
                f"{self.ignored_zone!r}, here or in training. {_REMEDY}"
            )


# Inferring a column's format


def _infer_order(
    column: Column, cells: Sequence[Scalar], form: _Format
) -> tuple[str | None, np.ndarray]:
    """Return the order of day, month and year, if the cells show it, and the seconds.

    The order that parses more cells wins. In a tie, monthly dates show it by having
    the same day in every month.
    """
    by_day, by_month = _parse_in_both_orders(column, cells, form)
    by_order = {DAY_FIRST: by_day, MONTH_FIRST: by_month}
    order = max(by_order, key=lambda order: _n_parsed(by_order[order]))
    is_settled = _n_parsed(by_day) != _n_parsed(by_month)
    if not np.array_equal(by_day, by_month, equal_nan=True) or not _n_parsed(by_day):
        monthly = [o for o in by_order if len(_days_of_month(by_order[o])) == 1]
        if not is_settled and len(monthly) == 1:
            order, is_settled = monthly[0], True
        by_year = _parse_all(column, cells, form._replace(order=YEAR_FIRST))
        is_better = _plausibility(by_year) > max(map(_plausibility, by_order.values()))
        if is_better and _days_of_month(by_order[order]) != {1}:
            return YEAR_FIRST, by_year
    return order if is_settled else None, np.fmax(by_day, by_month)


def _plausibility(seconds: np.ndarray) -> tuple[int, float]:
    """Rank an order by the dates that it parses, and then by their shorter span."""
    parsed = seconds[~np.isnan(seconds)]
    return len(parsed), -np.ptp(parsed) if len(parsed) else 0


def _infer_last_year(seconds: np.ndarray) -> int:
    """Put the turn of the century, for years of two digits, between the years seen."""
    years = _unique_days(seconds).astype("M8[Y]").astype(int) + 1970
    seen = np.unique(years % 100).tolist()
    spans = list(pairwise([seen[-1] - 100, *seen, seen[0] + 100]))
    # A run of years that goes on into the seventies is of the last century.
    for low, high in spans:
        if high > USUAL_LAST_YEAR and low < 69 and high - low > MAX_YEARS_APART:
            return 2000 + int(low + high) // 2
    _, low, high = max((b - a, a, b) for a, b in spans if a <= USUAL_LAST_YEAR)
    return 2000 + int(low + high) // 2


def _only_unknown_zone(cells: Sequence[Scalar]) -> str:
    """Return the one zone that the cells name, if it is an unknown abbreviation."""
    zones = {_zone_name(cell) for cell in cells if isinstance(cell, str)} - {""}
    zone = zones.pop() if len(zones) == 1 else ""
    return zone if zone.isalpha() and zone not in _UTC_OFFSETS else ""


def _numbers_among_dates(parsed: ParseResult) -> set[str]:
    texts = (text.strip().removesuffix(".0") for text in parsed.unparseable)
    return {text for text in texts if _NUMBER.fullmatch(text)}


def _n_parsed(seconds: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(seconds)))


def _unique_days(seconds: np.ndarray) -> np.ndarray:
    return np.unique(seconds[~np.isnan(seconds)] // 86400).astype("M8[D]")


def _days_of_month(seconds: np.ndarray) -> set[int]:
    days = _unique_days(seconds)
    return set(((days - days.astype("M8[M]")).astype(int) + 1).tolist())


# Parsing cells in a given format

_TIME = r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([AaPp])\.?[Mm]\.?)?"
_DURATION = re.compile(rf"(?:(-?\d+) days?,? \+?)?{_TIME}")
_ZONE = r"[A-Za-z_]+/[\w/]+|[A-Z]{1,5}|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?"
_COLON_AFTER_YEAR = r"(?<=[/A-Za-z]\d{4}):|(?<=[A-Za-z]{3}\d\d):"
_DAY_AND_TIME = re.compile(
    rf"(.+?)(?:T|,? (?:at )?|{_COLON_AFTER_YEAR}){_TIME} ?({_ZONE})?( \d{{4}})?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d|\d{8}T\d|\d{4}-W\d\d")
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?")
_YEAR = r"(?:19|20)\d\d"
_MONTH_OF_YEAR = re.compile(rf"{_YEAR}[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/{_YEAR}")
_MONTH_AND_SHORT_YEAR = re.compile(r"[A-Za-z]{3}-\d\d")
_YEAR_MONTH_DAY_SIGNS = str.maketrans("年月", "--", "日")
_QUARTER = re.compile(rf"({_YEAR})[- ]?Q([1-4])")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)
_HAS_YEAR = re.compile(rf"{_YEAR}|\d\D+\d\d$")
_UTC_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "JST": 9}
_UTC_OFFSETS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_UTC_OFFSETS |= {"PST": -8, "PDT": -7}
_MAX_LENGTH = 60


def parse_duration(text: str) -> float:
    """Return the seconds in "13:45", "1:45 PM" or "2 days 03:00:00", or NaN."""
    found = _DURATION.fullmatch(text)
    if found is None:
        return nan
    days, *clock = found.groups()
    return 86400 * float(days or 0) + _clock_seconds(*clock)


def _parse_all(column: Column, cells: Sequence[Scalar], form: _Format) -> np.ndarray:
    try:
        return np.fromiter((_parse(c, form) for c in cells), np.float64, len(cells))
    except _UnknownZone as zone:
        raise column.error(f"has the unknown time zone '{zone}'. {_REMEDY}") from None


def _parse_in_both_orders(
    column: Column, cells: Sequence[Scalar], form: _Format
) -> tuple[np.ndarray, np.ndarray]:
    """Parse the cells with the day first, and with the month first."""
    by_day = _parse_all(column, cells, form._replace(order=DAY_FIRST))
    if all(not isinstance(cell, str) or _starts_with_year(cell) for cell in cells):
        return by_day, by_day
    return by_day, _parse_all(column, cells, form._replace(order=MONTH_FIRST))


def _starts_with_year(text: str) -> bool:
    return text[:4].isdigit()


def _parse(cell: Scalar, form: _Format) -> float:
    """Return a cell's seconds since 1970 UTC, or NaN if it is not a date."""
    if not isinstance(cell, str):
        return to_number(cell) if isinstance(cell, datetime) else nan
    text = cell.strip()
    if _ISO.match(text):
        try:
            return to_number(datetime.fromisoformat(text))
        except ValueError:
            pass
    if len(text) > _MAX_LENGTH:
        return nan
    if ":" not in text:
        return to_number(_parse_day(text, form))
    found = _DAY_AND_TIME.fullmatch(" ".join(text.split()))
    if found is None:
        return nan
    day_text, hour, minute, second, am_or_pm, zone, year = found.groups()
    day = _parse_day(day_text + (year or ""), form)
    if day is None or int(hour) > 24:
        return nan
    clock = timedelta(seconds=_clock_seconds(hour, minute, second, am_or_pm))
    offset = UTC if zone in (None, form.ignored_zone) else _parse_zone(zone)
    return (day + clock).replace(tzinfo=offset).timestamp()


@lru_cache(maxsize=2**16)
def _parse_day(text: str, form: _Format) -> datetime | None:
    def strptime(text: str, pattern: str) -> datetime:
        day = datetime.strptime(text, pattern)
        year = _full_year(day.year, form.last_year) if "%y" in pattern else day.year
        return day.replace(year=year)

    order = form.order
    with suppress(ValueError, OverflowError):
        if found := _THREE_NUMBERS.fullmatch(text.translate(_YEAR_MONTH_DAY_SIGNS)):
            first, separator, middle, last = found.groups()
            if len(first) == 4:
                order = "%Y %m %d"
            elif len(last) == 4:
                order = order.replace("%m %y", "%m %Y").replace("%d %y", "%d %Y")
            elif separator == "." and len(first + middle + last) < 6:
                return None  # a version, such as 1.2.10
            return strptime(f"{first} {middle} {last}", order)
        if _MONTH_AND_SHORT_YEAR.fullmatch(text):
            return strptime(text, "%b-%y")
        if found := _QUARTER.fullmatch(text):
            return datetime(int(found[1]), 3 * int(found[2]) - 2, 1)
        names_month = _MONTH_NAME.search(text) and _HAS_YEAR.search(text)
        if names_month or _MONTH_OF_YEAR.fullmatch(text):
            default = datetime(1970, 1, 1)
            return _dateutil_parser(form.last_year).parse(text, default, ignoretz=True)
    return None


def _clock_seconds(
    hour: str, minute: str, second: str | None, am_or_pm: str | None
) -> float:
    hours = float(hour) % 12 + 12 * (am_or_pm in "Pp") if am_or_pm else float(hour)
    return 3600 * hours + 60 * int(minute) + float((second or "0").replace(",", "."))


def _zone_name(cell: object) -> str:
    """Return the time zone that a cell names, or ""."""
    if isinstance(cell, datetime):
        return str(cell.tzinfo or "")
    text = " ".join(str(cell).split())
    found = _DAY_AND_TIME.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    return (found[6] or "") if found else ""


@lru_cache
def _parse_zone(name: str) -> tzinfo:
    if name in _UTC_OFFSETS:
        return timezone(timedelta(hours=_UTC_OFFSETS[name]))
    try:
        if "/" in name:
            return ZoneInfo(name)
        offset = re.sub(r"^(?:UTC|GMT)?([-+])(\d)(?=:|$)", r"\g<1>0\2", name)
        offset = offset.removeprefix("UTC").removeprefix("GMT")
        return datetime.fromisoformat(f"1970-01-01T00:00{offset}").tzinfo or UTC
    except (ValueError, KeyError) as error:
        raise _UnknownZone(name) from error


def _full_year(year: int, last_year: int) -> int:
    """Return the latest year up to `last_year` that ends in the same two digits."""
    return last_year - (last_year - year) % 100


@lru_cache
def _dateutil_parser(last_year: int) -> parser.parser:
    """Return a parser whose century is fixed, where dateutil's follows today's date."""

    class FixedCentury(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            if year >= 100 or century_specified:
                return year
            return _full_year(year, last_year)

    return parser.parser(FixedCentury())
