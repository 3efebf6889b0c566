"""The exact counts and rates of every distinct threshold."""

import numpy as np

from skimbal._threshold.metrics import ratio

Curve = dict[str, np.ndarray]


def threshold_curve(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> Curve:
    """Count the outcomes of the rule ``scores >= threshold`` at every threshold.

    Thresholds fall along the curve. The first is just above the highest score and
    flags nothing, with a precision of zero; the others are the distinct scores,
    which must be finite floats. Rows of zero weight are left out.
    """
    if weights is None:
        distinct, tp, fp = _count_rows(is_positive, scores)
    else:
        kept = weights > 0
        distinct, tp, fp = _sum_weights(is_positive[kept], scores[kept], weights[kept])
    alerts = tp + fp
    return {
        "threshold": np.insert(distinct, 0, np.nextafter(distinct[0], np.inf)),
        "tp": tp,
        "fp": fp,
        "fn": tp[-1] - tp,
        "tn": fp[-1] - fp,
        "precision": ratio(tp, alerts),
        "recall": ratio(tp, tp[-1]),
        "fpr": ratio(fp, fp[-1]),
        "alert_rate": ratio(alerts, alerts[-1]),
    }


def spread(n_rules: int, at_most: int) -> np.ndarray:
    """Pick positions along a curve: every one at the top, then ever fewer."""
    return np.unique(np.geomspace(1, n_rules, at_most).round().astype(int)) - 1


def _count_rows(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """Count by sorting values alone, which is many times faster than an argsort."""
    ascending = np.sort(scores)
    edges = _tie_edges(ascending[::-1])
    # A positive is first flagged together with all the rows that score no lower.
    alerts = len(scores) - ascending.searchsorted(np.sort(scores[is_positive]))
    steps = np.diff(edges.searchsorted(alerts[::-1]), prepend=0, append=len(edges))
    tp = np.repeat(np.arange(len(steps), dtype=np.float64), steps)
    return ascending[::-1][edges[:-1]], tp, edges - tp


def _sum_weights(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    order = np.argsort(scores)[::-1]
    descending, is_positive, weights = scores[order], is_positive[order], weights[order]
    edges = _tie_edges(descending)
    tp = np.append(0, np.cumsum(weights * is_positive))
    fp = np.append(0, np.cumsum(weights * ~is_positive))
    return descending[edges[:-1]], tp[edges], fp[edges]


def _tie_edges(ordered: np.ndarray) -> np.ndarray:
    """Return where each run of equal values starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
