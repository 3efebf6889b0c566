"""Large batches are scored in threads, wherever the caller runs."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from joblib import cpu_count
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from skimbal import FisherDiscriminant, FocalMLPClassifier
from skimbal._utils import parallel


def blas_threads():
    return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    with threadpool_limits(3):
        if blas_threads() != {3}:
            pytest.skip("This BLAS has no threads to set.")
        yield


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


@pytest.mark.usefixtures("three_threads")
def test_the_limit_lasts_until_the_last_of_two_overlapping_callers_leaves():
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(parallel.single_threaded_blas)
        second.enter_context(parallel.single_threaded_blas)
        first.close()
        assert blas_threads() == {1}
    assert blas_threads() == {3}


@pytest.mark.usefixtures("three_threads")
def test_a_failed_fit_leaves_no_limit():
    X = np.full((40_000, 30), np.nan)
    with pytest.raises(ValueError, match="NaN"):
        FisherDiscriminant().fit(X, np.arange(len(X)) % 2)
    assert blas_threads() == {3}


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
def test_threads_are_used_where_threadpoolctl_sees_no_blas(monkeypatch):
    nothing = ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(parallel, "_controller", lambda: nothing)
    both = threading.Barrier(2, timeout=30)  # which one thread alone cannot pass
    assert sorted(parallel.map_in_threads(lambda _: both.wait(), range(2))) == [0, 1]


def test_a_batch_is_scored_after_the_main_thread_has_ended(rare, run_python, tmp_path):
    model = FocalMLPClassifier(max_epochs=1).fit(*rare)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    printed = run_python("""
        import pathlib, pickle, threading
        import numpy as np

        model = pickle.loads(pathlib.Path("model.pkl").read_bytes())

        def serve():
            threading.main_thread().join()
            print(len(model.predict(np.zeros((100_000, 10)))))

        threading.Thread(target=serve).start()
    """)
    assert printed == "100000\n"
