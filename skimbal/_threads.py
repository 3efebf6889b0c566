"""Work on blocks of rows, and sharing the cores between BLAS and other threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

BLOCK_VALUES = 2**19

_lock, _limit, _n_holders, _n_threads = Lock(), ExitStack(), 0, 1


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


def map_blocks(function: Callable[[Any], Any], blocks: Sequence[Any]) -> Iterator[Any]:
    """Yield the result for each block in order, from as many threads as BLAS may use.

    Unlike BLAS's own threads, these also share the work around the matrix products.
    """
    if len(blocks) == 1:
        yield function(blocks[0])
        return
    with single_threaded_blas() as n_threads, ThreadPoolExecutor(n_threads) as pool:
        # `pool.map` would run ahead of a slow consumer, and its results pile up.
        pending: deque[Future[Any]] = deque()
        for block in blocks:
            pending.append(pool.submit(function, block))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def row_blocks(n_rows: int, width: int, least: int = 128) -> list[slice]:
    """Cut rows of `width` values into blocks that stay in the processor's cache."""
    size = max(BLOCK_VALUES // width, least)
    return [slice(start, start + size) for start in range(0, n_rows, size)]
