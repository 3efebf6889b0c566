"""The goal of a tuning: an objective to maximise, subject to limits.

A `Goal` is the user's options as they were at the fit. The checks below it refuse a
goal that no scores could serve, so they can all run before any model is trained.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from skimbal._persistence.codec import saved_as
from skimbal._threshold.calibration import calibration_mask
from skimbal._threshold.costs import (
    CostColumns,
    Costs,
    OutcomeCosts,
    RowCosts,
    cost_columns,
    unit_costs,
)
from skimbal._threshold.limits import LIMIT_NAMES, Limit, Limits
from skimbal._threshold.objectives import (
    CountObjective,
    Objective,
    ScorerInput,
    Scoring,
    make_objective,
)
from skimbal._threshold.scores import HeldOut
from skimbal._utils.arrays import Label
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.validation import check_number

OPTION_NAMES = ("threshold", "scoring", "costs", *LIMIT_NAMES, "confidence")


@saved_as("Goal")
@dataclass(frozen=True)
class Goal:
    """Maximise an objective among the rules that meet some limits, or fix the rule.

    `ThresholdTuner` documents the options.
    """

    classes: np.ndarray
    positive: int | None  # the code of the class to flag; None among more than two
    threshold: float | str = "auto"
    scoring: Scoring = "auto"
    costs: Costs | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    max_alert_rate: float | None = None
    confidence: float | None = None

    @classmethod
    def from_options(
        cls, options: Mapping[str, Any], classes: np.ndarray, positive: int | None
    ) -> Self:
        """Take a goal from among an estimator's options, and check it."""
        own = {name: options[name] for name in OPTION_NAMES if name in options}
        own["costs"] = deepcopy(own["costs"])  # the user may go on to change theirs
        goal = cls(classes, positive, **own)
        goal.limits.check(len(classes))
        goal.objective()
        return goal

    def options(self) -> dict[str, object]:
        """Return the estimator's options that stand for this goal."""
        return deepcopy({"costs": self.costs}) | {
            name: getattr(self, name) for name in OPTION_NAMES if name != "costs"
        }

    @property
    def pos_label(self) -> Label | None:
        """The positive class's label, if there is one."""
        return None if self.positive is None else self.classes.tolist()[self.positive]

    @property
    def flagged(self) -> int:
        """The code of the positive class, for a goal that is known to have one."""
        return cast(int, self.positive)

    @property
    def cost_columns(self) -> tuple[str, ...]:
        """The names of the columns of X that hold costs, if those differ by row."""
        return cost_columns(self.costs)

    @property
    def outcome_costs(self) -> OutcomeCosts:
        """The costs, for a goal that is known to have `cost_columns`."""
        return OutcomeCosts(**cast(dict, self.costs))

    def row_costs(self, columns: CostColumns) -> RowCosts | None:
        """Return the costs of the rows that `columns` holds, if costs name columns."""
        return columns.row_costs(self.outcome_costs) if self.cost_columns else None

    @property
    def fixed_threshold(self) -> float | None:
        """The threshold, unless it is to be tuned."""
        return None if isinstance(self.threshold, str) else float(self.threshold)

    @property
    def limits(self) -> Limits:
        values = {name: getattr(self, name) for name in LIMIT_NAMES}
        each = (
            Limit(name, value) for name, value in values.items() if value is not None
        )
        return Limits(tuple(each), self.confidence)

    def objective(self, scorer_input: ScorerInput | None = None) -> Objective:
        """Return what to maximise. Only a custom scorer reads `scorer_input`."""
        if self.costs is not None and self.scoring != "auto":
            raise ValueError(
                f"costs takes the place of scoring, but scoring={self.scoring!r}. Set "
                "only one."
            )
        scoring, n_classes = self.resolved_scoring, len(self.classes)
        return make_objective(
            scoring, self.costs, n_classes, self.positive, scorer_input or ScorerInput()
        )

    def check_threshold(self, method: str) -> None:
        """Require any fixed threshold to suit this goal, and the scores of `method`."""
        interval = "[0, 1]" if method == "predict_proba" else "(-inf, inf)"
        check_number("threshold", self.threshold, interval, also=["auto"])
        if self.fixed_threshold is None:
            return
        if self.positive is None:
            raise ValueError(
                f"threshold={self.threshold} needs two classes, but y has "
                f"{len(self.classes)}. Use threshold='auto', which tunes one offset a "
                "class."
            )
        if self.cost_columns:
            raise ValueError(
                f"threshold={self.threshold} is fixed, but with costs by row each row "
                "is flagged by its own expected saving. Use threshold='auto', or "
                "numbers for costs."
            )
        if self.limits:
            raise ValueError(
                f"threshold={self.threshold} is fixed, so it cannot be tuned to meet "
                f"{self.limits}. Use threshold='auto', or drop the limit."
            )

    @property
    def resolved_scoring(self) -> Scoring:
        """The `scoring`, where "auto" is the metric that opposes the limits."""
        if self.scoring != "auto":
            return self.scoring
        if self.limits:
            return "recall" if self.min_recall is None else "precision"
        return "f1_macro" if self.positive is None else "f1"

    @property
    def objective_name(self) -> str:
        """What the goal is judged by: "cost", a metric, or the user's "scorer"."""
        if self.costs is not None:
            return "cost"
        scoring = self.resolved_scoring
        return scoring if isinstance(scoring, str) else "scorer"


