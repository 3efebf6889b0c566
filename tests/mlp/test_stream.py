"""`partial_fit` is not held to its first chunk."""

import pickle
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.utils import gen_batches

from skimbal import FocalMLPClassifier
from skimbal._columns import categorical
from skimbal._mlp import buffer, late_features


def stream(X, y, size, model=None, weights=None, **options):
    model = model or FocalMLPClassifier(random_state=0, **options)
    for rows in gen_batches(len(y), size):
        own = None if weights is None else weights[rows]
        model.partial_fit(X[rows], y[rows], [False, True], own)
    return model


def shops(n_rows):
    """Rows whose label follows a shop, which hardly repeats in a small chunk."""
    rng = np.random.default_rng(0)
    shop = rng.integers(400, size=n_rows)
    X = pd.DataFrame({"shop": [f"S{s}" for s in shop], "x": rng.normal(size=n_rows)})
    return X, rng.random(n_rows) < np.where(shop % 10 == 0, 0.6, 0.02)


@pytest.fixture
def small_buffer(monkeypatch):
    monkeypatch.setattr(buffer, "MAX_ROWS", 1000)


def test_chunks_come_close_to_one_call():
    X, y = shops(9000)
    models = stream(X[:6000], y[:6000], 6000), stream(X[:6000], y[:6000], 230)
    once, chunked = (
        average_precision_score(y[6000:], m.decision_function(X[6000:])) for m in models
    )
    assert chunked > max(once - 0.03, 0.4)
    assert models[1].n_iter_ == len(models[1].history_["loss"]) == 27


def every_type(n_rows):
    rng = np.random.default_rng(0)
    k = rng.integers(40, size=n_rows)
    hours = pd.to_timedelta(rng.integers(10_000, size=n_rows), "h")
    times = pd.Series(pd.Timestamp("2024-01-01") + hours)
    return pd.DataFrame(
        {
            "float": np.where(k < 3, np.nan, rng.random(n_rows)),
            "nullable": pd.Series(k, dtype="Int64").mask(k < 3),
            "bool": k < 20,
            "long id": 2**60 + k,
            "string": pd.Series([f"s{i}" for i in k]).mask(k < 3),
            "bytes": [b"b%d" % i for i in k],
            "category": pd.Categorical(k % 5),
            "naive": times.mask(k < 3),
            "zoned": times.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
            "date": [date(2024, 1 + i % 12, 1 + i % 28) for i in k],
            "time": [time(i % 24, i) for i in k],
            "duration": hours,
            "decimal": [Decimal(int(i)) / 8 for i in k],
            "period": times.dt.to_period("M"),
        }
    )


