"""compare with a goal, against scikit-learn's own cross-validation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, get_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_val_score

from skimbal import FisherDiscriminant, ThresholdTuner, compare

values, y = make_classification(1500, 5, weights=[0.9], random_state=0)
X = pd.DataFrame(values, columns=list("abcde"))
X["amount"] = np.random.default_rng(0).lognormal(3, 1, len(y))
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
FISHER = {"Fisher": FisherDiscriminant()}


def money(model, X, y):
    flagged = model.predict(X)
    return -np.mean(4 * (flagged > y) + X["amount"] * (flagged < y))


@pytest.mark.parametrize(
    ("goal", "scorer"),
    [
        ({"scoring": "balanced_accuracy"}, get_scorer("balanced_accuracy")),
        ({"costs": {"fp": 4, "fn": "amount"}}, money),
        ({"scoring": money, "max_fpr": 0.05}, money),
        ({"min_recall": 0.7, "confidence": 0.8}, get_scorer("precision")),
    ],
    ids=["metric", "row costs", "scorer", "confidence"],
)
def test_the_objective_equals_cross_validation(goal, scorer):
    result, model = compare(X, y, FISHER, cv=FOLDS, **goal), FisherDiscriminant()
    peers = {"Fisher": model, "Fisher, tuned": ThresholdTuner(model, **goal)}
    for name, peer in peers.items():
        expected = cross_val_score(peer, X, y, cv=FOLDS, scoring=scorer)
        assert_allclose(result.scores[name]["objective"], expected)
    train, test = next(FOLDS.split(X, y))
    scores = peer.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])[:, 1]
    assert result.scores[name]["average_precision"][0] == pytest.approx(
        average_precision_score(y[test], scores)
    )


def test_the_cheapest_comes_first():
    models = {"Dummy": DummyClassifier()} | FISHER
    result = compare(X, y, models, costs={"fp": 1, "fn": 30})
    costs = [-row["objective"].mean() for row in result.scores.values()]
    assert costs == sorted(costs)
    assert f"{costs[0]:.3g}±" in str(result).splitlines()[2]


def test_limits_are_judged_on_the_test_rows_and_outrank_the_objective():
    eager = LogisticRegression(class_weight={0: 1, 1: 100})
    result = compare(X, y, {"Eager": eager}, cv=FOLDS, max_alert_rate=0.05)
    assert list(result.scores) == ["Eager, tuned", "Eager"]
    assert result.scores["Eager"]["objective"].min() > 0.9

    tuner = ThresholdTuner(eager, max_alert_rate=0.05)
    flagged = cross_val_predict(tuner, X, y, cv=FOLDS)
    limit = result.limits["Eager, tuned"]["max_alert_rate"]
    assert limit.rate == pytest.approx(flagged.mean())
    met = [flagged[test].mean() <= 0.05 for _, test in FOLDS.split(X, y)]
    assert_array_equal(limit.folds_met, met)
    verdicts = ["met" if flagged.mean() <= 0.05 else "just missed", "missed"]
    assert result.to_frame()["max_alert_rate"].tolist() == verdicts
    assert "missed (0/3 met)" in result._repr_html_()


def test_an_untuned_strategy_cannot_win_by_just_overspending():
    spent = cross_val_predict(FisherDiscriminant(), X, y, cv=FOLDS).mean()
    result = compare(X, y, FISHER, cv=FOLDS, max_alert_rate=spent - 0.008)
    assert result.limits["Fisher"]["max_alert_rate"].verdict == "just missed"
    tuned, plain = (row["objective"].mean() for row in result.scores.values())
    assert list(result.scores) == ["Fisher, tuned", "Fisher"]
    assert plain > tuned


def test_a_limit_out_of_reach_sinks_only_its_strategy():
    result = compare(X, y, {"Dummy": DummyClassifier()} | FISHER, min_precision=0.6)
    assert list(result.scores)[-2:] == ["Dummy", "Dummy, tuned"]
    assert "out of reach" in str(result).splitlines()[-1]
    assert np.isnan(result.scores["Dummy, tuned"]["recall"]).all()
    assert_allclose(result.scores["Dummy, tuned"]["roc_auc"], 0.5)
    own = {"Own": ThresholdTuner(DummyClassifier(), min_precision=0.6)}
    assert "out of reach for Own" in str(compare(X, y, own))


def test_several_classes_are_ranked_by_a_cost_matrix():
    three = y + (X["amount"] > 60)
    three[:30] = 2
    result = compare(X, three, FISHER, cv=FOLDS, costs=1 - np.eye(3), tune=False)
    accuracy = cross_val_score(FisherDiscriminant(), X, three, cv=FOLDS)
    assert_allclose(result.scores["Fisher"]["objective"], accuracy - 1)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"costs": {"fp": 1, "fn": "price"}}, "names the column 'price'"),
        ({"confidence": 0.9}, "needs a limit"),
        ({"min_recall": 0.999, "confidence": 0.99}, "needs at least"),
        ({"scoring": "recall"}, "Flagging every row"),
    ],
)
def test_a_goal_that_no_strategy_could_serve_is_an_error(goal, message):
    with pytest.raises(ValueError, match=message):
        compare(X, y, FISHER, **goal)
