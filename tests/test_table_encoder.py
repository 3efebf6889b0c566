"""`TableEncoder` lends the networks' encoding to any estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import RFE
from sklearn.linear_model import Perceptron
from sklearn.metrics import roc_auc_score
from sklearn.utils import estimator_checks

from skimbal import FisherDiscriminant, TableEncoder, ThresholdTuner
from skimbal.datasets import make_claims


@pytest.fixture(scope="module")
def claims():
    X, y = make_claims(2000)
    return X, np.asarray(y == "fraud")


@pytest.fixture(scope="module")
def encoder(claims):
    return TableEncoder(random_state=0).fit(*claims)


@estimator_checks.parametrize_with_checks([TableEncoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_scikit_learn_checks_of_names(check):
    check("TableEncoder", TableEncoder())


@pytest.mark.parametrize(
    "steps",
    [
        [FisherDiscriminant(shrinkage="auto")],
        [Perceptron(random_state=0)],
        [HistGradientBoostingClassifier(max_iter=10, random_state=0)],
        [RFE(FisherDiscriminant(shrinkage="auto"), step=0.3)],
        [SMOTE(random_state=0), FisherDiscriminant(shrinkage="auto")],
        [RandomUnderSampler(random_state=0), FisherDiscriminant(shrinkage="auto")],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_it_serves_other_estimators_under_the_tuner(steps, claims):
    X, y = claims
    tuner = ThresholdTuner(make_pipeline(TableEncoder(), *steps), cv=2, random_state=0)
    tuner.fit(X[:1500], y[:1500])
    assert roc_auc_score(y[1500:], tuner.decision_function(X[1500:])) > 0.8


def test_each_feature_is_what_its_name_says(encoder, claims):
    X, _ = claims
    features = pd.DataFrame(
        encoder.transform(X), columns=encoder.get_feature_names_out()
    )
    assert_array_equal(features["channel=web"], X["channel"] == "web")
    assert_array_equal(features["vehicle_age_missing"], X["vehicle_age"].isna())
    for name, expected in {
        "amount": X["amount"],
        "note_length": X["note"].str.len(),
        "garage_count": X["garage"].map(X["garage"].value_counts()),
    }.items():
        assert features[name].corr(expected, method="spearman") > 0.999
    assert not features.isna().any(axis=None)


def test_names_are_unique_and_suit_boosting_libraries():
    rng = np.random.default_rng(0)
    a = rng.choice(["b", "x<1", "x[1", "x_1_2"], 200)
    X = pd.DataFrame({"a": a, "a=b": rng.random(200)})
    features = TableEncoder().set_output(transform="pandas").fit_transform(X, a == "b")
    assert features.columns.is_unique
    assert not features.columns.str.contains(r"[<\[]").any()


def test_a_training_row_is_encoded_without_its_label():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"u{i}" for i in rng.integers(1000, size=3000)]})
    X["x"], y = rng.random(3000), rng.random(3000) < 0.2
    encoder = TableEncoder().set_output(transform="pandas")
    assert roc_auc_score(y, encoder.fit_transform(X, y)["id_target"]) < 0.55
    assert roc_auc_score(y, encoder.transform(X)["id_target"]) > 0.8


@pytest.mark.parametrize("routing", [False, True])
def test_the_tuner_passes_groups_on(routing):
    rng = np.random.default_rng(0)
    user = rng.integers(300, size=1500)
    X = pd.DataFrame({"user": [f"u{i}" for i in user], "x": rng.random(1500)})
    y = rng.random(1500) < np.where(user < 60, 0.7, 0.03)
    pipeline = make_pipeline(TableEncoder(), FisherDiscriminant())
    with config_context(enable_metadata_routing=routing):
        tuner = ThresholdTuner(pipeline, cv=2).fit(X, y, groups=user)
    # Out of its own group's fold, a user's id says nothing, so Fisher ignores it.
    assert roc_auc_score(y, tuner.decision_function(X)) < 0.8
    assert roc_auc_score(y, pipeline.fit(X, y).decision_function(X)) > 0.85


def test_rows_are_encoded_alike_in_any_container(encoder, claims):
    X = claims[0][:50]
    expected = encoder.transform(X)
    assert_allclose(encoder.transform(pl.from_pandas(X)), expected)
    assert_allclose(encoder.transform(X.to_dict("records")[:1]), expected[:1])


@pytest.mark.parametrize("n_columns", [5, 400])
def test_the_output_is_sparse_if_the_input_is(n_columns):
    X = sparse.random_array((300, n_columns), density=0.05, format="csr", rng=0)
    y = np.arange(300) % 5 == 0
    features = TableEncoder().fit_transform(X, y)
    assert sparse.issparse(features)
    assert_allclose(features.toarray(), TableEncoder().fit_transform(X.toarray(), y))
    if n_columns == 400:
        assert features.nnz == X.nnz


def test_it_is_saved_as_plain_state(encoder, claims):
    assert b"skimbal._" not in pickle.dumps(encoder)
    trusted = ["scipy.sparse._csr.csr_array", "skimbal.preprocessing.TableEncoder"]
    opened = skops.io.loads(skops.io.dumps(encoder), trusted=trusted)
    assert_array_equal(opened.transform(claims[0]), encoder.transform(claims[0]))


def test_it_needs_no_tensorflow(run_python):
    run_python("""
        import sys
        from skimbal import TableEncoder, datasets
        TableEncoder().fit_transform(*datasets.make_claims(300))
        assert "tensorflow" not in sys.modules
    """)
