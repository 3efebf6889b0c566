"""A rule with its evidence, and a classifier with such a rule."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._columns.containers import FrameOrMatrix
from skimbal._persistence.codec import saved_as
from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut, RowCosts
from skimbal._threshold.money.amounts import CostColumns
from skimbal._threshold.money.posterior import Posterior
from skimbal._threshold.response import Response
from skimbal._threshold.rule import Rule
from skimbal._threshold.scores import margin_method_of, model_scores
from skimbal._utils.groups import find_groups
from skimbal._utils.labels import Labels


@saved_as("Budget")
@dataclass(frozen=True)
class Budget:
    """What a rule flags among the unlabelled rows that it was reset on."""

    n_rows: int  # without those of weight zero
    n_flagged: int
    alert_rate: float  # weighted


@saved_as("Tuning")
@dataclass(frozen=True)
class Tuning:
    """A rule and, unless it was fixed with no rows held out, the evidence for it."""

    rule: Rule
    held_out: HeldOut | None = None
    objective: float | None = None  # of the rule, on the held-out rows
    curve_objectives: np.ndarray | None = None  # at each point of the held-out curve
    fold_thresholds: np.ndarray | None = None  # what each fold alone would choose
    on_margins: bool = False  # whether the rule is for the held-out rows' margins
    calibration: Posterior | None = None  # if the rule is for expected savings
    calibrating: np.ndarray | None = None  # marks rows that are no evidence for that
    # After a reset without labels, `held_out` is only there to calibrate on.
    budget: Budget | None = None
    unlabelled: HeldOut | None = None  # the rows of that reset, marked as negatives

    @cached_property
    def evidence(self) -> HeldOut | None:
        """The held-out rows, with the scores that the rule is for."""
        if self.held_out is None or self.budget is not None:
            return None
        rows = self.held_out.on_margins() if self.on_margins else self.held_out
        if self.calibration is not None:
            rows = self.calibration.in_savings(rows)
        return rows if self.calibrating is None else rows.part(~self.calibrating)

    @cached_property
    def curve(self) -> dict[str, np.ndarray] | None:
        """The held-out curve as users see it, if there is one."""
        if self.evidence is None or self.curve_objectives is None:
            return None
        return self.evidence.curve.to_dict() | {"score": self.curve_objectives}


@saved_as("TunedModel")
@dataclass(frozen=True)
class TunedModel:
    """A fitted classifier, with a rule for the scores of one of its methods."""

    estimator: BaseEstimator
    response: Response
    goal: Goal
    tuning: Tuning
    # They hold the amounts of the rows that last tuned the rule.
    columns: CostColumns = field(default_factory=CostColumns)

    @property
    def classes(self) -> np.ndarray:
        return self.goal.classes

    @property
    def method(self) -> str:
        """The estimator's method whose scores the rule takes."""
        margin_method = self.tuning.on_margins and margin_method_of(self.estimator)
        return margin_method or self.response.method

    def scores(self, X: FrameOrMatrix) -> np.ndarray:
        """Return the scores that the rule takes."""
        return self._scores(X, self._costs(X))

    def rows_of(self, X: FrameOrMatrix, labels: Labels) -> HeldOut:
        """Return new rows with their costs, and the scores that the rule takes."""
        costs = self._costs(X)
        rows = HeldOut.whole(labels, self._scores(X, costs), self.goal.positive)
        return replace(rows, costs=costs)

    def evidence_on(
        self, X: FrameOrMatrix, labels: Labels, groups: ArrayLike | None
    ) -> HeldOut:
        """Return the same, with the rows' bundles."""
        rows = self.rows_of(X, labels)
        return replace(rows, row_groups=find_groups(X, labels, groups))

    def _costs(self, X: FrameOrMatrix) -> RowCosts | None:
        if self.tuning.calibration is None:
            return None
        return self.goal.row_costs(self.columns.read(X, self.goal.cost_columns))

    def _scores(self, X: FrameOrMatrix, costs: RowCosts | None) -> np.ndarray:
        scores = model_scores(self.estimator, X, self.method, self.goal.positive)
        if self.tuning.calibration is None or costs is None:
            return scores
        return self.tuning.calibration.savings(scores, costs)
