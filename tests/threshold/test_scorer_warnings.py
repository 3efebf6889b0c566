"""Tuning silences its own scorer, and leaves other threads and the filters alone."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import make_scorer, precision_score

from skimbal import tune_threshold

y, SCORES = np.array([0, 0, 1, 0, 1]), np.arange(5.0)


def tune(scorer):
    return tune_threshold(y, SCORES, scoring=scorer, min_recall=0.5)


@contextmanager
def paused_in_a_scorer():
    """Hold a thread in a scorer that will warn. Yield a function that ends it."""
    entered, released = Event(), Event()

    def scorer(model, X, y):
        entered.set()
        assert released.wait(30)
        warnings.warn("the scorer's", UndefinedMetricWarning, stacklevel=1)
        return np.mean(model.predict(X) == y)

    def finish():
        released.set()
        job.result()

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(tune, scorer)
        assert entered.wait(30)
        try:
            yield finish
        finally:
            finish()


def test_overlapping_threads_leave_the_filters_as_they_were():
    before = list(warnings.filters)
    with paused_in_a_scorer() as finish_first, paused_in_a_scorer():
        finish_first()
    assert warnings.filters == before


def test_another_threads_warning_arrives_and_its_filter_stays():
    with warnings.catch_warnings(record=True, action="always") as caught:
        with paused_in_a_scorer():
            warnings.warn("mine", UndefinedMetricWarning, stacklevel=1)
            warnings.simplefilter("ignore", BytesWarning)
        assert warnings.filters[0][2] is BytesWarning
    assert [str(each.message) for each in caught] == ["mine"]


def test_only_undefined_metrics_are_silenced():
    def scorer(model, X, y):
        warnings.warn("of the user's own", stacklevel=1)
        return make_scorer(precision_score)(model, X, y)

    with pytest.warns(UserWarning, match="of the user's own") as caught:
        tune(scorer)
    assert {each.category for each in caught} == {UserWarning}
