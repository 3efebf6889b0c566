"""ONNX Runtime gives what the estimators give."""

import pickle
from collections import ChainMap
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skimbal import FisherDiscriminant, FocalMLPClassifier, ThresholdTuner
from skimbal.onnx import to_onnx

SMALL = {"hidden_layer_sizes": (8,), "n_estimators": 2, "max_epochs": 3}
SMALL |= {"random_state": 0}


def session_of(graph):
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} <= {"", "ai.onnx.ml"}
    return InferenceSession(graph.SerializeToString())


def feed(session, X):
    """Give each input its column of X, in the type that it declares."""
    if isinstance(X, np.ndarray):
        return {"X": X}
    cells = {}
    for declared in session.get_inputs():
        column = X[declared.name if declared.name in X else declared.name.rstrip("_")]
        if declared.type == "tensor(string)":
            values = column.astype(object).fillna("").to_numpy(object)
        elif declared.type == "tensor(int64)":
            values = column.to_numpy(np.int64, na_value=-(2**63))
        elif np.asarray(column).dtype.kind == "M":
            values = (np.asarray(column) - np.datetime64(0, "s")) / np.timedelta64(
                1, "s"
            )
        else:
            values = column.astype(float).to_numpy()
        cells[declared.name] = values[:, None]
    return cells


def assert_exported(model, X, rtol=1e-5):
    """Compare a batch, and one row. Return the session."""
    session = session_of(to_onnx(model))
    for rows in X, X[:1]:
        label, probabilities = session.run(
            ["label", "probabilities"], feed(session, rows)
        )
        assert label.tolist() == model.predict(rows).tolist()
        assert_allclose(probabilities, model.predict_proba(rows), rtol)
    return session


def table(seed, n=3000):
    """Return every kind of column but free text. Each seed has its own categories."""
    rng = np.random.default_rng(seed)
    shop, item = rng.integers(12 + seed, size=(2, n))
    card, member = rng.integers(150 + 20 * seed, size=(2, n))
    paid = pd.Timestamp("2023") + pd.to_timedelta(rng.integers(6e7, size=n), "s")
    X = pd.DataFrame(
        {
            "amount": rng.lognormal(3, 1, n).round(2),
            "prix (€) / 1": np.where(rng.random(n) < 0.2, -999, rng.normal(size=n)),
            "label": [f"shop {i}" for i in shop],
            "label_": [f"Ítem-{i}" for i in item],
            "skimbal/0": rng.random(n) < 0.3,
            "paid": paid,
            "due": paid + pd.to_timedelta(rng.integers(30, size=n), "D"),
            "card": pd.array(2**60 + card, "Int64"),
            "member": member,
            "size": pd.Categorical(rng.choice([0, 1.5, 10, 20 + seed], n)),
            "agreed": pd.Categorical(rng.random(n) < 0.5),
            "term": pd.Categorical(paid.to_period("Y").to_timestamp()),
            "zip": [f"{i:05}" for i in rng.integers(5 + seed, size=n)],
            "constant": float(seed),
            "country": f"country {seed}",
            "grade": pd.Categorical((item % 4).astype(str)),
        }
    )
    risk = 3.0 * ((shop + item) % 3 == 0) + 3 * (card % 5 == 0) + 3 * (member % 7 == 0)
    risk += 3 * ((paid.hour < 4) + 0 + (paid.day < 6) + (paid.month == 3))
    risk += 3 * (paid.day_of_week == 2) + rng.logistic(size=n)
    for name in X.columns.drop(["amount", "skimbal/0", "constant", "country", "grade"]):
        X[name] = X[name].mask(rng.random(n) < 0.03)
    return X, np.asarray(risk)


@pytest.fixture(scope="module")
def network():
    X, risk = table(0)
    y = np.where(risk > 7, "fraud", "normal")
    return FocalMLPClassifier(categorical_features=["member"], **SMALL).fit(X, y)


@pytest.fixture(scope="module")
def numeric(rare):
    X, y = rare
    return FocalMLPClassifier(monotonic_cst=[1] + [0] * 9, **SMALL).fit(X, y == 1)


def test_every_kind_of_column(network):
    dates, targets = network._fitted.model.encoder.extractors
    assert len({part for _, part in dates.parts}) == 4
    assert dates.differences
    assert any(len(each.columns) == 2 for each in targets.statistics)

    X, _ = table(1, 1000)
    X.loc[:20, "label"] = X["label"].str.upper()
    X.loc[:50, "member"] = -0.0
    session = assert_exported(network, X)
    texts = "label__", "label_", "zip", "country", "grade"
    strings = dict.fromkeys(texts, "tensor(string)")
    names = ["label__" if name == "label" else name for name in X]
    assert {x.name: x.type for x in session.get_inputs()} == (
        dict.fromkeys(names, "tensor(double)") | strings | {"card": "tensor(int64)"}
    )
    assert {tuple(x.shape) for x in session.get_inputs()} == {("n", 1)}
    assert [x.shape for x in session.get_outputs()] == [["n"], ["n", 2]]


