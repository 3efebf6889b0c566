"""Judging every strategy's predictions by one goal, and ranking the strategies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from skimbal._columns.containers import FrameOrMatrix
from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.money.amounts import CostColumns
from skimbal._threshold.report.intervals import Share
from skimbal._threshold.report.outcomes import Outcomes
from skimbal._threshold.report.verdict import Verdict
from skimbal._threshold.search.limits import Limit
from skimbal._threshold.search.objectives import ScorerInput
from skimbal._utils.arrays import take
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Attainment:
    """How one fold's predictions serve the goal."""

    objective: float
    shares: tuple[Share, ...]  # the rate that each limit is on
    is_at_edge: bool  # whether the rule was tuned for those limits, with no margin


@dataclass(frozen=True)
class LimitResult:
    """How a strategy stands to one limit.

    Parameters
    ----------
    limit : float
        The limit's value.
    rate : float
        The rate that it is on, over all the test rows. NaN if any fold has no rule.
    verdict : {"met", "just missed", "missed", "not measured", "out of reach"}
        Whether that rate meets the limit.
    folds_met : ndarray of shape (n_folds,)
        Whether each fold's own rate does.
    """

    limit: float
    rate: float
    verdict: str
    folds_met: np.ndarray

    @classmethod
    def of(cls, limit: Limit, folds: Sequence[Share | None]) -> Self:
        """Pool the folds, where None is one in which no threshold met the limits."""
        met = [s is not None and Verdict.of(limit, s) is Verdict.MET for s in folds]
        shares = [share for share in folds if share is not None]
        if len(shares) < len(folds):
            return cls(limit.value, np.nan, "out of reach", np.array(met))
        pooled = Share.pooled(shares)
        verdict = Verdict.of(limit, pooled).value
        return cls(limit.value, pooled.value, verdict, np.array(met))


@dataclass(frozen=True)
class Judge:
    """A goal, and all the rows that it may be measured on."""

    goal: Goal
    X: FrameOrMatrix
    rows: HeldOut  # with any costs by row; its scores are not read

    @classmethod
    def of(
        cls, goal: Goal, X: FrameOrMatrix, labels: Labels, row_groups: Groups
    ) -> Self:
        """Read any costs that X holds, so that a bad one fails before the first fit."""
        costs = goal.row_costs(CostColumns().read(X, goal.cost_columns))
        rows = HeldOut.whole(labels, labels.codes, goal.positive)
        return cls(goal, X, replace(rows, row_groups=row_groups, costs=costs))

    def measure(
        self, model: BaseEstimator, test: np.ndarray, predicted: np.ndarray
    ) -> Attainment:
        """Judge the class codes that a model predicts for the rows `test`."""
        goal, rows = self.goal, self.rows.part(test)
        objective = goal.objective(ScorerInput(take(self.X, test)))
        outcomes = Outcomes.of(goal, rows, predicted)
        shares = (outcomes.share(x.rate, goal.flagged) for x in goal.limits.each)
        own = model._fitted.goal.limits if isinstance(model, ThresholdTuner) else None
        is_at_edge = own == goal.limits and goal.confidence is None
        return Attainment(objective.of_rule(rows, predicted), tuple(shares), is_at_edge)

    def limits(self, folds: Sequence[Attainment | None]) -> dict[str, LimitResult]:
        """Say how a strategy's folds stand to each limit."""
        return {
            limit.name: LimitResult.of(
                limit, [f.shares[i] if f else None for f in folds]
            )
            for i, limit in enumerate(self.goal.limits.each)
        }

    def rank(self, folds: Sequence[Attainment | None]) -> tuple[int, float]:
        """Return a key that sorts by keeping the limits, and then by the objective.

        Without `confidence`, a rule is tuned to the very edge of a limit and falls on
        either side of it by chance, so its near miss counts as kept.
        """
        objectives = [fold.objective for fold in folds if fold is not None]
        if n_without_rule := len(folds) - len(objectives):
            return 2, n_without_rule
        is_at_edge = all(fold and fold.is_at_edge for fold in folds)
        kept = [Verdict.MET, Verdict.NEAR] if is_at_edge else [Verdict.MET]
        misses = any(each.verdict not in kept for each in self.limits(folds).values())
        return int(misses), -float(np.mean(objectives))
