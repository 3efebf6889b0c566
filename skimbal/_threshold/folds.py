"""The splits that hold rows out for tuning."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skimbal._threshold.goal import Goal
from skimbal._threshold.preconditions import (
    check_class_sizes,
    check_evidence,
    check_splits,
)
from skimbal._utils.arrays import Seed
from skimbal._utils.groups import Groups, find_groups
from skimbal._utils.labels import Labels
from skimbal._utils.splits import RowPairs, Split, Splitter, draw_splits

CV: TypeAlias = str | float | Splitter | RowPairs | None


@dataclass(frozen=True)
class Folds:
    """Splits of X, with the bundles of all its rows."""

    splits: list[Split]
    row_groups: Groups

    @property
    def rows(self) -> np.ndarray:
        """The held-out rows, one fold's after another's."""
        return np.concatenate([split.test for split in self.splits])

    @property
    def leaks(self) -> bool:
        """Whether there is one split, which repeats its rows or trains on them."""
        return len(self.splits) == 1 and not self.splits[0].holds_out_new_rows


def draw_folds(
    cv: CV,
    goal: Goal,
    X: Any,
    labels: Labels,
    groups: ArrayLike | None,
    random_state: Seed,
) -> Folds:
    """Draw the splits, and require that they can support the goal."""
    row_groups = find_groups(X, labels, groups)
    fewest = row_groups.per_class(labels).min()
    plan = _default_cv(cv, goal, fewest) if cv is None or isinstance(cv, str) else cv
    if isinstance(plan, Real):
        check_class_sizes(
            labels, "given", int(plan) if isinstance(plan, Integral) else 2
        )
        _check_divisible(labels, row_groups)

    folds = Folds(
        draw_splits(plan, X, labels, groups, row_groups, random_state), row_groups
    )
    check_splits(goal, len(folds.splits), folds.leaks)
    for split in folds.splits:
        check_class_sizes(labels[split.train], "training")
    check_evidence(goal, labels[folds.rows], row_groups[folds.rows])
    return folds


def is_auto(cv: CV) -> bool:
    """Return whether the user leaves it to the tuner how to hold rows out."""
    return cv is None or (isinstance(cv, str) and cv == "auto")


def is_drawn_here(cv: CV) -> bool:
    """Return whether the tuner draws the splits itself, and not the user."""
    return cv is None or isinstance(cv, str | Real)


def check_unsplit(cv: CV, groups: ArrayLike | None) -> None:
    """Refuse the options of a split when a frozen estimator leaves nothing to split."""
    if not (isinstance(cv, str) and cv == "auto") or groups is not None:
        given = f"cv={cv!r}" if groups is None else "groups"
        raise ValueError(
            f"A frozen estimator is tuned on all the given rows, so {given} would be "
            "ignored. Leave it out, and pass rows that the model did not train on."
        )


def _default_cv(cv: str | None, goal: Goal, fewest_bundles: int) -> float:
    if not is_auto(cv):
        raise ValueError(
            f"cv must be 'auto', a number or a splitter; got {cv!r}. To tune a fitted "
            "model, wrap it in sklearn.frozen.FrozenEstimator."
        )
    return int(np.clip(fewest_bundles, 2, 5)) if goal.confidence is None else 0.3


def _check_divisible(labels: Labels, row_groups: Groups) -> None:
    counts = row_groups.per_class(labels)
    if counts.min() < 2:
        raise ValueError(
            f"Class {labels.classes.tolist()[counts.argmin()]!r} is in only one of the "
            f"{row_groups.noun}, which cannot be both trained on and held out. Add "
            "rows of that class, or pass a splitter as cv."
        )
