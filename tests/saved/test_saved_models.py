"""Models saved by each format version open, and predict what they did then.

Never write a fixture again. For a new version, run this file to add one.
"""

import pickle
import re
from collections import ChainMap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

from skimbal import (
    FisherDiscriminant,
    FocalMLPClassifier,
    TableEncoder,
    ThresholdTuner,
    WeightedMLPClassifier,
)
from skimbal._persistence import codec

FOLDER = Path(__file__).parent
# One fixture holds a Pipeline, which warns under any other release of scikit-learn.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator Pipeline")


def cases():
    """Return each model, its rows and its labels, made without random numbers."""
    X = np.sin(np.arange(1, 301)[:, None] ** 2 * np.array([0.1, 0.23, 0.37]))
    two = np.where(X[:, 0] + X[:, 1] / 2 > 0.9, "fraud", "normal")
    three = np.digitize(X[:, 0] + X[:, 2] / 2, [0.5, 1.1])
    frame = pd.DataFrame(
        {"x": X[:, 0], "gaps": np.where(X[:, 2] > 0.9, np.nan, X[:, 1])}
    )
    frame["text"] = np.where(X[:, 1] > 0, "up", "down")
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((300, 2050))], "csr")
    small = {"hidden_layer_sizes": (3,), "n_estimators": 2, "random_state": 0}
    row = np.arange(1200)
    paid = pd.Timestamp("2024") + pd.to_timedelta(row**2 % 9973, "h")
    raw = pd.DataFrame(
        {
            "shop": [f"S{i**2 % 61}" for i in row],
            "paid": paid.strftime("%d/%m/%Y %H:%M"),
            "due": paid + pd.to_timedelta(row % 11, "D"),
            "amount": [f"${i * 37 % 5003:,}.50" for i in row],
            "note": [f"about item w{i % 31} and w{i % 47}" for i in row],
        }
    )
    is_risky = (row**2 % 61 < 4) | (paid.hour == 3) | (row % 31 == 0)
    mixed = pd.DataFrame(
        {
            "code": np.where(row % 29 == 0, "STOLEN", (row * 37 % 503).astype(str)),
            "at": [f"{t.isoformat()}+0{i % 3}:00" for i, t in enumerate(paid)],
            "payee": [f"{'COIN' if i % 13 == 0 else 'SHOP'}-{i**2}x" for i in row],
        }
    )
    is_odd = (row % 29 == 0) | (paid.hour == 3) | (row % 13 == 0)
    encoded = make_pipeline(TableEncoder(), FisherDiscriminant(shrinkage=0.1))
    costs = {"fp": 1, "fn": 6}
    priced = pd.DataFrame({"a": X[:, 0], "b": X[:, 2], "amount": row[:300] * 37 % 53})
    by_row = {"costs": {"fp": 4, "fn": "amount"}, "max_alert_rate": 0.1}
    review = {"costs": {"fp": 4, "tp": 4, "fn": "amount"}}
    return {
        "focal": (FocalMLPClassifier(**small), frame, two),
        "weighted": (WeightedMLPClassifier(prior_correction=True, **small), X, three),
        "sparse": (FocalMLPClassifier(**small | {"n_estimators": 1}), wide, two),
        "streamed": (FocalMLPClassifier(encoding=None, **small), X, two),
        "fisher": (FisherDiscriminant(within="balanced"), X, three),
        "tuner": (ThresholdTuner(FisherDiscriminant()), X, two),
        "streamed_frame": (FocalMLPClassifier(**small), frame, two),
        "raw": (FocalMLPClassifier(**small), raw, is_risky),
        "mixed": (FocalMLPClassifier(**small), mixed, is_odd),
        "tuner_encoded": (ThresholdTuner(encoded), mixed, is_odd),
        "wide_fisher": (
            FisherDiscriminant(),
            np.tile(X[:30], 20) ** np.arange(60),
            two[:30],
        ),
        "tuner_costs": (ThresholdTuner(FisherDiscriminant(), costs=costs), X, two),
        "tuner_offsets": (ThresholdTuner(FisherDiscriminant()), X, three),
        "tuner_by_row": (ThresholdTuner(FisherDiscriminant(), **by_row), priced, two),
        "tuner_budget": (ThresholdTuner(FisherDiscriminant(), **by_row), priced, two),
        "tuner_review": (ThresholdTuner(FisherDiscriminant(), **review), priced, two),
    }


def fixture(version, name):
    """Return a model's pickle, and its outputs when it was saved."""
    files = (
        pickle.loads(p.read_bytes()) for p in FOLDER.glob(f"format_{version}*.pkl")
    )
    return ChainMap(*files)[name]


