"""Rows with their scores from models that did not train on them."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from skimbal._core.arrays import take
from skimbal._core.curve import Curve
from skimbal._core.labels import Labels
from skimbal._core.saving import saved_as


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
    grouped: bool = False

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

    def folds(self) -> Iterator[Self]:
        """Yield the rows of each fold."""
        for start, stop in pairwise(accumulate(self.fold_sizes, initial=0)):
            fold = slice(start, stop)
            yield replace(
                self,
                labels=self.labels[fold],
                scores=self.scores[fold],
                fold_sizes=(stop - start,),
                rows=take(self.rows, fold),
            )
