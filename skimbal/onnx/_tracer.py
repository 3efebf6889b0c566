"""A tracer, which writes an ONNX graph by running NumPy code.

A `Tensor` stands in for an array. NumPy hands it every function that is called on it,
and it answers by adding nodes to its `Graph`. So the code that predicts also exports,
and this folder has no copy of the networks' mathematics.

`_TRACED`, at the end, lists the functions that can be traced. Each is written in
standard operators for which ONNX Runtime has double-precision kernels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, starmap
from math import ceil
from typing import TypeAlias

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, shape_inference
from scipy.special import expit

from skimbal._utils.namespace import NUMPY, Namespace, Operation

ML_DOMAIN = "ai.onnx.ml"
STRING_OPSET = 20  # the first that can split strings and match patterns
# A search compares a key with up to this many pivots at once, since for one row each
# node costs more than its arithmetic.
MAX_PIVOTS = 64

Operand: TypeAlias = "Tensor | np.ndarray | float"


@dataclass(frozen=True, eq=False)
class Tensor(NDArrayOperatorsMixin):
    """A value in a graph, which stands in for an array."""

    graph: "Graph"
    name: str
    type: onnx.TypeProto

    @property
    def dtype(self) -> np.dtype:
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis, with -1 for that of the rows."""
        return tuple(axis.dim_value or -1 for axis in self.type.tensor_type.shape.dim)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if self.dtype == dtype:
            return self
        return self.graph.apply("Cast", self, to=element_type(dtype))

    def __getitem__(self, key: int | tuple[slice, int | np.ndarray]) -> "Tensor":
        """Take a row, as ``tensor[row]``, or columns, as ``tensor[:, columns]``."""
        axis, at = (1, key[1]) if isinstance(key, tuple) else (0, key)
        return self.graph.apply("Gather", self, np.asarray(at, np.int64), axis=axis)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> "Tensor":
        return _TRACED[ufunc](*operands)  # `x += y` rebinds x, so `out` is not needed

    def __array_function__(
        self, function: Callable, types: object, args: tuple, kwargs: dict
    ) -> "Tensor":
        return _TRACED[function](*args, **kwargs)


@dataclass
class Graph:
    """Nodes in the order in which they run, and the constants that they read."""

    opset: int
    ml_opset: int
    prefix: str = "skimbal/"  # of every name that is made here
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[str, onnx.TensorProto] = field(default_factory=dict)
    refusals: list[Tensor] = field(default_factory=list)
    _names: dict[bytes, str] = field(default_factory=dict)  # of constants, by content
    _numbers: count = field(default_factory=count)

    @property
    def namespace(self) -> Namespace:
        """The operations on tensors. Most are NumPy's, which defer to a tensor."""
        has_float64_keys = self.ml_opset >= 4
        return replace(
            NUMPY,
            cast=Tensor.astype,
            find=look_up if has_float64_keys else None,
            logsumexp=partial(_reduce, "ReduceLogSumExp"),
            relu=partial(self.apply, "Relu"),
            reshape=np.reshape,
            searchsorted=_searchsorted,
            take=take,
        )

    def new_name(self) -> str:
        return f"{self.prefix}{next(self._numbers)}"

    def matrix(self, name: str, dtype: DTypeLike, width: int | None) -> Tensor:
        """Refer to an input, or to a node's output, as a matrix of this width."""
        declared = helper.make_tensor_type_proto(element_type(dtype), ["n", width])
        return Tensor(self, name, declared)

    def refuse(self, mask: Tensor) -> None:
        """Note the cells for which Python would raise, as a graph cannot."""
        self.refusals.append(mask if len(mask.shape) == 2 else _reshape(mask, (-1, 1)))

    def refused_rows(self) -> Tensor:
        """Return a mask of the rows that have a refused cell."""
        return _sum(_concatenate(self.refusals, 1).astype(np.float32), 1) > 0

    def alias(self, tensor: Tensor, name: str) -> None:
        """Give a tensor a second name, by which other code knows it."""
        node = helper.make_node("Identity", [tensor.name], [name], self.new_name())
        self.nodes.append(node)

    def constant(self, value: np.ndarray | float) -> Tensor:
        """Store an array in the graph, unless an equal one is there already."""
        stored = numpy_helper.from_array(np.asarray(value))
        name = self._names.setdefault(stored.SerializeToString(), self.new_name())
        stored.name = name
        self.constants[name] = stored
        return Tensor(
            self, name, helper.make_tensor_type_proto(stored.data_type, stored.dims)
        )

    def apply(
        self, operator: str, *operands: Operand, domain: str = "", **attributes: object
    ) -> Tensor:
        """Add a node, and return its first output."""
        inputs = [x if isinstance(x, Tensor) else self.constant(x) for x in operands]
        names, name = [x.name for x in inputs], self.new_name()
        version = self.ml_opset if domain else self.opset
        # Older schemas of LessOrEqual infer nothing, and that of Less fits it.
        schema = onnx.defs.get_schema(operator.removesuffix("OrEqual"), version, domain)
        outputs = [name, *(self.new_name() for _ in range(1, schema.min_output))]
        node = helper.make_node(operator, names, outputs, name, domain=domain)
        node.attribute.extend(starmap(helper.make_attribute, attributes.items()))
        types = shape_inference.infer_node_outputs(
            schema,
            node,
            {x.name: x.type for x in inputs},
            {name: self.constants[name] for name in names if name in self.constants},
        )
        self.nodes.append(node)
        return Tensor(self, name, types[name])


