"""Duplicates, groups and synthetic rows must not validate each other."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import ADASYN, SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import StandardScaler

from skimbal import FocalMLPClassifier, ThresholdTuner, compare
from skimbal._compare.strategies import AfterSmote
from skimbal._utils.labels import Labels
from skimbal._utils.oversampling import find_parents


def network(**options):
    return FocalMLPClassifier(random_state=0, **options)


def parents_of(X, y):
    return find_parents(X, Labels.read(y), n_grouped=len(y))


def customers(seed, n, visits=1, jitter=0):
    """Rows that share a customer's traits and label, and differ in one column.

    With any `jitter` they share no exact value, so only `groups` can relate them.
    """
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(n, 8))
    y = rng.random(n) < expit(traits[:, 0] - 2.5)
    who = np.arange(n).repeat(visits)
    X = np.c_[traits[who], rng.normal(size=len(who))]
    return X + jitter * rng.normal(size=X.shape), y[who], who


def loss_on_new_rows(model, shift=0):
    X, y, _ = customers(1, 5000)
    return log_loss(y, expit(logit(model.predict_proba(X)[:, 1]) + shift))


@pytest.fixture(scope="module")
def once():
    return loss_on_new_rows(network().fit(*customers(0, 800)[:2]))


@pytest.mark.parametrize("most", [3, 12])
def test_repeated_rows_do_as_well_as_once(once, most):
    X, y, _ = customers(0, 800)
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.arange(800).repeat(rng.integers(2, most + 1, 800)))
    assert loss_on_new_rows(network().fit(X[rows], y[rows])) < once + 0.015


def test_grouped_rows_do_as_well_as_one_each(once):
    X, y, who = customers(0, 800, visits=6)
    assert loss_on_new_rows(network().fit(X, y, groups=who.astype(str))) < once + 0.015
    assert loss_on_new_rows(network().fit(X, y)) < once + 0.015
    unrelated = np.arange(len(y))
    assert loss_on_new_rows(network().fit(X, y, groups=unrelated)) > once + 0.2


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "sampler", [None, RandomOverSampler(random_state=0), SMOTE(random_state=0)], ids=str
)
def test_groups_reach_a_network_in_a_tuner(once, sampler, routing):
    X, y, who = customers(0, 800, visits=6, jitter=1e-4)
    model = make_pipeline(StandardScaler(), sampler, network())
    with config_context(enable_metadata_routing=routing):
        tuner = ThresholdTuner(model, threshold=0.5).fit(X, y, groups=who)
    shift = 0 if sampler is None else logit(y.mean())
    assert loss_on_new_rows(tuner, shift) < once + 0.03


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("tune", [False, True])
def test_groups_reach_a_network_in_compare(tune, routing):
    X, y, who = customers(0, 400, visits=6, jitter=1e-4)
    with config_context(enable_metadata_routing=routing):
        result = compare(X, y, {"MLP": network()}, groups=who, cv=2, tune=tune)
    assert result.scores["MLP"]["brier"].mean() < 1.02 * y.var()


def test_a_routed_search_passes_groups_on():
    X, y, who = customers(0, 400, visits=6, jitter=1e-4)
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(network(), {}, scoring="neg_log_loss", cv=GroupKFold(2))
        search.fit(X, y, groups=who)
    # Without them the network memorises customers, and does far worse than a constant.
    assert -search.best_score_ < 1.02 * log_loss(y, np.full(len(y), y.mean()))
    direct = network().fit(X, y, groups=who)
    assert_array_equal(search.decision_function(X), direct.decision_function(X))


def test_groups_shape_the_tuners_folds_around_an_undersampler():
    X, y, who = customers(0, 800, visits=6, jitter=1e-4)
    thinned = make_pipeline(RandomUnderSampler(random_state=0), network(max_epochs=20))
    with config_context(enable_metadata_routing=True):
        tuner = ThresholdTuner(thinned, cv=2).fit(X, y, groups=who)
        leaky = ThresholdTuner(thinned, cv=2).fit(X, y)
    on_new_rows = tuner.score(*customers(1, 5000)[:2])
    assert tuner.best_score_ == pytest.approx(on_new_rows, abs=0.07)
    assert leaky.best_score_ > on_new_rows + 0.1


def test_a_network_behind_an_undersampler_finds_the_groups_that_it_lost(once):
    X, y, _ = customers(0, 800, visits=6)
    sampler = RandomUnderSampler(sampling_strategy=0.3, random_state=0)
    shift = logit(y.mean()) - np.log(0.3)
    model = make_pipeline(sampler, network()).fit(X, y)
    assert loss_on_new_rows(model, shift) < once + 0.02


def test_groups_must_match_the_rows_and_a_single_one_is_no_obstacle(rare):
    X, y = rare
    for n_rows in 1199, 600:
        with pytest.raises(ValueError, match=f"groups has {n_rows} values"):
            network().fit(X, y, groups=np.arange(n_rows))
    assert network().fit(X, y, groups=np.zeros(1200)).best_epoch_
    assert network().fit(X, y, groups=np.arange(1200) % 2).best_epoch_


@pytest.mark.parametrize("sampler", [RandomOverSampler, SMOTE, ADASYN])
def test_oversampling_only_shifts_the_odds(once, sampler):
    X, y, _ = customers(0, 800)
    model = make_pipeline(sampler(random_state=0), network()).fit(X, y)
    assert loss_on_new_rows(model, shift=logit(y.mean())) < once + 0.02


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [3, 200])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_synthetic_rows_are_traced_to_their_parents(is_sorted, n_columns, form):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 700, p=[0.85, 0.1, 0.05])
    X, y = rng.normal(size=(700, n_columns)), np.sort(y) if is_sorted else y
    assert parents_of(form(X), y) is None
    X, y = SMOTE(random_state=0).fit_resample(X, y)
    found = parents_of(form(X), y)
    assert len(found) == len(y) - 700
    first, second = X[found.T]
    way = np.linalg.norm(first - X[700:], axis=1) + np.linalg.norm(
        second - X[700:], axis=1
    )
    assert np.isclose(way, np.linalg.norm(first - second, axis=1)).mean() > 0.8


@pytest.mark.parametrize("n_columns", [1, 2])
def test_sorted_rows_on_a_line_or_a_grid_are_real(n_columns):
    X = np.random.default_rng(0).integers(40, size=(2000, n_columns))
    assert parents_of(X, np.arange(2000) > 1500) is None


def test_compare_validates_smote_on_rows_that_it_never_saw(monkeypatch):
    X, y, _ = customers(0, 500)
    seen = {}

    def spy(self, X, y, X_val, y_val, sample_weight_val):
        seen.update(trained=X[:, 0], validated=X_val[:, 0], share=y.mean())

    monkeypatch.setattr(FocalMLPClassifier, "fit", spy)
    AfterSmote(network(), 0).fit(X, y)
    assert seen["share"] == 0.5
    assert_array_equal(
        np.sort(seen["validated"]), np.setdiff1d(X[:, 0], seen["trained"])
    )


@pytest.mark.parametrize("as_counts", [False, True])
@pytest.mark.parametrize("n_levels", [8, 120])
def test_a_table_of_few_distinct_rows_is_learned_row_by_row(n_levels, as_counts):
    rng = np.random.default_rng(0)
    rates, level = rng.choice([0.03, 0.4], n_levels), rng.integers(n_levels, size=6000)
    table = pd.DataFrame({"level": level, "y": rng.random(6000) < rates[level]})
    weights = None
    if as_counts:
        table = table.value_counts().reset_index()
        weights = table["count"]
    model = network().fit(table[["level"]].astype(str), table["y"], weights)
    levels = pd.DataFrame({"level": np.arange(n_levels).astype(str)})
    assert np.abs(model.predict_proba(levels)[:, 1] - rates).mean() < 0.04


@pytest.mark.parametrize("size", [1, 10])
def test_small_chunks_keep_a_fitted_model_as_good_and_as_calibrated(once, size):
    X, y, _ = customers(0, 800)
    model = network().fit(X, y)
    before = model.predict_proba(X)
    for rows in np.arange(60 * size).reshape(60, size):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.predict_proba(X), before, atol=0.02)
    assert loss_on_new_rows(model) == pytest.approx(once, abs=0.002)


def test_small_chunks_add_up_to_as_much_as_large_ones():
    X, y, _ = customers(0, 3000)

    def moved(size):
        model = network(n_estimators=1).partial_fit(X[:1000], y[:1000], [False, True])
        before = model.decision_function(X)
        for start in range(1000, 3000, size):
            model.partial_fit(X[start : start + size], y[start : start + size])
        return model.decision_function(X) - before

    small, large = moved(16), moved(128)
    assert np.corrcoef(small, large)[0, 1] > 0.8
    assert 0.5 < small.std() / large.std() < 2


@pytest.mark.parametrize("n_added", [3, 500])
@pytest.mark.parametrize("sampler", [RandomOverSampler, SMOTE])
def test_groups_follow_an_oversampler_beside_a_large_column(sampler, n_added):
    X, y, who = customers(0, 300, visits=2)
    X = np.c_[X, 1.7e9 + 86_400 * (who % 5)]
    wanted = {True: y.sum() + n_added}
    X, y = sampler(sampling_strategy=wanted, random_state=0).fit_resample(X, y)
    first, second = X[find_parents(X, Labels.read(y), n_grouped=600).T, :-1]
    made = X[600:, :-1]
    way = np.linalg.norm(first - made, axis=1) + np.linalg.norm(second - made, axis=1)
    assert np.isclose(way, np.linalg.norm(first - second, axis=1)).mean() > 0.95
