"""Evaluating predictions: rates and mean costs, with 95% confidence intervals.

The intervals allow for weights and for groups of related rows. A row that several folds
held out counts once. Weights are taken as sampling weights, and the size of each class
as random, so an interval is a little wide where the design fixed those sizes.

References
----------
Fay and Feuer (1997), "Confidence intervals for directly standardized rates: a method
based on the gamma distribution", for the limits of a weighted sum of rare events.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betaincinv, gammaincinv

from skimbal._threshold.costs import cost_matrix
from skimbal._threshold.curve import RATE_CELLS, rate_terms
from skimbal._threshold.design_effect import Sums, design_effect, variance_of_mean
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit
from skimbal._threshold.scores import HeldOut
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import ratio, size_weighted_mean

TAIL = 0.025  # the chance that a 95% interval leaves on either side


@dataclass(frozen=True)
class Estimate:
    """A measured value, and the ends of its interval."""

    value: float
    low: float
    high: float

    def __sub__(self, other: Self) -> Self:
        """Subtract an independent estimate, adding the errors in quadrature."""
        value = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return type(self)(value, value - below, value + above)

    def transformed(self, increasing: Callable[[float], float]) -> Self:
        """Return the estimate of an increasing function of the value."""
        return type(self)(*map(increasing, (self.value, self.low, self.high)))


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class WeightedCount:
    """The summed weight of some rows, which is taken to have a gamma distribution."""

    total: float = 0
    variance: float = 0
    unseen: float = 0  # the weight of one more such row, which the sample may lack

    def __add__(self, other: Self) -> Self:
        """Add the count of separate rows."""
        return type(self)(
            self.total + other.total,
            self.variance + other.variance,
            max(self.unseen, other.unseen),
        )

    def inflated(self, factor: float) -> Self:
        """Return the same total, as if it came from fewer and heavier rows."""
        return type(self)(self.total, factor * self.variance, factor * self.unseen)

    def least_share(self, rest: Self) -> float:
        """Return the lower limit of this count's share of its sum with another."""
        if not self.total:
            return 0
        rest_total = rest.total + rest.unseen
        scale = self.variance / self.total
        rest_scale = (rest.variance + rest.unseen**2) / rest_total
        share = betaincinv(self.total / scale, rest_total / rest_scale, TAIL)
        return share * scale / (share * scale + (1 - share) * rest_scale)


@dataclass(frozen=True)
class Proportion:
    """The share of hits among hits and misses.

    Each has a variance of its own, since their weights may differ: in a case-control
    sample, a false alert stands for many more rows than a true one.
    """

    hits: WeightedCount = WeightedCount()
    misses: WeightedCount = WeightedCount()

    @classmethod
    def pooled(cls, proportions: Sequence[Self]) -> Self:
        """Pool the proportions of separate rows."""
        return cls(
            sum((each.hits for each in proportions), WeightedCount()),
            sum((each.misses for each in proportions), WeightedCount()),
        )

    @property
    def whole(self) -> float:
        return self.hits.total + self.misses.total

    @property
    def value(self) -> float:
        """The proportion, or NaN if it is of no rows."""
        return self.hits.total / self.whole if self.whole else np.nan

    @property
    def estimate(self) -> Estimate:
        """The proportion and its interval: Clopper-Pearson's, if weights are equal."""
        if not self.whole:
            return UNDEFINED
        low = self.hits.least_share(self.misses)
        return Estimate(self.value, low, 1 - self.misses.least_share(self.hits))


class Verdict(StrEnum):
    """How a measured rate stands to its limit."""

    MET = "met"
    NEAR = "just missed"  # the limit is within the rate's 95% interval
    MISSED = "missed"
    UNKNOWN = "not measured"  # the rate is a share of no rows

    @classmethod
    def from_rate(cls, limit: Limit, measured: Proportion) -> "Verdict":
        """Compare a limit with the measured rate that it is on."""
        if not measured.whole:
            return cls.UNKNOWN
        rate = measured.estimate
        if rate.value >= limit.value if limit.is_floor else rate.value <= limit.value:
            return cls.MET
        return cls.NEAR if rate.low <= limit.value <= rate.high else cls.MISSED


