"""skops and MLflow give back the model that they were given."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal, assert_equal

from skimbal import FisherDiscriminant, FocalMLPClassifier, ThresholdTuner

TRUSTED = [
    "scipy.sparse._csr.csr_array",
    "skimbal.networks.FocalMLPClassifier",
    "skimbal.tuner.ThresholdTuner",
]


@pytest.fixture(scope="module")
def claims():
    """A raw frame, and its labels."""
    rng, n = np.random.default_rng(0), 1200
    shop, word = rng.integers(60, size=n), rng.integers(30, size=(n, 3))
    paid = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(9000, size=n), "h")
    X = pd.DataFrame(
        {
            "shop": [f"S{i}" if i else None for i in shop],
            "paid": paid.strftime("%d/%m/%Y %H:%M"),
            "due": paid + pd.Timedelta(days=9),
            "amount": [f"${a:,.2f}" for a in rng.lognormal(5, 1, n)],
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "note": [f"about w{a} w{b} and w{c}" for a, b, c in word],
        }
    )
    return X, np.where((shop % 9 == 1) | (word[:, 0] == 0), "fraud", "normal")


@pytest.fixture(scope="module")
def tuner(claims):
    network = FocalMLPClassifier(
        hidden_layer_sizes=(8,), n_estimators=2, max_epochs=3, random_state=0
    )
    costs = {"fp": 15, "fn": "amount"}
    return ThresholdTuner(network, costs=costs, cv=0.3).fit(*claims)


@pytest.fixture
def mlflow(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow

    return mlflow


def assert_same(opened, tuner, X):
    assert_array_equal(opened.decision_function(X), tuner.decision_function(X))
    assert_array_equal(opened.predict(X[:1]), tuner.predict(X[:1]))
    assert_equal(opened.retune(max_fpr=0.01).curve_, tuner.retune(max_fpr=0.01).curve_)


def test_skops(tuner, claims):
    X, y = claims
    saved = skops.io.dumps(tuner)
    assert skops.io.get_untrusted_types(data=saved) == TRUSTED
    opened = skops.io.loads(saved, trusted=TRUSTED)
    assert_same(opened, tuner, X)
    opened.estimator_.partial_fit(X, y)


def test_skops_trusts_all_that_a_discriminant_holds(rare):
    model = FisherDiscriminant().fit(*rare)
    trusted = ["skimbal.discriminant.FisherDiscriminant"]
    opened = skops.io.loads(skops.io.dumps(model), trusted=trusted)
    assert_array_equal(opened.transform(rare[0]), model.transform(rare[0]))


@pytest.mark.parametrize("form", ["skops", "cloudpickle"])
def test_mlflow(mlflow, tuner, claims, form):
    X, _ = claims
    mlflow.sklearn.save_model(
        tuner,
        "model",
        serialization_format=form,
        skops_trusted_types=TRUSTED,
        signature=mlflow.models.infer_signature(X),
        pip_requirements=["skimbal"],
    )
    assert_same(mlflow.sklearn.load_model("model"), tuner, X)
    served = mlflow.pyfunc.load_model("model")
    assert_array_equal(served.predict(X), tuner.predict(X))
    assert_array_equal(served.predict(X[:1]), tuner.predict(X[:1]))