def element_type(dtype: DTypeLike) -> int:
    """Return ONNX's number for a type. Text is `object`."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def take(values: Tensor | np.ndarray, at: Tensor | np.ndarray, axis: int = 0) -> Tensor:
    """Do as `numpy.take`, where either argument is a tensor."""
    if isinstance(at, Tensor):
        return at.graph.apply("Gather", values, at, axis=axis)
    assert isinstance(values, Tensor)
    if np.array_equal(at, np.arange(values.shape[axis])):
        return values
    return values.graph.apply("Gather", values, at.astype(np.int64), axis=axis)


def look_up(known: np.ndarray, keys: Tensor) -> Tensor:
    """Find each key's position in `known` by hashing, or else give ``len(known)``."""
    table: dict[str, object]
    if keys.dtype == np.float64:
        table = {"keys_tensor": numpy_helper.from_array(known)}
    else:
        table = {"keys_strings" if keys.dtype == object else "keys_int64s": list(known)}
    return keys.graph.apply(
        "LabelEncoder",
        keys,
        domain=ML_DOMAIN,
        values_int64s=range(len(known)),
        default_int64=len(known),
        **table,
    )


def _searchsorted(known: np.ndarray, keys: Tensor) -> Tensor:
    """Count the sorted values below each key, by descending a wide tree of them."""
    depth = 1
    while len(known) >= MAX_PIVOTS**depth:
        depth += 1
    n_pivots = ceil(len(known) ** (1 / depth)) + 1
    padded = np.pad(known, (0, n_pivots**depth - len(known)), constant_values=np.inf)
    column = np.reshape(keys, (-1, 1))

    def count_below(pivots: Tensor | np.ndarray) -> Tensor:
        return np.sum((column > pivots).astype(np.int64), 1)

    top, *lower = (padded[n - 1 :: n] for n in n_pivots ** np.arange(depth)[::-1])
    at = count_below(top)
    for pivots in lower:
        at = at * n_pivots + count_below(take(pivots.reshape(-1, n_pivots), at))
    return at


def _interp(x: Tensor, knots: np.ndarray, heights: np.ndarray) -> Tensor:
    """Interpolate linearly between the knots, and stay constant beyond them."""
    x = np.minimum(np.maximum(x, knots[0]), knots[-1])
    with np.errstate(divide="ignore", invalid="ignore"):  # no x is between tied knots
        slopes = np.append(np.diff(heights) / np.diff(knots), 0)
    at = _searchsorted(np.nextafter(knots[1:], -np.inf), x)  # the last knot up to x
    return take(slopes, at) * (x - take(knots, at)) + take(heights, at)


def _promote(graph: Graph, operands: Sequence[Operand]) -> list[Tensor]:
    """Bring operands to one type. Single-precision weights are stored as they are."""
    dtype = np.result_type(*(x.dtype if isinstance(x, Tensor) else x for x in operands))
    stored = (np.array(x, dtype) if np.isscalar(x) else x for x in operands)
    return [
        (x if isinstance(x, Tensor) else graph.constant(x)).astype(dtype)
        for x in stored
    ]


def _apply(operator: str, *operands: Operand, **attributes: int) -> Tensor:
    """Apply an operator whose operands must all have the same type."""
    graph = next(x.graph for x in operands if isinstance(x, Tensor))
    return graph.apply(operator, *_promote(graph, operands), domain="", **attributes)


def _where(condition: Operand, x: Operand, y: Operand) -> Tensor:
    graph = next(each.graph for each in (condition, x, y) if isinstance(each, Tensor))
    return graph.apply("Where", condition, *_promote(graph, [x, y]))


def _argmax(x: Tensor, axis: int) -> Tensor:
    return _apply("ArgMax", x, axis=axis, keepdims=0)


def _concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    return _apply("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]


def _reshape(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x.graph.apply("Reshape", x, np.array(shape, np.int64))


def _sum(x: Tensor, axis: int) -> Tensor:
    return x.graph.apply("ReduceSum", x, np.array([axis], np.int64), keepdims=0)


def _reduce(operator: str, x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    reduce = partial(x.graph.apply, operator, x, keepdims=int(keepdims))
    if x.graph.opset < 18:
        return reduce(axes=[axis])
    return reduce(np.array([axis], np.int64))


def _log1p(x: Tensor) -> Tensor:
    """Keep the digits of a small x, by taking out the rounding error of 1 + x."""
    rounded = 1 + x
    return np.log(rounded) - (rounded - 1 - x) / rounded


def _expm1(x: Tensor) -> Tensor:
    """Keep the digits of a small x <= 1, through tanh, in which nothing cancels."""
    half = _apply("Tanh", x / 2)
    return 2 * half / (1 - half)


def _expit(x: Tensor) -> Tensor:
    # ONNX Runtime's Sigmoid rounds small probabilities to zero. Its Exp differs in the
    # last digit with a row's place in the batch, which would break ties between rows.
    # And it fuses 1 / x with a product that follows, which can leave the graph invalid.
    return _apply("Reciprocal", 1 + _apply("Pow", np.e, -x))


# The NumPy functions that are one ONNX operator each.
_OPERATORS: dict[Callable, str] = {
    np.abs: "Abs",
    np.add: "Add",
    np.divide: "Div",
    np.equal: "Equal",
    np.exp: "Exp",
    np.floor: "Floor",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.invert: "Not",
    np.isinf: "IsInf",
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

# What runs in place of each function that is given a tensor.
_TRACED: dict[Callable, Operation] = {
    **{function: partial(_apply, name) for function, name in _OPERATORS.items()},
    expit: _expit,
    np.argmax: _argmax,
    np.concatenate: _concatenate,
    np.expm1: _expm1,
    np.interp: _interp,
    np.isfinite: lambda x: np.abs(x) < np.inf,
    np.log1p: _log1p,
    np.max: partial(_reduce, "ReduceMax"),
    np.reshape: _reshape,
    np.searchsorted: _searchsorted,
    np.sum: _sum,
    np.where: _where,
}
