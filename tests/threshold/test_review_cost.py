"""The cost of a true alert, in every call that takes costs, against sums by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.model_selection import StratifiedKFold

from skimbal import FisherDiscriminant, ThresholdTuner, compare, tune_threshold

REVIEW = {"fp": 15, "tp": 15, "fn": "amount"}
FORMS = [
    REVIEW,
    {"fp": "fee", "tp": "fee", "fn": "amount"},
    {"fp": 5, "tp": "fee", "fn": 40},
    {"fp": 15, "tp": 15, "fn": 60},
]


def payments(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"risk": rng.normal(size=n_rows)})
    X["amount"], X["fee"] = rng.lognormal(3, 1, n_rows), rng.uniform(5, 25, n_rows)
    posterior = expit(3 * X["risk"].to_numpy() - 4)
    return X, rng.random(n_rows) < posterior, posterior


X, y, _ = payments(4000, 0)
X_new, y_new, p_new = payments(10_000, 1)


def by_row(costs, X):
    return {k: X[c].to_numpy() if isinstance(c, str) else c for k, c in costs.items()}


def paid(costs, X, chance, flagged):
    """Return each row's cost, given its label or its chance of being positive."""
    c = by_row(costs, X)
    if_flagged = chance * c["tp"] + (1 - chance) * c["fp"]
    return np.where(flagged, if_flagged, chance * c["fn"])


@pytest.mark.parametrize("rare", ["fraud", "theft"])  # before and after "normal"
@pytest.mark.parametrize("costs", FORMS, ids=str)
def test_the_rule_is_nearly_ideal_and_reports_its_real_cost(costs, rare):
    labels, new_labels = (np.where(each, rare, "normal") for each in (y, y_new))
    tuner = ThresholdTuner(FisherDiscriminant(), costs=costs).fit(X, labels)
    flagged = tuner.predict(X_new) == rare
    savings = paid(costs, X_new, p_new, False) - paid(costs, X_new, p_new, True)
    assert savings[flagged].sum() > 0.97 * savings.clip(0).sum()

    real = paid(costs, X_new, y_new, flagged)
    assert tuner.score(X_new, new_labels) == pytest.approx(-real.mean())
    is_large = X_new["amount"].to_numpy() > 30
    text = tuner.summary(X_new, new_labels, by=np.where(is_large, "large", "small"))
    value, low, high = re.search(r"costs (\S+) \((\S+) to (\S+)\)", text).groups()
    assert float(low) < real.mean() < float(high)
    assert float(value) == pytest.approx(real.mean(), rel=0.005)
    segment = re.search(r"^large .*  (\S+) \(\S+ to \S+\)$", text, re.MULTILINE)[1]
    assert float(segment) == pytest.approx(real[is_large].mean(), rel=0.005)


def test_an_amount_below_its_review_is_never_flagged():
    tuner = ThresholdTuner(FisherDiscriminant(), costs=REVIEW).fit(X, y)
    sure = X_new.assign(risk=5.0)
    for each in (
        tuner,
        tuner.retune(max_alert_rate=0.5),
        tuner.retune(X_new, y_new),
        tuner.retune(sure, max_alert_rate=1.0),
    ):
        flagged = each.predict(sure)
        assert not flagged[sure["amount"] <= 15].any()
        assert flagged[sure["amount"] > 20].all()
    assert "times (its 'amount' less 15), less its chance" in tuner.summary()


@pytest.mark.parametrize("costs", FORMS, ids=str)
def test_logged_scores_take_it_as_a_number_or_an_array(costs):
    given, weights = by_row(costs, X), np.arange(len(y)) % 3 + 1
    arrays = {key: cost for key, cost in given.items() if np.ndim(cost)}
    rule = tune_threshold(y, X["risk"], costs=given, sample_weight=weights)

    def score(flagged):
        return -np.average(paid(costs, X, y, flagged), weights=weights)

    assert rule.score == pytest.approx(score(rule.predict(X["risk"], **arrays)))
    scores = rule.decision_function(X["risk"], **arrays) + rule.threshold
    thresholds = rule.curve["threshold"][1::200] - 1e-9
    assert_allclose(
        rule.curve["score"][1::200], [score(scores > t) for t in thresholds]
    )


def test_compare_counts_it():
    cv, model = StratifiedKFold(2), FisherDiscriminant()
    result = compare(X, y, {"Fisher": model}, costs=REVIEW, cv=cv)
    for (train, test), score in zip(
        cv.split(X, y), result.scores["Fisher"]["objective"], strict=True
    ):
        flagged = model.fit(X.iloc[train], y[train]).predict(X.iloc[test])
        real = paid(REVIEW, X.iloc[test], y[test], flagged)
        assert score == pytest.approx(-real.mean())


def test_it_is_zero_by_default():
    rules = [
        tune_threshold(y, X["risk"], costs={"fp": 15, "fn": X["amount"]} | more)
        for more in ({}, {"tp": 0})
    ]
    assert_array_equal(rules[0].curve["score"], rules[1].curve["score"])


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"fp": 1, "tp": 9, "fn": 5}, "more than the 5 of a miss"),
        ({"fp": "fee", "tp": 9, "fn": 5}, "more than the 5 of a miss"),
        ({"fp": 1, "tp": 5, "fn": 5}, "Flagging a single positive"),
        ({"fp": 1, "tp": "amount", "fn": "amount"}, "Flagging a single positive"),
        ({"fp": 1, "tp": -1, "fn": "amount"}, r"costs\['tp'\]"),
        ({"fp": 1, "tp": [1, 2], "fn": "amount"}, "Only tune_threshold takes an array"),
        ({"fp": 1, "tp": "review", "fn": 5}, "'review'"),
        ({"tp": 1, "fn": "amount"}, "'fp' and 'fn' and optionally 'tp'"),
        ({"fp": 1, "tn": 1, "fn": 5}, "'fp' and 'fn' and optionally 'tp'"),
    ],
)
def test_costs_without_meaning_are_refused_before_training(costs, message, spy, fits):
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(spy, costs=costs).fit(X, y)
    assert not fits
