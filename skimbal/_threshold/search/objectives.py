"""What a rule is judged by: a metric of its counts, its rows' costs, or a scorer."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UndefinedMetricWarning

from skimbal._threshold.curve import spread
from skimbal._threshold.held_out import HeldOut, RowCosts
from skimbal._utils.arrays import Metadata, take, take_metadata
from skimbal._utils.metrics import Confusion, Counts, Metric

# Gives the class codes that the i-th of a sequence of rules predicts.
Predict = Callable[[int], np.ndarray]

_CALLS_PER_PASS = 50

_is_judging = ContextVar("is_judging", default=False)


@dataclass(frozen=True)
class ScorerInput:
    """What a custom scorer may read beside the labels, for all the rows of X."""

    X: Any = None
    metadata: Metadata = field(default_factory=dict)
    n_rows: int = 0


NO_INPUT = ScorerInput()


@dataclass(frozen=True)
class CountObjective:
    """A named metric or a cost, exact for every rule."""

    metric: Metric
    is_exact_along_curve: ClassVar = True

    def of_rule(self, held_out: HeldOut, predicted: np.ndarray) -> float:
        """Judge one rule by the class codes that it predicts."""
        labels, n = held_out.labels, len(held_out.labels.classes)
        counts = np.bincount(labels.codes * n + predicted, labels.weights, n * n)
        return float(self.metric(Confusion(counts.reshape(n, n, 1)))[0])

    def of_rules(
        self, held_out: HeldOut, counts: Counts, predict: Predict
    ) -> np.ndarray:
        """Judge a sequence of rules."""
        return self.metric(counts)


@dataclass(frozen=True)
class RowCostObjective:
    """The negated mean cost, where the rows bring their own costs."""

    is_exact_along_curve: ClassVar = True

    def of_rule(self, held_out: HeldOut, predicted: np.ndarray) -> float:
        """Judge one rule by the class codes that it predicts."""
        is_wrong = predicted != held_out.labels.codes
        return 0.0 - float(self._stakes(held_out)[is_wrong].sum())

    def of_rules(
        self, held_out: HeldOut, counts: Counts, predict: Predict
    ) -> np.ndarray:
        """Judge the thresholds of the held-out curve."""
        stakes, n_points = self._stakes(held_out), len(held_out.curve)
        is_positive = held_out.labels.codes == held_out.positive
        # Each row is flagged from this point on.
        first = 1 + np.searchsorted(-held_out.curve.threshold[1:], -held_out.scores)
        of_alarms = np.bincount(first, stakes * ~is_positive, n_points + 1).cumsum()
        of_misses = np.bincount(first, stakes * is_positive, n_points + 1)
        return 0.0 - of_alarms[:-1] - of_misses[::-1].cumsum()[::-1][1:]

    def _stakes(self, held_out: HeldOut) -> np.ndarray:
        """Return what an error on each row adds to the mean cost."""
        labels, costs = held_out.labels, cast(RowCosts, held_out.costs)
        of_error = np.where(labels.codes == held_out.positive, costs.fn, costs.fp)
        return of_error * labels.row_weights / labels.totals.sum()


@dataclass(frozen=True)
class ScorerObjective:
    """A scikit-learn scorer, which may read X and metadata as well as the labels."""

    scorer: Callable[..., float]
    given: ScorerInput
    takes_weights: bool
    is_exact_along_curve: ClassVar = False

    def of_rule(self, held_out: HeldOut, predicted: np.ndarray) -> float:
        """Judge one rule by the class codes that it predicts."""
        return self._judge(held_out)(predicted)

    def of_rules(
        self, held_out: HeldOut, counts: Counts, predict: Predict
    ) -> np.ndarray:
        """Judge a spread of the rules and more near the best; interpolate the rest."""
        judge, n_rules = self._judge(held_out), len(counts)
        coarse = spread(n_rules, _CALLS_PER_PASS)
        known = {rule: judge(predict(rule)) for rule in coarse}
        best = max(known, key=known.__getitem__)
        start = coarse[coarse < best].max(initial=0)
        stop = coarse[coarse > best].min(initial=n_rules - 1)
        fine = np.linspace(start, stop, _CALLS_PER_PASS).round().astype(int)
        known |= {rule: judge(predict(rule)) for rule in np.setdiff1d(fine, coarse)}

        rules, values = np.array(sorted(known.items())).T
        if not np.isfinite(values.max()):
            raise ValueError(
                f"The best value of scoring={self.scorer!r} is {values.max()}. Make it "
                "return a finite number."
            )
        values = np.maximum(values, values[np.isfinite(values)].min())
        return np.interp(np.arange(n_rules), rules, values)

    def _judge(self, held_out: HeldOut) -> Callable[[np.ndarray], float]:
        labels, rows = held_out.labels, held_out.rows
        X, y = take(self.given.X, rows), labels.y
        metadata = take_metadata(self.given.metadata, rows, self.given.n_rows)
        if labels.weights is not None and self.takes_weights:
            metadata.setdefault("sample_weight", labels.weights)

        def judge(predicted: np.ndarray) -> float:
            # Rules that never predict some class are among the candidates.
            with _undefined_metrics_ignored():
                value = self.scorer(
                    _Decided(labels.classes, predicted), X, y, **metadata
                )
            return -np.inf if np.isnan(value) else float(value)

        return judge


class _WhileJudging(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_judging.get() and issubclass(category, UndefinedMetricWarning)


class _UndefinedWhileJudging(Warning, metaclass=_WhileJudging):
    """Matches `UndefinedMetricWarning`, but only in a thread that is judging a rule."""


@contextmanager
def _undefined_metrics_ignored() -> Iterator[None]:
    """Ignore `UndefinedMetricWarning` in this thread alone.

    All threads share the filters, so `catch_warnings` would silence the others, and put
    back a list that they have since changed. This adds one filter, and takes it out.
    """
    if getattr(sys.flags, "context_aware_warnings", False):  # they are not shared
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            yield
        return
    entry = ("ignore", None, _UndefinedWhileJudging, None, 0)
    filters = cast(list[object], warnings.filters)
    token = _is_judging.set(True)
    filters.insert(0, entry)
    try:
        yield
    finally:
        _is_judging.reset(token)
        with suppress(ValueError):  # the scorer may have reset the filters
            filters.remove(entry)


class _Decided(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier, to hand one rule's labels to a scorer."""

    def __init__(self, classes: np.ndarray, codes: np.ndarray) -> None:
        self.classes_ = self.classes = classes
        self.codes = codes

    def predict(self, X: object) -> np.ndarray:
        return self.classes.take(self.codes)

    def predict_proba(self, X: object) -> np.ndarray:
        raise ValueError(
            "scoring judges the ranking or the probabilities, which no threshold "
            "changes. Use a metric of labels, such as 'f1' or 'balanced_accuracy'."
        )

    decision_function = predict_proba


Objective = CountObjective | RowCostObjective | ScorerObjective
