"""Columns of dates, whether they come as dates or as text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from math import isnan, nan
from typing import Self

import numpy as np

from skimbal._columns.cells import Column, is_gap
from skimbal._columns.kinds import MAX_STRAY_SHARE, Kind, Reading
from skimbal._columns.moments import (
    DAY_FIRST,
    MONTH_FIRST,
    YEAR_FIRST,
    Style,
    UnknownZone,
    is_unknown_abbreviation,
    parse_moment,
    zone_of,
)
from skimbal._columns.scalars import array_seconds, plain, seconds
from skimbal._persistence.codec import saved_as

MAX_SENTINELS = 2
# Years of two digits up to this are in the 2000s, unless the others show otherwise.
USUAL_LAST_YEAR = 30
MAX_YEARS_APART = 5  # within one run of years

_NUMERAL = re.compile(r"-?\d+(?:\.\d+)?(?:e\+\d+)?")
_ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
_REMEDY = (
    "Convert it to dates, as with pandas.to_datetime(column, format=...), or write "
    "them like 2024-12-31."
)


@saved_as("Date")
@dataclass(frozen=True)
class Date(Kind):
    """Dates and instants, in seconds since 1970 UTC."""

    name = "date"

    order: str | None = None  # of a day such as 01/02/2024, if training showed it
    had_strays: bool = False
    sentinels: tuple[str, ...] = ()  # numbers, such as 0, that stood for no date
    last_year: int = Style().last_year
    ignored_zone: str = ""  # the one zone of training, if its offset is not known

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        """Take a column that is nearly all dates, in the order that reads the most."""
        if column.array is not None:
            return cls() if column.array.dtype.kind == "M" else None
        probe = [plain(cell) for cell in column.distinct.probe]
        style = Style(ignored_zone=_only_unknown_zone(probe))
        styles = {order: style._replace(order=order) for order in _ORDERS}
        if not any(_count(_parse(column, probe, each)) for each in styles.values()):
            return None
        cells = [plain(cell) for cell in column.distinct.values]
        by_day, by_month = _by_both_orders(column, cells, style)
        by_order = {DAY_FIRST: by_day, MONTH_FIRST: by_month}
        order = max(by_order, key=lambda order: _count(by_order[order]))
        is_settled = _count(by_day) != _count(by_month)
        if not np.array_equal(by_day, by_month, equal_nan=True) or not _count(by_day):
            monthly = [o for o in by_order if len(_days_of_month(by_order[o])) == 1]
            if not is_settled and len(monthly) == 1:
                order, is_settled = monthly[0], True
            by_order[YEAR_FIRST] = _parse(column, cells, styles[YEAR_FIRST])
            is_better = _merit(by_order[YEAR_FIRST]) > max(
                map(_merit, (by_day, by_month))
            )
            if is_better and _days_of_month(by_order[order]) != {1}:
                order, is_settled = YEAR_FIRST, True
        numbers = by_order[order] if order == YEAR_FIRST else np.fmax(by_day, by_month)
        reading = Reading.of(column, cells, numbers.tolist())
        if not reading.is_convincing:
            return None
        sentinels = tuple(sorted(_numerals(reading))[:MAX_SENTINELS])
        return cls(
            order if is_settled else None,
            bool(reading.strays),
            sentinels,
            _last_year(numbers),
            style.ignored_zone,
        )

    def read(self, column: Column) -> np.ndarray:
        if self.ignored_zone:
            self._check_zones(column)
        if column.array is not None and column.array.dtype.kind == "M":
            return array_seconds(column.array)
        cells = [plain(cell) for cell in column.distinct.values]
        style = Style(self.order or DAY_FIRST, self.last_year, self.ignored_zone)
        if self.order is None:
            numbers = _in_no_order(column, cells, style)
        else:
            numbers = _parse(column, cells, style)
            _check_order(column, cells, numbers, style)
        reading = Reading.of(column, cells, numbers.tolist())
        if numerals := _numerals(reading) - set(self.sentinels):
            raise column.error(
                f"holds numbers such as {min(numerals)} where dates were "
                "expected. Convert it to dates, as with "
                "pandas.to_datetime(column, unit=...)."
            )
        if not self.had_strays:
            reading.require_some("dates")
        return column.distinct.spread(numbers)

    def read_cell(self, cell: object) -> float | None:
        if self.ignored_zone:
            return None
        if isinstance(cell, datetime):
            return nan if is_gap(cell) else seconds(cell)
        if type(cell) is not str or not (self.order or _is_year_first(cell)):
            return None
        with suppress(UnknownZone):
            moment = parse_moment(cell, Style(self.order or DAY_FIRST, self.last_year))
            return None if isnan(moment) else moment
        return None

    def _check_zones(self, column: Column) -> None:
        """Refuse other zones, whose distance from the ignored one is not known."""
        zones = {zone_of(cell) for cell in column.distinct.values}
        if others := zones - {"", self.ignored_zone}:
            raise column.error(
                f"has the time zone {min(others)!r} beside the unknown one "
                f"{self.ignored_zone!r}, here or in training. {_REMEDY}"
            )


def _only_unknown_zone(cells: Sequence[object]) -> str:
    zones = {zone_of(cell) for cell in cells if isinstance(cell, str)} - {""}
    return min(zones) if len(zones) == 1 and is_unknown_abbreviation(min(zones)) else ""


def _days(numbers: np.ndarray) -> np.ndarray:
    return np.unique(numbers[~np.isnan(numbers)] // 86400).astype("M8[D]")


def _days_of_month(numbers: np.ndarray) -> set[int]:
    days = _days(numbers)
    return set(((days - days.astype("M8[M]")).astype(int) + 1).tolist())


def _last_year(numbers: np.ndarray) -> int:
    """End the hundred years that two digits can mean in a gap between those seen."""
    seen = np.unique((_days(numbers).astype("M8[Y]").astype(int) + 1970) % 100).tolist()
    gaps = list(pairwise([seen[-1] - 100, *seen, seen[0] + 100]))
    # A run of years that goes on into the seventies is of the last century.
    for low, high in gaps:
        if high > USUAL_LAST_YEAR and low < 69 and high - low > MAX_YEARS_APART:
            return 2000 + int(low + high) // 2
    _, low, high = max((b - a, a, b) for a, b in gaps if a <= USUAL_LAST_YEAR)
    return 2000 + int(low + high) // 2


def _parse(column: Column, cells: Sequence[object], style: Style) -> np.ndarray:
    def parse(cell: object) -> float:
        if isinstance(cell, str):
            return parse_moment(cell, style)
        return seconds(cell) if isinstance(cell, datetime) else nan

    try:
        return np.fromiter(map(parse, cells), np.float64, len(cells))
    except UnknownZone as zone:
        raise column.error(f"has the unknown time zone '{zone}'. {_REMEDY}") from None


def _by_both_orders(
    column: Column, cells: Sequence[object], style: Style
) -> tuple[np.ndarray, np.ndarray]:
    """Read the cells with the day first, and with the month first."""
    by_day = _parse(column, cells, style._replace(order=DAY_FIRST))
    if all(not isinstance(cell, str) or _is_year_first(cell) for cell in cells):
        return by_day, by_day
    return by_day, _parse(column, cells, style._replace(order=MONTH_FIRST))


def _is_year_first(text: str) -> bool:
    return text[:4].isdigit()


def _in_no_order(column: Column, cells: Sequence[object], style: Style) -> np.ndarray:
    """Read the cells that can mean only one day, and refuse the others."""
    by_day, by_month = _by_both_orders(column, cells, style)
    if (differs := np.abs(by_day - by_month) > 0).any():
        raise column.error(
            f"holds dates such as {cells[differs.argmax()]!r}, and training does not "
            f"show whether the day or the month comes first. {_REMEDY}"
        )
    return np.fmax(by_day, by_month)


def _check_order(
    column: Column, cells: Sequence[object], numbers: np.ndarray, style: Style
) -> None:
    """Refuse dates in another order, since those like 01/02 would pass unnoticed."""
    unread = [cells[i] for i in np.flatnonzero(np.isnan(numbers)).tolist()]
    is_date = ~np.isnan(np.fmax(*_by_both_orders(column, unread, style)))
    if is_date.sum() > MAX_STRAY_SHARE / 5 * _count(numbers):
        raise column.error(
            f"holds dates such as {unread[is_date.argmax()]!r}, whose day and month "
            f"are not in the order that most had in training. {_REMEDY}"
        )


def _count(numbers: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(numbers)))


def _merit(numbers: np.ndarray) -> tuple[int, float]:
    """Prefer the order that reads more dates, and then that with the shorter span."""
    read = numbers[~np.isnan(numbers)]
    return len(read), -np.ptp(read) if len(read) else 0


def _numerals(reading: Reading) -> set[str]:
    strays = (text.strip().removesuffix(".0") for text in reading.strays)
    return {text for text in strays if _NUMERAL.fullmatch(text)}
