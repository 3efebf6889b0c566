"""The splits that hold rows out for tuning."""

from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import check_consistent_length

from skimbal._core.arrays import Seed
from skimbal._core.checks import check_number
from skimbal._core.labels import Labels
from skimbal._core.splits import RowPairs, Split, Splitter, draw_splits
from skimbal._threshold.goal import Goal, check_class_sizes

CV: TypeAlias = str | float | Splitter | RowPairs | None


def tuning_splits(
    cv: CV,
    goal: Goal,
    X: Any,
    labels: Labels,
    groups: ArrayLike | None,
    random_state: Seed,
) -> list[Split]:
    """Draw the splits, and require that they can support the goal."""
    check_consistent_length(X, labels.codes, groups)
    plan = _default_cv(cv, goal, labels) if cv is None or isinstance(cv, str) else cv
    if isinstance(plan, Integral):
        check_class_sizes(labels, "given", int(plan))
        check_number("cv", plan, "[2, inf)", integer=True)
    elif isinstance(plan, Real):
        check_class_sizes(labels, "given", 2)
        check_number("cv", plan, "(0, 1)")
        splitter = StratifiedShuffleSplit if groups is None else GroupShuffleSplit
        plan = splitter(1, test_size=plan, random_state=random_state)

    splits = draw_splits(plan, X, labels, groups, random_state)
    goal.check_single_model(len(splits))
    for split in splits:
        check_class_sizes(labels[split.train], "training")
        if groups is not None:
            split.check_apart(np.asarray(groups))
        if goal.confidence is not None and not _holds_out_new_rows(split):
            raise ValueError(
                f"confidence={goal.confidence} needs distinct held-out rows that are "
                "not trained on, but cv repeats some. Use cv='auto' or a fraction."
            )
    held_out = labels[np.concatenate([split.test for split in splits])]
    goal.check_evidence(held_out, grouped=groups is not None)
    return splits


def check_unsplit(cv: CV, groups: ArrayLike | None) -> None:
    """Refuse the options of a split when a frozen estimator leaves nothing to split."""
    if not (isinstance(cv, str) and cv == "auto") or groups is not None:
        given = f"cv={cv!r}" if groups is None else "groups"
        raise ValueError(
            f"A frozen estimator is tuned on all the given rows, so {given} would be "
            "ignored. Leave it out, and pass rows that the model did not train on."
        )


def _default_cv(cv: str | None, goal: Goal, labels: Labels) -> float:
    if cv not in ("auto", None):
        raise ValueError(
            f"cv must be 'auto', a number or a splitter; got {cv!r}. To tune a fitted "
            "model, wrap it in sklearn.frozen.FrozenEstimator."
        )
    if goal.confidence is not None:
        return 0.3
    # Among many classes, one that is tiny need not stop the others being tuned.
    return 5 if goal.positive is not None else int(labels.sizes.min().clip(2, 5))


def _holds_out_new_rows(split: Split) -> bool:
    return len(np.setdiff1d(split.test, split.train)) == len(split.test)
