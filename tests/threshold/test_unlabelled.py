"""Resetting an alert budget on rows that have no labels."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from skimbal import ThresholdTuner

TODAY = np.random.default_rng(1).normal(1, 1, (500, 3))


@pytest.fixture
def tuner(spy, data):
    return ThresholdTuner(spy, max_alert_rate=0.1).fit(*data)


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("weights", [None, np.arange(500) % 4 / 3])
@pytest.mark.parametrize("budget", [0.07, 0.29, 1.0])
def test_it_flags_the_most_that_the_budget_allows(tuner, decimals, weights, budget):
    X = TODAY.round(decimals)
    reset = tuner.retune(X, sample_weight=weights, max_alert_rate=budget)
    rates = np.array([np.average(X[:, 0] >= t, weights=weights) for t in X[:, 0]])
    rate = np.average(reset.predict(X), weights=weights)
    assert rate == pytest.approx(rates[rates <= budget].max())
    reported = re.search(r"of them \((.*)%\)", reset.summary())[1]
    assert float(reported) == pytest.approx(100 * rate, abs=0.05)


def test_it_claims_nothing_unmeasured_and_trains_nothing(tuner, fits):
    before = tuner.threshold_, len(fits)
    reset = tuner.retune(TODAY)
    assert reset.predict(TODAY).sum() == 50 < tuner.predict(TODAY).sum()
    assert (reset.best_score_, reset.curve_, reset.fold_thresholds_) == (None,) * 3
    assert (tuner.threshold_, len(fits)) == before


def test_a_tie_that_exceeds_the_budget_is_not_flagged(tuner):
    with pytest.warns(UserWarning, match="flags none of these 500 rows"):
        reset = tuner.retune(TODAY.clip(max=1))
    assert not reset.predict(TODAY.clip(max=1)).any()


def test_margins_part_saturated_probabilities(data):
    X, y = data
    tuner = ThresholdTuner(GaussianNB(), pos_label="a").fit(X, np.where(y, "a", "b"))
    reset = tuner.retune(TODAY + 30, max_alert_rate=0.1)
    assert reset.response_method_ == "predict_log_proba"
    assert np.sum(reset.predict(TODAY + 30) == "a") == 50


def test_confidence_stops_at_the_order_statistic(tuner):
    most = np.flatnonzero(binom.cdf(np.arange(500), 500, 0.1) <= 0.05).max()
    for X in TODAY, TODAY.repeat(3, axis=0):
        assert tuner.retune(X, confidence=0.95).predict(TODAY).sum() == most
    with pytest.raises(ValueError, match="needs at least 29"):
        tuner.retune(TODAY[:20], confidence=0.95)
    visits, who = TODAY.repeat(2, axis=0), np.arange(1000) // 2
    visits[:, 2] += np.arange(1000) * 1e-9
    assert (
        tuner.retune(visits, groups=who, confidence=0.95).predict(TODAY).sum() == most
    )


def test_a_later_retune_keeps_to_the_unlabelled_rows(data):
    tuner = ThresholdTuner(LogisticRegression(), max_alert_rate=0.1).fit(*data)
    reset = pickle.loads(pickle.dumps(tuner.retune(TODAY)))
    assert reset.retune().threshold_ == reset.threshold_
    assert reset.retune(max_alert_rate=0.2).predict(TODAY).sum() == 100
    with pytest.raises(ValueError, match="last tuned on rows without labels"):
        reset.retune(min_recall=0.5)
    assert reset.retune(threshold=0.3, max_alert_rate=None).threshold_ == 0.3
    labelled = data[0] + 0.1, data[1]
    assert reset.retune(*labelled).best_score_ == tuner.retune(*labelled).best_score_


def test_costs_by_row_rank_by_saving_and_stop_at_zero(tuner, data):
    X, today = (
        pd.DataFrame({"x": rows[:, 0], "amount": np.exp(rows[:, 2] + 2)})
        for rows in (data[0], TODAY)
    )
    costs = {"fp": 4, "fn": "amount"}
    by_row = tuner.fit(X.assign(amount=X["amount"] + 1), data[1]).retune(
        X, data[1], costs=costs, max_alert_rate=None
    )
    savings = by_row.decision_function(today)
    for start in by_row, tuner:
        reset = start.retune(today, costs=costs, max_alert_rate=0.1)
        assert_array_equal(reset.predict(today), savings >= np.sort(savings)[-50])
        assert_array_equal(reset.retune(max_alert_rate=0.9).predict(today), savings > 0)
    fixed = tuner.set_params(threshold=0.5, max_alert_rate=None).fit(X, data[1])
    with pytest.raises(ValueError, match="need labels to calibrate"):
        fixed.retune(today, threshold="auto", costs=costs, max_alert_rate=0.1)
    reset = fixed.retune(today, threshold="auto", max_alert_rate=0.1)
    assert reset.predict(today).sum() == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_alert_rate": None}, "can only reset max_alert_rate"),
        ({"min_recall": 0.5}, "min_recall=0.5 needs labels. Pass min_recall=None"),
        ({"max_fpr": 0.5}, "max_fpr=0.5 needs labels"),
        ({"scoring": "f1"}, "scoring='f1' needs labels"),
        ({"costs": {"fp": 1, "fn": 5}}, "needs labels. Pass costs=None"),
    ],
)
def test_goals_that_need_labels_say_so(tuner, options, message):
    with pytest.raises(ValueError, match=message):
        tuner.retune(TODAY, **options)
