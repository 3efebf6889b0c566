"""Searching the curve of two classes for the best threshold.

The objective's highest point on the held-out rows owes much to the luck of single rows.
So the objective is first smoothed with a Gaussian kernel, whose bandwidth grows with
the overlap of the classes and shrinks with the number of positives. The limits then
apply to the exact, unsmoothed rates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit

from skimbal._persistence.codec import saved_as
from skimbal._threshold.curve import Curve
from skimbal._threshold.limits import Limits
from skimbal._threshold.objectives import Objective
from skimbal._threshold.scores import HeldOut
from skimbal._utils.metrics import Confusion

# The smoothing covers this many bandwidths to either side, at this many steps in each.
_N_BANDWIDTHS, _STEPS = 8, 10


@saved_as("Rule")
@dataclass(frozen=True)
class Rule:
    """A decision rule, which turns scores into classes.

    With two classes, it flags a row as `positive` if its score is at least `threshold`.
    With more, `positive` is None and `threshold` holds an offset for each class: the
    highest score less its offset wins.
    """

    threshold: float | np.ndarray
    positive: int | None

    def decision_function(self, scores: np.ndarray) -> np.ndarray:
        """Return scores relative to the threshold, in scikit-learn's convention."""
        if self.positive == 0:
            return self.threshold - scores
        decisions = scores - self.threshold
        if self.positive == 1 and not decisions.all():  # the threshold itself flags
            decisions[decisions == 0] = np.finfo(decisions.dtype).tiny
        return decisions

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's class code."""
        decisions = self.decision_function(scores)
        if self.positive is None:
            return decisions.argmax(axis=1)
        return (decisions > 0).astype(np.intp)


def along_curve(objective: Objective, held_out: HeldOut) -> np.ndarray:
    """Return the objective at each threshold of the held-out curve."""
    curve, positive = held_out.curve, held_out.positive

    def predict(point: int) -> np.ndarray:
        return Rule(curve.threshold[point], positive).predict(held_out.scores)

    return objective.score_rules(held_out, _confusion(curve, positive), predict)


def choose_point(
    held_out: HeldOut, objectives: np.ndarray, limits: Limits
) -> int | None:
    """Return the smoothed peak if the limits allow it, else the best point they do."""
    curve, allowed = held_out.curve, limits.allowed(held_out)
    if not allowed.any():
        return None
    best = smoothed_peak(curve, objectives)
    if not allowed[best]:
        best = int(np.where(allowed, objectives, -np.inf).argmax())
    # Among rules that tie, flag more where that is free. A budget is there to be spent,
    # since new positives will score below the last held-out one. Without a budget, take
    # only the positives that cost no false alarm, as at a precision of 1.
    ties = np.logical_and.accumulate(objectives[best:] == objectives[best])
    is_free = limits.has_budget | (curve.fp[best:] == curve.fp[best])
    return best + int(np.flatnonzero(ties & is_free & allowed[best:])[-1])


def savings_threshold(rows: HeldOut, limits: Limits) -> float | None:
    """Return the best threshold on expected savings, if any meets the limits.

    That is zero wherever the limits allow. The rows' own costs are no guide to it,
    since a few large amounts decide where their total peaks.
    """
    curve, allowed = rows.curve, limits.allowed(rows)
    at_zero = curve.point_of(0)
    has_floor = any(limit.is_floor for limit in limits.each)
    if allowed[at_zero] or (at_zero == 0 and not has_floor):
        return 0.0
    if not allowed.any():
        return None
    expected = np.cumsum(curve.threshold * np.diff(curve.alerts, prepend=0))
    return threshold_at(curve, int(np.where(allowed, expected, -np.inf).argmax()))


def budget_threshold(rows: HeldOut, limits: Limits) -> float:
    """Return the lowest threshold within a maximum alert rate. Ties stay together."""
    point = np.flatnonzero(limits.allowed(rows)).max(initial=0)
    return threshold_at(rows.curve, int(point))


def threshold_at(curve: Curve, point: int) -> float:
    """Return a threshold midway between the last flagged score and the next one."""
    if point in (0, len(curve) - 1):
        return float(curve.threshold[point])
    flagged, passed = curve.threshold[point : point + 2]
    middle = flagged / 2 + passed / 2
    return float(middle if middle > passed else flagged)


def smoothed_peak(curve: Curve, objectives: np.ndarray) -> int:
    """Return the point at which the smoothed objective peaks.

    The smoothing runs along the alert rate, not the threshold, so that outliers and
    units do not matter.
    """
    best = int(objectives.argmax())
    offsets = np.linspace(-_N_BANDWIDTHS, _N_BANDWIDTHS, 2 * _N_BANDWIDTHS * _STEPS + 1)
    positions = _position(curve, best) + _bandwidth(curve, best) * offsets
    nearest = _nearest(curve, positions)
    smooth = gaussian_filter1d(objectives[nearest], _STEPS, mode="nearest")
    peak = int(nearest[smooth.argmax()])
    return peak if objectives[peak] < objectives[best] else best


def _confusion(curve: Curve, positive: int | None) -> Confusion:
    tp, fp, fn, tn = curve.tp, curve.fp, curve.fn, curve.tn
    return Confusion([[tn, fp], [fn, tp]] if positive == 1 else [[tp, fn], [fp, tn]])


def _position(curve: Curve, point: int) -> np.ndarray:
    """Return the logit of the alert rate, which is the axis of the smoothing."""
    padding = _padding(curve)
    return logit((curve.alert_rate[point] + padding) / (1 + 2 * padding))


def _nearest(curve: Curve, positions: np.ndarray) -> np.ndarray:
    """Return the points that lie nearest to some values of `_position`."""
    padding, rates = _padding(curve), curve.alert_rate
    wanted = expit(positions) * (1 + 2 * padding) - padding
    above = rates.searchsorted(wanted).clip(1, len(rates) - 1)
    below_is_nearer = wanted - rates[above - 1] < rates[above] - wanted
    return np.where(below_is_nearer, above - 1, above)


def _padding(curve: Curve) -> float:
    """Return what keeps the logit of the alert rate finite at the ends."""
    prevalence = curve.n_positives / curve.alerts[-1]
    return min(prevalence, 1 - prevalence) / 2


def _bandwidth(curve: Curve, best: int) -> float:
    """Return how far to smooth, which is not at all when the classes separate.

    The error of an empirical optimum falls as the cube root of the sample size.
    """
    errors = curve.fp[best] + curve.fn[best]
    overlap = errors / (errors + 2 * curve.tp[best])
    # Distinct scores are counted, so that weights act as repeated rows.
    n_positives = np.count_nonzero(curve.tp[1:] != curve.tp[:-1])
    return 0.4 * overlap / max(n_positives / 100, 1) ** (1 / 3)
