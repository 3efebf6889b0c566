"""Classification metrics, computed for many decision rules at once.

A threshold search needs a metric at every candidate. So each metric here is a function
of `Counts`, the confusion counts of a sequence of rules, and gives one value a rule.
They agree with scikit-learn's metrics of the same names.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np


class Counts(ABC):
    """The confusion counts of a sequence of rules. Methods give one value a rule."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rules."""

    @property
    @abstractmethod
    def actual(self) -> np.ndarray:
        """The weight of each class, which is the same under every rule."""

    @abstractmethod
    def predicted(self, k: int) -> np.ndarray:
        """Return the weight of the rows that are predicted as class `k`."""

    @abstractmethod
    def correct(self, k: int) -> np.ndarray:
        """Return the weight of the rows that are rightly predicted as class `k`."""

    @abstractmethod
    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average over the rows a matrix of values for true by predicted class."""


@dataclass(frozen=True)
class Confusion(Counts):
    """Counts from each rule's whole confusion matrix."""

    # cells[i][j] holds, for each rule, the weight of the class-i rows predicted as j.
    cells: Sequence[Sequence[np.ndarray]] | np.ndarray

    def __len__(self) -> int:
        return len(self.cells[0][0])

    @cached_property
    def actual(self) -> np.ndarray:
        return np.array([sum(cell[0] for cell in row) for row in self.cells])

    def predicted(self, k: int) -> np.ndarray:
        return reduce(np.add, (row[k] for row in self.cells))

    def correct(self, k: int) -> np.ndarray:
        return self.cells[k][k]

    def mean(self, values: np.ndarray) -> np.ndarray:
        shares, used = values / self.actual.sum(), np.argwhere(values).tolist()
        return reduce(np.add, (shares[i, j] * self.cells[i][j] for i, j in used))


Metric = Callable[[Counts], np.ndarray]
# A metric of one class, given by its code.
ClassMetric = Callable[[Counts, int], np.ndarray]

_EPSILON = np.finfo(np.float64).eps
_TINY = np.finfo(np.float64).tiny


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, taking 0 / 0 as 0."""
    return part / np.maximum(whole, _TINY)


def size_weighted_mean(sizes: np.ndarray) -> float:
    """Return the mean in which each size weighs as much as it is large."""
    return float(sizes @ sizes / sizes.sum()) if sizes.any() else 0


def effective_sample_size(weights: np.ndarray) -> float:
    """Return Kish's effective sample size of some weighted rows."""
    return weights.sum() ** 2 / (weights @ weights)


def average_precision(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> float:
    """Return `average_precision_score`, without its stable sort and its checks."""
    # Rows below the last positive play no part, and are most rows under a good model.
    order = np.flatnonzero(scores >= scores[is_positive].min(initial=scores.max()))
    order = order[np.argsort(scores[order])]
    ascending, weights = scores[order], weights[order]
    hits = weights * is_positive[order]
    tp, alerts = hits[::-1].cumsum()[::-1], weights[::-1].cumsum()[::-1]
    positives = np.flatnonzero(hits)
    cuts = ascending.searchsorted(ascending[positives])  # ties are flagged together
    return float(ratio(hits[positives] @ (tp[cuts] / alerts[cuts]), tp[0]))


def _precision(counts: Counts, k: int) -> np.ndarray:
    return ratio(counts.correct(k), counts.predicted(k))


def _recall(counts: Counts, k: int) -> np.ndarray:
    return ratio(counts.correct(k), counts.actual[k])


def _f1(counts: Counts, k: int) -> np.ndarray:
    return ratio(2 * counts.correct(k), counts.predicted(k) + counts.actual[k])


def _jaccard(counts: Counts, k: int) -> np.ndarray:
    f1 = _f1(counts, k)
    return f1 / (2 - f1)


def _positive_likelihood_ratio(counts: Counts, k: int) -> np.ndarray:
    return _recall(counts, k) / np.maximum(1 - _recall(counts, 1 - k), _EPSILON)


def _neg_negative_likelihood_ratio(counts: Counts, k: int) -> np.ndarray:
    return (_recall(counts, k) - 1) / np.maximum(_recall(counts, 1 - k), _EPSILON)


def _macro(of_class: ClassMetric, counts: Counts) -> np.ndarray:
    """Average over the classes that occur or are predicted, as scikit-learn does."""
    occurs = counts.actual > 0
    present, absent = np.flatnonzero(occurs).tolist(), np.flatnonzero(~occurs).tolist()
    n_only_predicted = sum(counts.predicted(k) > 0 for k in absent)
    total = reduce(np.add, (of_class(counts, k) for k in present))
    return total / (len(present) + n_only_predicted)


def _weighted(of_class: ClassMetric, counts: Counts) -> np.ndarray:
    actual = counts.actual
    return sum(n * of_class(counts, k) for k, n in enumerate(actual)) / actual.sum()


def _accuracy(counts: Counts) -> np.ndarray:
    return sum(map(counts.correct, range(len(counts.actual)))) / counts.actual.sum()


def _recalls(counts: Counts) -> list[np.ndarray]:
    return [_recall(counts, k) for k, n in enumerate(counts.actual) if n]


def _balanced_accuracy(counts: Counts) -> np.ndarray:
    recalls = _recalls(counts)
    return reduce(np.add, recalls) / len(recalls)


def _g_mean(counts: Counts) -> np.ndarray:
    recalls = _recalls(counts)
    return reduce(np.multiply, recalls) ** (1 / len(recalls))


def _matthews_corrcoef(counts: Counts) -> np.ndarray:
    total = counts.actual.sum()
    actual = counts.actual / total
    predicted = np.array([counts.predicted(k) for k in range(len(actual))]) / total
    variances = (1 - actual @ actual) * (1 - np.square(predicted).sum(axis=0))
    covariance = _accuracy(counts) - actual @ predicted
    return covariance / np.sqrt(np.maximum(variances, _EPSILON))


_AVERAGED = {"precision": _precision, "recall": _recall, "f1": _f1, "jaccard": _jaccard}
POSITIVE_CLASS_METRICS: dict[str, Callable[..., np.ndarray]] = {
    **_AVERAGED,
    "positive_likelihood_ratio": _positive_likelihood_ratio,
    "neg_negative_likelihood_ratio": _neg_negative_likelihood_ratio,
}
ALL_CLASS_METRICS: dict[str, Metric] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "g_mean": _g_mean,
    "matthews_corrcoef": _matthews_corrcoef,
    **{f"{name}_macro": partial(_macro, f) for name, f in _AVERAGED.items()},
    **{f"{name}_weighted": partial(_weighted, f) for name, f in _AVERAGED.items()},
    **{f"{name}_micro": _accuracy for name in ("precision", "recall", "f1")},
    "jaccard_micro": lambda counts: _accuracy(counts) / (2 - _accuracy(counts)),
}
