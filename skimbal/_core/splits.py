"""Dividing rows into those to train on and those to hold out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, check_cv
from sklearn.utils import check_random_state

from skimbal._core.arrays import Seed
from skimbal._core.bundles import Bundles
from skimbal._core.checks import check_number
from skimbal._core.labels import Labels

Rows: TypeAlias = np.ndarray | Sequence[int]
RowPairs: TypeAlias = Iterable[tuple[Rows, Rows]]


class Splitter(Protocol):
    """One of scikit-learn's splitters, or the user's own."""

    def split(self, X: Any, y: ArrayLike, groups: ArrayLike | None) -> RowPairs:
        """Yield each split's training rows and held-out rows."""


@dataclass(frozen=True)
class Split:
    """The positions of the rows to train on, and of those to hold out."""

    train: np.ndarray
    test: np.ndarray

    @property
    def holds_out_new_rows(self) -> bool:
        """Whether each held-out row is held out once, and is not trained on."""
        return len(np.setdiff1d(self.test, self.train)) == len(self.test)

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
    bundles: Bundles,
    random_state: Seed,
) -> list[Split]:
    """Return the user's splits or, for a number, stratified ones of whole bundles.

    An integer is that many shuffled folds, and a fraction is one split.
    """
    if isinstance(cv, Real):
        return _own_splits(cast(float, cv), labels, bundles, random_state)
    splits = _splits_of(check_cv(cv), X, labels, groups)
    if groups is not None:
        for split in splits:
            split.check_apart(np.ravel(groups))
    return splits


def _own_splits(
    cv: float, labels: Labels, bundles: Bundles, random_state: Seed
) -> list[Split]:
    is_count = isinstance(cv, Integral)
    check_number("cv", cv, "[2, inf)" if is_count else "(0, 1)", integer=is_count)
    if bundles.ids is None and labels.sizes.sum() == len(labels):
        if is_count:
            splitter = StratifiedKFold(cv, shuffle=True, random_state=random_state)
        else:
            splitter = StratifiedShuffleSplit(
                1, test_size=cv, random_state=random_state
            )
        return _splits_of(splitter, labels.codes, labels, None)

    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    if is_count:
        folds = bundles.deal(labels, int(cv), rng)
        masks = [folds == fold for fold in range(int(cv))]
    else:
        masks = [bundles.hold_out(labels, cv, 1, least=2, rng=rng)[:, 0]]
    if not all(mask.any() for mask in masks):
        raise ValueError(
            f"There are too few {bundles.noun} for cv={cv}. Use fewer folds, or pass "
            "a splitter."
        )
    return [Split(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def _splits_of(
    splitter: Splitter, X: Any, labels: Labels, groups: ArrayLike | None
) -> list[Split]:
    rows, pairs = np.arange(len(labels)), splitter.split(X, labels.y, groups)
    if splits := [Split(rows[train], rows[test]) for train, test in pairs]:
        return splits
    raise ValueError("cv gave no split. Pass a splitter or a list, not a generator.")
