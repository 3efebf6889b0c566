"""The estimator that wraps a classifier in a tuned decision rule."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skimbal._base import Classifier
from skimbal._threshold.curve import Curve, threshold_curve
from skimbal._threshold.goal import (
    OPTIONS,
    Goal,
    check_threshold,
    check_trade_off,
    make_goal,
)
from skimbal._threshold.routing import make_router, route_fit, route_score
from skimbal._threshold.rows import Scored, all_rows, take
from skimbal._threshold.scores import (
    check_one_score_a_class,
    model_scores,
    positive_class,
    response_method_of,
    shift,
)
from skimbal._threshold.search import (
    Rule,
    check_evidence,
    fold_thresholds,
    score_of,
    search,
)
from skimbal._threshold.splits import check_single_model, check_unsplit, make_splits
from skimbal._threshold.summary import summarise
from skimbal._threshold.training import Trainer
from skimbal._validation import check_weights, encode_labels


def _estimator_has(name: str) -> Callable[[Any], bool]:
    return lambda tuner: hasattr(getattr(tuner, "estimator_", tuner.estimator), name)


class ThresholdTuner(MetaEstimatorMixin, Classifier):
    """A classifier with the decision threshold that best meets a goal on new data.

    The threshold is tuned on rows that the scoring model did not train on. Wrap the
    whole pipeline, so that samplers and supervised encoders never see those rows.

    Parameters
    ----------
    estimator : classifier
        Any classifier or pipeline with ``predict_proba`` or ``decision_function``. A
        :class:`~sklearn.frozen.FrozenEstimator` is not refitted: the rows given to
        `fit` only tune.
    threshold : "auto" or float, default="auto"
        A number fixes the threshold, with one fit and no tuning. A score equal to the
        threshold is positive.
    scoring : str or callable, default="auto"
        The label metric to maximise: "f1", "balanced_accuracy", "matthews_corrcoef",
        "g_mean", another of scikit-learn's names, or a scorer. "auto" is F1; precision
        under `min_recall`; recall under the other limits; macro F1 with more than two
        classes. A scorer is called at about 100 thresholds a curve, and brings its own
        ``pos_label``.
    costs : dict or array-like of shape (n_classes, n_classes), default=None
        Costs to minimise in place of `scoring`: ``{"fp": 1, "fn": 20}``, or a matrix
        of true by predicted class in the order of `classes_`. As a score, it is the
        negated mean cost.
    min_precision : float, default=None
        The least share of flagged rows that are positive.
    min_recall : float, default=None
        The least share of positives that are flagged.
    max_fpr : float, default=None
        The greatest share of negatives that are flagged.
    max_alert_rate : float, default=None
        The greatest share of all rows that are flagged.
    confidence : float, default=None
        The probability that all the limits hold on new data from the same source.
        Without it they hold on the held-out rows, and on new data about half the time.
        It needs one split or a frozen estimator, and no weights or groups.
    cv : "auto", int, float, splitter or list of splits, default="auto"
        An integer is that many shuffled stratified folds, and a fraction is one split
        that holds that share out. "auto" is 0.3 with `confidence`, else 5, or as few
        as 2 if one of several classes has fewer rows. Several splits are followed by a
        fit on all rows; a single split's model is kept.
    pos_label : label, default=None
        The class to flag. By default ``classes_[1]``, unless it holds over two thirds
        of the rows; then ``classes_[0]``.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        The scores to threshold. "auto" takes probabilities where there are any.
    memory : str or joblib.Memory, default=None
        A folder in which to cache fits, so that a search over thresholds or goals
        trains each model once.
    n_jobs : int, default=None
        The number of fits to run at once.
    verbose : int, default=0
        How much joblib reports on the folds' progress.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, so that the candidates in a search share them.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    pos_label_ : label or None
        The class that is flagged; None with more than two classes.
    response_method_ : str
        The method of `estimator_` that gives the scores.
    threshold_ : float or ndarray of shape (n_classes,)
        The threshold on the positive class's probability or margin. For
        ``classes_[0]``, the margin is the negated ``decision_function``. With more
        than two classes, the offset taken from each class's log-probability or margin.
    best_score_ : float or None
        The objective at `threshold_` on the held-out rows; None if there are none.
    fold_thresholds_ : ndarray of shape (n_splits,) or (n_splits, n_classes), or None
        What each fold alone would choose; NaN where it lacks a class or cannot meet
        the limits. None for a fixed threshold.
    curve_ : dict of ndarray of shape (n_thresholds,), or None
        The held-out ``tp``, ``fp``, ``fn``, ``tn``, ``precision``, ``recall``,
        ``fpr``, ``alert_rate`` and ``score`` at each ``threshold``. The first flags
        nothing; the rest are the distinct scores, falling. None without held-out rows
        or with more than two classes.
    n_features_in_ : int
        The number of features, where `estimator_` has it.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, where `estimator_` has them.

    See Also
    --------
    tune_threshold : The same search on logged scores.

    Notes
    -----
    Each fold's scores are carried into the units of `estimator_` before they are
    pooled. The threshold is taken at the peak of the smoothed curve, which does better
    on new data than its highest point, and lies midway between two scores.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skimbal import ThresholdTuner
    >>> X, y = make_classification(2000, weights=[0.95], random_state=0)
    >>> tuner = ThresholdTuner(LogisticRegression()).fit(X, y)
    >>> tuner.threshold_ < 0.5
    True
    >>> thorough = tuner.retune(min_recall=0.95)
    >>> thorough.threshold_ < tuner.threshold_
    True
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimator: Any,
        *,
        threshold: float | str = "auto",
        scoring: Any = "auto",
        costs: Any = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        max_alert_rate: float | None = None,
        confidence: float | None = None,
        cv: Any = "auto",
        pos_label: Any = None,
        response_method: str = "auto",
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.scoring = scoring
        self.costs = costs
        self.min_precision = min_precision
        self.min_recall = min_recall
        self.max_fpr = max_fpr
        self.max_alert_rate = max_alert_rate
        self.confidence = confidence
        self.cv = cv
        self.pos_label = pos_label
        self.response_method = response_method
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator and tune its threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in any form that the estimator takes.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, in the estimator's fit and in the counts.
        groups : array-like of shape (n_samples,), default=None
            The folds keep the rows of one group together. With metadata routing, the
            groups also reach an estimator or a scorer that requests them.
        **params : dict
            For the estimator's ``fit`` and, with metadata routing, for the scorer.

        Returns
        -------
        self
            The fitted tuner.
        """
        method = response_method_of(self.estimator, self.response_method)
        frozen = isinstance(self.estimator, FrozenEstimator)
        if frozen:
            check_is_fitted(self.estimator.estimator)
            check_unsplit(self.cv, groups)
        classes, codes = encode_labels(y, self.estimator.classes_ if frozen else None)
        weights = check_weights(sample_weight, len(codes))
        positive = positive_class(classes, codes, self.pos_label)
        fit_params, score_params = route_fit(self, weights, groups, params)
        goal = make_goal(vars(self), classes, positive, X, score_params, len(codes))
        fixed = check_threshold(self.threshold, goal, method)
        check_trade_off(goal, codes, weights)
        if positive is None and method == "decision_function":
            check_one_score_a_class(self.estimator)

        model, scored = self.estimator, None
        if not frozen:
            y = classes[codes]
            trainer = Trainer(model, X, y, fit_params, method, positive, self.memory)
            if fixed is None:
                model, scored = self._hold_out(trainer, goal, codes, weights, groups)
            else:
                model = trainer.fit()
        elif fixed is None:
            scored = _score_rows(model, method, goal, X, codes, weights)
        return self._adopt(model, method, goal, scored, fixed)

    def _hold_out(
        self, trainer: Trainer, goal: Goal, codes: np.ndarray, weights: Any, groups: Any
    ) -> tuple[Any, Scored]:
        """Train the final model, and score rows with models that did not see them."""
        splits = make_splits(
            self.cv, goal, trainer.X, codes, weights, groups, self.random_state
        )
        rows = np.concatenate([test for _, test in splits])
        codes, weights, grouped = codes[rows], take(weights, rows), groups is not None
        check_evidence(goal, codes, weights, grouped)
        model, scores = trainer.hold_out(splits, self.n_jobs, self.verbose)
        return model, Scored(
            scores=scores,
            codes=codes,
            weights=weights,
            rows=rows,
            fold_sizes=[len(test) for _, test in splits],
            grouped=grouped,
        )

    def _adopt(
        self,
        model: Any,
        method: str,
        goal: Goal,
        scored: Scored | None,
        fixed: float | None,
    ) -> Self:
        """Search, then set all of the fitted state, so that a failure sets none."""
        rule = Rule(fixed) if scored is None else search(goal, scored, fixed)
        by_fold = None
        if scored is not None and fixed is None:
            by_fold = fold_thresholds(goal, scored, rule)
        self.fold_thresholds_ = by_fold
        self.threshold_, self.best_score_, self.curve_ = rule
        self.estimator_, self.response_method_ = model, method
        self.classes_, self.pos_label_ = goal.classes, goal.pos_label
        self._positive, self._scored = goal.positive, scored
        self._curve_scores = rule.curve and rule.curve["score"]
        return self

    def retune(
        self, X: Any = None, y: Any = None, *, sample_weight: Any = None, **options: Any
    ) -> Self:
        """Return a copy tuned for a new goal or on new rows, with no training.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Rows that `estimator_` did not train on. By default the held-out scores
            from `fit` are used again, and a custom scorer gets no X or metadata.
        y : array-like of shape (n_samples,), default=None
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        **options : dict
            New values of `threshold`, `scoring`, `costs`, the limits or `confidence`.
            The others stay as they are; pass None to lift a limit.

        Returns
        -------
        ThresholdTuner
            A fitted tuner with the same `estimator_` and `pos_label_`.
        """
        check_is_fitted(self)
        if unknown := options.keys() - {"threshold", *OPTIONS}:
            raise ValueError(
                f"retune changes only threshold, {', '.join(OPTIONS)}; got "
                f"{sorted(unknown)}. For those, use set_params and fit."
            )
        tuner = clone(self).set_params(**options)
        model, method, scored = self.estimator_, self.response_method_, self._scored
        goal = make_goal(vars(tuner), self.classes_, self._positive, X)
        fixed = check_threshold(tuner.threshold, goal, method)
        if X is not None and y is not None:
            codes = encode_labels(y, self.classes_)[1]
            weights = check_weights(sample_weight, len(codes))
            scored = _score_rows(model, method, goal, X, codes, weights)
        elif any(given is not None for given in (X, y, sample_weight)):
            raise ValueError("To retune on new rows, pass both X and y.")
        elif scored is not None:
            check_single_model(goal, len(scored["fold_sizes"]))
            check_evidence(goal, scored["codes"], scored["weights"], scored["grouped"])
        elif fixed is None:
            raise ValueError(
                "A fit with a fixed threshold holds no rows out. Pass retune an X and "
                "y that the model did not train on."
            )
        if scored is not None:
            check_trade_off(goal, scored["codes"], scored["weights"])
        return tuner._adopt(model, method, goal, scored, fixed)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score the rows relative to the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The estimator's scores less `threshold_`. With two classes, above zero
            means ``classes_[1]``, whichever class is positive.
        """
        scores = model_scores(self._model(), X, self.response_method_, self._positive)
        return shift(scores, self.threshold_, self._positive)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the estimator's probabilities, which the threshold does not change.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._model().predict_proba(X)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the estimator's log-probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Log-probabilities, in the order of `classes_`.
        """
        return self._model().predict_log_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """Return the tuner's own objective on these rows. Limits are not checked.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.
        y : array-like of shape (n_samples,)
            True labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        **params : dict
            For the scorer, with metadata routing.

        Returns
        -------
        float
            The value of `scoring` for `pos_label_`, or the negated mean cost.
        """
        scores = model_scores(self._model(), X, self.response_method_, self._positive)
        codes = encode_labels(y, self.classes_)[1]
        scored = all_rows(scores, codes, check_weights(sample_weight, len(codes)))
        params = route_score(self, params)
        goal = make_goal(vars(self), self.classes_, self._positive, X, params)
        return score_of(goal, scored, self.threshold_)

    def summary(self) -> str:
        """Say in plain words what the rule flags, finds and misses.

        Returns
        -------
        str
            Lines to print, with 95% intervals and the counts of rows behind them.
        """
        check_is_fitted(self)
        goal = make_goal(vars(self), self.classes_, self._positive)
        return summarise(goal, self.response_method_, self.threshold_, self._scored)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how metadata reaches the estimator and the scorer.

        Returns
        -------
        MetadataRouter
            The routing. The tuner itself asks for weights and groups by default.
        """
        return make_router(self)

    @cached_property
    def curve_(self) -> Curve | None:
        """The held-out counts, rates and objective at each threshold."""
        # `fit` sets it. Being most of a tuner's size, it is rebuilt, not saved.
        self._check_fitted()
        if self._curve_scores is None or (scored := self._scored) is None:
            return None
        is_positive = scored["codes"] == self._positive
        curve = threshold_curve(is_positive, scored["scores"], scored["weights"])
        return curve | {"score": self._curve_scores}

    @property
    def n_features_in_(self) -> int:
        """The number of features seen in `fit`."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the features seen in `fit`."""
        return self.estimator_.feature_names_in_

    def _model(self) -> Any:
        self._check_fitted()
        return self.estimator_

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("curve_", None)
        return state

    def _migrate(self, version: int) -> None:
        if version < 2 and hasattr(self, "estimator_"):
            self._curve_scores = self.curve_ and self.curve_["score"]

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.non_deterministic = inner.non_deterministic
        if inner.classifier_tags is not None:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags


def _score_rows(
    model: Any, method: str, goal: Goal, X: Any, codes: np.ndarray, weights: Any
) -> Scored:
    """Score rows that are all new to a fitted model."""
    check_evidence(goal, codes, weights, grouped=False)
    return all_rows(model_scores(model, X, method, goal.positive), codes, weights)
