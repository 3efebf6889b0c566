"""Tables of a rule's results, with a line for each segment."""

from skimbal._threshold.goal import Goal
from skimbal._threshold.report.outcomes import Outcomes
from skimbal._threshold.report.segments import Segments
from skimbal._threshold.report.verdict import Verdict
from skimbal._threshold.report.wording import (
    RATE_NAMES,
    aligned,
    amount,
    percent,
    reported,
)

# With fewer independent rows than this, a rate's interval is too wide to say anything.
MIN_EVIDENCE = 10

_COUNTED = {
    "alert_rate": "rows",
    "recall": "positives",
    "precision": "flags",
    "fpr": "negatives",
}
_TOO_FEW = "too few"


def describe_segments(goal: Goal, outcomes: Outcomes, segments: Segments) -> list[str]:
    """Give a table for each class, and name the segments that break a limit."""
    parts = [
        (name if name.isprintable() else repr(name), part)
        for name, rows in segments
        if (part := outcomes[rows]).count()
    ]
    names = [[segments.title], *([name] for name, _ in parts)]
    costs: list[list[str]] = [[] for _ in names]
    if outcomes.bill is not None:
        costs = [["Cost a row"], *([_cost(part)] for _, part in parts)]

    lines, is_short = [], False
    for code in reported(goal):
        rates = [["Rows", "Positives", *RATE_NAMES.values()]]
        rates += [_rates(part, code) for _, part in parts]
        is_short |= any(cell.startswith(_TOO_FEW) for row in rates for cell in row)
        if goal.positive is None:
            label = goal.classes.tolist()[code]
            lines += ["", f"Class {label!r} against the rest:", *_table(names, rates)]
        else:
            lines += ["", *_table(names, rates, costs)]
    if goal.positive is None and outcomes.bill is not None:
        lines += ["", *_table(names, costs)]
    lines += ["", *_breaches(goal, parts)]
    if is_short:
        lines.append(
            f"Fewer than {MIN_EVIDENCE} {outcomes.row_groups.noun} are too few to "
            "tell a "
            "rate, so only counts are given."
        )
    return lines


def _table(*blocks: list[list[str]]) -> list[str]:
    """Set blocks of cells side by side."""
    rows = zip(*blocks, strict=True)
    return aligned([[cell for block in row for cell in block] for row in rows])


def _rates(part: Outcomes, code: int) -> list[str]:
    counts = part.count(), part.count(part.labels.codes == code)
    return [*(f"{n:,}" for n in counts), *(_rate(part, r, code) for r in RATE_NAMES)]


def _rate(part: Outcomes, rate: str, code: int) -> str:
    event, among = part.terms(rate, code)
    if not (n_independent := part.count_independent(among)):
        return f"no {_COUNTED[rate]}"
    if n_independent < MIN_EVIDENCE:
        counts = f"{part.count(event):,} of {part.count(among):,}"
        return f"{_TOO_FEW} {_COUNTED[rate]} ({counts})"
    found = part.share(rate, code).estimate
    low, high = percent(found.low).removesuffix("%"), percent(found.high)
    return f"{percent(found.value)} ({low}-{high})"


def _cost(part: Outcomes) -> str:
    if (cost := part.cost()) is None:
        return ""
    return f"{amount(cost.value)} ({amount(cost.low)} to {amount(cost.high)})"


def _breaches(goal: Goal, parts: list[tuple[str, Outcomes]]) -> list[str]:
    lines = []
    for limit in goal.limits.each:
        names = [
            name
            for name, part in parts
            for code in reported(goal)
            if Verdict.of(limit, part.share(limit.rate, code)) is Verdict.MISSED
        ]
        if names:
            lines.append(
                f"{limit} was set for all rows together, and is clearly missed in: "
                f"{'; '.join(names)}."
            )
    return lines
