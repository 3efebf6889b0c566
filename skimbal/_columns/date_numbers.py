"""Times that are written as numbers, such as 20240317 or seconds since 1970."""

from math import nan

import numpy as np

from skimbal._columns.date_strings import YEARS
from skimbal._utils.namespace import NUMPY, Array, Namespace

# A column's unit is one of these two, or a key of `PER_SECOND`.
DIGITS = "digits"  # 20240317, 202403171345 or 20240317134500
COUNT = "count"  # of an unknown unit since an unknown start, so with no calendar
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_MAX_SECONDS = 1e11  # in the year 5138. As milliseconds, it is in 1973.
_NEVER = 9999  # the year that databases give to what has no end


def are_digit_dates(numbers: np.ndarray) -> bool:
    """Return whether every number that is not missing is a date such as 20240317."""
    if not np.fmin.reduce(numbers, initial=nan) > YEARS.start * 1e4:
        return False
    seconds = to_seconds(NUMPY, numbers[~np.isnan(numbers)], DIGITS)
    if np.isnan(seconds).any():
        return False
    years = seconds.astype("M8[s]").astype("M8[Y]").astype(int) + 1970
    years = years[years != _NEVER]
    return len(years) > 0 and int(years.min()) in YEARS and int(years.max()) in YEARS


def infer_unit(numbers: np.ndarray) -> str:
    """Return the unit of numbers that are known to be times, by most of them."""
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if not len(distinct):
        return COUNT
    if np.mean(~np.isnan(to_seconds(NUMPY, distinct, DIGITS))) > 0.5:
        return DIGITS
    size = np.median(np.abs(distinct))
    for unit, per_second in PER_SECOND.items():
        if _MAX_SECONDS / 1000 <= size / per_second < _MAX_SECONDS:
            return unit
    return COUNT


def to_seconds(xp: Namespace, numbers: Array, unit: str) -> Array:
    """Convert numbers to seconds since 1970, or to NaN if they are no such time."""
    if unit == COUNT:
        return numbers
    # What is out of range goes first, so that no arithmetic overflows.
    limit = 1e14 if unit == DIGITS else 3 * _MAX_SECONDS * PER_SECOND[unit]
    numbers = xp.where(xp.abs(numbers) < xp.constant(limit), numbers, xp.constant(nan))
    if unit == DIGITS:
        return _digits_to_seconds(xp, numbers)
    return numbers / xp.constant(PER_SECOND[unit])


def _digits_to_seconds(xp: Namespace, numbers: Array) -> Array:
    rest = xp.where(numbers < xp.constant(1e8), numbers * 10_000, numbers)
    rest = xp.where(numbers < xp.constant(1e12), rest * 100, rest)
    fields = []
    for _ in range(5):
        higher = xp.floor(rest / 100)
        fields.append(rest - 100 * higher)
        rest = higher
    year, (second, minute, hour, day, month) = rest, fields

    start, end = (_days_before(xp, 12 * year + month + k) for k in (0, 1))
    seconds = (start + day - 1) * 86_400 + hour * 3600 + minute * 60 + second
    margin = xp.floor(numbers) - numbers  # negative if any field is out of its range
    for each in (
        *(year - 1000, month - 1, 12 - month, day - 1, end - start - day),
        *(23 - hour, 59 - minute, 59 - second),
    ):
        margin = xp.minimum(margin, each)
    return xp.where(margin < 0, xp.constant(nan), seconds)


def _days_before(xp: Namespace, months: Array) -> Array:
    """Count the days from 1970 to a month, given as 12 times its year plus itself."""
    year = xp.floor((months - 3) / 12)  # from March, so that a leap day comes last
    leap_days = xp.floor(year / 4) - xp.floor(year / 100) + xp.floor(year / 400)
    in_year = xp.floor((153 * (months - 3 - 12 * year) + 2) / 5)
    return 365 * year + leap_days + in_year - 719_468
