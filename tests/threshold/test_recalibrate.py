"""Recalibration, against data whose true probabilities are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer, precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from skimbal import FocalMLPClassifier, ThresholdTuner, WeightedMLPClassifier
from skimbal.onnx import to_onnx

SHIFT, RATE = 2.0, 0.02


def draw(n_rows, rate, seed):
    """Return Gaussian classes, of which "case" sorts first and has this share."""
    rng = np.random.default_rng(seed)
    is_case = rng.permutation(n_rows) < rate * n_rows
    X = rng.normal(is_case[:, None] * [SHIFT, 0, 0])
    return X, np.where(is_case, "case", "control")


def true_probability(X, rate):
    return expit(logit(rate) + SHIFT * X[:, 0] - SHIFT**2 / 2)


def network(**options):
    return FocalMLPClassifier(random_state=0, **options)


@pytest.fixture(scope="module")
def sample():
    return draw(8000, 0.25, seed=0)


@pytest.fixture(scope="module")
def population():
    return draw(100_000, RATE, seed=1)


@pytest.fixture(scope="module")
def tuner(sample):
    return ThresholdTuner(network(), min_precision=0.5).fit(*sample)


@pytest.fixture(params=["prevalence", "dict", "rows", "weighted rows"])
def recalibrate(request):
    if request.param == "prevalence":
        return lambda model: model.recalibrate(prevalence=RATE)
    if request.param == "dict":
        return lambda model: model.recalibrate(prevalence={"control": 1 - RATE})
    if request.param == "rows":
        return lambda model: model.recalibrate(*draw(30_000, RATE, seed=2))
    X, y = draw(20_000, 0.5, seed=2)
    weights = np.where(y == "case", RATE, 1 - RATE)
    return lambda model: model.recalibrate(X, y, sample_weight=weights)


def test_probabilities_and_precision_fit_the_new_rate(tuner, recalibrate, population):
    X, y = population
    before = tuner.predict_proba(X)
    assert precision_score(y, tuner.predict(X), pos_label="case") < 0.1
    for model in tuner, tuner.estimator_:
        p = recalibrate(model).predict_proba(X)[:, 0]
        assert p.mean() == pytest.approx(RATE, rel=0.1)
        assert np.abs(p - true_probability(X, RATE)).mean() < 0.2 * RATE
    flags = recalibrate(tuner).predict(X)
    assert precision_score(y, flags, pos_label="case") == pytest.approx(0.5, abs=0.06)
    assert_array_equal(tuner.predict_proba(X), before)


@pytest.mark.parametrize("fn", [20, "amount"])
def test_costs_are_near_the_least_possible(sample, population, fn):
    def frame(X):
        return pd.DataFrame(X).add_prefix("x").assign(amount=20 * np.exp(X[:, 2]))

    X, y = population
    tuner = ThresholdTuner(network(), costs={"fp": 1, "fn": fn})
    tuner.fit(frame(sample[0]), sample[1])
    p, missed = true_probability(X, RATE), frame(X).get(fn, fn)
    least = np.where(p * missed > 1 - p, y != "case", missed * (y == "case")).mean()
    assert -tuner.score(frame(X), y) > 1.5 * least
    assert -tuner.recalibrate(prevalence=RATE).score(frame(X), y) < 1.04 * least


def test_the_rule_the_explanation_and_the_exports_agree(tuner, population):
    X = population[0][:3000]
    new = pickle.loads(pickle.dumps(tuner.recalibrate(prevalence=RATE)))
    p, flags, explanation = new.predict_proba(X), new.predict(X), new.explain(X)
    assert_array_equal(flags == "case", p[:, 0] >= new.threshold_)
    total = explanation["base_values"] + explanation["values"].sum(axis=1)
    assert_allclose(expit(total), p[:, 0], rtol=1e-6)
    session = InferenceSession(to_onnx(new).SerializeToString())
    labels, probabilities = session.run(None, {"X": X})
    assert_array_equal(labels, flags)
    assert_allclose(probabilities, p, rtol=1e-4)
    assert_allclose(new.estimator_.to_keras()(X), p, rtol=1e-4)


def test_only_the_last_prevalence_counts(tuner, population):
    X = population[0][:100]
    for model in tuner, tuner.estimator_:
        once = model.recalibrate(prevalence=RATE)
        twice = model.recalibrate(prevalence=0.6).recalibrate(prevalence=RATE)
        assert_allclose(twice.predict_proba(X), once.predict_proba(X), rtol=1e-3)
        assert_array_equal(twice.predict(X), once.predict(X))


def test_a_labelled_sample_and_then_a_prevalence(tuner, population):
    for model in tuner, tuner.estimator_:
        new = model.recalibrate(*draw(20_000, 0.5, seed=3)).recalibrate(prevalence=RATE)
        mean = new.predict_proba(population[0])[:, 0].mean()
        assert mean == pytest.approx(RATE, rel=0.1)


def test_a_later_goal_is_for_the_new_rate(tuner, population):
    new = tuner.recalibrate(prevalence=RATE).retune(
        min_precision=None, max_alert_rate=0.05
    )
    assert np.mean(new.predict(population[0]) == "case") == pytest.approx(
        0.05, rel=0.15
    )


def test_a_budget_that_was_set_on_unlabelled_rows_stays(tuner, population):
    X = population[0][:5000]
    budget = tuner.retune(X, min_precision=None, max_alert_rate=0.05)
    assert_array_equal(
        budget.recalibrate(prevalence=RATE).predict(X), budget.predict(X)
    )


def undersampled():
    return make_pipeline(
        StandardScaler(), RandomUnderSampler(random_state=0), network()
    )


@pytest.mark.parametrize(
    "model",
    [
        WeightedMLPClassifier(random_state=0),
        WeightedMLPClassifier(prior_correction=True, random_state=0),
        ThresholdTuner(undersampled(), cv=2),
        ThresholdTuner(GridSearchCV(network(), {"gamma": [1]}, cv=2), cv=0.3),
        ThresholdTuner(network(), threshold=0.3),
        ThresholdTuner(network(), response_method="decision_function"),
    ],
    ids=["weighted", "corrected", "pipeline", "search", "fixed", "margins"],
)
def test_any_way_of_training_gives_the_same_rate(model, sample, population):
    X = population[0][:30_000]
    before = model.fit(*sample).predict_proba(X)
    mean = model.recalibrate(prevalence=RATE).predict_proba(X)[:, 0].mean()
    assert mean == pytest.approx(RATE, rel=0.1)
    assert_array_equal(model.predict_proba(X), before)


def test_validation_rows_of_another_rate_are_allowed_for(sample, population):
    X_val, y_val = draw(10_000, 0.1, seed=4)
    model = network().fit(*sample, X_val=X_val, y_val=y_val)
    p = model.recalibrate(prevalence=RATE).predict_proba(population[0])
    assert p[:, 0].mean() == pytest.approx(RATE, rel=0.1)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_partial_fit_keeps_the_new_rate(sample, population, start):
    X, y = sample
    model = network(n_estimators=2)
    if start == "fit":
        model.fit(X[:2000], y[:2000])
    else:
        model.partial_fit(X[:2000], y[:2000], ["case", "control"])
    model = model.recalibrate(prevalence=RATE).partial_fit(X[2000:], y[2000:])
    assert model.predict_proba(population[0])[:, 0].mean() < 2 * RATE


def test_several_classes():
    def draw_three(n_rows, shares, seed):
        rng = np.random.default_rng(seed)
        y = rng.choice(3, n_rows, p=shares)
        return rng.normal(2 * np.eye(3)[y]), y

    shares = np.array([0.9, 0.08, 0.02])
    tuner = ThresholdTuner(network()).fit(*draw_three(6000, [0.4, 0.4, 0.2], 0))
    X, y = draw_three(50_000, shares, 1)
    for model in tuner, tuner.estimator_:
        by_shares = model.recalibrate(prevalence=pd.Series(shares))
        for new in by_shares, model.recalibrate(X[:20_000], y[:20_000]):
            assert_allclose(new.predict_proba(X).mean(axis=0), shares, rtol=0.1)
            assert new.score(X, y) > model.score(X, y) + 0.03
        with pytest.raises(ValueError, match="dict by class"):
            model.recalibrate(prevalence=0.1)


class TrueModel(ClassifierMixin, BaseEstimator):
    """The log-odds of `draw` at even shares, plus an offset."""

    classes_ = np.array(["case", "control"])

    def __init__(self, offset=0.0):
        self.offset = offset

    def fit(self, X, y):
        return self

    def __sklearn_is_fitted__(self):
        return True

    def decision_function(self, X):
        return SHIFT**2 / 2 - SHIFT * X[:, 0] + self.offset

    def _priors(self):
        return expit([-self.offset, self.offset])

    def _with_priors(self, priors, offsets):
        return TrueModel(self.offset + offsets[1] - offsets[0])


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("min_recall", 0.8),
        ("max_fpr", 0.1),
        ("min_precision", 0.4),
        ("max_alert_rate", 0.1),
    ],
)
def test_confidence_holds_for_the_new_rate(name, limit):
    rates, rate = [], 0.1
    for seed in range(100):
        options = {name: limit, "confidence": 0.9, "pos_label": "case"}
        tuner = ThresholdTuner(FrozenEstimator(TrueModel()), **options)
        new = tuner.fit(*draw(1000, 0.5, seed)).recalibrate(prevalence=rate)
        cut = (new.threshold_ + SHIFT**2 / 2 + new.estimator_.offset) / SHIFT
        recall, fpr = norm.sf(cut - SHIFT), norm.sf(cut)
        alerts = rate * recall + (1 - rate) * fpr
        by_name = {"recall": recall, "fpr": fpr, "alert_rate": alerts}
        rates.append(by_name.get(name[4:], rate * recall / alerts))
    is_met = np.greater(rates, limit) == name.startswith("min")
    assert is_met.mean() >= 0.85
    assert np.median(rates) == pytest.approx(limit, rel=0.3)


def test_classes_that_separate_keep_to_bayes_rule():
    X, y = draw(1000, 0.5, seed=0)
    X[:, 0] = np.where(y == "case", 30, -10)
    tuner = ThresholdTuner(FrozenEstimator(TrueModel()), pos_label="case").fit(X, y)
    new = tuner.recalibrate(prevalence=RATE)
    assert new.estimator_.offset == pytest.approx(-logit(RATE), abs=1e-3)
    assert_array_equal(new.predict(X), y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Pass both X and y, or prevalence"),
        ({"X": np.ones((2, 3))}, "Pass both X and y, or prevalence"),
        ({"prevalence": 0.1, "y": ["case"]}, "not both"),
        ({"prevalence": 2}, r"prevalence must be a number in \(0, 1\)"),
        ({"prevalence": {"ill": 0.1}}, "'ill', which is not among the classes"),
        ({"prevalence": {"case": 0.1, "control": 0.1}}, "sum to 0.2"),
        ({"prevalence": {}}, "sum to 0"),
        ({"X": np.ones((2, 3)), "y": ["control"] * 2}, "no row of class 'case'"),
        ({"X": np.ones((3, 3)), "y": ["case", "control"]}, "3 rows"),
    ],
)
def test_bad_arguments(tuner, arguments, message):
    for model in tuner, tuner.estimator_:
        with pytest.raises(ValueError, match=message):
            model.recalibrate(**arguments)


def test_a_number_is_ambiguous_between_even_text_labels():
    model = network(n_estimators=1).fit(*draw(500, 0.4, seed=0))
    with pytest.raises(ValueError, match="Pass a dict by class"):
        model.recalibrate(prevalence=RATE)


def test_a_scorer_must_take_the_weights_of_a_new_prevalence(tuner):
    scorer = make_scorer(lambda y, flags: f1_score(y, flags, pos_label="case"))
    with pytest.raises(TypeError, match="does not take sample_weight"):
        tuner.retune(scoring=scorer, min_precision=None).recalibrate(prevalence=RATE)


def test_a_table_of_counts_stands_for_its_rows(tuner):
    X, y = draw(20_000, 0.1, seed=5)
    X = np.column_stack([X[:, 0].round().clip(-1, 3), np.zeros((len(X), 2))])
    table = pd.DataFrame(X).assign(y=y).value_counts().reset_index()
    rows, counts = table[[0, 1, 2]].to_numpy(), table["count"]
    expected = tuner.recalibrate(X, y).report().to_frame()
    found = tuner.recalibrate(rows, table["y"], sample_weight=counts).report()
    assert_allclose(found.to_frame()["low"], expected["low"], rtol=0.05)


def test_training_rows_are_refused(tuner, sample):
    with pytest.raises(ValueError, match="trained on 100% of these rows"):
        tuner.recalibrate(*sample)
