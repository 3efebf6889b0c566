"""From any classifier's scores to the probability that a row is positive."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.special import expit

from skimbal._persistence.codec import saved_as
from skimbal._threshold.held_out import HeldOut, RowCosts
from skimbal._threshold.money.spline import rising_log_odds
from skimbal._utils.labels import Labels

_KNOTS_PER_CLASS = 48
_LEAST_GAP = 1e-300  # a slope between knots any closer could overflow


@saved_as("Posterior")
@dataclass(frozen=True)
class Posterior:
    """A calibration: log-odds that are linear between knots, and level beyond them."""

    knots: np.ndarray  # rising scores
    log_odds: np.ndarray  # never falling

    @classmethod
    def fit(cls, held_out: HeldOut) -> Self:
        """Calibrate on rows that the model did not train on."""
        curve, per_weight = held_out.curve, _rows_per_weight(held_out.labels)
        scores = curve.threshold[:0:-1].astype(np.float64)
        by_class = [per_weight * np.diff(c)[::-1] for c in (curve.tp, curve.fp)]
        knots = _knots(scores, by_class)
        places = np.interp(scores, knots, np.arange(len(knots)))
        positives, negatives = (_share_out(c, places, len(knots)) for c in by_class)
        return cls(knots, rising_log_odds(positives, negatives))

    def in_savings(self, rows: HeldOut) -> HeldOut:
        """Return rows that have costs, with expected savings in place of scores."""
        savings = self.savings(rows.scores, cast(RowCosts, rows.costs))
        return replace(rows, scores=savings, margins=None)

    def savings(self, scores: np.ndarray, costs: RowCosts) -> np.ndarray:
        """Return how much less each row is expected to cost if it is flagged."""
        log_odds = np.interp(scores, self.knots, self.log_odds)
        savings = expit(log_odds) * costs.fn - expit(-log_odds) * costs.fp
        # A score that equals the threshold is flagged, but no saving earns no alert.
        return np.where(savings == 0, -np.finfo(np.float64).tiny, savings)


def _rows_per_weight(labels: Labels) -> float:
    """Return how much evidence a unit of weight is. Whole weights count rows."""
    if labels.weights is None or labels.counts is not None:
        return 1.0
    weights = labels.weights[labels.class_rows[labels.sizes.argmin()]]
    largest = weights.max()
    return (weights / largest).sum() / np.square(weights / largest).sum() / largest


def _knots(scores: np.ndarray, by_class: list[np.ndarray]) -> np.ndarray:
    """Pick quantiles of each class's scores, ever closer towards its extremes."""
    picked = [scores[[0, -1]]]
    for counts in by_class:
        running = counts.cumsum()
        reach = np.log1p(2 * running[-1])
        shares = expit(np.linspace(-reach, reach, _KNOTS_PER_CLASS))
        picked.append(scores[running.searchsorted(shares * running[-1])])
    knots = np.unique(np.concatenate(picked))
    return knots[np.diff(knots, prepend=-np.inf) > _LEAST_GAP]


def _share_out(counts: np.ndarray, places: np.ndarray, n_knots: int) -> np.ndarray:
    """Divide each score's count between the knots on either side, by nearness."""
    left = places.astype(np.intp)
    to_right = counts * (places - left)
    shared = np.bincount(left, counts - to_right, n_knots + 1)
    shared += np.bincount(left + 1, to_right, n_knots + 1)
    return np.maximum(shared[:-1], 1e-9)  # a tiny weight may have been rounded away
