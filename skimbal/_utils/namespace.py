"""The array operations in which the models' mathematics is written.

A function that takes a `Namespace`, always called `xp` as in the array API standard,
runs on NumPy to predict, on TensorFlow to train, and on Keras or ONNX to export.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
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
    # Only where there are hash tables: each key's position among known ones, and for
    # any other key the position after those.
    find: Operation | None = None

    @classmethod
    def from_module(cls, library: ModuleType, **own: Operation) -> Self:
        """Take each operation from `library` by its name, except those in `own`."""
        names = (field.name for field in fields(cls) if field.default is MISSING)
        return cls(**{name: own.get(name) or getattr(library, name) for name in names})

    def clip(self, values: Array, low: "Array | float", high: "Array | float") -> Array:
        return self.minimum(self.maximum(values, low), high)


@dataclass(frozen=True)
class KeyIndex:
    """Numbers the keys of several sorted arrays, one array's after another's.

    Each array is followed by one more number, for any key that it lacks.
    """

    arrays: tuple[np.ndarray, ...]

    def find(self, xp: Namespace, keys: Array) -> Array:
        """Map keys of shape (arrays, rows), none of which is NaN, to their numbers."""
        search = xp.find or xp.searchsorted
        each = [search(known, keys[i]) for i, known in enumerate(self.arrays)]
        found = xp.reshape(xp.concatenate(each, axis=0), (len(self.arrays), -1))
        found = found + self._starts[:-1]
        if xp.find is not None:
            return found
        is_known = xp.abs(xp.take(self._keys, found) - keys) <= 0  # Keras has no ==
        return xp.where(is_known, found, self._starts[1:] - 1)

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.concatenate([np.append(known, 0.0) for known in self.arrays])

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(len(known) + 1 for known in self.arrays)])[:, None]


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
    searchsorted=np.ndarray.searchsorted,
    softplus=_softplus,
    take=np.ndarray.take,
)
