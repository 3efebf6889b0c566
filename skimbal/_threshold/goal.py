"""The user's options, checked and turned into an objective and limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from skimbal._threshold.limits import LIMITS, check_limits, describe
from skimbal._threshold.metrics import (
    ALL_CLASS_METRICS,
    POSITIVE_CLASS_METRICS,
    cost_metric,
)
from skimbal._threshold.objective import CountObjective, Objective, ScorerObjective
from skimbal._threshold.rows import all_rows
from skimbal._validation import check_number

OPTIONS = ("scoring", "costs", *LIMITS, "confidence")
_NAMES = {*POSITIVE_CLASS_METRICS, *ALL_CLASS_METRICS}


@dataclass(frozen=True)
class Goal:
    """Maximise `objective` among the rules that meet `limits`."""

    classes: np.ndarray
    positive: int | None
    objective: Objective
    limits: dict[str, float]
    confidence: float | None

    @property
    def pos_label(self) -> Any:
        """The positive class's label, if there is one."""
        return None if self.positive is None else self.classes.tolist()[self.positive]


def make_goal(
    options: Mapping[str, Any],
    classes: np.ndarray,
    positive: int | None,
    X: Any = None,
    params: dict[str, Any] | None = None,
    n_rows: int = 0,
) -> Goal:
    """Check the options. A custom scorer gets `X` and `params`, of `n_rows` rows."""
    limits = check_limits(options, len(classes))
    scoring, costs = options["scoring"], options["costs"]
    if costs is not None and scoring != "auto":
        raise ValueError(
            f"costs takes the place of scoring, but scoring={scoring!r}. Set only one."
        )
    if scoring == "auto":
        scoring = _default_scoring(limits, positive)

    objective: Objective
    if costs is not None:
        metric = cost_metric(costs, len(classes), positive)
        objective = CountObjective(metric, len(classes))
    elif isinstance(scoring, str) and scoring in _NAMES:
        objective = CountObjective(_named_metric(scoring, positive), len(classes))
    else:
        objective = ScorerObjective(_scorer(scoring), classes, X, params or {}, n_rows)
    return Goal(classes, positive, objective, limits, options["confidence"])


def _default_scoring(limits: Mapping[str, float], positive: int | None) -> str:
    """Return the metric that "auto" stands for: the one that opposes the limits."""
    if limits:
        return "precision" if "min_recall" in limits else "recall"
    return "f1_macro" if positive is None else "f1"


def _named_metric(name: str, positive: int | None) -> Any:
    if name in ALL_CLASS_METRICS:
        return ALL_CLASS_METRICS[name]
    if positive is None:
        raise ValueError(
            f"scoring={name!r} needs two classes. With more, use an average such as "
            "'f1_macro' or 'balanced_accuracy'."
        )
    return partial(POSITIVE_CLASS_METRICS[name], k=positive)


def _scorer(scoring: Any) -> Any:
    if callable(scoring) and {"y_pred", "y_score"} & {*signature(scoring).parameters}:
        raise ValueError(
            f"scoring={scoring!r} is a metric, not a scorer. Wrap it in "
            "sklearn.metrics.make_scorer."
        )
    if not (callable(scoring) or scoring in get_scorer_names()):
        raise ValueError(
            "scoring must be 'auto', a scorer or the name of a label metric, such as "
            f"'f1', 'balanced_accuracy', 'matthews_corrcoef' or 'g_mean'; got "
            f"{scoring!r}."
        )
    return get_scorer(scoring)


def check_threshold(threshold: Any, goal: Goal, method: str) -> float | None:
    """Return the fixed threshold, or None if it is to be tuned."""
    interval = "[0, 1]" if method == "predict_proba" else "(-inf, inf)"
    check_number("threshold", threshold, interval, also=["auto"])
    if threshold == "auto":
        return None
    if goal.positive is None:
        raise ValueError(
            f"threshold={threshold} needs two classes, but y has {len(goal.classes)}. "
            "Use threshold='auto', which tunes one offset a class."
        )
    if goal.limits:
        raise ValueError(
            f"threshold={threshold} is fixed, so it cannot be tuned to meet "
            f"{describe(goal.limits)}. Use threshold='auto', or drop the limit."
        )
    return float(threshold)


def check_trade_off(goal: Goal, codes: np.ndarray, weights: Any) -> None:
    """Refuse an objective under which a useless rule is as good as a perfect one.

    This is the first call of a custom scorer, so an unsuitable one fails here too.
    """
    if isinstance(goal.objective, CountObjective):
        codes, weights = np.arange(len(goal.classes)).repeat(2), None
    judge = partial(goal.objective.of_rule, all_rows(codes, codes, weights))
    perfect = judge(codes)
    if goal.positive is None:
        return
    positives = np.flatnonzero(codes == goal.positive)
    flag_all = np.full_like(codes, goal.positive)
    flag_one = 1 - flag_all
    flag_one[positives[:1]] = goal.positive
    if judge(flag_all) >= perfect and not goal.limits.keys() - {"min_recall"}:
        raise ValueError(
            "Flagging every row gives the best value of this scoring or these costs. "
            "Add min_precision, max_fpr or max_alert_rate, or use scoring='f1'."
        )
    unopposed = len(positives) > 1 and "min_recall" not in goal.limits
    if unopposed and judge(flag_one) >= perfect:
        raise ValueError(
            "Flagging a single positive gives the best value of this scoring or these "
            "costs. Add min_recall, or use scoring='f1'."
        )
