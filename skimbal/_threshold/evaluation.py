"""Evaluating predictions: rates and mean costs, with 95% confidence intervals.

The intervals allow for weights and for groups of related rows, through an effective
sample size. A row that several folds held out counts once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
from scipy.stats import beta, gamma, norm, t

from skimbal._threshold.costs import cost_matrix
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit
from skimbal._threshold.scores import HeldOut
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import effective_sample_size

_TAIL = 0.025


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


@dataclass(frozen=True)
class Proportion:
    """A weighted proportion, and its effective sample size."""

    part: float
    whole: float
    size: float

    @classmethod
    def pooled(cls, proportions: Sequence[Self]) -> Self:
        """Pool the proportions of separate rows."""
        totals = np.sum(
            [(each.part, each.whole, each.size) for each in proportions], axis=0
        )
        return cls(*totals.tolist())

    @property
    def value(self) -> float:
        """The proportion, or NaN if it is of no rows."""
        return self.part / self.whole if self.whole else np.nan

    @property
    def estimate(self) -> Estimate:
        """The proportion with its Clopper-Pearson interval."""
        hits, misses = self.value * self.size, (1 - self.value) * self.size
        low = beta.ppf(_TAIL, hits, misses + 1) if hits > 0 else 0
        high = beta.ppf(1 - _TAIL, hits + 1, misses) if misses > 0 else 1
        return Estimate(self.value, low, high)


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
class _IncurredCosts:
    """What each row cost, and the least and most that it might have with any label."""

    paid: np.ndarray
    least: np.ndarray
    most: np.ndarray

    @classmethod
    def from_predictions(
        cls, goal: Goal, held_out: HeldOut, predicted: np.ndarray
    ) -> Self | None:
        """Return the costs of some predictions, if the goal has costs."""
        if goal.costs is None:
            return None
        codes = held_out.labels.codes
        if (costs := held_out.costs) is not None:
            is_flagged = predicted == goal.positive
            either = [costs.incurred(label, is_flagged) for label in (False, True)]
            paid = costs.incurred(codes == goal.positive, is_flagged)
            return cls(paid, np.minimum(*either), np.maximum(*either))
        matrix = cost_matrix(goal.costs, len(goal.classes), goal.positive)
        least, most = matrix.min(axis=0), matrix.max(axis=0)
        return cls(matrix[codes, predicted], least[predicted], most[predicted])

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.paid[rows], self.least[rows], self.most[rows])


@dataclass(frozen=True)
class Outcomes:
    """Rows with their true and predicted classes."""

    labels: Labels
    predicted: np.ndarray
    rows: np.ndarray  # positions in X, which repeat if several folds held a row out
    groups: Groups
    costs: _IncurredCosts | None

    @classmethod
    def from_predictions(
        cls, goal: Goal, held_out: HeldOut, predicted: np.ndarray
    ) -> Self:
        """Pair rows with the class codes that are predicted for them."""
        rows = np.arange(len(predicted)) if held_out.rows is None else held_out.rows
        costs = _IncurredCosts.from_predictions(goal, held_out, predicted)
        return cls(held_out.labels, predicted, rows, held_out.groups, costs)

    def __getitem__(self, part: np.ndarray) -> Self:
        return type(self)(
            self.labels[part],
            self.predicted[part],
            self.rows[part],
            self.groups[part],
            None if self.costs is None else self.costs[part],
        )

    def count(self, among: np.ndarray | bool = True) -> int:
        """Count the marked rows that have some weight, each only once."""
        return int(np.count_nonzero(self._by_row(among)))

    def count_independent(self, among: np.ndarray) -> int:
        """Count the same, taking a group or a row's duplicates as one."""
        return int(np.count_nonzero(self._by_group(among)))

    def terms(self, rate: str, code: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows in a rate's numerator, and those in its denominator."""
        actual, flagged = self.labels.codes == code, self.predicted == code
        among = {
            "alert_rate": np.ones_like(actual),
            "recall": actual,
            "precision": flagged,
            "fpr": ~actual,
        }[rate]
        return among & (actual if rate == "precision" else flagged), among

    def proportion(self, rate: str, code: int) -> Proportion:
        """Measure one of a `Curve`'s rates, for one class against the rest."""
        event, among = self.terms(rate, code)
        weights = self._by_row(among)
        if not weights.any():
            return Proportion(0, 0, 0)
        size = effective_sample_size(weights)
        if self.groups.ids is not None:
            totals, hits = self._by_group(among), self._by_group(event)
            size = min(size, _clustered_size(totals, hits))
        return Proportion(self._by_row(event).sum(), weights.sum(), size)

    def cost(self) -> Estimate | None:
        """Measure the mean cost of a row, if there are costs. A gain is negative."""
        if (costs := self.costs) is None:
            return None
        losses = self._mean(costs.paid, costs.most)
        gains = self._mean(-costs.paid, -costs.least)
        return losses - gains

    def _mean(self, amounts: np.ndarray, potential: np.ndarray) -> Estimate:
        """Estimate the mean of some amounts, taking the negative ones as zero."""
        # Where errors come several to a group, so would the ones that were not seen.
        is_error = self._by_row(amounts > 0) > 0
        group_of_row = np.zeros(len(is_error), np.intp)
        group_of_row[self.rows] = self._ids
        errors = np.bincount(group_of_row[is_error])
        errors_per_group = errors @ errors / errors.sum() if errors.any() else 1
        return _mean_amount(
            self._by_group(True),
            self._by_group(amounts.clip(0)),
            errors_per_group * self._by_row(potential.clip(0)),
        )

    @property
    def _ids(self) -> np.ndarray:
        return self.rows if self.groups.ids is None else self.groups.ids

    def _by_row(self, values: np.ndarray | bool) -> np.ndarray:
        return np.bincount(self.rows, values * self.labels.row_weights)

    def _by_group(self, values: np.ndarray | bool) -> np.ndarray:
        return np.bincount(self._ids, values * self.labels.row_weights)


def _clustered_size(totals: np.ndarray, hits: np.ndarray) -> float:
    """Return the effective sample size of a proportion, given its sums by group.

    This follows Korn and Graubard (1998). At the least, each group counts as one row.
    """
    share, n_groups = hits.sum() / totals.sum(), np.count_nonzero(totals)
    if n_groups < 2 or not 0 < share < 1:
        return effective_sample_size(totals)
    size = share * (1 - share) / max(_variance_of_mean(totals, hits), 1e-30)
    return max(size, effective_sample_size(totals))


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
    variance = _variance_of_mean(totals, amounts)
    typical = potential @ potential / potential.sum() if potential.any() else 0
    unseen = max(amounts.max(), typical) / totals.sum()
    low = _gamma_quantile(_TAIL, mean, variance)
    high = _gamma_quantile(1 - _TAIL, mean + unseen, variance + unseen**2)
    return Estimate(mean, low, high)


def _variance_of_mean(totals: np.ndarray, sums: np.ndarray) -> float:
    """Return the variance of a ratio of sums over groups, widened if they are few."""
    mean, n_groups = sums.sum() / totals.sum(), np.count_nonzero(totals)
    if n_groups < 2:
        return mean**2
    residuals = (sums - mean * totals) / totals.sum()
    for_few_groups = (t.ppf(_TAIL, n_groups - 1) / norm.ppf(_TAIL)) ** 2
    return residuals @ residuals * n_groups / (n_groups - 1) * for_few_groups


def _gamma_quantile(level: float, mean: float, variance: float) -> float:
    if not variance:
        return mean
    return gamma.ppf(level, mean**2 / variance, scale=variance / mean)
