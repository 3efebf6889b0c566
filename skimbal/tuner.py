"""The estimator that wraps a classifier in a tuned decision rule."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skimbal._groups.duplicates import expand_counts
from skimbal._groups.fingerprint import Fingerprint
from skimbal._groups.related import LabelledRows
from skimbal._threshold.cache import MemoryOption
from skimbal._threshold.costs import CostColumns, Costs
from skimbal._threshold.cross_validation import (
    CV,
    Trainer,
    check_unsplit,
    is_drawn_here,
    train_and_score,
)
from skimbal._threshold.goal import OPTION_NAMES, Goal, check_trade_off
from skimbal._threshold.model import GivenRows, TunedModel
from skimbal._threshold.objectives import ScorerInput, Scoring
from skimbal._threshold.reasons import Reasons, explain, find_reasons
from skimbal._threshold.recalibration import (
    recalibrate_on_labelled,
    recalibrate_to_prevalence,
)
from skimbal._threshold.report import Report, make_report
from skimbal._threshold.routing import Routes
from skimbal._threshold.scores import Response, by_sorted_class
from skimbal._threshold.tuning import tune
from skimbal._utils.arrays import Label, Seed, take_metadata
from skimbal._utils.base import Classifier
from skimbal._utils.drift import Drift
from skimbal._utils.explanation import Explanation
from skimbal._utils.groups import check_groups
from skimbal._utils.labels import Labels, positive_class
from skimbal._utils.priors import HasPriors, Prevalence, check_one_source
from skimbal._utils.unwrap import LastStep, Step, unwrap
from skimbal._utils.validation import check_number


def _estimator_has(name: str) -> Callable[["ThresholdTuner"], bool]:
    return lambda tuner: hasattr(getattr(tuner, "estimator_", tuner.estimator), name)


def _last_step_has(name: str) -> Callable[["ThresholdTuner"], bool]:
    return lambda tuner: hasattr(_steps(tuner)[-1].estimator, name)


def _steps(tuner: "ThresholdTuner") -> list[Step]:
    return unwrap(getattr(tuner, "estimator_", tuner.estimator), fitted=True)


def _can_recalibrate(tuner: "ThresholdTuner") -> bool:
    """Return whether the scores are a network's, with no other tuner between."""
    steps = _steps(tuner)
    has_priors = isinstance(steps[-1].estimator, HasPriors)
    return has_priors and not any(step.is_tuner for step in steps)


