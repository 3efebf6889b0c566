"""Label metrics and costs, computed for many rules at once from their counts."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

# counts[i][j] holds, for each rule, the weight of the class-i rows predicted as j.
Counts = Sequence[Sequence[np.ndarray]] | np.ndarray
Metric = Callable[[Counts], np.ndarray]
# A metric of one class, given by its code.
ClassMetric = Callable[[Counts, int], np.ndarray]

_EPSILON = np.finfo(np.float64).eps
_TINY = np.finfo(np.float64).tiny


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide, taking 0 / 0 as 0."""
    return part / np.maximum(whole, _TINY)


def _actual(counts: Counts) -> np.ndarray:
    """Return the weight of each class, which is the same under every rule."""
    return np.array([sum(cell[0] for cell in row) for row in counts])


def _predicted(counts: Counts, k: int) -> np.ndarray:
    return reduce(np.add, (row[k] for row in counts))


def _precision(counts: Counts, k: int) -> np.ndarray:
    return ratio(counts[k][k], _predicted(counts, k))


def _recall(counts: Counts, k: int) -> np.ndarray:
    return ratio(counts[k][k], _actual(counts)[k])


def _f1(counts: Counts, k: int) -> np.ndarray:
    return ratio(2 * counts[k][k], _predicted(counts, k) + _actual(counts)[k])


def _jaccard(counts: Counts, k: int) -> np.ndarray:
    f1 = _f1(counts, k)
    return f1 / (2 - f1)


def _positive_likelihood_ratio(counts: Counts, k: int) -> np.ndarray:
    return _recall(counts, k) / np.maximum(1 - _recall(counts, 1 - k), _EPSILON)


def _neg_negative_likelihood_ratio(counts: Counts, k: int) -> np.ndarray:
    return (_recall(counts, k) - 1) / np.maximum(_recall(counts, 1 - k), _EPSILON)


def _macro(of_class: ClassMetric, counts: Counts) -> np.ndarray:
    """Average over the classes that occur or are predicted, as scikit-learn does."""
    occurs = _actual(counts) > 0
    present, absent = np.flatnonzero(occurs).tolist(), np.flatnonzero(~occurs).tolist()
    n_only_predicted = sum(_predicted(counts, k) > 0 for k in absent)
    total = reduce(np.add, (of_class(counts, k) for k in present))
    return total / (len(present) + n_only_predicted)


def _weighted(of_class: ClassMetric, counts: Counts) -> np.ndarray:
    actual = _actual(counts)
    return sum(n * of_class(counts, k) for k, n in enumerate(actual)) / actual.sum()


def _accuracy(counts: Counts) -> np.ndarray:
    return sum(row[k] for k, row in enumerate(counts)) / _actual(counts).sum()


def _recalls(counts: Counts) -> list[np.ndarray]:
    return [_recall(counts, k) for k, n in enumerate(_actual(counts)) if n]


def _balanced_accuracy(counts: Counts) -> np.ndarray:
    recalls = _recalls(counts)
    return reduce(np.add, recalls) / len(recalls)


def _g_mean(counts: Counts) -> np.ndarray:
    recalls = _recalls(counts)
    return reduce(np.multiply, recalls) ** (1 / len(recalls))


def _matthews_corrcoef(counts: Counts) -> np.ndarray:
    total = _actual(counts).sum()
    actual = _actual(counts) / total
    predicted = np.array([_predicted(counts, k) for k in range(len(counts))]) / total
    variances = (1 - actual @ actual) * (1 - np.square(predicted).sum(axis=0))
    covariance = _accuracy(counts) - actual @ predicted
    return covariance / np.sqrt(np.maximum(variances, _EPSILON))


def negated_mean_cost(costs: np.ndarray, counts: Counts) -> np.ndarray:
    """Judge by a matrix of the costs of each true by each predicted class."""
    shares = -costs / _actual(counts).sum()
    cells = np.argwhere(costs).tolist()
    return reduce(np.add, (shares[i, j] * counts[i][j] for i, j in cells))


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