FIRST_FORMATS = {
    "raw": 3,
    "wide_fisher": 3,
    "tuner_by_row": 4,
    "tuner_budget": 4,
    "tuner_review": 5,
    "mixed": 5,
    "tuner_encoded": 5,
}
SAVED = [
    (version, name)
    for name in cases()
    for version in range(FIRST_FORMATS.get(name, 1), codec.FORMAT_VERSION + 1)
]


def outputs(name, model, X, y):
    """Return what a model predicts, as it is and after it is taken further."""
    results = [model.decision_function(X), model.predict_proba(X)]
    if name == "tuner":
        results.append(model.retune(min_recall=1).decision_function(X))
    elif name == "tuner_budget":
        results.append(model.retune(max_alert_rate=0.05).decision_function(X))
    elif name.startswith("tuner"):
        results += [np.ravel(model.score(X, y)), model.retune().fold_thresholds_]
    elif name.startswith(("fisher", "streamed")):
        results.append(model.partial_fit(X[::2], y[::2]).decision_function(X))
    return [result[:20] for result in results]


@pytest.mark.parametrize(("version", "name"), SAVED)
def test_a_saved_model_opens_whole(version, name):
    saved, expected = fixture(version, name)
    if (version, name) == (4, "tuner_costs"):
        # 0.3.0 alone adjusted the smoothed peak, which moved one fold's threshold.
        expected[-1] = fixture(3, name)[1][-1]
    _, X, y = cases()[name]
    results = outputs(name, pickle.loads(saved), X, y)
    if name == "streamed_frame":  # its further training now draws other dropout masks
        moved, then = results.pop() - results[0], expected.pop() - expected[0]
        assert np.abs(moved - then).max() < 0.1 * np.abs(then).max()
    for result, then in zip(results, expected, strict=True):
        assert_allclose(result, then, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("version", "name"), SAVED)
def test_an_opened_model_can_be_saved_again_and_taken_further(version, name):
    opened = pickle.loads(fixture(version, name)[0])
    model, (_, X, y) = pickle.loads(pickle.dumps(opened)), cases()[name]
    assert_array_equal(model.decision_function(X), opened.decision_function(X))
    if name.startswith("tuner"):
        retuned = opened.retune()
        # Where reviews cost, the last digit of a new calibration decides some ties.
        if name == "tuner_review":
            assert model.best_score_ == pytest.approx(retuned.best_score_)
        else:
            for key, values in (retuned.curve_ or {}).items():
                assert_allclose(model.curve_[key], values, rtol=1e-9)
        assert_equal(model.curve_, opened.curve_)
        return
    if name in ("weighted", "sparse"):
        rows = X.toarray() if name == "sparse" else X
        assert_allclose(model.to_keras()(rows), model.predict_proba(X), atol=1e-5)
    assert model.partial_fit(X, y).score(X, y) > opened.score(X, y) - 0.1


@pytest.mark.parametrize(
    ("version", "name"), [case for case in SAVED if "tuner" not in case[1]]
)
def test_an_opened_model_explains_itself(version, name):
    model, X = pickle.loads(fixture(version, name)[0]), cases()[name][1][:20]
    result = model.explain(X)
    total = result["values"].sum(axis=1) + result["base_values"]
    assert_allclose(total, model.decision_function(X), rtol=1e-9, atol=1e-9)
    assert model.feature_importances_.sum() == pytest.approx(1)
    if idle := {"weighted": 1, "fisher": 1, "sparse": 2}.get(name):
        assert model.feature_importances_[0] > 2 * model.feature_importances_[idle]


def test_the_manual_lists_every_record_with_its_fields():
    page = (FOLDER.parents[1] / "docs/architecture.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \|([\w, ]*)\|", page.split("## The saved")[1], re.M)
    listed = {tag: tuple(re.findall(r"\w+", fields)) for tag, fields in rows}
    assert listed == {tag: cls.__match_args__ for tag, cls in codec._CLASSES.items()}


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(codec, "FORMAT_VERSION", 99)
        saved = pickle.dumps(FisherDiscriminant())
    with pytest.raises(ValueError, match=r"saved in format 99.*Upgrade skimbal"):
        pickle.loads(saved)


if __name__ == "__main__":
    fixtures = {}
    for name, (model, X, y) in cases().items():
        if name.startswith("streamed"):
            model.partial_fit(X, y, classes=np.unique(y))
        else:
            model.fit(X, y)
        if name == "tuner_budget":
            model = model.retune(X[::2])
        fixtures[name] = pickle.dumps(model), outputs(name, model, X, y)
    with (FOLDER / f"format_{codec.FORMAT_VERSION}.pkl").open("xb") as file:
        pickle.dump(fixtures, file)
