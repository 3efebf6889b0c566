"""Fitting and scoring one strategy on one split."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.base import BaseEstimator

from skimbal._columns.containers import FrameOrMatrix
from skimbal._compare.fits import Fit, TrainingRows
from skimbal._compare.judge import Attainment, Judge
from skimbal._threshold.scores import by_sorted_class, response_method_of
from skimbal._utils.arrays import take
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import ALL_CLASS_METRICS, POSITIVE_CLASS_METRICS, Confusion
from skimbal._utils.splits import Split
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Trial:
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
    attainment: Attainment | None = None  # if there is a goal, and a rule for it

    @property
    def objective(self) -> float:
        return np.nan if self.attainment is None else self.attainment.objective


@dataclass(frozen=True)
class Task:
    """What all the strategies and splits share."""

    X: FrameOrMatrix
    labels: Labels
    groups: ArrayLike | None
    positive: int | None
    tuner: ThresholdTuner | None  # to be given each strategy as its estimator
    judge: Judge | None

    def run(self, strategy: str, model: BaseEstimator, split: Split) -> list[Trial]:
        """Try a strategy as it comes and, if there is a tuner, tuned."""
        train, test = split.train, split.test
        rows = TrainingRows(
            take(self.X, train), self.labels[train].y, take(self.groups, train)
        )
        if self.tuner is None or isinstance(model, ThresholdTuner):
            fits = [rows.fit(strategy, model)]
        else:
            fits = rows.fit_and_tune(strategy, model, self.tuner)
        X = take(self.X, test)
        scorers = {id(fit.scorer): fit.scorer for fit in fits}  # most are shared
        ranked = {key: self._ranking(own, X, test) for key, own in scorers.items()}
        return [self._trial(fit, ranked[id(fit.scorer)], X, test) for fit in fits]

    def _ranking(
        self, model: BaseEstimator | None, X: FrameOrMatrix, test: np.ndarray
    ) -> Trial:
        """Measure what no threshold changes."""
        if model is None:
            return Trial()
        method = response_method_of(model)
        truth = self.labels[test].y[:, np.newaxis] == self.labels.classes
        scores = by_sorted_class(model, getattr(model, method)(X))
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        if self.positive is not None:
            truth, scores = truth[:, [self.positive]], scores[:, [self.positive]]
        squared_errors = np.square(scores - truth).sum(axis=1)
        return Trial(
            average_precision=metrics.average_precision_score(truth, scores),
            roc_auc=metrics.roc_auc_score(truth, scores),
            brier=squared_errors.mean() if method == "predict_proba" else np.nan,
        )

    def _trial(
        self, fit: Fit, ranking: Trial, X: FrameOrMatrix, test: np.ndarray
    ) -> Trial:
        trial = replace(ranking, strategy=fit.strategy, fit_time=fit.seconds)
        if fit.decider is None:
            return trial
        predicted = Labels.read(fit.decider.predict(X), None, self.labels.classes).codes
        matrix = metrics.confusion_matrix(self.labels.codes[test], predicted)
        counts = Confusion(matrix[..., np.newaxis])

        def of_positives_or_macro(name: str) -> float:
            if self.positive is None:
                return ALL_CLASS_METRICS[f"{name}_macro"](counts).item()
            return POSITIVE_CLASS_METRICS[name](counts, self.positive).item()

        if self.judge is not None:
            attainment = self.judge.measure(fit.decider, test, predicted)
            trial = replace(trial, attainment=attainment)
        return replace(
            trial,
            f1=of_positives_or_macro("f1"),
            precision=of_positives_or_macro("precision"),
            recall=of_positives_or_macro("recall"),
            g_mean=ALL_CLASS_METRICS["g_mean"](counts).item(),
        )
