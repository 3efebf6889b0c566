"""The array operations in which the models' mathematics is written.

A function that takes a `Namespace`, always called `xp`, runs on NumPy to predict, on
Python's floats for one row, on TensorFlow to train, and on Keras or ONNX to export.
"""

import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, replace
from types import ModuleType
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from keras import KerasTensor
    from tensorflow import Tensor

Array: TypeAlias = "np.ndarray | Tensor | KerasTensor"
Operation: TypeAlias = Callable[..., Array]


@dataclass(frozen=True)
class Namespace:
    """One library's operations, with the names and signatures of `keras.ops`."""

    abs: Operation
    cast: Operation
    concatenate: Operation
    constant: Operation  # a float, kept in double precision
    exp: Operation
    expm1: Operation
    floor: Operation
    isnan: Operation
    log: Operation
    log1p: Operation
    logsumexp: Operation
    matmul: Operation
    maximum: Operation
    minimum: Operation
    relu: Operation
    reshape: Operation
    searchsorted: Operation
    softplus: Operation
    sqrt: Operation
    sum: Operation
    take: Operation
    transpose: Operation
    where: Operation
    # The same as `Index.find`, of known keys and new ones, if there are hash tables.
    find: Operation | None = None

    @classmethod
    def from_module(cls, library: ModuleType, **own: Operation) -> Self:
        """Take each operation from `library` by its name, except those in `own`."""
        names = (field.name for field in fields(cls) if field.default is MISSING)
        return cls(**{name: own.get(name) or getattr(library, name) for name in names})


def _relu(x: np.ndarray) -> np.ndarray:
    return x.clip(0, np.inf, out=x)  # three times as fast as `maximum`


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))  # `logaddexp` is slower


def _logsumexp(x: np.ndarray, axis: int, keepdims: bool = False) -> np.ndarray:
    # SciPy's takes about as long to check one row as a network takes to score it.
    top = x.max(axis, keepdims=True)
    total = top + np.log(np.exp(x - top).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


# Its `relu` overwrites its argument. Methods are quicker to call than their functions.
NUMPY = Namespace.from_module(
    np,
    cast=np.asarray,
    constant=float,
    logsumexp=_logsumexp,
    relu=_relu,
    reshape=np.ndarray.reshape,
    softplus=_softplus,
    take=np.ndarray.take,
)

# For the cells of one row, as Python floats. A row of results is a list.
FLOATS = replace(
    NUMPY,
    abs=abs,
    exp=math.exp,
    floor=lambda x: x // 1,
    isnan=math.isnan,
    log=math.log,
    log1p=math.log1p,
    maximum=max,
    minimum=min,
    reshape=lambda x, shape: [x],
    searchsorted=np.ndarray.searchsorted,
    take=lambda values, at, axis=0: values[at].tolist(),
    where=lambda condition, x, y: x if condition else y,
)
