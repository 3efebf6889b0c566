"""Every public call on each shape of input, beside the fastest peer that can do it.

Run ``python -m benchmarks.calls [networks] [same_network] [fisher] [tuner] [others]``.
Times are warm. Memory is the peak that Python and NumPy allocate, so it leaves out
TensorFlow's and CatBoost's own. A row is marked where the peer is faster.
"""

import pickle
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TunedThresholdClassifierCV, cross_validate
from sklearn.neural_network import MLPClassifier

from benchmarks._common import PLAIN_RECIPE, peak_megabytes, run_parts, seconds
from benchmarks.quality import CatBoost
from skimbal import (
    FisherDiscriminant,
    FocalMLPClassifier,
    ThresholdTuner,
    compare,
    tune_threshold,
)

warnings.simplefilter("ignore", ConvergenceWarning)
PREDICTIONS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]


def inputs():
    """Yield the name, X and y of each input."""
    rng = np.random.default_rng(1)
    for name, shape in [
        ("small", (500, 10)),
        ("large", (100_000, 30)),
        ("wide", (2000, 500)),
        ("sparse", (10_000, 500)),
        ("frame", (20_000, 20)),
    ]:
        X = rng.normal(size=shape)
        if name == "sparse":
            X[:, 3:] *= rng.random((shape[0], shape[1] - 3)) < 0.01
        y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 2.7).astype(int)
        convert = {"sparse": sparse.csr_matrix, "frame": pd.DataFrame}
        yield name, convert.get(name, np.asarray)(X), y


def best_time(call):
    """Repeat a call for about a fifth of a second."""
    first = seconds(call, 1)
    return min(first, seconds(call, int(0.2 / first))) if first < 0.2 else first


def race(job, data, ours, peers):
    """Time a call and its peers. The run that measures memory also warms it up."""
    memory, own = peak_megabytes(ours), best_time(ours)
    times = {name: best_time(peer) for name, peer in peers.items()}
    fastest = min(times, key=times.get)
    ratio = times[fastest] / own
    return {
        "Call": job,
        "Input": data,
        "ms": 1000 * own,
        "MB": round(memory, 1),
        "Fastest peer": fastest,
        "Peer, ms": 1000 * times[fastest],
        "Peer / skimbal": f"{ratio:.2f}" if ratio >= 0.95 else f"**{ratio:.2f}**",
    }


def round_trip(model):
    return pickle.loads(pickle.dumps(model))


def all_calls(data, X, y, ours, peers, methods):
    """Race fitting, each method and pickling. A peer that lacks a method predicts."""
    fits = {name: partial(peer.fit, X, y) for name, peer in peers.items()}
    yield race("fit", data, partial(ours.fit, X, y), fits)
    jobs = [(method, method, X) for method in methods]
    for job, method, rows in [*jobs, ("one row", "predict_proba", X[:1])]:
        calls = {
            name: partial(getattr(peer, method, peer.predict_proba), rows)
            for name, peer in peers.items()
        }
        yield race(job, data, partial(getattr(ours, method), rows), calls)
    trips = {name: partial(round_trip, peer) for name, peer in peers.items()}
    yield race("pickle", data, partial(round_trip, ours), trips)


def race_partial_fit(data, X, y, ours, peer):
    steps = [partial(m.partial_fit, X, y, classes=[0, 1]) for m in (ours, peer)]
    return race("partial_fit", data, steps[0], {"MLPClassifier": steps[1]})


def networks():
    """The default network beside default CatBoost and MLPClassifier."""
    for data, X, y in inputs():
        peers = {
            "CatBoost": CatBoost(0),
            "MLPClassifier": MLPClassifier(random_state=0),
        }
        yield from all_calls(
            data, X, y, FocalMLPClassifier(random_state=0), peers, PREDICTIONS
        )
        ours, peer = FocalMLPClassifier(random_state=0), MLPClassifier(random_state=0)
        yield race_partial_fit(data, X, y, ours, peer)


def same_network():
    """One network of MLPClassifier's shape on the same features, for ten passes."""
    shape = {"hidden_layer_sizes": (100,), "batch_size": 200, "random_state": 0}
    options = PLAIN_RECIPE | shape | {"dropout": 0, "max_epochs": 10}
    for data, X, y in inputs():
        ours, peer = FocalMLPClassifier(**options), MLPClassifier(max_iter=10, **shape)
        yield from all_calls(data, X, y, ours, {"MLPClassifier": peer}, PREDICTIONS)
        yield race_partial_fit(data, X, y, ours, peer)


def fisher():
    """FisherDiscriminant beside LDA, or logistic regression if X is sparse."""
    for data, X, y in inputs():
        peers = {f"LDA {solver}": LDA(solver=solver) for solver in ("svd", "lsqr")}
        if sparse.issparse(X):
            peers = {"LogisticRegression": LogisticRegression()}
        ours = FisherDiscriminant()
        yield from all_calls(data, X, y, ours, peers, PREDICTIONS)
        if not sparse.issparse(X):
            peer = {"LDA svd": partial(peers["LDA svd"].transform, X)}
            yield race("transform", data, partial(ours.transform, X), peer)


def tuner():
    """ThresholdTuner beside scikit-learn's, both around logistic regression."""
    name = "TunedThresholdClassifierCV"
    for data, X, y in inputs():
        ours = ThresholdTuner(LogisticRegression())
        peer = TunedThresholdClassifierCV(LogisticRegression(), scoring="f1")
        yield from all_calls(data, X, y, ours, {name: peer}, PREDICTIONS)
        model = FrozenEstimator(ours.estimator_)
        prefit = clone(peer).set_params(estimator=model, cv="prefit", refit=False)
        again = {name: partial(prefit.fit, X, y)}
        yield race("fit, frozen", data, partial(ThresholdTuner(model).fit, X, y), again)
        yield race("retune", data, partial(ours.retune, min_recall=0.8), again)
        search = partial(tune_threshold, y, model.predict_proba(X)[:, 1])
        yield race("tune_threshold", data, search, again)


def others():
    """compare beside cross_validate of a model and its tuned twin, and the import."""
    model = LogisticRegression()
    scoring = ["average_precision", "roc_auc", "f1", "recall", "neg_brier_score"]

    def by_hand(X, y):
        for strategy in model, TunedThresholdClassifierCV(model, scoring="f1"):
            cross_validate(strategy, X, y, cv=3, scoring=scoring)

    for data, X, y in inputs():
        ours = partial(compare, X, y, {"model": model})
        yield race("compare", data, ours, {"cross_validate": partial(by_hand, X, y)})

    def load(module):
        return partial(
            subprocess.run, [sys.executable, "-c", f"import {module}"], check=True
        )

    peers = {name: load(name) for name in ("imblearn", "sklearn.neural_network")}
    yield race("import", "", load("skimbal"), peers)


if __name__ == "__main__":
    run_parts(__doc__, networks, same_network, fisher, tuner, others)
