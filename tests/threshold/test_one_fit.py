"""Tuning on the rows that a network's members hold out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

from skimbal import FocalMLPClassifier, ThresholdTuner, WeightedMLPClassifier, compare
from skimbal._mlp import early_stopping, estimator, out_of_fold

SMALL = {"hidden_layer_sizes": (8,), "max_epochs": 4, "learning_rate": 0.03}
NETWORK = FocalMLPClassifier(random_state=0, **SMALL)


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.1).astype(int)
    return rng.normal(y[:, None] * [2.0, 1.0, 0.0]), y


@pytest.fixture
def runs(monkeypatch):
    """The validation of each training run."""
    seen, fit = [], estimator.fit

    def recording(*args):
        result = fit(*args)
        seen.append(result.validation)
        return result

    monkeypatch.setattr(estimator, "fit", recording)
    return seen


def held_out(tuner):
    return tuner._fitted.tuning.held_out


def test_one_fit_gives_the_plain_network_and_scores_each_row_once(runs):
    X, y = draw(1003)
    tuner = ThresholdTuner(NETWORK, n_jobs=2).fit(X, y)
    assert len(runs) == 1
    assert pickle.dumps(tuner.estimator_) == pickle.dumps(clone(NETWORK).fit(X, y))
    assert_array_equal(np.sort(held_out(tuner).rows), np.arange(1003))
    for member, fold in enumerate(held_out(tuner).folds()):
        assert runs[0].is_held_out[fold.rows, member].all()
    assert tuner.fold_thresholds_.shape == (5,)
    assert f"On 1,003 held-out rows, {y.sum()} of them" in tuner.summary()
    assert "One member" in tuner.summary()


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("rare", ["a", "z"])
@pytest.mark.parametrize(
    "network",
    [
        clone(NETWORK).set_params(gamma=4),
        WeightedMLPClassifier(random_state=0, **SMALL),
        WeightedMLPClassifier(prior_correction=True, random_state=0, **SMALL),
    ],
)
def test_limits_hold_on_new_rows(network, rare, method):
    (X, y), (X_new, y_new) = draw(4000), draw(20_000, seed=1)
    tuner = ThresholdTuner(network, max_alert_rate=0.05, response_method=method)
    tuner.fit(X, np.where(y, rare, "m"))
    assert_allclose((tuner.predict(X_new) == rare).mean(), 0.05, atol=0.008)
    tuner = tuner.retune(max_alert_rate=None, min_recall=0.8)
    assert_allclose((tuner.predict(X_new)[y_new == 1] == rare).mean(), 0.8, atol=0.05)


def test_tuning_does_no_harm_where_the_classes_are_separable():
    X, digit = load_digits(return_X_y=True)
    y, results = digit == 8, []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        network = FocalMLPClassifier(random_state=0)
        tuner = ThresholdTuner(network).fit(X[train], y[train])
        untuned = f1_score(y[test], tuner.estimator_.predict(X[test]))
        found = tuner.retune(min_recall=0.9).predict(X[test])[y[test]]
        results.append([tuner.score(X[test], y[test]) - untuned, found.mean()])
    gain, recall = np.mean(results, axis=0)
    assert gain > -0.015
    assert recall > 0.86


def test_target_encodings_leak_no_labels():
    rng = np.random.default_rng(0)
    ids = rng.integers(1500, size=12_000)
    y = rng.random(12_000) < expit(rng.normal(-2.5, 1.5, 1500))[ids]
    X = pd.DataFrame({"id": [f"C{i}" for i in ids], "noise": rng.normal(size=12_000)})
    tuner = ThresholdTuner(NETWORK, min_recall=0.6).fit(X[:6000], y[:6000])
    assert tuner.best_score_ < tuner.score(X[6000:], y[6000:]) + 0.03
    assert_allclose(tuner.predict(X[6000:])[y[6000:]].mean(), 0.6, atol=0.08)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_offsets_for_costs_approach_bayes_rule(method):
    rng = np.random.default_rng(0)
    shares, costs = [0.8, 0.15, 0.05], np.array([[0, 1, 1], [4, 0, 4], [15, 15, 0]])
    y = rng.choice(3, 20_000, p=shares)
    X = rng.normal(1.5 * np.eye(3)[y])
    bayes = ((shares * np.exp(1.5 * X)) @ costs).argmin(axis=1)
    tuner = ThresholdTuner(NETWORK, costs=costs, response_method=method)
    tuner.fit(X[:4000], y[:4000])
    assert tuner.fold_thresholds_.shape == (5, 3)
    assert -tuner.score(X, y) < 1.07 * costs[y, bayes].mean()


def test_costs_and_a_scorers_metadata_stay_with_their_rows(runs):
    X, y = draw(1000)
    X = pd.DataFrame(X, columns=["a", "b", "amount"]).assign(amount=np.arange(1000.0))
    tuner = ThresholdTuner(NETWORK, costs={"fp": 50, "fn": "amount"}).fit(X, y)
    assert_array_equal(held_out(tuner).costs.fn, held_out(tuner).rows)

    def checked(y_true, y_pred, truth):
        assert_array_equal(truth, y_true)
        return (y_true == y_pred).mean()

    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(checked).set_score_request(truth=True)
        ThresholdTuner(NETWORK, scoring=scorer).fit(X, y, truth=y, groups=X["amount"])
    assert len(runs) == 2


@pytest.mark.parametrize("n_members", [5, 10])
def test_weights_count_and_groups_and_duplicates_stay_together(n_members):
    X, y = draw(1000)
    X[1::2], y[1::2], groups = X[::2], y[::2], np.arange(1000) // 6
    weights = np.random.default_rng(0).choice([0, 0.5, 3], 1000)
    network = clone(NETWORK).set_params(n_estimators=n_members)
    for given, ids in (groups, groups), (None, np.arange(1000) // 2):
        tuner = ThresholdTuner(network).fit(X, y, weights, groups=given)
        assert_allclose(tuner.curve_["tp"][-1], weights @ y)
        assert_allclose(tuner.curve_["fp"][-1], weights @ (1 - y))
        by_fold = [set(ids[fold.rows]) for fold in held_out(tuner).folds()]
        assert sum(map(len, by_fold)) == len(set(ids[weights > 0]))
        assert np.isfinite(tuner.fold_thresholds_).all()
        assert "Rows come in" in tuner.summary()


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_table_of_counts_keeps_its_ties(scale, runs):
    X, y = np.tile(np.arange(4.0), 2)[:, None], np.repeat([0, 1], 4)
    counts = scale * np.array([900, 500, 200, 50, 10, 40, 60, 50])
    tuner = ThresholdTuner(NETWORK, max_alert_rate=0.1).fit(X, y, counts)
    assert len(runs) == 1
    assert_allclose(
        tuner.curve_["threshold"][:0:-1], tuner.predict_proba(X[:4])[:, 1], 1e-5
    )
    assert_allclose(tuner.curve_["tp"][-1], counts @ y)
    assert_array_equal(tuner.predict(X[:4]), [0, 0, 0, 1])


def test_only_real_rows_tune_after_an_oversampler():
    X, y = draw(1000)
    oversampled = SMOTE(random_state=0).fit_resample(X, y)
    tuner = ThresholdTuner(NETWORK).fit(*oversampled)
    assert_array_equal(np.sort(held_out(tuner).rows), np.arange(1000))


def test_every_row_tunes_where_validation_takes_a_sample(monkeypatch):
    monkeypatch.setattr(early_stopping, "MAX_VALIDATION_ROWS", 300)
    X, y = draw(2000)
    curve = ThresholdTuner(NETWORK).fit(X, y).curve_
    assert (curve["tp"][-1], curve["fp"][-1]) == (y.sum(), 2000 - y.sum())


def test_a_sample_of_very_many_rows_keeps_the_classes_shares(monkeypatch):
    monkeypatch.setattr(out_of_fold, "MAX_SCORED_ROWS", 500)
    X, y = draw(2000)
    for least, share in (10, 0.25), (100, 100 / y.sum()):
        monkeypatch.setattr(out_of_fold, "MIN_SAMPLED_GROUPS", least)
        curve = ThresholdTuner(NETWORK).fit(X, y).curve_
        counts = curve["fp"][-1], curve["tp"][-1]
        assert_allclose(counts, share * np.bincount(y), atol=0.5)


class Shifted(FocalMLPClassifier):
    def decision_function(self, X):
        return super().decision_function(X) + 5


@pytest.mark.parametrize(
    ("network", "options", "n_fits"),
    [
        (NETWORK, {"cv": 2}, 3),
        (NETWORK, {"max_fpr": 0.1, "confidence": 0.9}, 1),
        (make_pipeline(NETWORK), {}, 6),
        (clone(NETWORK).set_params(early_stopping=False), {}, 6),
        (clone(NETWORK).set_params(validation_fraction=0.1), {}, 6),
        (Shifted(**SMALL), {}, 6),
    ],
)
def test_other_cases_draw_splits_and_waste_no_fit(network, options, n_fits, runs):
    tuner = ThresholdTuner(network, **options).fit(*draw(500))
    assert len(runs) == n_fits
    assert not held_out(tuner).by_members


def test_the_rows_decide_whether_members_hold_out_enough(runs):
    X, y = draw(500)
    ThresholdTuner(NETWORK).fit(X, y, X_val=X[:99] + 0.1, y_val=y[:99])
    assert len(runs) == 6
    ThresholdTuner(NETWORK).fit(X, np.arange(500) < 3)
    assert len(runs) == 6 + 4
    half = clone(NETWORK).set_params(validation_fraction=0.1)
    tuner = ThresholdTuner(half).fit(*draw(12_000))
    assert len(runs) == 6 + 4 + 1
    assert_allclose(len(held_out(tuner).rows), 6000, atol=5)


def test_confidence_needs_new_rows():
    tuner = ThresholdTuner(NETWORK, max_fpr=0.1).fit(*draw(500))
    for model in tuner, pickle.loads(pickle.dumps(tuner)), tuner.retune(max_fpr=0.2):
        with pytest.raises(
            ValueError, match=r"single members.*before fit.*new X and y"
        ):
            model.retune(confidence=0.9)
    assert "90% confidence" in tuner.retune(*draw(500, 1), confidence=0.9).summary()


def test_a_search_over_goals_trains_once(runs, tmp_path):
    X, y = draw(500)
    goals = [{"threshold": 0.3}, {}, {"pos_label": 0, "min_recall": 0.9}]
    tuners = [ThresholdTuner(NETWORK, memory=tmp_path, **goal) for goal in goals]
    cached = [tuner.fit(X, y).threshold_ for tuner in tuners]
    assert len(runs) == 1
    assert cached == [t.set_params(memory=None).fit(X, y).threshold_ for t in tuners]


@pytest.mark.parametrize("routing", [False, True])
def test_compare_fits_a_network_once_a_fold(routing, runs):
    (X, y), groups = draw(1000), np.arange(1000) // 4
    train, test = np.arange(600), np.arange(600, 1000)
    with config_context(enable_metadata_routing=routing):
        result = compare(X, y, {"MLP": NETWORK}, cv=[(train, test)], groups=groups)
    assert len(runs) == 1
    tuner = ThresholdTuner(NETWORK).fit(X[train], y[train], groups=groups[train])
    for name, model in ("MLP", tuner.estimator_), ("MLP, tuned", tuner):
        expected = f1_score(y[test], model.predict(X[test]))
        assert_allclose(result.scores[name]["f1"], expected)


def test_a_lone_group_of_negatives_is_tuned_on_too():
    (X, y), groups = draw(3000), np.minimum(np.arange(3000) // 100, 10)
    y[groups == 10] = 0
    curve = ThresholdTuner(NETWORK).fit(X, y, groups=groups).curve_
    assert (curve["tp"][-1], curve["fp"][-1]) == (y.sum(), 3000 - y.sum())


def test_folds_are_drawn_if_no_class_can_spare_the_validation_fraction():
    network = clone(NETWORK).set_params(n_estimators=1, validation_fraction=0.999)
    tuner = ThresholdTuner(network).fit(draw(1400)[0], np.arange(1400) % 2)
    assert tuner.fold_thresholds_.shape == (5,)
