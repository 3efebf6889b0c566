"""TensorFlow, imported quietly. Call `start_tensorflow` before using it."""

import math
import os
import sys

import numpy as np
from numpy.typing import DTypeLike

from skimbal._utils.namespace import Namespace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN announces itself whatever the log level, and XLA does not use it.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

# TensorFlow's import ends by loading Keras, if it can. That takes a second, and the
# engine does not need it. None in `sys.modules` fails that one import and no other.
_KERAS_ENTRY = "keras.src.optimizers"
if "keras" not in sys.modules:
    sys.modules[_KERAS_ENTRY] = None  # type: ignore[assignment]
try:
    import tensorflow as tf
finally:
    if sys.modules.get(_KERAS_ENTRY, True) is None:
        del sys.modules[_KERAS_ENTRY]

__all__ = ["TENSORFLOW", "aligned_empty", "tf", "to_tensor", "view_as_tensor"]

ALIGNMENT = 64  # in bytes, which TensorFlow requires of a tensor's memory

TENSORFLOW = Namespace.from_module(
    tf.math,
    cast=tf.cast,
    concatenate=tf.concat,
    constant=float,
    isnan=tf.math.is_nan,
    logsumexp=tf.reduce_logsumexp,
    matmul=tf.matmul,
    relu=tf.nn.relu,
    reshape=tf.reshape,
    searchsorted=tf.searchsorted,
    sum=tf.reduce_sum,
    take=tf.gather,
    transpose=tf.transpose,
    where=tf.where,
)


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an uninitialised array that `view_as_tensor` can take."""
    shape = (shape,) if isinstance(shape, int) else shape
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(n_bytes + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def view_as_tensor(array: np.ndarray) -> tf.Tensor:
    """Return a tensor that shares the memory of an array from `aligned_empty`."""
    if not array.size:
        return tf.constant(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def to_tensor(array: np.ndarray) -> tf.Tensor:
    """Copy any array into a tensor, several times as fast as `tf.constant` does."""
    shared = aligned_empty(array.shape, array.dtype)
    shared[...] = array
    return view_as_tensor(shared)
