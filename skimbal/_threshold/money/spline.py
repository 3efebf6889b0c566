"""A rising spline of log-odds, fitted to counts at its knots."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

# The prior on the slopes: the spread of their common value, the spread of each about
# that, and how far along the axis a departure lasts.
_COMMON, _LOCAL, _REACH = 3.0, 0.6, 2.0
_MAX_STEPS, _MAX_HALVINGS, _TOLERANCE = 100, 30, 1e-6


def rising_log_odds(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return log-odds that never fall, from the classes' counts at rising scores.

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
        misfit = sizes @ np.logaddexp(0, log_odds) - hits @ log_odds
        return misfit + np.square(penalty @ slopes).sum() / 2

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
    nearness = np.exp(-np.abs(middles[:, None] - middles) / _REACH)
    covariance = _COMMON**2 + _LOCAL**2 * nearness + 1e-4 * identity
    return solve_triangular(cholesky(covariance, lower=True), identity, lower=True)
