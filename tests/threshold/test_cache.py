"""The cache gives what a fit without it gives, and hits while nothing has changed."""

import pickle
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from joblib import Memory
from numpy.testing import assert_array_equal
from scipy import sparse, special
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skimbal import ThresholdTuner

X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2

IMPORTS = """
import dataclasses, functools
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer as F
class Base(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, sample_weight=None): return self
"""
# Each makes a `step`, and is edited by putting another number for the $.
SOURCES = {
    "function": "def f(X): return X * $\nstep = F(f)",
    "lambda": "step = F(lambda X: X * $)",
    "helper": "def g(X): return X * $\nstep = F(lambda X: g(X))",
    "constant": "K = {'a': np.array([$])}\nstep = F(lambda X: X * K['a'])",
    "closure": "step = F((lambda k: lambda X: X * k)($))",
    "default": "step = F(lambda X, k=$: X * k)",
    "keyword default": "step = F(lambda X, *, k=$: X * k)",
    "partial": "step = F(functools.partial(lambda k, X: X * k, $))",
    "recursion": "def f(X, n=1): return f(X, 0) if n else X * $\nstep = F(f)",
    "set": "step = F(lambda X: X * $ if 'a' in {'a', 'b', 'c'} else X)",
    "method": "class T(Base):\n def transform(self, X): return X * $\nstep = T()",
    "inherited property": (
        "class A(Base):\n k = property(lambda self: $)\n"
        "class T(A):\n def transform(self, X): return X * self.k\nstep = T()"
    ),
    "dataclass": (
        "@dataclasses.dataclass\nclass C:\n k: int = 1\n"
        " def __call__(self, X): return X * self.k * $\nstep = F(C())"
    ),
}


@pytest.fixture(autouse=True)
def empty_script(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))


def model_from(source, number):
    namespace = vars(sys.modules["__main__"])
    exec(IMPORTS + source.replace("$", str(number)), namespace)
    return make_pipeline(namespace["step"], GaussianNB())


def n_stored(folder):
    return len(list(folder.rglob("output.pkl")))


def fitted(memory, model, X=X, y=y, sample_weight=None):
    """Return the model after one fit through the cache."""
    tuner = ThresholdTuner(model, threshold=0.5, memory=memory)
    return tuner.fit(X, y, sample_weight).estimator_


@pytest.fixture
def trainings(monkeypatch):
    calls, fit = [], GaussianNB.fit
    monkeypatch.setattr(GaussianNB, "fit", lambda *args: calls.append(1) or fit(*args))
    return calls


@pytest.mark.parametrize("kind", SOURCES)
def test_an_edit_misses_and_the_same_code_hits(tmp_path, trainings, kind):
    means = np.array([X[y == code].mean(axis=0) for code in (0, 1)])
    for number in 2, 4:
        model = model_from(SOURCES[kind], number)
        for _ in range(3):
            assert_array_equal(fitted(tmp_path, model)[-1].theta_, number * means)
    assert len(trainings) == 2


def test_a_lambda_hits_when_it_is_defined_again(tmp_path, trainings):
    for _ in range(2):
        fitted(tmp_path, model_from(SOURCES["lambda"], 2))
    assert len(trainings) == 1


def test_a_changed_option_misses(tmp_path, trainings):
    for smoothing in [0.1, 0.2, 0.1]:
        model = fitted(tmp_path, GaussianNB(var_smoothing=smoothing))
        assert model.epsilon_ == smoothing * X.var(axis=0).max()
    assert len(trainings) == 2


def test_a_damaged_entry_is_fitted_again(tmp_path):
    expected = fitted(tmp_path, GaussianNB()).theta_
    next(tmp_path.rglob("output.pkl")).write_bytes(b"no pickle")
    assert_array_equal(fitted(tmp_path, GaussianNB()).theta_, expected)


def test_errors_reach_the_user(tmp_path, trainings):
    with pytest.raises(ValueError, match="NaN"):
        fitted(tmp_path, GaussianNB(), X * np.nan)
    with pytest.raises(ValueError, match="'memory' should be"):
        fitted(3, GaussianNB())
    assert len(trainings) == 1


def test_a_path_a_string_and_a_memory_are_one_cache(tmp_path, trainings):
    model = make_pipeline(FunctionTransformer(special.expit), GaussianNB())
    for memory in [tmp_path, str(tmp_path), Memory(str(tmp_path), verbose=0)]:
        ThresholdTuner(model, cv=2, memory=memory).fit(X, y)
    assert len(trainings) == 3


def test_the_data_counts_by_value(tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "text": ["a", "b", "c"] * 20})
    frame = frame.assign(kind=frame["text"].astype("category"), day=pd.Timestamp(0))
    columns = make_column_transformer((OneHotEncoder(sparse_output=False), ["text"]))
    on_frames = make_pipeline(columns, HistGradientBoostingClassifier(max_iter=1))
    dense = make_pipeline(FunctionTransformer(lambda X: X.toarray()), GaussianNB())
    cases = [
        (on_frames, frame, y),
        (on_frames, frame.replace({"text": {"a": "z"}}), y),
        (dense, sparse.csr_array(X), y),
        (dense, sparse.csr_array(-X), y),
        (GaussianNB(), X, y),
        (GaussianNB(), X, 1 - y),
        (GaussianNB(), X, y, y + 1),
    ]
    for case in 2 * cases:
        fitted(tmp_path, *case)
    assert n_stored(tmp_path) == len(cases)


@pytest.mark.parametrize("kind", ["function", "lambda", "method"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_search_over_thresholds_stores_each_fit_once(tmp_path, kind, n_jobs):
    model, grid = model_from(SOURCES[kind], 2), {"threshold": ["auto", 0.3, 0.6]}
    cached, plain = (
        GridSearchCV(
            ThresholdTuner(model, cv=2, memory=memory), grid, cv=2, n_jobs=n_jobs
        )
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for memory in (tmp_path, None)
    )
    assert_array_equal(cached, plain)
    # Each outer fold has two inner fits and a final one. The refit has one to three.
    assert 2 * 3 < n_stored(tmp_path) <= 3 * 3


def test_a_loaded_fit_holds_a_scripts_own_function(tmp_path):
    model = model_from(SOURCES["function"], 2)
    for _ in range(2):
        assert (
            pickle.loads(pickle.dumps(fitted(tmp_path, model)))[0].func is model[0].func
        )
    assert n_stored(tmp_path) == 1
