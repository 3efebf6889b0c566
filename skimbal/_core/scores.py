"""The scores that any fitted classifier gives to rows."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skimbal._core.checks import check_choice

_METHODS = ("predict_proba", "decision_function")


def response_method_of(model: BaseEstimator, response_method: str = "auto") -> str:
    """Return the name of the method that scores rows, preferring probabilities."""
    check_choice("response_method", response_method, ("auto", *_METHODS))
    wanted = _METHODS if response_method == "auto" else (response_method,)
    for name in wanted:
        if hasattr(model, name):
            return name
    raise ValueError(
        f"{type(model).__name__} has no {' or '.join(wanted)}. Pass a classifier that "
        "has, or change response_method. A StackingClassifier has neither until its "
        "final_estimator is set."
    )


def check_one_score_a_class(model: BaseEstimator) -> None:
    """Refuse margins of pairs of classes, which the shape does not give away."""
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    if getattr(model, "decision_function_shape", None) == "ovo":
        raise ValueError(
            "decision_function_shape='ovo' scores pairs of classes, but offsets need "
            "one score a class. Use decision_function_shape='ovr'."
        )


def model_scores(
    model: BaseEstimator, X: Any, method: str, positive: int | None
) -> np.ndarray:
    """Return a fitted model's scores for the class whose code is `positive`.

    With more than two classes, where `positive` is None, return one column a class:
    log-probabilities, or the decision function as it is.
    """
    scores = np.asarray(getattr(model, method)(X))
    if positive is not None and scores.ndim == 2:
        scores = scores[:, positive].copy()
    elif positive == 0:
        scores = -scores
    elif positive is None and method == "predict_proba":
        scores = log_probabilities(scores)
    return finite_scores(scores, f"The estimator's {method}")


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Take logarithms, with a floor that keeps those of zero finite."""
    return np.log(np.maximum(probabilities, np.finfo(np.float64).eps))


def finite_scores(scores: np.ndarray, source: str) -> np.ndarray:
    """Return the scores as floats, refusing NaN and infinity."""
    scores = scores if scores.dtype.kind == "f" else scores.astype(np.float64)
    if not np.isfinite(scores).all():
        rows = np.unique(np.nonzero(~np.isfinite(scores))[0])
        raise ValueError(
            f"{source} is NaN or infinite in {len(rows)} of {len(scores)} rows, such "
            f"as row {rows[0]}. Scores must be finite: check the model and its input."
        )
    return scores
