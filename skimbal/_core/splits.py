"""Dividing rows into those to train on and those to hold out."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from skimbal._core.arrays import Seed
from skimbal._core.labels import Labels

RowPairs: TypeAlias = Iterable[tuple[ArrayLike, ArrayLike]]


class Splitter(Protocol):
    """One of scikit-learn's splitters, or the user's own."""

    def split(self, X: Any, y: ArrayLike, groups: ArrayLike | None) -> RowPairs:
        """Yield each split's training rows and held-out rows."""


@dataclass(frozen=True)
class Split:
    """The positions of the rows to train on, and of those to hold out."""

    train: np.ndarray
    test: np.ndarray

    def check_apart(self, groups: np.ndarray) -> None:
        """Require the rows of each group to be on one side."""
        trained, held = groups[self.train].tolist(), groups[self.test].tolist()
        if shared := set(trained) & set(held):
            raise ValueError(
                f"cv ignores groups: it trains on and holds out group {min(shared)!r}. "
                "Pass a number, or a splitter such as StratifiedGroupKFold."
            )


def draw_splits(
    cv: float | Splitter | RowPairs,
    X: Any,
    labels: Labels,
    groups: ArrayLike | None,
    random_state: Seed,
) -> list[Split]:
    """Return a splitter's splits or, for an integer, shuffled and stratified folds."""
    if isinstance(cv, Integral):
        folds = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = folds(cv, shuffle=True, random_state=random_state)
    rows = np.arange(len(labels))
    pairs = check_cv(cv).split(X, labels.y, groups)
    if splits := [Split(rows[train], rows[test]) for train, test in pairs]:
        return splits
    raise ValueError("cv gave no split. Pass a splitter or a list, not a generator.")
