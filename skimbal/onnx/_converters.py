"""skl2onnx's converters for skimbal's estimators.

With these, skl2onnx can export a whole model that contains one. It then chooses the
inputs and the opset, and the converter traces the same prediction as `to_onnx` does.
"""

from skl2onnx import update_registered_converter
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)

from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier
from skimbal.onnx._export import class_labels, predict
from skimbal.onnx._pipelines import FlatModel, read_inputs, write_outputs
from skimbal.tuner import ThresholdTuner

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
    X = read_inputs(scope, operator, container)
    prediction = predict(FlatModel.from_estimator(operator.raw_operator), X)
    write_outputs([prediction.label, prediction.probabilities], operator, container)
