"""The cache gives what a fit without it gives, and hits while nothing has changed."""

import pickle
import subprocess
import sys
from threading import Lock

import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import Memory
from numpy.testing import assert_array_equal
from scipy import sparse, special
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skimbal import ThresholdTuner
from skimbal._threshold.cache.store import fit_cached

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
    "constant": "K = {'a': np.array([$])}\nstep = F(lambda X: [x * K['a'] for x in X])",
    "closure": "step = F((lambda k: lambda X: X * k)($))",
    "default": "step = F(lambda X, k=$: X * k)",
    "keyword default": "step = F(lambda X, *, k=$: X * k)",
    "partial": "step = F(functools.partial(lambda k, X: X * k, $))",
    "recursion": "def f(X, n=1): return f(X, 0) if n else X * $\nstep = F(f)",
    "cached helper": "@functools.cache\ndef k(): return $\nstep = F(lambda X: X * k())",
    "vectorized": "step = F(np.vectorize(lambda x: x * $).__call__)",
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


def model_from(source, number):
    namespace = {"__name__": "__main__"}
    exec(IMPORTS + source.replace("$", str(number)), namespace)
    return make_pipeline(namespace["step"], GaussianNB())


def n_stored(folder):
    return len(list(folder.rglob("output.pkl")))


def learned(memory, model):
    return fit_cached(memory, clone(model), X, y, {})[-1].theta_


@pytest.fixture
def trainings(monkeypatch):
    calls, fit = [], GaussianNB.fit
    monkeypatch.setattr(GaussianNB, "fit", lambda *args: calls.append(1) or fit(*args))
    return calls


@pytest.mark.parametrize("kind", SOURCES)
def test_an_edit_misses_and_the_same_code_hits(tmp_path, trainings, kind):
    means = np.array([X[y == code].mean(axis=0) for code in (0, 1)])
    for number in [2, 4, 2, 4]:
        assert_array_equal(
            learned(tmp_path, model_from(SOURCES[kind], number)), number * means
        )
    assert len(trainings) == 2


@pytest.mark.parametrize(
    "source",
    [
        "K = $\nstep = F(lambda X: X * globals()['K'])",
        "K = $\nstep = F(lambda X: X * eval('K'))",
        "import threading\nL = threading.Lock()\nstep = F(lambda X: L and X * $)",
    ],
)
def test_what_has_no_fingerprint_is_fitted(tmp_path, source):
    first, second = (learned(tmp_path, model_from(source, n)) for n in (2, 4))
    assert_array_equal(second, 2 * first)
    assert n_stored(tmp_path) == 0


class Locked(BaseEstimator):
    def fit(self, X, y):
        self.lock_ = Lock()
        return self


def test_what_cannot_be_stored_is_fitted(tmp_path):
    assert fit_cached(tmp_path, Locked(), X, y, {}).lock_
    (tmp_path / "file").touch()
    assert fit_cached(tmp_path / "file", GaussianNB(), X, y, {}).n_features_in_ == 2
    assert n_stored(tmp_path) == 0


def test_a_damaged_entry_is_fitted_again(tmp_path):
    expected = fit_cached(tmp_path, GaussianNB(), X, y, {}).theta_
    next(tmp_path.rglob("output.pkl")).write_bytes(pickle.dumps(b"no pickle"))
    assert_array_equal(fit_cached(tmp_path, GaussianNB(), X, y, {}).theta_, expected)


def test_errors_reach_the_user(tmp_path, trainings):
    with pytest.raises(ValueError, match="NaN"):
        fit_cached(tmp_path, GaussianNB(), X * np.nan, y, {})
    with pytest.raises(ValueError, match="'memory' should be"):
        fit_cached(3, GaussianNB(), X, y, {})
    assert len(trainings) == 1


def test_a_loaded_fit_holds_the_users_own_class(tmp_path):
    model = model_from(SOURCES["method"], 2)
    for _ in range(2):
        assert type(fit_cached(tmp_path, clone(model), X, y, {})[0]) is type(model[0])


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
        (on_frames, frame, y, {}),
        (on_frames, frame.replace({"text": {"a": "z"}}), y, {}),
        (dense, sparse.csr_array(X), y, {}),
        (dense, sparse.csr_array(-X), y, {}),
        (GaussianNB(), X, y, {}),
        (GaussianNB(), X, 1 - y, {}),
        (GaussianNB(), X, y, {"sample_weight": y + 1}),
    ]
    for model, *data in [*cases, (GaussianNB(), np.asfortranarray(X), y, {}), *cases]:
        fit_cached(tmp_path, clone(model), *data)
    assert n_stored(tmp_path) == len(cases)


def test_an_upgrade_misses(tmp_path, monkeypatch, trainings):
    installed = tmp_path / "site-packages" / "helper-1.0.dist-info"
    installed.mkdir(parents=True)
    monkeypatch.syspath_prepend(installed.parent)
    for count, change in enumerate(
        [
            lambda: (installed / "RECORD").write_text("helper.py,sha256=a"),
            lambda: (installed / "RECORD").write_text("helper.py,sha256=bb"),
            lambda: installed.rename(installed.with_name("helper-1.1.dist-info")),
            lambda: monkeypatch.setattr(sklearn, "__version__", "99.0"),
        ],
        start=1,
    ):
        change()
        for _ in range(2):
            fit_cached(tmp_path, GaussianNB(), X, y, {})
        assert len(trainings) == count


SCRIPT = """
import sys
from pathlib import Path
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from skimbal import ThresholdTuner
import helpers

def late(X):
    from helpers import scale
    return scale(X)

class Own(Base):
    def transform(self, X):
        return helpers.scale(X) if "a" in {"a", "b", "c"} else X

X, y = np.arange(80.0).reshape(40, 2), np.arange(40) % 2
for step in [F(helpers.scale), F(late), Own()]:
    model = make_pipeline(step, GaussianNB())
    tuner = ThresholdTuner(model, cv=2, memory=Path("cache"), n_jobs=int(sys.argv[1]))
    print(tuner.fit(X, y).estimator_[-1].theta_[0, 0])
"""


def test_a_file_edited_between_processes(tmp_path):
    (tmp_path / "script.py").write_text(IMPORTS + SCRIPT)
    for factor, n_jobs, n_fits in [(1, 1, 9), (1, 2, 9), (10, 1, 18)]:
        source = f"K = {factor}\ndef scale(X): return X * K"
        (tmp_path / "helpers.py").write_text(source)
        command = [sys.executable, "script.py", str(n_jobs)]
        printed = subprocess.check_output(command, cwd=tmp_path, text=True)
        assert printed.split() == [str(38.0 * factor)] * 3
        assert n_stored(tmp_path / "cache") == n_fits
