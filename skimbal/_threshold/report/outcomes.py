"""What some predictions did to labelled rows: counts, rates and costs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._threshold.goal import Goal
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.report.intervals import (
    Estimate,
    Share,
    clustered_size,
    mean_amount,
)
from skimbal._threshold.search.scoring import cost_matrix
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import effective_sample_size


@dataclass(frozen=True)
class Bill:
    """What each row cost, and the least and most that it might have with any label."""

    paid: np.ndarray
    least: np.ndarray
    most: np.ndarray

    @classmethod
    def of(cls, goal: Goal, held_out: HeldOut, predicted: np.ndarray) -> Self | None:
        """Price some predictions, if the goal has costs."""
        if goal.costs is None:
            return None
        codes = held_out.labels.codes
        if (costs := held_out.costs) is not None:
            if_wrong = np.where(predicted == goal.positive, costs.fp, costs.fn)
            return cls(if_wrong * (predicted != codes), 0 * if_wrong, if_wrong)
        matrix = cost_matrix(goal.costs, len(goal.classes), goal.positive)
        least, most = matrix.min(axis=0), matrix.max(axis=0)
        return cls(matrix[codes, predicted], least[predicted], most[predicted])

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.paid[rows], self.least[rows], self.most[rows])


@dataclass(frozen=True)
class Outcomes:
    """Rows with their true and predicted classes."""

    labels: Labels
    predicted: np.ndarray
    rows: np.ndarray  # positions in X, which repeat if several folds held a row out
    row_groups: Groups
    bill: Bill | None

    @classmethod
    def of(cls, goal: Goal, held_out: HeldOut, predicted: np.ndarray) -> Self:
        """Pair rows with the class codes that are predicted for them."""
        rows = np.arange(len(predicted)) if held_out.rows is None else held_out.rows
        bill = Bill.of(goal, held_out, predicted)
        return cls(held_out.labels, predicted, rows, held_out.row_groups, bill)

    def __getitem__(self, part: np.ndarray) -> Self:
        return type(self)(
            self.labels[part],
            self.predicted[part],
            self.rows[part],
            self.row_groups[part],
            None if self.bill is None else self.bill[part],
        )

    def count(self, among: np.ndarray | bool = True) -> int:
        """Count the marked rows that have some weight, each only once."""
        return int(np.count_nonzero(self._by_row(among)))

    def count_independent(self, among: np.ndarray) -> int:
        """Count the same, taking a group or a row's copies as one."""
        return int(np.count_nonzero(self._by_bundle(among)))

    def terms(self, rate: str, code: int) -> tuple[np.ndarray, np.ndarray]:
        """Mark the rows above and below the line in one of a `Curve`'s rates."""
        actual, flagged = self.labels.codes == code, self.predicted == code
        among = {
            "alert_rate": np.ones_like(actual),
            "recall": actual,
            "precision": flagged,
            "fpr": ~actual,
        }[rate]
        return among & (actual if rate == "precision" else flagged), among

    def share(self, rate: str, code: int) -> Share:
        """Measure one of a `Curve`'s rates, for one class against the rest."""
        event, among = self.terms(rate, code)
        weights = self._by_row(among)
        if not weights.any():
            return Share(0, 0, 0)
        size = effective_sample_size(weights)
        if self.row_groups.ids is not None:
            totals, hits = self._by_bundle(among), self._by_bundle(event)
            size = min(size, clustered_size(totals, hits))
        return Share(self._by_row(event).sum(), weights.sum(), size)

    def cost(self) -> Estimate | None:
        """Measure the mean cost of a row, if there are costs. A gain counts against."""
        if (bill := self.bill) is None:
            return None
        return self._mean(bill.paid, bill.most) - self._mean(-bill.paid, -bill.least)

    def _mean(self, amounts: np.ndarray, stakes: np.ndarray) -> Estimate:
        """Estimate the mean of some amounts, taking the negative ones as zero."""
        # Where errors come several to a bundle, so would the ones that were not seen.
        erring = self._by_row(amounts > 0) > 0
        owners = np.zeros(len(erring), np.intp)
        owners[self.rows] = self._ids
        errors = np.bincount(owners[erring])
        together = errors @ errors / errors.sum() if errors.any() else 1
        return mean_amount(
            self._by_bundle(True),
            self._by_bundle(amounts.clip(0)),
            together * self._by_row(stakes.clip(0)),
        )

    @property
    def _ids(self) -> np.ndarray:
        return self.rows if self.row_groups.ids is None else self.row_groups.ids

    def _by_row(self, values: np.ndarray | bool) -> np.ndarray:
        return np.bincount(self.rows, values * self.labels.row_weights)

    def _by_bundle(self, values: np.ndarray | bool) -> np.ndarray:
        return np.bincount(self._ids, values * self.labels.row_weights)
