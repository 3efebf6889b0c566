"""Calibrating scores, to turn example-dependent costs into expected savings.

Flagging a row that is positive with probability ``p`` is expected to save
``p * (fn - tp) - (1 - p) * fp``. That needs a true probability whatever the
classifier's units or class weights, so a monotone spline of the log-odds is fitted to
held-out scores.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from skimbal._persistence.codec import saved_as
from skimbal._threshold.costs import RowCosts
from skimbal._threshold.scores import HeldOut
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import effective_sample_size
from skimbal._utils.splits import hold_out

# With `confidence`, this share of the held-out rows calibrates, and the rest test.
_CALIBRATION_SHARE = 1 / 3

_KNOTS_PER_CLASS = 48
_MIN_KNOT_SPACING = 1e-300  # a slope between knots any closer could overflow

# The Gaussian-process prior on the slopes: the deviation of their common value, that of
# each slope about it, and the length scale over which neighbours are correlated.
_COMMON_SD, _LOCAL_SD, _LENGTH_SCALE = 3.0, 0.6, 2.0
_MAX_STEPS, _MAX_HALVINGS, _TOLERANCE = 100, 30, 1e-6


@saved_as("Calibrator")
@dataclass(frozen=True)
class Calibrator:
    """Log-odds that are linear in the score between knots, and flat beyond them."""

    knots: np.ndarray  # increasing scores
    log_odds: np.ndarray  # non-decreasing

    @classmethod
    def fit(cls, held_out: HeldOut) -> Self:
        """Calibrate on rows that the model did not train on."""
        if (class_weight := held_out.class_weight) is not None:
            # Heavy rows would pass for many, so fit them as they are, and then shift.
            sampled, (low, high) = cls.fit(held_out.as_sampled()), np.log(class_weight)
            shift = high - low if held_out.positive else low - high
            return replace(sampled, log_odds=sampled.log_odds + shift)
        curve, per_weight = held_out.curve, _rows_per_weight(held_out.labels)
        scores = curve.threshold[:0:-1].astype(np.float64)
        by_class = [per_weight * np.diff(c)[::-1] for c in (curve.tp, curve.fp)]
        knots = _knots(scores, by_class)
        places = np.interp(scores, knots, np.arange(len(knots)))
        positives, negatives = (
            _linear_binning(c, places, len(knots)) for c in by_class
        )
        return cls(knots, _fit_monotone_spline(positives, negatives))

    def transform(self, rows: HeldOut) -> HeldOut:
        """Return rows that have costs, with expected savings in place of scores."""
        savings = self.savings(rows.scores, cast(RowCosts, rows.costs))
        return replace(rows, scores=savings, margins=None, saturation=None)

    def savings(self, scores: np.ndarray, costs: RowCosts) -> np.ndarray:
        """Return how much less each row is expected to cost if it is flagged."""
        log_odds = np.interp(scores, self.knots, self.log_odds)
        savings = expit(log_odds) * (costs.fn - costs.tp) - expit(-log_odds) * costs.fp
        # A score that equals the threshold is flagged, but no saving earns no alert.
        return np.where(savings == 0, -np.finfo(np.float64).tiny, savings)


def calibration_mask(labels: Labels, groups: Groups) -> np.ndarray:
    """Mark the held-out rows that are set aside to calibrate, with `confidence`.

    The calibration decides how rows rank, and a guarantee is exact only on rows whose
    labels played no part in that.
    """
    rng = np.random.default_rng(0)
    return hold_out(labels, groups, _CALIBRATION_SHARE, 1, rng)[:, 0]


def _rows_per_weight(labels: Labels) -> float:
    """Return how many rows a unit of weight is worth. Whole weights are counts."""
    if labels.weights is None or labels.counts is not None:
        return 1.0
    weights = labels.weights[labels.class_rows[labels.sizes.argmin()]]
    scaled = weights / weights.max()  # so that their squares cannot underflow
    return effective_sample_size(scaled) / weights.sum()


def _knots(scores: np.ndarray, by_class: list[np.ndarray]) -> np.ndarray:
    """Pick quantiles of each class's scores, ever closer towards its extremes."""
    picked = [scores[[0, -1]]]
    for counts in by_class:
        running = counts.cumsum()
        reach = np.log1p(2 * running[-1])
        shares = expit(np.linspace(-reach, reach, _KNOTS_PER_CLASS))
        picked.append(scores[running.searchsorted(shares * running[-1])])
    knots = np.unique(np.concatenate(picked))
    return knots[np.diff(knots, prepend=-np.inf) > _MIN_KNOT_SPACING]


