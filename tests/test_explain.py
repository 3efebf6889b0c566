"""`explain` and `feature_importances_`, on the networks and the discriminant."""

import pickle
import tracemalloc
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel

from skimbal import FisherDiscriminant, FocalMLPClassifier, WeightedMLPClassifier
from skimbal._utils.namespace import NUMPY

SMALL = {"hidden_layer_sizes": (16, 8), "n_estimators": 2, "random_state": 0}


def numbers(n_classes=2, n_rows=2000):
    """Three columns that matter, then noise, a row id and a constant."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    X[:, 4], X[:, 5] = np.arange(n_rows) / n_rows, 3
    risk = 2 * X[:, 0] - X[:, 1] + X[:, 2] + X[:, 0] * X[:, 1] / 2
    risk += rng.normal(size=n_rows) / 2
    X.flags.writeable = False
    return X, np.digitize(risk, [2.5, 1, 0][: n_classes - 1][::-1])


CASES = {
    "focal": (FocalMLPClassifier(**SMALL), 2),
    "weighted": (WeightedMLPClassifier(prior_correction=True, **SMALL), 3),
    "focal_3": (FocalMLPClassifier(gamma=3.5, class_weight={2: 4}, **SMALL), 3),
    "raw": (FocalMLPClassifier(encoding=None, **SMALL), 2),
    "fisher": (FisherDiscriminant(), 2),
    "fisher_3": (FisherDiscriminant(within="balanced", shrinkage="auto"), 3),
}
NETWORKS = ["focal", "weighted", "focal_3", "raw"]


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    model, n_classes = CASES[request.param]
    X, y = numbers(n_classes)
    return clone(model).fit(X, y), X


@pytest.fixture(scope="module")
def claims():
    """A model of a raw table, in which every sort of derived column matters."""
    rng, n = np.random.default_rng(0), 4000
    shop, item = rng.integers(8, size=(2, n))
    paid = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(9000, size=n), "h")
    days, words = rng.integers(30, size=n), rng.integers(40, size=(n, 3))
    frame = pd.DataFrame(
        {
            "shop": [f"S{i}" for i in shop],
            "item": [f"I{i}" for i in item],
            "paid": paid,
            "due": paid + pd.to_timedelta(days, "D"),
            "note": [f"about w{a} and w{b} or w{c}" for a, b, c in words],
            "noise": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "customer": [f"C{i}" for i in rng.integers(n // 3, size=n)],
            "row": np.arange(n),
            "same": "always",
        }
    )
    y = (shop == item) | (paid.hour == 3) | (days < 2) | (words == 0).any(axis=1)
    return FocalMLPClassifier(**SMALL).fit(frame, y), frame


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def assert_adds_up(model, X):
    result = model.explain(X)
    total = dense(result["values"]).sum(axis=1) + result["base_values"]
    assert_allclose(total, model.decision_function(X), rtol=1e-12, atol=1e-12)
    assert (result["base_values"] == result["base_values"][0]).all()
    return result


def shapley(worth, n_columns):
    """Return Shapley values, from the worth of every coalition, which is a mask."""
    masks = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns)) % 2 == 1
    worths, values = [worth(mask) for mask in masks], [0] * n_columns
    for i, j in zip(*np.nonzero(~masks), strict=True):
        weight = 1 / (n_columns * comb(n_columns - 1, masks[i].sum()))
        values[j] += weight * (worths[i + 2**j] - worths[i])
    return np.stack(values, axis=1)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("scale", [1, 0, 1000])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csc_matrix])
def test_values_add_up_to_the_decision_function(fitted, form, scale):
    model, X = fitted
    rows = form(X[:50] * scale)
    result = assert_adds_up(model, rows)
    assert result["values"].shape[:2] == (50, 6)
    assert result["feature_names"] == ["x0", "x1", "x2", "x3", "x4", "x5"]
    assert_array_equal(dense(result["data"]), dense(rows))
    assert result["data"] is not rows


def test_a_row_gets_the_same_values_alone_and_after_saving(fitted):
    model, X = fitted
    together = model.explain(np.tile(X, (3, 1)))["values"]
    opened = pickle.loads(pickle.dumps(model))
    for i in range(0, len(X), 199):
        alone = opened.explain(X[[i]])["values"][0]
        assert_allclose(alone, together[i + 4000], atol=1e-5)


@pytest.mark.parametrize("fitted", NETWORKS, indirect=True)
def test_values_are_close_to_exact_shapley_values(fitted):
    estimator, X = fitted
    model, rows = estimator._fitted.model, X[:100]
    features = model.encoder.transform(NUMPY, rows, {})

    def worth(mask):
        if estimator.encoding is None:
            mixed = np.where(mask, rows, X.mean(axis=0))
        else:  # the features are centred
            columns = [block.feature_columns for block in model.encoder.blocks]
            mixed = features * mask[np.concatenate(columns)]
        return model.combine(NUMPY, model.ensemble.logits(NUMPY, mixed)).T

    assert correlation(estimator.explain(rows)["values"], shapley(worth, 6)) > 0.98


@pytest.mark.parametrize("name", ["focal", "focal_3"])
def test_two_columns_get_their_exact_shapley_values(name):
    X, y = numbers(CASES[name][1])
    model, rows = clone(CASES[name][0]).fit(X[:, :2], y), X[:20, :2]
    exact = shapley(lambda mask: model.decision_function(rows * mask), 2)
    values = model.explain(sparse.csr_array(rows))["values"]
    assert_allclose(values.toarray(), exact, atol=1e-4)


def test_sparse_rows_are_compared_with_zeros(fitted):
    model, X = fitted
    rows = X[:40] * (np.random.default_rng(0).random((40, 6)) < 0.6)
    values = model.explain(sparse.csr_array(rows))["values"]
    exact = shapley(lambda mask: model.decision_function(rows * mask), 6)
    assert sparse.issparse(values)
    assert not values.toarray()[rows == 0].any()
    assert correlation(values.toarray(), exact) > 0.98


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [5, 200])
def test_the_discriminant_is_exact(n_classes, n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, [1, 2, 3, 4, 5, 6], (n_rows, 6)), np.arange(n_rows) % n_classes
    model = FisherDiscriminant(shrinkage=0.1).partial_fit(X[:3], y[:3], np.unique(y))
    model.partial_fit(X[3:], y[3:])
    exact = shapley(lambda m: model.decision_function(np.where(m, X, X.mean(0))), 6)
    assert_allclose(model.explain(X)["values"], exact, atol=1e-9)
    spreads = exact.std(axis=0).reshape(6, -1).sum(axis=1)
    assert_allclose(model.feature_importances_, spreads / spreads.sum())


def test_derived_columns_are_credited_to_their_sources(claims):
    model, frame = claims
    made = {type(d).__name__ for d in model._fitted.model.encoder.extractors}
    assert made == {"DateFeatures", "TargetEncoder", "TextEncoder"}
    values = pd.DataFrame(assert_adds_up(model, frame)["values"], columns=frame.columns)
    assert not values["same"].any()
    for columns, is_risky in [
        (["shop", "item"], frame["shop"].str[1] == frame["item"].str[1]),
        (["paid", "due"], (frame["due"] - frame["paid"]).dt.days < 2),
        (["note"], frame["note"].str.contains(r"w0\b")),
    ]:
        means = values[is_risky].mean()
        assert set(means.nlargest(len(columns)).index) == set(columns)
        assert means[columns].min() > 0.6 * means.max()


def test_every_container_gives_the_same_values_and_its_own_cells(claims):
    model, frame = claims
    rows = frame[frame["noise"].isna()][:5]
    expected = model.explain(rows)
    assert expected["feature_names"] == list(frame)
    assert list(expected["data"][0, :5]) == [str(cell) for cell in rows.iloc[0, :5]]
    assert np.isnan(expected["data"][0, 5])
    records = [
        record | {"noise": None, "more": 1} for record in rows.to_dict("records")
    ]
    for X in records, pl.from_pandas(rows):
        result = model.explain(X)
        assert_array_equal(result["values"], expected["values"])
        assert_array_equal(result["data"].astype(str), expected["data"].astype(str))


def test_an_unused_column_may_hold_anything(claims):
    model, frame = claims
    odd = [np.arange(2), {"a": 1}, pd.NA, np.timedelta64(1, "D")]
    records = [frame.iloc[0].to_dict() | {"same": cell} for cell in odd]
    shown = model.explain(records)["data"][:, -1]
    assert list(map(str, shown)) == ["[0 1]", "{'a': 1}", "nan", "1 days"]


def test_a_frame_of_numbers_gives_floats():
    X, y = numbers(n_rows=200)
    frame = pd.DataFrame(X).add_prefix("c").astype({"c4": int, "c5": "Int64"})
    for model in FocalMLPClassifier(**SMALL), FisherDiscriminant():
        result = model.fit(frame, y).explain(frame)
        assert_array_equal(result["data"], frame.to_numpy(float), strict=True)
        assert not result["values"][:, 4:].any()
        assert not model.feature_importances_[4:].any()


@pytest.mark.parametrize("name", ["focal_3", "raw", "fisher", "fisher_3"])
def test_wide_sparse_rows_stay_sparse(name):
    model, n_classes = CASES[name]
    rng = np.random.default_rng(0)
    y = np.arange(300) % n_classes
    noise = sparse.random_array((300, 20_000), density=5e-4, rng=rng)
    X = sparse.hstack([noise, sparse.csr_array(np.eye(3)[y][:, 1:])], format="csr")
    quick = {"hidden_layer_sizes": (4,), "max_epochs": 30} if name in NETWORKS else {}
    model = clone(model).set_params(**quick).fit(X, y)
    assert_adds_up(model, X[:20])
    assert_adds_up(model, X[:3].toarray())
    assert model.feature_importances_.argmax() >= 20_000

    many = sparse.vstack([X] * 10)
    tracemalloc.start()
    values = model.explain(many)["values"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.nnz <= many.nnz * n_classes
    assert peak < 8 * 3000 * 20_000 / 10


def test_bad_rows_are_refused(fitted):
    model, X = fitted
    with pytest.raises(NotFittedError):
        clone(model).explain(X)
    assert not hasattr(clone(model), "feature_importances_")
    with pytest.raises(ValueError, match="has 2 features"):
        model.explain(X[:, :2])
    with pytest.raises(ValueError, match="inf"):
        model.explain(np.full((2, 6), np.inf))


def assert_ranks_the_columns(importances):
    assert importances.sum() == pytest.approx(1)
    assert importances.argmax() == 0
    assert importances[3:].max() < importances[:3].min() / 3


def test_noise_and_a_row_id_matter_least(fitted):
    assert_ranks_the_columns(fitted[0].feature_importances_)


def test_noise_and_the_row_id_of_a_raw_table_matter_least(claims):
    importances = claims[0].feature_importances_
    assert importances[5:].max() < importances[:5].min() / 5
    assert importances[-1] == 0


@pytest.mark.parametrize("name", ["focal", "raw"])
def test_importances_follow_partial_fit(name):
    model, (X, y) = clone(CASES[name][0]), numbers(n_rows=12_000)
    model.set_params(n_estimators=5)
    for rows in np.random.default_rng(0).permutation(len(y)).reshape(4, -1):
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    before = model.feature_importances_
    assert_ranks_the_columns(before)
    model.partial_fit(X[y == 0][:3], [0, 0, 0])
    assert_allclose(model.feature_importances_, before, atol=1e-3)


@pytest.mark.parametrize("name", ["focal", "fisher"])
def test_selectors_keep_the_columns_that_matter(name):
    model, (X, y) = CASES[name][0], numbers()
    X = X * [1000, 1, 1, 0.001, 1, 1]
    getter = "feature_importances_" if name == "fisher" else "auto"
    for selector in (
        SelectFromModel(model, threshold="median", importance_getter=getter),
        RFE(model, n_features_to_select=3, step=2, importance_getter=getter),
    ):
        assert_array_equal(selector.fit(X, y).get_support(indices=True), [0, 1, 2])


def test_importances_of_many_classes_follow_all_their_contributions():
    rng = np.random.default_rng(0)
    y = rng.integers(12, size=2400)
    X = rng.normal(size=(12, 5))[y] * [4, 2, 1, 0, 0] + rng.normal(size=(2400, 5))
    model = FocalMLPClassifier(n_estimators=2, random_state=0).fit(X, y)
    sizes = np.abs(model.explain(X)["values"]).mean(axis=(0, 2))
    assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=0.03)
