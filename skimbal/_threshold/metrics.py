"""The numbers of a report: every metric of some rows, with its 95% interval.

`ScoredRows` holds the rows. The `Metrics` that are taken from them hold none.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skimbal._threshold.evaluation import UNDEFINED, Estimate, Outcomes, Proportion
from skimbal._threshold.goal import Goal
from skimbal._threshold.ranking import estimate_average_precision, estimate_roc_auc
from skimbal._threshold.segments import Segments
from skimbal._utils.arrays import Label, take

_RATES = ("alert_rate", "recall", "precision", "fpr", "specificity", "npv")


@dataclass(frozen=True)
class ScoredRows:
    """A rule's outcomes, with the estimator's outputs for each class to report on."""

    outcomes: Outcomes
    scores: np.ndarray  # a column for the positive class or, if none is, for each class
    probabilities: np.ndarray | None  # likewise, if there are any

    def __getitem__(self, rows: np.ndarray) -> Self:
        probabilities = take(self.probabilities, rows)
        return type(self)(self.outcomes[rows], self.scores[rows], probabilities)


@dataclass(frozen=True)
class Rate:
    """A weighted proportion, and the numbers of rows behind it."""

    proportion: Proportion
    n_hits: int
    n_rows: int
    n_independent: int  # the same, taking a group or a row's duplicates as one

    @classmethod
    def from_outcomes(cls, outcomes: Outcomes, rate: str, code: int) -> Self:
        hits, among = outcomes.terms(rate, code)
        return cls(
            outcomes.proportion(rate, code),
            outcomes.count(hits),
            outcomes.count(among),
            outcomes.count_independent(among),
        )


@dataclass(frozen=True)
class ClassMetrics:
    """The metrics of one class against the rest, by name."""

    label: Label
    counts: Mapping[str, int]
    rates: Mapping[str, Rate]
    others: Mapping[str, Estimate] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, rows: ScoredRows, code: int, column: int) -> Self:
        """Measure the class `code`, whose outputs are in the given column."""
        outcomes, labels = rows.outcomes, rows.outcomes.labels
        is_positive = labels.codes == code
        counts = {
            "n_rows": outcomes.count(),
            "n_positives": outcomes.count(is_positive),
        }
        rates = {
            name: Rate.from_outcomes(outcomes, name, code)
            for name in (*_RATES, "prevalence")
        }
        jaccard = outcomes.proportion("jaccard", code).estimate
        scores, weights = rows.scores[:, column], labels.row_weights
        ranked = is_positive, scores, weights, outcomes.group_ids
        brier = mean_probability = UNDEFINED
        if rows.probabilities is not None:
            binary, p = outcomes.against_rest(code), rows.probabilities[:, [column]]
            brier = _mean_up_to_one(binary, (p - [0, 1]) ** 2)
            mean_probability = _mean_up_to_one(binary, p.repeat(2, axis=1))
        others = {
            "f1": jaccard.transformed(lambda j: 2 * j / (1 + j)),
            "average_precision": estimate_average_precision(*ranked),
            "roc_auc": estimate_roc_auc(*ranked),
            "brier": brier,
            "mean_probability": mean_probability,
        }
        return cls(labels.classes.tolist()[code], counts, rates, others)

    def __getitem__(self, name: str) -> Estimate:
        """Return a metric. A count is exact, so it is both ends of its interval."""
        if name in self.counts:
            return Estimate(*[self.counts[name]] * 3)
        if name in self.rates:
            return self.rates[name].proportion.estimate
        return self.others[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self.counts, *self.rates, *self.others])


@dataclass(frozen=True)
class Metrics:
    """The metrics of all the rows, or of one segment."""

    classes: tuple[ClassMetrics, ...]  # only the positive class, if there are two
    cost: Estimate | None = None  # None if the goal has no costs
    segment: object = None

    @classmethod
    def from_rows(cls, rows: ScoredRows, goal: Goal) -> Self:
        codes = range(len(goal.classes)) if goal.positive is None else [goal.positive]
        classes = (ClassMetrics.from_rows(rows, c, i) for i, c in enumerate(codes))
        return cls(tuple(classes), rows.outcomes.cost())

    @classmethod
    def from_unlabelled(cls, outcomes: Outcomes, goal: Goal) -> Self:
        """Measure only what needs no labels."""
        counts = {"n_rows": outcomes.count()}
        rates = {"alert_rate": Rate.from_outcomes(outcomes, "alert_rate", goal.flagged)}
        label = goal.classes.tolist()[goal.flagged]
        return cls((ClassMetrics(label, counts, rates),))

    @property
    def is_multiclass(self) -> bool:
        return len(self.classes) > 1

    def __iter__(self) -> Iterator[tuple[Label | None, str, Estimate]]:
        """Yield each metric's class, name and estimate. The cost is of no one class."""
        for metrics in self.classes:
            yield from ((metrics.label, name, metrics[name]) for name in metrics)
        if self.cost is not None:
            yield None, "cost", self.cost


def by_segment(rows: ScoredRows, goal: Goal, segments: Segments) -> tuple[Metrics, ...]:
    """Measure each segment that has a row of some weight."""
    weights = rows.outcomes.labels.row_weights
    return tuple(
        replace(Metrics.from_rows(rows[own], goal), segment=value)
        for value, own in segments
        if weights[own].any()
    )


def _mean_up_to_one(outcomes: Outcomes, by_class: np.ndarray) -> Estimate:
    return outcomes.mean(by_class.astype(np.float64)).transformed(lambda x: min(x, 1))
