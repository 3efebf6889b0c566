"""A rule's results on new rows, in all and by segment."""

from numpy.typing import ArrayLike

from skimbal._columns.containers import FrameOrMatrix
from skimbal._threshold.report.by_segment import describe_segments
from skimbal._threshold.report.intervals import Share
from skimbal._threshold.report.outcomes import Outcomes
from skimbal._threshold.report.segments import Segments
from skimbal._threshold.report.verdict import Verdict
from skimbal._threshold.report.wording import (
    RATE_NAMES,
    describe_results,
    describe_rule,
    describe_sample,
    percent,
    reported,
)
from skimbal._threshold.search.limits import Limit
from skimbal._threshold.tuning import TunedModel
from skimbal._utils.labels import Labels


def audit(
    model: TunedModel,
    X: FrameOrMatrix,
    labels: Labels,
    by: str | ArrayLike | None,
    groups: ArrayLike | None,
) -> str:
    """Say how the rule does on these rows."""
    segments = None if by is None else Segments.read(by, X, len(labels))
    goal, rows = model.goal, model.evidence_on(X, labels, groups)
    outcomes = Outcomes.of(goal, rows, model.tuning.rule.decide(rows.scores))
    lines = describe_rule(model) + describe_results(goal, rows, outcomes, "new")
    lines += [
        _describe_limit(limit, outcomes.share(limit.rate, code))
        for limit in goal.limits.each
        for code in reported(goal)
    ]
    if segments is not None:
        lines += describe_segments(goal, outcomes, segments)
    return "\n".join([*lines, *describe_sample(outcomes), "Ranges are 95% intervals."])


def _describe_limit(limit: Limit, share: Share) -> str:
    verdict = Verdict.of(limit, share)
    if verdict is Verdict.UNKNOWN:
        rate = RATE_NAMES[limit.rate].lower()
        return f"{limit} cannot be checked, since these rows give no {rate}."
    measured = f"{limit} on these rows, at {percent(share.value)}"
    if verdict is Verdict.MET:
        return f"It meets {measured}."
    how_far = "within" if verdict is Verdict.NEAR else "beyond"
    return f"It misses {measured}, which is {how_far} what chance explains."
