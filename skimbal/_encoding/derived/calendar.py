"""What a date says beyond its place in time: its calendar parts, and gaps to others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from skimbal._encoding.derived.derivation import Cells, Derivation, Evidence
from skimbal._encoding.derived.significance import PatternTest
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import NUMPY, Array, Namespace

HOUR, DAY = 3600, 86_400
# The length of each part's cycle, in seconds.
CYCLES = {"hour": DAY, "weekday": 7 * DAY, "day of month": 30 * DAY, "month": 365 * DAY}
MAX_CHANCE = 0.02
MAX_GAPS = 15

_MONTHS = np.arange("1900-01", "2200-01", dtype="datetime64[M]")
_MONTH_STARTS = _MONTHS.astype("datetime64[D]").astype(np.float64)  # in days
_MONTH_NUMBERS = np.arange(len(_MONTHS)) % 12 + 1.0


@saved_as("CalendarPart")
@dataclass(frozen=True)
class CalendarPart(Derivation):
    """One of the `CYCLES` of a column of seconds since 1970."""

    column: int
    part: str

    @property
    def sources(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return 1

    def describe(self, names: Sequence[object]) -> str:
        return self.part

    def served(self, xp: Namespace, cells: Cells) -> Array:
        seconds = cells.numbers[self.column]
        days = xp.floor(seconds / DAY)
        if self.part == "hour":
            values = xp.floor((seconds - days * DAY) / HOUR)
        elif self.part == "weekday":
            since_monday = days + 3  # 1970 began on a Thursday
            values = since_monday - 7 * xp.floor(since_monday / 7)
        else:
            month = xp.searchsorted(_MONTH_STARTS[1:], days + 0.5)
            values = days - xp.take(_MONTH_STARTS, month) + 1
            if self.part == "month":
                values = xp.take(_MONTH_NUMBERS, month) + 0 * days  # NaN stays NaN
        return xp.reshape(values, (-1, 1))


@saved_as("Gap")
@dataclass(frozen=True)
class Gap(Derivation):
    """The seconds from one date to another."""

    start: int
    end: int

    @property
    def sources(self) -> tuple[int, ...]:
        return self.start, self.end

    @property
    def width(self) -> int:
        return 1

    def describe(self, names: Sequence[object]) -> str:
        return f"time from {names[self.start]!r} to {names[self.end]!r}"

    def served(self, xp: Namespace, cells: Cells) -> Array:
        return xp.reshape(cells.numbers[self.end] - cells.numbers[self.start], (-1, 1))


def learn_calendar(
    evidence: Evidence, dates: Sequence[int], test: PatternTest
) -> list[Derivation]:
    """Return the gaps between dates, and the parts that the label shows a pattern in.

    A part whose cycle the rows do not span about twice is only the trend in disguise.
    """
    cells = Cells.of(evidence.table, dates)

    def chance(derivation: Derivation) -> float:
        return test.chance(derivation.served(NUMPY, cells).ravel())

    parts = [
        CalendarPart(column, part)
        for column, seconds in cells.numbers.items()
        for part, cycle in CYCLES.items()
        if np.nanmax(seconds) - np.nanmin(seconds) >= 1.5 * cycle
    ]
    gaps = sorted((Gap(*pair) for pair in combinations(dates, 2)), key=chance)
    return [*(part for part in parts if chance(part) < MAX_CHANCE), *gaps[:MAX_GAPS]]
