"""The array operations in which the network's mathematics is written.

The names are those of `keras.ops`, which is itself such a namespace. Functions that
take one as `xp` run on NumPy to predict, on TensorFlow to train and on Keras to export.
"""

from types import SimpleNamespace

import numpy as np


def _relu(x: np.ndarray) -> np.ndarray:
    # In place, and against an array of zeros, which is twice as fast as a scalar.
    return np.maximum(x, np.zeros(x.shape[-1], x.dtype), out=x)


def _softplus(x: np.ndarray) -> np.ndarray:
    # Several times faster than np.logaddexp, which is not vectorised.
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _logsumexp(x: np.ndarray, axis: int, keepdims: bool = False) -> np.ndarray:
    # SciPy's takes longer to check one row than the network takes to score it.
    top = x.max(axis, keepdims=True)
    total = top + np.log(np.exp(x - top).sum(axis, keepdims=True))
    return total if keepdims else total.squeeze(axis)


NUMPY = SimpleNamespace(
    abs=np.abs,
    cast=np.asarray,
    concatenate=np.concatenate,
    exp=np.exp,
    expm1=np.expm1,
    isnan=np.isnan,
    log=np.log,
    log1p=np.log1p,
    logsumexp=_logsumexp,
    maximum=np.maximum,
    minimum=np.minimum,
    relu=_relu,
    reshape=np.reshape,
    softplus=_softplus,
    sqrt=np.sqrt,
    sum=np.sum,
    take=np.take,
    where=np.where,
)
