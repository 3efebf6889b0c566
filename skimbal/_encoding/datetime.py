"""Features of dates: calendar parts, differences between dates, and trends.

Dates are seconds since 1970 UTC, and their calendar parts are those of the local clock.
New rows lie beyond the training dates, so noise that was fitted to the last weeks would
be carried to all of them. A trend or a calendar part is therefore used only if a test
finds that the labels vary along it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import chdtrc

from skimbal._columns.base import Kind
from skimbal._columns.date_numbers import COUNT
from skimbal._columns.datetime import Datetime, UtcOffset
from skimbal._columns.schema import Schema
from skimbal._columns.time_zones import transitions, zone_name
from skimbal._encoding.base import DerivedColumn, Extractor, Texts
from skimbal._encoding.selection import Residuals, quantile_bins
from skimbal._encoding.training_data import TrainingData
from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import balanced_sample
from skimbal._utils.namespace import NUMPY, Array, Namespace

HOUR, DAY = 3600, 86_400
# The length of each part's cycle, in seconds.
CYCLES = {"hour": DAY, "weekday": 7 * DAY, "day of month": 30 * DAY, "month": 365 * DAY}
MAX_PART_P_VALUE, MAX_TREND_P_VALUE = 0.02, 0.005
MAX_DIFFERENCES = 15
# Of more pairs of dates, so many are tested, after a screen on about so many values.
MAX_TESTED_PAIRS, MAX_SCREENED_VALUES, MIN_SCREENED_ROWS = 64, 2**22, 256
MAX_INTERACTING_COLUMNS = 32

_MONTHS = np.arange("1900-01", "2200-01", dtype="datetime64[M]")
_MONTH_STARTS = _MONTHS.astype("datetime64[D]").astype(np.float64)  # in days
_MONTH_NUMBERS = np.arange(len(_MONTHS)) % 12 + 1.0


@saved_as("LocalClock")
@dataclass(frozen=True)
class LocalClock:
    """The clock of a column of dates: a zone's, or each row's own."""

    column: int
    zone: str  # such as "Europe/Paris" or "UTC-05:00"
    offsets: int | None = None  # a column of offsets, which overrule it where present

    @classmethod
    def from_schema(cls, schema: Schema, column: int) -> Self | None:
        """Return a column's clock, unless its seconds need no shift."""
        for j, extra in enumerate(schema.extras, schema.header.n_columns):
            if extra.source == column and isinstance(extra.kind, UtcOffset):
                return cls(column, zone_name(extra.kind.usual), j)
        kind = schema.kind(column)
        if isinstance(kind, Datetime) and kind.zone and kind.zone != "UTC":
            return cls(column, kind.zone)
        return None

    def transform(self, xp: Namespace, cells: Mapping[int, Array]) -> Array:
        """Return the seconds since this clock showed the start of 1970."""
        seconds = cells[self.column]
        offsets = transitions(self.zone).offsets_at(xp, seconds)
        if self.offsets is not None:
            own = cells[self.offsets]
            offsets = xp.where(xp.isnan(own), offsets, own)
        return seconds + offsets


@saved_as("DateFeatures")
@dataclass(frozen=True)
class DateFeatures(Extractor):
    """Calendar parts of some dates, and then the seconds from one date to another."""

    parts: tuple[tuple[int, str], ...]  # a column, and one of the `CYCLES`
    differences: tuple[tuple[int, int], ...]  # the columns of a start and of an end
    clocks: tuple[LocalClock, ...] = ()  # other columns have their parts in UTC

    @classmethod
    def fit(cls, data: TrainingData, dates: Sequence[int], test: "PatternTest") -> Self:
        """Choose the parts that the labels vary along, and the best differences."""
        schema = data.table.schema
        dates = [j for j in dates if _has_calendar(schema.kind(j))]
        clocks = [c for j in dates if (c := LocalClock.from_schema(schema, j))]
        seconds = {j: data.column(j) for j in (*dates, *_offset_columns(clocks))}
        local = seconds | {c.column: c.transform(NUMPY, seconds) for c in clocks}
        parts = tuple(
            (j, part)
            for j in dates
            for part, cycle in CYCLES.items()
            # A part whose cycle the rows hardly span is only the trend in disguise.
            if np.nanmax(seconds[j]) - np.nanmin(seconds[j]) >= 1.5 * cycle
            and test.p_value(calendar_part(NUMPY, local[j], part)) < MAX_PART_P_VALUE
        )
        differences = sorted(
            test.likely_differences({j: seconds[j] for j in dates}),
            key=lambda pair: test.p_value(seconds[pair[1]] - seconds[pair[0]]),
        )
        clocks = [clock for clock in clocks if clock.column in dict(parts)]
        return cls(parts, tuple(differences[:MAX_DIFFERENCES]), tuple(clocks))

    @cached_property
    def columns(self) -> np.ndarray:
        sources = [j for output in self.outputs for j in output.sources]
        return np.unique(sources + _offset_columns(self.clocks))

    @cached_property
    def outputs(self) -> list[DerivedColumn]:
        return [DerivedColumn((j,), part) for j, part in self.parts] + [
            DerivedColumn((start, end), f"time from {{{start}!r}} to {{{end}!r}}")
            for start, end in self.differences
        ]

    def transform(self, xp: Namespace, cells: Array, texts: Texts) -> Array:
        seconds = {j: cells[:, place] for place, j in enumerate(self.columns.tolist())}
        local = seconds | {c.column: c.transform(xp, seconds) for c in self.clocks}
        derived = [calendar_part(xp, local[j], part) for j, part in self.parts]
        derived += [seconds[end] - seconds[start] for start, end in self.differences]
        return xp.concatenate([xp.reshape(each, (-1, 1)) for each in derived], axis=1)


