"""The search along the curve of two classes."""

import numpy as np

from skimbal._threshold.curve import Curve
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.rule import Threshold
from skimbal._threshold.search.limits import Limits
from skimbal._threshold.search.objectives import CountObjective, Objective
from skimbal._threshold.search.smoothing import steady_best, towards_expected_best
from skimbal._utils.metrics import Confusion


def along_curve(objective: Objective, held_out: HeldOut, positive: int) -> np.ndarray:
    """Return the objective at each threshold of the held-out curve."""
    curve = held_out.curve

    def predict(point: int) -> np.ndarray:
        return Threshold(curve.threshold[point], positive).decide(held_out.scores)

    return objective.of_rules(held_out, _confusion(curve, positive), predict)


def _confusion(curve: Curve, positive: int | None) -> Confusion:
    tp, fp, fn, tn = curve.tp, curve.fp, curve.fn, curve.tn
    return Confusion([[tn, fp], [fn, tp]] if positive == 1 else [[tp, fn], [fp, tn]])


def choose_point(
    held_out: HeldOut,
    objectives: np.ndarray,
    limits: Limits,
    objective: Objective,
) -> int | None:
    """Return the steady peak if the limits allow it, else the best that they allow."""
    curve, allowed = held_out.curve, limits.allowed(held_out)
    if not allowed.any():
        return None
    best = steady_best(curve, objectives)
    if isinstance(objective, CountObjective):
        best = towards_expected_best(
            curve, best, lambda c: objective.metric(_confusion(c, held_out.positive))
        )
    if not allowed[best]:
        best = int(np.where(allowed, objectives, -np.inf).argmax())
    # A precision of 1 ties many rules: take the positives that cost no false alarm.
    free = slice(best, curve.fp.searchsorted(curve.fp[best], side="right"))
    as_good = allowed[free] & (objectives[free] == objectives[best])
    return best + int(np.flatnonzero(as_good)[-1])


def threshold_at(curve: Curve, point: int) -> float:
    """Return a threshold midway between the last flagged score and the next one."""
    if point in (0, len(curve) - 1):
        return float(curve.threshold[point])
    flagged, passed = curve.threshold[point : point + 2]
    middle = flagged / 2 + passed / 2
    return float(middle if middle > passed else flagged)
