"""Metrics of scores, with the influence values that give their standard errors.

A row's influence value is the derivative of a metric by the logarithm of its weight.
Summed by group, their squares estimate the metric's variance without resampling. That
is the infinitesimal jackknife and, for ROC AUC, DeLong's method. Two metrics of the
same rows subtract row by row, which gives a paired difference.

A standard error knows nothing of errors that a sample happens to lack, as it often does
with few positives or a good model. So, as for a rate, each end of the interval of one
ranking metric allows for one more row, and is a quantile of a beta distribution.

References
----------
DeLong, DeLong and Clarke-Pearson (1988), "Comparing the areas under two or more
correlated receiver operating characteristic curves".

Obuchowski (1997), "Nonparametric analysis of clustered ROC curve data".
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

from skimbal._threshold.curve import Curve
from skimbal._threshold.evaluation import TAIL, UNDEFINED, Estimate
from skimbal._utils.metrics import effective_sample_size, ratio


@dataclass(frozen=True)
class Statistic:
    """A metric, which is NaN if it is undefined, and each row's influence on it.

    In the methods, `groups` numbers each row's group from zero, as `Groups.ids` does.
    """

    value: float
    influence: np.ndarray  # includes the row's weight, and sums to zero

    @classmethod
    def undefined(cls, n_rows: int) -> Self:
        """Return the metric of rows that lack what it needs."""
        return cls(np.nan, np.zeros(n_rows))

    def __sub__(self, other: Self) -> Self:
        """Subtract a metric of the same rows."""
        return type(self)(self.value - other.value, self.influence - other.influence)

    def standard_error(self, groups: np.ndarray | None = None) -> float:
        """Return the cluster-robust standard error, which is NaN for a single group."""
        if (n := len(sums := self._by_group(groups))) < 2 or np.isnan(self.value):
            return np.nan
        return float(np.sqrt(sums @ sums * n / (n - 1)))

    def interval(
        self, groups: np.ndarray | None = None, corrections: ArrayLike = ()
    ) -> Estimate:
        """Return the value with a symmetric 95% interval, as suits a difference.

        The degrees of freedom are Satterthwaite's, so it is wider where a few groups,
        such as those of a rare class, make up most of the variance. `corrections` add
        to the variance as the influences of further groups would.
        """
        sums = self._by_group(groups)
        margin = np.hypot(self.standard_error(groups), np.linalg.norm(corrections))
        if margin > 0:
            squares = (np.append(sums, corrections) / margin) ** 2
            freedom = 2 * squares.sum() ** 2 / (squares @ squares)
            margin *= stdtrit(min(freedom, len(sums) - 1), 1 - TAIL)
        return Estimate(self.value, self.value - margin, self.value + margin)

    def _by_group(self, groups: np.ndarray | None) -> np.ndarray:
        if groups is None:
            return self.influence
        return np.bincount(groups, self.influence)[np.bincount(groups) > 0]


def mean(values: np.ndarray, weights: np.ndarray) -> Statistic:
    """Return a weighted mean."""
    if not (total := weights.sum()):
        return Statistic.undefined(len(values))
    value = float(weights @ values / total)
    return Statistic(value, weights * (values - value) / total)


def brier(
    is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> Statistic:
    """Return `brier_score_loss`."""
    return mean((probabilities.astype(np.float64) - is_positive) ** 2, weights)


def roc_auc(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Statistic:
    """Return `roc_auc_score`, which needs both classes."""
    if not (weights[is_positive].any() and weights[~is_positive].any()):
        return Statistic.undefined(len(scores))
    curve, points = _curve(is_positive, scores, weights)
    # The share of the other class that a row is rightly ranked against; a tie is half.
    placements = np.where(
        is_positive,
        1 - (curve.fpr[points - 1] + curve.fpr[points]) / 2,
        (curve.recall[points - 1] + curve.recall[points]) / 2,
    )
    shares = weights / np.where(is_positive, curve.n_positives, curve.n_negatives)
    value = curve.roc_auc
    return Statistic(value, shares * (placements - value))


def average_precision(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Statistic:
    """Return `average_precision_score`, which needs a positive."""
    if not weights[is_positive].any():
        return Statistic.undefined(len(scores))
    curve, points = _curve(is_positive, scores, weights)
    precision, steps = curve.precision, np.diff(curve.recall, prepend=0)
    value = float(steps @ precision)
    # A row moves the precision at each point that flags it, and a positive is a step.
    slopes = ratio(steps, curve.alerts)
    of_negative = -_sum_onwards(slopes * precision)
    of_positive = (
        of_negative + _sum_onwards(slopes) + (precision - value) / curve.n_positives
    )
    derivatives = np.where(is_positive, of_positive[points], of_negative[points])
    return Statistic(value, weights * derivatives)


def estimate_roc_auc(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> Estimate:
    """Return ROC AUC with its 95% interval."""
    found = roc_auc(is_positive, scores, weights)
    if np.isnan(value := found.value):
        return UNDEFINED
    # A row that scores like the other class is wrongly ranked against half of that.
    size = min(_n_groups(weights * own, groups) for own in (is_positive, ~is_positive))
    share = 0.5 / (size + 1)
    return _beta_interval(found, groups, share * value, share * (1 - value))


def estimate_average_precision(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> Estimate:
    """Return average precision with its 95% interval."""
    found = average_precision(is_positive, scores, weights)
    if np.isnan(value := found.value):
        return UNDEFINED
    share = 1 / (_n_groups(weights * is_positive, groups) + 1)
    # A negative that scores like a positive lowers the precision at all points below.
    # That matters most in a case-control sample, where it stands for many rows.
    curve = Curve.from_scores(is_positive, scores, weights)
    weight = curve.n_negatives / _n_groups(weights * ~is_positive, groups)
    losses = curve.precision - ratio(curve.tp, curve.alerts + weight)
    of_negative = np.diff(curve.recall, prepend=0) @ (curve.recall * losses)
    fall = max(share * value, of_negative)
    return _beta_interval(found, groups, fall, share * (1 - value))


def _beta_interval(
    found: Statistic, groups: np.ndarray, fall: float, rise: float
) -> Estimate:
    """Bound a metric in [0, 1], which one more row could lower or raise so much."""
    value, error = min(found.value, 1), found.standard_error(groups)
    low = _lower_limit(value - fall, error**2 + fall**2)
    return Estimate(value, low, 1 - _lower_limit(1 - value - rise, error**2 + rise**2))


def _lower_limit(mean: float, variance: float) -> float:
    """Return that of the beta distribution with these moments, or 0 if none has."""
    if not 0 < variance < mean * (1 - mean):
        return 0
    size = mean * (1 - mean) / variance - 1
    return min(betaincinv(mean * size, (1 - mean) * size, TAIL), mean)


def _n_groups(weights: np.ndarray, groups: np.ndarray) -> float:
    """Return the effective number of groups, taking none as one."""
    return effective_sample_size(np.bincount(groups, weights)) if weights.any() else 1


def _curve(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[Curve, np.ndarray]:
    """Return the curve of the scores' ranks, and the first point to flag each row."""
    points = np.unique(-scores, return_inverse=True)[1] + 1
    tp, fp = (
        np.bincount(points, weights * own).cumsum()
        for own in (is_positive, ~is_positive)
    )
    return Curve(-np.arange(len(tp)), tp, fp), points


def _sum_onwards(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum()[::-1]
