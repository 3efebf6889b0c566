"""Graphs of models that read names, codes and ids by their substrings."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from skl2onnx.common.data_types import StringTensorType
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from skimbal import FocalMLPClassifier
from skimbal.onnx import to_onnx

RISKY = ["Straße", "fiancé", "кража", "도난", "被盗", "😡", "a.b*(", "\\d[x]"]
USUAL = ["strase", "finance", "краса", "도남", "被告", "😀", "axb", "1x"]
# What folds to parts of those, and what else a pattern could trip over.
PIECES = [
    *RISKY,
    *USUAL,
    *map(str.upper, RISKY),
    *[
        "ﬁ",
        "ẞ",
        "ss",
        "e\u0301",
        "\u1103\u1169",
        "\u212a",
        "\u00a8",
        "\u2474",
        "\ufdfa",
    ],
    *["stra", "anc", "e", " ", "\n", "\t", "\xa0", "\u3000", "1", "23", "^", "$"],
]


def training_data(n_numbers):
    rng = np.random.default_rng(0)
    y = rng.random(1000) < 0.3
    names = np.where(y, rng.choice(RISKY, 1000), rng.choice(USUAL, 1000))
    numbers = rng.integers(n_numbers, size=1000)
    names = [f"{name}{number}" for name, number in zip(names, numbers, strict=True)]
    return pd.DataFrame({"name": pd.Series(names, dtype=object)}), y


def assert_graph_agrees(model, graph, names):
    X = pd.DataFrame({"name": pd.Series(names, dtype=object)})
    session = InferenceSession(graph.SerializeToString())
    probabilities = session.run(None, {"name": X.to_numpy(object)})[1]
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(("n_numbers", "kind"), [(10**9, "text"), (500, "category")])
def test_a_graph_reads_unseen_strings_as_python_does(n_numbers, kind):
    X, y = training_data(n_numbers)
    if kind == "category":
        X.loc[:30, "name"] = None
    model = FocalMLPClassifier(random_state=0).fit(X, y)
    assert model.column_kinds_ == {"name": kind}
    assert model.score(*training_data(10**8)) > 0.95
    rng = np.random.default_rng(0)
    new = ["".join(rng.choice(PIECES, rng.integers(1, 4))) + "#" for _ in range(500)]
    names = [*new, *(name[:-1] for name in new[:99] if name[:-1].strip()), *X["name"]]
    assert_graph_agrees(model, to_onnx(model), [*names, None, np.nan, "", " "])

    options = {"initial_types": [("name", StringTensorType([None, 1]))]}
    options["options"] = {"zipmap": False}
    assert_graph_agrees(model, skl2onnx.to_onnx(model, **options), new)
    with pytest.raises(ValueError, match="'name' is read by its substrings"):
        skl2onnx.to_onnx(model, target_opset=18, **options)


def test_a_gap_has_the_substrings_of_what_is_imputed():
    X, y = training_data(500)
    imputer = SimpleImputer(strategy="constant", fill_value="кража")
    model = make_pipeline(
        imputer.set_output(transform="pandas"), FocalMLPClassifier(random_state=0)
    ).fit(X, y)
    assert_graph_agrees(model, to_onnx(model), [np.nan, "краса", "new"])
