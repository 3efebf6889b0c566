"""Dividing rows into those to train on and those to hold out."""

from collections.abc import Iterable, Iterator, Sequence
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
    groups: ArrayLike | None,
    row_groups: Groups,
    random_state: Seed,
) -> list[Split]:
    """Return the user's splits or, for a number, stratified ones of whole `row_groups`.

    An integer is that many shuffled folds, and a fraction is one split. A splitter gets
    the user's own `groups`.
    """
    if isinstance(cv, Real):
        is_count = isinstance(cv, Integral)
        check_number("cv", cv, "[2, inf)" if is_count else "(0, 1)", integer=is_count)
        if row_groups.ids is not None or labels.sizes.sum() < len(labels):
            return _grouped_splits(cast(float, cv), labels, row_groups, random_state)
        # Unrelated rows get scikit-learn's own splits, which a user can reproduce.
        X, groups = labels.codes, None
        cv = (
            StratifiedKFold(cv, shuffle=True, random_state=random_state)
            if is_count
            else StratifiedShuffleSplit(1, test_size=cv, random_state=random_state)
        )
    rows, pairs = np.arange(len(labels)), check_cv(cv).split(X, labels.y, groups)
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits:
        raise ValueError(
            "cv gave no split. Pass a splitter or a list, not a generator."
        )
    if groups is not None:
        for split in splits:
            split.check_apart(np.ravel(groups))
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
    n_folds, part = divmod(round(fraction * n_splits, 9), 1)
    held = np.zeros((_n_groups(labels, groups), n_splits), bool)
    n_dealt = 0
    for stratum in _strata(labels, groups, rng):
        if len(stratum) < min_groups:
            continue
        # Every other round goes backwards, so that no fold always gets the largest.
        rounds, places = np.divmod(np.arange(len(stratum)), n_splits)
        folds = n_dealt + np.where(rounds % 2, n_splits - 1 - places, places)
        n_dealt += len(stratum)
        for split in range(n_splits):
            distances = (folds - split) % n_splits
            chosen = stratum[distances < n_folds]
            if part:
                rest = rng.permutation(stratum[distances == n_folds])
                chosen = np.append(chosen, rest[: max(round(part * len(rest)), 1)])
            held[chosen[: max(len(stratum) - 1, 1)], split] = True  # keep one to train
    return held if groups.ids is None else held[groups.ids]


def _n_groups(labels: Labels, groups: Groups) -> int:
    return len(labels) if groups.ids is None else groups.ids.max() + 1


def _strata(
    labels: Labels, groups: Groups, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield each class's groups, shuffled and then largest first.

    The rarest class comes first, and takes the groups that have rows of several.
    """
    is_taken = np.zeros(_n_groups(labels, groups), bool)
    for code in np.argsort(groups.per_class(labels), stable=True):
        rows = labels.class_rows[code]
        if groups.ids is None:
            yield rng.permutation(rows)
            continue
        sizes = np.bincount(groups.ids[rows], minlength=len(is_taken))
        stratum = rng.permutation(np.flatnonzero((sizes > 0) & ~is_taken))
        is_taken[stratum] = True
        yield stratum[np.argsort(-sizes[stratum], stable=True)]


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
