"""Dividing rows into those to train on and those to hold out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, check_cv

from skimbal._utils.arrays import Seed, draw_seed
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.validation import check_number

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
    user_groups: ArrayLike | None,
    groups: Groups,
    random_state: Seed,
) -> list[Split]:
    """Return the user's splits or, for a number, stratified ones of whole `groups`.

    An integer is that many shuffled folds, and a fraction is one split. A splitter gets
    `user_groups`, which is the argument as the user gave it.
    """
    if isinstance(cv, Real):
        is_count = isinstance(cv, Integral)
        check_number("cv", cv, "[2, inf)" if is_count else "(0, 1)", integer=is_count)
        if groups.ids is not None or labels.sizes.sum() < len(labels):
            return _grouped_splits(cast(float, cv), labels, groups, random_state)
        # Unrelated rows get scikit-learn's own splits, which a user can reproduce.
        X, user_groups = labels.codes, None
        cv = (
            StratifiedKFold(cv, shuffle=True, random_state=random_state)
            if is_count
            else StratifiedShuffleSplit(1, test_size=cv, random_state=random_state)
        )
    rows, pairs = np.arange(len(labels)), check_cv(cv).split(X, labels.y, user_groups)
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits:
        raise ValueError(
            "cv gave no split. Pass a splitter or a list, not a generator."
        )
    if user_groups is not None:
        for split in splits:
            split.check_apart(np.ravel(user_groups))
    return splits


def hold_out(
    labels: Labels,
    groups: Groups,
    fraction: float,
    n_splits: int,
    rng: np.random.Generator,
    min_groups: float = 2,
) -> np.ndarray:
    """Mark `fraction` of each class's groups as held out, as (rows, `n_splits`).

    The groups are dealt into `n_splits` stratified folds, and each split holds out its
    own fold: all of it for k-fold cross-validation, a part if `fraction` is smaller,
    and following folds too if it is larger. A class with fewer than `min_groups` groups
    is never held out.
    """
    n_whole_folds, part = divmod(round(fraction * n_splits, 12), 1)
    n_groups, strata = groups.per_class(labels), _strata(labels, groups, rng)
    held = np.zeros((_n_groups(labels, groups), n_splits), bool)
    n_dealt = 0
    for code, stratum in strata.items():
        if n_groups[code] < min_groups:
            continue
        folds = _deal(len(stratum), n_splits, first_fold=n_dealt)
        n_dealt += len(stratum)
        # A class needs a group on each side, unless another's stratum gives it some.
        least = int(len(stratum) == n_groups[code])
        most = max(n_groups[code] - 1, 1)
        for split in range(n_splits):
            distances = (np.arange(n_splits) - split) % n_splits  # to each fold
            chosen = stratum[(distances < n_whole_folds)[folds]]
            if part:
                is_next = (distances == n_whole_folds)[folds]
                next_fold = rng.permutation(stratum[is_next])
                size = max(round(part * len(next_fold)), least)
                chosen = np.append(chosen, next_fold[:size])
            held[chosen[:most], split] = True
    return held if groups.ids is None else held[groups.ids]


def _deal(n_groups: int, n_folds: int, first_fold: int) -> np.ndarray:
    """Deal back and forth, so that no fold always gets the largest group of a round."""
    forth = (first_fold + np.arange(n_folds)) % n_folds
    two_rounds = np.concatenate([forth, forth[::-1]])
    return np.tile(two_rounds, n_groups // len(two_rounds) + 1)[:n_groups]


def _n_groups(labels: Labels, groups: Groups) -> int:
    return len(labels) if groups.ids is None else groups.ids.max() + 1


def _strata(
    labels: Labels, groups: Groups, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Return each class's groups, shuffled and then sorted from the largest.

    The rarest class comes first, and takes the groups that have rows of several.
    """
    strata, is_taken = {}, np.zeros(_n_groups(labels, groups), bool)
    for code in np.argsort(groups.per_class(labels), stable=True).tolist():
        rows = labels.class_rows[code]
        if groups.ids is None:
            strata[code] = rng.permutation(rows)
            continue
        sizes = np.bincount(groups.ids[rows], minlength=len(is_taken))
        stratum = rng.permutation(np.flatnonzero((sizes > 0) & ~is_taken))
        is_taken[stratum] = True
        strata[code] = stratum[np.argsort(-sizes[stratum], stable=True)]
    return strata


def _grouped_splits(
    cv: float, labels: Labels, groups: Groups, random_state: Seed
) -> list[Split]:
    rng = np.random.default_rng(draw_seed(random_state))
    if isinstance(cv, Integral):
        held = hold_out(labels, groups, 1 / cv, int(cv), rng, min_groups=1)
    else:
        held = hold_out(labels, groups, cv, 1, rng)
    if not held.any(axis=0).all():
        raise ValueError(
            f"There are too few {groups.noun} for cv={cv}. Use fewer folds, or pass "
            "a splitter."
        )
    return [Split(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in held.T]
