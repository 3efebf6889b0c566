"""Which threshold is chosen, and how well it does on new rows."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score, fbeta_score, make_scorer, precision_score

from skimbal import ThresholdTuner, tune_threshold


def test_separate_classes_are_cut_midway():
    rule = tune_threshold([0, 0, 0, 0, 1, 1], [0.0, 1.0, 2.0, 3.0, 7.0, 8.0])
    assert (rule.threshold, rule.score) == (5.0, 1.0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_told_apart(dtype):
    scores = np.array([1, 1, 1, np.nextafter(dtype(1), dtype(2))], dtype)
    rule = tune_threshold([0, 0, 0, 1], scores)
    assert_array_equal(scores >= rule.threshold, [0, 0, 0, 1])


def test_an_outlier_or_a_change_of_units_changes_no_alert(data):
    X, y = data
    scores = X[:, 0]
    expected = scores >= tune_threshold(y, scores).threshold
    for changed in [np.where(scores == scores.max(), 1e5, scores), np.exp(9 * scores)]:
        assert_array_equal(changed >= tune_threshold(y, changed).threshold, expected)


def test_weights_act_as_repeated_rows_at_any_scale(data):
    X, y = data
    weights = np.random.default_rng(0).integers(4, size=len(y))
    expected = tune_threshold(y.repeat(weights), X[:, 0].repeat(weights))
    for scale in [1, 1e-6]:
        rule = tune_threshold(y, X[:, 0], sample_weight=scale * weights)
        assert rule.threshold == expected.threshold
        assert rule.score == pytest.approx(expected.score)


def test_nothing_is_flagged_when_no_alert_pays():
    rule = tune_threshold([0] * 9 + [1], np.full(10, 0.5), costs={"fp": 1, "fn": 2})
    assert rule.threshold > 0.5
    assert rule.score == pytest.approx(-0.2)


def test_smoothing_beats_the_highest_point_on_new_rows():
    def true_f1(threshold):
        tp, fp = 0.1 * norm.sf(threshold - 1.5), 0.9 * norm.sf(threshold)
        return 2 * tp / (0.1 + tp + fp)

    rng, chosen, highest = np.random.default_rng(0), [], []
    for _ in range(300):
        y = rng.random(500) < 0.1
        rule = tune_threshold(y, rng.normal(1.5 * y))
        chosen.append(rule.threshold)
        highest.append(rule.curve["threshold"][rule.curve["score"].argmax()])
    best = true_f1(np.linspace(0, 3, 301)).max()
    regrets = best - true_f1(np.array([chosen, highest])).mean(axis=1)
    assert regrets[0] < 0.75 * regrets[1]


@pytest.mark.parametrize("levels", [3, 12, None])
def test_with_many_rows_costs_find_the_bayes_rule(levels):
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 6, 200_000)
    risk = risk if levels is None else np.ceil(risk * levels) / (levels + 1)
    rule = tune_threshold(
        rng.random(len(risk)) < risk, risk, costs={"fp": 1, "fn": 2.5}
    )
    cost = np.where(risk >= rule.threshold, 1 - risk, 2.5 * risk).mean()
    assert cost == pytest.approx(np.minimum(1 - risk, 2.5 * risk).mean(), rel=1e-3)


class ArbitraryUnits(ClassifierMixin, BaseEstimator):
    """Ranks by the first feature, on a scale that differs from fit to fit."""

    def fit(self, X, y):
        self.classes_, self.scale_ = np.unique(y), 1 + abs(X[:, 2].sum())
        return self

    def decision_function(self, X):
        return self.scale_ * (X[:, 0] + self.scale_)


def test_folds_are_pooled_in_the_final_models_units(data):
    X, y = data
    tuner = ThresholdTuner(ArbitraryUnits()).fit(X, y)
    rule = tune_threshold(y, tuner.estimator_.decision_function(X))
    assert tuner.threshold_ == pytest.approx(rule.threshold)
    assert_allclose(tuner.fold_thresholds_, rule.threshold, rtol=0.2)


def test_a_model_that_memorises_its_rows_keeps_its_held_out_rates():
    X, y = make_classification(12_000, 6, weights=[0.9], flip_y=0.1, random_state=0)
    forest = RandomForestClassifier(30, random_state=0)
    tuner = ThresholdTuner(forest, max_alert_rate=0.2).fit(X[:1500], y[:1500])
    assert tuner.predict(X[1500:]).mean() == pytest.approx(0.2, abs=0.04)


def test_a_scorer_agrees_with_its_named_metric_in_a_bounded_number_of_calls():
    rng, calls = np.random.default_rng(0), []
    y = rng.random(20_000) < 0.05
    scores = rng.normal(2.0 * y)

    def f1(y_true, y_pred):
        calls.append(1)
        return 2 * (y_true & y_pred).sum() / (y_true.sum() + y_pred.sum())

    rule = tune_threshold(y, scores, scoring=make_scorer(f1))
    assert len(calls) < 110
    assert rule.score == pytest.approx(f1_score(y, scores >= rule.threshold))
    assert rule.score == pytest.approx(tune_threshold(y, scores).score, abs=0.003)


def test_a_scorer_gets_the_users_labels_and_weights(data):
    X, y = data
    labels, weights = np.where(y, "fraud", "normal"), np.exp(X[:, 2])
    scorer = make_scorer(fbeta_score, beta=2, pos_label="fraud")
    rule = tune_threshold(labels, X[:, 0], scoring=scorer, sample_weight=weights)
    expected = fbeta_score(y, X[:, 0] >= rule.threshold, beta=2, sample_weight=weights)
    assert rule.score == pytest.approx(expected)


def test_a_scorer_may_rule_thresholds_out(data):
    def recall_if_precise(y_true, y_pred):
        hits = y_true @ y_pred
        return hits / y_true.sum() if hits > 0.5 * y_pred.sum() else -np.inf

    X, y = data
    rule = tune_threshold(y, X[:, 0], scoring=make_scorer(recall_if_precise))
    expected = tune_threshold(y, X[:, 0], min_precision=0.5)
    assert 0.8 * expected.score < rule.score <= expected.score


def test_only_a_scorers_undefined_metric_warnings_are_silenced():
    def scorer(model, X, y):
        warnings.warn("of the user's own", stacklevel=1)
        return make_scorer(precision_score)(model, X, y)

    with pytest.warns(UserWarning, match="of the user's own") as caught:
        tune_threshold([0, 0, 1, 0, 1], np.arange(5.0), scoring=scorer, min_recall=0.5)
    assert {each.category for each in caught} == {UserWarning}
