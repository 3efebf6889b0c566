"""Tables as users have them, and the errors for those that cannot be used."""

import tracemalloc
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.metrics import average_precision_score, roc_auc_score

from skimbal import FocalMLPClassifier
from skimbal._encoding import encoded_data
from skimbal._encoding.product import FastProduct
from skimbal._utils.namespace import NUMPY


def fit(X, y, **options):
    return FocalMLPClassifier(random_state=0, **options).fit(X, y)


@pytest.fixture(scope="module")
def table():
    """A raw frame, each of whose columns but the id sets off some of the positives."""
    rng, n = np.random.default_rng(0), 4000
    causes = pd.DataFrame(rng.uniform(size=(n, 8)) < 0.02)
    seconds = np.where(causes[4], 50, 0) + rng.integers(40, size=n)
    frame = pd.DataFrame(
        {
            "id": [f"row {i}" for i in range(n)],
            "text": np.where(causes[0], "x", rng.choice(["a", "b", None], n)),
            "category": pd.Categorical(np.where(causes[1], 7, rng.integers(5, size=n))),
            "flag": pd.Series(causes[2], dtype="boolean").mask(
                lambda s: ~s & (s.index % 9 == 0)
            ),
            "count": pd.Series(rng.integers(9, size=n), dtype="Int64").mask(causes[3]),
            "stamp": 1_700_000_000 + seconds,
            "time": pd.Timestamp("2024", tz="UTC")
            + pd.to_timedelta(causes[5] + rng.uniform(size=n), "s"),
            "wait": pd.to_timedelta(causes[6] + rng.uniform(size=n), "D"),
            "sentinel": np.where(causes[7], 0.1, rng.normal(size=n)),
        }
    )
    y = causes.any(axis=1).to_numpy()
    return frame, y, causes, fit(frame[:3000], y[:3000])


def test_every_kind_of_column_is_learned_from(table):
    frame, y, causes, model = table
    flagged = model.predict(frame[3000:])
    assert flagged[~y[3000:]].mean() < 0.01
    for _, cause in causes[3000:].items():
        assert flagged[cause].mean() > 0.9


def test_polars_equals_pandas(table):
    frame, y, _, _ = table
    frame = frame.astype({"category": str}).astype({"category": "category"})
    polars = pl.from_pandas(frame)
    expected = fit(frame, y).decision_function(frame)
    assert_array_equal(fit(polars, y).decision_function(polars), expected)


@pytest.mark.parametrize("gap", [None, pd.NA, np.nan])
def test_one_row_with_gaps_is_scored_as_in_a_batch(table, gap):
    frame, _, _, model = table
    for name in frame.columns:
        row = pd.DataFrame([{**frame.iloc[0].to_dict(), name: gap}])
        batch = frame[:50].copy()
        batch[name] = batch[name].mask(batch.index == 0)
        assert model.decision_function(row) == model.decision_function(batch)[0]


@pytest.mark.parametrize(
    "spell",
    [
        Decimal,
        str,
        lambda n: date(2000, 1, 1) + timedelta(n),
        lambda n: pd.Timestamp("2000") + timedelta(n),
        timedelta,
    ],
)
def test_numbers_and_times_in_object_columns_count_as_numbers(spell):
    numbers = np.random.default_rng(0).permutation(600)
    column = pd.Series([None, *map(spell, numbers[1:].tolist())], dtype=object)
    frame, y = column.to_frame("a"), numbers > 500
    assert fit(frame[:400], y[:400]).score(frame[400:], y[400:]) > 0.97


def test_labels_that_turn_from_text_into_numbers_are_refused():
    model = fit(pd.DataFrame({"code": ["a", "b"] * 20}), [0, 1] * 20)
    with pytest.raises(ValueError, match="Column 'code' of X holds int"):
        model.predict(pd.DataFrame({"code": [1, 2]}))


def test_an_array_of_times_is_sent_to_a_frame():
    X = np.ones((4, 1), "M8[s]")
    with pytest.raises(ValueError, match="in a data frame"):
        fit(X, [0, 1, 0, 1])


def test_new_levels_are_scored_like_rare_ones(table):
    frame, y, _, model = table
    renamed = frame.assign(id="new")
    assert_array_equal(model.decision_function(renamed), model.decision_function(frame))
    assert model.predict(frame[~y].assign(text="new", category=99)).mean() < 0.05


def test_one_row_scores_as_in_a_batch(rare):
    X, y = rare[0].astype(np.float32), rare[1]
    model = fit(X, y)
    singly = [model.decision_function(row[None])[0] for row in X[:300]]
    assert_array_equal(singly[:64], model.decision_function(X[:64]))
    assert_allclose(singly, model.decision_function(X)[:300], atol=1e-5)


