"""The confusion counts of a binary classifier at every threshold.

One sort of the scores gives the true and false positives at each distinct score. The
ROC and precision-recall curves, and every objective and limit, are read from those.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skimbal._utils.metrics import ratio

_COUNTS = ("tp", "fp", "fn", "tn")
_RATES = ("precision", "recall", "fpr", "alert_rate")

# The cells of a confusion matrix, by whether a row is positive and is flagged.
_TP, _FP, _FN, _TN = (True, True), (False, True), (True, False), (False, False)
# Each rate is the share of its hits among its hits and misses. These are their cells.
RATE_CELLS = {
    "alert_rate": ([_TP, _FP], [_FN, _TN]),
    "recall": ([_TP], [_FN]),
    "precision": ([_TP], [_FP]),
    "fpr": ([_FP], [_TN]),
    "specificity": ([_TN], [_FP]),
    "npv": ([_TN], [_FN]),
    "jaccard": ([_TP], [_FP, _FN]),
    "prevalence": ([_TP, _FN], [_FP, _TN]),
}


@dataclass(frozen=True)
class Curve:
    """The outcomes of the rule ``score >= threshold``, at falling thresholds.

    The first threshold flags nothing, and has a precision of zero. The last flags all.
    """

    threshold: np.ndarray
    tp: np.ndarray
    fp: np.ndarray

    @classmethod
    def from_scores(
        cls,
        is_positive: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> "Curve":
        """Count at each distinct score, which must be a finite float.

        Rows of zero weight are left out.
        """
        if weights is None:
            return _count_rows(is_positive, scores)
        kept = weights > 0
        return _sum_weights(is_positive[kept], scores[kept], weights[kept])

    @classmethod
    def from_dict(cls, curve: Mapping[str, np.ndarray]) -> Self:
        """Read a tuner's `curve_`."""
        return cls(curve["threshold"], curve["tp"], curve["fp"])

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return the curve as a tuner's `curve_` shows it."""
        return {name: getattr(self, name) for name in ("threshold", *_COUNTS, *_RATES)}

    def __len__(self) -> int:
        return len(self.threshold)

    def __getitem__(self, points: np.ndarray) -> Self:
        """Keep some points, which must include the last."""
        return type(self)(self.threshold[points], self.tp[points], self.fp[points])

    @property
    def n_positives(self) -> float:
        return self.tp[-1]

    @property
    def n_negatives(self) -> float:
        return self.fp[-1]

    @cached_property
    def fn(self) -> np.ndarray:
        return self.n_positives - self.tp

    @cached_property
    def tn(self) -> np.ndarray:
        return self.n_negatives - self.fp

    @cached_property
    def alerts(self) -> np.ndarray:
        return self.tp + self.fp

    @cached_property
    def precision(self) -> np.ndarray:
        return ratio(self.tp, self.alerts)

    @cached_property
    def recall(self) -> np.ndarray:
        return ratio(self.tp, self.tp[-1])

    @cached_property
    def fpr(self) -> np.ndarray:
        return ratio(self.fp, self.fp[-1])

    @cached_property
    def alert_rate(self) -> np.ndarray:
        return ratio(self.alerts, self.alerts[-1])

    @property
    def roc_auc(self) -> float:
        return float(np.trapezoid(self.recall, self.fpr))

    def point_of(self, threshold: float) -> int:
        """Return the point that flags the same rows as `threshold`."""
        return int(np.count_nonzero(self.threshold[1:] >= threshold))


def rate_terms(
    rate: str, is_positive: np.ndarray, is_flagged: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows in the numerator of one of the rates, and in its denominator."""
    hits, misses = (
        np.any([(is_positive == a) & (is_flagged == b) for a, b in cells], axis=0)
        for cells in RATE_CELLS[rate]
    )
    return hits, hits | misses


def spread(n_points: int, at_most: int) -> np.ndarray:
    """Pick log-spaced points of a curve, including the first and the last."""
    return np.unique(np.geomspace(1, n_points, at_most).round().astype(int)) - 1


def _count_rows(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """Count by sorting the scores alone, which is faster than an argsort."""
    ascending = np.sort(scores)
    descending = ascending[::-1]
    alerts = _tie_edges(descending)
    # A positive is first flagged together with all the rows that score no lower.
    n_no_lower = len(scores) - ascending.searchsorted(np.sort(scores[is_positive]))
    first_points = alerts.searchsorted(n_no_lower[::-1])
    # The count of true positives goes up by one at each of those points.
    run_lengths = np.diff(first_points, prepend=0, append=len(alerts))
    tp = np.repeat(np.arange(len(run_lengths), dtype=np.float64), run_lengths)
    return Curve(_thresholds(descending, alerts), tp, alerts - tp)


def _sum_weights(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Curve:
    order = np.argsort(scores)[::-1]
    descending, is_positive, weights = scores[order], is_positive[order], weights[order]
    edges = _tie_edges(descending)
    tp = np.append(0, np.cumsum(weights * is_positive))
    fp = np.append(0, np.cumsum(weights * ~is_positive))
    return Curve(_thresholds(descending, edges), tp[edges], fp[edges])


def _tie_edges(ordered: np.ndarray) -> np.ndarray:
    """Return where each run of equal values starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))


def _thresholds(descending: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return a value just above the highest score, and then the distinct scores."""
    return np.insert(descending[edges[:-1]], 0, np.nextafter(descending[0], np.inf))