FORMS = {
    "pandas": lambda X: X,
    "polars": lambda X: pl.from_pandas(X.drop(columns=["period", "category"])),
    "records": lambda X: X.to_dict("records"),
    "array": lambda X: X[["float", "bool"]].to_numpy(np.float32),
    "sparse": lambda X: sparse.csr_array(X[["float", "bool"]].to_numpy(float)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_refit_is_one_call_on_all_the_rows_even_through_a_save(form):
    frame = every_type(400)
    X, y = FORMS[form](frame), frame["bool"].to_numpy()
    weights = np.linspace(1, 3, 400)
    first = stream(X[:100], y[:100], 100, weights=weights)
    trusted = ["scipy.sparse._csr.csr_array", "skimbal.networks.FocalMLPClassifier"]
    opened = skops.io.loads(skops.io.dumps(first), trusted=trusted)
    opened.partial_fit(X[100:], y[100:], sample_weight=weights[100:])
    once = stream(X, y, 400, weights=weights)
    assert opened.column_kinds_ == once.column_kinds_
    assert_allclose(opened.decision_function(X), once.decision_function(X), atol=1e-5)
    assert b"pandas" not in pickle.dumps(opened)


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_the_caller_may_reuse_its_arrays(rare, wrap):
    X, y = rare[0], rare[1] == 1
    model, chunk, weights = (
        FocalMLPClassifier(random_state=0),
        wrap(X[:400].copy()),
        np.ones(400),
    )
    model.partial_fit(chunk, y[:400], [False, True], weights)
    chunk[:], weights[:] = 0, 5
    model.partial_fit(wrap(X[400:]), y[400:])
    assert_allclose(model.decision_function(X), stream(X, y, 1200).decision_function(X))


def test_a_stream_may_start_with_one_row(rare):
    X, y = rare[0], rare[1] == 1
    model = stream(X[12:], y[12:], 300, stream(X[:12], y[:12], 1))
    assert roc_auc_score(y, model.decision_function(X)) > 0.7


@pytest.mark.usefixtures("small_buffer")
def test_the_rows_are_dropped_once_they_fill_the_buffer():
    X, y = shops(1200)
    cell = X["x"].to_numpy()[:2].tobytes()
    model = stream(X[:900], y[:900], 300)
    assert cell in pickle.dumps(model)
    assert cell not in pickle.dumps(model.partial_fit(X[900:], y[900:]))
    assert cell not in pickle.dumps(stream(X, y, 1200))


@pytest.mark.usefixtures("small_buffer")
def test_one_class_does_not_fill_the_buffer():
    X, y = shops(7000)
    model = stream(X[~y][:2000], y[~y][:2000], 400)
    stream(X[2500:], y[2500:], 400, model)
    assert roc_auc_score(y[:2500], model.decision_function(X[:2500])) > 0.75


@pytest.mark.usefixtures("small_buffer")
@pytest.mark.parametrize("n_empty", [400, 2000])
@pytest.mark.parametrize("kind", ["number", "category"])
def test_an_empty_column_gains_a_kind(n_empty, kind):
    X, by_shop = shops(9000)
    level = np.random.default_rng(1).integers(40, size=len(X))
    late = pd.Series(level if kind == "number" else [f"L{i}" for i in level])
    X["late"], by_level = late.mask(X.index < n_empty), level < 4
    y = by_shop | (by_level & (X.index >= n_empty))
    model = stream(X[:n_empty], y[:n_empty], 400)
    assert model.column_kinds_["late"] == "unused"

    stream(X[n_empty:8000], y[n_empty:8000], 400, model)
    assert model.column_kinds_["late"] == kind
    scores, new = model.decision_function(X), X.index >= 8000
    assert roc_auc_score(by_level[new], scores[new]) > 0.9
    assert roc_auc_score(by_shop[new & ~by_level], scores[new & ~by_level]) > 0.6
    explained = model.explain(X[new])
    total = explained["values"].sum(axis=1) + explained["base_values"]
    assert_allclose(total, scores[new], atol=1e-5)


@pytest.mark.usefixtures("small_buffer")
def test_categories_that_come_after_the_buffer_get_features():
    rng, row = np.random.default_rng(0), np.arange(8000)
    channel = rng.choice(["web", "shop"], 8000).astype(object)
    channel[(rng.random(8000) < 0.1) & (row > 2000)] = "app"
    channel[(rng.random(8000) < 0.1) & (row > 3000)] = "phone"
    X = pd.DataFrame({"channel": channel, "x": rng.random(8000)})
    y = rng.random(8000) < np.where(channel == "phone", 0.6, 0.03)
    scores = stream(X, y, 400).decision_function(X)
    assert scores[channel == "phone"].min() > scores[channel != "phone"].max()


@pytest.mark.usefixtures("small_buffer")
@pytest.mark.parametrize("start", [400, 2000])
def test_the_first_words_among_numbers_become_levels(start):
    X, y = shops(8000)
    rng = np.random.default_rng(1)
    is_stolen = (rng.random(8000) < 0.04) & (X.index >= start)
    X["code"] = np.where(is_stolen, "STOLEN", rng.integers(50, size=8000).astype(str))
    scores = stream(X, y | is_stolen, 400).decision_function(X)
    assert roc_auc_score(is_stolen, scores) > 0.9


@pytest.mark.usefixtures("small_buffer")
@pytest.mark.parametrize("n_ambiguous", [800, 1200])
def test_ambiguous_dates_raise_only_at_prediction_until_settled(n_ambiguous):
    X, y = shops(n_ambiguous + 20)
    days = np.append(np.arange(n_ambiguous) % 12 + 1, np.arange(20) % 2 + 13)
    X["day"] = [f"{day:02}/{i % 5 + 1:02}/2024" for i, day in enumerate(days)]
    model = stream(X[:-20], y[:-20], 400)
    with pytest.raises(ValueError, match=r"Column 'day' .* partial_fit"):
        model.predict(X[:5])
    model.partial_fit(X[-20:], y[-20:])
    assert model.column_kinds_["day"] == "date"
    model.predict(X)


def test_a_chunk_that_the_schema_refuses_may_bring_a_new_one():
    X, y = shops(420)
    X["code"] = pd.Series([*"ab" * 200, *range(20)], dtype=object)
    assert stream(X, y, 400).predict(X).shape == (420,)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X.assign(x=np.inf), "Column 'x' of X holds inf"),
        (lambda X: X.assign(shop=[[1]] * len(X)), "Column 'shop' .* list"),
        (lambda X: X.assign(shop=[(1, 2)] * len(X)), "Column 'shop' .* (list|tuple)"),
        (lambda X: X.iloc[:, ::-1], "feature names"),
    ],
)
def test_a_refused_chunk_changes_nothing(spoil, message):
    X, y = shops(300)
    model = stream(X, y, 300)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(spoil(X), y)
    assert_array_equal(model.decision_function(X), before)


