"""Carrying one model's scores into the units of another."""

import numpy as np

# Enough rows to compare two models' scales, and a bound on the cost of scoring them.
MAX_REFERENCE_ROWS = 50_000


def align(scores: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Carry a model's scores into another's units, keeping their order.

    `source` and `target` are the two models' scores of rows that both know about as
    well, and the map matches their quantiles. A model that memorises its training rows
    distorts both alike, so the map holds for new rows, where a plain alert rate would
    not.
    """
    if scores.ndim == 2:
        columns = zip(scores.T, source.T, target.T, strict=True)
        return np.column_stack([align(*column) for column in columns])
    knots, sizes = np.unique(source, return_counts=True)
    middle_ranks = sizes.cumsum() - (sizes + 1) // 2
    values = np.sort(target)[middle_ranks]
    # Scores beyond the training rows' range stay apart, as far as they reach past it.
    if (low := scores.min()) < knots[0]:
        knots, values = np.append(low, knots), np.append(min(low, values[0]), values)
    if (high := scores.max()) > knots[-1]:
        knots, values = np.append(knots, high), np.append(values, max(high, values[-1]))
    return np.interp(scores, knots, values).astype(target.dtype)