def check_trade_off(goal: Goal, objective: Objective, labels: Labels) -> None:
    """Refuse an objective under which a useless rule is as good as a perfect one.

    This is the first call of a custom scorer, so an unsuitable one fails here too.
    """
    if goal.cost_columns:
        objective = replace(goal, costs=unit_costs(cast(dict, goal.costs))).objective()
    if isinstance(objective, CountObjective):
        labels = Labels(goal.classes, np.arange(len(goal.classes)).repeat(2))
    rows = HeldOut.from_scores(labels, labels.codes, goal.positive)
    perfect = objective.score(rows, labels.codes)
    if goal.positive is None:
        return

    flag_all = np.full(len(labels), goal.positive)
    opposed = any(limit.name != "min_recall" for limit in goal.limits.each)
    if objective.score(rows, flag_all) >= perfect and not opposed:
        raise ValueError(
            "Flagging every row gives the best value of this scoring or these "
            "costs. Add min_precision, max_fpr or max_alert_rate, or use "
            "scoring='f1'."
        )
    positives = np.flatnonzero(labels.codes == goal.positive)
    flag_one = 1 - flag_all
    flag_one[positives[:1]] = goal.positive
    opposed = goal.min_recall is not None or len(positives) < 2
    if not opposed and objective.score(rows, flag_one) >= perfect:
        raise ValueError(
            "Flagging a single positive gives the best value of this scoring or "
            "these costs. Add min_recall, or use scoring='f1'."
        )


def check_held_out(goal: Goal, labels: Labels, groups: Groups) -> None:
    """Require held-out rows that can support the goal, whatever their scores."""
    check_class_sizes(labels, "held-out")
    if goal.confidence is None:
        return
    check_unweighted(goal, labels)
    aside = "" if groups.are_duplicates else ", counting each group once"
    if goal.cost_columns:
        is_tested = ~calibration_mask(labels, groups)
        check_class_sizes(labels[~is_tested], "calibrating")
        labels, groups = labels[is_tested], groups[is_tested]
        aside += ", beside the third that calibrates costs by row"
    distinct = groups.per_class(labels)
    n_positives = int(distinct[goal.positive])
    goal.limits.check_certifiable(n_positives, distinct.sum(), aside)


def check_reusable(goal: Goal, held_out: HeldOut) -> None:
    """Require that rows which were scored for another goal can support this one."""
    if goal.confidence is not None and held_out.by_members:
        raise ValueError(
            f"confidence={goal.confidence} needs rows that the model never saw, "
            "but these scores are from single members of the network, on rows that "
            "stopped its training. Set confidence before fit, which then holds "
            "rows out for it, or pass retune a new X and y."
        )
    check_splits(goal, len(held_out.fold_sizes), held_out.leaks)
    check_held_out(goal, held_out.as_sampled().labels, held_out.groups)


def check_unweighted(goal: Goal, labels: Labels) -> None:
    """Require rows of equal weight, as the binomial tests assume."""
    if labels.weights is not None:
        raise ValueError(
            f"confidence={goal.confidence} holds only for rows of equal weight. Drop "
            "confidence or sample_weight."
        )


def check_splits(goal: Goal, n_folds: int, leaks: bool) -> None:
    """Require that a guarantee is about one model, and rows that are new to it."""
    if goal.confidence is not None and n_folds > 1:
        raise ValueError(
            f"confidence={goal.confidence} holds only for the model that was "
            f"scored, but {n_folds} folds score {n_folds} others. Fit with "
            "cv='auto' or a fraction, or retune on new rows."
        )
    if goal.confidence is not None and leaks:
        raise ValueError(
            f"confidence={goal.confidence} needs distinct held-out rows that are "
            "not trained on, but cv repeats some. Fit with cv='auto' or a "
            "fraction, or retune on new rows."
        )


def check_class_sizes(labels: Labels, where: str, n_folds: int = 1) -> None:
    """Require each class to have a row for each fold, not counting zero weights."""
    for label, size in zip(labels.classes.tolist(), labels.sizes, strict=True):
        if size < n_folds:
            remedy = f"pass cv={size}" if size > 1 else "split the rows another way"
            raise ValueError(
                f"Class {label!r} has {size} of the {labels.sizes.sum()} {where} rows, "
                f"but needs at least {n_folds}. Add rows of that class, or {remedy}."
            )


def check_needs_no_labels(goal: Goal, remedy: str) -> None:
    """Require a goal that unlabelled rows can tune: only a maximum alert rate."""
    if goal.max_alert_rate is None:
        raise ValueError(
            "Without labels, retune can only reset max_alert_rate, which is not set. "
            f"Set it, or {remedy}."
        )
    lifted: dict[str, str | None] = {
        limit.name: None for limit in goal.limits.each if limit.name != "max_alert_rate"
    }
    if goal.scoring not in ("auto", "recall"):
        lifted["scoring"] = "auto"
    if goal.costs is not None and not goal.cost_columns:
        lifted["costs"] = None
    if lifted:
        held = " and ".join(f"{name}={getattr(goal, name)!r}" for name in lifted)
        lifts = ", ".join(f"{name}={value!r}" for name, value in lifted.items())
        raise ValueError(
            f"Tuning for {held} needs labels. Pass {lifts} to keep only the budget, "
            f"or {remedy}."
        )
