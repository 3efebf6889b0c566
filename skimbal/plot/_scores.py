"""From a fitted classifier, or from logged scores, to what the Displays draw."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from skimbal._threshold.curve import Curve, threshold_curve
from skimbal._threshold.scores import (
    finite_scores,
    model_scores,
    positive_class,
    response_method_of,
)
from skimbal._threshold.tuner import ThresholdTuner
from skimbal._validation import check_number, check_weights, encode_labels


def score_rows(
    estimator: Any, X: Any, y: Any, pos_label: Any, response_method: str
) -> dict[str, Any]:
    """Return the `y_score`, `pos_label` and `threshold` that stand for a classifier."""
    if X is None or y is None:
        raise ValueError(
            "Pass both X and y, preferably test rows. Only a ThresholdTuner, such as "
            "a search's best_estimator_, can be drawn with neither."
        )
    check_is_fitted(estimator)
    classes, codes = encode_labels(y, estimator.classes_)
    _require_two(classes)
    if isinstance(estimator, ThresholdTuner):
        _check_tuner_options(estimator, pos_label, response_method)
        model, pos_label = estimator.estimator_, estimator.pos_label_
        method, threshold = estimator.response_method_, estimator.threshold_
    else:
        model, method = estimator, response_method_of(estimator, response_method)
        threshold = None
    positive = positive_class(classes, codes, pos_label)
    return {
        "y_score": model_scores(model, X, method, positive),
        "pos_label": classes.tolist()[positive],
        "threshold": threshold,
    }


def check_tuning_curve(
    tuner: Any, sample_weight: Any, pos_label: Any, response_method: str
) -> None:
    """Require a tuner to have a curve of its own, which the options leave as it is."""
    check_is_fitted(tuner)
    _require_two(tuner.classes_)
    _check_tuner_options(tuner, pos_label, response_method)
    if tuner.curve_ is None:
        raise ValueError(
            f"With threshold={tuner.threshold!r} the tuner held no rows out, so it "
            "has no curve of its own. Pass X and y."
        )
    if sample_weight is not None:
        raise ValueError(
            "sample_weight needs X and y. The tuner's own curve already has the "
            "weights that it was tuned with."
        )


def labels_and_curve(
    y_true: Any, y_score: Any, threshold: Any, sample_weight: Any, pos_label: Any
) -> tuple[list, Curve]:
    """Return the negative and the positive label, and the curve of logged scores."""
    check_number("threshold", threshold, "[-inf, inf]", also=[None])
    classes, codes = encode_labels(y_true)
    _require_two(classes)
    if np.ndim(y_score) != 1:
        raise ValueError(
            f"y_score has shape {np.shape(y_score)}; expected one score a row, such as "
            "the positive class's column of predict_proba."
        )
    scores = finite_scores(column_or_1d(y_score), "y_score")
    check_consistent_length(codes, scores)
    positive = positive_class(classes, codes, pos_label)
    labels = classes.tolist() if positive else classes.tolist()[::-1]
    weights = check_weights(sample_weight, len(codes))
    curve = threshold_curve(codes == positive, scores, weights)
    for label, flagged in zip(labels, ["fp", "tp"], strict=True):
        if not curve[flagged][-1]:
            raise ValueError(
                f"sample_weight is zero in every row of class {label!r}. This plot "
                "needs some weight on both classes."
            )
    return labels, curve


def _require_two(classes: np.ndarray) -> None:
    if len(classes) != 2:
        raise ValueError(
            f"This plot needs two classes; got {classes.tolist()}. To draw one class "
            "against the rest, pass y == label and its scores to from_predictions."
        )


def _check_tuner_options(tuner: Any, pos_label: Any, response_method: str) -> None:
    own_label = pos_label is None or pos_label == tuner.pos_label_
    if not (own_label and response_method in ("auto", tuner.response_method_)):
        raise ValueError(
            f"The tuner's threshold is for {tuner.pos_label_!r} on "
            f"{tuner.response_method_}; got pos_label={pos_label!r} and "
            f"response_method={response_method!r}. Leave both unset."
        )
