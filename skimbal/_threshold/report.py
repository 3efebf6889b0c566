"""`ThresholdTuner.report`: how a rule does on held-out rows, or on rows that are given.

This module finds the rows and their scores. `metrics` measures them, and `summary` has
the wording.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skimbal._groups.related import LabelledRows
from skimbal._threshold import summary
from skimbal._threshold.evaluation import Outcomes
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit
from skimbal._threshold.metrics import Metrics, ScoredRows, by_segment
from skimbal._threshold.model import GivenRows, TunedModel
from skimbal._threshold.scores import (
    HeldOut,
    by_sorted_class,
    finite_scores,
    log_probabilities,
    model_scores,
)
from skimbal._threshold.segments import Segments
from skimbal._utils.arrays import is_empty, take
from skimbal._utils.display import Displayable, TextTable
from skimbal._utils.groups import check_groups
from skimbal._utils.labels import Labels


@dataclass(frozen=True, repr=False, eq=False)
class Report(Displayable):
    """The metrics of a tuned rule, with 95% intervals. It keeps no rows.

    It prints in words, and shows as a table in a notebook. `to_frame` gives a row for
    each segment and metric, with these columns:

    ``segment``
        The segment's value as it was given, or null for all the rows together. Rows
        without a value are ``"(missing)"``, in more brackets if that is a value too. A
        column of polars or pyarrow has one type, so there such a name turns the other
        segments into text.
    ``class``
        Only with more than two classes: the one that is measured against the rest. It
        is null for ``cost``.
    ``metric``
        ``n_rows``, ``n_positives``, ``alert_rate``, ``recall``, ``precision``, ``fpr``,
        ``specificity``, ``npv``, ``prevalence``, ``f1``, ``average_precision``,
        ``roc_auc``, ``brier``, ``mean_probability`` and, if there are costs, ``cost``.
    ``value``, ``low``, ``high``
        The metric and the ends of its interval, which are NaN where it is undefined.
    """

    overall: Metrics
    preface: Sequence[str]  # what the rule is, and what it guarantees
    # Which rows these are, such as "new". None leaves the results to the preface.
    source: str | None = None
    baseline_cost: float | None = None  # of flagging no row
    limits: Sequence[Limit] = ()  # those to check on these rows
    segments: Sequence[Metrics] = ()
    segment_title: str = ""
    unit: str = "rows"  # what the independent units are, such as "groups"
    notes: Sequence[str] = ()

    def _parts(self) -> Sequence[str | TextTable]:
        if self.source is None:
            return self.preface
        results = summary.describe_results(
            self.overall, self.source, self.baseline_cost
        )
        return [*self.preface, *results, *self._details()]

    def _notebook_parts(self) -> Sequence[str | TextTable]:
        if self.source is None:
            return self.preface
        caption, table = f"On the {self.source} rows:", summary.tabulate(self.overall)
        return [*self.preface, caption, table, *self._details()]

    def _details(self) -> Sequence[str | TextTable]:
        return [
            *summary.describe_limits(self.overall, self.limits),
            *summary.describe_segments(
                self.segments, self.segment_title, self.limits, self.unit
            ),
            *self.notes,
        ]

    def _frame_columns(self) -> Mapping[str, Sequence[object] | np.ndarray]:
        segments, labels, names, estimates = zip(
            *(
                (metrics.segment, *metric)
                for metrics in (self.overall, *self.segments)
                for metric in metrics
            ),
            strict=True,
        )
        classes = {"class": np.fromiter(labels, object)}
        return {
            "segment": np.fromiter(segments, object),
            **(classes if self.overall.is_multiclass else {}),
            "metric": list(names),
            **{
                field: np.array([getattr(each, field) for each in estimates], float)
                for field in ("value", "low", "high")
            },
        }


def make_report(
    model: TunedModel,
    X: Any,
    y: ArrayLike | None,
    by: str | ArrayLike | None,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
) -> Report:
    """Check the arguments of `report`, and measure the given or the held-out rows."""
    if X is None or y is None:
        if any(given is not None for given in (X, y, sample_weight, groups)):
            raise ValueError("To audit the rule on new rows, pass both X and y.")
        return _report_held_out(model, by)
    check_groups(groups)
    if is_empty(y):
        check_consistent_length(X, y, groups)
        return _report_no_rows(model, "There are no rows to measure it on.")
    labels = Labels.read(y, sample_weight, model.classes)
    check_consistent_length(X, labels.codes, groups)
    return _report_given(model, LabelledRows(X, labels, groups), by)


def _report_held_out(model: TunedModel, by: str | ArrayLike | None) -> Report:
    """Measure the rule on the rows that last tuned it."""
    goal, tuning = model.goal, model.tuning
    held_out, evaluated = tuning.held_out, tuning.evaluated
    if held_out is None or evaluated is None:
        if by is not None:
            raise ValueError(
                "This rule was not tuned on labelled rows, so by has none to divide. "
                "Pass both X and y."
            )
        if tuning.unlabelled is not None:
            return _report_unlabelled(model, tuning.unlabelled)
        remedy = "No rows were held out. To measure it, call retune(X, y)."
        return _report_no_rows(model, remedy)

    segments = None if by is None else _held_out_segments(model, held_out, by)
    scores = (held_out.on_margins() if tuning.on_margins else held_out).scores
    probabilities = None
    if model.response.method == "predict_proba":
        are_logs = goal.positive is None
        probabilities = np.exp(held_out.scores) if are_logs else held_out.scores
    if tuning.is_calibration is not None:
        kept = np.flatnonzero(~tuning.is_calibration)
        scores, probabilities = scores[kept], take(probabilities, kept)
        segments = None if segments is None else segments[kept]

    report = _measure(model, evaluated, scores, probabilities, segments)
    return replace(
        report,
        preface=[*report.preface, *summary.describe_guarantee(goal, evaluated)],
        source="held-out",
        notes=[*report.notes, *summary.describe_held_out(evaluated)],
    )


def _report_given(
    model: TunedModel, rows: LabelledRows, by: str | ArrayLike | None
) -> Report:
    """Measure the rule on the user's rows, and check its limits there."""
    segments = None if by is None else Segments.read(by, rows.X, len(rows.labels))
    rows = rows.expand_if_counts()
    if segments is not None and rows.sources is not None:
        segments = segments[rows.sources]

    goal = model.goal
    costs = goal.row_costs(model.columns.read(rows.X, goal.cost_columns))
    scores, probabilities = _score(model, rows.X)
    scored = HeldOut.from_scores(rows.labels, scores, goal.positive)
    scored = replace(scored, costs=costs, groups=rows.find_groups())
    if probabilities is not None and model.method == "predict_proba":
        scores = probabilities  # their logarithms have a floor, at which they would tie
    evaluated = model.tuning.in_rule_units(scored)

    report = _measure(model, evaluated, scores, probabilities, segments)
    reused = model.reused_share(rows)
    return replace(
        report,
        preface=[*report.preface, *summary.describe_reuse(reused)],
        source="given" if reused else "new",
        limits=goal.limits.each,
        notes=[*report.notes, summary.INTERVALS],
    )


