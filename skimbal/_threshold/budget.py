"""An alert-rate rule, reset on rows that have no labels."""

import warnings
from dataclasses import replace

import numpy as np

from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.money.posterior import Posterior
from skimbal._threshold.preconditions import check_independent
from skimbal._threshold.rule import Threshold
from skimbal._threshold.search.thresholds import threshold_at
from skimbal._threshold.tuning import Budget, Tuning


def check_needs_no_labels(goal: Goal, remedy: str) -> None:
    """Require a goal that is only to spend an alert budget well."""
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


def reset_budget(goal: Goal, before: Tuning, rows: HeldOut) -> Tuning:
    """Flag as many of the rows as the budget allows, but none at an expected loss."""
    if goal.confidence is not None:
        check_independent(goal, rows.labels, rows.row_groups)
        goal.limits.check_certifiable(0, rows.row_groups.per_class(rows.labels).sum())
    calibration, on_margins = None, False
    if goal.cost_columns:
        calibration, on_margins = _calibration(before)
        if on_margins and rows.margins is None:
            raise ValueError(
                "The estimator's margins were calibrated, but those of these rows are "
                "not all finite. Check X, or fit with response_method='predict_proba'."
            )
    elif rows.margins is not None:
        on_margins = rows.margins.cuts_a_tie(_fill(goal, rows.on_margins()))

    scored = rows.on_margins() if on_margins else rows
    if calibration is not None:
        scored = calibration.in_savings(scored)
    threshold = _fill(goal, scored)
    if calibration is not None:
        is_within = scored.curve.point_of(0) <= scored.curve.point_of(threshold)
        threshold = 0.0 if is_within else threshold
    budget = _spent(scored, threshold)
    if budget.n_flagged == 0 and (calibration is None or threshold > 0):
        warnings.warn(
            f"The rule flags none of these {budget.n_rows} rows, since those with the "
            f"highest score would alone exceed {goal.limits}. Pass more rows, raise "
            "the budget, or use a model whose scores tie less.",
            stacklevel=4,
        )
    return Tuning(
        Threshold(threshold, goal.flagged),
        before.held_out,
        on_margins=on_margins,
        calibration=calibration,
        budget=budget,
        unlabelled=replace(rows, costs=None),
    )


def _calibration(before: Tuning) -> tuple[Posterior, bool]:
    """Return the calibration of the last labelled rows, and if it takes margins."""
    if before.calibration is not None:
        return before.calibration, before.on_margins
    if before.held_out is None:
        raise ValueError(
            "Costs by row need labels to calibrate the scores, and a fit with a fixed "
            "threshold holds no rows out. Pass retune both X and y."
        )
    held_out = before.held_out
    return Posterior.fit(held_out.on_margins()), held_out.margins is not None


def _fill(goal: Goal, rows: HeldOut) -> float:
    """Return the lowest threshold within the budget. A tie is flagged whole or not."""
    point = np.flatnonzero(goal.limits.allowed(rows)).max(initial=0)
    return threshold_at(rows.curve, int(point))


def _spent(rows: HeldOut, threshold: float) -> Budget:
    counted = rows.scores[rows.labels.row_weights > 0]
    return Budget(
        n_rows=len(counted),
        n_flagged=int(np.count_nonzero(counted >= threshold)),
        alert_rate=float(rows.curve.alert_rate[rows.curve.point_of(threshold)]),
    )
