"""From any classifier's scores to the probability that a row is positive."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.special import expit, logit
from sklearn.isotonic import isotonic_regression

from skimbal._core.held_out import HeldOut, RowCosts
from skimbal._core.saving import saved_as


@saved_as("Posterior")
@dataclass(frozen=True)
class Posterior:
    """A calibration: log-odds that are linear between knots, and level beyond them."""

    knots: np.ndarray  # rising scores
    log_odds: np.ndarray  # never falling

    @classmethod
    def fit(cls, held_out: HeldOut) -> Self:
        """Calibrate on rows that the model did not train on."""
        curve = held_out.curve
        sizes = np.diff(curve.alerts)[::-1]
        shares = isotonic_regression(
            np.diff(curve.tp)[::-1] / sizes, sample_weight=sizes
        )
        return cls(curve.threshold[:0:-1], logit(shares.clip(1e-6, 1 - 1e-6)))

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
