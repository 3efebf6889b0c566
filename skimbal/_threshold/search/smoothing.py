"""The point of a curve that should do best on new rows."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit

from skimbal._threshold.curve import Curve, spread
from skimbal._threshold.search.expectation import expected_curve

# The smoothing looks this many widths to either side, at this many steps a width.
_REACH, _STEPS = 8, 10
# A calibration reads about this many points, and moves a peak up to this many widths.
_CALIBRATION_POINTS, _MAX_PULL = 400, 2


def steady_best(curve: Curve, objectives: np.ndarray) -> int:
    """Return the objective's peak, once the luck of single rows is smoothed out.

    The smoothing runs along the alert rate, not the threshold, so that outliers and
    units do not matter.
    """
    best = int(objectives.argmax())
    offsets = np.linspace(-_REACH, _REACH, 2 * _REACH * _STEPS + 1)
    nearest = _nearest(curve, _place(curve, best) + _width(curve, best) * offsets)
    smooth = gaussian_filter1d(objectives[nearest], _STEPS, mode="nearest")
    peak = int(nearest[smooth.argmax()])
    return peak if objectives[peak] < objectives[best] else best


def towards_expected_best(
    curve: Curve, peak: int, judge: Callable[[Curve], np.ndarray]
) -> int:
    """Move half-way from a peak to the best point by calibrated probabilities.

    The peak rests on the few rows around it, and the calibration on all the rows but
    also on its own shape. They err in different ways, so their mean is steadier.
    """
    if not (most := _MAX_PULL * _width(curve, peak)):
        return peak
    points = spread(len(curve), _CALIBRATION_POINTS)
    expected = expected_curve(curve[points], _evidence(curve))
    start, end = _place(curve, peak), _place(curve, points[judge(expected).argmax()])
    return int(_nearest(curve, start + np.clip((end - start) / 2, -most, most)))


def _place(curve: Curve, point: int) -> np.ndarray:
    """Stretch the alert rate at both ends, where each row moves the rates most."""
    margin = _margin(curve)
    return logit((curve.alert_rate[point] + margin) / (1 + 2 * margin))


def _nearest(curve: Curve, places: np.ndarray) -> np.ndarray:
    """Return the points that lie nearest to some values of `_place`."""
    margin, rates = _margin(curve), curve.alert_rate
    wanted = expit(places) * (1 + 2 * margin) - margin
    above = rates.searchsorted(wanted).clip(1, len(rates) - 1)
    below_is_nearer = wanted - rates[above - 1] < rates[above] - wanted
    return np.where(below_is_nearer, above - 1, above)


def _margin(curve: Curve) -> float:
    """Return what keeps the logit of the alert rate finite at the ends."""
    prevalence = curve.n_positives / curve.alerts[-1]
    return min(prevalence, 1 - prevalence) / 2


def _width(curve: Curve, best: int) -> float:
    """Return how far to smooth, which is not at all when the classes separate.

    The place of an empirical optimum settles as the cube root of the evidence.
    """
    errors = curve.fp[best] + curve.fn[best]
    overlap = errors / (errors + 2 * curve.tp[best])
    return 0.4 * overlap / max(_evidence(curve) / 100, 1) ** (1 / 3)


def _evidence(curve: Curve) -> int:
    """Count the positives' distinct scores, so that weights act as repeated rows."""
    return int(np.count_nonzero(curve.tp[1:] != curve.tp[:-1]))
