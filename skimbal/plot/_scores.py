"""From a fitted classifier, a tuner or logged scores to what the Displays draw."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from skimbal._threshold.curve import Curve
from skimbal._threshold.objectives import ScorerInput
from skimbal._threshold.scores import (
    HeldOut,
    finite_scores,
    model_scores,
    response_method_of,
)
from skimbal._threshold.search import along_curve
from skimbal._utils.arrays import Label
from skimbal._utils.labels import Labels, positive_class
from skimbal._utils.validation import check_number
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class ScoredRows:
    """Scored rows of two classes, and a threshold to mark."""

    rows: HeldOut
    threshold: float | None

    @property
    def curve(self) -> Curve:
        return self.rows.curve

    @property
    def labels(self) -> list[Label]:
        """The negative and the positive label."""
        return self.rows.labels.classes.tolist()[:: 1 if self.rows.positive else -1]

    @property
    def score_name(self) -> str | None:
        """What the scores are, unless they are the model's own."""
        return None if self.rows.costs is None else "Expected saving"

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        threshold: float | None,
        sample_weight: ArrayLike | None,
        pos_label: Label | None,
    ) -> Self:
        """Check logged scores and their labels."""
        check_number("threshold", threshold, "[-inf, inf]", also=[None])
        labels = Labels.read(y_true, sample_weight)
        positive = _positive_of_two(labels, pos_label)
        if np.ndim(y_score) != 1:
            raise ValueError(
                f"y_score has shape {np.shape(y_score)}; expected one score a row, "
                "such as the positive class's column of predict_proba."
            )
        scores = finite_scores(column_or_1d(y_score), "y_score")
        check_consistent_length(labels.codes, scores)
        rows = HeldOut.from_scores(labels, scores, positive)
        rows.check_direction()
        return cls(rows, threshold)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        pos_label: Label | None,
        response_method: str,
    ) -> Self:
        """Score rows with a classifier or, for a tuner, in the units of its rule."""
        if X is None or y is None:
            raise ValueError(
                "Pass both X and y, preferably test rows. Only a ThresholdTuner, or a "
                "search over one, can be drawn with neither."
            )
        check_is_fitted(estimator)
        labels = Labels.read(y, sample_weight, estimator.classes_)
        if isinstance(estimator, ThresholdTuner):
            _check_tuner(estimator, pos_label, response_method)
            _positive_of_two(labels, estimator.pos_label_)
            rows = estimator._fitted.score_rows(X, labels)
            return cls(rows, float(estimator.threshold_))
        method = response_method_of(estimator, response_method)
        positive = _positive_of_two(labels, pos_label)
        scores = model_scores(estimator, X, method, positive)
        return cls(HeldOut.from_scores(labels, scores, positive), None)


def best_of_search(estimator: BaseEstimator) -> BaseEstimator:
    """Return a search's best estimator, whose threshold and units the search hides."""
    return getattr(estimator, "best_estimator_", estimator)


def held_out_curve(
    tuner: ThresholdTuner,
    sample_weight: ArrayLike | None,
    pos_label: Label | None,
    response_method: str,
) -> dict[str, np.ndarray]:
    """Return the curve that a tuner was tuned on. Refuse options that alter it."""
    _check_tuner(tuner, pos_label, response_method)
    if tuner._fitted.tuning.unlabelled is not None:
        raise ValueError(
            "The tuner was reset on rows without labels, so it has no curve of its "
            "own. Pass X and y."
        )
    if (curve := tuner.curve_) is None:
        raise ValueError(
            f"With threshold={tuner.threshold_!r} the tuner held no rows out, so it "
            "has no curve of its own. Pass X and y."
        )
    if sample_weight is not None:
        raise ValueError(
            "sample_weight needs X and y. The tuner's own curve already has the "
            "weights that it was tuned with."
        )
    return curve


def objective_values(
    tuner: ThresholdTuner, X: Any, scored: ScoredRows
) -> np.ndarray | None:
    """Return the objective at each threshold, unless a scorer would need metadata."""
    goal = tuner._fitted.goal
    routing = get_routing_for_object(goal.scoring)
    requests = routing.score.requests if isinstance(routing, MetadataRequest) else {}
    if any(asked for name, asked in requests.items() if name != "sample_weight"):
        return None
    return along_curve(goal.objective(ScorerInput(X)), scored.rows)


@dataclass(frozen=True)
class GoalSummary:
    """What the Displays show of a tuner's goal."""

    objective: str
    limits: dict[str, float]  # by the names of the tuner's options
    has_row_costs: bool  # if so, the threshold is on the expected saving

    @classmethod
    def from_tuner(cls, tuner: ThresholdTuner) -> Self:
        """Read the goal as it was fitted, since the options may have been set since."""
        goal = tuner._fitted.goal
        limits = {limit.name: limit.value for limit in goal.limits.each}
        return cls(goal.objective_name, limits, bool(goal.cost_columns))


def _positive_of_two(labels: Labels, pos_label: Label | None) -> int:
    _require_two(labels.classes)
    if not labels.totals.all():
        label = labels.classes.tolist()[labels.totals.argmin()]
        cause = (
            "y has no row"
            if labels.weights is None
            else "sample_weight is zero in every row"
        )
        raise ValueError(f"{cause} of class {label!r}. This plot needs both classes.")
    return int(positive_class(labels, pos_label) == 1)


def _require_two(classes: np.ndarray) -> None:
    if len(classes) != 2:
        raise ValueError(
            f"This plot needs two classes; got {classes.tolist()}. To draw one class "
            "against the rest, pass y == label and its scores to from_predictions."
        )


def _check_tuner(
    tuner: ThresholdTuner, pos_label: Label | None, response_method: str
) -> None:
    _require_two(tuner.classes_)
    own_label = pos_label is None or pos_label == tuner.pos_label_
    if not (own_label and response_method in ("auto", tuner.response_method_)):
        raise ValueError(
            f"The tuner's threshold is for {tuner.pos_label_!r} on "
            f"{tuner.response_method_}; got pos_label={pos_label!r} and "
            f"response_method={response_method!r}. Leave both unset."
        )
