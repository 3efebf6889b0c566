"""Cross-validating several strategies on the same folds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed

from skimbal._compare.comparison import HEADINGS, Comparison
from skimbal._compare.strategies import default_strategies
from skimbal._compare.trial import Task, Trial
from skimbal._core.arrays import Label, Seed
from skimbal._core.bundles import Bundles
from skimbal._core.checks import check_choice
from skimbal._core.labels import Labels, positive_class
from skimbal._core.progress import ProgressBar
from skimbal._core.scores import response_method_of
from skimbal._core.splits import RowPairs, Split, Splitter, draw_splits
from skimbal.tuner import ThresholdTuner


def compare(
    X: Any,
    y: ArrayLike,
    estimators: Mapping[str, BaseEstimator] | None = None,
    *,
    tune: bool = True,
    cv: int | Splitter | RowPairs | None = 3,
    groups: ArrayLike | None = None,
    pos_label: Label | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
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
        An integer means that many shuffled, stratified folds, which keep copies of a
        row together.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay together, in the folds, the tuning and the networks. A
        `cv` that divides a group is refused.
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
    labels = Labels.read(y)
    X, _, groups = indexable(X, labels.codes, groups)
    positive = positive_class(labels, pos_label)
    pos_label = None if positive is None else labels.classes.tolist()[positive]
    bundles = Bundles.find(X, labels, groups)
    splits = draw_splits(
        5 if cv is None else cv, X, labels, groups, bundles, random_state
    )
    _check_class_sizes(splits, labels)
    if tune and groups is not None:
        _check_training_groups(splits, np.ravel(groups))
    seed = _one_seed(random_state)
    if estimators is None:
        estimators = default_strategies(seed)
    _check_estimators(estimators)

    tuner = ThresholdTuner(None, pos_label=pos_label, random_state=seed)
    task = Task(X, labels, groups, positive, tuner if tune else None)
    runs = Parallel(n_jobs, return_as="generator")(
        delayed(task.run)(name, model, split)
        for name, model in estimators.items()
        for split in splits
    )
    bar = ProgressBar(runs, "Folds", len(estimators) * len(splits), disable=not verbose)
    return Comparison(_by_strategy(chain.from_iterable(bar)), pos_label)


def _one_seed(random_state: Seed) -> int:
    """Return a seed that gives every strategy the same tuning folds, for any n_jobs."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return check_random_state(random_state).randint(2**31 - 1)


def _by_strategy(trials: Iterable[Trial]) -> dict[str, dict[str, np.ndarray]]:
    by_strategy = defaultdict(list)
    for trial in trials:
        by_strategy[trial.strategy].append(trial)
    return {
        strategy: {name: np.array([getattr(t, name) for t in own]) for name in HEADINGS}
        for strategy, own in by_strategy.items()
    }


def _check_training_groups(splits: list[Split], groups: np.ndarray) -> None:
    if any(len(set(groups[split.train].tolist())) < 2 for split in splits):
        raise ValueError(
            "A fold trains on 1 group, but tuning needs at least 2. Change cv, or pass "
            "tune=False."
        )


def _check_class_sizes(splits: list[Split], labels: Labels) -> None:
    train = np.min([labels[split.train].sizes for split in splits], axis=0)
    test = np.min([labels[split.test].sizes for split in splits], axis=0)
    if (is_short := (train < 3) | (test < 1)).any():
        code = is_short.argmax()
        raise ValueError(
            f"Class {labels.classes.tolist()[code]!r} has {labels.sizes[code]} rows, "
            f"with as few as {train[code]} to train on and {test[code]} to test on in "
            "a fold; expected at least 3 and 1. Change cv, or drop or merge that class."
        )


def _check_estimators(estimators: object) -> None:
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
