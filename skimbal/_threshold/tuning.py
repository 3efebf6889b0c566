"""From a goal and held-out scores to a decision rule.

`tune` chooses among the searches: a threshold for two classes, offsets for more, or a
threshold on expected savings for example-dependent costs. `tune_budget` needs no
labels, and only fills a maximum alert rate. Neither sees the classifier itself.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skimbal._persistence.codec import saved_as
from skimbal._threshold.calibration import Calibrator, calibration_mask
from skimbal._threshold.goal import Goal, check_unweighted
from skimbal._threshold.limits import Limits, OutOfReach
from skimbal._threshold.multiclass import search_offsets
from skimbal._threshold.objectives import Objective
from skimbal._threshold.scores import HeldOut
from skimbal._threshold.search import (
    Rule,
    along_curve,
    budget_threshold,
    choose_point,
    savings_threshold,
    threshold_at,
)


@saved_as("Tuning")
@dataclass(frozen=True)
class Tuning:
    """A rule, the rows that it was tuned on, and how it did there."""

    rule: Rule
    held_out: HeldOut | None = None  # None if a fixed threshold held no rows out
    score: float | None = None  # the rule's objective
    curve_scores: np.ndarray | None = None  # the objective at each point of the curve
    fold_thresholds: np.ndarray | None = None  # what each fold alone would choose
    on_margins: bool = False  # whether the rule takes margins, not probabilities
    calibrator: Calibrator | None = None  # if the rule takes expected savings
    is_calibration: np.ndarray | None = None  # marks rows that only fitted that
    # The rows given to `tune_budget`. `held_out` is then kept only to calibrate on.
    unlabelled: HeldOut | None = None

    def in_rule_units(self, rows: HeldOut) -> HeldOut:
        """Return rows with the scores that the rule takes, which may be savings."""
        rows = rows.on_margins() if self.on_margins else rows
        return rows if self.calibrator is None else self.calibrator.transform(rows)

    @cached_property
    def evaluated(self) -> HeldOut | None:
        """The rows that the rule was evaluated on, in its units."""
        if self.held_out is None or self.unlabelled is not None:
            return None
        rows = self.in_rule_units(self.held_out)
        return rows if self.is_calibration is None else rows[~self.is_calibration]

    @cached_property
    def curve(self) -> dict[str, np.ndarray] | None:
        """The tuner's `curve_`."""
        if self.evaluated is None or self.curve_scores is None:
            return None
        return self.evaluated.curve.to_dict() | {"score": self.curve_scores}


def tune(goal: Goal, objective: Objective, held_out: HeldOut | None) -> Tuning:
    """Find the rule that best meets the goal, or only evaluate one that it fixes."""
    if goal.fixed_threshold is not None:
        rule = Rule(goal.fixed_threshold, goal.positive)
        return (
            Tuning(rule) if held_out is None else _evaluate(rule, objective, held_out)
        )
    if held_out is None:
        raise ValueError(
            "A fit with a fixed threshold holds no rows out. Pass retune an X and y "
            "that the model did not train on."
        )
    if goal.positive is None:
        return _tune_offsets(objective, held_out)
    if held_out.costs is not None:
        return _tune_savings(goal.limits, objective, held_out)
    if held_out.margins is not None:
        # Probabilities are the documented units, so keep to them where they will do.
        tuning = _tune_threshold(goal.limits, objective, held_out.on_margins())
        splits_a_tie = held_out.needs_margins(float(tuning.rule.threshold))
        if splits_a_tie or not goal.limits.allowed(held_out).any():
            return replace(tuning, held_out=held_out, on_margins=True)
    return _tune_threshold(goal.limits, objective, held_out)


def _tune_threshold(limits: Limits, objective: Objective, rows: HeldOut) -> Tuning:
    curve_scores = along_curve(objective, rows)
    point = choose_point(rows, curve_scores, limits)
    if point is None:
        raise OutOfReach(limits.explain_unmet(rows))
    rule = Rule(threshold_at(rows.curve, point), rows.positive)
    if not objective.is_exact_along_curve:
        curve_scores[point] = objective.score(rows, rule.predict(rows.scores))

    def search(fold: HeldOut) -> float | None:
        point = choose_point(fold, along_curve(objective, fold), limits)
        return None if point is None else threshold_at(fold.curve, point)

    by_fold = _fold_thresholds(rule, rows, search)
    return Tuning(rule, rows, float(curve_scores[point]), curve_scores, by_fold)


