"""Parsing one string as a date, in the format that its column has settled.

ISO 8601 goes to `datetime.fromisoformat`. Any other string is split into its day, its
time of day and its zone. The days, of which a column has far fewer than cells, are
cached, and those that name a month go to dateutil. The locale plays no part.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from skimbal._columns.time_zones import find_zone

# The orders in which a day may be written. Only the last changes how 21-Feb-10 is read.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d %m %y", "%m %d %y", "%y %m %d"
YEAR_BEFORE_NAME = "%y %b %d"
POSIX_LAST_YEAR = 2068  # the latest that two digits mean to `strptime`
YEARS = range(1900, 2100)  # the numbers that suggest a year, where nothing else does
MAX_LENGTH = 100

# Not the start of a zone, such as America/Lima or AMT.
_AM_OR_PM = r"(?:\ ?([AaPp])\.?[Mm]\.?(?![a-z]|S?T\b))?"
DURATION = re.compile(
    rf"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?{_AM_OR_PM}"
)
_TIMESTAMP = re.compile(
    rf"""(.+?)
    (?: (?:T|,?\ at\ |[\W_]{{1,3}}) (?=\d\d?:)
      # A time with no colon could be part of the day, so that must be complete.
      | (?<=.{{8}}) (?:(?<=\d{{4}})|(?<=[-/.]\d\d))
        (?: (?:T|[\W_]{{1,3}}) (?=\d\d?[-._h]|\d{{6}}) | \ (?=\d{{4}}) )
      | (?<=^\d{{8}}) (?=\d{{6}})
    )
    (\d\d?) ([-:._h]?) ([0-5]\d) (?:\3 ([0-5]\d) (?:[.,:](\d+))?)? {_AM_OR_PM} \ ?
    (?: ((?:UTC\ ?|GMT\ ?)?[-+]\d\d?(?::?\d\d)?) (?:\ ?[(\[].+|\ [-+A-Z]\w{{1,4}})?
      | \(? ([A-Za-z_]+/[-+\w/]+|[A-Z]{{1,5}}) \)?
    )?
    (\ \d{{4}})?""",
    re.VERBOSE,
)
TOKEN = re.compile(r"\d+|[^\W\d_]+")
NAMES = parser.parserinfo()  # of months and weekdays, in English
_YEAR_MONTH_DAY_SIGNS = str.maketrans("年月년월", "----", "日일")


class DateFormat(NamedTuple):
    """What a string may leave open, and its column must settle."""

    order: str | None = None
    last_year: int = POSIX_LAST_YEAR
    ignored_zone: str = ""
    prefix: str = ""
    suffix: str = ""


class Timestamp(NamedTuple):
    """A string in parts, of which the day may yet prove to be none."""

    day: str
    time: timedelta = timedelta()
    zone: str = ""


class Doubt(Enum):
    """Why a date has no safe reading."""

    NO_ORDER = "and training does not show whether the day or the month comes first"
    OTHER_ORDER = "whose day and month are not in the order that most had in training"
    UNKNOWN_ZONE = "whose time zone is unknown, and is not the only one of training"


def parse_date(text: str, form: DateFormat) -> datetime | Doubt | None:
    """Parse a string, or return None if it is no date. A bare number is none."""
    parts = split(text, form)
    if not isinstance(parts, Timestamp):
        return parts
    day = _parse_day_safely(parts.day, form.order, form.last_year)
    if not isinstance(day, datetime):
        return day
    try:
        time = day + parts.time
    except OverflowError:
        return None
    if not parts.zone or parts.zone == form.ignored_zone:
        return time
    zone = find_zone(parts.zone)
    return time.replace(tzinfo=zone) if zone else Doubt.UNKNOWN_ZONE


def split(text: str, form: DateFormat) -> datetime | Timestamp | None:
    """Do the part of parsing that needs neither the order nor the century."""
    text = text.strip()
    if text.isdecimal():
        return None
    if form.prefix or form.suffix:
        if text.startswith(form.prefix) and text.endswith(form.suffix):
            text = text.removeprefix(form.prefix).removesuffix(form.suffix).strip()
        if text.isdecimal():
            return parse_digits(text) if is_year(text[:4]) else None
    # `fromisoformat` would take 13.20 for a fraction, and 13-20 for an offset.
    if (text[4:5] == "-" and text[13:14] not in (".", "-")) or text[8:9] == "T":
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if len(text) > MAX_LENGTH:
        return None
    text = " ".join(text.split())
    found = _TIMESTAMP.fullmatch(text) if len(text) > len("31/12/2024") else None
    if found is None:
        return Timestamp(text)
    day, hour, sep, minute, second, part, half, offset, zone, year = found.groups("")
    if sep != ":" and not any(map(str.isdecimal, day[:-4])):
        return Timestamp(text)  # the end of "Friday 2024-05-17" is no time
    if int(hour) > 24:
        return None
    seconds = 3600 * _hours(int(hour), half) + 60 * int(minute)
    time = timedelta(0, seconds + float(f"0{second}.{part}"))
    return Timestamp(day + year, time, offset or zone)


def parse_digits(digits: str) -> datetime | None:
    """Parse "20240317", "202403171345" or "20240317134500"."""
    if len(digits) in (8, 12, 14) and digits.isdecimal() and digits[8:10] < "24":
        with suppress(ValueError):
            return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")
    return None


def parse_day(text: str, order: str, last_year: int) -> datetime | None:
    """Parse a day, a month or a quarter, in one order."""
    text = text.translate(_YEAR_MONTH_DAY_SIGNS)
    numbers, words = numbers_and_words(text)
    with suppress(ValueError, ArithmeticError):
        if any(map(NAMES.month, words)) and ":" not in text:
            return _parse_named_day(text, numbers, order, last_year)
        if words == ["Q"] and len(numbers) == 2:
            quarter, year = sorted(numbers, key=len)
            if is_year(year) and len(quarter) == 1:
                return datetime(int(year), 3 * int(quarter) - 2, 1)
        if any(NAMES.weekday(word) is None for word in words):
            return None
        if len(numbers) == 3:
            return _parse_three_numbers(text, numbers, order, last_year)
        if len(numbers) == 2:
            month, year = sorted(numbers, key=len)
            spellings = f"{year}-{month:0>2}", f"{year}/{month:0>2}", f"{month}/{year}"
            if is_year(year) and len(month) <= 2 and text in spellings:
                return datetime(int(year), int(month), 1)
        if len(text) == 8 and is_year(text[:4]):
            return parse_digits(text)
    return None


def numbers_and_words(text: str) -> tuple[list[str], list[str]]:
    """Return the runs of digits in a string, and the runs of letters."""
    tokens = TOKEN.findall(text)
    words = [token for token in tokens if not token.isdecimal()]
    return [token for token in tokens if token.isdecimal()], words


def is_year(digits: str) -> bool:
    return len(digits) == 4 and digits.isdecimal() and int(digits) in YEARS


@lru_cache(maxsize=2**16)
def _parse_day_safely(
    text: str, order: str | None, last_year: int
) -> datetime | Doubt | None:
    if order and (day := parse_day(text, order, last_year)):
        return day
    days = {parse_day(text, o, last_year) for o in (DAY_FIRST, MONTH_FIRST)} - {None}
    if not days:
        return None
    if order:
        return Doubt.OTHER_ORDER
    return days.pop() if len(days) == 1 else Doubt.NO_ORDER


def _parse_three_numbers(
    text: str, numbers: list[str], order: str, last_year: int
) -> datetime | None:
    """Unlike dateutil, do not try another order if this one fails."""
    order = YEAR_FIRST if len(numbers[0]) == 4 else order.replace("%b", "%m")
    fields = dict(zip(order.split(), numbers, strict=True))
    year, month, day = fields["%y"], fields["%m"], fields["%d"]
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    if not is_year(year):
        bare = text.replace(" ", "").removesuffix(".")
        if not any(bare.endswith(mark.join(numbers)) for mark in "-/."):
            return None
        if "." in bare and len(year + month + day) < 6:  # a version, such as 1.2.10
            return None
    full_year = int(year) if len(year) == 4 else _full_year(int(year), last_year)
    return datetime(full_year, int(month), int(day))


def _parse_named_day(
    text: str, numbers: list[str], order: str, last_year: int
) -> datetime | None:
    if len(text) == len("Mar-24") and text[3] == "-" and text[4:].isdecimal():
        text = f"{text[:3]} {_full_year(int(text[4:]), last_year)}"
    elif not any(is_year(n[:4]) or is_year(n[-4:]) for n in numbers):
        if len(numbers) < 2 or len(numbers[-1]) < 2:  # it has no year
            return None
        if order == YEAR_BEFORE_NAME and len(numbers[0]) == len(numbers[-1]) == 2:
            year = _full_year(int(numbers[0]), last_year)
            text = text.replace(numbers[0], str(year), 1)
    return _dateutil_parser(last_year).parse(text, datetime(1970, 1, 1), ignoretz=True)


def _hours(hour: float, am_or_pm: str) -> float:
    return hour % 12 + 12 * (am_or_pm in "Pp") if am_or_pm else hour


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
