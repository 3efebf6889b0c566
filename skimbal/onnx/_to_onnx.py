"""A fitted estimator as one ONNX model."""

import onnx
from onnx import helper
from sklearn.base import BaseEstimator

from skimbal.onnx._graph import ML, Graph, element_type
from skimbal.onnx._parts import Parts
from skimbal.onnx._prediction import predict
from skimbal.onnx._signature import declare_inputs

OPSET, ML_OPSET = 20, 4
OUTPUTS = LABEL, PROBABILITIES = "label", "probabilities"


def to_onnx(model: BaseEstimator) -> onnx.ModelProto:
    """Export the encoding, the classifier and the tuner's rule as one ONNX graph.

    The graph has only standard operators, and computes in double precision. It takes
    clean values, and does not check them.

    Parameters
    ----------
    model : estimator
        A fitted network or `FisherDiscriminant`, or a `ThresholdTuner` around one. It
        may be frozen, or end a pipeline whose other steps skl2onnx can convert.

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
    parts = Parts.of(model)
    n_classes = len(parts.classifier.classes_)
    graph = Graph(OPSET, ML_OPSET)
    X = declare_inputs(graph, parts, reserved=OUTPUTS)
    inputs = {x.name: x.type for x in (*X.parts.values(), *X.amounts.values())}
    while any(name.startswith(graph.prefix) for name in inputs):
        graph.prefix += "/"

    prediction = predict(parts, X)
    graph.name(prediction.label, LABEL)
    graph.name(prediction.probabilities, PROBABILITIES)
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
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML, ML_OPSET)]
    return helper.make_model_gen_version(
        whole, opset_imports=opsets, producer_name="skimbal"
    )
