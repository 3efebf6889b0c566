"""Work on slices of rows, and sharing the cores between BLAS and other threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

SLICE_VALUES = 2**19

Result = TypeVar("Result")

_lock = Lock()
_holders: set[object] = set()  # one for each caller inside `single_threaded_blas`
_shared: dict[LibController, int] = {}  # the counts to put back when the last leaves
_n_threads = 1  # those that BLAS had before the first of them


@cache
def _blas() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Limit BLAS to one thread, until the last of any concurrent callers is done.

    Its idle threads spin for a while after each call, which can halve others' speed.
    Yields the number of threads that it had.
    """
    global _n_threads
    holder = object()
    own: dict[LibController, int] = {}
    try:
        with _lock:
            counts = {library: library.num_threads or 1 for library in _blas()}
            if not _holders:
                _n_threads = max(counts.values(), default=1)
            _holders.add(holder)
            for library, count in counts.items():
                if count > 1:
                    (own if _is_per_thread(library) else _shared)[library] = count
                    _set_threads(library, 1)
        yield _n_threads
    finally:
        with _lock:
            _holders.discard(holder)
            _put_back(own)
            if not _holders:
                _put_back(_shared)


def _is_per_thread(library: LibController) -> bool:
    layer = getattr(library, "threading_layer", None)
    return library.internal_api == "mkl" or layer == "openmp"


def _set_threads(library: LibController, count: int) -> None:
    # threadpoolctl 3.8 heeds only the thread that set OpenBLAS's limit, until told
    # otherwise, and the last caller to leave is seldom the first that came.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


def _put_back(counts: dict[LibController, int]) -> None:
    while counts:
        _set_threads(*counts.popitem())


def _lift_limit_in_child() -> None:
    """The threads that held the limit do not exist here, so would never lift it."""
    _lock.release()
    _holders.clear()
    _put_back(_shared)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lift_limit_in_child,
    )


def map_slices(
    function: Callable[[slice], Result], slices: Sequence[slice]
) -> Iterator[Result]:
    """Yield the result for each slice in order, from as many threads as BLAS may use.

    Unlike BLAS's own threads, these also share the work around the matrix products.
    """
    if len(slices) == 1:
        yield function(slices[0])
        return
    # Each call holds the limit, so a consumer that stops half-way leaves none behind.
    with single_threaded_blas() as n_threads:
        function = single_threaded_blas()(function)
    with ThreadPoolExecutor(n_threads) as pool:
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
