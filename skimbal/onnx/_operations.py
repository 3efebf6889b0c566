"""NumPy's operations in standard ONNX operators that have double-precision kernels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from skimbal._utils.namespace import NUMPY, Namespace
from skimbal.onnx._graph import TRACED, Graph, Operand, Tensor
from skimbal.onnx._look_ups import find, interp, searchsorted, take

_OPERATORS: dict[Callable, str] = {
    np.abs: "Abs",
    np.add: "Add",
    np.divide: "Div",
    np.equal: "Equal",
    np.exp: "Exp",
    np.floor: "Floor",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.isnan: "IsNaN",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.log: "Log",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.multiply: "Mul",
    np.negative: "Neg",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
    np.transpose: "Transpose",
}


def namespace(graph: Graph) -> Namespace:
    """Return the operations for a graph. Most are NumPy's, which defer to a tensor."""
    return replace(
        NUMPY,
        cast=Tensor.astype,
        locate=find if graph.ml_opset >= 4 else searchsorted,  # 4 has float64 keys
        logsumexp=_logsumexp,
        relu=partial(graph.apply, "Relu"),
        reshape=np.reshape,
        take=take,
    )


def _promoted(graph: Graph, operands: Sequence[Operand]) -> list[Tensor]:
    """Bring operands to one type. Single-precision weights are stored as they are."""
    dtype = np.result_type(*(x.dtype if isinstance(x, Tensor) else x for x in operands))
    stored = (np.array(x, dtype) if np.isscalar(x) else x for x in operands)
    return [
        (x if isinstance(x, Tensor) else graph.constant(x)).astype(dtype)
        for x in stored
    ]


def _apply(operator: str, *operands: Operand, **attributes: int) -> Tensor:
    graph = next(x.graph for x in operands if isinstance(x, Tensor))
    return graph.apply(operator, *_promoted(graph, operands), domain="", **attributes)


def _where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    graph = condition.graph
    return graph.apply("Where", condition, *_promoted(graph, [x, y]))


def _concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    return _apply("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]


def _reshape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x.graph.apply("Reshape", x, np.array(shape, np.int64))


def _sum(x: Tensor, axis: int) -> Tensor:
    return x.graph.apply("ReduceSum", x, np.array([axis], np.int64), keepdims=0)


def _logsumexp(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    reduce = partial(x.graph.apply, "ReduceLogSumExp", x, keepdims=int(keepdims))
    if x.graph.opset < 18:
        return reduce(axes=[axis])
    return reduce(np.array([axis], np.int64))


def _log1p(x: Tensor) -> Tensor:
    """Keep the digits of a small x, by taking out the rounding error of 1 + x."""
    rounded = 1 + x
    return np.log(rounded) - (rounded - 1 - x) / rounded


def _expm1(x: Tensor) -> Tensor:
    """Do the same for x <= 0, through tanh, in which nothing cancels."""
    half = _apply("Tanh", x / 2)
    return 2 * half / (1 - half)


def _expit(x: Tensor) -> Tensor:
    # ONNX Runtime's Sigmoid rounds small probabilities to zero. Its Exp differs in the
    # last digit with a row's place in the batch, which would part rows that tie.
    return 1 / (1 + _apply("Pow", np.e, -x))


TRACED |= {function: partial(_apply, name) for function, name in _OPERATORS.items()}
TRACED |= {
    expit: _expit,
    np.argmax: lambda x, axis: _apply("ArgMax", x, axis=axis, keepdims=0),
    np.concatenate: _concatenate,
    np.expm1: _expm1,
    np.interp: interp,
    np.log1p: _log1p,
    np.reshape: _reshape,
    np.searchsorted: searchsorted,
    np.sum: _sum,
    np.where: _where,
}
