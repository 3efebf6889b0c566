"""With more columns than rows: the same model, at a cost that follows the rows."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.covariance import oas
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from skimbal import FisherDiscriminant

rng = np.random.default_rng(0)
y = np.arange(40) % 3
X = (rng.normal(size=(40, 90)) + 0.4 * y[:, None]) * rng.uniform(0.2, 5, 90)
NEW = rng.normal(size=(10, 90))
COUNTS = rng.integers(3, 9, 40) * (np.arange(40) != 7)


@pytest.fixture(params=["pooled", "balanced"])
def within(request):
    return request.param


@pytest.fixture(params=[None, 0.2, 1, "auto"])
def model(request, within):
    return FisherDiscriminant(within=within, shrinkage=request.param)


def assert_same(first, second, tolerance=1e-7):
    for read in [
        lambda model: model.covariance_,
        lambda model: model.means_,
        lambda model: model.decision_function(NEW),
        lambda model: model.transform(NEW),
    ]:
        expected = read(second)
        assert_allclose(read(first), expected, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize("shrinkage", [1e-4, 0.2, 1])
def test_shrinkage_equals_ldas(shrinkage):
    model = FisherDiscriminant(shrinkage=shrinkage).fit(X, y)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage).fit(X, y)
    assert_allclose(model.covariance_, lda.covariance_, atol=1e-10)
    differences = [np.diff(each.decision_function(NEW)) for each in (model, lda)]
    assert_allclose(*differences, rtol=1e-7)


@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_the_coefficients_equal_the_formula(shrinkage):
    means = np.array([X[y == code].mean(axis=0) for code in range(3)])
    scales = (X - means[y]).std(axis=0)
    standard = (X - means[y]) / scales
    correlation = oas(standard)[0] if shrinkage else np.cov(standard.T, ddof=0)
    inverse = np.linalg.pinv(correlation, 1e-10) / np.outer(scales, scales)
    model = FisherDiscriminant(shrinkage=shrinkage).fit(X, y)
    assert_allclose(model.coef_, (means - X.mean(axis=0)) @ inverse, atol=1e-9)


@pytest.mark.parametrize("kind", ["dense", "sparse", "flagged", "of low rank"])
def test_weighted_rows_equal_repeats_that_outnumber_the_columns(model, kind):
    rng = np.random.default_rng(0)
    rows = {
        "dense": X,
        "sparse": np.c_[X[:, :1] + 1e4, X[:, 1:] * (rng.random((40, 89)) < 0.03)],
        "flagged": np.c_[X[:, 2:], y == 0, np.full(40, 0.1)],
        "of low rank": X[:, :5] @ rng.normal(size=(5, 90)),
    }[kind]
    tall = clone(model).fit(rows.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    given = sparse.csr_array(rows) if kind == "sparse" else rows
    assert_same(model.fit(given, y, COUNTS), tall)


def test_chunks_equal_one_fit_before_and_after_the_rows_catch_up(model):
    more = np.random.default_rng(1).normal(size=(80, 90))
    rows, labels = np.vstack([X, more]).round(), np.arange(120) % 3
    forms = [np.int8, np.float32, sparse.csr_array, np.array, np.array]
    ends = [1, 20, 40, 100, 120]
    for form, start, end in zip(forms, [0, *ends], ends, strict=False):
        model.partial_fit(form(rows[start:end]), labels[start:end], classes=[0, 1, 2])
        model = pickle.loads(pickle.dumps(model))
        if end > 1:
            assert_same(model, clone(model).fit(rows[:end], labels[:end]))


def test_the_model_rests_on_neither_the_users_array_nor_later_options(model):
    rows, expected = X.copy(), clone(model).fit(X, y)
    model.fit(rows, y).set_params(within="pooled", shrinkage=0.7)
    rows[:] = 0
    assert_same(model, expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "contains NaN"), (1e200, "column 4 .* too large")]
)
def test_bad_values_are_named(form, value, message):
    bad = X.copy()
    bad[-1, 4] = value
    with pytest.raises(ValueError, match=message):
        FisherDiscriminant().fit(form(bad), y)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_memory_and_the_saved_size_follow_the_rows(model, is_sparse):
    rows = sparse.random_array(
        (120, 20_000), density=0.002, format="csr", random_state=0
    )
    rows, dense_size = rows if is_sparse else rows.toarray(), 8 * 120 * 20_000
    tracemalloc.start()
    model.fit(rows, np.arange(120) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (0.3 if is_sparse else 3.5) * dense_size
    assert len(pickle.dumps(model)) < (0.1 if is_sparse else 1.1) * dense_size
