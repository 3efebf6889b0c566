"""A rule and its held-out results, in plain words."""

from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.report.outcomes import Outcomes
from skimbal._threshold.report.wording import (
    describe_results,
    describe_rule,
    describe_sample,
    percent,
)
from skimbal._threshold.tuning import TunedModel


def summarise(model: TunedModel) -> str:
    """Say what the rule is, what it promises and how it did on the held-out rows."""
    goal, tuning, lines = model.goal, model.tuning, describe_rule(model)
    if (budget := tuning.budget) is not None:
        lines += [
            f"It was reset for {goal.limits} on {budget.n_rows:,} rows without labels, "
            f"and flags {budget.n_flagged:,} of them ({percent(budget.alert_rate)}).",
            "Nothing else was measured. Once the labels come, call summary(X, y).",
        ]
    elif (held_out := tuning.evidence) is None:
        lines.append("No rows were held out. To measure it, call retune(X, y).")
    else:
        outcomes = Outcomes.of(goal, held_out, tuning.rule.decide(held_out.scores))
        lines += [
            *_promise(goal, held_out),
            *describe_results(goal, held_out, outcomes, "held-out"),
            *describe_sample(outcomes),
            *_source(held_out),
            "Ranges are 95% intervals. Rows that chose a rule flatter it a little.",
        ]
    return "\n".join(lines)


def _source(held_out: HeldOut) -> list[str]:
    if not held_out.by_members or len(held_out.fold_sizes) == 1:
        return []
    return [
        "One member of the network scored each row; together they tend to do better."
    ]


def _promise(goal: Goal, held_out: HeldOut) -> list[str]:
    if not goal.limits:
        return []
    if goal.confidence is None:
        return [
            f"It meets {goal.limits} on the held-out rows. For a guarantee "
            "on new rows, set confidence."
        ]
    once = "" if held_out.row_groups.ids is None else ", counting copies once"
    return [
        f"With {100 * goal.confidence:g}% confidence, it meets "
        f"{goal.limits} on new rows from the same source{once}."
    ]
