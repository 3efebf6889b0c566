"""Whatever a column looks like, its features keep what it says of the label."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

from skimbal import TableEncoder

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


@pytest.mark.parametrize("form", ["REFUND {}", "{} (disputed)", "{} rev", "ERR{}x"])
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
