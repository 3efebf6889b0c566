"""skimbal leaves the user's process as it found it, and works in an unusual one."""

import io
import os
import subprocess
import sys
from textwrap import dedent

import pytest

from skimbal import FisherDiscriminant, FocalMLPClassifier, compare
from skimbal._core.process import leaving_no_trace

START = """
import multiprocessing, os, sys, threading, warnings
import numpy as np
from skimbal import FocalMLPClassifier

X, y = np.random.default_rng(0).random((60, 4)), np.arange(60) % 2

def fit(**options):
    return FocalMLPClassifier(max_epochs=1, random_state=0, **options).fit(X, y)

def in_child(work):
    def report():
        try:
            work()
            print("worked")
        except RuntimeError as error:
            print("refused" if "spawn" in str(error) else error)

    warnings.simplefilter("ignore", DeprecationWarning)  # of a fork among threads
    child = multiprocessing.get_context("fork").Process(target=report)
    child.start()
    child.join(120)
    child.kill()
"""

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def run(run_python):
    return lambda program: run_python(START + dedent(program)).split()


@needs_fork
def test_a_forked_child_fits_until_the_parent_has_and_always_predicts(run):
    printed = run("""
        import skimbal.keras
        from skimbal.scikeras import KerasClassifier
        in_child(fit)
        model = fit()
        in_child(lambda: model.predict(np.tile(X, (2000, 1))))
        in_child(fit)
        in_child(model.to_keras)
        in_child(lambda: KerasClassifier().fit(X, y))
        fit()
    """)
    assert printed == ["worked"] * 2 + ["refused"] * 3


@needs_fork
def test_a_forked_child_knows_whether_the_user_ran_tensorflow(run):
    printed = run("""
        import tensorflow as tf
        in_child(fit)
        tf.constant(0.0) + 1
        in_child(fit)
    """)
    assert [w for w in printed if w in ("worked", "refused")] == ["worked", "refused"]


def test_importing_starts_nothing_and_a_fit_keeps_every_setting(run):
    printed = run("""
        os.environ["OMP_NUM_THREADS"] = "1"
        for name in "TF2_BEHAVIOR", "TPU_ML_PLATFORM", "HDF5_PLUGIN_PATH":
            os.environ.pop(name, None)  # the test process may have set them
        before = dict(os.environ)
        import skimbal.keras, skimbal.scikeras, tensorflow as tf
        assert os.environ == before
        tf.config.threading.set_intra_op_parallelism_threads(3)
        fit().to_keras()
        assert os.environ == before
        assert tf.config.threading.get_intra_op_parallelism_threads() == 3
        assert threading.active_count() == 1
        multiprocessing.set_start_method("spawn")
    """)
    assert printed == []


def test_a_fit_needs_no_console(run, tmp_path):
    run("""
        for descriptor in 0, 1, 2:
            os.close(descriptor)
        sys.stdout = sys.stderr = None
        fit(verbose=True)
        with open("done", "w"):
            pass
    """)
    assert (tmp_path / "done").exists()


@pytest.mark.parametrize("kind", ["missing", "closed"])
def test_progress_bars_need_no_console(kind, rare, monkeypatch, tmp_path):
    with (tmp_path / "log").open("w") as closed:
        pass
    monkeypatch.setattr(sys, "stderr", closed if kind == "closed" else None)
    models = {"network": FocalMLPClassifier(max_epochs=1, verbose=True)}
    compare(*rare, models, tune=False, cv=2, verbose=True)


def test_a_progress_bar_shows_in_a_stream_that_is_no_file(rare, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    compare(*rare, {"Fisher": FisherDiscriminant()}, tune=False, cv=2, verbose=True)
    assert "Folds" in sys.stderr.getvalue()


def test_another_threads_lines_all_arrive_during_the_first_fit(run):
    *lines, count = run("""
        done, sent = threading.Event(), []
        def log():
            while not done.wait(0.01):
                sent.append(os.write(2, b"alive\\n"))
        thread = threading.Thread(target=log)
        thread.start()
        fit()
        done.set()
        thread.join()
        print(len(sent))
    """)
    assert lines == ["alive"] * int(count)


def test_only_tensorflows_notices_and_variables_are_taken_away(capfd, monkeypatch):
    monkeypatch.delenv("TF_EXAMPLE", raising=False)
    with leaving_no_trace():
        os.write(2, b"I0000 00:00:1700000000.116660   23150 port.cc:153] oneDNN\n")
        os.write(2, b"2025-01-02 05:29:45.123456: E xla/cuda.cc:51] no device\n")
        subprocess.run([sys.executable, "-c", "import os; os.write(2, b'child')"])
        os.environ["TF_EXAMPLE"] = "1"
        monkeypatch.setenv("USERS_OWN", "1")
    assert capfd.readouterr().err == "child"
    assert "TF_EXAMPLE" not in os.environ
    assert "USERS_OWN" in os.environ