def test_containers_give_one_model(rare, tmp_path, monkeypatch):
    X, y = np.maximum(rare[0], 0), rare[1]
    expected = fit(X, y).decision_function(X)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for same in mapped, sparse.csc_array(X), pd.DataFrame(X), X.astype(object):
        assert_array_equal(fit(same, y).decision_function(same), expected)
    monkeypatch.setattr(encoded_data, "MAX_CACHED_VALUES", 0)  # as for a large table
    assert_allclose(fit(mapped, y).decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize("encoding", ["auto", None])
def test_wide_sparse_input_is_never_dense(encoding):
    rng, shape = np.random.default_rng(0), (20_000, 4000)
    y = np.arange(shape[0]) % 10 == 0
    X = sparse.random_array(shape, density=0.001, random_state=rng, format="lil")
    X[y, rng.integers(5, size=y.sum())] = 1
    X, small = X.tocsr(), {"hidden_layer_sizes": (8,), "n_estimators": 1}
    fit(X[:20], y[:20], **small)  # so that TensorFlow's import is not counted
    tracemalloc.start()
    model = fit(X[:15_000], y[:15_000], encoding=encoding, **small)
    scores = model.decision_function(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * np.prod(shape) / 10
    assert roc_auc_score(y[15_000:], scores[15_000:]) > 0.99
    assert_allclose(model.decision_function(X[:9].toarray()), scores[:9], atol=1e-4)


@pytest.fixture(scope="module")
def mixed():
    """Mostly-zero columns beside a year, a count with gaps and a switch."""
    rng, n = np.random.default_rng(0), 1500
    words = rng.uniform(size=(n, 300)) * (rng.uniform(size=(n, 300)) < 0.03)
    year, count = rng.normal(2000, 1, n), rng.choice([0, 1, 2, 3, 4, 5, 6, np.nan], n)
    X = np.c_[words[:, :100], year, count, count > 3, words[:, 100:]]
    y = (year > 2001.5) | (words[:, 0] > 0) | (np.isnan(count) & (year > 2000))
    return X, y, fit(X[:1000], y[:1000])


@pytest.mark.parametrize("n_empty", [0, 2000])
def test_full_columns_among_sparse_ones_are_learned_from(mixed, n_empty):
    X, y, _ = mixed
    X = sparse.hstack([X, sparse.csr_array((len(X), n_empty))], "csr")
    model = fit(X[:1000], y[:1000], hidden_layer_sizes=(16,))
    assert roc_auc_score(y[1000:], model.decision_function(X[1000:])) > 0.97


@pytest.mark.parametrize("others", ["flags", "amounts"])
def test_a_rare_amount_among_sparse_columns_is_learned_from(others):
    rng, n = np.random.default_rng(0), 6000
    rest = (rng.random((n, 300)) < 0.02) * (1 if others == "flags" else rng.random(300))
    amount = (rng.random(n) < 0.07) * rng.uniform(1, 100, n)
    y = amount > 60
    amount[amount[:3000].argmax()] = 1e9
    if others == "flags":
        amount[amount > 0] += 1.7e9
    X = np.c_[amount, rest]
    scores = fit(X[:3000], y[:3000]).decision_function(X[3000:])
    assert average_precision_score(y[3000:], scores) > 0.75  # 0.4 from presence alone


@pytest.mark.parametrize("dtype", ["float16", ">f8", "uint8", "bool"])
def test_any_numeric_type_equals_float64(mixed, dtype):
    X, y = np.nan_to_num(3 * mixed[0][:200]).clip(0, 9).astype(dtype), mixed[1][:200]
    expected = fit(X.astype(float), y).decision_function(X.astype(float))
    assert_array_equal(fit(X, y).decision_function(X), expected)


def test_mostly_zero_columns_give_one_model_in_any_container(mixed):
    X, y, model = mixed
    scores, same = model.decision_function(X), sparse.csr_matrix(X)
    assert_array_equal(fit(same[:1000], y[:1000]).decision_function(same), scores)
    singly = [model.decision_function(row)[0] for row in same[:50]]
    assert_allclose(singly, scores[:50], atol=1e-5)
    assert_allclose(model.to_keras()(X), model.predict_proba(X), atol=1e-5)


def test_the_lookup_of_bins_equals_the_product_with_all_features(mixed):
    X, _, model = mixed
    X = np.r_[X, 3 * X - 4000 * (X > 1000), -X]
    encoder = model._fitted.model.encoder
    features = encoder.encode(X)
    kernel = np.random.default_rng(0).normal(size=(7, features.shape[1]))
    product = FastProduct.from_kernel(encoder, kernel)
    assert len(product.lookups[0].columns) == 2
    assert_allclose(product(X), kernel @ features.T, atol=1e-5)


def test_the_fast_scorer_equals_the_forward_pass(mixed, table):
    for X, model in (mixed[0], mixed[2]), (table[0], table[3]):
        plain = model._fitted.model
        expected = plain.log_odds(NUMPY, plain.schema.transform(X).values, {})
        assert_allclose(model.decision_function(X), expected[0], atol=1e-4)


def test_text_is_read_when_transformers_are_set_to_return_frames(table):
    frame, y, _, model = table
    with config_context(transform_output="pandas"):
        scores = fit(frame[:3000], y[:3000]).decision_function(frame)
    assert_array_equal(scores, model.decision_function(frame))


def test_nullable_numbers_are_read_as_floats(rare):
    X, y = rare[0].round(), rare[1]
    X[::7, :3], X[:, 2] = np.nan, X[:, 2] > 0
    types = {0: "Int64", 1: "float32[pyarrow]", 2: "boolean", 3: "int8"}
    model = fit(X, y)
    frame = pd.DataFrame(X).astype(types)
    assert_array_equal(model.decision_function(frame), model.decision_function(X))


def test_huge_and_constant_columns_do_no_harm(rare):
    X, y = rare
    wild = np.c_[X * 1e30, np.ones(len(X)), np.full(len(X), np.nan)]
    wild[0, 0] = 1e300
    model = fit(wild[:800], y[:800])
    tame = roc_auc_score(y[800:], fit(X[:800], y[:800]).decision_function(X[800:]))
    assert roc_auc_score(y[800:], model.decision_function(wild[800:])) > tame - 0.02
    assert_allclose(
        fit(wild[:, 10:], y).predict_proba(wild[:1, 10:])[0, 1], y.mean(), 0.1
    )


@pytest.mark.parametrize("n_positives", [1, 2, 5])
def test_a_tiny_class_is_learned(n_positives):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.arange(200) < n_positives
    X[y] += 6
    assert_array_equal(fit(X, y).predict(X), y)
    if n_positives < 5:
        with pytest.raises(ValueError, match=f"Class True has {n_positives} rows"):
            fit(X, y, early_stopping=True)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1.0, np.inf], {}, "holds inf"),
        ([1.0, np.nan], {"encoding": None}, "holds nan"),
        ([1.0, 1e30], {"encoding": None}, r"holds 1e\+30"),
        (["a", "b"], {"encoding": None}, "has type"),
        ([[1], [2]], {}, "holds values of type list"),
        ([1j, 2j], {}, "holds values of type complex"),
    ],
)
def test_an_unusable_column_is_named(values, options, message):
    frame = pd.DataFrame({"fine": range(20), "bad": values * 10})
    with pytest.raises(ValueError, match=f"Column 'bad' of X {message}"):
        fit(frame, [0, 1] * 10, **options)


