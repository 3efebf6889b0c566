import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skimbal import FisherDiscriminant, FocalMLPClassifier
from skimbal._core.threads import map_slices, single_threaded_blas


def blas_threads():
    return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    with threadpool_limits(3):
        if blas_threads() != {3}:
            pytest.skip("This BLAS has no threads to set.")
        yield


def test_slices_come_in_order_and_do_not_pile_up():
    started = []

    def square(block):
        started.append(block)
        return block**2

    with threadpool_limits(2):
        results = map_slices(square, range(50))
        first = next(results)
        time.sleep(0.05)
        assert len(started) <= 3
        assert [first, *results] == [block**2 for block in range(50)]


@pytest.mark.usefixtures("three_threads")
def test_the_limit_is_lifted_by_the_last_to_leave_whichever_thread_that_is():
    first, second = single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        assert other.submit(second.__enter__).result() == 3
        first.__exit__(None, None, None)
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {3}


@pytest.mark.usefixtures("three_threads")
def test_slices_leave_no_limit_when_they_fail_or_are_abandoned():
    with pytest.raises(ZeroDivisionError):
        list(map_slices(lambda i: 1 / i, range(9)))
    assert blas_threads() == {3}
    abandoned = map_slices(lambda _: blas_threads(), range(2))
    assert [next(abandoned), next(abandoned)] == [{1}, {1}]
    assert blas_threads() == {3}


@pytest.mark.usefixtures("three_threads")
def test_fits_and_predictions_in_threads_leave_no_limit():
    X = np.random.default_rng(0).random((40_000, 30), np.float32)
    y = np.arange(len(X)) % 9 == 0

    def work(seed):
        FisherDiscriminant().fit(X, y).predict(X)
        network = FocalMLPClassifier(max_epochs=1, random_state=seed)
        network.fit(X[:500], y[:500]).predict(X)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert blas_threads() == {3}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_under_the_limit_is_free_of_it(run_python):
    printed = run_python("""
        import os, warnings
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info, threadpool_limits
        from skimbal._core.threads import map_slices, single_threaded_blas

        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork among threads
        threadpool_limits(3)
        before, limit = threadpool_info(), single_threaded_blas()
        with ThreadPoolExecutor(1) as other:
            other.submit(limit.__enter__).result()
            if not os.fork():
                results = list(map_slices(abs, [1, -2]))
                print(results, threadpool_info() == before, flush=True)
                os._exit(0)
            os.wait()
    """)
    assert printed == "[1, 2] True\n"
