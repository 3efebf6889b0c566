"""The counts that a curve's rows would have on average, by a smooth calibration."""

import numpy as np
from scipy.special import expit, logit, ndtri

from skimbal._threshold.curve import Curve

# The log-odds may bend where these shares of the positives have been found.
_KNOT_RECALLS = np.append(np.arange(1, 10) / 10, 0.96)
# Penalties on the intercept, the slope and each bend.
_PENALTIES = np.array([1e-6, 0.02, *[0.2] * len(_KNOT_RECALLS)])
_MAX_STEPS, _LONGEST_STEP = 25, 4


def expected_curve(curve: Curve, n_positives: float) -> Curve:
    """Replace each row's label by its chance, which is smooth in the row's rank.

    The curve counts as having `n_positives`, whatever the scale of its weights.
    """
    rows, hits = np.diff(curve.alerts), np.diff(curve.tp)
    share_above = (curve.alerts[1:] - rows / 2) / curve.alerts[-1]
    ranks = -ndtri(share_above.clip(1e-12, 1 - 1e-12))
    knots = ranks[curve.recall[1:].searchsorted(_KNOT_RECALLS)]
    bends = np.maximum(ranks[:, None] - knots, 0)
    basis = np.column_stack([np.ones(len(ranks)), ranks, bends])
    scale = n_positives / curve.n_positives
    tp = np.append(0, np.cumsum(rows * _chances(basis, scale * rows, scale * hits)))
    return Curve(curve.threshold, tp, curve.alerts - tp)


def _chances(basis: np.ndarray, rows: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Fit a penalised logistic regression by Newton's method.

    On so small a problem, scikit-learn's takes longer than all the rest of a search.
    """
    weights = np.zeros(basis.shape[1])
    weights[0] = logit(hits.sum() / rows.sum())
    for _ in range(_MAX_STEPS):
        chances = expit(basis @ weights)
        gradient = basis.T @ (hits - rows * chances) - _PENALTIES * weights
        hessian = (basis.T * (rows * chances * (1 - chances))) @ basis
        step = np.linalg.solve(hessian + np.diag(_PENALTIES), gradient)
        length = np.abs(basis @ step).max()
        weights += step / max(length / _LONGEST_STEP, 1)
        if length < 0.01:
            break
    return expit(basis @ weights)
