"""Rows with their scores from models that did not train on them."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from skimbal._persistence.codec import saved_as
from skimbal._threshold.curve import Curve
from skimbal._threshold.scores import Margins
from skimbal._utils.arrays import take
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels

_ALONE = Groups(None)


@saved_as("RowCosts")
@dataclass(frozen=True)
class RowCosts:
    """What each row costs if it is wrongly flagged, and if it is wrongly passed."""

    fp: np.ndarray
    fn: np.ndarray

    @classmethod
    def of(cls, fp: np.ndarray | float, fn: np.ndarray | float) -> Self:
        """Give any cost that is one number to every row."""
        shape = np.broadcast(fp, fn).shape
        return cls(np.full(shape, fp, np.float64), np.full(shape, fn, np.float64))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.fp[rows], self.fn[rows])


@saved_as("HeldOut")
@dataclass(frozen=True)
class HeldOut:
    """The evidence that a rule is tuned on, with one fold's rows after another's."""

    labels: Labels
    # For two classes, those of the class `positive`. For more, a column for each.
    scores: np.ndarray
    positive: int | None
    fold_sizes: tuple[int, ...]
    rows: np.ndarray | None = None  # positions in X; None is all of X, in order
    row_groups: Groups = _ALONE
    margins: Margins | None = None  # kept only if the scores are saturated
    leaks: bool = False  # whether the user's split repeats them, or trains on them
    costs: RowCosts | None = None  # only if they differ by row
    by_members: bool = False  # whether a fold is what a member of the model held out

    @classmethod
    def whole(cls, labels: Labels, scores: np.ndarray, positive: int | None) -> Self:
        """Describe every row of X as one fold."""
        if len(scores) != len(labels):
            raise ValueError(
                f"Got {len(scores)} rows but {len(labels)} labels; expected one label "
                "a row."
            )
        # The weights may be the user's own array, which a model must not keep.
        labels = replace(labels, weights=deepcopy(labels.weights))
        return cls(labels, scores, positive, fold_sizes=(len(labels),))

    @cached_property
    def curve(self) -> Curve:
        """The outcomes at every threshold, if there are two classes."""
        is_positive = self.labels.codes == self.positive
        return Curve.of(is_positive, self.scores, self.labels.weights)

    @cached_property
    def distinct_curve(self) -> Curve:
        """The same for unweighted rows, counting those of one bundle and class once."""
        is_positive = self.labels.codes == self.positive
        if self.row_groups.ids is None:
            return self.curve
        keys = 2 * self.row_groups.ids + is_positive
        curve = Curve.of(is_positive, self.scores, 1 / np.bincount(keys)[keys])
        return Curve(curve.threshold, curve.tp.round(), curve.fp.round())

    def on_margins(self) -> Self:
        """Return the same rows, with any margins in place of their scores."""
        if self.margins is None:
            return self
        return replace(self, scores=self.margins.values, margins=None)

    def check_direction(self) -> None:
        """Refuse logged scores that clearly rank the positive class last."""
        labels = self.labels
        sizes = labels.sizes if labels.counts is None else labels.totals
        by_chance = np.sqrt((sizes.sum() + 1.0) / 12 / sizes[0] / sizes[1])
        if (auc := self.curve.roc_auc) < 0.5 - max(3.3 * by_chance, 0.05):
            other, own = labels.classes.tolist()[:: 1 if self.positive else -1]
            raise ValueError(
                f"y_score ranks the positive class, {own!r}, last (ROC AUC {auc:.2f}), "
                f"so it seems to score {other!r}. Pass the column of predict_proba for "
                f"{own!r} or the negated scores, or set pos_label={other!r}."
            )

    def folds(self) -> Iterator[Self]:
        """Yield the rows of each fold."""
        for start, stop in pairwise(accumulate(self.fold_sizes, initial=0)):
            yield self.part(slice(start, stop))

    def part(self, which: np.ndarray | slice) -> Self:
        """Return some of the rows as one fold, without margins."""
        labels = self.labels[which]
        return replace(
            self,
            labels=labels,
            scores=self.scores[which],
            fold_sizes=(len(labels),),
            rows=take(self.rows, which),
            row_groups=self.row_groups[which],
            margins=None,
            costs=self.costs and self.costs[which],
        )
