"""Single cells: the many types that libraries use, brought down to a few."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import nan
from numbers import Real

import numpy as np

# What people and programs write where a number or a date is not known.
_PLACEHOLDERS = frozenset(
    {"na", "n/a", "n.a", "nan", "nat", "null", "none", "nil", "missing", "unknown"}
    | {"", "\\n", "not available", "not applicable", "value", "div/0", "ref", "num"}
)
_AROUND_PLACEHOLDERS = " \t\r\n\xa0?-\u2013\u2014_.*#!<>()"
_USUAL_NUMBERS = float, int, np.float32, np.int64, np.int32, np.bool_
_MONTH = 365.25 / 12 * 86400


def plain(cell: object) -> str | float | datetime:
    """Return a cell as text, as a number or as an instant.

    A duration or a time of day is its seconds, a period its start, and an interval
    its middle.
    """
    if isinstance(cell, str | datetime):
        return cell
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return plain(cell.astype(f"{cell.dtype.kind}8[us]").item())
    if isinstance(cell, float | int | Real | Decimal | np.bool_):
        return float(cell)
    if isinstance(cell, date):
        return datetime.combine(cell, time())
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, time):
        return seconds(datetime.combine(date(1970, 1, 1), cell, UTC))
    if hasattr(cell, "start_time"):  # a period of pandas
        return cell.start_time
    if hasattr(cell, "mid") and hasattr(cell, "left") and hasattr(cell, "right"):
        parts = (cell.mid, cell.left, cell.right, 0)  # an interval, perhaps unbounded
        return plain(next(p for p in parts if p == p and p not in (np.inf, -np.inf)))
    if type(cell).__name__ == "MonthDayNano" and isinstance(cell, tuple):  # of Arrow
        return float(np.dot(cell, [_MONTH, 86400, 1e-9]))
    return as_text(cell)


def bare_number(cell: object) -> float | None:
    """Return a cell of one of the usual types of numbers, or NaN for None."""
    if isinstance(cell, _USUAL_NUMBERS):
        return float(cell)
    return nan if cell is None else None


def as_text(cell: object) -> str:
    """Spell a cell, such that 1, 1.0 and "1" are spelled alike."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating | Decimal) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, datetime):
        moment = cell.astimezone(UTC).replace(tzinfo=None) if cell.tzinfo else cell
        return str(moment).removesuffix(" 00:00:00")
    return str(cell)


def seconds(moment: datetime) -> float:
    """Return the seconds since 1970, taking an instant with no time zone for UTC."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def array_seconds(instants: np.ndarray) -> np.ndarray:
    """Return the seconds since 1970 of datetime64[us] values, and NaN for NaT."""
    return np.where(np.isnat(instants), np.nan, instants.view(np.int64) / 1e6)


def is_placeholder(text: str) -> bool:
    """Return whether text only says that a value is missing, as "?" and "N/A" do."""
    return text.strip(_AROUND_PLACEHOLDERS).lower() in _PLACEHOLDERS
