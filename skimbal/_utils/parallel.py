"""Work on slices of rows, in threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from functools import cache
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

SLICE_VALUES = 2**19

Result = TypeVar("Result")

_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def row_slices(n_rows: int, width: int, least: int = 128) -> list[slice]:
    """Cut rows of `width` values into slices that stay in the processor's cache."""
    size = max(SLICE_VALUES // width, least)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def map_in_threads(
    function: Callable[[slice], Result], slices: Sequence[slice]
) -> Iterator[Result]:
    """Yield the result for each slice in order, on as many threads as OpenMP may use.

    Unlike BLAS's own threads, these also share the work around the matrix products.
    """
    # An executor refuses work once the main thread has ended, as it may in a server.
    if len(slices) == 1 or not threading.main_thread().is_alive():
        yield from map(function, slices)
        return
    openmp = _controller().select(user_api="openmp").info()
    n_threads = min([cpu_count(), *(library["num_threads"] for library in openmp)])
    with single_threaded_blas, ThreadPoolExecutor(n_threads) as pool:
        yield from pool.map(function, slices)


class _SingleThreadedBlas(ContextDecorator):
    """Limits BLAS to one thread, from the first caller's entry to the last one's exit.

    BLAS's idle threads spin, which can halve others' speed, and its rounding depends on
    their number. The limit is the whole process's, so with `threadpool_limits` alone,
    a fit that ended would change the results of one in another thread.
    """

    def __init__(self) -> None:
        self._lock, self._n_callers, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_callers:
                limit = _controller().limit(limits=1, user_api="blas")
                self._limit.enter_context(limit)
            self._n_callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_callers -= 1
            if not self._n_callers:
                self._limit.close()


single_threaded_blas = _SingleThreadedBlas()
