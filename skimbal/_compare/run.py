"""Cross-validating several strategies on the same folds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from skimbal._compare.fold import Task, score_fold
from skimbal._compare.strategies import default_strategies
from skimbal._compare.table import HEADINGS, Comparison
from skimbal._threshold.scores import positive_class, response_method_of
from skimbal._threshold.splits import check_apart, draw_splits
from skimbal._validation import check_choice, encode_labels


def compare(
    X: Any,
    y: Any,
    estimators: Mapping[str, Any] | None = None,
    *,
    tune: bool = True,
    cv: Any = 3,
    groups: Any = None,
    pos_label: Any = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate strategies for a rare class on the same folds.

    Parameters
    ----------
    X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
        The rows. The default strategies take missing values and a frame's text.
    y : array-like of shape (n_samples,)
        Labels of two or more classes.
    estimators : dict of classifiers by name, default=None
        The strategies. By default: unweighted, weighted and focal networks, SMOTE
        before the unweighted network, a balanced random forest, Fisher's discriminant
        and a perceptron.
    tune : bool, default=True
        Whether to also score each strategy with its threshold tuned for F1, within
        the training rows. A :class:`ThresholdTuner` is only scored as it is.
    cv : int, splitter or iterable of splits, default=3
        An integer means that many shuffled, stratified folds.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay together, in the folds and in the tuning. A `cv` that
        divides a group is refused.
    pos_label : label, default=None
        The class to score; by default as in :class:`ThresholdTuner`.
    n_jobs : int, default=None
        Number of strategies and folds to run at once, through joblib.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, the tuning and the default strategies.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Comparison
        It prints as a table and converts by ``to_frame()``. Its ``scores`` holds each
        fold's "average_precision", "roc_auc", "f1", "precision", "recall", "g_mean",
        "brier" and "fit_time", by strategy.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from skimbal import FisherDiscriminant, compare
    >>> X, y = make_classification(1000, weights=[0.95], random_state=0)
    >>> result = compare(X, y, {"Fisher": FisherDiscriminant()})
    >>> list(result.scores)
    ['Fisher', 'Fisher, tuned']
    >>> result.scores["Fisher, tuned"]["f1"].shape
    (3,)
    """
    check_choice("tune", tune, [True, False])
    classes, codes = encode_labels(y)
    X, codes, groups = indexable(X, codes, groups)
    y, positive = classes[codes], positive_class(classes, codes, pos_label)
    pos_label = None if positive is None else classes.tolist()[positive]
    splits = draw_splits(5 if cv is None else cv, X, y, groups, random_state)
    rarest = _rarest_training_class(splits, classes, codes)
    n_tuning_folds = min(5, rarest)
    if groups is not None:
        n_groups = _fewest_training_groups(splits, np.ravel(groups), tune)
        n_tuning_folds = min(n_tuning_folds, max(n_groups, 2))
    if not isinstance(random_state, Integral):
        # One seed gives every strategy the same tuning folds, whatever n_jobs is.
        random_state = check_random_state(random_state).randint(2**31 - 1)
    if estimators is None:
        fewest = rarest * (n_tuning_folds - 1) // n_tuning_folds
        estimators = default_strategies(X, fewest, random_state)
    _check_estimators(estimators)

    tuning = {
        "cv": n_tuning_folds,
        "pos_label": pos_label,
        "random_state": random_state,
    }
    task = Task(X, y, groups, positive, tuning if tune else None)
    folds = Parallel(n_jobs, return_as="generator")(
        delayed(score_fold)(task, name, model, *split)
        for name, model in estimators.items()
        for split in splits
    )
    bar = tqdm(folds, "Folds", len(estimators) * len(splits), disable=not verbose)
    return Comparison(_by_strategy(bar), pos_label)


def _by_strategy(folds: Iterable[dict]) -> dict[str, dict[str, np.ndarray]]:
    rows = defaultdict(list)
    for fold in folds:
        for name, row in fold.items():
            rows[name].append([row[metric] for metric in HEADINGS])
    return {
        name: dict(zip(HEADINGS, np.transpose(values), strict=True))
        for name, values in rows.items()
    }


def _fewest_training_groups(splits: list, groups: np.ndarray, tune: bool) -> int:
    """Return the fewest groups that a fold trains on, after checking every fold."""
    sizes = []
    for train, test in splits:
        check_apart(groups, train, test)
        sizes.append(len(set(groups[train].tolist())))
    if tune and min(sizes) < 2:
        raise ValueError(
            "A fold trains on 1 group, but tuning needs at least 2. Change cv, or pass "
            "tune=False."
        )
    return min(sizes)


def _rarest_training_class(splits: list, classes: np.ndarray, codes: np.ndarray) -> int:
    """Return the fewest training rows of any class, after checking every fold."""
    sizes = np.array(
        [
            [np.bincount(codes[rows], minlength=len(classes)) for rows in s]
            for s in splits
        ]
    )
    train, test = sizes.min(axis=0)
    for code in np.flatnonzero((train < 3) | (test < 1)):
        raise ValueError(
            f"Class {classes.tolist()[code]!r} has {np.sum(codes == code)} rows, with "
            f"as few as {train[code]} to train on and {test[code]} to test on in a "
            "fold; expected at least 3 and 1. Change cv, or drop or merge that class."
        )
    return int(train.min())


def _check_estimators(estimators: Any) -> None:
    if not (isinstance(estimators, Mapping) and estimators):
        raise ValueError(
            "estimators must be a dict of classifiers by name, such as "
            f"{{'Fisher': FisherDiscriminant()}}; got {estimators!r}."
        )
    for name, model in estimators.items():
        if not isinstance(name, str) or not is_classifier(model):
            raise ValueError(
                f"Expected a name and a classifier; got {name!r}: {model}."
            )
        if f"{name}, tuned" in estimators:
            raise ValueError(f"The name '{name}, tuned' is reserved. Choose another.")
        response_method_of(model)