def _linear_binning(counts: np.ndarray, places: np.ndarray, n_knots: int) -> np.ndarray:
    """Divide each score's count between the knots on either side, by nearness."""
    left = places.astype(np.intp)
    to_right = counts * (places - left)
    shared = np.bincount(left, counts - to_right, n_knots + 1)
    shared += np.bincount(left + 1, to_right, n_knots + 1)
    return np.maximum(shared[:-1], 1e-9)  # a tiny weight may have been rounded away


def _fit_monotone_spline(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return non-decreasing log-odds at the knots, given each class's counts there.

    The axis is the logit of the rank, so the scores' units do not matter and both tails
    are drawn out. The prior favours a straight line on it, which carries the trend into
    a tail with no positives, where isotonic regression would give a probability of 0.
    """
    sizes = positives + negatives
    # Platt's targets keep the fit finite when the classes separate.
    hits = positives * (1 - 1 / (positives.sum() + 2))
    hits += negatives / (negatives.sum() + 2)
    log_odds = np.full(len(sizes), logit(hits.sum() / sizes.sum()))
    if len(sizes) == 1:
        return log_odds
    below, above = sizes.cumsum(), sizes[::-1].cumsum()[::-1]
    axis = np.log(below - sizes / 2) - np.log(above - sizes / 2)
    rises = np.tri(len(axis), len(axis) - 1, -1) * np.diff(axis)
    penalty = _penalty(axis)

    def loss(log_odds: np.ndarray, slopes: np.ndarray) -> float:
        log_loss = sizes @ np.logaddexp(0, log_odds) - hits @ log_odds
        return log_loss + np.square(penalty @ slopes).sum() / 2

    # Each of Newton's steps is a least-squares fit of slopes that are not negative.
    slopes = np.zeros(len(axis) - 1)
    for _ in range(_MAX_STEPS):
        before, p = loss(log_odds, slopes), expit(log_odds)
        weights = sizes * np.maximum(p * (1 - p), 1e-12)
        targets = log_odds + (hits - sizes * p) / weights
        level = np.average(targets, weights=weights)
        centred, roots = rises - np.average(rises, 0, weights), np.sqrt(weights)
        new_slopes, _ = nnls(
            np.vstack([roots[:, None] * centred, penalty]),
            np.append(roots * (targets - level), np.zeros_like(slopes)),
            maxiter=100 * len(slopes),
        )
        new = level + centred @ new_slopes
        for _ in range(_MAX_HALVINGS):
            if loss(new, new_slopes) <= before:
                break
            new, new_slopes = (log_odds + new) / 2, (slopes + new_slopes) / 2
        log_odds, slopes = new, new_slopes
        if before - loss(log_odds, slopes) < _TOLERANCE:
            break
    return np.maximum.accumulate(log_odds)  # against rounding


def _penalty(axis: np.ndarray) -> np.ndarray:
    """Return the matrix that whitens the slopes' Gaussian prior."""
    middles, identity = (axis[1:] + axis[:-1]) / 2, np.eye(len(axis) - 1)
    correlation = np.exp(-np.abs(middles[:, None] - middles) / _LENGTH_SCALE)
    covariance = _COMMON_SD**2 + _LOCAL_SD**2 * correlation + 1e-4 * identity
    return solve_triangular(cholesky(covariance, lower=True), identity, lower=True)
