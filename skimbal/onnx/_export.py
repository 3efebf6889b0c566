"""A fitted estimator as one ONNX model.

`to_onnx` declares the inputs, and `predict` traces a row's way from them: through any
transformers, to the classifier's log-odds and probabilities, and on to a label by the
tuner's rule. Each stage notes the rows for which Python would raise, and those get NaN
probabilities at the end.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.special import expit
from sklearn.base import BaseEstimator

from skimbal._columns.cells import as_text
from skimbal._mlp.estimator import BaseMLP
from skimbal._threshold.costs import RowCosts
from skimbal._threshold.model import TunedModel
from skimbal._threshold.scores import log_probabilities
from skimbal.discriminant import FisherDiscriminant
from skimbal.onnx._columns import (
    NUMBERS,
    STRINGS,
    Columns,
    ColumnTypeError,
    Input,
    feature_names,
)
from skimbal.onnx._numeric import unsupported
from skimbal.onnx._pipelines import FlatModel, transform
from skimbal.onnx._schema import read_table
from skimbal.onnx._text import with_traced_texts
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
    parsed values, and gives what `predict` and `predict_proba` give. A row that they
    would refuse, such as one with a missing cost, gets NaN probabilities. Its label is
    `pos_label_` under a tuner of two classes, and otherwise ``classes_[0]``.

    Parameters
    ----------
    model : estimator
        A fitted network or `FisherDiscriminant`, or a `ThresholdTuner` around one. It
        may be frozen, or end a pipeline of the steps in the Notes. A fitted search,
        such as `GridSearchCV`, is exported as its `best_estimator_`.

    Returns
    -------
    onnx.ModelProto
        A model fitted on an array or a sparse matrix has one dense float64 input,
        "X". One fitted on a frame or records has an input of shape (n, 1) for each
        column, by name, which is optional if a pipeline drops the column:

        - Strings for a category of text or for strings that never repeat, with "",
          None, NaN or NA for missing.
        - int64 for a category of ids beyond 2**53, with -2**63 for missing.
        - Otherwise float64, with dates in seconds since 1970 and NaN for missing.
          A date that was a number in training, such as 20240317, is that number.

        A model that uses the words in a column "a" of numbers or dates also has the
        input "a.text", for each cell as it is written. One that uses each row's offset
        from UTC has "a.utc_offset", in seconds.

        The outputs are "label", of shape (n,), and "probabilities", of shape (n,
        n_classes) in the order of `classes_`. A column with the name of an output is
        the input ``label_`` or ``probabilities_``.

    Raises
    ------
    ValueError
        If a column is free text, or a step cannot be exported. The error names it.
    TypeError
        If the classifier is not skimbal's, or one tuner is inside another.

    Notes
    -----
    A pipeline may hold samplers, which are left out, and these steps, but not their
    subclasses:

    - ``Pipeline``, ``ColumnTransformer``, ``FeatureUnion``, and a
      ``FunctionTransformer`` with no function.
    - `TableEncoder`, ``OneHotEncoder``, ``OrdinalEncoder``, ``TargetEncoder`` and
      ``SimpleImputer``.
    - ``StandardScaler``, ``RobustScaler``, ``MinMaxScaler``, ``MaxAbsScaler``,
      ``Normalizer`` and ``TfidfTransformer``.
    - ``Binarizer``, ``KBinsDiscretizer``, ``PolynomialFeatures``,
      ``PowerTransformer``, and ``QuantileTransformer`` with a uniform output.
    - ``PCA``, ``IncrementalPCA``, ``TruncatedSVD``, the random projections,
      ``NeighborhoodComponentsAnalysis`` and `FisherDiscriminant`.
    - The selectors of ``sklearn.feature_selection``.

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
    first, title = flat.first_step, type(model).__name__
    if not hasattr(first, "n_features_in_"):
        raise unsupported(first, "does not say which columns it takes")
    if (names := feature_names(first)) is not None:
        return _export(flat, title, names)
    try:
        return _export(flat, title, None)
    except ColumnTypeError:  # some columns are not numbers, so they cannot be one input
        return _export(flat, title, tuple(f"x{j}" for j in range(first.n_features_in_)))


def _declare_inputs(
    graph: Graph, model: FlatModel, names: tuple[str, ...] | None
) -> Columns:
    """Make an input for each named column, or else one for a matrix of numbers.

    A name that is in use gets underscores until it is free.
    """
    # Behind other steps, a tuner takes its costs from their output, not from an input.
    cost_columns = () if model.outer_transformers else model.cost_columns
    wanted, taken = {*(names or ()), *cost_columns}, {"", *OUTPUTS}

    def free_name(name: str) -> str:
        free = name
        while free in taken or (free != name and free in wanted):
            free += "_"
        taken.add(free)
        return free

    if names is None:
        width = model.first_step.n_features_in_
        inputs = [Input(graph, free_name("X"), width, NUMBERS)]
    else:
        inputs = [Input(graph, free_name(name)) for name in names]
    costs = {name: Input(graph, free_name(name)) for name in cost_columns}
    while any(name.startswith(graph.prefix) for name in taken):
        graph.prefix += "/"  # so that no node takes the name of a column
    return replace(Columns.from_matrices(graph, inputs), names=names, costs=costs)


def _export(
    flat: FlatModel, title: str, names: tuple[str, ...] | None
) -> onnx.ModelProto:
    """Trace a model on inputs with these names, and gather the graph's parts."""
    graph = Graph(OPSET, ML_OPSET)
    X = _declare_inputs(graph, flat, names)
    prediction = predict(flat, X)

    inputs = [cast(Input, column.source) for column in X.columns if column.index == 0]
    extras = [extra for x in inputs for extra in x.extras.values()]
    if taken := {x.name for x in inputs} & {x.name for x in extras}:
        raise ValueError(f"Rename the column {min(taken)!r}: it names two inputs.")
    inputs += extras + [x for x in X.costs.values() if x.dtype is not None]
    # A default value makes an input optional, so a dropped column need not be fed.
    defaults = [
        numpy_helper.from_array(np.zeros((1, 1)), x.name)
        for x in inputs
        if x.dtype is None
    ]
    declared = [x.read(x.dtype or NUMBERS) for x in inputs]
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
        title,
        [helper.make_value_info(x.name, x.type) for x in declared],
        outputs,
        [*graph.constants.values(), *defaults],
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
    return helper.make_model_gen_version(
        whole, opset_imports=opsets, producer_name="skimbal"
    )