def test_bad_rows_are_refused_in_prediction_too(table):
    frame, _, _, model = table
    with pytest.raises(ValueError, match="Column 'stamp' of X holds -inf"):
        model.predict(frame.assign(stamp=-np.inf))
    with pytest.raises(ValueError, match="Column 'count' of X held only numbers"):
        model.predict(frame.assign(count="many"))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[frame.columns[::-1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": -1}, r"gamma must be a number in \[0, inf\); got -1"),
        ({"gamma": np.nan}, "gamma must be"),
        ({"class_weight": {"fraud": 2}}, "key 'fraud'.*cross_val_predict"),
        ({"class_weight": {1: -2}}, r"class_weight\[1\] must be"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"dropout": (0.1, 0.2, 0.3)}, "one for each of the 2 hidden layers"),
        ({"dropout": 1}, "dropout must be"),
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes must be"),
        ({"max_epochs": 2.5}, "max_epochs must be an integer .* or 'auto'"),
        ({"encoding": "ordinal"}, "encoding must be 'auto' or None"),
        ({"learning_rate": 1e9}, "diverged at learning_rate"),
    ],
)
def test_a_bad_option_is_named(rare, options, message):
    with pytest.raises(ValueError, match=message):
        fit(*rare, **options)


def test_bad_validation_sets_are_refused(rare):
    X, y = rare
    for arguments, message in [
        ({"X_val": X}, "both X_val and y_val"),
        ({"X_val": X[:5], "y_val": y}, "In X_val.* has 5 rows"),
        ({"X_val": X + np.inf, "y_val": y}, "In X_val.* holds inf"),
        ({"X_val": X, "y_val": y + 1}, r"labels \[2\]"),
        ({"X_val": X, "y_val": 0 * y}, "y_val has 1 class"),
    ]:
        with pytest.raises(ValueError, match=message):
            FocalMLPClassifier().fit(X, y, **arguments)


def test_a_huge_batch_is_clipped_and_a_huge_network_refused(rare):
    X, y = rare[0][:300], rare[1][:300]
    expected = fit(X, y, batch_size=512).decision_function(X)
    assert_array_equal(fit(X, y, batch_size=10**8).decision_function(X), expected)
    FocalMLPClassifier(batch_size=10**8).partial_fit(X, y, [0, 1]).partial_fit(X, y)
    for options in {"n_estimators": 10**7}, {"hidden_layer_sizes": (10**6, 10**6)}:
        with pytest.raises(MemoryError, match=r"hidden_layer_sizes.*n_estimators"):
            fit(X, y, **options)
