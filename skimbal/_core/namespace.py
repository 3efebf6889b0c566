"""The array operations in which the models' mathematics is written.

A function that takes a `Namespace`, always called `xp`, runs on NumPy to predict, on
TensorFlow to train and on Keras to export.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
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

    @classmethod
    def of(cls, library: ModuleType, **own: Operation) -> Self:
        """Take each operation from `library` by its name, except those in `own`."""
        names = (field.name for field in fields(cls))
        return cls(**{name: own.get(name) or getattr(library, name) for name in names})


def _relu(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0, out=x)


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, x)


def _logsumexp(x: np.ndarray, axis: int, keepdims: bool = False) -> np.ndarray:
    # SciPy's takes about as long to check one row as a network takes to score it.
    top = x.max(axis, keepdims=True)
    total = top + np.log(np.exp(x - top).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


# Its `relu` overwrites its argument.
NUMPY = Namespace.of(
    np, cast=np.asarray, logsumexp=_logsumexp, relu=_relu, softplus=_softplus
)
