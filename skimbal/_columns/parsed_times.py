"""A column's cells parsed as times, each with any offset from UTC that it has."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import compress, repeat
from math import nan
from typing import Self, cast

import narwhals.stable.v2 as nw
import numpy as np

from skimbal._columns.base import ParseResult
from skimbal._columns.cells import Scalar, to_number, to_scalar
from skimbal._columns.containers import Column
from skimbal._columns.date_numbers import PER_SECOND, to_seconds
from skimbal._columns.date_strings import DateFormat, Doubt, parse_date
from skimbal._columns.time_zones import MIXED, place_name, zone_name
from skimbal._utils.namespace import NUMPY

_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class ParsedTimes:
    """A column that has been parsed, but not yet checked."""

    seconds: np.ndarray  # for each row: in UTC if it has an offset, else as written
    offsets: np.ndarray  # for each row, or NaN
    dates: list[datetime]  # the cells that are dates and not numbers
    doubts: dict[Doubt, Scalar]  # an example of each
    is_doubtful: np.ndarray  # for each row
    other_numbers: list[float]  # the different numbers that are no times

    @classmethod
    def from_column(cls, column: Column, form: DateFormat, unit: str | None) -> Self:
        """Parse a column, once for its inference and all the kinds that read it."""
        cache = vars(column).setdefault("_times", {})  # as `cached_property` does
        if (form, unit) not in cache:
            cache[form, unit] = cls._parse(column, form, unit)
        return cache[form, unit]

    @classmethod
    def _parse(cls, column: Column, form: DateFormat, unit: str | None) -> Self:
        cells, inverse = _distinct_cells(column)
        times = [parse_date(c, form) if isinstance(c, str) else c for c in cells]
        is_date = np.fromiter(
            map(isinstance, times, repeat(datetime)), bool, len(times)
        )
        dates = cast(list[datetime], list(compress(times, is_date.tolist())))

        # The last item is for the rows that are missing.
        seconds, offsets = np.full((2, len(cells) + 1), nan)
        seconds[:-1][is_date] = [
            date.timestamp() if date.tzinfo else _naive_seconds(date) for date in dates
        ]
        deltas = [date.utcoffset() for date in dates]
        known = {d: nan if d is None else d.total_seconds() for d in set(deltas)}
        offsets[:-1][is_date] = list(map(known.__getitem__, deltas))

        rest = np.flatnonzero(~is_date)
        numbers = plain_numbers([cells[i] for i in rest.tolist()])
        if unit:
            seconds[rest] = to_seconds(NUMPY, numbers, unit)
        if unit in PER_SECOND:
            offsets[rest] = 0 * seconds[rest]
        others = np.unique(numbers[np.isnan(seconds[rest]) & ~np.isnan(numbers)])

        doubts, is_doubtful = {}, np.zeros(len(seconds), bool)
        for i in rest[::-1].tolist():
            if isinstance(doubt := times[i], Doubt):
                doubts[doubt], is_doubtful[i] = cells[i], True
        return cls(
            seconds=seconds[inverse],
            offsets=offsets[inverse],
            dates=dates,
            doubts=doubts,
            is_doubtful=is_doubtful[inverse],
            other_numbers=others.tolist(),
        )

    def result(self, column: Column) -> ParseResult:
        """Return which of the column's unique values are dates, doubtful or not."""
        numbers = np.empty(len(column.unique.values) + 1)
        numbers[column.unique.inverse] = np.where(self.is_doubtful, 0, self.seconds)
        return ParseResult.from_numbers(column, scalars(column), numbers[:-1])

    @property
    def zone(self) -> str | None:
        """The one place or offset of the times that have any, or else `MIXED`."""
        offsets = np.unique(self.offsets[~np.isnan(self.offsets)])
        if not len(offsets):
            return None
        zones = (date.tzinfo for date in self.dates if date.tzinfo)
        place = place_name(next(zones, None))
        if place and all(place_name(zone) == place for zone in zones):
            return place
        return MIXED if len(offsets) > 1 else zone_name(offsets[0])


def scalars(column: Column) -> list[Scalar]:
    """Return a column's unique values as strings, floats and datetimes."""
    return [c if type(c) is str else to_scalar(c) for c in column.unique.values]


def plain_numbers(cells: Sequence[Scalar]) -> np.ndarray:
    """Return the cells that are plain numbers, or spell one, and NaN for the others."""
    numbers = np.full(len(cells), nan)
    for i, cell in enumerate(cells):
        with suppress(ValueError):
            if not isinstance(cell, datetime):
                numbers[i] = float(cell)
    return np.where(np.isinf(numbers), nan, numbers)


def dtype_zone(column: Column) -> str | None:
    """Return the name of the zone of a column whose dtype is of dates."""
    source = column.source
    if isinstance(source, list) or isinstance(source.dtype, np.dtype):
        return None
    dtype = nw.from_native(source, series_only=True).dtype
    return getattr(dtype, "time_zone", None)


def _distinct_cells(column: Column) -> tuple[list[Scalar], np.ndarray]:
    """Return the cells to parse, and each row's position among them or else -1."""
    cells, inverse = column.unique.values, column.unique.inverse
    if set(map(type, cells)) == {str}:
        return cast(list[Scalar], cells), inverse
    if any(getattr(cell, "tzinfo", None) for cell in cells):
        # Times at one instant are equal, and so were merged, whatever their clocks.
        is_present = inverse >= 0
        cells = list(compress(column.to_list(), is_present.tolist()))
        inverse = np.where(is_present, is_present.cumsum() - 1, -1)
    return [c if isinstance(c, datetime) else to_scalar(c) for c in cells], inverse


def _naive_seconds(time: datetime) -> float:
    """Do as `to_number` does, in a third of the time for a plain datetime."""
    return (
        (time - _EPOCH).total_seconds() if type(time) is datetime else to_number(time)
    )
