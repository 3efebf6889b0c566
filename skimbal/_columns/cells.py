"""Single cells, of the many types that Python, NumPy, pandas and Arrow have for them.

These conversions depend on the cell alone. Those that depend on how its column is
written, such as a decimal comma or the order of day and month, belong to the kinds.
"""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan
from numbers import Real
from typing import SupportsFloat, TypeAlias, cast
from zlib import crc32

import numpy as np

Scalar: TypeAlias = str | float | datetime

# The commonest types of number, and None for a missing one. They need no parsing.
NUMBER_TYPES = float, int, np.float32, np.int64, np.int32, np.bool_, type(None)
BOOLEAN_DIGITS = {"true": "1", "false": "0"}
# float64 holds every integer below this.
EXACT_INTEGERS = 2**53
# Numbers that all lie in this range are taken for seconds since 1970: 2001 to 2039.
EPOCH_SECONDS = 1e9, 2.2e9

# What pandas reads as a gap, in lower case. Other readers leave these as text.
READER_MARKS = frozenset(
    {"na", "n/a", "nan", "-nan", "null", "none", "<na>", "#na", "#n/a", "#n/a n/a"}
    | {"1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}
)
# All that people and programs write where a value is not known.
GAP_MARKS = READER_MARKS | frozenset(
    {"", "?", "-", "\\n", "n.a", "n.a.", "nat", "nil", "missing", "unknown"}
    | {"not available", "not applicable"}
    | {"#value!", "#div/0!", "#ref!", "#num!", "#name?"}
)
AROUND_MARKS = " \t\r\n\xa0?-\u2013\u2014_.*#!<>()"
_SECONDS_PER_MONTH = 365.25 / 12 * 86400


def is_missing(cell: object) -> bool:
    """Return whether a cell is None, or the NaN, NaT or NA of any library."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def is_missing_marker(text: str) -> bool:
    """Return whether text only says that a value is missing, as "?" and "N/A" do."""
    text = text.strip().lower()
    return text in GAP_MARKS or text.strip(AROUND_MARKS) in GAP_MARKS


def gap_mark(cell: object) -> str | None:
    """Return such text in lower case and without spaces, or None for any other cell."""
    is_mark = isinstance(cell, str) and is_missing_marker(cell)
    return str(cell).strip().lower() if is_mark else None


def to_number(cell: object) -> float:
    """Convert a cell to a float, or raise `TypeError` or `ValueError` as `float` does.

    A date is its seconds since 1970, in UTC unless it has a time zone, and a duration
    is its seconds. None and blank text are NaN.
    """
    if type(cell) is float:
        return cell
    if isinstance(cell, NUMBER_TYPES):
        try:
            return nan if cell is None else float(cell)
        except OverflowError:
            return inf
    if isinstance(cell, str):
        return float(cell) if cell.strip() else nan
    if isinstance(cell, datetime):
        return (cell if cell.tzinfo else cell.replace(tzinfo=UTC)).timestamp()
    if isinstance(cell, date):
        return to_number(datetime.combine(cell, time()))
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return float(cast(SupportsFloat, cell))


def datetime64_to_seconds(dates: np.ndarray) -> np.ndarray:
    """Do as `to_number` does for a whole array of datetime64[us]. NaT gives NaN."""
    return np.where(np.isnat(dates), np.nan, dates.view(np.int64) / 1e6)


def to_scalar(cell: object) -> Scalar:
    """Reduce a cell of any type to a string, a float or a datetime.

    A duration or a time of day is its seconds, a period its start, and an interval
    its middle.
    """
    if isinstance(cell, str | datetime):
        return cell
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return to_scalar(cell.astype(f"{cell.dtype.kind}8[us]").item())
    if isinstance(cell, float | int | Real | Decimal | np.bool_ | timedelta):
        return to_number(cell)
    if isinstance(cell, date):
        return datetime.combine(cell, time())
    if isinstance(cell, time):
        return to_number(datetime.combine(date(1970, 1, 1), cell, UTC))
    if hasattr(cell, "start_time"):  # a period of pandas
        return cell.start_time
    if hasattr(cell, "mid") and hasattr(cell, "left") and hasattr(cell, "right"):
        points = (cell.mid, cell.left, cell.right, 0)  # an interval, perhaps unbounded
        finite = (p for p in points if p == p and p not in (np.inf, -np.inf))
        return to_scalar(next(finite))
    if type(cell).__name__ == "MonthDayNano" and isinstance(cell, tuple):  # of Arrow
        return float(np.dot(cell, [_SECONDS_PER_MONTH, 86400, 1e-9]))
    return as_text(cell)


def as_text(cell: object) -> str:
    """Convert a cell to a string, such that 1, 1.0 and "1" give the same one."""
    if type(cell) is str:
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating | Decimal) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, datetime):
        in_utc = cell.astimezone(UTC).replace(tzinfo=None) if cell.tzinfo else cell
        return str(in_utc).removesuffix(" 00:00:00")
    return str(cell)


def checksum(text: str) -> int:
    """Hash a string. Unlike `hash`, this gives the same number in every process."""
    return crc32(text.encode(errors="surrogatepass"))
