"""The metrics of a comparison, on the test rows of one fold.

With two classes they are those of the positive class. With more they are macro
averages over the classes that occur, but for the Brier score, which is summed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from skimbal._threshold import ranking
from skimbal._threshold.ranking import Statistic
from skimbal._threshold.scores import (
    HeldOut,
    by_sorted_class,
    finite_scores,
    response_method_of,
)
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import ALL_CLASS_METRICS, POSITIVE_CLASS_METRICS, Metric

HEADINGS = {
    "average_precision": "Avg precision",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "g_mean": "G-mean",
    "brier": "Brier",
    "fit_time": "Fit, s",
}


@dataclass(frozen=True)
class Scores:
    """A model's scores of some rows, with a column for each class."""

    values: np.ndarray
    are_probabilities: bool

    @classmethod
    def from_model(cls, model: BaseEstimator, X: Any) -> Self:
        """Score rows by probabilities or, if the model has none, by margins."""
        method = response_method_of(model)
        values = by_sorted_class(model, getattr(model, method)(X))
        values = finite_scores(values, f"The estimator's {method}")
        if values.ndim == 1:
            values = np.column_stack([-values, values])
        return cls(values, method == "predict_proba")

    def statistics(self, rows: HeldOut) -> dict[str, Statistic]:
        """Compute the metrics that no threshold changes."""
        labels, positive = rows.labels, rows.positive
        scored = range(len(labels.classes)) if positive is None else [positive]
        present = [code for code in scored if labels.sizes[code]]
        one_vs_rest = {
            code: (labels.codes == code, self.values[:, code], labels.row_weights)
            for code in scored
        }
        found = {
            metric.__name__: _sum(
                [metric(*one_vs_rest[code]) for code in present], 1 / len(present)
            )
            for metric in (ranking.average_precision, ranking.roc_auc)
        }
        if self.are_probabilities:
            found["brier"] = _sum([ranking.brier(*one_vs_rest[c]) for c in scored])
        return found


def label_metrics(positive: int | None) -> dict[str, Metric]:
    """Return the table's metrics of predicted labels."""
    return {
        name: ALL_CLASS_METRICS[f"{name}_macro"]
        if positive is None
        else partial(POSITIVE_CLASS_METRICS[name], k=positive)
        for name in ("f1", "precision", "recall")
    } | {"g_mean": ALL_CLASS_METRICS["g_mean"]}


def confusion_matrix(labels: Labels, predicted: np.ndarray) -> np.ndarray:
    """Return the weight of the rows of each true and predicted class."""
    n = len(labels.classes)
    cells = np.bincount(labels.codes * n + predicted, labels.row_weights, n * n)
    return cells.reshape(n, n)


def _sum(terms: Sequence[Statistic], factor: float = 1) -> Statistic:
    return Statistic(
        factor * sum(term.value for term in terms),
        factor * np.sum([term.influence for term in terms], axis=0),
    )
