"""Dates and times as text: which cells spell one, and which parser they need.

A cell is cut into its day and its time, since a column has far fewer of either than
of both together.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from math import nan
from typing import NamedTuple
from zoneinfo import ZoneInfo

from dateutil import parser

from skimbal._columns.scalars import seconds

# The orders in which a day of three numbers may be written.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d %m %y", "%m %d %y", "%y %m %d"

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
_HOURS_AHEAD = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "JST": 9}
_HOURS_AHEAD |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6}
_HOURS_AHEAD |= {"PST": -8, "PDT": -7}


class UnknownZone(Exception):
    """A date has a time zone whose offset is not known."""


class Style(NamedTuple):
    """What a cell may leave open, and its column must settle."""

    order: str = DAY_FIRST
    last_year: int = 2068  # the latest that two digits can mean
    ignored_zone: str = ""


class _FixedCentury(parser.parserinfo):
    """Reads a year of two digits in the same way, whatever year it is now."""

    def __init__(self, last_year: int) -> None:
        super().__init__()
        self.last_year = last_year

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if year >= 100 or century_specified:
            return year
        return _full_year(year, self.last_year)


def parse_moment(text: str, style: Style) -> float:
    """Return the seconds since 1970 UTC that text spells, or NaN."""
    text = text.strip()
    if _ISO.match(text):
        try:
            return seconds(datetime.fromisoformat(text))
        except ValueError:
            pass
    if len(text) > 60:
        return nan
    found = _DAY_AND_TIME.fullmatch(" ".join(text.split())) if ":" in text else None
    if found is None:
        day = None if ":" in text else _day(text, style)
        return seconds(day) if day else nan
    spelled, hour, minute, second, half, zone, year = found.groups()
    day = _day(spelled + (year or ""), style)
    if day is None or int(hour) > 24:
        return nan
    clock = timedelta(seconds=_seconds_of(hour, minute, second, half))
    offset = UTC if zone in (None, style.ignored_zone) else _zone(zone)
    return (day + clock).replace(tzinfo=offset).timestamp()


def zone_of(cell: object) -> str:
    """Return the time zone that a cell names, or ""."""
    if isinstance(cell, datetime):
        return str(cell.tzinfo or "")
    text = " ".join(str(cell).split())
    found = _DAY_AND_TIME.fullmatch(text) if len(text) <= 60 else None
    return (found[6] or "") if found else ""


def is_unknown_abbreviation(zone: str) -> bool:
    return zone.isalpha() and zone not in _HOURS_AHEAD


def clock_seconds(text: str) -> float:
    """Return the seconds in "13:45", "1:45 PM" or "2 days 03:00:00", or NaN."""
    found = _DURATION.fullmatch(text)
    if found is None:
        return nan
    days, *clock = found.groups()
    return 86400 * float(days or 0) + _seconds_of(*clock)


def _seconds_of(hour: str, minute: str, second: str | None, half: str | None) -> float:
    hours = float(hour) % 12 + 12 * (half in "Pp") if half else float(hour)
    return 3600 * hours + 60 * int(minute) + float((second or "0").replace(",", "."))


def _full_year(year: int, last_year: int) -> int:
    return last_year - (last_year - year) % 100


@lru_cache
def _parser(last_year: int) -> parser.parser:
    return parser.parser(_FixedCentury(last_year))


@lru_cache(maxsize=2**16)
def _day(text: str, style: Style) -> datetime | None:
    def read(text: str, form: str) -> datetime:
        day = datetime.strptime(text, form)
        year = _full_year(day.year, style.last_year) if "%y" in form else day.year
        return day.replace(year=year)

    order = style.order
    try:
        if found := _THREE_NUMBERS.fullmatch(text.translate(_YEAR_MONTH_DAY_SIGNS)):
            first, mark, middle, last = found.groups()
            if len(first) == 4:
                order = "%Y %m %d"
            elif len(last) == 4:
                order = order.replace("%m %y", "%m %Y").replace("%d %y", "%d %Y")
            elif mark == "." and len(first + middle + last) < 6:
                return None  # a version, such as 1.2.10
            return read(f"{first} {middle} {last}", order)
        if _MONTH_AND_SHORT_YEAR.fullmatch(text):
            return read(text, "%b-%y")
        if found := _QUARTER.fullmatch(text):
            return datetime(int(found[1]), 3 * int(found[2]) - 2, 1)
        is_named = _MONTH_NAME.search(text) and _HAS_YEAR.search(text)
        if is_named or _MONTH_OF_YEAR.fullmatch(text):
            default = datetime(1970, 1, 1)
            return _parser(style.last_year).parse(text, default, ignoretz=True)
    except (ValueError, OverflowError):
        pass
    return None


@lru_cache
def _zone(name: str) -> tzinfo:
    if name in _HOURS_AHEAD:
        return timezone(timedelta(hours=_HOURS_AHEAD[name]))
    try:
        if "/" in name:
            return ZoneInfo(name)
        offset = re.sub(r"^(?:UTC|GMT)?([-+])(\d)(?=:|$)", r"\g<1>0\2", name)
        offset = offset.removeprefix("UTC").removeprefix("GMT")
        return datetime.fromisoformat(f"1970-01-01T00:00{offset}").tzinfo or UTC
    except (ValueError, KeyError) as error:
        raise UnknownZone(name) from error
