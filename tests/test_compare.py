"""compare against scikit-learn's own cross-validation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.metrics import geometric_mean_score
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, Perceptron
from sklearn.metrics import average_precision_score, make_scorer
from sklearn.model_selection import (
    LeaveOneGroupOut,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier

from skimbal import FisherDiscriminant, ThresholdTuner, compare
from skimbal._compare import strategies

X, y = make_classification(400, 5, weights=[0.85], random_state=0)
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
FISHER = {"Fisher": FisherDiscriminant()}
BINARY = {
    name: name for name in ["average_precision", "roc_auc", "f1", "precision", "recall"]
}
MACRO = {name: f"{name}_macro" for name in ["f1", "precision", "recall"]}
MACRO["roc_auc"] = "roc_auc_ovr"
MACRO["average_precision"] = make_scorer(
    average_precision_score, response_method="predict_proba"
)
SHARED = {"g_mean": make_scorer(geometric_mean_score), "brier": "neg_brier_score"}


def assert_same(first, second):
    assert list(first.scores) == list(second.scores)
    for name, row in first.scores.items():
        for metric in row.keys() - {"fit_time"}:
            assert_allclose(row[metric], second.scores[name][metric])


@pytest.fixture
def spy():
    """Return a classifier, and the list of the rows that each of its clones fits."""
    fits = []

    class Spy(FisherDiscriminant):
        def fit(self, X, y):
            fits.append(X)
            return super().fit(X, y)

    return Spy(), fits


@pytest.mark.parametrize(
    ("weights", "scoring"), [([0.85], BINARY), ([0.7, 0.2], MACRO)]
)
def test_scores_equal_cross_validate(weights, scoring):
    X, y = make_classification(
        400,
        n_informative=4,
        n_classes=len(weights) + 1,
        weights=weights,
        random_state=0,
    )
    scores, model = compare(X, y, FISHER).scores, FisherDiscriminant()
    for name, peer in {"Fisher": model, "Fisher, tuned": ThresholdTuner(model)}.items():
        expected = cross_validate(peer, X, y, cv=FOLDS, scoring=scoring | SHARED)
        for metric in scoring | SHARED:
            assert_allclose(scores[name][metric], abs(expected[f"test_{metric}"]))


def test_text_labels_score_the_rare_class():
    models = FISHER | {"Perceptron": Perceptron()}
    text = compare(X, np.where(y, "fraud", "normal"), FISHER)
    assert text.pos_label == "fraud"
    assert_same(text, compare(X, y, FISHER))
    assert (
        compare(X, 1 - y, models, pos_label=0).scores["Perceptron"]["roc_auc"].min()
        > 0.7
    )


@pytest.mark.parametrize(("tune", "n_fits"), [(False, 3), (True, 3 * (5 + 1))])
def test_no_model_is_trained_twice(spy, tune, n_fits):
    model, fits = spy
    compare(X, y, {"Spy": model}, tune=tune)
    assert len({rows.tobytes() for rows in fits}) == len(fits) == n_fits
    assert not hasattr(model, "coef_")


def test_groups_stay_whole_in_the_folds_and_the_tuning(spy):
    model, fits = spy
    groups = np.arange(400) // 10
    compare(np.c_[groups, X], y, {"Spy": model}, groups=groups)
    for rows in fits:
        assert_array_equal(np.unique(rows[:, 0], return_counts=True)[1], 10)


def test_few_groups_mean_fewer_tuning_folds():
    options = {"groups": np.arange(400) % 4, "cv": LeaveOneGroupOut()}
    tuner = ThresholdTuner(FisherDiscriminant(), cv=3)
    params = {"groups": options["groups"]}
    expected = cross_validate(tuner, X, y, params=params, scoring="f1", **options)
    scores = compare(X, y, FISHER, **options).scores
    assert_allclose(scores["Fisher, tuned"]["f1"], expected["test_score"])


def test_no_cv_means_five_stratified_folds():
    rows = X[np.argsort(y)], np.sort(y), FISHER
    assert_same(compare(*rows, cv=None), compare(*rows, cv=5))


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)])
def test_strategies_share_their_tuning_folds(spy, random_state):
    model, fits = spy
    compare(X, y, {"One": model, "Other": model}, random_state=random_state)
    assert len({rows.tobytes() for rows in fits}) == len(fits) / 2


def test_a_tuner_is_scored_as_it_is_on_any_splitter():
    tuner, cv = ThresholdTuner(FisherDiscriminant(), min_recall=0.9), TimeSeriesSplit(2)
    scores = compare(X, y, {"Goal": tuner}, cv=cv).scores
    assert list(scores) == ["Goal"]
    expected = cross_validate(tuner, X, y, cv=cv, scoring="recall")["test_score"]
    assert_allclose(scores["Goal"]["recall"], expected)


def test_dask_gives_the_same_result():
    from dask.distributed import Client

    options = {"processes": False, "protocol": "inproc://", "dashboard_address": None}
    with Client(n_workers=1, **options), parallel_config("dask"):
        result = compare(X, y, FISHER, n_jobs=2)
    assert_same(result, compare(X, y, FISHER))


def test_it_prints_and_converts(capsys):
    result = compare(X, y, {"<P>": Perceptron()})
    assert capsys.readouterr() == ("", "")
    f1 = result.scores["<P>, tuned"]["f1"]
    caption, _, _, tuned = str(result).splitlines()
    assert caption.endswith("over 3 folds, for class 1")
    assert f"{f1.mean():.3f}±{f1.std():.3f}" in tuned
    assert " - " in tuned  # no probabilities, so no Brier score
    assert "<td>&lt;P&gt;, tuned</td>" in result._repr_html_()
    for backend, kind in [("pandas", pd.DataFrame), ("polars", pl.DataFrame)]:
        frame = result.to_frame(backend)
        assert isinstance(frame, kind)
        assert_allclose([frame["f1"][1], frame["f1_std"][1]], [f1.mean(), f1.std()])


def test_verbose_shows_a_bar(capsys):
    compare(X, y, FISHER, tune=False, verbose=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": [Perceptron()]}, "must be a dict of classifiers by name"),
        ({"estimators": {"line": LinearRegression()}}, "a name and a classifier"),
        ({"estimators": FISHER | {"Fisher, tuned": Perceptron()}}, "is reserved"),
        ({"y": np.arange(400) < 3}, "Class True has 3 rows, with as few as 2 to train"),
        ({"cv": []}, "cv gave no split"),
        (
            {"cv": list(FOLDS.split(X, y)), "groups": np.arange(400) % 9},
            "ignores groups",
        ),
        ({"cv": 2, "groups": np.arange(400) % 2}, "trains on 1 group"),
        ({"y": y[1:]}, "inconsistent numbers of samples"),
        ({"pos_label": "fraud"}, "not among the classes"),
        ({"tune": "f1"}, "tune must be True or False"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"X": X, "y": y, "estimators": FISHER} | options)


WEIGHTS = np.random.default_rng(0).lognormal(size=400)


def test_weights_reach_training_tuning_and_the_metrics():
    tuner = ThresholdTuner(FisherDiscriminant())
    models = FISHER | {"Tuner": tuner}
    scores = compare(X, y, models, sample_weight=WEIGHTS, cv=FOLDS).scores
    for fold, (train, test) in enumerate(FOLDS.split(X, y)):
        tuner.fit(X[train], y[train], WEIGHTS[train])
        peers = {"Fisher": tuner.estimator_, "Fisher, tuned": tuner, "Tuner": tuner}
        for name, peer in peers.items():
            for metric in BINARY:
                expected = metrics.get_scorer(metric)(
                    peer, X[test], y[test], sample_weight=WEIGHTS[test]
                )
                assert scores[name][metric][fold] == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        ThresholdTuner(KNeighborsClassifier()),
        make_pipeline(SMOTE(), Perceptron()),
    ],
)
def test_a_strategy_that_cannot_take_weights_is_refused_before_any_fit(model):
    class Untouched(FisherDiscriminant):
        def fit(self, X, y, sample_weight=None):
            raise AssertionError

    with pytest.raises(ValueError, match="'b' cannot be trained with sample_weight"):
        compare(X, y, {"a": Untouched(), "b": model}, sample_weight=WEIGHTS)


def test_a_table_of_counts_is_split_as_its_rows_would_be():
    rows, labels = np.repeat([[0], [1], [2]], 2, axis=0), np.tile([0, 1], 3)
    counts = np.array([300, 5, 100, 10, 20, 30])
    repeated = compare(rows.repeat(counts, axis=0), labels.repeat(counts), FISHER)
    assert_same(compare(rows, labels, FISHER, sample_weight=counts), repeated)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_smote_interpolates_the_weights(convert):
    class Spy(DummyClassifier):
        def fit(self, X, y, sample_weight, **validation):
            self.seen_ = sparse.csr_array(X).toarray(), y, sample_weight

    model = strategies.AfterSmote(Spy(), 0).fit(convert(X), y, 10 + X[:, 0])
    rows, labels, weights = model.network_.seen_
    assert rows.shape[1] == X.shape[1]
    assert weights[labels == 0].sum() == pytest.approx(weights[labels == 1].sum())
    ratios = (weights / (10 + rows[:, 0]))[labels == 1]
    assert_allclose(ratios, ratios[0])


class QuickNetwork(DummyClassifier):
    def fit(self, X, y, sample_weight=None, **validation):
        return super().fit(X, y, sample_weight)

    def set_params(self, early_stopping):
        return self


@pytest.fixture
def quick_networks(monkeypatch):
    """Stand in for the networks, which have tests of their own on raw tables."""
    for name in ["FocalMLPClassifier", "WeightedMLPClassifier"]:
        monkeypatch.setattr(strategies, name, lambda **_: QuickNetwork())


def raw_table():
    """Return a frame in which only a text column tells the classes apart."""
    rng = np.random.default_rng(0)
    labels = np.repeat(["normal", "fraud", "error"], [120, 30, 9])
    frame = pd.DataFrame(
        {"hint": labels, "amount": rng.normal(size=159), "flag": rng.random(159) < 0.5}
    )
    frame.loc[frame.hint == "error", "hint"] = None
    frame.loc[::4, "amount"] = np.nan
    return frame, labels


@pytest.mark.usefixtures("quick_networks")
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        pl.from_pandas,
        lambda frame: sparse.csr_array(pd.get_dummies(frame).to_numpy(float)),
    ],
    ids=["pandas", "polars", "sparse"],
)
def test_default_strategies_take_raw_tables(convert):
    frame, labels = raw_table()
    scores = compare(convert(frame), labels, tune=False, cv=2, random_state=2).scores
    assert len(scores) == 9
    for name in list(scores)[4:]:
        assert scores[name]["roc_auc"].min() > 0.9


@pytest.mark.usefixtures("quick_networks")
def test_default_strategies_are_tuned_on_a_class_of_six():
    assert len(compare(X[:60], np.arange(60) < 6, cv=2).scores) == 18


@pytest.mark.usefixtures("quick_networks")
@pytest.mark.parametrize("routing", [False, True])
def test_default_strategies_take_weights_of_any_scale(routing):
    # The first hundred rows have no weight, and misleading labels.
    weights = np.where(np.arange(400) < 100, 0, 1e-6 * WEIGHTS)
    labels = np.where(weights, y, 1 - y)
    with config_context(enable_metadata_routing=routing):
        scores = compare(X, labels, sample_weight=weights, tune=False, cv=2).scores
    for name in "Logistic regression", "Boosted trees":
        assert scores[name]["f1"].min() > 0.4
