"""The point of a curve that should do best on new rows."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit

from skimbal._core.curve import Curve

# The smoothing looks this many widths to either side, at this many steps a width.
_REACH, _STEPS = 8, 10


def steady_best(curve: Curve, objectives: np.ndarray) -> int:
    """Return the objective's peak, once the luck of single rows is smoothed out.

    The smoothing runs along the alert rate, not the threshold, so that outliers and
    units do not matter. That axis is stretched at both ends by a logit, since each row
    moves the rates most there.
    """
    best, rates = int(objectives.argmax()), curve.alert_rate
    prevalence = curve.n_positives / curve.alerts[-1]
    margin = min(prevalence, 1 - prevalence) / 2  # keeps the logit finite at the ends
    centre = logit((rates[best] + margin) / (1 + 2 * margin))
    offsets = np.linspace(-_REACH, _REACH, 2 * _REACH * _STEPS + 1)
    grid = expit(centre + _width(curve, best) * offsets) * (1 + 2 * margin) - margin

    above = rates.searchsorted(grid).clip(1, len(rates) - 1)
    below_is_nearer = grid - rates[above - 1] < rates[above] - grid
    nearest = np.where(below_is_nearer, above - 1, above)
    smooth = gaussian_filter1d(objectives[nearest], _STEPS, mode="nearest")
    peak = int(nearest[smooth.argmax()])
    return peak if objectives[peak] < objectives[best] else best


def _width(curve: Curve, best: int) -> float:
    """Return how far to smooth, which is not at all when the classes separate.

    The place of an empirical optimum settles as the cube root of the evidence. That is
    counted in distinct scores, so that weights act as repeated rows, at any scale.
    """
    tp, errors = curve.tp, curve.fp[best] + curve.fn[best]
    overlap = errors / (errors + 2 * tp[best])
    evidence = np.count_nonzero(tp[1:] != tp[:-1])
    return 0.4 * overlap / max(evidence / 100, 1) ** (1 / 3)
