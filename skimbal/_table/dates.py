"""Columns of dates, whether they come as dates or as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import nan
from typing import Self

import numpy as np

from skimbal._core.saving import saved_as
from skimbal._table.cells import Column
from skimbal._table.kinds import MAX_STRAY_SHARE, Kind, Reading
from skimbal._table.moments import (
    DAY_FIRST,
    MONTH_FIRST,
    YEAR_FIRST,
    UnknownZone,
    parse_moment,
)
from skimbal._table.scalars import array_seconds, plain, seconds

MAX_SENTINELS = 2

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

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        """Take a column that is nearly all dates, in the order that reads the most."""
        if column.array is not None:
            return cls() if column.array.dtype.kind == "M" else None
        probe = [plain(cell) for cell in column.distinct.probe]
        if not any(_count(_parse(column, probe, order)) for order in _ORDERS):
            return None
        cells = [plain(cell) for cell in column.distinct.values]
        by_day, by_month = _by_both_orders(column, cells)
        by_order = {DAY_FIRST: by_day, MONTH_FIRST: by_month}
        order = max(by_order, key=lambda order: _count(by_order[order]))
        is_settled = _count(by_day) != _count(by_month)
        if not np.array_equal(by_day, by_month, equal_nan=True) or not _count(by_day):
            by_order[YEAR_FIRST] = _parse(column, cells, YEAR_FIRST)
            if _merit(by_order[YEAR_FIRST]) > max(_merit(by_day), _merit(by_month)):
                order, is_settled = YEAR_FIRST, True
        numbers = by_order[order] if order == YEAR_FIRST else np.fmax(by_day, by_month)
        reading = Reading.of(column, cells, numbers.tolist())
        if not reading.is_convincing:
            return None
        sentinels = tuple(sorted(_numerals(reading))[:MAX_SENTINELS])
        return cls(order if is_settled else None, bool(reading.strays), sentinels)

    def read(self, column: Column) -> np.ndarray:
        if column.array is not None and column.array.dtype.kind == "M":
            return array_seconds(column.array)
        cells = [plain(cell) for cell in column.distinct.values]
        if self.order is None:
            numbers = _in_no_order(column, cells)
        else:
            numbers = _parse(column, cells, self.order)
            _check_order(column, cells, numbers)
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


def _parse(column: Column, cells: Sequence[object], order: str) -> np.ndarray:
    def parse(cell: object) -> float:
        if isinstance(cell, str):
            return parse_moment(cell, order)
        return seconds(cell) if isinstance(cell, datetime) else nan

    try:
        return np.fromiter(map(parse, cells), np.float64, len(cells))
    except UnknownZone as zone:
        raise column.error(f"has the unknown time zone '{zone}'. {_REMEDY}") from None


def _by_both_orders(
    column: Column, cells: Sequence[object]
) -> tuple[np.ndarray, np.ndarray]:
    """Read the cells with the day first, and with the month first."""
    by_day = _parse(column, cells, DAY_FIRST)
    if all(not isinstance(cell, str) or cell[:4].isdigit() for cell in cells):
        return by_day, by_day
    return by_day, _parse(column, cells, MONTH_FIRST)


def _in_no_order(column: Column, cells: Sequence[object]) -> np.ndarray:
    """Read the cells that can mean only one day, and refuse the others."""
    by_day, by_month = _by_both_orders(column, cells)
    if (differs := np.abs(by_day - by_month) > 0).any():
        raise column.error(
            f"holds dates such as {cells[differs.argmax()]!r}, and training does not "
            f"show whether the day or the month comes first. {_REMEDY}"
        )
    return np.fmax(by_day, by_month)


def _check_order(column: Column, cells: Sequence[object], numbers: np.ndarray) -> None:
    """Refuse dates in another order, since those like 01/02 would pass unnoticed."""
    unread = [cells[i] for i in np.flatnonzero(np.isnan(numbers)).tolist()]
    is_date = ~np.isnan(np.fmax(*_by_both_orders(column, unread)))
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
