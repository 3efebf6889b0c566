"""A progress bar that needs no console, and leaves nothing behind."""

import os
import sys
from io import UnsupportedOperation
from typing import TextIO

from tqdm.auto import tqdm
from tqdm.std import TqdmDefaultWriteLock


class ProgressBar(tqdm):
    """A `tqdm` that stays hidden if there is nowhere to show it."""

    monitor_interval = 0  # the monitor is a thread that outlives the bar

    def __init__(self, *args: object, disable: bool, **options: object) -> None:
        super().__init__(*args, disable=disable or not is_open(sys.stderr), **options)


# The whole lock is a multiprocessing one, and making it fixes the start method.
ProgressBar.set_lock(TqdmDefaultWriteLock.th_lock)


def is_open(stream: TextIO | None) -> bool:
    """Return whether a standard stream can be written to, as in a service it cannot."""
    if stream is None:
        return False
    try:
        os.fstat(stream.fileno())
    except (AttributeError, UnsupportedOperation):  # it is no file, as in a notebook
        return True
    except (OSError, ValueError):
        return False
    return True
