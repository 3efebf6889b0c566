"""TensorFlow and Keras, imported without their start-up chatter."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile


@contextmanager
def _stderr_held_back() -> Iterator[None]:
    """Keep what is written to file descriptor 2, and show it only on failure.

    TensorFlow's C++ code logs before it reads TF_CPP_MIN_LOG_LEVEL.
    """
    with TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            stderr.write(held.read())
            raise
        finally:
            os.dup2(stderr.fileno(), 2)


os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# joblib and Dask give each worker its share of the cores through OMP_NUM_THREADS,
# which TensorFlow does not read. A default set here would pass to the workers.
if "OMP_NUM_THREADS" in os.environ:
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", os.environ["OMP_NUM_THREADS"])

with _stderr_held_back():
    import keras
    import tensorflow as tf

    # XLA announces itself on its first compilation, and MLIR on its first operation.
    tf.function(tf.nn.relu, jit_compile=True, autograph=False)(tf.constant(0.0))

__all__ = ["keras", "tf"]
