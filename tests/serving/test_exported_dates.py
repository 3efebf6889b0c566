"""Graphs tell the local hour, and take dates in the numbers that training had."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession

from skimbal import FocalMLPClassifier
from skimbal.onnx import to_onnx

SMALL = {"hidden_layer_sizes": (8,), "n_estimators": 1, "max_epochs": 1}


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
