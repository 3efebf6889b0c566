"""The text of `ThresholdTuner.summary`.

`summarise` describes a rule on the rows that tuned it. `audit` describes it on new
rows, checks its limits there, and can add a table by segment.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skimbal._groups.cells import Cells
from skimbal._groups.duplicates import expand_counts
from skimbal._groups.related import find_related_rows
from skimbal._threshold.evaluation import Estimate, Outcomes, Proportion, Verdict
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit
from skimbal._threshold.model import TunedModel
from skimbal._threshold.scores import HeldOut
from skimbal._threshold.segments import Segments
from skimbal._utils.arrays import take
from skimbal._utils.display import align_columns, format_amount, format_percent
from skimbal._utils.groups import check_groups
from skimbal._utils.labels import Labels

# With fewer independent rows than this, a rate's interval is too wide to say anything.
_MIN_SEGMENT_ROWS = 10
_TOO_FEW = "too few"

_RATE_NAMES = {
    "alert_rate": "Alert rate",
    "recall": "Recall",
    "precision": "Precision",
    "fpr": "False-positive rate",
}
_DENOMINATORS = {
    "alert_rate": "rows",
    "recall": "positives",
    "precision": "flags",
    "fpr": "negatives",
}
_SCORE_NAMES = {
    "predict_proba": "probability",
    "predict_log_proba": "log-odds",
    "decision_function": "score",
}


Report = str


def make_report(
    model: TunedModel,
    X: Any,
    y: ArrayLike | None,
    by: str | ArrayLike | None,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
) -> Report:
    """Check the arguments of `report`, and measure the given or the held-out rows."""
    if X is not None and y is not None:
        labels = Labels.read(y, sample_weight, model.classes)
        check_groups(groups)
        check_consistent_length(X, labels.codes, groups)
        return audit(model, X, labels, by, groups)
    if any(given is not None for given in (X, y, by, sample_weight, groups)):
        raise ValueError("To audit the rule on new rows, pass both X and y.")
    return summarise(model)


def summarise(model: TunedModel) -> str:
    """Say what the rule is, what it guarantees and how it did on the held-out rows."""
    goal, tuning, lines = model.goal, model.tuning, _describe_rule(model)
    if tuning.unlabelled is not None:
        lines += _describe_budget(model, tuning.unlabelled)
    elif (held_out := tuning.evaluated) is None:
        lines.append("No rows were held out. To measure it, call retune(X, y).")
    else:
        predicted = tuning.rule.predict(held_out.scores)
        outcomes = Outcomes.from_predictions(goal, held_out, predicted)
        lines += [
            *_describe_guarantee(goal, held_out),
            *_describe_results(goal, held_out, outcomes, "held-out"),
            *_describe_sample(outcomes),
            *_describe_members(held_out),
            "Ranges are 95% intervals. Rows that chose a rule flatter it a little.",
        ]
    return "\n".join(lines)


def audit(
    model: TunedModel,
    X: Any,
    labels: Labels,
    by: str | ArrayLike | None,
    groups: ArrayLike | None,
) -> str:
    """Say how the rule does on these rows."""
    segments = None if by is None else Segments.read(by, X, len(labels))
    if _is_table_of_counts(X, labels) and (expanded := expand_counts(X, labels)):
        X, groups = take(X, expanded.rows), take(groups, expanded.rows)
        labels = expanded.labels
        if segments is not None:
            segments = replace(segments, codes=segments.codes[expanded.rows])
    goal, rows = model.goal, model.score_rows(X, labels)
    cells = Cells.from_data(X)
    rows = replace(rows, groups=find_related_rows(cells, labels, groups).groups)
    predicted = model.tuning.rule.predict(rows.scores)
    outcomes = Outcomes.from_predictions(goal, rows, predicted)
    lines = _describe_rule(model)
    if reused := model.reused_share(cells, labels):
        lines.append(
            f"The model trained on {reused:.0%} of these rows, so the results below "
            "flatter it."
        )
    lines += _describe_results(goal, rows, outcomes, "given" if reused else "new")
    lines += [
        _describe_limit(limit, outcomes.proportion(limit.rate, code))
        for limit in goal.limits.each
        for code in _reported_classes(goal)
    ]
    if segments is not None:
        lines += _describe_segments(goal, outcomes, segments)
    return "\n".join([*lines, *_describe_sample(outcomes), "Ranges are 95% intervals."])


def _is_table_of_counts(X: Any, labels: Labels) -> bool:
    """Return whether whole weights count rows: a sample would list some rows twice."""
    if labels.counts is None:
        return False
    hashes = Cells.from_data(X).hashes
    return all(len(np.unique(hashes[rows])) == len(rows) for rows in labels.class_rows)


# The rule and its overall results


def _describe_rule(model: TunedModel) -> list[str]:
    """Say how a row is decided."""
    goal, rule = model.goal, model.tuning.rule
    if isinstance(rule.threshold, np.ndarray):
        score = "log-probability" if model.method == "predict_proba" else "score"
        pairs = zip(model.classes.tolist(), rule.threshold.tolist(), strict=True)
        offsets = ", ".join(f"{label!r}: {offset!r}" for label, offset in pairs)
        return [f"Predicts the class of highest {score} less its offset ({offsets})."]
    score = "expected saving" if goal.cost_columns else _SCORE_NAMES[model.method]
    flags = (
        f"Flags a row as {goal.pos_label!r} when its {score} is at least "
        f"{rule.threshold!r}."
    )
    if not goal.cost_columns:
        return [flags]
    fn, fp = _describe_cost(goal, "fn"), _describe_cost(goal, "fp")
    if cast(dict, goal.costs).get("tp"):
        fn = f"({fn} less {_describe_cost(goal, 'tp')})"
    return [
        flags,
        f"That is its chance of being {goal.pos_label!r} times {fn}, less its chance "
        f"of not being so times {fp}.",
    ]


def _describe_cost(goal: Goal, outcome: str) -> str:
    cost = cast(dict, goal.costs)[outcome]
    return f"its {cost!r}" if isinstance(cost, str) else f"{cost:g}"


def _describe_budget(model: TunedModel, unlabelled: HeldOut) -> list[str]:
    """Say what the rule flags among the unlabelled rows that it was reset on."""
    rows = model.tuning.in_rule_units(unlabelled)
    threshold = float(model.tuning.rule.threshold)
    scores = rows.scores[rows.labels.row_weights > 0]
    alert_rate = rows.curve.alert_rate[rows.curve.point_of(threshold)]
    return [
        f"It was reset for {model.goal.limits} on {len(scores):,} rows without labels, "
        f"and flags {np.count_nonzero(scores >= threshold):,} of them "
        f"({format_percent(alert_rate)}).",
        "Nothing else was measured. Once the labels come, call summary(X, y).",
    ]


def _describe_guarantee(goal: Goal, held_out: HeldOut) -> list[str]:
    if not goal.limits:
        return []
    if goal.confidence is None:
        return [
            f"It meets {goal.limits} on the held-out rows. For a guarantee "
            "on new rows, set confidence."
        ]
    rows, once = "new rows", ""
    if not held_out.groups.are_duplicates:
        rows = "the rows of new groups"
    elif held_out.groups.ids is not None:
        once = ", also when counting duplicates once"
    return [
        f"With {100 * goal.confidence:g}% confidence, it meets "
        f"{goal.limits} on {rows} from the same source{once}."
    ]


def _describe_results(
    goal: Goal, held_out: HeldOut, outcomes: Outcomes, noun: str
) -> list[str]:
    """Say what the rule flags, finds, misses and costs on rows such as "new" ones."""
    lines = [
        line
        for code in _reported_classes(goal)
        for line in _describe_class(outcomes, code, noun)
    ]
    if (cost := outcomes.cost()) is None:
        return lines
    costs = f"It costs {_format_estimate(cost, format_amount)} a row"
    if goal.positive is None:
        return [*lines, f"{costs}."]
    no_flags = np.full_like(outcomes.predicted, 1 - goal.positive)
    if baseline := Outcomes.from_predictions(goal, held_out, no_flags).cost():
        costs += f", where flagging none would cost {format_amount(baseline.value)}"
    return [*lines, f"  {costs}."]


def _describe_class(outcomes: Outcomes, code: int, noun: str) -> list[str]:
    def share(rate: str) -> str:
        return _format_estimate(
            outcomes.proportion(rate, code).estimate, format_percent
        )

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


def _describe_limit(limit: Limit, share: Proportion) -> str:
    verdict = Verdict.from_rate(limit, share)
    if verdict is Verdict.UNKNOWN:
        rate = _RATE_NAMES[limit.rate].lower()
        return f"{limit} cannot be checked, since these rows give no {rate}."
    measured = f"{limit} on these rows, at {format_percent(share.value)}"
    if verdict is Verdict.MET:
        return f"It meets {measured}."
    how_far = "within" if verdict is Verdict.NEAR else "beyond"
    return f"It misses {measured}, which is {how_far} what chance explains."


def _describe_sample(outcomes: Outcomes) -> list[str]:
    """Say how weights and groups were counted, if there are any."""
    lines = []
    if outcomes.labels.weights is not None:
        measures = "Shares" if outcomes.costs is None else "Shares and costs"
        lines.append(f"{measures} are weighted; counts are of rows.")
    if (groups := outcomes.groups).ids is not None:
        noun = "sets of duplicates" if groups.are_duplicates else "groups"
        lines.append(f"Rows come in {noun}, which the ranges allow for.")
    if groups.shared:
        lines.append(
            f"Rows that share {', or '.join(groups.shared)} were grouped, since they "
            "look like one entity seen several times. Pass groups to change that."
        )
    return lines


def _describe_members(held_out: HeldOut) -> list[str]:
    if not held_out.by_members or len(held_out.fold_sizes) == 1:
        return []
    return [
        "One member of the network scored each row; together they tend to do better."
    ]


def _reported_classes(goal: Goal) -> Sequence[int]:
    """Return the codes of the classes to report on."""
    return range(len(goal.classes)) if goal.positive is None else [goal.positive]


# Results by segment


def _describe_segments(goal: Goal, outcomes: Outcomes, segments: Segments) -> list[str]:
    """Give a table for each class, and name the segments that break a limit."""
    parts = [
        (name if name.isprintable() else repr(name), part)
        for name, rows in segments
        if (part := outcomes[rows]).count()
    ]
    names = [[segments.title], *([name] for name, _ in parts)]
    costs: list[list[str]] = [[] for _ in names]
    if outcomes.costs is not None:
        costs = [["Cost a row"], *([_cost_cell(part)] for _, part in parts)]

    lines, is_short = [], False
    for code in _reported_classes(goal):
        rates = [["Rows", "Positives", *_RATE_NAMES.values()]]
        rates += [_rate_cells(part, code) for _, part in parts]
        is_short |= any(cell.startswith(_TOO_FEW) for row in rates for cell in row)
        if goal.positive is None:
            label = goal.classes.tolist()[code]
            lines += ["", f"Class {label!r} against the rest:", *_table(names, rates)]
        else:
            lines += ["", *_table(names, rates, costs)]
    if goal.positive is None and outcomes.costs is not None:
        lines += ["", *_table(names, costs)]
    lines += ["", *_describe_missed_limits(goal, parts)]
    if is_short:
        lines.append(
            f"Fewer than {_MIN_SEGMENT_ROWS} {outcomes.groups.noun} are too few to "
            "tell a rate, so only counts are given."
        )
    return lines


def _rate_cells(part: Outcomes, code: int) -> list[str]:
    counts = part.count(), part.count(part.labels.codes == code)
    return [
        *(f"{n:,}" for n in counts),
        *(_rate_cell(part, r, code) for r in _RATE_NAMES),
    ]


def _rate_cell(part: Outcomes, rate: str, code: int) -> str:
    event, among = part.terms(rate, code)
    if not (n_independent := part.count_independent(among)):
        return f"no {_DENOMINATORS[rate]}"
    if n_independent < _MIN_SEGMENT_ROWS:
        counts = f"{part.count(event):,} of {part.count(among):,}"
        return f"{_TOO_FEW} {_DENOMINATORS[rate]} ({counts})"
    found = part.proportion(rate, code).estimate
    low, high = format_percent(found.low).removesuffix("%"), format_percent(found.high)
    return f"{format_percent(found.value)} ({low}-{high})"


def _cost_cell(part: Outcomes) -> str:
    cost = part.cost()
    return "" if cost is None else _format_estimate(cost, format_amount)


def _describe_missed_limits(goal: Goal, parts: list[tuple[str, Outcomes]]) -> list[str]:
    lines = []
    for limit in goal.limits.each:
        names = [
            name
            for name, part in parts
            for code in _reported_classes(goal)
            if Verdict.from_rate(limit, part.proportion(limit.rate, code))
            is Verdict.MISSED
        ]
        if names:
            lines.append(
                f"{limit} was set for all rows together, and is clearly missed in: "
                f"{'; '.join(names)}."
            )
    return lines


# Formatting


def _format_estimate(estimate: Estimate, write: Callable[[float], str]) -> str:
    return f"{write(estimate.value)} ({write(estimate.low)} to {write(estimate.high)})"


def _table(*blocks: list[list[str]]) -> list[str]:
    """Set blocks of cells side by side."""
    rows = zip(*blocks, strict=True)
    return align_columns([[cell for block in row for cell in block] for row in rows])
