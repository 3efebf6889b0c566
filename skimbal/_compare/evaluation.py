"""Fitting one strategy on one split, and evaluating it on the test rows.

A strategy is evaluated both as it comes and tuned. A tuner's last fit is usually the
strategy as it comes, so the two share that model and its ranking metrics.
"""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skimbal._columns.base import held_out_rows
from skimbal._threshold.costs import CostColumns
from skimbal._threshold.evaluation import Outcomes, Proportion
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import OutOfReach
from skimbal._threshold.objectives import ScorerInput
from skimbal._threshold.routing import groups_for
from skimbal._threshold.scores import HeldOut, by_sorted_class, response_method_of
from skimbal._utils.arrays import take
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import ALL_CLASS_METRICS, POSITIVE_CLASS_METRICS, Confusion
from skimbal._utils.out_of_fold import OutOfFold, ScoresOutOfFold
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Fit:
    """A fitted strategy."""

    strategy: str
    ranker: BaseEstimator | None  # the model that scores the rows
    predictor: BaseEstimator | None  # None if no threshold meets the limits
    seconds: float


@dataclass(frozen=True)
class TrainingRows:
    """One split's training rows."""

    X: Any
    y: np.ndarray
    groups: ArrayLike | None

    def fit(self, strategy: str, model: BaseEstimator) -> Fit:
        """Fit a copy of a model as it comes."""
        model = clone(model)
        return self._timed(strategy, model, **groups_for(model, self.groups))

    def fit_and_tune(
        self, strategy: str, model: BaseEstimator, tuner: ThresholdTuner
    ) -> list[Fit]:
        """Fit a model both as it comes and inside a copy of the tuner."""
        name = f"{strategy}, tuned"
        tuner = clone(tuner).set_params(estimator=_Timed([("model", clone(model))]))
        tuned = self._timed(name, tuner, groups=self.groups)
        if tuned.predictor is None:
            plain = self.fit(strategy, model)
            return [plain, Fit(name, plain.ranker, None, tuned.seconds)]
        inner = tuner.estimator_
        if tuner.confidence is None:  # its last fit is the strategy as it comes
            plain = Fit(strategy, inner, inner, inner.fit_time_)
        else:  # it kept a model that trained on only some of the rows
            plain = self.fit(strategy, model)
        return [plain, Fit(name, inner, tuner, tuned.seconds)]

    def _timed(self, strategy: str, model: BaseEstimator, **metadata: object) -> Fit:
        start = perf_counter()
        try:
            model.fit(self.X, self.y, **metadata)
        except OutOfReach:
            return Fit(strategy, None, None, perf_counter() - start)
        return Fit(strategy, model, model, perf_counter() - start)


class _Timed(Pipeline):
    """A pipeline of one model, which notes how long its fit took within a tuner."""

    def fit(self, X: Any, y: ArrayLike | None = None, **params: object) -> Self:
        start = perf_counter()
        super().fit(X, y, **params)
        self.fit_time_ = perf_counter() - start
        return self

    def _fit_out_of_fold(
        self, X: object, y: np.ndarray, **params: object
    ) -> OutOfFold | None:
        """Delegate to the model, if it `ScoresOutOfFold`."""
        ((step, model),) = self.steps
        if not isinstance(model, ScoresOutOfFold):
            return None
        own = {name.removeprefix(f"{step}__"): value for name, value in params.items()}
        start = perf_counter()
        held_out = model._fit_out_of_fold(X, y, **own)
        self.fit_time_ = perf_counter() - start
        return held_out


@dataclass(frozen=True)
class FoldResult:
    """How a strategy, as it comes or tuned, did on one split. NaN is not measured."""

    strategy: str = ""
    average_precision: float = np.nan
    roc_auc: float = np.nan
    f1: float = np.nan
    precision: float = np.nan
    recall: float = np.nan
    g_mean: float = np.nan
    brier: float = np.nan
    fit_time: float = np.nan
    # The rest are set only if there is a goal, and the strategy has a rule for it.
    objective: float = np.nan
    rates: tuple[Proportion, ...] | None = None  # the rate that each limit is on
    is_tuned_to_limits: bool = False  # with no safety margin from `confidence`


