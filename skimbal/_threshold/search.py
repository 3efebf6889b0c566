"""The search for a rule, on scored rows of two or more classes."""

from typing import Any, NamedTuple

import numpy as np

from skimbal._threshold.choice import steady_best, threshold_at
from skimbal._threshold.curve import Curve, threshold_curve
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import check_certifiable, explain_unmet, meets_limits
from skimbal._threshold.objective import ScorerObjective
from skimbal._threshold.offsets import search_offsets
from skimbal._threshold.rows import Scored, check_class_sizes, each_fold
from skimbal._threshold.scores import decide


class Rule(NamedTuple):
    """A threshold or offsets, with its objective and the curve on held-out rows."""

    threshold: Any
    score: Any = None
    curve: Any = None


def check_evidence(goal: Goal, codes: np.ndarray, weights: Any, grouped: bool) -> None:
    """Require held-out rows that can support the goal, whatever their scores."""
    check_class_sizes(goal.classes, codes, weights, "held-out")
    if goal.confidence is None:
        return
    if weights is not None or grouped:
        raise ValueError(
            f"confidence={goal.confidence} holds only for independent rows of equal "
            "weight. Drop confidence, or drop sample_weight and groups and hold out "
            "one row a group."
        )
    check_certifiable(goal.limits, goal.confidence, codes == goal.positive)


def search(goal: Goal, scored: Scored, threshold: float | None = None) -> Rule:
    """Find the rule that meets the goal best, or only measure a given `threshold`."""
    if goal.positive is None:
        offsets = search_offsets(goal, scored)
        return Rule(offsets, score_of(goal, scored, offsets))

    curve = _scored_curve(goal, scored)
    if threshold is not None:
        return Rule(threshold, score_of(goal, scored, threshold), curve)
    index = _choose(goal, curve)
    if index is None:
        raise ValueError(explain_unmet(curve, goal.limits, goal.confidence))
    threshold = threshold_at(curve["threshold"], index)
    if isinstance(goal.objective, ScorerObjective):
        curve["score"][index] = score_of(goal, scored, threshold)
    return Rule(threshold, float(curve["score"][index]), curve)


def fold_thresholds(goal: Goal, scored: Scored, pooled: Rule) -> np.ndarray:
    """Search each fold alone; NaN where one lacks a class or cannot meet the limits."""
    n_folds, n_classes = len(scored["fold_sizes"]), len(goal.classes)
    if n_folds == 1:
        return np.array([pooled.threshold])
    found = np.full((n_folds, *np.shape(pooled.threshold)), np.nan)
    for i, fold in enumerate(each_fold(scored)):
        if not np.bincount(fold["codes"], fold["weights"], n_classes).all():
            continue
        if goal.positive is None:
            found[i] = search_offsets(goal, fold)
        elif (index := _choose(goal, curve := _scored_curve(goal, fold))) is not None:
            found[i] = threshold_at(curve["threshold"], index)
    return found


def _scored_curve(goal: Goal, scored: Scored) -> Curve:
    scores = scored["scores"]
    curve = threshold_curve(scored["codes"] == goal.positive, scores, scored["weights"])
    tp, fp, fn, tn = (curve[name] for name in ("tp", "fp", "fn", "tn"))
    counts = [[tn, fp], [fn, tp]] if goal.positive else [[tp, fn], [fp, tn]]
    curve["score"] = goal.objective.of_rules(
        scored, counts, lambda i: decide(scores, curve["threshold"][i], goal.positive)
    )
    return curve


def _choose(goal: Goal, curve: Curve) -> int | None:
    """Return the steady peak if the limits allow it, else the best that they allow."""
    allowed = meets_limits(curve, goal.limits, goal.confidence)
    if not allowed.any():
        return None
    scores, fp, best = curve["score"], curve["fp"], steady_best(curve)
    if not allowed[best]:
        best = int(np.where(allowed, scores, -np.inf).argmax())
    # A precision of 1 ties many rules: take the positives that cost no false alarm.
    free = slice(best, fp.searchsorted(fp[best], side="right"))
    return best + int(
        np.flatnonzero(allowed[free] & (scores[free] == scores[best]))[-1]
    )


def score_of(goal: Goal, scored: Scored, threshold: Any) -> float:
    """Return the objective of one threshold, or of one set of offsets."""
    predicted = decide(scored["scores"], threshold, goal.positive)
    return goal.objective.of_rule(scored, predicted)
