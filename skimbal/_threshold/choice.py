"""From a goal and held-out scores to a rule."""

from dataclasses import replace

import numpy as np

from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.money.posterior import Posterior
from skimbal._threshold.money.savings import calibrating_rows, least_saving
from skimbal._threshold.rule import Offsets, Rule, Threshold
from skimbal._threshold.search.limits import OutOfReach
from skimbal._threshold.search.objectives import Objective
from skimbal._threshold.search.offsets import search_offsets
from skimbal._threshold.search.thresholds import along_curve, choose_point, threshold_at
from skimbal._threshold.tuning import Tuning


def tune(goal: Goal, objective: Objective, held_out: HeldOut | None) -> Tuning:
    """Find the rule that meets the goal best, or only measure one that it fixes."""
    if goal.positive is not None and goal.fixed_threshold is not None:
        fixed = Threshold(goal.fixed_threshold, goal.positive)
        return (
            Tuning(fixed) if held_out is None else _measure(fixed, objective, held_out)
        )
    if held_out is None:
        raise ValueError(
            "A fit with a fixed threshold holds no rows out. Pass retune an X and y "
            "that the model did not train on."
        )
    if held_out.costs is not None:
        return _by_saving(goal, objective, held_out)
    if held_out.margins is not None:
        # Probabilities are the documented units, so keep to them where they will do.
        finer = _search(goal, objective, held_out.on_margins())
        cuts_a_tie = held_out.margins.cuts_a_tie(float(finer.rule.value))
        if cuts_a_tie or not goal.limits.allowed(held_out).any():
            return replace(finer, held_out=held_out, on_margins=True)
    return _search(goal, objective, held_out)


def _search(goal: Goal, objective: Objective, held_out: HeldOut) -> Tuning:
    rule: Rule
    if goal.positive is None:
        rule, objectives = search_offsets(objective, held_out), None
        value = objective.of_rule(held_out, rule.decide(held_out.scores))
    else:
        objectives = along_curve(objective, held_out, goal.positive)
        point = choose_point(held_out, objectives, goal.limits, objective)
        if point is None:
            raise OutOfReach(goal.limits.explain_unmet(held_out))
        rule = Threshold(threshold_at(held_out.curve, point), goal.positive)
        if not objective.is_exact_along_curve:
            objectives[point] = objective.of_rule(
                held_out, rule.decide(held_out.scores)
            )
        value = float(objectives[point])

    if len(held_out.fold_sizes) == 1:
        by_fold = [rule.value]
    else:
        by_fold = [_own_choice(goal, objective, fold) for fold in held_out.folds()]
    return Tuning(rule, held_out, value, objectives, np.array(by_fold))


def _by_saving(goal: Goal, objective: Objective, held_out: HeldOut) -> Tuning:
    """Calibrate the scores, and flag the rows that are expected to save the most."""
    rows, on_margins = held_out.on_margins(), held_out.margins is not None
    calibrating = None
    if goal.confidence is None:
        calibration = Posterior.fit(rows)
    else:
        calibrating = calibrating_rows(rows.labels, rows.row_groups)
        calibration = Posterior.fit(rows.part(calibrating))
        rows = rows.part(~calibrating)
    rows = calibration.in_savings(rows)

    threshold = least_saving(rows, goal.limits)
    if threshold is None:
        raise OutOfReach(goal.limits.explain_unmet(rows))
    by_fold = [
        least_saving(fold, goal.limits) if fold.labels.totals.all() else None
        for fold in rows.folds()
    ]
    return replace(
        _measure(Threshold(threshold, goal.flagged), objective, rows),
        held_out=held_out,
        fold_thresholds=np.array(by_fold, np.float64),
        on_margins=on_margins,
        calibration=calibration,
        calibrating=calibrating,
    )


def _measure(rule: Threshold, objective: Objective, held_out: HeldOut) -> Tuning:
    value = objective.of_rule(held_out, rule.decide(held_out.scores))
    return Tuning(
        rule, held_out, value, along_curve(objective, held_out, rule.positive)
    )


def _own_choice(goal: Goal, objective: Objective, fold: HeldOut) -> float | np.ndarray:
    """Search one fold; NaN if it lacks a class or cannot meet the limits."""
    has_every_class = fold.labels.totals.all()
    if goal.positive is None:
        unknown = Offsets(np.full(len(goal.classes), np.nan))
        return (search_offsets(objective, fold) if has_every_class else unknown).value
    if not has_every_class:
        return np.nan
    objectives = along_curve(objective, fold, goal.positive)
    point = choose_point(fold, objectives, goal.limits, objective)
    return np.nan if point is None else threshold_at(fold.curve, point)
