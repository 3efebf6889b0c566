"""Graphs read local hours, dates as numbers and words among numbers as Python does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.pipeline import make_pipeline

from skimbal import FisherDiscriminant, FocalMLPClassifier, TableEncoder
from skimbal.onnx import to_onnx

SMALL = {"hidden_layer_sizes": (8,), "n_estimators": 1, "max_epochs": 1}
MODELS = {
    "network": lambda: FocalMLPClassifier(**SMALL, random_state=0),
    "encoder": lambda: make_pipeline(TableEncoder(), FisherDiscriminant(shrinkage=0.1)),
}


def run(model, inputs):
    session = InferenceSession(to_onnx(model).SerializeToString())
    assert {x.name for x in session.get_inputs()} == set(inputs)
    columns = {name: np.asarray(x)[:, None] for name, x in inputs.items()}
    return session.run(["probabilities"], columns)[0]


def codes_and_words():
    """Numbers, among which one word and one payee with a reference are the signal."""
    rng = np.random.default_rng(0)
    cells = rng.integers(10**5, size=3000).astype(str).astype(object)
    cells[:60], cells[60:200], cells[200:240] = "STOLEN", "TIMEOUT", "?"
    cells[240:280], cells[280:320] = "4.10", "4.1"
    cells[320:400] = [f"{i} QUICKCOIN {i}" for i in rng.integers(10**6, size=80)]
    cells[400:600] = [f"{i} GROCER {i}" for i in rng.integers(10**6, size=200)]
    X = pd.DataFrame({"code": cells})
    return X, X["code"].str.contains("STOLEN|QUICK|4.10$")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_zones_and_digits_are_exported():
    seconds = 1.6e9 + np.random.default_rng(0).integers(10**8, size=600)
    times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("America/New_York")
    digits = times.strftime("%Y%m%d%H%M%S").astype(float)
    X = pd.DataFrame({"place": times, "fixed": times.tz_convert("+05:30"), "n": digits})
    matrix = np.c_[seconds, seconds, digits]
    X.loc[0], matrix[0] = None, np.nan
    model = FocalMLPClassifier(**SMALL, random_state=0).fit(X, times.hour < 5)
    model = pickle.loads(pickle.dumps(model))
    assert len(model._fitted.model.encoder.extractors[0].clocks) == 2

    expected = model.predict_proba(X)
    session = InferenceSession(to_onnx(model).SerializeToString())
    inputs = {name: matrix[:, [j]] for j, name in enumerate(X)}
    assert_allclose(session.run(["probabilities"], inputs)[0], expected, 1e-5)
    assert_allclose(model.predict_proba(matrix), expected)
    assert_allclose(model.to_keras()(matrix), expected, 1e-4)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_words_among_numbers_have_a_second_input(make):
    model = make().fit(*codes_and_words())
    cells = ["STOLEN", " stolen", "TIMEOUT", "NEW", "1 QUICKCOIN 1", "2 GROCER 2", "17"]
    cells += ["4.10", "4.1", "4.100", "?", "(Missing)", "#N/A", "--", "", None]
    new = pd.DataFrame({"code": cells}, dtype=object)
    numbers = pd.to_numeric(new["code"], errors="coerce")
    actual = run(model, {"code": numbers, "code.text": new["code"]})
    assert_allclose(actual, model.predict_proba(new), 1e-5)
    assert len(np.unique(actual)) > 10  # so the words are told apart


def test_other_exports_refuse_words_among_numbers_by_name():
    model = MODELS["network"]().fit(*codes_and_words())
    with pytest.raises(ValueError, match="Column 'code' needs a second input"):
        convert_sklearn(model, initial_types=[("code", DoubleTensorType([None, 1]))])
    with pytest.raises(ValueError, match=r"columns \['code'\] have text"):
        model.to_keras()


def test_one_stray_word_needs_no_input():
    numbers = np.random.default_rng(0).normal(size=500)
    X = pd.DataFrame({"x": [*numbers[1:], "oops"]})
    model = MODELS["network"]().fit(X, numbers > 1)
    expected = model.predict_proba(X)
    assert_allclose(run(model, {"x": [*numbers[1:], np.nan]}), expected, 1e-5)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_mixed_offsets_have_a_second_input(make):
    rng = np.random.default_rng(0)
    seconds = 1.6e9 + rng.integers(10**8, size=600)
    hours = rng.choice([-5, 1, 9], 600)
    local = pd.to_datetime(seconds + 3600 * hours, unit="s")
    cells = [f"{t.isoformat()}{h:+03}:00" for t, h in zip(local, hours, strict=True)]
    X = pd.DataFrame({"at": cells})
    model = make().fit(X, local.hour < 5)
    actual = run(model, {"at": seconds, "at.utc_offset": 3600.0 * hours})
    assert_allclose(actual, model.predict_proba(X), 1e-5)
