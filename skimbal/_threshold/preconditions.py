"""What a goal needs of its objective and its held-out rows, whatever their scores."""

from dataclasses import replace
from typing import cast

import numpy as np

from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.money.savings import calibrating_rows
from skimbal._threshold.search.objectives import CountObjective, Objective
from skimbal._threshold.search.scoring import nominal
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels


def check_trade_off(goal: Goal, objective: Objective, labels: Labels) -> None:
    """Refuse an objective under which a useless rule is as good as a perfect one.

    This is the first call of a custom scorer, so an unsuitable one fails here too.
    """
    if goal.cost_columns:
        objective = replace(goal, costs=nominal(cast(dict, goal.costs))).objective()
    if isinstance(objective, CountObjective):
        labels = Labels(goal.classes, np.arange(len(goal.classes)).repeat(2))
    rows = HeldOut.whole(labels, labels.codes, goal.positive)
    perfect = objective.of_rule(rows, labels.codes)
    if goal.positive is None:
        return

    flag_all = np.full(len(labels), goal.positive)
    opposed = any(limit.name != "min_recall" for limit in goal.limits.each)
    if objective.of_rule(rows, flag_all) >= perfect and not opposed:
        raise ValueError(
            "Flagging every row gives the best value of this scoring or these "
            "costs. Add min_precision, max_fpr or max_alert_rate, or use "
            "scoring='f1'."
        )
    positives = np.flatnonzero(labels.codes == goal.positive)
    flag_one = 1 - flag_all
    flag_one[positives[:1]] = goal.positive
    opposed = goal.min_recall is not None or len(positives) < 2
    if not opposed and objective.of_rule(rows, flag_one) >= perfect:
        raise ValueError(
            "Flagging a single positive gives the best value of this scoring or "
            "these costs. Add min_recall, or use scoring='f1'."
        )


def check_evidence(goal: Goal, labels: Labels, row_groups: Groups) -> None:
    """Require held-out rows that can support the goal, whatever their scores."""
    check_class_sizes(labels, "held-out")
    if goal.confidence is None:
        return
    check_independent(goal, labels, row_groups)
    aside = ""
    if goal.cost_columns:
        certifying = ~calibrating_rows(labels, row_groups)
        check_class_sizes(labels[~certifying], "calibrating")
        labels, row_groups = labels[certifying], row_groups[certifying]
        aside = ", beside the third that calibrates costs by row"
    distinct = row_groups.per_class(labels)
    n_positives = int(distinct[goal.positive])
    goal.limits.check_certifiable(n_positives, distinct.sum(), aside)


def check_independent(goal: Goal, labels: Labels, row_groups: Groups) -> None:
    """Require the sort of rows that a guarantee can rest on."""
    if labels.weights is not None or row_groups.given:
        raise ValueError(
            f"confidence={goal.confidence} holds only for independent rows of "
            "equal weight. Drop confidence, or drop sample_weight and groups and "
            "hold out one row a group."
        )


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
    check_evidence(goal, held_out.labels, held_out.row_groups)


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