@dataclass(frozen=True)
class Evaluator:
    """All the rows that a split may test on, and any goal to evaluate there."""

    goal: Goal | None
    X: Any
    rows: HeldOut  # the labels, groups and costs of X; its scores are not read

    @classmethod
    def from_data(
        cls,
        goal: Goal | None,
        X: Any,
        labels: Labels,
        positive: int | None,
        groups: Groups,
    ) -> Self:
        """Read any costs that X holds, so that a bad one fails before the first fit."""
        rows = replace(
            HeldOut.from_scores(labels, labels.codes, positive), groups=groups
        )
        if goal is not None:
            columns = CostColumns().read(X, goal.cost_columns)
            rows = replace(rows, costs=goal.row_costs(columns))
        return cls(goal, X, rows)

    @held_out_rows()
    def evaluate(self, fits: list[Fit], test: np.ndarray) -> list[FoldResult]:
        """Evaluate each fit on the rows `test`."""
        X, rows = take(self.X, test), self.rows[test]
        rankers = {id(fit.ranker): fit.ranker for fit in fits}  # most are shared
        ranked = {key: _ranking_metrics(r, X, rows) for key, r in rankers.items()}
        results = []
        for fit in fits:
            result = ranked[id(fit.ranker)]
            if fit.predictor is not None:
                y_pred = fit.predictor.predict(X)
                predicted = Labels.read(y_pred, None, rows.labels.classes).codes
                result = _add_label_metrics(result, rows, predicted)
                result = self._add_goal(result, fit.predictor, X, rows, predicted)
            results.append(replace(result, strategy=fit.strategy, fit_time=fit.seconds))
        return results

    def _add_goal(
        self,
        result: FoldResult,
        model: BaseEstimator,
        X: Any,
        rows: HeldOut,
        predicted: np.ndarray,
    ) -> FoldResult:
        if (goal := self.goal) is None:
            return result
        outcomes = Outcomes.from_predictions(goal, rows, predicted)
        own = model._fitted.goal.limits if isinstance(model, ThresholdTuner) else None
        return replace(
            result,
            objective=goal.objective(ScorerInput(X)).score(rows, predicted),
            rates=tuple(
                outcomes.proportion(limit.rate, goal.flagged)
                for limit in goal.limits.each
            ),
            is_tuned_to_limits=own == goal.limits and goal.confidence is None,
        )


def _ranking_metrics(model: BaseEstimator | None, X: Any, rows: HeldOut) -> FoldResult:
    """Compute the metrics that no threshold changes."""
    if model is None:
        return FoldResult()
    method = response_method_of(model)
    truth = rows.labels.y[:, np.newaxis] == rows.labels.classes
    scores = by_sorted_class(model, getattr(model, method)(X))
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    if rows.positive is not None:
        truth, scores = truth[:, [rows.positive]], scores[:, [rows.positive]]
    squared_errors = np.square(scores - truth).sum(axis=1)
    return FoldResult(
        average_precision=metrics.average_precision_score(truth, scores),
        roc_auc=metrics.roc_auc_score(truth, scores),
        brier=squared_errors.mean() if method == "predict_proba" else np.nan,
    )


def _add_label_metrics(
    result: FoldResult, rows: HeldOut, predicted: np.ndarray
) -> FoldResult:
    """Add the metrics of the positive class or, if there is none, macro averages."""
    matrix = metrics.confusion_matrix(rows.labels.codes, predicted)
    counts = Confusion(matrix[..., np.newaxis])

    def metric(name: str) -> float:
        if rows.positive is None:
            return ALL_CLASS_METRICS[f"{name}_macro"](counts).item()
        return POSITIVE_CLASS_METRICS[name](counts, rows.positive).item()

    return replace(
        result,
        f1=metric("f1"),
        precision=metric("precision"),
        recall=metric("recall"),
        g_mean=ALL_CLASS_METRICS["g_mean"](counts).item(),
    )