class ThresholdTuner(MetaEstimatorMixin, Classifier[TunedModel]):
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
        classes. A scorer is called at about 100 thresholds per curve, and brings its
        own ``pos_label``.
    costs : dict or array-like of shape (n_classes, n_classes), default=None
        Costs to minimise in place of `scoring`: ``{"fp": 1, "fn": 20}``, or a matrix
        of true by predicted class in the order of `classes_`. The dict may also have
        "tp", the cost of a true alert, which is zero by default. A review is paid for
        every alert, so it belongs in both "fp" and "tp". As a score, it is the negated
        mean cost. Any cost in the dict may name a column of X, as in
        ``{"fp": 15, "tp": 15, "fn": "amount"}``, and each row is then flagged by its
        own expected saving (see Notes). The column may hold text such as "$1,234.50",
        but nothing missing, negative or infinite. The estimator still gets all of X.
    min_precision : float, default=None
        The least share of flagged rows that are positive.
    min_recall : float, default=None
        The least share of positives that are flagged.
    max_fpr : float, default=None
        The greatest share of negatives that are flagged.
    max_alert_rate : float, default=None
        The greatest share of all rows that are flagged. Like `max_fpr`, it is a budget
        that is spent in full, unless more alerts would worsen the objective.
    confidence : float, default=None
        The probability that all the limits hold on new data from the same source.
        Without it they hold on the held-out rows, and on new data about half the time.
        It needs one split or a frozen estimator, and no weights. Where rows are
        related, it is about the rows of new groups. With costs by row, a third of the
        held-out rows calibrate, and only the rest test the limits.
    cv : "auto", int, float, splitter or list of splits, default="auto"
        An integer is that many shuffled stratified folds, and a fraction is one split
        that holds that share out. "auto" is 0.3 with `confidence`, else 5, or as few
        as 2 if a class has fewer distinct rows or groups. These splits keep
        related rows together. Several splits are followed by a fit on all rows; a
        single split's model is kept. Around a bare network and without `confidence`,
        "auto" takes one fit, and tunes on the rows that its members hold out (see
        Notes).
    pos_label : label, default=None
        The class to flag. By default ``classes_[1]``, unless it holds over two thirds
        of the rows; then ``classes_[0]``.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        The scores to threshold. "auto" takes probabilities where there are any, but
        margins if the best threshold lies among probabilities rounded to 0 or 1.
    memory : str, Path or joblib.Memory, default=None
        A folder in which to cache fits, so that a search over thresholds or goals
        trains each model once. Clear it after editing or upgrading imported code.
    n_jobs : int, default=None
        The number of fits to run at once.
    verbose : int, default=0
        How much joblib reports on the folds' progress.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, so that the candidates in a search share them. It does not seed
        `estimator`, so give a network a `random_state` of its own.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, whatever their order in `estimator_`.
    pos_label_ : label or None
        The class that is flagged; None with more than two classes.
    response_method_ : str
        The method of `estimator_` that gives the scores.
    threshold_ : float or ndarray of shape (n_classes,)
        The threshold on the positive class's probability or margin, as
        `response_method_` says. For ``classes_[0]``, the margin is the negated
        ``decision_function``; from ``predict_log_proba``, it is the log-odds. With more
        than two classes, the offset taken from each class's log-probability or margin.
        With costs by row, the least expected saving that is flagged: zero unless a
        limit moves it.
    best_score_ : float or None
        The objective at `threshold_` on the held-out rows; None if there are none,
        or after `retune` without labels.
    fold_thresholds_ : ndarray of shape (n_splits,) or (n_splits, n_classes), or None
        What each fold alone would choose; NaN where it lacks a class or cannot meet
        the limits. After one fit of a network, a fold is a member's held-out rows.
        None for a fixed threshold, or after `retune` without labels.
    curve_ : dict of ndarray of shape (n_thresholds,), or None
        The held-out ``tp``, ``fp``, ``fn``, ``tn``, ``precision``, ``recall``,
        ``fpr``, ``alert_rate`` and ``score`` at each ``threshold``. The first flags
        nothing; the rest are the distinct scores, falling. None without held-out rows,
        with more than two classes, or after `retune` without labels. With costs by
        row, the thresholds are expected savings.
    feature_importances_ : ndarray of shape (n_features,)
        Those of `estimator_`, or of the last step of its pipeline, where it has them.
    n_features_in_ : int
        The number of features, where `estimator_` has it.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, where `estimator_` has them.

    See Also
    --------
    tune_threshold : The same search on logged scores.

    Notes
    -----
    Each fold's scores are mapped to the units of `estimator_`, by quantile matching,
    before they are pooled. The threshold is at the peak of the smoothed objective,
    which does better on new data than the curve's highest point. It lies midway between
    two scores.

    The members of :class:`FocalMLPClassifier` and :class:`WeightedMLPClassifier` each
    hold out other rows for early stopping, so they serve as the folds. `best_score_`
    and `curve_` are then those of single members, which their average tends to beat.
    The tuner still draws its own folds if:

    - the network is in a pipeline, has no early stopping, or is given ``X_val``;
    - a class has under five distinct rows or groups;
    - ``n_estimators * validation_fraction`` is under one, and that holds out fewer
      than 500 rows of some class.

    With costs by row, a monotone spline of the held-out scores gives each row's
    probability ``p``, whatever the estimator's units or class weights. The row's
    expected saving is ``p * (fn - tp) - (1 - p) * fp``, and it is flagged if that is
    above zero. Limits move that threshold no further than they must, so a budget goes
    to the largest savings and is never filled at a loss. ``p`` rests on the score
    alone: if the amount bears on the risk, let the estimator see it.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skimbal import ThresholdTuner
    >>> X, y = make_classification(2000, weights=[0.95], random_state=0)
    >>> tuner = ThresholdTuner(LogisticRegression()).fit(X, y)
    >>> round(tuner.best_score_, 1)
    0.9
    >>> thorough = tuner.retune(min_recall=0.95)
    >>> thorough.threshold_ < tuner.threshold_
    True
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        threshold: float | str = "auto",
        scoring: Scoring = "auto",
        costs: Costs | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
        max_fpr: float | None = None,
        max_alert_rate: float | None = None,
        confidence: float | None = None,
        cv: CV = "auto",
        pos_label: Label | None = None,
        response_method: str = "auto",
        memory: MemoryOption = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = 0,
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
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: object,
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
            Which rows are related. By default they are found from the data. Duplicates,
            whatever their dates and row ids, are always related. The folds keep a group
            together, and `confidence` allows for it. Given groups also reach a
            network, bare or last in a pipeline, and with metadata routing any other
            estimator or scorer that requests them.
        **params : dict
            For the estimator's ``fit`` and, with metadata routing, for the scorer.

        Returns
        -------
        self
            The fitted tuner.
        """
        # Read the labels, the goal and any costs in X.
        frozen = isinstance(self.estimator, FrozenEstimator)
        if frozen:
            check_is_fitted(self.estimator.estimator)
            check_unsplit(self.cv)
        classes = self.estimator.classes_ if frozen else None
        labels = Labels.read(y, sample_weight, classes)
        check_groups(groups)
        check_consistent_length(X, labels.codes, groups)
        positive = positive_class(labels, self.pos_label)
        goal = Goal.from_options(vars(self), labels.classes, positive)
        response = Response.from_option(self.estimator, self.response_method, positive)
        goal.check_threshold(response.method)
        amounts = CostColumns().read(X, goal.cost_columns)

        # A table of counts can be split only once its rows are repeated.
        rows, n_given = LabelledRows(X, labels, groups), len(labels)
        if self._draws_splits(goal) and (expanded := expand_counts(X, labels)):
            rows, amounts = rows.repeat(expanded), amounts[expanded.rows]
            params = take_metadata(params, expanded.rows, n_given)
        X, labels = rows.X, rows.labels

        # Divide the metadata between the estimator and the objective.
        routed = self._routes(goal.scoring).in_fit(labels.weights, rows.groups, params)
        objective = goal.objective(ScorerInput(X, routed.scorer, len(labels)))
        check_trade_off(goal, objective, labels)

        # Train the estimator, and score rows that it did not train on.
        trainer = Trainer(
            self.estimator,
            X,
            labels,
            routed.estimator,
            response,
            self.memory,
            self.n_jobs,
            self.verbose,
        )
        cells = rows.cells  # before training, which may change a frame in place
        scored = train_and_score(trainer, goal, rows, self.cv, self.random_state)
        response.check(scored.estimator, fitted=True)
        if (held_out := scored.held_out) is not None:
            amounts = amounts[held_out.rows]
            held_out = replace(held_out, costs=goal.row_costs(amounts))

        # Search those scores for the rule that best meets the goal.
        tuning = tune(goal, objective, held_out)
        trained_on = None if frozen else Fingerprint.fit(cells, labels, scored.train)
        given = GivenRows(n_given, rows.sources)
        self._result = TunedModel(
            scored.estimator, response, goal, tuning, amounts, trained_on, given
        )
        return self

    def _draws_splits(self, goal: Goal) -> bool:
        """Return whether a fit draws its own splits, and may repeat rows of X."""
        return (
            goal.fixed_threshold is None
            and is_drawn_here(self.cv)
            and not isinstance(self.estimator, FrozenEstimator)
            and not get_tags(self.estimator).input_tags.pairwise
        )

    def retune(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **options: object,
    ) -> Self:
        """Return a copy tuned for a new goal or on new rows, with no training.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Rows that `estimator_` did not train on; with `y`, its training rows are
            refused. By default the scores that last tuned the rule are used again, and
            a custom scorer gets no X or metadata. `costs` may then name only columns
            that were read for those rows.
        y : array-like of shape (n_samples,), default=None
            Their labels. Without them, the threshold is reset to flag as many of X as
            `max_alert_rate` allows and never more: rows that tie are flagged together
            or not at all. That goal may have `confidence` and costs by row, which keep
            their calibration, but no other limit, scoring or costs. The copy has no
            `best_score_`, `curve_` or `fold_thresholds_`, and until it is given labels
            its own `retune` takes only such goals, or a fixed `threshold`.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        groups : array-like of shape (n_samples,), default=None
            Their groups, for `confidence` and the intervals in `summary`. By default
            they are found from the data.
        **options : dict
            New values of `threshold`, `scoring`, `costs`, the limits or `confidence`.
            The others stay as they were fitted; pass None to lift a limit. With
            metadata routing, any other name is metadata of the new rows for the scorer.
            `confidence` needs new rows if folds or a network's members gave the scores.

        Returns
        -------
        ThresholdTuner
            A fitted tuner with the same `estimator_` and `pos_label_`.
        """
        fitted = self._fitted
        changes = {name: options.pop(name) for name in OPTION_NAMES if name in options}
        if options and (X is None or options.keys() & self.get_params().keys()):
            raise ValueError(
                f"retune changes only {', '.join(OPTION_NAMES)}; got "
                f"{sorted(options)}. For other options, use set_params and fit. "
                "Metadata needs X and y."
            )
        tuner = self._unfitted_copy(changes)
        goal = Goal.from_options(vars(tuner), fitted.classes, fitted.goal.positive)
        goal.check_threshold(fitted.response.method)
        metadata = self._routes(goal.scoring).in_score(options, groups)
        objective = goal.objective(ScorerInput(X, metadata))

        if X is None:
            if any(given is not None for given in (y, sample_weight, groups)):
                raise ValueError(
                    "To retune on new rows, pass both X and y or, to reset only "
                    "max_alert_rate, X alone."
                )
            tuner._result = fitted.retune(goal, objective)
        elif y is None:
            tuner._result = fitted.retune_on_unlabelled(goal, X, sample_weight, groups)
        else:
            labels = Labels.read(y, sample_weight, fitted.classes)
            rows = LabelledRows(X, labels, groups)
            tuner._result = fitted.retune_on_labelled(goal, objective, rows)
        return tuner

    @available_if(_can_recalibrate)
    def recalibrate(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        prevalence: Prevalence | None = None,
    ) -> Self:
        """Return a copy whose probabilities and rule fit another base rate.

        Nothing is trained. The network's log-odds move by a constant for each class,
        and the rule is tuned again for the same goal. A fixed `threshold` stays, and
        applies to the new scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Rows that have the new base rate, and that `estimator_` did not train on.
            The rule is tuned on them, as by `retune`.
        y : array-like of shape (n_samples,), default=None
            Their labels, which must include every class.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        groups : array-like of shape (n_samples,), default=None
            Their groups. By default they are found from the data.
        prevalence : float or dict, default=None
            The new base rate, in place of `X` and `y`: the share of `pos_label_`, or a
            dict of shares by class. Classes that it leaves out divide the rest, in
            their old proportions. The rule is tuned on the held-out rows, with each
            class weighted to its new share, as `report`, `curve_` and a later `retune`
            then are.

        Returns
        -------
        ThresholdTuner
            A fitted tuner around a recalibrated copy of `estimator_`.
        """
        fitted = self._fitted
        check_one_source(X, y, prevalence, sample_weight, groups)
        metadata = self._routes(fitted.goal.scoring).in_score({}, groups)
        objective = fitted.goal.objective(ScorerInput(X, metadata))
        tuner = self._unfitted_copy({})
        if prevalence is None:
            labels = Labels.read(y, sample_weight, fitted.classes)
            rows = LabelledRows(X, labels, groups)
            tuner._result = recalibrate_on_labelled(fitted, objective, rows)
        else:
            tuner._result = recalibrate_to_prevalence(fitted, objective, prevalence)
        return tuner

    def _unfitted_copy(self, changes: dict[str, object]) -> Self:
        """Return a clone whose goal is the fitted one, but for some changes."""
        return clone(self).set_params(**self._fitted.goal.options() | changes)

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
            means ``classes_[1]``, whichever class is positive. With costs by row, the
            scores are expected savings.
        """
        return self._fitted.decision_function(X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the estimator's probabilities, which no threshold or costs change.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return by_sorted_class(self.estimator_, self.estimator_.predict_proba(X))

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
        return by_sorted_class(self.estimator_, self.estimator_.predict_log_proba(X))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> float:
        """Return the objective that was tuned for. Limits are not checked.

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
            The value of `scoring` for `pos_label_`, or the negated mean cost, with any
            costs by row read from X.
        """
        goal, rule = self._fitted.goal, self._fitted.tuning.rule
        labels = Labels.read(y, sample_weight, goal.classes)
        rows = self._fitted.score_rows(X, labels)
        metadata = self._routes(goal.scoring).in_score(params)
        objective = goal.objective(ScorerInput(X, metadata))
        return objective.score(rows, rule.predict(rows.scores))

    def report(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        by: str | ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Report:
        """Measure the rule, the ranking and the calibration, with 95% intervals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Rows that the model did not train on, to audit the rule as it stands. By
            default, the results are those of the held-out rows that it was tuned on.
        y : array-like of shape (n_samples,), default=None
            Their labels.
        by : str or array-like of shape (n_samples,), default=None
            A column of X, or each row's segment, to report on each segment too.
            Without X, it is a segment for each row that `fit` was given, or that
            `retune` or `recalibrate` was given since.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows of X.
        groups : array-like of shape (n_samples,), default=None
            Their groups, which the intervals allow for. By default they are found from
            the data.

        Returns
        -------
        Report
            It prints in words, shows as a table in a notebook, and gives its numbers
            by ``to_frame()``.
        """
        return make_report(self._fitted, X, y, by, sample_weight, groups)

    def summary(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        by: str | ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> str:
        """Say in plain words what the rule flags, finds and misses.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            Rows that the model did not train on; by default the held-out rows.
        y : array-like of shape (n_samples,), default=None
            Their labels.
        by : str or array-like of shape (n_samples,), default=None
            The segments, as in `report`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows of X.
        groups : array-like of shape (n_samples,), default=None
            Their groups.

        Returns
        -------
        str
            The text of `report`.
        """
        return str(self.report(X, y, by=by, sample_weight=sample_weight, groups=groups))

    @available_if(_last_step_has("explain"))
    def explain(self, X: Any) -> Explanation:
        """Split each row's log-odds of `pos_label_` among the columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        dict
            What the wrapped model's ``explain`` gives, but turned towards `pos_label_`.
            A row's "values" and "base_values" sum to the log-odds of that class. With
            more than two classes, they have a last axis of classes. A pipeline is
            explained in the columns that reach its last step.
        """
        return explain(self._fitted, X)

    @available_if(_last_step_has("explain"))
    def reasons(self, X: Any, k: int = 3) -> Reasons:
        """List the cells that do most to get each row flagged.

        They are the largest positive contributions of `explain`, less any trend in
        time that a row has only for being later than the training rows. With more than
        two classes, they are towards the class that is predicted. Behind a
        :class:`TableEncoder`, a column's features count together.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took, whether they are flagged or not.
        k : int, default=3
            The most reasons for a row.

        Returns
        -------
        Reasons
            A list that holds, for each row, a list of objects with the attributes
            ``column``, ``value`` and ``contribution``, largest first. For free text,
            ``value`` has the words that weighed most. It prints as a table, and
            converts by ``to_frame()``.
        """
        check_number("k", k, "[1, inf)", integer=True)
        return find_reasons(self._fitted, X, k)

    @available_if(_last_step_has("drift"))
    def drift(self, X: Any) -> Drift:
        """Find the columns of X that have changed since training, without labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took. Cells that the network would refuse are
            counted as unreadable, and do not raise.

        Returns
        -------
        Drift
            It prints in words, shows as a table in a notebook, and gives a row for
            each column, worst first, by ``to_frame()``. In a pipeline, the columns are
            those that reach its last step.
        """
        last = LastStep.from_estimator(self.estimator_)
        drift = last.estimator.drift(last.transform(X))
        return replace(drift, columns=last.names or drift.columns)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how metadata reaches the estimator and the scorer.

        Returns
        -------
        MetadataRouter
            The routing. The tuner itself asks for weights and groups by default.
        """
        return self._routes(self.scoring).router()

    @property
    def estimator_(self) -> BaseEstimator:
        return self._fitted.estimator

    @property
    def pos_label_(self) -> Label | None:
        return self._fitted.goal.pos_label

    @property
    def response_method_(self) -> str:
        return self._fitted.method

    @property
    def threshold_(self) -> float | np.ndarray:
        return self._fitted.tuning.rule.threshold

    @property
    def best_score_(self) -> float | None:
        return self._fitted.tuning.score

    @property
    def fold_thresholds_(self) -> np.ndarray | None:
        return self._fitted.tuning.fold_thresholds

    @property
    def curve_(self) -> dict[str, np.ndarray] | None:
        return self._fitted.tuning.curve

    @property
    def feature_importances_(self) -> np.ndarray:
        return LastStep.from_estimator(self.estimator_).estimator.feature_importances_

    @property
    def n_features_in_(self) -> int:
        return self._fitted.estimator.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._fitted.estimator.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.non_deterministic = inner.non_deterministic
        if inner.classifier_tags is not None:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags

    def _routes(self, scoring: Scoring) -> Routes:
        return Routes(self, self.estimator, scoring)
