"""Tuning three or more classes, by an offset on each class's score.

The search is coordinate ascent. With the other offsets fixed, a row goes to a class
when that class's *lead* over its best *rival* exceeds its offset. So each step is a
search for a binary threshold on the leads.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skimbal._threshold.curve import Curve, spread
from skimbal._threshold.objectives import Objective
from skimbal._threshold.scores import HeldOut
from skimbal._threshold.search import Rule, smoothed_peak
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import Counts

_SWEEPS = 3
_MAX_CANDIDATES = 1000


def search_offsets(objective: Objective, held_out: HeldOut) -> Rule:
    """Return offsets of mean zero that do no worse on these rows than none at all."""
    offsets = np.zeros(len(held_out.labels.classes))
    tried = [Rule(offsets.copy(), None)]
    rarest_first = held_out.labels.totals.argsort(stable=True).tolist()
    leaders = _Leaders.from_margins(held_out.scores - offsets)
    for _ in range(_SWEEPS):
        for code in rarest_first:
            scores = np.ascontiguousarray(held_out.scores[:, code])
            rivals = leaders.without(code, held_out.scores, offsets)
            offsets[code] = _best_offset(
                objective, held_out, code, rivals.codes, scores - rivals.margins
            )
            leaders = rivals.joined_by(code, scores - offsets[[code]])
        tried.append(Rule(offsets - offsets.mean(), None))
    return max(
        tried, key=lambda rule: objective.score(held_out, rule.predict(held_out.scores))
    )


def _best_offset(
    objective: Objective,
    held_out: HeldOut,
    code: int,
    rivals: np.ndarray,
    leads: np.ndarray,
) -> float:
    """Tune one class's offset, given its lead over each row's best other class."""
    labels = held_out.labels
    full = Curve.from_scores(labels.codes == code, leads, labels.weights)
    points = spread(len(full), _MAX_CANDIDATES)
    curve = full[points]
    first_wins = (-curve.threshold).searchsorted(-leads)
    objectives = objective.score_rules(
        held_out,
        _Transfers(labels, code, rivals, first_wins, len(curve)),
        lambda point: np.where(leads >= curve.threshold[point], code, rivals),
    )
    # Halfway between two leads, so that no row is left tied; one beyond either end.
    distinct = full.threshold[1:]
    bounds = np.concatenate([[distinct[0] + 2], distinct, [distinct[-1] - 2]])
    best = points[smoothed_peak(curve, objectives)]
    return bounds[best : best + 2].mean()


@dataclass(frozen=True)
class _Leaders:
    """Each row's best class and its margin, kept so that no step reads every score."""

    codes: np.ndarray
    margins: np.ndarray

    @classmethod
    def from_margins(cls, margins: np.ndarray) -> "_Leaders":
        codes = margins.argmax(axis=1)
        return cls(codes, margins[np.arange(len(codes)), codes])

    def without(self, code: int, scores: np.ndarray, offsets: np.ndarray) -> "_Leaders":
        """Hand the rows that class `code` leads to their next best."""
        rows = np.flatnonzero(self.codes == code)
        others = scores.take(rows, axis=0) - offsets
        others[:, code] = -np.inf
        next_best = self.from_margins(others)
        codes, margins = self.codes.copy(), self.margins.copy()
        codes[rows], margins[rows] = next_best.codes, next_best.margins
        return _Leaders(codes, margins)

    def joined_by(self, code: int, margins: np.ndarray) -> "_Leaders":
        """Let class `code` compete again. As in `argmax`, a tie goes to the first."""
        wins_tie = (margins == self.margins) & (code < self.codes)
        codes = np.where((margins > self.margins) | wins_tie, code, self.codes)
        return _Leaders(codes, np.maximum(margins, self.margins))


@dataclass(frozen=True)
class _Transfers(Counts):
    """The counts as rows pass from their rivals to class `code`, rule by rule.

    They take a value for each class and rule, and not a whole confusion matrix.
    """

    labels: Labels
    code: int
    rivals: np.ndarray
    first_wins: np.ndarray  # the first rule that gives each row to class `code`
    n_rules: int

    def __len__(self) -> int:
        return self.n_rules

    @property
    def actual(self) -> np.ndarray:
        return self.labels.totals

    def predicted(self, k: int) -> np.ndarray:
        return self._predicted[k]

    def correct(self, k: int) -> np.ndarray:
        return self._correct[k]

    def mean(self, values: np.ndarray) -> np.ndarray:
        truth, weights = self.labels.codes, self.labels.row_weights
        before, after = values[truth, self.rivals], values[truth, self.code]
        change = self._moved(weights * (after - before))
        return ((weights * before).sum() + change) / self.actual.sum()

    @cached_property
    def _predicted(self) -> np.ndarray:
        return self._by_class(self.labels.row_weights, self.labels.row_weights)

    @cached_property
    def _correct(self) -> np.ndarray:
        truth, weights = self.labels.codes, self.labels.row_weights
        return self._by_class(
            weights * (truth == self.rivals), weights * (truth == self.code)
        )

    def _by_class(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Sum, by predicted class and rule, what rows count before and after moving."""
        n_classes, width = len(self.actual), self.n_rules + 1
        cells = self.rivals * width + self.first_wins
        left = np.bincount(cells, before, n_classes * width).reshape(n_classes, width)
        left.cumsum(axis=1, out=left)
        sums = left[:, -1:] - left[:, :-1]
        sums[self.code] = self._moved(after)
        return sums

    def _moved(self, values: np.ndarray) -> np.ndarray:
        """Sum, for each rule, the values of the rows that it gives to class `code`."""
        return np.bincount(self.first_wins, values, self.n_rules + 1).cumsum()[:-1]
