"""`tune_threshold`: the tuner's search, for a user who has scores but no estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_array

from skimbal._threshold.calibration import Calibrator
from skimbal._threshold.costs import CostColumns, Costs, cost_columns
from skimbal._threshold.goal import Goal, check_held_out, check_trade_off
from skimbal._threshold.objectives import Scoring
from skimbal._threshold.scores import HeldOut, finite_scores, log_probabilities
from skimbal._threshold.search import Rule
from skimbal._threshold.tuning import tune
from skimbal._utils.arrays import Label
from skimbal._utils.groups import UNGROUPED, Groups
from skimbal._utils.labels import Labels, positive_class


def tune_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    scoring: Scoring = "auto",
    costs: Costs | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fpr: float | None = None,
    max_alert_rate: float | None = None,
    confidence: float | None = None,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Bunch:
    """Find the threshold that meets a goal, from logged labels and scores.

    This is the search of :class:`ThresholdTuner`, which describes the goal's options
    in full. The scores must be of rows that the model did not train on.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_score : array-like of shape (n_samples,) or (n_samples, n_classes)
        Scores that are higher for the positive class, or the output of
        ``predict_proba``, which more than two classes require. Scores that clearly
        rank the positive class last are refused.
    scoring : str or callable, default="auto"
        The label metric to maximise. A scorer is called with ``X=None``.
    costs : dict or array-like of shape (n_classes, n_classes), default=None
        Costs to minimise in place of `scoring`, such as ``{"fp": 1, "fn": 20}``, with
        an optional "tp" for a true alert. Any of them may be an array of shape
        (n_samples,), as in ``{"fp": 4, "tp": 4, "fn": amounts}``. The scores are then
        calibrated, and the threshold and curve are in expected saving.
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
        The probability that the limits hold on new data.
    pos_label : label, default=None
        The class to flag. By default the second in sorted order, unless it holds over
        two thirds of the rows.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row in the counts.
    groups : array-like of shape (n_samples,), default=None
        Which rows are related, such as one patient's. `confidence` allows for them.

    Returns
    -------
    :class:`~sklearn.utils.Bunch`
        With ``threshold``, ``score``, ``curve`` and ``pos_label``, which are
        ``threshold_``, ``best_score_``, ``curve_`` and ``pos_label_`` of the tuner.
        For new rows, ``predict(y_score)`` gives labels and ``decision_function`` what
        the tuner's would. Where costs were arrays, both take the new rows' own by
        name, as in ``predict(y_score, fn=amounts)``.

    Examples
    --------
    >>> from skimbal import tune_threshold
    >>> y_true = [0, 0, 0, 1, 0, 1, 1]
    >>> y_score = [10, 20, 30, 40, 50, 60, 70]
    >>> result = tune_threshold(y_true, y_score, min_recall=0.9)
    >>> result.threshold, result.score
    (35.0, 0.75)

    At equal scores, only the larger amount is worth a review that costs 4:

    >>> amounts = [15, 80, 20, 300, 45, 60, 25]
    >>> costs = {"fp": 4, "tp": 4, "fn": amounts}
    >>> result = tune_threshold(y_true, y_score, costs=costs)
    >>> result.predict([30, 30], fn=[2, 500]).tolist()
    [0, 1]
    """
    arrays = _arrays_in(costs)
    if isinstance(costs, Mapping):  # each array acts as a column, named by its key
        costs = {**costs, **{key: key for key in arrays}}
    options = {
        "scoring": scoring,
        "costs": costs,
        "min_precision": min_precision,
        "min_recall": min_recall,
        "max_fpr": max_fpr,
        "max_alert_rate": max_alert_rate,
        "confidence": confidence,
    }
    labels = Labels.read(y_true, sample_weight)
    goal = Goal.from_options(options, labels.classes, positive_class(labels, pos_label))
    objective = goal.objective()
    related = UNGROUPED if groups is None else Groups.read(groups, len(labels))
    check_held_out(goal, labels, related)
    check_trade_off(goal, objective, labels)

    scores = _check_scores(y_score, len(labels.classes), goal.positive)
    held_out = HeldOut.from_scores(labels, scores, goal.positive)
    columns = CostColumns().read_arrays(arrays, len(labels))
    held_out = replace(held_out, groups=related, costs=goal.row_costs(columns))
    if goal.positive is not None:
        held_out.check_direction()
    tuning = tune(goal, objective, held_out)
    rule = _ScoreRule(goal, tuning.rule, tuning.calibrator, columns.without_amounts())
    return Bunch(
        threshold=tuning.rule.threshold,
        score=tuning.score,
        curve=tuning.curve,
        pos_label=goal.pos_label,
        predict=rule.predict,
        decision_function=rule.decision_function,
    )


@dataclass(frozen=True, repr=False)
class _ScoreRule:
    """Decides new rows from their scores and, if costs are by row, their costs."""

    goal: Goal
    rule: Rule
    calibrator: Calibrator | None
    columns: CostColumns

    def __repr__(self) -> str:
        return "the tuned rule"

    def predict(self, y_score: ArrayLike, **costs: ArrayLike) -> np.ndarray:
        """Return each row's label. Pass by name each cost that was an array."""
        return self.goal.classes.take(self.rule.predict(self._scores(y_score, costs)))

    def decision_function(self, y_score: ArrayLike, **costs: ArrayLike) -> np.ndarray:
        """Return scores less the threshold: above zero for the second of two labels."""
        return self.rule.decision_function(self._scores(y_score, costs))

    def _scores(self, y_score: ArrayLike, costs: Mapping[str, ArrayLike]) -> np.ndarray:
        goal = self.goal
        if set(costs) != set(goal.cost_columns):
            raise ValueError(
                f"Pass the new rows' costs for just those that were arrays in tuning, "
                f"{list(goal.cost_columns)}, by name; got {list(costs)}."
            )
        scores = _check_scores(y_score, len(goal.classes), goal.positive)
        row_costs = goal.row_costs(self.columns.read_arrays(costs, len(scores)))
        if self.calibrator is None or row_costs is None:
            return scores
        return self.calibrator.savings(scores, row_costs)


def _arrays_in(costs: Costs | None) -> dict[str, ArrayLike]:
    """Return the costs that have a value a row."""
    if names := cost_columns(costs):
        raise ValueError(
            f"costs names the column {names[0]!r}, but tune_threshold has no X. Pass "
            "the column itself, as an array."
        )
    given = costs.items() if isinstance(costs, Mapping) else ()
    return {key: cost for key, cost in given if np.ndim(cost)}


def _check_scores(
    y_score: ArrayLike, n_classes: int, positive: int | None
) -> np.ndarray:
    scores = check_array(
        y_score, ensure_2d=False, ensure_all_finite=False, input_name="y_score"
    )
    scores = finite_scores(scores, "y_score")
    if positive is not None and scores.shape[1:] in ((), (1,)):
        return scores.ravel()
    if scores.shape[1:] != (n_classes,) or scores.min() < 0:
        raise ValueError(
            f"y_score must hold a probability for each of the {n_classes} classes or, "
            f"for two classes, one score a row; got shape {scores.shape} and a least "
            f"value of {scores.min():.4g}."
        )
    return log_probabilities(scores) if positive is None else scores[:, positive]
