"""The networks under load: many rows, many columns, many fits and many processes.

Run ``python -m benchmarks.scale [rows] [text] [repeats] [parallel] [interrupt]``.
"""

import os
import signal
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GridSearchCV

from benchmarks._common import in_new_process, run_parts, seconds
from skimbal import FocalMLPClassifier, ThresholdTuner


def draw(n_rows, seed=0):
    """Return 20 columns, and labels that are 2% positive and not linear in them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 20), np.float32)
    return X, (
        X[:, 0] + X[:, 1] * X[:, 2] + rng.logistic(size=n_rows) / 2 > 3.7
    ).astype(int)


def private_megabytes():
    """Return resident memory less mapped files, as Linux reports it."""
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


@contextmanager
def growth(record):
    """Put the peak growth of private memory into `record`, after loading TensorFlow."""
    FocalMLPClassifier().fit(*draw(1000))
    samples, done = [private_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.02):
            samples.append(private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    yield
    done.set()
    record["Private memory, MB"] = max(samples) - samples[0]


def from_file(path, n_rows):
    X, y = (
        np.load(path / "X.npy", mmap_mode="r")[:n_rows],
        np.load(path / "y.npy")[:n_rows],
    )
    default, one_pass, streamed = (FocalMLPClassifier(random_state=0) for _ in range(3))

    def stream():
        for start in range(0, n_rows, 100_000):
            chunk = slice(start, start + 100_000)
            streamed.partial_fit(X[chunk], y[chunk], classes=[0, 1])

    record = {"Rows": f"{n_rows:,}"}
    with growth(record):
        record["Default fit, s"] = seconds(partial(default.fit, X, y), 1)
        one_pass.set_params(max_epochs=1)
        record["One pass, s"] = seconds(partial(one_pass.fit, X, y), 1)
        record["partial_fit, s"] = seconds(stream, 1)
        record["predict_proba, s"] = seconds(partial(default.predict_proba, X), 1)
    X, y = draw(200_000, seed=1)
    for name, model in ("default", default), ("partial_fit", streamed):
        record[f"AP, {name}"] = average_precision_score(y, model.decision_function(X))
    return record


def rows():
    """Fit and predict from a memory-mapped array of 20 columns."""
    with TemporaryDirectory() as folder:
        for name, array in zip("Xy", draw(10**7), strict=True):
            np.save(Path(folder) / f"{name}.npy", array)
        for n_rows in 10**5, 10**6, 10**7:
            yield in_new_process(from_file, Path(folder), n_rows)


def documents(n_rows=100_000, n_words=50_000, seed=0):
    """Return counts of 60 words a row, by Zipf's law; 5% of rows favour a topic."""
    rng = np.random.default_rng(seed)
    words = (n_words ** rng.random((n_rows, 60))).astype(np.int32)
    y = rng.random(n_rows) < 0.05
    words[y, :3] = np.random.default_rng(0).choice(n_words, 500)[
        rng.integers(500, size=(y.sum(), 3))
    ]
    X = sparse.csr_array(
        (
            np.ones(words.size, np.float32),
            words.ravel(),
            np.arange(0, words.size + 1, 60),
        ),
        (n_rows, n_words),
    )
    X.sum_duplicates()
    return X, y.astype(int)


def fit_documents():
    (X, y), (X_test, y_test) = documents(), documents(20_000, seed=1)
    model, record = FocalMLPClassifier(random_state=0), {}
    with growth(record):
        record["Fit, s"] = seconds(partial(model.fit, X, y), 1)
        record["predict_proba, s"] = seconds(partial(model.predict_proba, X), 1)
    return record | {"ROC AUC": roc_auc_score(y_test, model.decision_function(X_test))}


def text():
    """Default options on a sparse 100,000 x 50,000 matrix, which is 20 GB dense."""
    yield in_new_process(fit_documents)


def repeats():
    """A hundred fits, with the row count, seed and gamma varying."""
    X, y = draw(6000)
    for block in range(5):
        start = time.perf_counter()
        for i in range(20 * block, 20 * block + 20):
            model, n_rows = (
                FocalMLPClassifier(gamma=i / 25, random_state=i),
                5000 + 9 * i,
            )
            model.fit(X[:n_rows], y[:n_rows])
        yield {
            "Fits": f"{i - 18} to {i + 1}",
            "Seconds each": (time.perf_counter() - start) / 20,
            "Private memory, MB": private_megabytes(),
        }


def search(n_jobs):
    tuner = ThresholdTuner(FocalMLPClassifier(random_state=0))
    grid = {"estimator__gamma": [0, 0.5, 1, 2, 3, 5]}
    model = GridSearchCV(tuner, grid, cv=3, n_jobs=n_jobs)
    time = seconds(partial(model.fit, *draw(20_000)), 1)
    return {"n_jobs": n_jobs, "Seconds": time, "Best F1": model.best_score_}


def parallel():
    """A search of 19 tuned networks, start-up included."""
    yield in_new_process(search, 1)
    yield search(2)


def interrupt():
    """The wait after Ctrl-C, five seconds into a long fit."""
    X, y = draw(10**6)
    FocalMLPClassifier().fit(X[:1000], y[:1000])
    start = time.perf_counter()
    threading.Timer(5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with suppress(KeyboardInterrupt):
        FocalMLPClassifier(max_epochs=100).fit(X, y)
    yield {"Seconds": time.perf_counter() - start - 5}


if __name__ == "__main__":
    run_parts(__doc__, rows, text, repeats, parallel, interrupt)
