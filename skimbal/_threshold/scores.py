"""Which class is positive, how a model scores it, and how a threshold decides."""

import warnings
from typing import Any

import numpy as np

from skimbal._validation import check_choice

_METHODS = ("predict_proba", "decision_function")


def positive_class(
    classes: np.ndarray, codes: np.ndarray, pos_label: Any
) -> int | None:
    """Return the positive class's position in `classes`; None unless there are two.

    By default it is the second class, unless that holds over two thirds of the rows.
    Resting on shares, not on names, the rule survives a re-encoding of the labels.
    """
    labels = classes.tolist()
    if len(labels) < 2:
        raise ValueError(
            f"y holds no more than one class: {labels}, and 0 rows of any other. A "
            "threshold needs rows of both classes; add some."
        )
    if pos_label is None:
        return _guess_positive(labels, codes) if len(labels) == 2 else None
    if len(labels) > 2:
        raise ValueError(
            f"pos_label={pos_label!r} needs two classes, but y has {len(labels)}. "
            "Leave it unset, or fit on y == pos_label."
        )
    if pos_label not in labels:
        raise ValueError(
            f"pos_label={pos_label!r} is not among the classes {labels}. Note that "
            "cross_val_predict and VotingClassifier re-encode labels as 0 and 1; "
            "pos_label=None finds the rare class either way."
        )
    return labels.index(pos_label)


def default_positive(share: float) -> int:
    """Return which of two classes is positive, given the second one's share of rows."""
    return int(share <= 2 / 3)


def _guess_positive(labels: list, codes: np.ndarray) -> int:
    share = np.count_nonzero(codes) / len(codes)
    positive = default_positive(share)
    no_rare_text = isinstance(labels[1], str) and 1 / 3 <= share <= 2 / 3
    if no_rare_text or (labels[1] == 1 and not positive):
        warnings.warn(
            f"Taking {labels[positive]!r} as the positive class, where {labels[1]!r} "
            f"holds {share:.0%} of the rows. Set pos_label to confirm or change that.",
            stacklevel=4,
        )
    return positive


def response_method_of(model: Any, response_method: str = "auto") -> str:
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


def check_one_score_a_class(model: Any) -> None:
    """Refuse margins of pairs of classes, which the shape does not give away."""
    while hasattr(model, "steps"):
        model = model.steps[-1][1]
    if getattr(model, "decision_function_shape", None) == "ovo":
        raise ValueError(
            "decision_function_shape='ovo' scores pairs of classes, but offsets need "
            "one score a class. Use decision_function_shape='ovr'."
        )


def model_scores(model: Any, X: Any, method: str, positive: int | None) -> np.ndarray:
    """Return a fitted model's scores for the class at position `positive`.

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


def shift(scores: np.ndarray, threshold: Any, positive: int | None) -> np.ndarray:
    """Turn scores into a decision function, a tie going to the positive class."""
    if positive == 0:
        return threshold - scores
    margins = scores - threshold
    if positive == 1:
        margins[margins == 0] = np.finfo(margins.dtype).tiny
    return margins


def decide(scores: np.ndarray, threshold: Any, positive: int | None) -> np.ndarray:
    """Return the class codes that a threshold, or one offset a class, predicts."""
    margins = shift(scores, threshold, positive)
    return margins.argmax(axis=1) if positive is None else (margins > 0).astype(np.intp)