def _has_calendar(kind: Kind) -> bool:
    return not isinstance(kind, Datetime) or kind.unit != COUNT


def _offset_columns(clocks: Sequence[LocalClock]) -> list[int]:
    return [clock.offsets for clock in clocks if clock.offsets is not None]


def calendar_part(xp: Namespace, seconds: Array, part: str) -> Array:
    """Compute one of the `CYCLES`, in arithmetic that Keras and ONNX have too."""
    days = xp.floor(seconds / DAY)
    if part == "hour":
        return xp.floor((seconds - days * DAY) / HOUR)
    if part == "weekday":
        since_monday = days + 3  # 1970 began on a Thursday
        return since_monday - 7 * xp.floor(since_monday / 7)
    month = xp.searchsorted(_MONTH_STARTS[1:], days + 0.5)
    if part == "month":
        return xp.take(_MONTH_NUMBERS, month) + 0 * days  # NaN stays NaN
    return days - xp.take(_MONTH_STARTS, month) + 1


@dataclass(frozen=True)
class PatternTest:
    """Tests whether the labels vary along some values, or other columns' effects do."""

    of_labels: list[Residuals]  # for each target class
    of_interactions: list[Residuals]  # for each other column

    @classmethod
    def from_data(cls, data: TrainingData, others: Sequence[int]) -> Self:
        """Prepare to test the labels, and interactions with the columns `others`."""
        targets, of_interactions = data.seen_targets, []
        for column in others[:MAX_INTERACTING_COLUMNS] if targets else ():
            is_high = quantile_bins(data.column(column), 2) > 0
            own = Residuals.from_bins(data, targets[0], is_high.astype(np.intp))
            sides = is_high - is_high.mean()
            of_interactions.append(
                Residuals(own.values * sides, own.variances * sides**2)
            )
        return cls([Residuals.from_bins(data, k) for k in targets], of_interactions)

    def p_value(self, values: np.ndarray) -> float:
        """Return about how often labels at random would vary as much along `values`.

        It is the least over a few binnings, and so is only a rough p-value. With no
        rows of a target class it is zero, so that nothing is ruled out yet.
        """
        if not self.of_labels:
            return 0
        is_present, finest = ~np.isnan(values), quantile_bins(values, 32)
        binnings = [finest // 16, finest // 4, finest]  # of 2, 8 and 32 bins

        def bonferroni(tests: list[Residuals], binnings: list[np.ndarray]) -> float:
            p_values = (
                _chi_squared(own, bins, is_present)
                for own in tests
                for bins in binnings
            )
            return min(p_values, default=np.inf) * max(len(tests), 1)

        # An interaction is the rarer find, and needs a smaller p-value.
        return min(
            bonferroni(self.of_labels, binnings),
            50 * bonferroni(self.of_interactions, binnings[:2]),
        )

    def likely_differences(
        self, dates: Mapping[int, np.ndarray]
    ) -> list[tuple[int, int]]:
        """Return the pairs of dates that are worth a test, since they grow as a square.

        The screen sorts a balanced sample by each difference, and measures how far the
        running count of the target class strays: the Kolmogorov-Smirnov statistic.
        """
        pairs = list(combinations(dates, 2))
        if len(pairs) <= MAX_TESTED_PAIRS or not self.of_labels:
            return pairs[:MAX_TESTED_PAIRS]
        residuals, rng = self.of_labels[0].values, np.random.default_rng(0)
        size = max(MAX_SCREENED_VALUES // len(pairs), MIN_SCREENED_ROWS)
        by_class = [np.flatnonzero(residuals > 0), np.flatnonzero(residuals <= 0)]
        rows = rng.permutation(balanced_sample(by_class, size, rng).rows)
        cells = np.array([seconds[rows] for seconds in dates.values()])
        is_target = residuals[rows] > 0

        statistics = []
        for start in range(len(cells) - 1):
            differences = cells[start + 1 :] - cells[start]
            order = differences.argsort()
            is_present = ~np.isnan(np.take_along_axis(differences, order, 1))
            hits, seen = (is_target[order] & is_present).cumsum(1), is_present.cumsum(1)
            n_present = np.maximum(seen[:, -1:], 1)
            gaps = abs(hits - seen * hits[:, -1:] / n_present) / np.sqrt(n_present)
            statistics.append(gaps.max(axis=1))
        best = np.argsort(-np.concatenate(statistics), stable=True)[:MAX_TESTED_PAIRS]
        return [pairs[i] for i in np.sort(best)]

    def finds_trend(self, times: np.ndarray) -> bool:
        return self.p_value(times) <= MAX_TREND_P_VALUE


def _chi_squared(residuals: Residuals, bins: np.ndarray, present: np.ndarray) -> float:
    """Return the p-value of the differences between the bins of the present values."""
    sums = np.bincount(bins, residuals.values * present)
    variances = np.bincount(bins, residuals.variances * present)
    sums -= variances * sums.sum() / max(variances.sum(), 1e-12)
    # With under one expected row of the class, a bin's sum is far from normal.
    statistic = (sums * sums / np.maximum(variances, 1)).sum()
    return chdtrc(max(np.count_nonzero(variances) - 1, 1), statistic)