def test_later_chunks_add_their_categories(network):
    X, risk = table(1, 500)
    model = pickle.loads(pickle.dumps(network))
    model.partial_fit(X.to_dict("records"), np.where(risk > 7, "fraud", "normal"))
    assert_exported(model, table(2, 300)[0])


@pytest.mark.parametrize("positive", ["fraud", "normal"])
@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize(
    "costs", [None, {"fp": 9, "fn": "amount"}, {"fp": 9, "tp": 9, "fn": "amount"}]
)
def test_the_rule_for_two_classes(network, positive, method, costs):
    X, risk = table(1, 400)
    tuner = ThresholdTuner(
        FrozenEstimator(network),
        pos_label=positive,
        response_method=method,
        costs=costs,
    ).fit(X, np.where(risk > 7, "fraud", "normal"))
    assert len(set(tuner.predict(X))) == 2
    assert_exported(tuner, X)


@pytest.mark.parametrize("positive", [False, True])
def test_a_score_at_the_threshold_is_flagged(numeric, rare, positive):
    X, y = rare[0][:50], rare[1][:50] == 1
    margin = numeric.decision_function(X)[0] * (1 if positive else -1)
    options = {"pos_label": positive, "response_method": "decision_function"}
    tuner = ThresholdTuner(FrozenEstimator(numeric), threshold=margin, **options)
    session = assert_exported(tuner.fit(X, y), X)
    label = session.run(["label"], {"X": X[:1]})[0]
    assert (label.dtype, label[0]) == (bool, positive)


def test_costs_in_columns_that_the_pipeline_drops(rare):
    X = pd.DataFrame(rare[0]).add_prefix("c").assign(fee=2.0, loss=np.arange(1200) % 40)
    pipeline = make_pipeline(
        make_column_transformer((StandardScaler(), list(X)[:10])), FisherDiscriminant()
    )
    costs = {"fp": "fee", "tp": "fee", "fn": "loss"}
    tuner = ThresholdTuner(pipeline, costs=costs, max_alert_rate=0.05).fit(X, rare[1])
    assert_exported(tuner, X, 1e-10)


def test_a_tuner_after_other_steps_reads_its_costs_after_them(rare):
    X = pd.DataFrame(rare[0]).add_prefix("c").assign(loss=np.arange(1200) % 40)
    scaler = StandardScaler(with_mean=False).set_output(transform="pandas")
    tuner = ThresholdTuner(FisherDiscriminant(), costs={"fp": 1, "fn": "loss"})
    assert_exported(make_pipeline(scaler, tuner).fit(X, rare[1]), X, 1e-10)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_several_classes(method):
    X, risk = table(0, 600)
    X, y = X.iloc[:, :4], np.digitize(risk, [5, 9]) * 10
    network = FocalMLPClassifier(**SMALL).fit(X, y)
    assert_exported(network, X)
    tuner = ThresholdTuner(FrozenEstimator(network), response_method=method).fit(X, y)
    assert (tuner.predict(X) != network.predict(X)).any()
    assert_exported(tuner, X)


def test_monotonic_constraints_hold_exactly(numeric, rare):
    X = np.repeat(rare[0][:9], 333, axis=0)
    X[:, 0] = np.tile(np.sinh(np.linspace(-15, 15, 333)), 9)
    session = assert_exported(numeric, X, 1e-12)
    probabilities = session.run(["probabilities"], {"X": X})[0]
    assert (np.diff(probabilities[:, 1].reshape(9, -1)) >= 0).all()


def test_small_probabilities_keep_their_digits(rare):
    model = FisherDiscriminant().fit(*rare)
    assert model.predict_proba(30 * rare[0]).min() < 1e-50
    assert_exported(model, 30 * rare[0], 1e-10)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(
    "name",
    ["focal", "weighted", "sparse", "streamed", "fisher", "tuner", "tuner_offsets"],
)
def test_models_saved_by_earlier_releases(version, name):
    files = Path(__file__).parents[1].glob(f"saved/format_{version}*.pkl")
    fixtures = ChainMap(*(pickle.loads(file.read_bytes()) for file in files))
    model = pickle.loads(fixtures[name][0])
    X = np.random.default_rng(0).uniform(-1, 1, (60, model.n_features_in_))
    if name == "focal":
        X = pd.DataFrame({"x": X[:, 0], "gaps": np.where(X[:, 2] > 0, np.nan, X[:, 1])})
        X["text"] = ["up", "down", "UP", None] * 15
    assert_exported(model, X, 1e-4)  # NumPy has sparse features in single precision


def test_a_tuner_around_a_pipeline():
    X, risk = table(0, 600)
    X = X[["label", "amount", "prix (€) / 1", "zip"]].fillna({"label": "-", "zip": "-"})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["label", "zip"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), [1, 2]),
    )
    pipeline = make_sampling_pipeline(
        columns,
        RandomUnderSampler(random_state=0),
        FisherDiscriminant(),
        FisherDiscriminant(),
    )
    assert_exported(ThresholdTuner(pipeline).fit(X, risk > 7), X, 1e-10)


