"""From X to each row's class and probabilities, in a graph."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator

from skimbal._columns.cells import as_text
from skimbal._mlp.estimator import BaseMLP
from skimbal._threshold.costs import RowCosts
from skimbal._threshold.model import TunedModel
from skimbal._threshold.scores import log_probabilities
from skimbal.discriminant import FisherDiscriminant
from skimbal.onnx._columns import Columns
from skimbal.onnx._graph import Tensor
from skimbal.onnx._look_ups import take
from skimbal.onnx._operations import namespace
from skimbal.onnx._parts import Parts
from skimbal.onnx._steps import names_in, transform


@dataclass(frozen=True)
class Prediction:
    """The two outputs of a graph."""

    label: Tensor  # (rows,)
    probabilities: Tensor  # (rows, classes)


def predict(parts: Parts, X: Columns) -> Prediction:
    """Trace an estimator's `predict` and `predict_proba`."""
    X = transform(parts.steps[: parts.n_outer_steps], X)
    inner = parts.steps[parts.n_outer_steps :]
    names = names_in(inner[0] if inner else parts.classifier)
    amounts = {name: _amounts(X, name, names) for name in parts.cost_columns}
    log_odds = _log_odds(parts.classifier, transform(inner, X))
    if log_odds.shape[1] == 1:
        probabilities = expit(log_odds * np.array([-1.0, 1.0]))
    else:
        probabilities = X.graph.apply("Softmax", log_odds, axis=1)
    if parts.tuned is not None:
        codes = _decide(parts.tuned, log_odds, probabilities, amounts)
    elif log_odds.shape[1] == 1:
        codes = (log_odds[:, 0] > 0).astype(np.int64)
    else:
        codes = np.argmax(log_odds, 1)
    return Prediction(take(labels_of(parts.classifier), codes), probabilities)


def labels_of(classifier: BaseEstimator) -> np.ndarray:
    """Return the classes as booleans, 64-bit numbers or text."""
    classes = np.array(classifier.classes_.tolist())
    if classes.dtype.kind in "biuf":
        return classes
    return np.array([as_text(label) for label in classifier.classes_], object)


def _log_odds(classifier: BaseMLP | FisherDiscriminant, X: Columns) -> Tensor:
    """Return the decision function, of shape (rows, outputs)."""
    X = X.in_order_of(names_in(classifier))
    if isinstance(classifier, FisherDiscriminant):
        rows = X.matrix(classifier.n_features_in_)
        return rows @ classifier.coef_.T + classifier.intercept_
    model = classifier._fitted.model
    log_odds = model.log_odds(namespace(X.graph), X.read_by(model.schema), {})
    # `Predictor` rounds too, so that the order of the sums does not show.
    return np.transpose(log_odds).astype(np.float32).astype(np.float64)


def _decide(
    tuned: TunedModel,
    log_odds: Tensor,
    probabilities: Tensor,
    amounts: dict[str, Tensor],
) -> Tensor:
    """Return the class codes that a tuner's rule gives."""
    rule, on_margins = tuned.tuning.rule, tuned.method == "decision_function"
    if rule.positive is None:
        scores = log_odds if on_margins else log_probabilities(probabilities)
        return np.argmax(rule.decision_function(scores), 1)
    if on_margins:
        scores = log_odds[:, 0] if rule.positive == 1 else -log_odds[:, 0]
    else:
        scores = probabilities[:, rule.positive]
    if (calibrator := tuned.tuning.calibrator) is not None:
        costs = cast(dict, tuned.goal.costs)
        fp, fn = (amounts.get(costs[error], costs[error]) for error in ("fp", "fn"))
        scores = calibrator.savings(scores, RowCosts(fp, fn))
    is_flagged = scores >= rule.threshold
    return np.where(is_flagged, np.int64(rule.positive), np.int64(1 - rule.positive))


def _amounts(X: Columns, name: str, names: list[str] | None) -> Tensor:
    """Return the costs in one column, of shape (rows,)."""
    column = (X.parts | X.amounts).get(name)
    if column is None and names is not None and name in names:
        column = X.each(len(names))[names.index(name)]
    if column is None or column.dtype == object:
        raise ValueError(
            f"costs names the column {name!r}, but the graph has no such input of "
            "numbers. Declare one, or use skimbal.onnx.to_onnx."
        )
    return column[:, 0].astype(np.float64)
