"""Limits on the tuning rows, and guarantees on new ones."""

import re

import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn.metrics import make_scorer, recall_score

from skimbal import FisherDiscriminant, ThresholdTuner, tune_threshold

LIMITS = {
    "min_precision": 0.6,
    "min_recall": 0.9,
    "max_fpr": 0.05,
    "max_alert_rate": 0.1,
}


def holds(name, rate):
    return rate >= LIMITS[name] if name.startswith("min") else rate <= LIMITS[name]


def rates(tp, fp, prevalence):
    """Name the rates of rules whose hits and false alarms are these shares of rows."""
    values = tp / (tp + fp), tp / prevalence, fp / (1 - prevalence), tp + fp
    return dict(zip(LIMITS, values, strict=True))


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_gives_the_best_rule_that_meets_it(data, name):
    X, y = data
    scores = X[:, 0].round(1)
    rule = tune_threshold(y, scores, **{name: LIMITS[name]})

    flagged = scores >= np.append(np.unique(scores), rule.threshold)[:, None]
    every = rates(flagged @ y / len(y), flagged @ (1 - y) / len(y), y.mean())
    objective = every["min_precision" if name == "min_recall" else "min_recall"]
    allowed = holds(name, every[name])
    assert allowed[-1]
    assert rule.score == pytest.approx(objective[-1])
    assert rule.score == pytest.approx(objective[allowed].max())


def test_a_slack_limit_changes_nothing(data):
    X, y = data
    rule = tune_threshold(y, X[:, 0], scoring="f1", max_fpr=0.9)
    assert rule.threshold == tune_threshold(y, X[:, 0]).threshold


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_the_best_attainable_limits_are_attainable(data, confidence):
    X, y = data
    goal = {"min_precision": 0.8, "min_recall": 0.9, "confidence": confidence}
    with pytest.raises(ValueError, match="best attainable") as error:
        tune_threshold(y, X[:, 0], **goal)
    advice = re.findall(r"(min_\w+)=(0\.\d+)", str(error.value).split("attainable")[1])
    assert advice
    for name, value in advice:
        tune_threshold(y, X[:, 0], **goal | {name: float(value)})
        with pytest.raises(ValueError, match="No threshold meets"):
            tune_threshold(y, X[:, 0], **goal | {name: float(value) + 0.001})


def test_flagging_nothing_does_not_meet_a_limit():
    with pytest.raises(ValueError, match=r"attainable is max_alert_rate=0\.5"):
        tune_threshold([0, 0, 0, 1], [0, 0, 1, 1], max_alert_rate=0.1)


@pytest.mark.parametrize("names", [*zip(LIMITS), ("min_recall", "max_fpr")], ids=str)
def test_confidence_holds_without_being_needlessly_strict(names):
    rng, thresholds = np.random.default_rng(0), []
    gap = 2.0 if len(names) == 1 else 3.8
    goal = {name: LIMITS[name] for name in names}
    for _ in range(600):
        y = rng.random(3000) < 0.1
        rule = tune_threshold(y, rng.normal(gap * y), confidence=0.9, **goal)
        thresholds.append(rule.threshold)
    true = rates(0.1 * norm.sf(thresholds, gap), 0.9 * norm.sf(thresholds), 0.1)
    coverage = np.all([holds(name, true[name]) for name in names], axis=0).mean()
    assert 0.9 <= coverage <= 0.98


def test_a_recall_guarantee_allows_five_misses_in_a_hundred():
    y, scores = np.tile([0, 1], 100), np.arange(200)
    rule = tune_threshold(y, scores, min_recall=0.9, confidence=0.9)
    assert np.sum(scores[y == 1] < rule.threshold) == 5


@pytest.mark.parametrize("name", ["min_recall", "min_precision"])
def test_a_guarantee_of_ninety_percent_needs_22_positives(name):
    scores, goal = -np.arange(100), {name: 0.9, "confidence": 0.9}
    assert tune_threshold(scores > -22, scores, **goal).score == 1
    with pytest.raises(ValueError, match=r"at least 22 held-out positives.* are 21"):
        tune_threshold(scores > -21, scores, **goal)


def test_a_guarantee_is_about_the_model_that_is_returned(data, spy, fits):
    X, y = data
    tuner = ThresholdTuner(spy, min_recall=0.8, confidence=0.9).fit(X, y)
    (fit,) = fits
    held_out = ~np.isin(X[:, 0], fit["X"][:, 0])
    rule = tune_threshold(y[held_out], X[held_out, 0], min_recall=0.8, confidence=0.9)
    assert tuner.threshold_ == rule.threshold


