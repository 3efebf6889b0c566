"""A tuned model's next rule: for another goal, on other rows, or both."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skimbal._columns.containers import FrameOrMatrix
from skimbal._threshold.budget import check_needs_no_labels, reset_budget
from skimbal._threshold.choice import tune
from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.preconditions import check_reusable, check_trade_off
from skimbal._threshold.search.objectives import Objective
from skimbal._threshold.tuning import TunedModel
from skimbal._utils.groups import find_groups
from skimbal._utils.labels import Labels
from skimbal._utils.validation import check_weights


@dataclass(frozen=True)
class NewRows:
    """The arguments of `retune` that describe rows."""

    X: FrameOrMatrix | None
    y: ArrayLike | None
    weights: ArrayLike | None
    groups: ArrayLike | None


def retune(
    model: TunedModel, goal: Goal, objective: Objective, new: NewRows
) -> TunedModel:
    """Tune on the new rows or, if there are none, on those that last tuned the rule."""
    held_out, unlabelled = model.tuning.held_out, model.tuning.unlabelled
    columns = model.columns
    if new.X is None:
        if any(given is not None for given in (new.y, new.weights, new.groups)):
            raise ValueError(
                "To retune on new rows, pass both X and y or, to reset only "
                "max_alert_rate, X alone."
            )
        if unlabelled is not None and goal.fixed_threshold is not None:
            unlabelled, columns = None, columns.without_amounts()
        elif unlabelled is not None:
            check_needs_no_labels(
                goal,
                "pass both X and y, or retune the tuner that this one was copied from: "
                "this one was last tuned on rows without labels",
            )
    elif new.y is None:
        check_needs_no_labels(goal, "pass both X and y")
        columns = columns.read(new.X, goal.cost_columns)
        unlabelled = _score_unlabelled(model, new)
    else:
        labels = Labels.read(new.y, new.weights, model.classes)
        check_consistent_length(new.X, labels.codes)
        columns = columns.read(new.X, goal.cost_columns)
        held_out = model.response.on_new_rows(
            model.estimator, new.X, labels, new.groups
        )
        unlabelled = None

    if unlabelled is not None:
        rows = replace(unlabelled, costs=goal.row_costs(columns))
        tuning = reset_budget(goal, model.tuning, rows)
    else:
        if held_out is not None:
            check_reusable(goal, held_out)
            check_trade_off(goal, objective, held_out.labels)
            held_out = replace(held_out, costs=goal.row_costs(columns))
        tuning = tune(goal, objective, held_out)
    return replace(model, goal=goal, tuning=tuning, columns=columns)


def _score_unlabelled(model: TunedModel, new: NewRows) -> HeldOut:
    """Score rows as if all were negative, which leaves the alert rate as it is."""
    response, labelled = model.response, model.tuning.held_out
    scores = response.scores(model.estimator, new.X)
    codes = np.full(len(scores), 1 - model.goal.flagged)
    labels = Labels(model.classes, codes, check_weights(new.weights, len(codes)))
    rows = HeldOut.whole(labels, scores, model.goal.positive)
    if new.groups is not None or len(rows.curve) <= len(labels):  # copies score alike
        rows = replace(rows, row_groups=find_groups(new.X, labels, new.groups))
    # A calibration on the labelled rows' margins needs those of these rows too.
    had_margins = labelled is not None and labelled.margins is not None
    if had_margins or response.is_saturated(scores):
        return response.with_margins(rows, model.estimator, new.X)
    return rows
