"""What a rule is judged by: a metric of its counts, or a scorer of its labels."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UndefinedMetricWarning

from skimbal._threshold.curve import spread
from skimbal._threshold.metrics import Counts, Metric
from skimbal._threshold.rows import Scored, take, take_params

# Gives the class codes that the i-th of a sequence of rules predicts.
Predict = Callable[[int], np.ndarray]

_CALLS_PER_PASS = 50


@dataclass(frozen=True)
class CountObjective:
    """A named metric or a cost, exact for every rule."""

    metric: Metric
    n_classes: int

    def of_rule(self, scored: Scored, predicted: np.ndarray) -> float:
        """Judge one rule by the class codes that it predicts."""
        n = self.n_classes
        counts = np.bincount(scored["codes"] * n + predicted, scored["weights"], n * n)
        return float(self.metric(counts.reshape(n, n, 1))[0])

    def of_rules(self, scored: Scored, counts: Counts, predict: Predict) -> np.ndarray:
        """Judge a sequence of rules."""
        return self.metric(counts)


@dataclass(frozen=True)
class ScorerObjective:
    """A scikit-learn scorer, which may read X and metadata as well as the labels."""

    scorer: Callable[..., float]
    classes: np.ndarray
    X: Any
    params: dict[str, Any]
    n_rows: int

    def of_rule(self, scored: Scored, predicted: np.ndarray) -> float:
        """Judge one rule by the class codes that it predicts."""
        return self._judge(scored)(predicted)

    def of_rules(self, scored: Scored, counts: Counts, predict: Predict) -> np.ndarray:
        """Judge a spread of the rules and more near the best; interpolate the rest."""
        judge, n_rules = self._judge(scored), len(counts[0][0])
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

    def _judge(self, scored: Scored) -> Callable[[np.ndarray], float]:
        X, y = take(self.X, scored["rows"]), self.classes[scored["codes"]]
        params = take_params(self.params, scored["rows"], self.n_rows)
        if scored["weights"] is not None:
            params.setdefault("sample_weight", scored["weights"])

        def judge(predicted: np.ndarray) -> float:
            # Rules that never predict some class are among the candidates.
            with warnings.catch_warnings(
                action="ignore", category=UndefinedMetricWarning
            ):
                value = self.scorer(_Labels(self.classes, predicted), X, y, **params)
            return -np.inf if np.isnan(value) else float(value)

        return judge


class _Labels(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier, to hand one rule's labels to a scorer."""

    def __init__(self, classes: np.ndarray, codes: np.ndarray) -> None:
        self.classes_ = self.classes = classes
        self.codes = codes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes.take(self.codes)

    def predict_proba(self, X: Any) -> np.ndarray:
        raise ValueError(
            "scoring judges the ranking or the probabilities, which no threshold "
            "changes. Use a metric of labels, such as 'f1' or 'balanced_accuracy'."
        )

    decision_function = predict_proba


Objective = CountObjective | ScorerObjective
