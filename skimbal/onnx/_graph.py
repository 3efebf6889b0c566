"""An ONNX graph that grows as NumPy code is run on its tensors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, starmap
from typing import TypeAlias

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, shape_inference

from skimbal._utils.namespace import Operation

ML = "ai.onnx.ml"
Operand: TypeAlias = "Tensor | np.ndarray | float"

# What runs in place of each NumPy function or ufunc that is given a tensor.
TRACED: dict[Callable, Operation] = {}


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
        return TRACED[ufunc](*operands)  # `x += y` rebinds x, so `out` is not needed

    def __array_function__(
        self, function: Callable, types: object, args: tuple, kwargs: dict
    ) -> "Tensor":
        return TRACED[function](*args, **kwargs)


@dataclass
class Graph:
    """Nodes in the order in which they run, and the constants that they read."""

    opset: int
    ml_opset: int
    prefix: str = "skimbal/"  # of every name that is made here
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[str, onnx.TensorProto] = field(default_factory=dict)
    _names: dict[bytes, str] = field(default_factory=dict)  # of constants, by content
    _numbers: count = field(default_factory=count)

    def new_name(self) -> str:
        return f"{self.prefix}{next(self._numbers)}"

    def existing(self, name: str, dtype: DTypeLike, width: int | None) -> Tensor:
        """Return a matrix that is an input, or that other code has computed."""
        shape = ["n", width]
        return Tensor(
            self, name, helper.make_tensor_type_proto(element_type(dtype), shape)
        )

    def name(self, tensor: Tensor, name: str) -> None:
        """Give a tensor a second name, by which other code knows it."""
        node = helper.make_node("Identity", [tensor.name], [name], self.new_name())
        self.nodes.append(node)

    def constant(self, value: np.ndarray | float) -> Tensor:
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
        """Add a node with one output, and return that."""
        inputs = [x if isinstance(x, Tensor) else self.constant(x) for x in operands]
        names, name = [x.name for x in inputs], self.new_name()
        node = helper.make_node(operator, names, [name], name, domain=domain)
        node.attribute.extend(starmap(helper.make_attribute, attributes.items()))
        version = self.ml_opset if domain else self.opset
        types = shape_inference.infer_node_outputs(
            # Older schemas of LessOrEqual infer nothing, and that of Less fits it.
            onnx.defs.get_schema(operator.removesuffix("OrEqual"), version, domain),
            node,
            {x.name: x.type for x in inputs},
            {name: self.constants[name] for name in names if name in self.constants},
        )
        self.nodes.append(node)
        return Tensor(self, name, types[name])


def element_type(dtype: DTypeLike) -> int:
    """Return ONNX's number for a type. Text is `object`."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