@pytest.mark.parametrize("tuner_is_outside", [False, True])
def test_a_search_is_exported_as_its_best_estimator(rare, tuner_is_outside):
    pipeline = make_pipeline(StandardScaler(), FisherDiscriminant())
    option, values = "fisherdiscriminant__shrinkage", [0.5, 0.9]
    if tuner_is_outside:
        model = ThresholdTuner(GridSearchCV(pipeline, {option: values}, cv=2), cv=2)
    else:
        grid = {f"estimator__{option}": values}
        model = GridSearchCV(ThresholdTuner(pipeline, cv=2), grid, cv=2)
    assert_exported(model.fit(*rare), rare[0], 1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("zipmap", [False, True])
@pytest.mark.parametrize("tuner_is_outside", [False, True])
def test_skl2onnx_converts_the_whole(rare, dtype, zipmap, tuner_is_outside):
    X, y = rare[0].astype(dtype), np.where(rare[1], "fraud", "normal")
    model = make_pipeline(StandardScaler(), ThresholdTuner(FisherDiscriminant()))
    if tuner_is_outside:
        model = ThresholdTuner(make_pipeline(StandardScaler(), FisherDiscriminant()))
    model.fit(X, y)
    options = None if zipmap else {"zipmap": False}
    graph = skl2onnx.to_onnx(model, X[:1], options=options)
    label, probabilities = session_of(graph).run(None, {"X": X})
    if zipmap:
        probabilities = pd.DataFrame(probabilities)[model.classes_]
    assert_array_equal(label, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("opset", [13, None])
def test_skl2onnx_converts_a_network_with_target_encoding(opset):
    X, risk = table(0)
    X = X[["member", "amount", "prix (€) / 1"]].to_numpy(np.float32)
    network = FocalMLPClassifier(categorical_features=[0], **SMALL)
    model = make_pipeline(SimpleImputer(), network).fit(X, np.digitize(risk, [5, 9]))
    assert network._fitted.model.encoder.extractors
    graph = skl2onnx.to_onnx(
        model, X[:1], options={"zipmap": False}, target_opset=opset
    )
    X[:9, 0] = 1000
    label, probabilities = session_of(graph).run(None, {"X": X})
    assert_array_equal(label, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


def test_what_is_refused(rare):
    saved = (Path(__file__).parents[1] / "saved/format_3.pkl").read_bytes()
    with pytest.raises(ValueError, match=r"\['note'\] are free text"):
        to_onnx(pickle.loads(pickle.loads(saved)["raw"][0]))
    X = pd.DataFrame({"note": ["red car", "red van", "old car", "old red van"]})
    words = make_column_transformer((TfidfVectorizer(), "note"))
    with pytest.raises(ValueError, match=r"\['note'\] are free text"):
        to_onnx(make_pipeline(words, FisherDiscriminant()).fit(X, [0, 0, 1, 1]))
    with pytest.raises(TypeError, match="got LogisticRegression"):
        to_onnx(ThresholdTuner(LogisticRegression()).fit(*rare))
    with pytest.raises(TypeError, match="ends in 'passthrough'"):
        to_onnx(make_pipeline(FisherDiscriminant(), "passthrough").fit(*rare))
    search = GridSearchCV(FisherDiscriminant(), {"shrinkage": [0.5]}, refit=False)
    with pytest.raises(TypeError, match="with refit; got GridSearchCV"):
        to_onnx(search.fit(*rare))


def test_nested_tuners_are_refused(rare):
    inner = make_pipeline(StandardScaler(), ThresholdTuner(FisherDiscriminant()))
    outer = ThresholdTuner(FrozenEstimator(inner.fit(*rare))).fit(*rare)
    with pytest.raises(TypeError, match="got a ThresholdTuner inside another"):
        to_onnx(outer)


@pytest.mark.parametrize(
    "model",
    [
        FocalMLPClassifier(),
        ThresholdTuner(FisherDiscriminant()),
        make_pipeline(StandardScaler(), FisherDiscriminant()),
        GridSearchCV(FisherDiscriminant(), {"shrinkage": [0.5]}),
    ],
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(NotFittedError):
        to_onnx(model)


def test_the_graph_runs_without_skimbal(network, tmp_path, run_python):
    X, _ = table(1, 5)
    graph = to_onnx(network)
    onnx.save(graph, tmp_path / "model.onnx")
    cells = {name: a.tolist() for name, a in feed(session_of(graph), X).items()}
    printed = run_python(f"""
        import sys
        from math import nan
        sys.modules.update(skimbal=None, onnx=None, sklearn=None)
        from onnxruntime import InferenceSession
        print(*InferenceSession("model.onnx").run(None, {cells!a})[1][:, 0])
    """)
    assert_allclose(np.array(printed.split(), float), network.predict_proba(X)[:, 0])


def test_neither_needs_more_than_it_uses(network, tmp_path, run_python):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(network))
    run_python("""
        import pickle, sys
        sys.modules.update(tensorflow=None, keras=None)
        import skimbal
        assert "onnx" not in sys.modules
        from skimbal.onnx import to_onnx
        to_onnx(pickle.load(open("model.pkl", "rb")))
    """)
