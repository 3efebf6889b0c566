"""Keeping TensorFlow from changing the user's process, and from hanging in a fork."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread

# Those that TensorFlow and Keras set. Other threads may be setting others meanwhile.
_VARIABLES = re.compile(r"TF2?_|TPU_|KERAS_|HDF5_PLUGIN_PATH|ENABLE_RUNTIME_UPTIME")
_DEBUGGING = {"TF_CPP_MAX_VLOG_LEVEL", "TF_CPP_MIN_VLOG_LEVEL", "TF_CPP_VMODULE"}
# A line of TensorFlow's C++ log in either format, with those that may continue it.
_NOTICE = re.compile(
    rb"""
    WARNING:\ All\ log\ messages\ before\ absl::InitializeLog.*\n
    | ( [IWE]\d{4}\ [\d:.]+\ +\d+ | \d{4}-\d\d-\d\d\ [\d:.]+\ [IWE] )
      \ \S+\.(cc|h):\d+\].*\n
      ( (To\ enable\ the\ following|Skipping\ registering\ GPU).*\n
      | ===\ Source\ Location\ Trace.*\n (\S+:\d+\r?\n)* (\r?\n)? )?
    """,
    re.VERBOSE,
)

_setting_up = Lock()
_started = Event()
_forked_from_tensorflow = False


def start_tensorflow() -> None:
    """Import TensorFlow and start its runtime, unless that has been done."""
    if _forked_from_tensorflow:
        raise RuntimeError(
            "This process was forked from one that was running TensorFlow, which "
            "would hang here. Start workers with multiprocessing.get_context('spawn') "
            "or joblib's default backend, or fork them before the first fit."
        )
    if _started.is_set():
        return
    from skimbal._core.backend import tf

    with leaving_no_trace():
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        # joblib and Dask give each worker its share of the cores through
        # OMP_NUM_THREADS, which TensorFlow does not read.
        share = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        if share.isdecimal() and not (
            "TF_NUM_INTRAOP_THREADS" in os.environ
            or tf.config.threading.get_intra_op_parallelism_threads()
        ):
            with suppress(RuntimeError):  # the user has started it already
                tf.config.threading.set_intra_op_parallelism_threads(int(share))
        # XLA announces itself on its first compilation, and MLIR on its first step.
        tf.function(tf.nn.relu, jit_compile=True, autograph=False)(tf.constant(0.0))
    _started.set()


@contextmanager
def leaving_no_trace() -> Iterator[None]:
    """Hide TensorFlow's notices, and put back the environment variables it sets."""
    with _setting_up:
        before = _variables()
        try:
            if not _has_standard_error():
                # The log would go to whichever file has taken descriptor 2.
                os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
                yield
            elif _DEBUGGING & before.keys():
                yield
            else:
                with _notices_hidden():
                    yield
        finally:
            for name in _variables().keys() - before.keys():
                os.environ.pop(name, None)
            os.environ.update(before)


def _variables() -> dict[str, str]:
    return {k: v for k, v in os.environ.copy().items() if _VARIABLES.match(k)}


def _has_standard_error() -> bool:
    try:
        return os.get_inheritable(2)  # a file that merely got this number is not
    except OSError:
        return False


@contextmanager
def _notices_hidden() -> Iterator[None]:
    """Pass on all that is written to descriptor 2, but for TensorFlow's notices.

    TF_CPP_MIN_LOG_LEVEL misses the first notices, and would hide errors for good.
    """
    stderr, (source, sink) = os.dup(2), os.pipe()
    notices: list[bytes] = []

    def pass_on(destination: int) -> None:
        # This ends once no process that was started meanwhile holds the pipe.
        while text := os.read(source, 2**16):
            notices.extend(match[0] for match in _NOTICE.finditer(text))
            rest = _NOTICE.sub(b"", text)
            with suppress(OSError):
                while rest:
                    rest = rest[os.write(destination, rest) :]
        os.close(source)
        os.close(destination)

    relay = Thread(target=pass_on, args=[os.dup(2)], daemon=True)
    relay.start()
    try:
        try:
            os.dup2(sink, 2)
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            os.close(sink)
            relay.join(timeout=1)
    except Exception as error:
        error.add_note(b"".join(notices).decode(errors="replace"))
        raise


def _tensorflow_is_running() -> bool:
    """Return whether anyone has started it."""
    # Its public functions cannot tell without initialising the devices.
    module = sys.modules.get("tensorflow.python.eager.context")
    context = getattr(module, "_context", None)
    return _started.is_set() or getattr(context, "_initialized", False)


def _note_fork() -> None:
    """A child inherits TensorFlow's queues and locks, but not the threads on them."""
    global _forked_from_tensorflow
    _forked_from_tensorflow = _setting_up.locked() or _tensorflow_is_running()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
