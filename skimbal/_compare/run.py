"""`compare`: scoring several strategies on the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from skimbal._compare.comparison import Comparison, tabulate
from skimbal._compare.evaluation import Evaluator, Fit, FoldResult, TrainingRows
from skimbal._compare.frozen import FrozenModels, describe_refits
from skimbal._compare.strategies import default_strategies
from skimbal._groups.related import LabelledRows
from skimbal._threshold.costs import Costs
from skimbal._threshold.cross_validation import is_drawn_here
from skimbal._threshold.goal import Goal
from skimbal._threshold.objectives import Scoring
from skimbal._threshold.scores import response_method_of
from skimbal._utils.arrays import Label, Seed, draw_seed, is_empty
from skimbal._utils.groups import Groups, check_groups
from skimbal._utils.labels import Labels, positive_class
from skimbal._utils.splits import RowPairs, Split, Splitter, draw_splits
from skimbal._utils.validation import check_choice
from skimbal.tuner import ThresholdTuner


def compare(
    X: Any,
    y: ArrayLike,
    estimators: Mapping[str, BaseEstimator] | None = None,
    *,
    scoring: Scoring = "auto",
    costs: Costs | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    max_alert_rate: float | None = None,
    confidence: float | None = None,
    tune: bool = True,
    cv: int | Splitter | RowPairs | None = 3,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    pos_label: Label | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate strategies for a rare class, or score fitted models, side by side.

    If every strategy is a :class:`~sklearn.frozen.FrozenEstimator`, each is scored as
    it is on all the rows, and `tune` and `cv` have no effect.

    Given a goal, which :class:`ThresholdTuner` describes in full, the strategies are
    tuned for it and ranked by it: first those that keep its limits on the test rows.

    Parameters
    ----------
    X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
        The rows. The default strategies take missing values and a frame's text.
    y : array-like of shape (n_samples,)
        Labels of two or more classes.
    estimators : dict of classifiers by name, default=None
        The strategies. By default: unweighted, weighted and focal networks, SMOTE
        before the unweighted network, a balanced random forest, Fisher's discriminant
        and a perceptron, with logistic regression and boosted trees as baselines. A
        frozen model is never trained or tuned. Any other is cloned, even if fitted.
    scoring : str or callable, default="auto"
        The label metric to maximise. A scorer gets X and any `sample_weight`.
    costs : dict or array-like of shape (n_classes, n_classes), default=None
        Costs to minimise in place of `scoring`, such as
        ``{"fp": 15, "tp": 15, "fn": "amount"}``, where "tp" is optional.
    min_precision : float, default=None
        The least share of flagged rows that are positive.
    min_recall : float, default=None
        The least share of positives that are flagged.
    max_fpr : float, default=None
        The greatest share of negatives that are flagged.
    max_alert_rate : float, default=None
        The greatest share of all rows that are flagged.
    confidence : float, default=None
        The probability that a tuned strategy meets the limits on new data.
    tune : bool, default=True
        Whether to also score each strategy with its threshold tuned within the
        training rows, for the goal or else for F1. A :class:`ThresholdTuner` is only
        scored as it is.
    cv : int, splitter or iterable of splits, default=3
        An integer means that many shuffled, stratified folds, which keep related
        rows together.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row, in training, in tuning and in every metric. A strategy
        that cannot be trained with weights is refused before any fit.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay together, in the folds, the tuning and the networks. A
        `cv` that divides one is refused. By default they are found from the data.
    pos_label : label, default=None
        The class to score. By default it is the one that any frozen tuners flag, and
        otherwise as in :class:`ThresholdTuner`.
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
        "brier" and "fit_time", by strategy. A goal adds "objective" there, and fills
        ``limits``. In a fold where no threshold meets them, a tuned strategy's metrics
        of labels are NaN. ``difference(a, b)`` subtracts one strategy from another,
        with intervals.

    Warns
    -----
    UserWarning
        If a frozen tuner trained on these rows.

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
    if estimators is not None:
        _check_estimators(estimators)
    frozen = FrozenModels.from_strategies(estimators or {})
    has_folds = estimators is None or len(frozen.models) < len(estimators)

    # Read the rows and the goal.
    if is_empty(y):
        raise ValueError("y is empty, so there are no rows to compare the models on.")
    labels = Labels.read(y, sample_weight, frozen.classes())
    check_groups(groups)
    X, _, groups = indexable(X, labels.codes, groups)
    positive = positive_class(
        labels, frozen.pos_label() if pos_label is None else pos_label
    )
    rows = LabelledRows(X, labels, groups)
    if is_drawn_here(cv) or not has_folds:  # a user's splits are of the rows as given
        rows = rows.expand_if_counts()
    X, labels, groups = rows.X, rows.labels, rows.groups
    options = {
        "scoring": scoring,
        "costs": costs,
        "min_precision": min_precision,
        "min_recall": min_recall,
        "max_fpr": max_fpr,
        "max_alert_rate": max_alert_rate,
        "confidence": confidence,
    }
    goal = Goal.from_options(options, labels.classes, positive)
    row_groups = rows.find_groups()
    has_goal = scoring != "auto" or costs is not None or bool(goal.limits)
    evaluator = Evaluator.from_data(
        goal if has_goal else None, X, labels, positive, row_groups
    )

    # Choose the splits and the strategies.
    data = TrainingRows(X, labels, groups)  # for the workers, without `rows.cells`
    if has_folds:
        splits = _draw_folds(cv, data, row_groups, random_state)
        if tune and groups is not None:
            _check_training_groups(splits, np.ravel(groups))
    else:
        splits = [_test_on_all(labels)]
    seed = _one_seed(random_state)
    if estimators is None:
        estimators = default_strategies(seed, is_sparse=sparse.issparse(X))
        data = _with_mean_weight_of_one(data)
    if labels.weights is not None:
        _check_weights_are_taken(estimators, data)
    notes = frozen.warn_of_reuse(rows) + describe_refits(estimators)

    tuner = None
    if tune:
        tuner = ThresholdTuner(None, pos_label=goal.pos_label, random_state=seed)
        tuner.set_params(**options)
    runs = Parallel(n_jobs, return_as="generator")(
        delayed(_run_fold)(name, model, tuner, split, data, evaluator)
        for name, model in estimators.items()
        for split in splits
    )
    if verbose:
        runs = tqdm(runs, "Folds", len(estimators) * len(splits))
    results = chain.from_iterable(runs)
    return tabulate(
        results, goal.pos_label, evaluator.goal, notes, is_cross_validated=has_folds
    )


def _run_fold(
    name: str,
    model: BaseEstimator,
    tuner: ThresholdTuner | None,
    split: Split,
    data: TrainingRows,
    evaluator: Evaluator,
) -> list[FoldResult]:
    """Evaluate a strategy on one split: as it comes and, given a tuner, tuned."""
    if isinstance(model, FrozenEstimator):
        fits = [Fit(name, model, model, seconds=0.0)]
    elif tuner is None or isinstance(model, ThresholdTuner):
        fits = [data[split.train].fit(name, model)]
    else:
        fits = data[split.train].fit_and_tune(name, model, tuner)
    return evaluator.evaluate(fits, split.test)


def _draw_folds(
    cv: int | Splitter | RowPairs | None,
    data: TrainingRows,
    related: Groups,
    random_state: Seed,
) -> list[Split]:
    """Draw the splits, without the rows of no weight, which an encoder would read."""
    plan, kept = 5 if cv is None else cv, data.labels.row_weights > 0
    drawn = draw_splits(plan, data.X, data.labels, data.groups, related, random_state)
    splits = [Split(s.train[kept[s.train]], s.test[kept[s.test]]) for s in drawn]
    _check_class_sizes(splits, data.labels)
    return splits


def _test_on_all(labels: Labels) -> Split:
    if len(present := labels.classes[labels.sizes > 0].tolist()) < 2:
        raise ValueError(
            f"These rows are all of the class {present[0]!r}, so they cannot show how "
            "well a model tells the classes apart. Add rows of another class."
        )
    return Split(np.arange(0), np.flatnonzero(labels.row_weights))


def _with_mean_weight_of_one(data: TrainingRows) -> TrainingRows:
    """Rescale any weights, so that the baselines' penalties keep their strength."""
    if (weights := data.labels.weights) is None:
        return data
    weights = weights / weights[weights > 0].mean()
    return replace(data, labels=replace(data.labels, weights=weights))


def _one_seed(random_state: Seed) -> int:
    """Return a seed that gives every strategy the same tuning folds, for any n_jobs."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return draw_seed(random_state)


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


def _check_weights_are_taken(
    estimators: Mapping[str, BaseEstimator], data: TrainingRows
) -> None:
    for name, model in estimators.items():
        try:
            data.metadata(
                model.estimator if isinstance(model, ThresholdTuner) else model
            )
        except ValueError as error:
            raise ValueError(
                f"{name!r} cannot be trained with sample_weight: its classifier must "
                "take weights, follow no sampler and, with metadata routing, request "
                "them. Leave it out or, to weight only its metrics, fit it on other "
                "rows and wrap it in FrozenEstimator."
            ) from error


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