def _tune_offsets(objective: Objective, rows: HeldOut) -> Tuning:
    rule = search_offsets(objective, rows)
    score = objective.score(rows, rule.predict(rows.scores))
    by_fold = _fold_thresholds(
        rule, rows, lambda fold: search_offsets(objective, fold).threshold
    )
    return Tuning(rule, rows, score, fold_thresholds=by_fold)


def _tune_savings(limits: Limits, objective: Objective, held_out: HeldOut) -> Tuning:
    """Calibrate the scores, and flag the rows that are expected to save the most."""
    rows, is_calibration = held_out.on_margins(), None
    if limits.confidence is None:
        calibrator = Calibrator.fit(rows)
    else:
        is_calibration = calibration_mask(rows.labels, rows.groups)
        calibrator = Calibrator.fit(rows[is_calibration])
        rows = rows[~is_calibration]
    rows = calibrator.transform(rows)

    threshold = savings_threshold(rows, limits)
    if threshold is None:
        raise OutOfReach(limits.explain_unmet(rows))
    rule = Rule(threshold, rows.positive)
    by_fold = _fold_thresholds(rule, rows, lambda fold: savings_threshold(fold, limits))
    return replace(
        _evaluate(rule, objective, rows),
        held_out=held_out,
        fold_thresholds=by_fold,
        on_margins=held_out.margins is not None,
        calibrator=calibrator,
        is_calibration=is_calibration,
    )


def _evaluate(rule: Rule, objective: Objective, rows: HeldOut) -> Tuning:
    score = objective.score(rows, rule.predict(rows.scores))
    return Tuning(rule, rows, score, along_curve(objective, rows))


def _fold_thresholds(
    rule: Rule, rows: HeldOut, search: Callable[[HeldOut], float | np.ndarray | None]
) -> np.ndarray:
    """Search each fold alone; NaN where it lacks a class or cannot meet the limits."""
    if len(rows.fold_sizes) == 1:
        return np.array([rule.threshold])
    thresholds = np.full((len(rows.fold_sizes), *np.shape(rule.threshold)), np.nan)
    for i, fold in enumerate(rows.folds()):
        if fold.labels.totals.all() and (threshold := search(fold)) is not None:
            thresholds[i] = threshold
    return thresholds


def tune_budget(goal: Goal, previous: Tuning, unlabelled: HeldOut) -> Tuning:
    """Flag as many rows as `max_alert_rate` allows, but none at an expected loss."""
    labels, limits = unlabelled.labels, goal.limits
    if goal.confidence is not None:
        check_unweighted(goal, labels)
        limits.check_certifiable(0, unlabelled.groups.per_class(labels).sum())

    tuning = Tuning(previous.rule, previous.held_out, unlabelled=unlabelled)
    if goal.cost_columns:
        tuning = _with_calibrator(tuning, previous, unlabelled)
    elif unlabelled.margins is not None:
        threshold = budget_threshold(unlabelled.on_margins(), limits)
        tuning = replace(tuning, on_margins=unlabelled.needs_margins(threshold))

    rows = tuning.in_rule_units(unlabelled)
    curve, threshold = rows.curve, budget_threshold(rows, limits)
    if goal.cost_columns and curve.point_of(0) <= curve.point_of(threshold):
        threshold = 0.0  # the rest of the budget would be spent at a loss
    elif curve.point_of(threshold) == 0:
        warnings.warn(
            f"The rule flags none of these {labels.sizes.sum()} rows, since those with "
            f"the highest score would alone exceed {limits}. Pass more rows, raise "
            "the budget, or use a model whose scores tie less.",
            stacklevel=5,
        )
    return replace(tuning, rule=Rule(threshold, goal.positive))


def _with_calibrator(tuning: Tuning, previous: Tuning, unlabelled: HeldOut) -> Tuning:
    """Reuse the previous calibrator, or fit one on the last labelled rows."""
    if previous.calibrator is not None:
        calibrator, on_margins = previous.calibrator, previous.on_margins
    elif (held_out := previous.held_out) is not None:
        calibrator = Calibrator.fit(held_out.on_margins())
        on_margins = held_out.margins is not None
    else:
        raise ValueError(
            "Costs by row need labels to calibrate the scores, and a fit with a fixed "
            "threshold holds no rows out. Pass retune both X and y."
        )
    if on_margins and unlabelled.margins is None:
        raise ValueError(
            "The estimator's margins were calibrated, but those of these rows are "
            "not all finite. Check X, or fit with response_method='predict_proba'."
        )
    return replace(tuning, calibrator=calibrator, on_margins=on_margins)
