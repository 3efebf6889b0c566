"""Very many sparse columns, whose weights are trained only where rows touch them."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from skimbal import FocalMLPClassifier
from skimbal._mlp import sparse_kernel

SMALL = {"n_estimators": 2, "random_state": 0}


@pytest.fixture(scope="module")
def documents():
    """Twenty words a row. Most positives have one of the first thirty."""
    rng, n = np.random.default_rng(0), 6000
    words, y = rng.integers(5000, size=(n, 20)), rng.random(n) < 0.1
    words[y, 0] = rng.integers(40, size=y.sum()) ** 2 // 40
    starts = np.arange(0, words.size + 1, 20)
    X = sparse.csr_array((np.ones(words.size), words.ravel(), starts), (n, 5000))
    X.sum_duplicates()
    return X[:4000], y[:4000], X[4000:], y[4000:]


def auc(model, documents):
    return roc_auc_score(documents[3], model.decision_function(documents[2]))


def test_it_ranks_as_well_as_a_linear_model_and_is_repeatable(documents):
    X, y, X_new, _ = documents
    model, again = (FocalMLPClassifier(**SMALL).fit(X, y) for _ in range(2))
    assert sparse_kernel.n_sparse_features(model._fitted.model.encoder, None) > 4900
    linear = LogisticRegression().fit(X, y)
    assert auc(model, documents) > auc(linear, documents) - 0.02
    assert_array_equal(model.decision_function(X_new), again.decision_function(X_new))


def test_chunks_go_on_through_a_save_and_leave_earlier_models_intact(documents):
    X, y, X_new, _ = documents
    model = FocalMLPClassifier(**SMALL).partial_fit(X, y, classes=[False, True])
    first, saved = model._fitted, pickle.dumps(model)
    before, opened = first.model.ensemble.first_kernel.copy(), pickle.loads(saved)
    for each in model, opened:
        each.partial_fit(X, y).partial_fit(0 * X[:5], y[:5]).partial_fit(X, y)
    assert_array_equal(opened.decision_function(X_new), model.decision_function(X_new))
    assert_array_equal(first.model.ensemble.first_kernel, before)
    for _ in range(6):
        model.partial_fit(X, y)
    assert auc(model, documents) > 0.9


def test_a_model_whose_optimiser_holds_every_column_keeps_it(documents, monkeypatch):
    X, y = documents[0][:600], documents[1][:600]
    with monkeypatch.context() as patch:
        patch.setattr(sparse_kernel, "MIN_SPARSE_FEATURES", np.inf)
        old = FocalMLPClassifier(**SMALL).partial_fit(X, y, classes=[False, True])
        old._result = replace(old._fitted, stream=None)
        expected = pickle.loads(pickle.dumps(old)).partial_fit(X, y).predict_proba(X)
    assert_array_equal(old.partial_fit(X, y).predict_proba(X), expected)


def test_wide_noise_does_not_drown_the_dense_columns():
    X, y = make_classification(4000, 10, n_informative=5, weights=[0.9], random_state=1)
    noise = sparse.random_array((4000, 4500), density=3e-3, rng=0) > 0
    scores = []
    for table in X, sparse.hstack([X, noise], "csr", float):
        model = FocalMLPClassifier(**SMALL).fit(table[:1500], y[:1500])
        scores.append(roc_auc_score(y[1500:], model.decision_function(table[1500:])))
    assert scores[1] > scores[0] - 0.015
