"""A fitted estimator as one ONNX model.

`to_onnx` declares the inputs, and `predict` traces a row's way from them: through any
transformers, to the classifier's log-odds and probabilities, and on to a label by the
tuner's rule.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
import onnx
from onnx import helper
from scipy.special import expit
from sklearn.base import BaseEstimator

from skimbal._columns.cells import as_text
from skimbal._mlp.estimator import BaseMLP
from skimbal._threshold.costs import RowCosts
from skimbal._threshold.model import TunedModel
from skimbal._threshold.scores import log_probabilities
from skimbal.discriminant import FisherDiscriminant
from skimbal.onnx._inputs import Columns, declare_inputs
from skimbal.onnx._pipelines import FlatModel, transform
from skimbal.onnx._tracer import ML_DOMAIN, Graph, Tensor, element_type, take

OPSET, ML_OPSET = 20, 4
OUTPUTS = LABEL, PROBABILITIES = "label", "probabilities"


@dataclass(frozen=True)
class Prediction:
    """The two outputs of a graph."""

    label: Tensor  # (rows,)
    probabilities: Tensor  # (rows, classes)


def to_onnx(model: BaseEstimator) -> onnx.ModelProto:
    """Export the encoding, the classifier and the tuner's rule as one ONNX graph.

    The graph has only standard operators, and computes in double precision. It takes
    clean values, and does not check them.

    Parameters
    ----------
    model : estimator
        A fitted network or `FisherDiscriminant`, or a `ThresholdTuner` around one. It
        may be frozen, or end a pipeline whose other steps skl2onnx can convert. A
        fitted search, such as `GridSearchCV`, is exported as its `best_estimator_`.

    Returns
    -------
    onnx.ModelProto
        A model fitted on an array or a sparse matrix has one dense float64 input,
        "X". One fitted on a frame or records has an input of shape (n, 1) for each
        column, by name:

        - Strings for a category of text, with "" for missing.
        - int64 for a category of ids beyond 2**53, with -2**63 for missing.
        - Otherwise float64, with dates in seconds since 1970 and NaN for missing.

        The outputs are "label", of shape (n,), and "probabilities", of shape (n,
        n_classes) in the order of `classes_`. A column with the name of an output is
        the input ``label_`` or ``probabilities_``.

    Raises
    ------
    ValueError
        If a column is free text.
    TypeError
        If the classifier is not skimbal's, or one tuner is inside another.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from skimbal import FisherDiscriminant
    >>> from skimbal.onnx import to_onnx
    >>> X = [[0, 0], [2, 1], [1, 2], [3, 3], [1, 5], [2, 7]]
    >>> model = FisherDiscriminant().fit(X, ["normal"] * 4 + ["rare"] * 2)
    >>> session = InferenceSession(to_onnx(model).SerializeToString())
    >>> label, probabilities = session.run(None, {"X": [[3.0, 2.0], [0.0, 4.0]]})
    >>> label.tolist()
    ['normal', 'rare']
    """
    flat = FlatModel.from_estimator(model)
    graph = Graph(OPSET, ML_OPSET)
    # Behind other steps, a tuner takes its costs from their output, not from an input.
    cost_columns = () if flat.outer_transformers else flat.cost_columns
    X = declare_inputs(graph, flat.first_step, cost_columns, reserved=OUTPUTS)
    inputs = {x.name: x.type for x in (*X.tensors.values(), *X.costs.values())}
    while any(name.startswith(graph.prefix) for name in inputs):
        graph.prefix += "/"  # so that no node takes the name of a column

    prediction = predict(flat, X)
    graph.alias(prediction.label, LABEL)
    graph.alias(prediction.probabilities, PROBABILITIES)
    n_classes = len(flat.classifier.classes_)
    label_type = element_type(prediction.label.dtype)
    outputs = [
        helper.make_tensor_value_info(LABEL, label_type, ["n"]),
        helper.make_tensor_value_info(
            PROBABILITIES, onnx.TensorProto.DOUBLE, ["n", n_classes]
        ),
    ]
    whole = helper.make_graph(
        graph.nodes,
        type(model).__name__,
        [helper.make_value_info(*named) for named in inputs.items()],
        outputs,
        list(graph.constants.values()),
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
    return helper.make_model_gen_version(
        whole, opset_imports=opsets, producer_name="skimbal"
    )


def predict(model: FlatModel, X: Columns) -> Prediction:
    """Trace an estimator's `predict` and `predict_proba`."""
    X = transform(model.outer_transformers, X)
    amounts = {
        name: X.read_costs(name, model.first_inner_step) for name in model.cost_columns
    }
    log_odds = _log_odds(model.classifier, transform(model.transformers, X))
    is_binary = log_odds.shape[1] == 1
    if is_binary:
        probabilities = expit(log_odds * np.array([-1.0, 1.0]))
    else:
        probabilities = X.graph.apply("Softmax", log_odds, axis=1)

    if model.tuned is not None:
        codes = _apply_rule(model.tuned, log_odds, probabilities, amounts)
    elif is_binary:
        codes = (log_odds[:, 0] > 0).astype(np.int64)
    else:
        codes = np.argmax(log_odds, 1)
    return Prediction(take(class_labels(model.classifier), codes), probabilities)


def class_labels(classifier: BaseEstimator) -> np.ndarray:
    """Return the classes as booleans, 64-bit numbers or strings."""
    classes = np.array(classifier.classes_.tolist())
    if classes.dtype.kind in "biuf":
        return classes
    return np.array([as_text(label) for label in classifier.classes_], object)


def _log_odds(classifier: BaseMLP | FisherDiscriminant, X: Columns) -> Tensor:
    """Return the decision function, of shape (rows, outputs)."""
    X = X.ordered_for(classifier)
    if isinstance(classifier, FisherDiscriminant):
        rows = X.join(classifier.n_features_in_)
        return rows @ classifier.coef_.T + classifier.intercept_
    model = classifier._fitted.model
    log_odds = model.log_odds(X.graph.namespace, X.read(model.schema), {})
    # `Predictor` rounds too, so that the order of the sums does not show.
    return np.transpose(log_odds).astype(np.float32).astype(np.float64)


def _apply_rule(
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
