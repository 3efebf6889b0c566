"""The transformers in front of a classifier, which skl2onnx converts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx.compose import add_prefix_graph
from onnx.shape_inference import InferenceError, infer_shapes
from skl2onnx import convert_sklearn
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer

from skimbal._columns.cells import is_missing
from skimbal.discriminant import FisherDiscriminant
from skimbal.onnx._bridge import TENSOR_TYPES, hand_over, inputs_of
from skimbal.onnx._columns import Columns
from skimbal.onnx._graph import ML, Tensor


def names_in(estimator: BaseEstimator) -> list[str] | None:
    """Return the names of the columns that an estimator was fitted on, if any."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else names.tolist()


def transform(steps: Sequence[BaseEstimator], X: Columns) -> Columns:
    """Pass X through some transformers."""
    for step in steps:
        X = X.in_order_of(names_in(step))
        if isinstance(step, FisherDiscriminant):  # to skl2onnx, only a classifier
            output = (X.matrix(step.n_features_in_) - step.xbar_) @ step.scalings_
        else:
            output = _converted(step, _as_taken_by(step, X))
        X = replace(X, parts={"X": output})
    return X


def _as_taken_by(step: BaseEstimator, X: Columns) -> dict[str, Tensor]:
    """Split or join the columns, as skl2onnx needs them for this step."""
    if isinstance(step, ColumnTransformer) and (names := names_in(step)):
        return dict(zip(names, X.each(len(names)), strict=True))
    if any(part.dtype == object for part in X.parts.values()):
        return X.parts
    return {"X": X.matrix(getattr(step, "n_features_in_", X.width))}


def _converted(step: BaseEstimator, inputs: dict[str, Tensor]) -> Tensor:
    """Add the nodes of skl2onnx's graph of one step, and return its output."""
    graph = next(iter(inputs.values())).graph
    types = [
        (name, TENSOR_TYPES[x.dtype]([None, x.shape[1]])) for name, x in inputs.items()
    ]
    try:
        model = convert_sklearn(
            step,
            initial_types=types,
            target_opset=graph.opset,
            custom_conversion_functions={SimpleImputer: _convert_imputer},
        )
        infer_shapes(model, check_type=True, strict_mode=True)
    except (RuntimeError, InferenceError) as error:
        raise ValueError(
            f"skl2onnx cannot convert {type(step).__name__} for these inputs. Some "
            "steps convert only in single precision, as in skl2onnx.to_onnx(model, "
            f"X[:1].astype('float32')). Its error: {error}"
        ) from error
    own = add_prefix_graph(model.graph, f"{graph.new_name()}/")
    others = {node.op_type for node in own.node if node.domain not in ("", ML)}
    if others or len(own.output) != 1:
        raise ValueError(
            f"skl2onnx cannot give the output of {type(step).__name__} as one matrix "
            "by standard operators. Serve this pipeline with joblib."
        )
    for x, declared in zip(inputs.values(), own.input, strict=True):
        graph.name(x, declared.name)
    graph.nodes += own.node
    graph.constants |= {constant.name: constant for constant in own.initializer}
    return Tensor(graph, own.output[0].name, own.output[0].type)


def _convert_imputer(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    """Fill in doubles too, for which ONNX Runtime has no `Imputer`."""
    imputer, X = operator.raw_operator, inputs_of(scope, operator, container)
    if any(part.dtype != np.float64 for part in X.parts.values()):
        convert_sklearn_imputer(scope, operator, container)
        return
    fills, rows = imputer.statistics_.astype(np.float64), X.matrix(X.width)
    if imputer.add_indicator or np.isnan(fills).any():
        raise ValueError(
            "skl2onnx cannot convert a SimpleImputer that adds or drops columns. The "
            "networks take missing values, so leave it out."
        )
    marker = imputer.missing_values
    is_marked = np.isnan(rows) if is_missing(marker) else rows == marker
    hand_over([np.where(is_marked, fills, rows)], operator, container)
