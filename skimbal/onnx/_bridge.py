"""Tracing within one of skl2onnx's converters."""

from collections.abc import Sequence

import numpy as np
import onnx
from skl2onnx.common import data_types
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope

from skimbal.onnx._columns import Columns
from skimbal.onnx._graph import ML, Graph, Tensor

MIN_OPSET = 13
ML_OPSET = 3  # the newest that skl2onnx writes

TENSOR_TYPES = {
    np.dtype(bool): data_types.BooleanTensorType,
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(np.int32): data_types.Int32TensorType,
    np.dtype(np.int64): data_types.Int64TensorType,
    np.dtype(object): data_types.StringTensorType,
}


def inputs_of(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> Columns:
    """Start a graph at an operator's inputs."""
    if (opset := container.target_opset_onnx) < MIN_OPSET:
        raise ValueError(f"target_opset must be {MIN_OPSET} or more; got {opset}.")
    ml_opset = min(container.target_opset_any_domain(ML), ML_OPSET)
    graph = Graph(opset, ml_opset, scope.get_unique_variable_name("skimbal") + "/")
    parts: dict[str, Tensor] = {}
    for x in operator.inputs:
        name = x.onnx_name if x.raw_name in parts else x.raw_name
        parts[name] = graph.existing(x.onnx_name, _dtype(x.type), x.type.shape[1])
    return Columns(parts)


def hand_over(
    outputs: Sequence[Tensor], operator: Operator, container: ModelComponentContainer
) -> None:
    """Give skl2onnx a graph's nodes, with these tensors as the operator's outputs."""
    graph = outputs[0].graph
    for output, variable in zip(outputs, operator.outputs, strict=True):
        graph.name(output.astype(_dtype(variable.type)), variable.onnx_name)
    container.nodes += graph.nodes
    container.initializers += graph.constants.values()
    container.node_domain_version_pair_sets.add(("", graph.opset))
    if any(node.domain == ML for node in graph.nodes):
        container.node_domain_version_pair_sets.add((ML, graph.ml_opset))


def _dtype(declared: data_types.TensorType) -> np.dtype:
    element = declared.to_onnx_type().tensor_type.elem_type
    return onnx.helper.tensor_dtype_to_np_dtype(element)
