"""Numbers, rules and results as the summary and the audit write them."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.report.outcomes import Outcomes
from skimbal._threshold.rule import Offsets
from skimbal._threshold.tuning import TunedModel

RATE_NAMES = {
    "alert_rate": "Alert rate",
    "recall": "Recall",
    "precision": "Precision",
    "fpr": "False-positive rate",
}

_SCORE_NAMES = {
    "predict_proba": "probability",
    "predict_log_proba": "log-odds",
    "decision_function": "score",
}


def describe_rule(model: TunedModel) -> list[str]:
    """Say how a row is decided."""
    goal, rule = model.goal, model.tuning.rule
    if isinstance(rule, Offsets):
        score = "log-probability" if model.method == "predict_proba" else "score"
        pairs = zip(model.classes.tolist(), rule.value.tolist(), strict=True)
        offsets = ", ".join(f"{label!r}: {offset!r}" for label, offset in pairs)
        return [f"Predicts the class of highest {score} less its offset ({offsets})."]
    score = "expected saving" if goal.cost_columns else _SCORE_NAMES[model.method]
    flags = (
        f"Flags a row as {goal.pos_label!r} when its {score} is at least "
        f"{rule.value!r}."
    )
    if not goal.cost_columns:
        return [flags]
    return [
        flags,
        f"That is its chance of being {goal.pos_label!r} times {_price(goal, 'fn')}, "
        f"less its chance of not being so times {_price(goal, 'fp')}.",
    ]


def describe_results(
    goal: Goal, held_out: HeldOut, outcomes: Outcomes, noun: str
) -> list[str]:
    """Say what the rule flags, finds, misses and costs on rows that are `noun`."""
    lines = [
        line for code in reported(goal) for line in _of_class(outcomes, code, noun)
    ]
    if (cost := outcomes.cost()) is None:
        return lines
    costs = (
        f"It costs {amount(cost.value)} ({amount(cost.low)} to {amount(cost.high)}) "
        "a row"
    )
    if goal.positive is None:
        return [*lines, f"{costs}."]
    no_flags = np.full_like(outcomes.predicted, 1 - goal.positive)
    idle = Outcomes.of(goal, held_out, no_flags).cost()
    against = f", where flagging none would cost {amount(idle.value)}" if idle else ""
    return [*lines, f"  {costs}{against}."]


def describe_sample(outcomes: Outcomes) -> list[str]:
    """Say how weights and bundles were counted, if there are any."""
    lines = []
    if outcomes.labels.weights is not None:
        measures = "Shares" if outcomes.bill is None else "Shares and costs"
        lines.append(f"{measures} are weighted; counts are of rows.")
    if outcomes.row_groups.ids is not None:
        noun = "groups" if outcomes.row_groups.given else "copies"
        lines.append(f"Rows come in {noun}, which the ranges allow for.")
    return lines


def objective_name(goal: Goal) -> str:
    """Name what the goal is judged by: "cost", a metric, or the user's "scorer"."""
    if goal.costs is not None:
        return "cost"
    scoring = goal.resolved_scoring
    return scoring if isinstance(scoring, str) else "scorer"


def reported(goal: Goal) -> Sequence[int]:
    """Return the codes of the classes to report on."""
    return range(len(goal.classes)) if goal.positive is None else [goal.positive]


def percent(share: float) -> str:
    """Write three digits, or more where those would round up to all."""
    text = f"{100 * share:.3g}"
    return f"{100 * share:.6g}%" if text == "100" else f"{text}%"


def amount(value: float) -> str:
    """Write three digits, or all the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay cells out in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _price(goal: Goal, error: str) -> str:
    cost = cast(dict, goal.costs)[error]
    return f"its {cost!r}" if isinstance(cost, str) else f"{cost:g}"


def _of_class(outcomes: Outcomes, code: int, noun: str) -> list[str]:
    def share(rate: str) -> str:
        found = outcomes.share(rate, code).estimate
        return f"{percent(found.value)} ({percent(found.low)} to {percent(found.high)})"

    label = outcomes.labels.classes.tolist()[code]
    actual, flagged = outcomes.labels.codes == code, outcomes.predicted == code
    lines = [
        f"On {outcomes.count():,} {noun} rows, {outcomes.count(actual):,} of them in "
        f"class {label!r}:",
        f"  It flags {share('alert_rate')} of all rows.",
    ]
    if outcomes.count(actual):
        lines.append(
            f"  It finds {share('recall')} of that class, and misses "
            f"{outcomes.count(actual & ~flagged):,}."
        )
    else:
        lines.append("  With no row of that class, there is none to find.")
    if outcomes.count(~actual):
        lines.append(f"  It wrongly flags {share('fpr')} of the other rows.")
    if outcomes.count(flagged):
        lines.append(f"  {share('precision')} of its flags are right.")
    return lines
