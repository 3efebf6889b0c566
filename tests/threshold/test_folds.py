"""What is trained on, what is held out, and what reaches the estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC

from skimbal import ThresholdTuner, tune_threshold


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize(
    ("options", "sizes", "n_held_out"),
    [
        ({}, [800] * 5 + [1000], 1000),
        ({"cv": 2}, [500, 500, 1000], 1000),
        ({"cv": 0.2}, [800], 200),
        ({"cv": TimeSeriesSplit(3)}, [250, 500, 750, 1000], 750),
        ({"cv": ShuffleSplit(2, random_state=0)}, [900, 900, 1000], 200),
        ({"cv": [(range(600), range(700, 1000))]}, [600], 300),
    ],
)
def test_any_splitter_works(data, spy, fits, options, sizes, n_held_out):
    tuner = ThresholdTuner(spy, **options).fit(*data)
    assert [len(fit["X"]) for fit in fits] == sizes
    assert tuner.curve_["tp"][-1] + tuner.curve_["fp"][-1] == n_held_out


def test_one_split_is_drawn_once(data, spy, fits):
    X, y = data
    cv = ShuffleSplit(1, test_size=0.5, random_state=np.random.RandomState(0))
    tuner = ThresholdTuner(spy, cv=cv).fit(X, y)
    (fit,) = fits
    held_out = np.setdiff1d(X[:, 0], fit["X"][:, 0])
    assert_array_equal(tuner.curve_["threshold"][:0:-1], held_out)


def test_fold_thresholds_are_each_folds_own_choice(data, spy):
    X, y = data
    negatives = np.flatnonzero(y == 0)[:50]
    splits = [*KFold(2).split(X), (np.setdiff1d(range(1000), negatives), negatives)]
    tuner = ThresholdTuner(spy, cv=splits).fit(X, y)
    own = [tune_threshold(y[test], X[test, 0]).threshold for _, test in splits[:2]]
    assert_allclose(tuner.fold_thresholds_, [*own, np.nan])


def test_a_sampler_inside_sees_training_rows_only(data):
    X, y = data
    model = make_sampling_pipeline(SMOTE(random_state=0), KNeighborsClassifier(3))
    tuner = ThresholdTuner(model).fit(X[:, 2:], y)
    assert tuner.curve_["tp"][-1] == y.sum()
    assert tuner.best_score_ < 0.25


@pytest.mark.parametrize("cv", ["auto", 3, 0.3, GroupKFold(3)])
def test_groups_stay_on_one_side(data, spy, fits, cv):
    X, y = data
    X[:, 2] = groups = np.arange(len(y)) % 20
    ThresholdTuner(spy, cv=cv).fit(X, y, groups=groups)
    assert len(fits[0]["X"]) < len(X)
    for fit in fits:
        assert set(np.unique(fit["X"][:, 2], return_counts=True)[1]) == {50}


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_ignores_groups_is_refused(data, spy):
    with pytest.raises(ValueError, match="cv ignores groups"):
        ThresholdTuner(spy, cv=KFold()).fit(*data, groups=np.arange(1000) % 20)


@pytest.mark.parametrize("enabled", [False, True])
def test_weights_reach_a_pipelines_classifier_and_the_counts(data, spy, fits, enabled):
    X, y = data
    X[:, 2] = weights = np.exp(X[:, 2])
    with sklearn.config_context(enable_metadata_routing=enabled):
        last = spy.set_fit_request(sample_weight=True) if enabled else spy
        model = make_pipeline(FunctionTransformer(), make_pipeline(last))
        tuner = ThresholdTuner(model).fit(X, y, weights)
    assert len(fits) == 6
    for fit in fits:
        assert_array_equal(fit["sample_weight"], fit["X"][:, 2])
    assert tuner.curve_["tp"][-1] == pytest.approx(weights @ y)


@pytest.mark.parametrize("enabled", [False, True])
def test_weights_that_cannot_reach_the_estimator_are_refused(data, enabled):
    with (
        sklearn.config_context(enable_metadata_routing=enabled),
        pytest.raises(ValueError, match="does not take sample_weight"),
    ):
        ThresholdTuner(KNeighborsClassifier()).fit(*data, np.ones(1000))


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("threshold", ["auto", 0.5])
def test_weights_behind_a_sampler_are_refused_by_name(
    data, spy, fits, enabled, threshold
):
    model = make_sampling_pipeline(FunctionTransformer(), SMOTE(), make_pipeline(spy))
    with (
        sklearn.config_context(enable_metadata_routing=enabled),
        pytest.raises(ValueError, match=r"SMOTE resamples .* cannot reach FirstColumn"),
    ):
        ThresholdTuner(model, threshold=threshold).fit(*data, np.ones(1000))
    assert not fits


def test_weights_that_a_resampled_classifier_declines_still_tune(data, spy, routing):
    X, y = data
    weights = np.exp(X[:, 2])
    model = make_sampling_pipeline(SMOTE(), spy.set_fit_request(sample_weight=False))
    tuner = ThresholdTuner(model).fit(X, y, weights)
    assert tuner.curve_["tp"][-1] == pytest.approx(weights @ y)


def test_other_parameters_are_split_only_if_they_have_a_value_a_row(data, spy, fits):
    X, y = data
    ThresholdTuner(spy, cv=0.5).fit(X, y, note=X[:, 1].tolist())
    ThresholdTuner(spy, cv=0.5).fit(X, y, note=[1, 2])
    assert_array_equal(fits[0]["note"], fits[0]["X"][:, 1])
    assert fits[1]["note"] == [1, 2]


def test_an_outer_loop_routes_groups_and_weights_in(data, spy, fits, routing):
    X, y = data
    X[:, 2] = groups = np.arange(len(y)) % 20
    tuner = ThresholdTuner(spy.set_fit_request(sample_weight=True))
    params = {"groups": groups, "sample_weight": groups + 1}
    cross_validate(tuner, X, y, cv=GroupKFold(2), params=params, error_score="raise")
    for fit in fits:
        assert set(np.unique(fit["sample_weight"], return_counts=True)[1]) == {50}


@pytest.mark.parametrize("threshold", ["auto", 0.5])
def test_groups_reach_a_search_inside(data, spy, fits, routing, threshold):
    X, y = data
    X[:, 2] = groups = np.arange(len(y)) % 20
    search = GridSearchCV(spy, {}, scoring="roc_auc", cv=GroupKFold(2))
    ThresholdTuner(search, threshold=threshold).fit(X, y, groups=groups)
    assert min(len(fit["X"]) for fit in fits) <= 500
    for fit in fits:
        assert set(np.unique(fit["X"][:, 2], return_counts=True)[1]) == {50}


def test_a_scorer_gets_groups_and_weights_of_its_own(data, spy, routing):
    def some_groups(y_true, y_pred, groups, sample_weight):
        return f1_score(y_true, y_pred, sample_weight=sample_weight * (groups < 15))

    X, y = data
    groups, stake = np.arange(len(y)) % 20, np.exp(X[:, 2])
    scorer = make_scorer(some_groups)
    scorer.set_score_request(groups=True, sample_weight="stake")
    tuner = ThresholdTuner(
        spy.set_fit_request(sample_weight=True), scoring=scorer, cv=2
    ).fit(X, y, np.ones(len(y)), groups=groups, stake=stake)
    expected = some_groups(y, tuner.predict(X), groups, stake)
    assert tuner.best_score_ == pytest.approx(expected)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_scorer_gets_routed_metadata_or_reads_it_from_X(data, spy, routing, frozen):
    def gain(y_true, y_pred, amount):
        return y_pred @ (y_true * amount - 1)

    def gain_from_X(model, X, y):
        return gain(y, model.predict(X), X[:, 2])

    X, y = data
    X[:, 2] = amount = 5 * np.exp(X[:, 2])
    model = FrozenEstimator(spy.fit(X, y)) if frozen else spy
    scorer = make_scorer(gain).set_score_request(amount=True)
    tuner = ThresholdTuner(model, scoring=scorer).fit(X, y, amount=amount)
    expected = gain(y, tuner.predict(X), amount)
    assert tuner.best_score_ == pytest.approx(expected)
    assert tuner.score(X, y, amount=amount) == pytest.approx(expected)
    other = ThresholdTuner(model, scoring=gain_from_X).fit(X, y)
    assert other.threshold_ == tuner.threshold_


@pytest.mark.parametrize("form", [list, sparse.coo_array, pd.DataFrame, pl.DataFrame])
def test_the_form_of_X_changes_nothing(data, form):
    X, y = data
    expected = ThresholdTuner(LogisticRegression(tol=1e-9)).fit(X, y)
    labels = pd.Series(y, index=np.arange(len(y))[::-1])
    tuner = ThresholdTuner(LogisticRegression(tol=1e-9)).fit(form(X), labels)
    assert_array_equal(tuner.predict(form(X)), expected.predict(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_with_text_and_missing_values_reach_the_estimator(data, frame):
    X, y = data
    size = np.where(X[:, 2] > 1, np.nan, X[:, 0].round())
    table = frame({"size": size, "kind": ["a", "b"] * 500})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    tuner = ThresholdTuner(model).fit(table, y)
    assert tuner.score(table, y) > 0.4


def test_feature_names_are_the_estimators(data):
    table = pd.DataFrame(data[0], columns=["a", "b", "c"])
    tuner = ThresholdTuner(LogisticRegression()).fit(table, data[1])
    assert tuner.feature_names_in_.tolist() == ["a", "b", "c"]


def test_a_list_of_texts_reaches_the_estimator():
    texts, y = ["win cash"] * 10 + ["see you"] * 40, [1] * 10 + [0] * 40
    tuner = ThresholdTuner(make_pipeline(CountVectorizer(), LogisticRegression()))
    assert_array_equal(tuner.fit(texts, y).predict(["cash", "you"]), [1, 0])


def test_a_precomputed_kernel_is_split_both_ways(data):
    X, y = data[0][:300], data[1][:300]
    tuner = ThresholdTuner(SVC(kernel="precomputed")).fit(X @ X.T, y)
    expected = ThresholdTuner(SVC(kernel="linear")).fit(X, y)
    assert tuner.threshold_ == pytest.approx(expected.threshold_)
