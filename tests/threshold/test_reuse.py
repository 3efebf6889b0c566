"""Many thresholds and goals for the price of one training."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

from skimbal import ThresholdTuner, tune_threshold

GOALS = [{"min_recall": 0.9}, {"costs": {"fp": 1, "fn": 9}}, {"scoring": "g_mean"}]


def cached_fits(folder):
    """Return the keys of the cached fits; a miss would add one."""
    return {path.parent.name for path in folder.rglob("output.pkl")}


def test_a_search_over_thresholds_trains_no_more_than_one_without(
    data, tmp_path, monkeypatch
):
    calls, fit = [], GaussianNB.fit
    monkeypatch.setattr(GaussianNB, "fit", lambda *args: calls.append(1) or fit(*args))
    grid = {
        "estimator__var_smoothing": [1e-9, 0.1, 1],
        "threshold": np.linspace(0.05, 0.6, 20),
    }
    tuner = ThresholdTuner(GaussianNB(), memory=str(tmp_path))
    GridSearchCV(tuner, grid, cv=2).fit(*data)
    assert len(calls) == 3 * 2 + 1


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_memory_serves_every_goal_in_any_process(data, tmp_path, form):
    # Wide enough that joblib hands X to its workers as a memory map.
    X, y = form(np.tile(data[0], 50)), data[1]
    tuner = ThresholdTuner(GaussianNB(), cv=2, memory=str(tmp_path))
    expected = tuner.fit(X, y).threshold_
    before = cached_fits(tmp_path)
    assert len(before) == 3

    assert clone(tuner).set_params(n_jobs=2).fit(X, y).threshold_ == expected
    for goal in [*GOALS, {"threshold": 0.2}, {"pos_label": 0}]:
        clone(tuner).set_params(n_jobs=2, **goal).fit(X, y)
    assert cached_fits(tmp_path) == before


def test_memory_is_shared_by_the_workers_of_a_search(data, tmp_path):
    tuner = ThresholdTuner(GaussianNB(), cv=2, memory=str(tmp_path))
    GridSearchCV(tuner, {"threshold": ["auto"]}, cv=2).fit(*data)
    before = cached_fits(tmp_path)
    GridSearchCV(tuner, {"threshold": [0.1, 0.3, "auto"]}, cv=2, n_jobs=2).fit(*data)
    assert cached_fits(tmp_path) == before


def test_a_fixed_threshold_is_one_fit_on_X_itself(data, spy, fits):
    X, y = data
    tuner = ThresholdTuner(spy, threshold=1.5).fit(X, y)
    assert [fit["X"] is X for fit in fits] == [True]
    assert_array_equal(tuner.predict(X), X[:, 0] >= 1.5)
    assert tuner.curve_ is tuner.best_score_ is tuner.fold_thresholds_ is None


def test_a_frozen_model_is_only_tuned(data, spy, fits):
    X, y = data
    weights = np.exp(X[:, 2])
    tuner = ThresholdTuner(FrozenEstimator(spy.fit(X, y))).fit(X, y, weights)
    rule = tune_threshold(y, X[:, 0], sample_weight=weights)
    assert len(fits) == 1
    assert (tuner.threshold_, tuner.best_score_) == (rule.threshold, rule.score)
    assert_equal(tuner.curve_, rule.curve)


@pytest.mark.parametrize("goal", GOALS)
def test_retune_equals_a_new_fit_and_trains_nothing(data, spy, fits, goal):
    tuner = ThresholdTuner(spy).fit(*data)
    threshold, scores = tuner.threshold_, tuner.curve_["score"].copy()
    retuned = tuner.retune(**goal)
    assert len(fits) == 6

    expected = ThresholdTuner(spy, **goal).fit(*data)
    assert retuned.threshold_ == expected.threshold_
    assert retuned.score(*data) == expected.score(*data)
    assert_equal(retuned.fold_thresholds_, expected.fold_thresholds_)
    assert (tuner.threshold_, tuner.scoring, tuner.costs) == (threshold, "auto", None)
    assert_array_equal(tuner.curve_["score"], scores)


def test_retune_on_new_rows_keeps_the_positive_class_and_can_guarantee(data, spy):
    X, y = data
    tuner = ThresholdTuner(spy).fit(X + 1, y)
    rows = np.argsort(-y)[:130]
    goal = {"min_recall": 0.8, "confidence": 0.9}
    retuned = tuner.retune(X[rows], y[rows], **goal)
    expected = tune_threshold(y[rows], X[rows, 0], pos_label=1, **goal)
    assert (retuned.pos_label_, retuned.threshold_) == (1, expected.threshold)


def test_retune_measures_a_fixed_threshold(data, spy):
    tuner = ThresholdTuner(spy).fit(*data).retune(threshold=1.0)
    assert tuner.best_score_ == pytest.approx(tuner.score(*data))


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {"cv": 3}, "retune changes only"),
        ({}, {"y": [0, 1]}, "both X and y"),
        ({}, {"scoring": "recall"}, "Flagging every row"),
        ({}, {"min_recall": 0.8, "confidence": 0.9}, "5 folds score 5 others"),
        ({"threshold": 0.5}, {"threshold": "auto"}, "holds no rows out"),
    ],
)
def test_retune_refuses_what_it_cannot_do(data, options, change, message):
    tuner = ThresholdTuner(LogisticRegression(), **options).fit(*data)
    with pytest.raises(ValueError, match=message):
        tuner.retune(**change)
