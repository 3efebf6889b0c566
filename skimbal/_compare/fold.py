"""Fitting and scoring one strategy on one fold."""

from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import metrics
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skimbal._threshold.metrics import ALL_CLASS_METRICS, POSITIVE_CLASS_METRICS
from skimbal._threshold.rows import take
from skimbal._threshold.scores import response_method_of
from skimbal._threshold.tuner import ThresholdTuner


class Task(NamedTuple):
    """What all the strategies and folds share."""

    X: Any
    y: np.ndarray
    groups: Any
    positive: int | None
    tuning: dict[str, Any] | None  # The options of the tuner, if there is to be one.


class _Timed(Pipeline):
    """A pipeline that notes how long its fit took, even from within a tuner."""

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        start = perf_counter()
        super().fit(X, y, **params)
        self.fit_time_ = perf_counter() - start
        return self


def score_fold(
    task: Task, name: str, model: Any, train: np.ndarray, test: np.ndarray
) -> dict[str, dict[str, float]]:
    """Return the metrics of a strategy as it comes and, if asked, tuned, by name."""
    X, y, model = take(task.X, train), task.y[train], clone(model)
    groups = take(task.groups, train)
    if isinstance(model, ThresholdTuner):
        fits = {name: _timed_fit(model, X, y, groups=groups)}
    elif task.tuning is None:
        fits = {name: _timed_fit(model, X, y)}
    else:
        tuner = ThresholdTuner(_Timed([("model", model)]), **task.tuning)
        tuned = _timed_fit(tuner, X, y, groups=groups)
        # The tuner's last fit is the strategy as it comes, which so needs no other.
        model = tuner.estimator_
        fits = {name: (model, model.fit_time_), f"{name}, tuned": tuned}

    held_out = take(task.X, test), task.y[test], task.positive
    ranking = _ranking_metrics(model, *held_out)
    return {
        key: ranking | _label_metrics(fitted, *held_out) | {"fit_time": seconds}
        for key, (fitted, seconds) in fits.items()
    }


def _timed_fit(model: Any, X: Any, y: np.ndarray, **params: Any) -> tuple[Any, float]:
    start = perf_counter()
    model.fit(X, y, **params)
    return model, perf_counter() - start


def _ranking_metrics(
    model: Any, X: Any, y: np.ndarray, positive: int | None
) -> dict[str, float]:
    method = response_method_of(model)
    truth, scores = y[:, np.newaxis] == model.classes_, getattr(model, method)(X)
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    if positive is not None:
        truth, scores = truth[:, [positive]], scores[:, [positive]]
    squared_errors = np.square(scores - truth).sum(axis=1)
    return {
        "average_precision": metrics.average_precision_score(truth, scores),
        "roc_auc": metrics.roc_auc_score(truth, scores),
        "brier": squared_errors.mean() if method == "predict_proba" else np.nan,
    }


def _label_metrics(
    model: Any, X: Any, y: np.ndarray, positive: int | None
) -> dict[str, float]:
    counts = metrics.confusion_matrix(y, model.predict(X))[..., np.newaxis]
    row = {"g_mean": ALL_CLASS_METRICS["g_mean"](counts).item()}
    for name in ["f1", "precision", "recall"]:
        if positive is None:
            row[name] = ALL_CLASS_METRICS[f"{name}_macro"](counts).item()
        else:
            row[name] = POSITIVE_CLASS_METRICS[name](counts, positive).item()
    return row
