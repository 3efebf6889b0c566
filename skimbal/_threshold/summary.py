"""The wording of a report: its rule, its `Metrics` and its rows, as text and tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from skimbal._columns.formatting import format_segment
from skimbal._threshold.evaluation import Estimate, Outcomes, Proportion, Verdict
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit, Limits
from skimbal._threshold.metrics import ClassMetrics, Metrics
from skimbal._threshold.model import TunedModel
from skimbal._threshold.scores import HeldOut
from skimbal._threshold.tuning import Tuning
from skimbal._utils.display import (
    TextTable,
    format_amount,
    format_name,
    format_number,
    format_percent,
)

INTERVALS = "Ranges are 95% intervals."

# With fewer independent rows than this, a rate's interval is too wide to say anything.
_MIN_SEGMENT_ROWS = 10
# The share of its alerts that a rule may change by being rounded.
_ROUNDING_TOLERANCE = 0.01

_HEADINGS = {
    "n_rows": "Rows",
    "n_positives": "Positives",
    "alert_rate": "Alert rate",
    "recall": "Recall",
    "precision": "Precision",
    "fpr": "False-positive rate",
    "specificity": "Specificity",
    "npv": "Negative predictive value",
    "prevalence": "Prevalence",
    "f1": "F1",
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "brier": "Brier score",
    "mean_probability": "Mean probability",
    "cost": "Cost a row",
}
_COUNTS = ("n_rows", "n_positives")
_SCORES = ("f1", "average_precision", "roc_auc", "brier")
# The two tables by segment.
_RULE_COLUMNS = (*_COUNTS, "alert_rate", "recall", "precision", "fpr")
_SCORE_COLUMNS = ("average_precision", "roc_auc", "prevalence")
_PROBABILITY_COLUMNS = ("mean_probability", "brier")

_DENOMINATORS = {
    "alert_rate": "rows",
    "recall": "positives",
    "precision": "flags",
    "fpr": "negatives",
    "prevalence": "rows",
}
# The rates whose rows a ranking metric needs.
_NEEDS = {"average_precision": ["recall"], "roc_auc": ["recall", "fpr"]}
_SCORE_NAMES = {
    "predict_proba": "probability",
    "predict_log_proba": "log-odds",
    "decision_function": "score",
}


# The rule


def describe_rule(model: TunedModel) -> list[str]:
    """Say how a row is decided."""
    goal, thresholds = model.goal, _format_thresholds(model.tuning)
    if goal.positive is None:
        score = "log-probability" if model.method == "predict_proba" else "score"
        pairs = zip(model.classes.tolist(), thresholds, strict=True)
        offsets = ", ".join(f"{label!r}: {offset}" for label, offset in pairs)
        return [f"Predicts the class of highest {score} less its offset ({offsets})."]
    score = "expected saving" if goal.cost_columns else _SCORE_NAMES[model.method]
    flags = (
        f"Flags a row as {goal.pos_label!r} when its {score} is at least "
        f"{thresholds[0]}."
    )
    if not goal.cost_columns:
        return [flags]
    fp, fn, tp = map(_describe_cost, goal.outcome_costs)
    if goal.outcome_costs.tp:
        fn = f"({fn} less {tp})"
    return [
        flags,
        f"That is its chance of being {goal.pos_label!r} times {fn}, less its chance "
        f"of not being so times {fp}.",
    ]


def _format_thresholds(tuning: Tuning) -> list[str]:
    """Round a rule as far as leaves its decisions on the tuning rows nearly alone."""
    rule, values = tuning.rule, np.ravel(tuning.rule.threshold).tolist()
    if all(float(f"{value:.12g}") == value for value in values):  # as if typed
        return [repr(v) if v.is_integer() else format_number(v, 12) for v in values]
    if (rows := tuning.unlabelled or tuning.held_out) is None:
        return [format_number(value, 6) for value in values]
    scores = tuning.in_rule_units(rows).scores
    predicted = rule.predict(scores)
    n_alerts = len(predicted) - np.bincount(predicted).max()
    for digits in range(3, 18):
        texts = [format_number(value, digits) for value in values]
        rounded = replace(rule, threshold=np.array(texts, float)).predict(scores)
        if np.count_nonzero(rounded != predicted) <= _ROUNDING_TOLERANCE * n_alerts:
            break
    return texts


def _describe_cost(cost: float | str) -> str:
    return f"its {cost!r}" if isinstance(cost, str) else format_number(cost, 6)


def describe_guarantee(goal: Goal, held_out: HeldOut) -> list[str]:
    """Say on which rows the limits hold."""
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


# The rows


def describe_reuse(share: float) -> list[str]:
    """Warn if the model trained on a share of the rows."""
    if not share:
        return []
    return [
        f"The model trained on {share:.0%} of these rows, so the results below "
        "flatter it."
    ]


def describe_sample(outcomes: Outcomes) -> list[str]:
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


def describe_held_out(held_out: HeldOut) -> list[str]:
    """Say how results on the held-out rows differ from those on new ones."""
    lines = [f"{INTERVALS} Rows that chose a rule flatter it a little."]
    if held_out.class_weight is not None:
        lines.insert(0, "Each class is weighted to the prevalence that was given.")
    if not held_out.by_members or len(held_out.fold_sizes) == 1:
        return lines
    return [
        "One member of the network scored each row; together they tend to do better.",
        *lines,
    ]


# Overall results


def describe_budget(metrics: Metrics, limits: Limits) -> list[str]:
    """Say what the rule flags among the unlabelled rows that it was reset on."""
    alerts = metrics.classes[0].rates["alert_rate"]
    return [
        f"It was reset for {limits} on {alerts.n_rows:,} rows without labels, and "
        f"flags {alerts.n_hits:,} of them ({format_percent(alerts.proportion.value)}).",
        "Nothing else was measured. Once the labels come, call report(X, y).",
    ]


def describe_results(
    metrics: Metrics, source: str, baseline_cost: float | None
) -> list[str]:
    """Say what the rule flags, finds, misses and costs on rows such as "new" ones."""
    costs = []
    if metrics.cost is not None:
        cost = f"It costs {_format_estimate('cost', metrics.cost)} a row"
        if baseline_cost is not None:
            cost += f", where flagging none would cost {format_amount(baseline_cost)}"
        costs = [f"{cost}." if metrics.is_multiclass else f"  {cost}."]
    lines = []
    for own in metrics.classes:
        lines += _describe_decisions(own, source)
        lines += [] if metrics.is_multiclass else costs
        lines += _describe_scores(own)
    return lines + costs if metrics.is_multiclass else lines


def _describe_decisions(metrics: ClassMetrics, source: str) -> list[str]:
    def share(name: str) -> str:
        return _format_estimate(name, metrics[name])

    n_rows, positives = metrics.counts["n_rows"], metrics.rates["recall"]
    lines = [
        f"On {n_rows:,} {source} row{'s' * (n_rows != 1)}, {positives.n_rows:,} of "
        f"them in class {metrics.label!r}:",
        f"  It flags {share('alert_rate')} of all rows.",
    ]
    if positives.n_rows:
        lines.append(
            f"  It finds {share('recall')} of that class, and misses "
            f"{positives.n_rows - positives.n_hits:,}."
        )
    else:
        lines.append("  With no row of that class, there is none to find.")
    if metrics.rates["fpr"].n_rows:
        lines.append(f"  It wrongly flags {share('fpr')} of the other rows.")
    if metrics.rates["precision"].n_rows:
        lines.append(f"  {share('precision')} of its flags are right.")
    return lines


def _describe_scores(metrics: ClassMetrics) -> list[str]:
    def number(name: str) -> str:
        return _format_estimate(name, metrics[name])

    lines = []
    if not np.isnan(metrics["roc_auc"].value):
        lines.append(
            f"  Average precision is {number('average_precision')}, and ROC AUC "
            f"{number('roc_auc')}."
        )
    if _has_probabilities(metrics):
        lines += [
            f"  The mean probability is {number('mean_probability')}, for a prevalence "
            f"of {number('prevalence')}.",
            f"  The Brier score is {number('brier')}.",
        ]
    return lines


def describe_limits(metrics: Metrics, limits: Sequence[Limit]) -> list[str]:
    """Say whether each limit is met."""
    return [
        _describe_limit(limit, own.rates[limit.rate].proportion)
        for limit in limits
        for own in metrics.classes
    ]


def _describe_limit(limit: Limit, share: Proportion) -> str:
    verdict = Verdict.from_rate(limit, share)
    if verdict is Verdict.UNKNOWN:
        rate = _HEADINGS[limit.rate].lower()
        return f"{limit} cannot be checked, since these rows give no {rate}."
    measured = f"{limit} on these rows, at {format_percent(share.value)}"
    if verdict is Verdict.MET:
        return f"It meets {measured}."
    how_far = "within" if verdict is Verdict.NEAR else "beyond"
    return f"It misses {measured}, which is {how_far} what chance explains."


def tabulate(metrics: Metrics) -> TextTable:
    """List every metric that is defined."""
    rows = [
        ["" if label is None else format_name(label), _HEADINGS[name], *_cells(name, e)]
        for label, name, e in metrics
        if not np.isnan(e.value)
    ]
    first = 0 if metrics.is_multiclass else 1
    headings = ["Class", "Metric", "Value", "95% interval"]
    return TextTable(headings[first:], [row[first:] for row in rows])


def _cells(name: str, estimate: Estimate) -> list[str]:
    write = _writer(name)
    interval = f"{write(estimate.low)} to {write(estimate.high)}"
    return [write(estimate.value), "" if name in _COUNTS else interval]


# Results by segment


def describe_segments(
    segments: Sequence[Metrics], title: str, limits: Sequence[Limit], unit: str
) -> list[str | TextTable]:
    """Give tables for each class, and name the segments that break a limit."""
    if not segments:
        return []

    def table(columns: dict[str, list[str]]) -> TextTable:
        names = map(_segment_name, segments)
        rows = list(zip(names, *columns.values(), strict=True))
        return TextTable(
            [format_name(title), *map(_HEADINGS.__getitem__, columns)], rows
        )

    costs = [_format_estimate("cost", s.cost) for s in segments if s.cost is not None]
    cost_column = {"cost": costs} if costs else {}
    is_multiclass = segments[0].is_multiclass
    parts: list[str | TextTable] = []
    for own in zip(*(segment.classes for segment in segments), strict=True):
        decisions, scores = _columns(own, _RULE_COLUMNS), _columns(own, _SCORE_COLUMNS)
        if _has_probabilities(own[0]):
            scores |= _columns(own, _PROBABILITY_COLUMNS)
        if is_multiclass:
            parts += ["", f"Class {own[0].label!r} against the rest:", table(decisions)]
        else:
            parts += ["", table(decisions | cost_column)]
        parts += ["", table(scores)]
    if is_multiclass and costs:
        parts += ["", table(cost_column)]
    parts += ["", *_describe_missed_limits(segments, limits)]
    if any(
        0 < metrics.rates[name].n_independent < _MIN_SEGMENT_ROWS
        for segment in segments
        for metrics in segment.classes
        for name in _DENOMINATORS
    ):
        parts.append(
            f"Fewer than {_MIN_SEGMENT_ROWS} {unit} are too few to tell a rate, so "
            "only counts are given."
        )
    return parts


def _columns(
    segments: Sequence[ClassMetrics], names: Sequence[str]
) -> dict[str, list[str]]:
    return {name: [_segment_cell(own, name) for own in segments] for name in names}


def _segment_cell(metrics: ClassMetrics, name: str) -> str:
    """Write a metric with its interval, or say which rows it lacks."""
    found, write = metrics[name], _writer(name)
    if name in _COUNTS:
        return write(found.value)
    for needed in [name] if name in _DENOMINATORS else _NEEDS.get(name, []):
        rate, rows = metrics.rates[needed], _DENOMINATORS[needed]
        if not rate.n_independent:
            return f"no {rows}"
        if rate.n_independent < _MIN_SEGMENT_ROWS:
            counts = f" ({rate.n_hits:,} of {rate.n_rows:,})" if needed == name else ""
            return f"too few {rows}{counts}"
    low = write(found.low).removesuffix("%")
    return f"{write(found.value)} ({low}-{write(found.high)})"


def _describe_missed_limits(
    segments: Sequence[Metrics], limits: Sequence[Limit]
) -> list[str]:
    lines = []
    for limit in limits:
        names = [
            _segment_name(segment)
            for segment in segments
            for own in segment.classes
            if Verdict.from_rate(limit, own.rates[limit.rate].proportion)
            is Verdict.MISSED
        ]
        if names:
            lines.append(
                f"{limit} was set for all rows together, and is clearly missed in: "
                f"{'; '.join(names)}."
            )
    return lines


def _segment_name(metrics: Metrics) -> str:
    return format_name(format_segment(metrics.segment))


# Formatting


def _has_probabilities(metrics: ClassMetrics) -> bool:
    return not np.isnan(metrics["brier"].value)


def _writer(name: str) -> Callable[[float], str]:
    """Return the function that writes a metric."""
    if name in _COUNTS:
        return "{:,}".format
    if name in _SCORES:
        return lambda score: format_number(round(score, 9))
    return format_amount if name == "cost" else format_percent


def _format_estimate(name: str, estimate: Estimate) -> str:
    return "{} ({})".format(*_cells(name, estimate))
