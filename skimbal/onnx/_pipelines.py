"""Pipelines, whose transformers skl2onnx converts.

`FlatModel` lists what a row passes through, however the estimators were nested.
`transform` has skl2onnx convert each transformer, and splices its nodes into the graph.

The tracer also works the other way round, within a graph of skl2onnx's. Such a
converter starts with `read_inputs`, and ends with `write_outputs`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import onnx
from onnx.compose import add_prefix_graph
from onnx.shape_inference import InferenceError, infer_shapes
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import check_is_fitted

from skimbal._columns.cells import is_missing
from skimbal._mlp.estimator import BaseMLP
from skimbal._threshold.model import TunedModel
from skimbal._utils.unwrap import Step, unwrap
from skimbal.discriminant import FisherDiscriminant
from skimbal.onnx._inputs import STRINGS, Columns, feature_names
from skimbal.onnx._tracer import ML_DOMAIN, Graph, Tensor

MIN_OPSET = 13
MAX_ML_OPSET = 3  # the newest that skl2onnx writes

_TENSOR_TYPES = {
    np.dtype(bool): data_types.BooleanTensorType,
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(np.int32): data_types.Int32TensorType,
    np.dtype(np.int64): data_types.Int64TensorType,
    np.dtype(object): data_types.StringTensorType,
}


@dataclass(frozen=True)
class FlatModel:
    """What a row passes through on its way to a label, in order."""

    outer_transformers: tuple[BaseEstimator, ...]  # a tuner reads its costs after these
    tuned: TunedModel | None
    transformers: tuple[BaseEstimator, ...]
    classifier: BaseMLP | FisherDiscriminant

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator) -> Self:
        """Take a fitted estimator apart, or refuse one that cannot be exported."""
        steps = unwrap(estimator, fitted=True)
        classifier = steps[-1].estimator if steps else estimator
        if isinstance(classifier, BaseEstimator):
            check_is_fitted(classifier)
        if not isinstance(classifier, BaseMLP | FisherDiscriminant):
            raise _unsupported(type(classifier).__name__)
        if not hasattr(estimator, "predict"):
            raise _unsupported("a pipeline that ends in 'passthrough'")
        tuners = [i for i, step in enumerate(steps) if step.is_tuner]
        if len(tuners) > 1:
            raise _unsupported("a ThresholdTuner inside another")
        if not tuners:
            return cls((), None, _transformers(steps[:-1]), classifier)
        (at,) = tuners
        outer, inner = _transformers(steps[:at]), _transformers(steps[at + 1 : -1])
        return cls(outer, steps[at].estimator._fitted, inner, classifier)

    @property
    def first_step(self) -> BaseEstimator:
        """The estimator that reads X."""
        return (*self.outer_transformers, self.first_inner_step)[0]

    @property
    def first_inner_step(self) -> BaseEstimator:
        """The estimator that reads the same columns as the tuner."""
        return (*self.transformers, self.classifier)[0]

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return () if self.tuned is None else self.tuned.goal.cost_columns


def _transformers(steps: Sequence[Step]) -> tuple[BaseEstimator, ...]:
    """Leave out the samplers, which act only in a fit."""
    estimators = (step.estimator for step in steps)
    return tuple(each for each in estimators if hasattr(each, "transform"))


def _unsupported(got: str) -> TypeError:
    return TypeError(
        "Expected a skimbal network or a FisherDiscriminant, which may end a pipeline, "
        f"and be inside one ThresholdTuner or a search with refit; got {got}."
    )


def transform(steps: Sequence[BaseEstimator], X: Columns) -> Columns:
    """Pass X through some transformers."""
    for step in steps:
        X = X.ordered_for(step)
        if isinstance(step, FisherDiscriminant):  # to skl2onnx, only a classifier
            output = (X.join(step.n_features_in_) - step.xbar_) @ step.scalings_
        else:
            output = _convert_step(step, _step_inputs(step, X))
        X = replace(X, tensors={"X": output})
    return X


def _step_inputs(step: BaseEstimator, X: Columns) -> dict[str, Tensor]:
    """Split or join the columns, as skl2onnx needs them for this step."""
    if isinstance(step, ColumnTransformer) and (names := feature_names(step)):
        return dict(zip(names, X.split(len(names)), strict=True))
    if any(tensor.dtype == STRINGS for tensor in X.tensors.values()):
        return X.tensors
    return {"X": X.join(getattr(step, "n_features_in_", X.width))}


def _convert_step(step: BaseEstimator, inputs: dict[str, Tensor]) -> Tensor:
    """Add the nodes of skl2onnx's graph of one step, and return its output."""
    graph = next(iter(inputs.values())).graph
    types = [
        (name, _TENSOR_TYPES[x.dtype]([None, x.shape[1]])) for name, x in inputs.items()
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
    subgraph = add_prefix_graph(model.graph, f"{graph.new_name()}/")
    custom_operators = {
        node.op_type for node in subgraph.node if node.domain not in ("", ML_DOMAIN)
    }
    if custom_operators or len(subgraph.output) != 1:
        raise ValueError(
            f"skl2onnx cannot give the output of {type(step).__name__} as one matrix "
            "by standard operators. Serve this pipeline with joblib."
        )
    for x, declared in zip(inputs.values(), subgraph.input, strict=True):
        graph.alias(x, declared.name)
    graph.nodes += subgraph.node
    graph.constants |= {constant.name: constant for constant in subgraph.initializer}
    return Tensor(graph, subgraph.output[0].name, subgraph.output[0].type)


def _convert_imputer(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    """Impute in double precision too, for which ONNX Runtime has no `Imputer`."""
    imputer, X = operator.raw_operator, read_inputs(scope, operator, container)
    if any(tensor.dtype != np.float64 for tensor in X.tensors.values()):
        convert_sklearn_imputer(scope, operator, container)
        return
    fills, rows = imputer.statistics_.astype(np.float64), X.join(X.width)
    if imputer.add_indicator or np.isnan(fills).any():
        raise ValueError(
            "skl2onnx cannot convert a SimpleImputer that adds or drops columns. The "
            "networks take missing values, so leave it out."
        )
    marker = imputer.missing_values
    is_marked = np.isnan(rows) if is_missing(marker) else rows == marker
    write_outputs([np.where(is_marked, fills, rows)], operator, container)


def read_inputs(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> Columns:
    """Start a graph at the inputs of one of skl2onnx's operators."""
    if (opset := container.target_opset_onnx) < MIN_OPSET:
        raise ValueError(f"target_opset must be {MIN_OPSET} or more; got {opset}.")
    ml_opset = min(container.target_opset_any_domain(ML_DOMAIN), MAX_ML_OPSET)
    graph = Graph(opset, ml_opset, scope.get_unique_variable_name("skimbal") + "/")
    tensors: dict[str, Tensor] = {}
    for x in operator.inputs:
        name = x.onnx_name if x.raw_name in tensors else x.raw_name
        tensors[name] = graph.matrix(x.onnx_name, _dtype(x.type), x.type.shape[1])
    return Columns(tensors)


def write_outputs(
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


def _dtype(declared: data_types.TensorType) -> np.dtype:
    element = declared.to_onnx_type().tensor_type.elem_type
    return onnx.helper.tensor_dtype_to_np_dtype(element)
