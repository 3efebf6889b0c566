"""Fitting one strategy on one split, and evaluating it on the test rows.

A strategy is evaluated both as it comes and tuned. A tuner's last fit is usually the
strategy as it comes, so the two share that model and its ranking metrics.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skimbal._columns.base import held_out_rows
from skimbal._compare.frozen import tuners_within
from skimbal._compare.metrics import Scores, confusion_matrix, label_metrics
from skimbal._groups.related import LabelledRows
from skimbal._threshold.costs import CostColumns
from skimbal._threshold.evaluation import Outcomes, Proportion
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import OutOfReach
from skimbal._threshold.objectives import ScorerInput
from skimbal._threshold.routing import Routes
from skimbal._threshold.scores import HeldOut
from skimbal._utils.arrays import Metadata, take
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import Confusion
from skimbal._utils.out_of_fold import OutOfFold, ScoresOutOfFold
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Fit:
    """A fitted strategy."""

    strategy: str
    ranker: BaseEstimator | None  # the model that scores the rows
    predictor: BaseEstimator | None  # None if no threshold meets the limits
    seconds: float


class TrainingRows(LabelledRows):
    """Rows to train on: all of them, or those of one split."""

    def metadata(self, model: BaseEstimator) -> Metadata:
        """Return the arguments that take the weights and the groups to a model."""
        routes = Routes(ThresholdTuner(model), model, "auto")
        return routes.in_fit(self.labels.weights, self.groups, {}).estimator

    def fit(self, strategy: str, model: BaseEstimator) -> Fit:
        """Fit a copy of a model as it comes."""
        return self._timed(strategy, clone(model))

    def fit_and_tune(
        self, strategy: str, model: BaseEstimator, tuner: ThresholdTuner
    ) -> list[Fit]:
        """Fit a model both as it comes and inside a copy of the tuner."""
        name = f"{strategy}, tuned"
        tuner = clone(tuner).set_params(estimator=_Timed([("model", clone(model))]))
        tuned = self._timed(name, tuner)
        if tuned.predictor is None:
            plain = self.fit(strategy, model)
            return [plain, Fit(name, plain.ranker, None, tuned.seconds)]
        inner = tuner.estimator_
        if tuner.confidence is None:  # its last fit is the strategy as it comes
            plain = Fit(strategy, inner, inner, inner.fit_time_)
        else:  # it kept a model that trained on only some of the rows
            plain = self.fit(strategy, model)
        return [plain, Fit(name, inner, tuner, tuned.seconds)]

    def _timed(self, strategy: str, model: BaseEstimator) -> Fit:
        metadata, start = self.metadata(model), perf_counter()
        try:
            model.fit(self.X, self.labels.y, **metadata)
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

    rows: HeldOut  # the test rows; its own scores are not read
    strategy: str = ""
    scores: Scores | None = None
    predicted: np.ndarray | None = None  # class codes; None if there is no rule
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
        rows = HeldOut.from_scores(labels, labels.codes, positive)
        rows = replace(rows, rows=np.arange(len(labels)), groups=groups)
        if goal is not None:
            columns = CostColumns().read(X, goal.cost_columns)
            rows = replace(rows, costs=goal.row_costs(columns))
        return cls(goal, X, rows)

    def evaluate(self, fits: list[Fit], test: np.ndarray) -> list[FoldResult]:
        """Evaluate one strategy's fits on the rows `test`."""
        X, rows = take(self.X, test), self.rows[test]
        rankers = {id(fit.ranker): fit.ranker for fit in fits}  # most are shared
        is_frozen = isinstance(fits[0].ranker, FrozenEstimator)
        results = []
        # A frozen model reads the rows as strictly as it would in service.
        with nullcontext() if is_frozen else held_out_rows():
            ranked = {key: _score(model, X, rows) for key, model in rankers.items()}
            for fit in fits:
                result = ranked[id(fit.ranker)]
                if fit.predictor is not None:
                    result = self._add_predictions(result, fit.predictor, X)
                results.append(
                    replace(result, strategy=fit.strategy, fit_time=fit.seconds)
                )
        return results

    def _add_predictions(
        self, result: FoldResult, model: BaseEstimator, X: Any
    ) -> FoldResult:
        """Add the metrics of predicted labels, and those of any goal."""
        rows, y_pred = result.rows, np.ravel(model.predict(X))
        predicted = Labels.read(y_pred, None, rows.labels.classes).codes
        counts = Confusion(confusion_matrix(rows.labels, predicted)[..., np.newaxis])
        values = {n: f(counts).item() for n, f in label_metrics(rows.positive).items()}
        result = replace(result, predicted=predicted, **values)
        if (goal := self.goal) is None:
            return result
        outcomes = Outcomes.from_predictions(goal, rows, predicted)
        own = next((tuner.goal.limits for tuner in tuners_within(model)), None)
        return replace(
            result,
            objective=goal.objective(ScorerInput(self.X)).score(rows, predicted),
            rates=tuple(
                outcomes.proportion(limit.rate, goal.flagged)
                for limit in goal.limits.each
            ),
            is_tuned_to_limits=own == goal.limits and goal.confidence is None,
        )


def _score(model: BaseEstimator | None, X: Any, rows: HeldOut) -> FoldResult:
    """Compute the metrics that no threshold changes."""
    if model is None:
        return FoldResult(rows)
    scores = Scores.from_model(model, X)
    values: dict[str, Any] = {n: s.value for n, s in scores.statistics(rows).items()}
    return FoldResult(rows, scores=scores, **values)
