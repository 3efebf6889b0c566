"""skimbal leaves the user's process as it found it, and works in an unusual one."""

import io
import os
import sys
from textwrap import dedent

import pytest

from skimbal import FisherDiscriminant, compare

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


def test_a_progress_bar_shows_in_a_stream_that_is_no_file(rare, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    compare(*rare, {"Fisher": FisherDiscriminant()}, tune=False, cv=2, verbose=True)
    assert "Folds" in sys.stderr.getvalue()


def test_a_fit_is_silent_and_keeps_the_users_settings(run):
    printed = run("""
        os.environ["OMP_NUM_THREADS"] = "1"
        for name in "TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS":
            os.environ.pop(name, None)  # the test process may have set them
        import skimbal.keras, skimbal.scikeras, tensorflow as tf
        tf.config.threading.set_intra_op_parallelism_threads(3)
        fit().to_keras()
        assert tf.config.threading.get_intra_op_parallelism_threads() == 3
        assert threading.active_count() == 1
        multiprocessing.set_start_method("spawn")
    """)
    assert printed == []


def test_training_leaves_keras_for_later(run_python):
    printed = run_python("""
        import sys
        from skimbal import FocalMLPClassifier

        FocalMLPClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        print("keras" in sys.modules)
        from tensorflow.keras.optimizers import Adam
        print(Adam().name)
    """)
    assert printed.split() == ["False", "adam"]
