"""Fitting and scoring one strategy on one split."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skimbal._core.arrays import take
from skimbal._core.labels import Labels
from skimbal._core.metrics import ALL_CLASS_METRICS, POSITIVE_CLASS_METRICS, Confusion
from skimbal._core.scores import by_sorted_class, response_method_of
from skimbal._core.splits import Split
from skimbal._threshold.routing import groups_for
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Trial:
    """How a strategy, as it comes or tuned, did on one split."""

    strategy: str
    average_precision: float
    roc_auc: float
    f1: float
    precision: float
    recall: float
    g_mean: float
    brier: float
    fit_time: float


@dataclass(frozen=True)
class _Fit:
    strategy: str
    model: BaseEstimator
    seconds: float


@dataclass(frozen=True)
class _Ranking:
    average_precision: float
    roc_auc: float
    brier: float


class _Timed(Pipeline):
    """A pipeline that notes how long its fit took, even from within a tuner."""

    def fit(self, X: Any, y: ArrayLike | None = None, **params: object) -> Self:
        start = perf_counter()
        super().fit(X, y, **params)
        self.fit_time_ = perf_counter() - start
        return self


@dataclass(frozen=True)
class Task:
    """What all the strategies and splits share."""

    X: Any
    labels: Labels
    groups: ArrayLike | None
    positive: int | None
    tuner: ThresholdTuner | None  # to be given each strategy as its estimator

    def run(self, strategy: str, model: BaseEstimator, split: Split) -> list[Trial]:
        """Try a strategy as it comes and, if there is a tuner, tuned."""
        fits = self._fits(strategy, clone(model), split.train)
        X, y = take(self.X, split.test), self.labels[split.test].y
        ranking = self._ranking(fits[0].model, X, y)
        return [self._trial(fit, ranking, X, y) for fit in fits]

    def _fits(
        self, strategy: str, model: BaseEstimator, rows: np.ndarray
    ) -> list[_Fit]:
        X, y, groups = take(self.X, rows), self.labels[rows].y, take(self.groups, rows)
        if self.tuner is None or isinstance(model, ThresholdTuner):
            return [_timed_fit(strategy, model, X, y, **groups_for(model, groups))]
        tuner = clone(self.tuner).set_params(estimator=_Timed([("model", model)]))
        tuned = _timed_fit(f"{strategy}, tuned", tuner, X, y, groups=groups)
        # The tuner's last fit is the strategy as it comes, which so needs no other.
        return [_Fit(strategy, tuner.estimator_, tuner.estimator_.fit_time_), tuned]

    def _ranking(self, model: BaseEstimator, X: Any, y: np.ndarray) -> _Ranking:
        method = response_method_of(model)
        truth = y[:, np.newaxis] == self.labels.classes
        scores = by_sorted_class(model, getattr(model, method)(X))
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        if self.positive is not None:
            truth, scores = truth[:, [self.positive]], scores[:, [self.positive]]
        squared_errors = np.square(scores - truth).sum(axis=1)
        return _Ranking(
            average_precision=metrics.average_precision_score(truth, scores),
            roc_auc=metrics.roc_auc_score(truth, scores),
            brier=squared_errors.mean() if method == "predict_proba" else np.nan,
        )

    def _trial(self, fit: _Fit, ranking: _Ranking, X: Any, y: np.ndarray) -> Trial:
        matrix = metrics.confusion_matrix(y, fit.model.predict(X))
        counts = Confusion(matrix[..., np.newaxis])

        def of_positives_or_macro(name: str) -> float:
            if self.positive is None:
                return ALL_CLASS_METRICS[f"{name}_macro"](counts).item()
            return POSITIVE_CLASS_METRICS[name](counts, self.positive).item()

        return Trial(
            fit.strategy,
            average_precision=ranking.average_precision,
            roc_auc=ranking.roc_auc,
            f1=of_positives_or_macro("f1"),
            precision=of_positives_or_macro("precision"),
            recall=of_positives_or_macro("recall"),
            g_mean=ALL_CLASS_METRICS["g_mean"](counts).item(),
            brier=ranking.brier,
            fit_time=fit.seconds,
        )


def _timed_fit(
    strategy: str, model: BaseEstimator, X: Any, y: np.ndarray, **metadata: object
) -> _Fit:
    start = perf_counter()
    model.fit(X, y, **metadata)
    return _Fit(strategy, model, perf_counter() - start)