def test_a_light_chunk_counts_little_in_the_target_encoding():
    X, y = shops(4000)
    model = stream(X, y, 4000, weights=np.full(4000, 1000.0))
    stream(X[:1500].assign(x=X["x"] + 0.01), ~y[:1500], 1500, model)
    (encoder,) = model._fitted.model.encoder.extractors
    sums = encoder.statistics[0].sums
    assert sums[:, ::2].sum() == pytest.approx(4000, rel=0.01)


def test_references_stop_being_listed_but_ids_do_not(monkeypatch):
    monkeypatch.setattr(buffer, "MAX_ROWS", 400)
    monkeypatch.setattr(categorical, "MIN_REFERENCES", 200)
    X, y = shops(2400)
    X["ref"] = [f"{'ab'[i % 2]}{max(i, 2)}{'xyz'[i % 3]}" for i in range(2400)]
    model = stream(X, y, 400, column_kinds={"ref": "category", "shop": "category"})
    shop, _, ref = model._fitted.schema.kinds
    assert len(ref.categories) == 400
    assert len(shop.categories) == X["shop"].nunique()


def test_categories_and_target_encodings_are_bounded(monkeypatch):
    monkeypatch.setattr(buffer, "MAX_ROWS", 2000)
    for module in categorical, late_features:
        monkeypatch.setattr(module, "MAX_CATEGORIES", 450)
    X, y = shops(4000)
    ids = X["shop"].str[1:].astype(int).mask(X.index >= 3000, X.index.to_numpy())
    X = pd.DataFrame({"number": ids, "name": [f"{'ab'[i % 2]}{i}" for i in ids]})
    kinds = dict.fromkeys(X, "category")
    model = stream(
        X[2000:], y[2000:], 500, stream(X[:2000], y[:2000], 2000, column_kinds=kinds)
    )
    assert len(model._fitted.schema.kind(1).categories) == 450
    (encoder,) = model._fitted.model.encoder.extractors
    assert {len(each.keys) for each in encoder.statistics} == {450}
    common = ids.value_counts().index[:300]
    assert np.isin(common, encoder.statistics[0].keys).all()


