"""skl2onnx's converters for skimbal's estimators.

With these, skl2onnx can export a whole model that contains one. It then chooses the
inputs and the opset, and the converter traces the same prediction as `to_onnx` does.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
from skl2onnx import update_registered_converter
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
    TensorType,
)

from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier
from skimbal.onnx._columns import Columns
from skimbal.onnx._export import class_labels, predict
from skimbal.onnx._pipelines import FlatModel
from skimbal.onnx._tracer import ML_DOMAIN, Graph, Tensor
from skimbal.tuner import ThresholdTuner

MIN_OPSET = 13
MAX_ML_OPSET = 3  # the newest that skl2onnx writes

_ESTIMATORS = (
    FisherDiscriminant,
    FocalMLPClassifier,
    ThresholdTuner,
    WeightedMLPClassifier,
)


def register_converters() -> None:
    """Let skl2onnx convert each estimator, with the options of its own classifiers."""
    options = {
        "zipmap": [True, False, "columns"],
        "output_class_labels": [False, True],
        "nocl": [False],
    }
    for estimator in _ESTIMATORS:
        alias = f"Skimbal{estimator.__name__}"
        update_registered_converter(
            estimator, alias, _declare_outputs, _convert, options=options
        )


def _declare_outputs(operator: Operator) -> None:
    """Follow skl2onnx: labels are int64 or strings, and a ZipMap takes only float32."""
    model, n_rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    is_zipped = operator.scope_inst.get_options(model, {"zipmap": True})["zipmap"]
    has_doubles = any(isinstance(x.type, DoubleTensorType) for x in operator.inputs)
    number = (
        DoubleTensorType if has_doubles and is_zipped is not True else FloatTensorType
    )
    label = StringTensorType if class_labels(model).dtype == object else Int64TensorType
    operator.outputs[0].type = label([n_rows])
    operator.outputs[1].type = number([n_rows, len(model.classes_)])


def _convert(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    model = FlatModel.from_estimator(operator.raw_operator)
    prediction = predict(model, _read_inputs(scope, operator, container))
    _write_outputs([prediction.label, prediction.probabilities], operator, container)


def _read_inputs(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> Columns:
    """Start a graph at the inputs of one of skl2onnx's operators."""
    if (opset := container.target_opset_onnx) < MIN_OPSET:
        raise ValueError(f"target_opset must be {MIN_OPSET} or more; got {opset}.")
    ml_opset = min(container.target_opset_any_domain(ML_DOMAIN), MAX_ML_OPSET)
    graph = Graph(opset, ml_opset, scope.get_unique_variable_name("skimbal") + "/")
    # skl2onnx may leave the width of an earlier step's output unknown.
    n_features = getattr(operator.raw_operator, "n_features_in_", None)
    matrices = [
        graph.matrix(x.onnx_name, _dtype(x.type), x.type.shape[1] or n_features)
        for x in operator.inputs
    ]
    X = Columns.from_matrices(graph, matrices)
    names = tuple(x.raw_name for x in operator.inputs)
    return replace(X, names=names) if len(set(names)) == len(X) else X


def _write_outputs(
    outputs: Sequence[Tensor], operator: Operator, container: ModelComponentContainer
) -> None:
    """Give skl2onnx a graph's nodes, with these tensors as the operator's outputs."""
    graph = outputs[0].graph
    for output, variable in zip(outputs, operator.outputs, strict=True):
        graph.alias(output.astype(_dtype(variable.type)), variable.onnx_name)
    container.nodes += graph.nodes
    container.initializers += graph.constants.values()
    container.node_domain_version_pair_sets.add(("", graph.opset))
    if any(node.domain == ML_DOMAIN for node in graph.nodes):
        container.node_domain_version_pair_sets.add((ML_DOMAIN, graph.ml_opset))


def _dtype(declared: TensorType) -> np.dtype:
    element = declared.to_onnx_type().tensor_type.elem_type
    return onnx.helper.tensor_dtype_to_np_dtype(element)
