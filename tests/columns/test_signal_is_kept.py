"""Whatever a column looks like, its features keep what it says of the label."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

from skimbal import FocalMLPClassifier, TableEncoder, ThresholdTuner, compare

N = 6000
SURROUNDINGS = {
    "small codes": (lambda rng: 2 * rng.integers(50, size=N), 51),
    "many codes": (lambda rng: 2 * rng.integers(1000, size=N), 777),
    "measurements": (lambda rng: rng.normal(size=N), 0.3123),
    "prices": (lambda rng: rng.lognormal(3.5, 1, N).round(1), 49.99),
    "serial numbers": (lambda rng: 1000 * rng.permutation(N), 3_000_001),
    "a few categories": (lambda rng: [f"c{i}" for i in rng.integers(40, size=N)], "zz"),
    "many categories": (lambda rng: [f"c{i}" for i in rng.zipf(1.2, N) % 900], "c7x"),
    "a word in amounts": (lambda rng: rng.lognormal(size=N).astype(str), "STOLEN"),
}


def held_out(X, y, **options):
    """Return the probabilities of the second half of the rows, and their labels."""
    encoder = TableEncoder(random_state=0, **options)
    model = make_pipeline(encoder, LogisticRegression(max_iter=1000))
    half = len(y) // 2
    return y[half:], model.fit(X[:half], y[:half]).predict_proba(X[half:])


def precision(X, y, **options):
    y, probabilities = held_out(X, y, **options)
    return average_precision_score(y, probabilities[:, 1])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", SURROUNDINGS)
def test_a_rare_value_is_found_whatever_surrounds_it(name, seed):
    rng = np.random.default_rng(seed)
    draw, rare = SURROUNDINGS[name]
    y = rng.random(N) < 0.015
    X = pd.DataFrame({"c": np.where(y, rare, draw(rng)), "x": rng.normal(size=N)})
    assert precision(X, y) > 0.95


@pytest.mark.parametrize("form", ["REFUND {}", "{} (disputed)", "{} rev", "{}*", "<{}"])
def test_a_word_beside_some_of_the_numbers_is_found(form):
    rng = np.random.default_rng(0)
    y, amounts = rng.random(N) < 0.03, rng.lognormal(4, 1, N).round(2)
    cells = np.where(y, list(map(form.format, amounts)), amounts.astype(str))
    assert precision(pd.DataFrame({"amount": cells}), y) > 0.95


@pytest.mark.parametrize("form", ["with an expiry date", "ten digits"])
def test_an_id_is_encoded_however_much_it_looks_like_a_time(form):
    rng = np.random.default_rng(0)
    card = rng.integers(400, size=N)
    risk = np.where(rng.random(400) < 0.1, 0.7, 0.01)[card]
    y = rng.random(N) < risk
    X = pd.DataFrame({"x": rng.normal(size=N)})
    if form == "ten digits":
        X["card"] = rng.integers(10**9, 2 * 10**9, 400)[card]
    else:
        days = pd.to_timedelta(rng.integers(1500, size=400)[card], "D")
        X = X.assign(card=[f"c{i}" for i in card], expiry=pd.Timestamp("2028") + days)
    best = average_precision_score(y[N // 2 :], risk[N // 2 :])
    assert precision(X, y) > best - 0.1


def test_references_among_amounts_leave_them_numbers():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(4, 1, N).astype(int)
    voids = [f"VOID-{i}" for i in rng.integers(1000, size=N)]
    X = pd.DataFrame({"a": np.where(rng.random(N) < 0.02, voids, amounts.astype(str))})
    assert TableEncoder().fit(X, amounts > 250).column_kinds_ == {"a": "number"}


def test_a_rare_offset_from_utc_is_found():
    rng = np.random.default_rng(0)
    y, times = rng.random(N) < 0.03, pd.date_range("2024", periods=N, freq="7min")
    cells = times.astype(str) + np.where(y, "+03:00", "Z")
    assert precision(pd.DataFrame({"at": cells}), y) > 0.95


def test_a_new_word_is_not_taken_for_the_only_one_of_training():
    y = np.arange(500) % 20 == 0
    X = pd.DataFrame({"c": np.where(y, "STOLEN", np.arange(500).astype(str))})
    encoder = TableEncoder().set_output(transform="pandas").fit(X, y)
    features = encoder.transform([{"c": c} for c in ("STOLEN", "APPROVED", None, 5)])
    assert features["c=STOLEN"].tolist() == [1, 0, 0, 0]
    assert features["c_no_word"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("cv", [3, 0.5])
@pytest.mark.parametrize("row", range(3))
def test_folds_accept_a_word_that_only_one_row_has(cv, row):
    numbers = np.random.default_rng(0).normal(size=600)
    X, y = pd.DataFrame({"c": numbers}, dtype=object), numbers > 1
    X.iloc[row] = "STOLEN"
    model = make_pipeline(TableEncoder(), LogisticRegression())
    tuner = ThresholdTuner(model, cv=cv).fit(X, y)
    assert np.mean(tuner.predict(X[3:]) == y[3:]) > 0.95
    assert compare(X, y, {"model": model}, cv=2).scores["model"]["roc_auc"].min() > 0.95
    with pytest.raises(ValueError, match="now holds 'STOLEN'"):
        model.fit(X[3:], y[3:]).predict(X)


def test_no_spelling_escapes_a_monotonic_constraint():
    rng = np.random.default_rng(0)
    numbers = rng.uniform(1, 9, 2000).round(1)
    cells, y = numbers.astype(str).astype(object), rng.random(2000) < numbers / 40
    cells[:80], y[:80] = "2.50", True
    model = FocalMLPClassifier(monotonic_cst={"c": 1}, n_estimators=1, random_state=0)
    model.fit(pd.DataFrame({"c": cells}), y)
    scores = model.decision_function([{"c": c} for c in ("2.4", "2.5", "2.50", "2.6")])
    assert scores[0] <= scores[1] == scores[2] <= scores[3]


def test_an_id_serves_every_class():
    rng = np.random.default_rng(0)
    shop = rng.integers(300, size=N)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "x": rng.normal(size=N)})
    y, probabilities = held_out(X, rng.integers(20, size=300)[shop])
    assert np.mean(probabilities.argmax(axis=1) == y) > 0.95


def test_one_common_value_does_not_use_up_the_bins():
    rng = np.random.default_rng(0)
    gains = np.where(rng.random(N) < 0.92, 0, rng.uniform(1, 100, N))
    assert precision(gains[:, None], (gains > 40) & (gains < 70)) > 0.9


def test_a_declared_number_is_neither_an_id_nor_a_time():
    rng = np.random.default_rng(0)
    ids, years = rng.integers(300, size=N), rng.integers(2000, 2020, N)
    X, y = pd.DataFrame({"id": ids, "year": years}), (rng.random(300) < 0.1)[ids]
    inferred = TableEncoder().fit(X, y).get_feature_names_out()
    kinds = dict.fromkeys(X, "number")
    declared = TableEncoder(column_kinds=kinds).fit(X, y).get_feature_names_out()
    assert {"id_target", "year"} & set(inferred) == {"id_target"}
    assert {"id_target", "year"} & set(declared) == {"year"}