@pytest.mark.usefixtures("small_buffer")
@pytest.mark.parametrize("n_pending", [398, 1200])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {"monotonic_cst": {"late": 1}}),
        ("number", {"column_kinds": {"late": "number"}}),
        ("date", {"column_kinds": {"late": "date"}}),
    ],
)
def test_a_column_of_one_word_waits_for_its_numbers(kind, options, n_pending):
    X, y = shops(1600)
    days = pd.date_range("2020-01-01", periods=1600).astype(str)
    X["late"] = (days if kind == "date" else X["x"] + y).astype(object)
    X.loc[: n_pending - 1, "late"] = ["PENDING", None] * (n_pending // 2)
    model = stream(X[:200], y[:200], 200, **options)
    model.predict(X[:5])
    stream(X[200:], y[200:], 200, model).predict(X)
    assert model._fitted.schema.kind(2).name == kind


def test_words_under_a_constraint_raise_at_prediction():
    X, y = shops(200)
    X["channel"] = ["web", "shop"] * 100
    model = stream(X, y, 200, monotonic_cst={"channel": 1})
    with pytest.raises(ValueError, match=r"'channel', .* no order.* partial_fit"):
        model.predict(X)


def test_a_new_word_becomes_a_level_after_fit():
    X, y = shops(5000)
    is_stolen = (X.index % 20 == 0) & (X.index >= 600)
    X["amount"] = X["x"].astype(object).mask(X.index % 5 == 1).mask(is_stolen, "STOLEN")
    model = FocalMLPClassifier(random_state=0).fit(X[:600], y[:600])
    stream(X[600:], (y | is_stolen)[600:], 400, model)
    word, gap, other = (
        model.decision_function(X[:50].assign(amount=cell))
        for cell in ("STOLEN", None, "LOST")
    )
    assert (word > np.maximum(gap, other)).all()


@pytest.mark.parametrize("first", [[None] * 298, [None] * 100 + ["PENDING"] * 200])
def test_a_late_column_waits_for_enough_cells(monkeypatch, first):
    monkeypatch.setattr(buffer, "MAX_ROWS", 3000)
    X, y = shops(9000)
    X["late"] = (X["x"] + 8 * y).astype(object)
    X.loc[: 2999 + len(first), "late"] = [None] * 3000 + first
    model = stream(X[3000:3300], y[3000:3300], 300, stream(X[:3000], y[:3000], 3000))
    assert model.column_kinds_["late"] == "unused"
    model = stream(X[3300:8000], y[3300:8000], 300, pickle.loads(pickle.dumps(model)))
    assert model.column_kinds_["late"] == "number"
    assert model._fitted.stream.buffer is None
    assert average_precision_score(y[8000:], model.decision_function(X[8000:])) > 0.9


@pytest.mark.usefixtures("small_buffer")
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_late_column_of_few_cells_does_not_wait_for_ever(wrap):
    X, y = shops(1400)
    X = wrap(np.column_stack([X["x"], (X.index > 1000) & (X.index % 50 == 1)]))
    model = stream(X[1000:], y[1000:], 100, stream(X[:1000], y[:1000], 1000))
    assert model.column_kinds_[1] == "number"


@pytest.mark.usefixtures("small_buffer")
@pytest.mark.parametrize("n_empty", [0, 1000])
def test_a_category_of_one_word_gives_way_to_numbers(n_empty):
    X, y = shops(8000)
    X["late"] = (X["x"] + 8 * y).astype(object)
    X.loc[:1999, "late"] = [None] * n_empty + ["PENDING", None] * (1000 - n_empty // 2)
    model = stream(X[:2000], y[:2000], 250)
    assert model.column_kinds_["late"] == "category"
    assert model._fitted.stream.buffer is None
    scores = stream(X[2000:7000], y[2000:7000], 250, model).decision_function(X)
    assert model.column_kinds_["late"] == "number"
    assert average_precision_score(y[7000:], scores[7000:]) > 0.9
