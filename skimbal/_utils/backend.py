"""Starting TensorFlow late, quietly, and never where it would hang.

Only training a network and the Keras classes need it. They import it from
`skimbal._utils.tensorflow`, after `start_tensorflow`.
"""

import os
import sys
from contextlib import suppress
from threading import Lock

_starting = Lock()
_forked_from_tensorflow = False


def start_tensorflow() -> None:
    """Import TensorFlow, with defaults for the settings that the user has not made."""
    if _forked_from_tensorflow:
        raise RuntimeError(
            "This process was forked from one that was running TensorFlow, which "
            "would hang here. Start workers with multiprocessing.get_context('spawn') "
            "or joblib's default backend, or fork them before the first fit."
        )
    with _starting:
        from skimbal._utils.tensorflow import tf

    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # joblib and Dask give each worker its share of the cores through OMP_NUM_THREADS,
    # which TensorFlow does not read.
    share = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    if share.isdecimal() and not (
        "TF_NUM_INTRAOP_THREADS" in os.environ
        or tf.config.threading.get_intra_op_parallelism_threads()
    ):
        with suppress(RuntimeError):  # it is running already
            tf.config.threading.set_intra_op_parallelism_threads(int(share))


def _note_fork() -> None:
    """A child inherits TensorFlow's queues and locks, but not the threads on them."""
    global _forked_from_tensorflow
    # Its public functions cannot tell whether it runs without starting it.
    module = sys.modules.get("tensorflow.python.eager.context")
    is_running = getattr(getattr(module, "_context", None), "_initialized", False)
    _forked_from_tensorflow = is_running or _starting.locked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
