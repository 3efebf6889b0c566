"""Limits on the tuning rows, and guarantees on new ones."""

import re

import numpy as np
import pytest
from scipy.stats import norm

from skimbal import ThresholdTuner, tune_threshold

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
