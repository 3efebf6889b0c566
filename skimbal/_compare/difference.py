"""Paired differences between two strategies, with 95% confidence intervals.

A difference is the mean of the folds' differences. Its variance comes from the rows'
influence values, summed by group over all the folds, so a row that several folds test
on counts once. Two corrections are added, as the influences of further groups:

- Rows on which two rules disagree can be so few that the sample understates them. So
  each class gets one more in each direction, as in Bonett and Price's interval.
- Training is random too. If the folds' differences vary more than their test rows
  explain, the excess is added, as in a random-effects model.

References
----------
Bayle, Bayle, Janson and Mackey (2020), "Cross-validation confidence intervals for test
error".

Bonett and Price (2012), "Adjusted Wald confidence interval for a difference of binomial
proportions based on paired data".
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from skimbal._compare.evaluation import FoldResult
from skimbal._compare.metrics import HEADINGS, confusion_matrix, label_metrics
from skimbal._threshold import ranking
from skimbal._threshold.costs import RowCosts
from skimbal._threshold.evaluation import UNDEFINED, Estimate
from skimbal._threshold.goal import Goal
from skimbal._threshold.objectives import CountObjective
from skimbal._threshold.ranking import Statistic
from skimbal._threshold.scores import HeldOut
from skimbal._utils.display import Displayable, TextTable, format_amount
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import Confusion, Metric, size_weighted_mean

_HEADINGS = HEADINGS | {
    "objective": "Objective",
    "cost": "Cost a row",
    "fpr": "False-positive rate",
    "alert_rate": "Alert rate",
}
# The largest difference that a metric can have, where that is not 1.
_LARGEST = {"brier": 2, "objective": np.inf}
_STEP = 1e-4  # of a numerical derivative, as a share of a row's weight


@dataclass(frozen=True, repr=False, eq=False)
class Difference(Displayable):
    """One strategy's metrics minus another's, on the same rows, with 95% intervals.

    ``to_frame()`` has a row for each metric, and the columns "segment", "metric",
    "value", "low" and "high", as a tuner's report has. The segment is always null,
    which stands for all the rows.

    Parameters
    ----------
    a : str
        The first strategy's name.
    b : str
        The name of the one that is subtracted.
    estimates : dict
        By metric, the ``value`` of the difference, and the ``low`` and ``high`` ends of
        its interval. They are NaN where either strategy lacks the metric.
    notes : tuple of str, default=()
        What to bear in mind, as printed below the table.
    """

    a: str
    b: str
    estimates: dict[str, Estimate]
    notes: tuple[str, ...] = ()

    def _parts(self) -> list[str | TextTable]:
        headings = ["Metric", "Difference", "95% interval", "Verdict"]
        rows = [
            [_HEADINGS[metric], *self._cells(found)]
            for metric, found in self.estimates.items()
            # Beside a cost, the objective is only its negation.
            if metric != "objective" or "cost" not in self.estimates
        ]
        caption = f"{self.a!r} minus {self.b!r}, on the same rows"
        return [caption, TextTable(headings, rows), *self.notes]

    @staticmethod
    def _cells(found: Estimate) -> list[str]:
        if np.isnan(found.value):
            return ["-", "-", "-"]
        if np.isnan(found.low) or found.low == found.high:
            return [format_amount(found.value), "-", "-"]
        direction = "higher" if found.value > 0 else "lower"
        return [
            format_amount(found.value),
            f"{format_amount(found.low)} to {format_amount(found.high)}",
            "within chance" if found.low <= 0 <= found.high else direction,
        ]

    def _frame_columns(self) -> dict[str, Sequence[object] | np.ndarray]:
        found = self.estimates.values()
        return {
            "segment": np.full(len(found), None),
            "metric": list(self.estimates),
            "value": [each.value for each in found],
            "low": [each.low for each in found],
            "high": [each.high for each in found],
        }


@dataclass(frozen=True)
class _Measure:
    """A metric, or a difference of two, on the test rows of one fold."""

    statistic: Statistic
    # For each class, how far it would move if one more row's prediction were wrong.
    one_error: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __sub__(self, other: Self) -> Self:
        one_error = np.maximum(self.one_error, other.one_error)
        return type(self)(self.statistic - other.statistic, one_error)


def paired_estimates(
    a: Sequence[FoldResult], b: Sequence[FoldResult], goal: Goal | None
) -> dict[str, Estimate]:
    """Estimate each metric of `a` minus that of `b`, given their results by fold."""
    rows = [fold.rows for fold in a]
    pairs = [(_measure(p, goal), _measure(q, goal)) for p, q in zip(a, b, strict=True)]
    rules_differ = any(
        np.any(p.predicted != q.predicted) for p, q in zip(a, b, strict=True)
    )

    def estimate(metric: str) -> Estimate:
        if not all(metric in first and metric in second for first, second in pairs):
            return UNDEFINED
        folds = [first[metric] - second[metric] for first, second in pairs]
        pooled = _pool(folds, rows, rules_differ=rules_differ)
        most = _LARGEST.get(metric, 1)
        return Estimate(
            pooled.value, *np.clip([pooled.low, pooled.high], -most, most).tolist()
        )

    metrics = [name for name in HEADINGS if name != "fit_time"]
    found = {m: estimate(m) for m in [*metrics, *_rates(rows[0].positive)]}
    if goal is None:
        return found
    # A custom scorer has no influence values, and so has a value but no interval.
    ends = estimate("objective")
    value = np.mean([f.objective for f in a]) - np.mean([f.objective for f in b])
    found = {"objective": Estimate(float(value), ends.low, ends.high)} | found
    if goal.costs is None:
        return found
    return {"cost": Estimate(0 - float(value), 0 - ends.high, 0 - ends.low)} | found


def _pool(
    folds: Sequence[_Measure], rows: Sequence[HeldOut], *, rules_differ: bool
) -> Estimate:
    """Average the folds' differences, and give that mean its interval."""
    n_folds, statistics = len(folds), [fold.statistic for fold in folds]
    groups = list(map(_group_ids, rows))
    values = [statistic.value for statistic in statistics]
    corrections = np.zeros(0)
    if rules_differ:
        one_error = np.mean([fold.one_error for fold in folds], axis=0)
        corrections = np.tile(one_error[one_error > 0], 2)
    if n_folds > 1:
        errors = list(map(Statistic.standard_error, statistics, groups))
        excess = np.var(values, ddof=1) - np.mean(np.nan_to_num(errors) ** 2)
        if excess > 0:
            corrections = np.append(corrections, np.full(n_folds, np.sqrt(excess)))

    influence = np.concatenate([each.influence for each in statistics]) / n_folds
    pooled = Statistic(float(np.mean(values)), influence)
    return pooled.interval(np.concatenate(groups), corrections / n_folds)