@pytest.mark.parametrize(
    ("goal", "found"),
    [
        ({"min_recall": 0.01}, 100),
        ({"min_recall": 0.5}, 100),
        ({"min_recall": 0.5, "confidence": 0.9}, 100),
        ({"min_recall": 0.5, "max_alert_rate": 0.08}, 80),
    ],
)
def test_positives_that_cost_no_false_alarm_are_taken(goal, found):
    scores = np.arange(1000)
    rule = tune_threshold(scores >= 900, scores, **goal)
    assert (np.sum(scores >= rule.threshold), rule.score) == (found, 1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("goal", "n_flagged"),
    [
        ({"max_alert_rate": 0.3}, 300),
        ({"max_fpr": 0.2}, 100 + 180),
        ({"max_fpr": 0.1, "max_alert_rate": 0.3}, 100 + 90),
        ({"max_alert_rate": 0.3, "confidence": 0.9}, binom.ppf(0.1, 1000, 0.3) - 1),
        ({"max_fpr": 0.2, "confidence": 0.9}, 100 + binom.ppf(0.1, 900, 0.2) - 1),
        ({"max_alert_rate": 0.3, "scoring": "recall"}, 300),
        ({"max_alert_rate": 0.3, "costs": {"fp": 0, "fn": 1}}, 300),
        ({"max_alert_rate": 0.3, "min_precision": 0.5}, 200),
        ({"max_alert_rate": 0.3, "scoring": "f1"}, 100),
        ({"max_alert_rate": 0.3, "costs": {"fp": 1, "fn": 50}}, 100),
        ({"max_alert_rate": 0.3, "min_recall": 0.5}, 100),
        ({"min_precision": 0.5}, 100),
    ],
    ids=str,
)
def test_a_budget_is_spent_unless_the_goal_says_to_stop(goal, n_flagged, sign):
    scores = np.arange(1000)
    rule = tune_threshold(sign * (scores >= 900), scores, pos_label=sign, **goal)
    assert np.sum(scores >= rule.threshold) == n_flagged


@pytest.mark.parametrize("scoring", ["auto", make_scorer(recall_score)])
def test_a_budget_is_spent_by_the_tuner_and_by_each_fold(spy, scoring):
    X = np.random.default_rng(0).random((2000, 1))
    tuner = ThresholdTuner(spy, scoring=scoring, max_alert_rate=0.3)
    tuner.fit(X, X[:, 0] > 0.95)
    assert tuner.predict(X).mean() == pytest.approx(0.3, abs=0.001)
    assert tuner.fold_thresholds_ == pytest.approx([0.7] * 5, abs=0.06)
    smaller = tuner.retune(max_alert_rate=0.2)
    assert smaller.predict(X).mean() == pytest.approx(0.2, abs=0.001)
    assert tuner.retune(X / 2, X[:, 0] > 0.95).predict(X / 2).mean() == 0.3


@pytest.mark.parametrize("name", ["max_fpr", "max_alert_rate"])
def test_a_spent_budget_holds_on_average_and_with_confidence(name):
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(400):
        y = rng.random(1000) < 0.02
        scores, goal = rng.normal(4.0 * y), {name: LIMITS[name]}
        rules = (tune_threshold(y, scores, confidence=c, **goal) for c in (None, 0.9))
        thresholds.append([rule.threshold for rule in rules])
    true = rates(0.02 * norm.sf(thresholds, 4), 0.98 * norm.sf(thresholds), 0.02)
    plain, sure = true[name].T
    assert plain.mean() == pytest.approx(LIMITS[name], abs=0.001)
    assert 0.89 <= holds(name, sure).mean() <= 0.96


def test_the_advice_for_a_limit_among_several_classes_keeps_it():
    rng = np.random.default_rng(0)
    y, y_new = rng.choice(3, (2, 10_000), p=[0.85, 0.1, 0.05])
    X, X_new = rng.normal(np.eye(3)[[y, y_new]])
    tuner = ThresholdTuner(FisherDiscriminant(), min_recall=0.95)
    with pytest.raises(ValueError, match="fit one tuner on y == label"):
        tuner.fit(X, y)
    alerts = tuner.fit(X, y == 2).predict(X_new)
    assert recall_score(y_new == 2, alerts) == pytest.approx(0.95, abs=0.03)
