"""Out-of-fold scores, and carrying them into the units of the final model."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from skimbal._utils.groups import Groups

# Enough rows to compare two models' scales, and a bound on the cost of scoring them.
MAX_REFERENCE_ROWS = 50_000


@dataclass(frozen=True)
class OutOfFold:
    """Training rows, fold by fold, each scored by a model that held it out."""

    rows: np.ndarray  # positions in X
    log_odds: np.ndarray  # as `decision_function` gives them
    fold_sizes: tuple[int, ...]
    groups: Groups


@runtime_checkable
class ScoresOutOfFold(Protocol):
    """A classifier that cross-validates within its own fit, as an ensemble can."""

    def _fit_out_of_fold(
        self, X: object, y: np.ndarray, **metadata: object
    ) -> OutOfFold | None:
        """Fit as `fit` does, and return held-out scores in the fitted model's units.

        Returns None, without training, if too few rows would be held out to tune on.
        """


def match_quantiles(
    scores: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Carry a fold's model's scores into the final model's units, keeping their order.

    `source` and `target` are the two models' scores of rows that both trained on. A
    model that memorises those distorts both alike, so the map holds for new rows.
    """
    if scores.ndim == 2:
        columns = zip(scores.T, source.T, target.T, strict=True)
        return np.column_stack([match_quantiles(*column) for column in columns])
    knots, sizes = np.unique(source, return_counts=True)
    middle_ranks = sizes.cumsum() - (sizes + 1) // 2
    values = np.sort(target)[middle_ranks]
    # Scores beyond the training rows' range stay apart, as far as they reach past it.
    if (low := scores.min()) < knots[0]:
        knots, values = np.append(low, knots), np.append(min(low, values[0]), values)
    if (high := scores.max()) > knots[-1]:
        knots, values = np.append(knots, high), np.append(values, max(high, values[-1]))
    return np.interp(scores, knots, values).astype(target.dtype)
