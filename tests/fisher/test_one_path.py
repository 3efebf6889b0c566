"""Weights, chunks and every form of X give the model of one plain fit."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

from skimbal import FisherDiscriminant

X, y = make_classification(
    600,
    6,
    n_informative=4,
    n_redundant=0,
    n_classes=3,
    weights=[0.8, 0.15],
    random_state=0,
)


@pytest.fixture(params=[{}, {"within": "balanced", "shrinkage": "auto"}], ids=str)
def model(request):
    return FisherDiscriminant(**request.param)


def assert_same(first, second, rows=X, atol=1e-10):
    assert_allclose(first.covariance_, second.covariance_, atol=atol)
    assert_allclose(first.predict_proba(rows), second.predict_proba(rows), atol=atol)
    assert_allclose(first.transform(rows), second.transform(rows), atol=atol)


def test_integer_weights_equal_repeated_and_removed_rows(model):
    weights = np.random.default_rng(0).integers(4, size=len(y))
    wild = np.where(weights[:, None] > 0, X, 1e300)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same(model.fit(wild, y, weights), repeated)


def test_weights_that_sum_to_one_equal_no_weights(model):
    assert_same(clone(model).fit(X, y, np.full(len(y), 1 / len(y))), model.fit(X, y))


def test_a_class_with_no_weight_has_no_probability(model):
    probabilities = model.fit(X, y, y != 1).predict_proba(X)
    without = model.fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert_allclose(probabilities, np.insert(without, 1, 0, axis=1), atol=1e-10)


@pytest.mark.parametrize(("offset", "atol"), [(0, 1e-10), (1e9, 1e-5)])
def test_sorted_chunks_equal_one_fit(model, offset, atol):
    whole = clone(model).fit(X + offset, y)
    for rows in np.split(np.argsort(y), [1, 2, 100, 300, 590]):
        model.partial_fit(X[rows] + offset, y[rows], classes=[2, 1, 0])
        assert_allclose(model.predict_proba(X + offset).sum(axis=1), 1)
    assert_same(model, whole, X + offset, atol)
    assert_allclose(model.coef_, whole.fit(X, y).coef_, atol=atol)


def test_only_the_class_seen_so_far_is_predicted():
    model = FisherDiscriminant(priors="uniform").partial_fit(X, ["b"] * 600, ["a", "b"])
    assert_array_equal(model.predict_proba(X[:1]), [[0, 1]])


def test_many_blocks_and_classes_equal_the_two_pass_formula():
    rng = np.random.default_rng(0)
    labels = rng.integers(300, size=150_000) * (rng.random(150_000) < 0.2)
    rows, weights = rng.normal(size=(150_000, 3)) + labels[:, None], rng.random(150_000)
    model = FisherDiscriminant().fit(rows, labels, weights)
    sums = np.column_stack([np.bincount(labels, weights * column) for column in rows.T])
    means = sums / np.bincount(labels, weights)[:, None]
    expected = np.cov((rows - means[labels]).T, aweights=weights, ddof=0)
    assert_allclose(model.means_, means, atol=1e-12)
    assert_allclose(model.covariance_, expected, atol=1e-12)


@pytest.mark.parametrize(
    "convert",
    [sparse.csr_array, sparse.csc_matrix, np.asfortranarray, np.float32, np.uint8],
)
def test_every_form_of_input_equals_dense_float64(model, convert):
    rows, labels = np.tile((X * 20).clip(0, 255).round(), (20, 1)), np.tile(y, 20)
    expected = clone(model).fit(rows, labels)
    model.fit(convert(rows), labels)
    assert_same(model, expected, convert(rows))
    assert_allclose(model.transform(convert(rows)), model.transform(rows), atol=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
def test_very_sparse_rows_equal_dense_ones_despite_an_offset(model, weighted):
    rng = np.random.default_rng(0)
    labels = np.tile(y, 20)
    rare = rng.normal(size=(len(labels), 150)) * (rng.random((len(labels), 150)) < 0.01)
    rows = np.c_[np.tile(X[:, :2], (20, 1)) + 1e7, np.full(len(labels), 0.1), rare]
    weights = rng.integers(3, size=len(labels)) if weighted else None
    expected, given = clone(model).fit(rows, labels, weights), sparse.csr_array(rows)
    model.fit(given, labels, weights)
    assert_allclose(model.covariance_, expected.covariance_, atol=1e-8)
    assert_allclose(model.predict_proba(given), expected.predict_proba(rows), atol=1e-6)
    assert_array_equal(given.toarray(), rows)


def test_a_read_only_memory_map_equals_an_array(model, tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same(clone(model).fit(mapped, y), model.fit(X, y), mapped)


@pytest.mark.parametrize(
    "convert", [np.uint8, np.float32, np.asfortranarray, sparse.csr_array]
)
def test_input_is_not_copied_whole(convert):
    rng = np.random.default_rng(0)
    rows = convert(1.0 * (rng.random((150_000, 100)) < 0.05))
    labels = rng.integers(2, size=150_000)
    tracemalloc.start()
    with threadpool_limits(1):  # each thread holds a block
        FisherDiscriminant().fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # X as float64 is 120e6


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "contains NaN"), (np.inf, "infinity"), (1e200, "column 4 .* too large")],
)
def test_a_failed_call_changes_nothing(model, method, value, message):
    before = pickle.dumps(model.fit(X, y))
    bad = (X[:, :5] if method == "fit" else X).copy()
    bad[-1, 4] = value
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(bad, y)
    assert pickle.dumps(model) == before


def test_earlier_results_survive_partial_fit(model):
    means = model.fit(X, y).means_
    kept = means.copy()
    model.partial_fit(X + 1, y)
    assert_array_equal(means, kept)


def test_partial_fit_names_what_does_not_match():
    with pytest.raises(ValueError, match="classes must be passed on the first call"):
        FisherDiscriminant().partial_fit(X, y)
    model = FisherDiscriminant().fit(X, y)
    with pytest.raises(ValueError, match=r"labels \[3\], which are not among"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match=r"but was \[0, 1, 2\] before"):
        model.partial_fit(X, y, classes=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="600 rows, but y has 599"):
        model.partial_fit(X, y[1:])
    with pytest.raises(ValueError, match="earlier rows were pooled"):
        model.set_params(within="balanced").partial_fit(X, y)
