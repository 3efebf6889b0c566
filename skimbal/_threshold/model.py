"""A fitted tuner: a classifier with a tuned rule, and the ways to tune it again.

Retuning never trains. It tunes on the stored scores, on new labelled rows, or on new
rows without labels, and returns another `TunedModel` around the same classifier.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length

from skimbal._groups.fingerprint import Fingerprint
from skimbal._groups.related import LabelledRows
from skimbal._persistence.codec import saved_as
from skimbal._threshold.costs import CostColumns, RowCosts
from skimbal._threshold.goal import (
    Goal,
    check_needs_no_labels,
    check_reusable,
    check_trade_off,
)
from skimbal._threshold.objectives import Objective, ScorerObjective
from skimbal._threshold.scores import HeldOut, Response, margin_method_of, model_scores
from skimbal._threshold.tuning import Tuning, tune, tune_budget
from skimbal._utils.labels import Labels
from skimbal._utils.validation import check_weights


@saved_as("GivenRows")
@dataclass(frozen=True)
class GivenRows:
    """The user's labelled rows, from which the held-out ones came."""

    n_rows: int
    # If they were a table of counts, the source of each of the repeated rows.
    sources: np.ndarray | None = None

    def positions(self, held_out: HeldOut) -> np.ndarray:
        """Return where each held-out row stood among them."""
        rows = np.arange(self.n_rows) if self.sources is None else self.sources
        return rows if held_out.rows is None else rows[held_out.rows]


@saved_as("TunedModel")
@dataclass(frozen=True)
class TunedModel:
    """A fitted classifier, with a rule for the scores of one of its methods."""

    estimator: BaseEstimator
    response: Response
    goal: Goal
    tuning: Tuning
    columns: CostColumns  # with the amounts of the rows that last tuned the rule
    trained_on: Fingerprint | None  # None if the training rows are not known
    given: GivenRows | None = None  # None in a model that was saved without them

    @property
    def classes(self) -> np.ndarray:
        return self.goal.classes

    @property
    def method(self) -> str:
        """The estimator's method whose scores the rule takes."""
        margin_method = self.tuning.on_margins and margin_method_of(self.estimator)
        return margin_method or self.response.method

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores of X relative to the threshold."""
        return self.tuning.rule.decision_function(self._scores(X, self._costs(X)))

    def score_rows(self, X: Any, labels: Labels) -> HeldOut:
        """Return new rows with their costs, and the scores that the rule takes."""
        costs = self._costs(X)
        rows = HeldOut.from_scores(labels, self._scores(X, costs), self.goal.positive)
        return replace(rows, costs=costs)

    def reused_share(self, rows: LabelledRows) -> float:
        """Return the share of some rows that the estimator is known to have seen."""
        if self.trained_on is None:
            return 0
        return self.trained_on.reused_share(rows.cells, rows.labels)

    def retune(self, goal: Goal, objective: Objective) -> Self:
        """Tune for another goal, on the rows that last tuned the rule."""
        held_out, unlabelled = self.tuning.held_out, self.tuning.unlabelled
        if unlabelled is None:
            return self._tuned(goal, objective, held_out, self.columns)
        if goal.fixed_threshold is not None:
            # The stored amounts are those of the unlabelled rows, not of `held_out`.
            columns = self.columns.without_amounts()
            return self._tuned(goal, objective, held_out, columns)
        check_needs_no_labels(
            goal,
            "pass both X and y, or retune the tuner that this one was copied from: "
            "this one was last tuned on rows without labels",
        )
        return self._tuned_for_budget(goal, unlabelled, self.columns)

    def retune_on_labelled(
        self, goal: Goal, objective: Objective, rows: LabelledRows
    ) -> Self:
        """Tune on new labelled rows."""
        check_consistent_length(rows.X, rows.labels.codes)
        n_given = len(rows.labels)
        if not isinstance(objective, ScorerObjective):  # which holds X as it was given
            rows = rows.expand_if_counts()
        columns = self.columns.read(rows.X, goal.cost_columns)
        held_out = self.response.score_rows(self.estimator, rows.X, rows.labels)
        if share := self.reused_share(rows):
            raise ValueError(
                f"The estimator trained on {share:.0%} of these rows, so a rule that "
                "was tuned on them would not hold on new ones. Pass rows that it has "
                "not seen, or leave X and y out to tune on the held-out scores."
            )
        held_out = replace(held_out, groups=rows.find_groups())
        tuned = self._tuned(goal, objective, held_out, columns)
        return replace(tuned, given=GivenRows(n_given, rows.sources))

    def retune_on_unlabelled(
        self, goal: Goal, X: Any, weights: ArrayLike | None, groups: ArrayLike | None
    ) -> Self:
        """Reset the threshold on new rows, for a maximum alert rate."""
        check_needs_no_labels(goal, "pass both X and y")
        columns = self.columns.read(X, goal.cost_columns)
        scores = self.response.scores(self.estimator, X)
        # The alert rate does not depend on the labels, so call every row negative.
        codes = np.full(len(scores), 1 - goal.flagged)
        labels = Labels(self.classes, codes, check_weights(weights, len(codes)))
        rows = HeldOut.from_scores(labels, scores, goal.positive)
        # A calibrator of the labelled rows' margins needs those of these rows too.
        labelled = self.tuning.held_out
        had_margins = labelled is not None and labelled.margins is not None
        rows = self.response.add_margins(rows, self.estimator, X, always=had_margins)
        related = LabelledRows(X, labels, groups).find_groups()
        return self._tuned_for_budget(goal, replace(rows, groups=related), columns)

    def _tuned(
        self,
        goal: Goal,
        objective: Objective,
        rows: HeldOut | None,
        columns: CostColumns,
    ) -> Self:
        if rows is not None:
            check_reusable(goal, rows)
            check_trade_off(goal, objective, rows.labels)
            rows = replace(rows, costs=goal.row_costs(columns))
        tuning = tune(goal, objective, rows)
        return replace(self, goal=goal, tuning=tuning, columns=columns)

    def _tuned_for_budget(
        self, goal: Goal, rows: HeldOut, columns: CostColumns
    ) -> Self:
        rows = replace(rows, costs=goal.row_costs(columns))
        tuning = tune_budget(goal, self.tuning, rows)
        return replace(self, goal=goal, tuning=tuning, columns=columns)

    def _costs(self, X: Any) -> RowCosts | None:
        if self.tuning.calibrator is None:
            return None
        return self.goal.row_costs(self.columns.read(X, self.goal.cost_columns))

    def _scores(self, X: Any, costs: RowCosts | None) -> np.ndarray:
        scores = model_scores(self.estimator, X, self.method, self.goal.positive)
        if self.tuning.calibrator is None or costs is None:
            return scores
        return self.tuning.calibrator.savings(scores, costs)
