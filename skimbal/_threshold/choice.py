"""From a scored curve to the threshold that should do best on new rows."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit

from skimbal._threshold.curve import Curve

# The smoothing looks this many widths to either side, at this many steps a width.
_REACH, _STEPS = 8, 10


def steady_best(curve: Curve) -> int:
    """Return the peak of the score, once the luck of single rows is smoothed out.

    Ranks are smoothed over, not scores, so that outliers and units do not matter. They
    are stretched at both ends, where each row moves the rates most.
    """
    scores, rates = curve["score"], curve["alert_rate"]
    best = int(scores.argmax())
    prevalence = curve["tp"][-1] / (curve["tp"][-1] + curve["fp"][-1])
    margin = min(prevalence, 1 - prevalence) / 2
    centre = logit((rates[best] + margin) / (1 + 2 * margin))
    offsets = np.linspace(-_REACH, _REACH, 2 * _REACH * _STEPS + 1)
    grid = expit(centre + _width(curve, best) * offsets) * (1 + 2 * margin) - margin

    above = rates.searchsorted(grid).clip(1, len(rates) - 1)
    nearest = above - (grid - rates[above - 1] < rates[above] - grid)
    smooth = gaussian_filter1d(scores[nearest], _STEPS, mode="nearest")
    peak = int(nearest[smooth.argmax()])
    return peak if scores[peak] < scores[best] else best


def _width(curve: Curve, best: int) -> float:
    """Return how far to smooth, which is not at all when the classes separate.

    The place of an empirical optimum settles as the cube root of the evidence. That is
    counted in distinct scores, so that weights act as repeated rows, at any scale.
    """
    tp, errors = curve["tp"], curve["fp"][best] + curve["fn"][best]
    overlap = errors / (errors + 2 * tp[best])
    evidence = np.count_nonzero(tp[1:] != tp[:-1])
    return 0.4 * overlap / max(evidence / 100, 1) ** (1 / 3)


def threshold_at(thresholds: np.ndarray, index: int) -> float:
    """Return a threshold midway between the last flagged score and the next one."""
    if index in (0, len(thresholds) - 1):
        return float(thresholds[index])
    flagged, passed = thresholds[index : index + 2]
    middle = flagged / 2 + passed / 2
    return float(middle if middle > passed else flagged)
