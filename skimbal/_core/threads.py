"""Work on slices of rows, and sharing the cores between BLAS and other threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

SLICE_VALUES = 2**19

Result = TypeVar("Result")

_lock = Lock()
_limit = ExitStack()  # lifts the limit on BLAS when it is closed
_n_holders = 0  # callers inside `single_threaded_blas`
_n_threads = 1  # those that BLAS had before the first of them


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Limit BLAS to one thread, until the last of any concurrent callers is done.

    Its idle threads spin for a while after each call, which can halve others' speed.
    Yields the number of threads that it had.
    """
    global _n_holders, _n_threads
    with _lock:
        if not _n_holders:
            _n_threads = max((b["num_threads"] for b in _blas().info()), default=1)
            _limit.enter_context(_blas().limit(limits=1))
        _n_holders += 1
    try:
        yield _n_threads
    finally:
        with _lock:
            _n_holders -= 1
            if not _n_holders:
                _limit.close()


def map_slices(
    function: Callable[[slice], Result], slices: Sequence[slice]
) -> Iterator[Result]:
    """Yield the result for each slice in order, from as many threads as BLAS may use.

    Unlike BLAS's own threads, these also share the work around the matrix products.
    """
    if len(slices) == 1:
        yield function(slices[0])
        return
    with single_threaded_blas() as n_threads, ThreadPoolExecutor(n_threads) as pool:
        # `pool.map` would run ahead of a slow consumer, and its results pile up.
        pending: deque[Future[Result]] = deque()
        for rows in slices:
            pending.append(pool.submit(function, rows))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def row_slices(n_rows: int, width: int, least: int = 128) -> list[slice]:
    """Cut rows of `width` values into slices that stay in the processor's cache."""
    size = max(SLICE_VALUES // width, least)
    return [slice(start, start + size) for start in range(0, n_rows, size)]