def predict(model: FlatModel, X: Columns) -> Prediction:
    """Trace an estimator's `predict` and `predict_proba`."""
    X = transform(model.outer_transformers, X)
    log_odds = _log_odds(model.classifier, transform(model.transformers, X))
    amounts = {name: _read_costs(model, X, name) for name in model.cost_columns}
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

    X.graph.refuse(np.isnan(probabilities))
    is_refused = X.graph.refused_rows()
    # An alert brings the row to someone's notice, even if the NaN goes unread.
    flagged = None if model.tuned is None else model.tuned.tuning.rule.positive
    codes = np.where(is_refused, np.int64(flagged or 0), codes)
    probabilities = np.where(np.reshape(is_refused, (-1, 1)), np.nan, probabilities)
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
        return X.join_finite() @ classifier.coef_.T + classifier.intercept_
    model = classifier._fitted.model
    values = read_table(model.schema, model.encoder, X)
    model = replace(model, encoder=with_traced_texts(model.encoder, model.schema, X))
    log_odds = model.log_odds(X.graph.namespace, values, {})
    # `Predictor` rounds too, so that the order of the sums does not show.
    return np.transpose(log_odds).astype(np.float32).astype(np.float64)


def _read_costs(model: FlatModel, X: Columns, name: str) -> Tensor:
    """Return a column of costs, of shape (rows,), from the X that a tuner receives."""
    column = X.get(name) or X.ordered_for(model.first_inner_step).get(name)
    if column is not None and column.source.dtype != STRINGS:
        return Columns(X.graph, (column,)).join()[:, 0]
    if name in X.costs:
        return X.costs[name].read(NUMBERS)[:, 0]
    raise ValueError(
        f"costs names the column {name!r}, but the graph has no such input of "
        "numbers. Declare one, or use skimbal.onnx.to_onnx."
    )


def _apply_rule(
    tuned: TunedModel,
    log_odds: Tensor,
    probabilities: Tensor,
    amounts: dict[str, Tensor],
) -> Tensor:
    """Return the class codes that a tuner's rule gives."""
    rule, on_margins = tuned.tuning.rule, tuned.method == "decision_function"
    graph = log_odds.graph
    if on_margins:
        graph.refuse(np.isinf(log_odds))
    if rule.positive is None:
        scores = log_odds if on_margins else log_probabilities(probabilities)
        return np.argmax(rule.decision_function(scores), 1)
    if on_margins:
        scores = log_odds[:, 0] if rule.positive == 1 else -log_odds[:, 0]
    else:
        scores = probabilities[:, rule.positive]
    if (calibrator := tuned.tuning.calibrator) is not None:
        for amount in amounts.values():
            graph.refuse(~np.isfinite(amount))
            graph.refuse(amount < 0)
        fp, fn, tp = (amounts.get(cost, cost) for cost in tuned.goal.outcome_costs)
        scores = calibrator.savings(scores, RowCosts(fp, fn, tp))
    is_flagged = scores >= rule.threshold
    return np.where(is_flagged, np.int64(rule.positive), np.int64(1 - rule.positive))
