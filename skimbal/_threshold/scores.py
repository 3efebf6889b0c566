"""The scores that any fitted classifier gives to rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._persistence.codec import saved_as
from skimbal._utils.validation import check_choice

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


def by_sorted_class(model: BaseEstimator, outputs: ArrayLike) -> np.ndarray:
    """Put a model's outputs in the order of the sorted labels, as its own may not be.

    A single score a row is then higher for the second of those.
    """
    outputs, classes = np.asarray(outputs), np.asarray(getattr(model, "classes_", ()))
    if (classes[:-1] < classes[1:]).all():
        return outputs
    return -outputs if outputs.ndim == 1 else outputs[:, classes.argsort()]


def model_scores(
    model: BaseEstimator, X: Any, method: str, positive: int | None
) -> np.ndarray:
    """Return a fitted model's scores for the class whose code is `positive`.

    With more than two classes, where `positive` is None, return one column a class:
    log-probabilities, or the decision function as it is.
    """
    return finite_scores(
        _scores(model, X, method, positive), f"The estimator's {method}"
    )


@np.errstate(divide="ignore", invalid="ignore")
def _scores(
    model: BaseEstimator, X: Any, method: str, positive: int | None
) -> np.ndarray:
    outputs = by_sorted_class(model, getattr(model, method)(X))
    if positive is None:
        return log_probabilities(outputs) if method == "predict_proba" else outputs
    if outputs.ndim == 1:
        return outputs if positive == 1 else -outputs
    if method == "predict_log_proba":
        return outputs[:, positive] - outputs[:, 1 - positive]
    return outputs[:, positive].copy()


@saved_as("Margins")
@dataclass(frozen=True)
class Margins:
    """Scores that tell rows apart whose probabilities were rounded to 0 or to 1."""

    values: np.ndarray
    ends: np.ndarray  # the `saturation` of each row's probability

    def cuts_a_tie(self, threshold: float) -> bool:
        """Return whether a threshold on these parts rows that are at the same end."""
        flagged = self.values >= threshold
        at_ends = (flagged[self.ends == end] for end in (-1, 1))
        return any(some.any() and not some.all() for some in at_ends)


def saturation(probabilities: np.ndarray) -> np.ndarray:
    """Return -1 for a probability of 0, 1 for one within rounding of 1, else 0."""
    is_one = probabilities > 1 - 16 * np.finfo(probabilities.dtype).eps
    return is_one.astype(np.int8) - (probabilities == 0)


def margin_method_of(model: BaseEstimator) -> str | None:
    """Return the method, if any, whose scores go on where probabilities saturate."""
    names = "decision_function", "predict_log_proba"
    return next((name for name in names if hasattr(model, name)), None)


def model_margins(
    model: BaseEstimator, X: Any, method: str, positive: int | None
) -> np.ndarray | None:
    """Return the scores of a margin method, or None if they saturate too."""
    margins = _scores(model, X, method, positive)
    return margins if np.isfinite(margins).all() else None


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