def _report_unlabelled(model: TunedModel, unlabelled: HeldOut) -> Report:
    outcomes = _outcomes(model, model.tuning.in_rule_units(unlabelled))
    overall = Metrics.from_unlabelled(outcomes, model.goal)
    budget = summary.describe_budget(overall, model.goal.limits)
    return Report(overall, [*summary.describe_rule(model), *budget])


def _report_no_rows(model: TunedModel, reason: str) -> Report:
    """Give counts of zero and undefined metrics, without calling the estimator."""
    goal, codes = model.goal, np.empty(0, np.intp)
    by_class = np.empty((0, len(goal.classes)))
    rows = HeldOut.from_scores(Labels(goal.classes, codes), by_class, goal.positive)
    costs = None if goal.costs is None else by_class
    outcomes = Outcomes(rows.labels, codes, codes, rows.groups, costs)
    overall = Metrics.from_rows(ScoredRows(outcomes, by_class, None), goal)
    return Report(overall, [*summary.describe_rule(model), reason])


def _measure(
    model: TunedModel,
    rows: HeldOut,
    scores: np.ndarray,
    probabilities: np.ndarray | None,
    segments: Segments | None,
) -> Report:
    """Measure rows in the rule's units, given the estimator's own outputs for them."""
    goal, outcomes, shape = model.goal, _outcomes(model, rows), (len(scores), -1)
    probabilities = None if probabilities is None else probabilities.reshape(shape)
    scored = ScoredRows(outcomes, scores.reshape(shape), probabilities)
    return Report(
        Metrics.from_rows(scored, goal),
        preface=summary.describe_rule(model),
        baseline_cost=_cost_of_flagging_none(goal, rows),
        segments=() if segments is None else by_segment(scored, goal, segments),
        segment_title="" if segments is None else segments.title,
        unit=rows.groups.noun,
        notes=summary.describe_sample(outcomes),
    )


def _outcomes(model: TunedModel, rows: HeldOut) -> Outcomes:
    """Apply the rule to rows that are in its units."""
    predicted = model.tuning.rule.predict(rows.scores)
    return Outcomes.from_predictions(model.goal, rows, predicted)


def _cost_of_flagging_none(goal: Goal, rows: HeldOut) -> float | None:
    if goal.positive is None:
        return None
    no_flags = np.full(len(rows.labels), 1 - goal.positive)
    cost = Outcomes.from_predictions(goal, rows, no_flags).cost()
    return None if cost is None else cost.value


def _score(model: TunedModel, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the scores of the rule's method, and any probabilities.

    The estimator is called once, unless it has probabilities that the rule passes over.
    """
    estimator, positive, probabilities = model.estimator, model.goal.positive, None
    if hasattr(estimator, "predict_proba"):
        outputs = by_sorted_class(estimator, estimator.predict_proba(X))
        probabilities = outputs if positive is None else outputs[:, positive]
    if probabilities is None or model.method != "predict_proba":
        return model_scores(estimator, X, model.method, positive), probabilities
    scores = log_probabilities(probabilities) if positive is None else probabilities
    return finite_scores(scores, "The estimator's predict_proba"), probabilities


def _held_out_segments(
    model: TunedModel, held_out: HeldOut, by: str | ArrayLike
) -> Segments:
    """Read a segment for each row that was given, and take those that were held out."""
    if isinstance(by, str):
        raise ValueError(
            f"by names the column {by!r}, but a tuner does not keep its rows. Pass "
            f"that column of the rows that it was given, as in by=X[{by!r}], or pass "
            "both X and y."
        )
    given = model.given or _infer_given_rows(held_out)
    return Segments.read(by, None, given.n_rows)[given.positions(held_out)]


def _infer_given_rows(held_out: HeldOut) -> GivenRows:
    """Count the rows of a model from before 0.4, if it held each of them out."""
    if held_out.rows is None:
        return GivenRows(len(held_out.labels))
    if (times_held_out := np.bincount(held_out.rows)).all():
        return GivenRows(len(times_held_out))
    raise ValueError(
        "This tuner was saved before skimbal 0.4 without the number of its rows, so by "
        "cannot be matched to them. Fit it again, or pass both X and y."
    )