def _group_ids(rows: HeldOut) -> np.ndarray:
    return np.asarray(rows.rows if rows.groups.ids is None else rows.groups.ids)


def _measure(fold: FoldResult, goal: Goal | None) -> dict[str, _Measure]:
    """Return the metrics that a strategy has on one fold."""
    rows, predicted, found = fold.rows, fold.predicted, {}
    if fold.scores is not None:
        found = {name: _Measure(s) for name, s in fold.scores.statistics(rows).items()}
    if predicted is None:
        return found
    metrics = label_metrics(rows.positive) | _rates(rows.positive)
    if rows.costs is not None:
        found["objective"] = _negated_row_cost(rows.costs, rows, predicted)
    elif goal and isinstance(objective := goal.objective(), CountObjective):
        metrics["objective"] = objective.metric
    return found | {
        name: _from_counts(metric, rows.labels, predicted)
        for name, metric in metrics.items()
    }


def _rates(positive: int | None) -> dict[str, Metric]:
    """Return the rates of limits that the table lacks, which need two classes."""
    if positive is None:
        return {}
    negative = 1 - positive
    return {
        "fpr": lambda counts: 1 - counts.correct(negative) / counts.actual[negative],
        "alert_rate": lambda counts: counts.predicted(positive) / counts.actual.sum(),
    }


def _from_counts(metric: Metric, labels: Labels, predicted: np.ndarray) -> _Measure:
    """Differentiate a metric of the confusion matrix by each of its cells."""
    matrix, n = confusion_matrix(labels, predicted), len(labels.classes)
    value = metric(Confusion(matrix[..., np.newaxis])).item()

    def with_row(code: int, weight: float) -> np.ndarray:
        """Return the metric with one more row, under each prediction for it."""
        cells = np.repeat(matrix[..., np.newaxis], n, axis=2)
        cells[code] += weight * np.eye(n)
        return metric(Confusion(cells))

    gradient, one_error = np.zeros((n, n)), np.zeros(n)
    for code in np.flatnonzero(labels.sizes).tolist():
        weight = size_weighted_mean(labels.row_weights[labels.codes == code])
        gradient[code] = (with_row(code, _STEP * weight) - value) / (_STEP * weight)
        one_error[code] = np.ptp(with_row(code, weight))
    influence = labels.row_weights * gradient[labels.codes, predicted]
    return _Measure(Statistic(value, influence), one_error)


def _negated_row_cost(
    costs: RowCosts, rows: HeldOut, predicted: np.ndarray
) -> _Measure:
    """Return the objective under example-dependent costs."""
    weights = rows.labels.row_weights
    is_positive = rows.labels.codes == rows.positive
    incurred = costs.incurred(is_positive, predicted == rows.positive)
    stakes = costs.incurred(is_positive, True) - costs.incurred(is_positive, False)
    stakes = np.abs(stakes) * weights / weights.sum()
    one_error = np.array(
        [size_weighted_mean(stakes[own]) for own in (is_positive, ~is_positive)]
    )
    return _Measure(ranking.mean(-incurred, weights), one_error)
