"""The folds that hold rows out for tuning."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)
from sklearn.utils import check_consistent_length

from skimbal._threshold.goal import Goal
from skimbal._threshold.rows import check_class_sizes, take
from skimbal._validation import check_number

Splits = list[tuple[np.ndarray, np.ndarray]]


def make_splits(
    cv: Any,
    goal: Goal,
    X: Any,
    codes: np.ndarray,
    weights: Any,
    groups: Any,
    random_state: Any,
) -> Splits:
    """Return each fold's training and held-out rows, drawn once and checked."""
    check_consistent_length(X, codes, groups)
    if isinstance(cv, str | None):
        if cv not in ("auto", None):
            raise ValueError(
                f"cv must be 'auto', a number or a splitter; got {cv!r}. To tune a "
                "fitted model, wrap it in sklearn.frozen.FrozenEstimator."
            )
        cv = _default_cv(goal, codes)
    if isinstance(cv, Real):
        n_folds = int(cv) if isinstance(cv, Integral) else 2
        check_class_sizes(goal.classes, codes, weights, "given", n_folds)
        if isinstance(cv, Integral):
            check_number("cv", cv, "[2, inf)", integer=True)
        else:
            cv = _single_split(cv, groups is not None, random_state)

    rows = np.arange(len(codes))
    drawn = draw_splits(cv, X, goal.classes[codes], groups, random_state)
    splits = [(rows[train], rows[test]) for train, test in drawn]
    check_single_model(goal, len(splits))
    for train, test in splits:
        check_class_sizes(goal.classes, codes[train], take(weights, train), "training")
        if groups is not None:
            check_apart(np.asarray(groups), train, test)
        if goal.confidence is not None and len(np.setdiff1d(test, train)) < len(test):
            raise ValueError(
                f"confidence={goal.confidence} needs distinct held-out rows that are "
                "not trained on, but cv repeats some. Use cv='auto' or a fraction."
            )
    return splits


def draw_splits(
    cv: Any, X: Any, y: np.ndarray, groups: Any, random_state: Any
) -> Splits:
    """Return a splitter's splits, or for an integer, shuffled and stratified folds."""
    if isinstance(cv, Integral):
        folds = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = folds(cv, shuffle=True, random_state=random_state)
    if splits := list(check_cv(cv).split(X, y, groups)):
        return splits
    raise ValueError("cv gave no split. Pass a splitter or a list, not a generator.")


def check_single_model(goal: Goal, n_folds: int) -> None:
    """Require that a guarantee is about the very model that was scored."""
    if goal.confidence is not None and n_folds > 1:
        raise ValueError(
            f"confidence={goal.confidence} holds only for the model that was scored, "
            f"but {n_folds} folds score {n_folds} others. Fit with cv='auto' or a "
            "fraction, or retune on new rows."
        )


def check_unsplit(cv: Any, groups: Any) -> None:
    """Refuse the options of a split when a frozen estimator leaves nothing to split."""
    if not (isinstance(cv, str) and cv == "auto") or groups is not None:
        given = f"cv={cv!r}" if groups is None else "groups"
        raise ValueError(
            f"A frozen estimator is tuned on all the given rows, so {given} would be "
            "ignored. Leave it out, and pass rows that the model did not train on."
        )


def _default_cv(goal: Goal, codes: np.ndarray) -> float:
    if goal.confidence is not None:
        return 0.3
    # Among many classes, one that is tiny need not stop the others being tuned.
    return 5 if goal.positive is not None else int(np.bincount(codes).min().clip(2, 5))


def _single_split(cv: Any, grouped: bool, random_state: Any) -> Any:
    check_number("cv", cv, "(0, 1)")
    split = GroupShuffleSplit if grouped else StratifiedShuffleSplit
    return split(1, test_size=cv, random_state=random_state)


def check_apart(groups: np.ndarray, train: np.ndarray, test: np.ndarray) -> None:
    """Require a split to keep the rows of each group together."""
    if shared := set(groups[train].tolist()) & set(groups[test].tolist()):
        raise ValueError(
            f"cv ignores groups: it trains on and holds out group {min(shared)!r}. "
            "Pass a number, or a splitter such as StratifiedGroupKFold."
        )