@dataclass(frozen=True)
class Outcomes:
    """Rows with their true and predicted classes."""

    labels: Labels
    predicted: np.ndarray
    rows: np.ndarray  # their numbers, which repeat if several folds held a row out
    groups: Groups
    costs: np.ndarray | None  # of each row's prediction, if it were of each class

    @classmethod
    def from_predictions(
        cls, goal: Goal, held_out: HeldOut, predicted: np.ndarray
    ) -> Self:
        """Pair rows with the class codes that are predicted for them."""
        rows = np.arange(len(predicted)) if held_out.rows is None else held_out.rows
        costs = _costs_by_class(goal, held_out, predicted)
        return cls(held_out.labels, predicted, rows, held_out.groups, costs)

    def __getitem__(self, part: np.ndarray) -> Self:
        """Return some rows, numbered anew so that sums over them skip the rest."""
        groups = self.groups[part]
        if groups.ids is not None:
            groups = replace(groups, ids=_renumber(groups.ids))
        return type(self)(
            self.labels[part],
            self.predicted[part],
            _renumber(self.rows[part]),
            groups,
            None if self.costs is None else self.costs[part],
        )

    @property
    def group_ids(self) -> np.ndarray:
        """The number of each row's group, which may be of that row alone."""
        return self.rows if self.groups.ids is None else self.groups.ids

    def count(self, among: np.ndarray | bool = True) -> int:
        """Count the marked rows that have some weight, each only once."""
        return int(np.count_nonzero(self._by_row(among)))

    def count_independent(self, among: np.ndarray) -> int:
        """Count the same, taking a group or a row's duplicates as one."""
        return int(np.count_nonzero(self._by_group(among)))

    def terms(self, rate: str, code: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows in a rate's numerator, and those in its denominator."""
        return rate_terms(rate, self.labels.codes == code, self.predicted == code)

    def proportion(self, rate: str, code: int) -> Proportion:
        """Measure one of `RATE_CELLS`, for one class against the rest."""
        event, among = self.terms(rate, code)
        if not (whole := self._by_row(among)).any():
            return Proportion()
        hit_cells, miss_cells = RATE_CELLS[rate]
        hits = self._weigh(event, whole, self._stratum(hit_cells, code))
        misses = self._weigh(among & ~event, whole, self._stratum(miss_cells, code))
        factor = self._design_effect(event, among)
        return Proportion(hits.inflated(factor), misses.inflated(factor))

    def cost(self) -> Estimate | None:
        """Measure the mean cost of a row, if there are costs. A gain is negative."""
        if (costs := self.costs) is None:
            return None
        return self.mean(costs.clip(0)) - self.mean((-costs).clip(0))

    def mean(self, by_class: np.ndarray) -> Estimate:
        """Estimate the mean of a non-negative loss, such as a cost or squared error.

        `by_class` holds what each row's loss would be, if it were of each class.
        """
        labels = self.labels
        if not labels.totals.any():
            return UNDEFINED
        amounts = by_class[np.arange(len(labels)), labels.codes]
        if self._is_sampled_by_class:  # under another label, a row has another weight
            class_weights = ratio(labels.totals, labels.sizes)
            own = class_weights[labels.codes, np.newaxis]
            by_class = by_class * class_weights / np.where(own > 0, own, 1)
        # Where errors come several to a group, so would the ones that were not seen.
        is_error = self._by_row(amounts > 0) > 0
        group_of_row = np.zeros(len(is_error), np.intp)
        group_of_row[self.rows] = self.group_ids
        errors_per_group = size_weighted_mean(np.bincount(group_of_row[is_error]))
        return _mean_amount(
            self._by_group(True),
            self._by_group(amounts),
            max(errors_per_group, 1) * self._by_row(by_class.max(axis=1)),
        )

    def against_rest(self, code: int) -> Self:
        """Return the rows, without costs, labelled by whether they are of one class."""
        actual, flagged = (
            (codes == code).astype(np.intp)
            for codes in (self.labels.codes, self.predicted)
        )
        labels = Labels(np.array([False, True]), actual, self.labels.weights)
        return replace(self, labels=labels, predicted=flagged, costs=None)

    def _weigh(
        self, marked: np.ndarray, whole: np.ndarray, stratum: np.ndarray
    ) -> WeightedCount:
        """Count the marked rows. One more would have their `stratum`'s usual weight."""
        weights = self._by_row(marked)
        typical = size_weighted_mean(self._weights_over_folds[stratum])
        return WeightedCount(
            weights.sum(), weights @ whole, max(weights.max(), typical)
        )

    def _stratum(self, cells: list[tuple[bool, bool]], code: int) -> np.ndarray:
        """Mark the rows that were sampled at the same rate as some confusion cells."""
        actual, flagged = zip(*cells, strict=True)
        stratum = has_weight = self.labels.row_weights > 0
        if self._is_sampled_by_class:
            stratum = has_weight & np.isin(self.labels.codes == code, actual)
        elif self._is_sampled_by_prediction:  # as where every alert is reviewed
            stratum = has_weight & np.isin(self.predicted == code, flagged)
        return stratum if stratum.any() else has_weight

    def _design_effect(self, event: np.ndarray, among: np.ndarray) -> float:
        """Return by how much the groups raise the variance of a proportion."""
        if self.groups.ids is None:
            return 1
        return design_effect(
            Sums(self._by_row(event), self._by_row(among)),
            Sums(self._by_group(event), self._by_group(among)),
        )

    @cached_property
    def _is_sampled_by_class(self) -> bool:
        return _weights_differ_by(self.labels.codes, self.labels.weights)

    @cached_property
    def _is_sampled_by_prediction(self) -> bool:
        return _weights_differ_by(self.predicted, self.labels.weights)

    @cached_property
    def _weights_over_folds(self) -> np.ndarray:
        return np.bincount(self.rows)[self.rows] * self.labels.row_weights

    def _by_row(self, values: np.ndarray | bool) -> np.ndarray:
        return np.bincount(self.rows, values * self.labels.row_weights)

    def _by_group(self, values: np.ndarray | bool) -> np.ndarray:
        return np.bincount(self.group_ids, values * self.labels.row_weights)


def _costs_by_class(
    goal: Goal, held_out: HeldOut, predicted: np.ndarray
) -> np.ndarray | None:
    """Return what each row's prediction would cost under each true class."""
    if goal.costs is None:
        return None
    if (costs := held_out.costs) is None:
        return cost_matrix(goal.costs, len(goal.classes), goal.positive).T[predicted]
    is_flagged = predicted == goal.positive
    return np.column_stack(
        [costs.incurred(code == goal.positive, is_flagged) for code in (0, 1)]
    )


def _renumber(ids: np.ndarray) -> np.ndarray:
    return np.unique(ids, return_inverse=True)[1]


def _weights_differ_by(codes: np.ndarray, weights: np.ndarray | None) -> bool:
    """Return whether two codes each have a median weight outside the other's range."""
    if weights is None:
        return False
    codes, weights = codes[weights > 0], weights[weights > 0]
    low, median, high = np.transpose(
        [np.quantile(weights[codes == code], [0, 0.5, 1]) for code in np.unique(codes)]
    )
    is_outside = (median[:, np.newaxis] < low) | (median[:, np.newaxis] > high)
    return bool((is_outside & is_outside.T).any())


def _mean_amount(
    totals: np.ndarray, amounts: np.ndarray, potential: np.ndarray
) -> Estimate:
    """Estimate an amount for each unit of weight, where most groups have none.

    Each group has a weight in `totals`, and an amount that is not negative. `potential`
    holds the amounts that rows could have had under another label.

    This is the gamma interval of Fay and Feuer (1997). A sample of skewed amounts
    usually lacks the largest, so the upper end allows for one more: as large as any
    that was seen, or as the size-weighted mean of the potential amounts.
    """
    mean = amounts.sum() / totals.sum()
    variance = variance_of_mean(Sums(amounts, totals))
    unseen = max(amounts.max(), size_weighted_mean(potential)) / totals.sum()
    low = _gamma_quantile(TAIL, mean, variance)
    high = _gamma_quantile(1 - TAIL, mean + unseen, variance + unseen**2)
    return Estimate(mean, min(low, mean), max(high, mean))  # whatever the rounding


def _gamma_quantile(level: float, mean: float, variance: float) -> float:
    if not variance:
        return mean
    return gammaincinv(mean**2 / variance, level) * variance / mean
