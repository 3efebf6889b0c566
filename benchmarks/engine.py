"""The plain recipe on 64,000 x 10, beside Keras and scikit-learn's MLPClassifier.

Run ``python -m benchmarks.engine [fit] [predict] [recompilation]``.
"""

import warnings
from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from benchmarks._common import (
    PLAIN_RECIPE,
    in_new_process,
    keras_network,
    run_parts,
    seconds,
)
from skimbal import FocalMLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)


def split(seed=0):
    X, y = make_classification(
        100_000, 10, n_redundant=0, weights=[0.99], random_state=seed
    )
    return train_test_split(X, y, train_size=64_000, stratify=y, random_state=0)


def ours(seed=0):
    return FocalMLPClassifier(**PLAIN_RECIPE, random_state=seed)


def peer(seed=0):
    options = {"batch_size": 128, "max_iter": 16, "n_iter_no_change": 16, "alpha": 0}
    return MLPClassifier((64, 32), **options, random_state=seed)


class KerasNetwork:
    def __init__(self, seed):
        import keras

        keras.utils.set_random_seed(seed)
        self.model = keras_network(gamma=2.0)

    def fit(self, X, y):
        self.model.fit(X, y, batch_size=128, epochs=16, verbose=0)

    def predict_proba(self, X):
        return self.model.predict(X, batch_size=4096, verbose=0)


def fit_on_five_draws(make):
    """Return the first fit's seconds, the best of the others, and mean test AP."""
    times, scores = [], []
    for seed in range(5):
        X, X_test, y, y_test = split(seed)
        models = []

        def train(seed=seed, X=X, y=y, models=models):
            models.append(make(seed))
            models[0].fit(X, y)

        times.append(seconds(train, repeat=1))
        p = models[0].predict_proba(X_test)[:, -1]
        scores.append(average_precision_score(y_test, p))
    return times[0], min(times[1:]), np.mean(scores)


def fit():
    """Five draws of the data. The cold fit includes imports and compilation."""
    makers = {"skimbal": ours, "MLPClassifier": peer, "Keras": KerasNetwork}
    results = {k: in_new_process(fit_on_five_draws, v) for k, v in makers.items()}
    for name, (cold, warm, score) in results.items():
        yield {
            "Model": name,
            "Cold fit, s": cold,
            "Warm fit, s": warm,
            "Times skimbal's": warm / results["skimbal"][1],
            "Average precision": score,
        }


def predict():
    """Time predict_proba, with both models fitted on the type that they are given."""
    X, _, y, _ = split()
    for dtype in np.float64, np.float32:
        X = X.astype(dtype)
        models = ours().fit(X, y), peer().fit(X, y)
        for n_rows, repeat in (1, 2000), (64_000, 30):
            own, other = (
                seconds(partial(m.predict_proba, X[:n_rows]), repeat) for m in models
            )
            yield {
                "Rows": f"{n_rows:,} {X.dtype}",
                "skimbal, ms": 1000 * own,
                "MLPClassifier, ms": 1000 * other,
                "Times skimbal's": other / own,
            }


def recompilation():
    """Count the compilations that each change causes."""
    from skimbal._mlp.train.engine import _compile

    X, _, y, _ = split()
    ours().fit(X, y)
    for change, options, n_rows in [
        ("Row count", {}, 41_234),
        ("Gamma", {"gamma": 0.5}, 64_000),
        ("Weights", {"class_weight": "balanced"}, 64_000),
        ("Seed", {"random_state": 7}, 64_000),
    ]:
        before = _compile.cache_info().misses
        model = ours().set_params(**options)
        time = seconds(partial(model.fit, X[:n_rows], y[:n_rows]), repeat=1)
        compiled = _compile.cache_info().misses - before
        yield {"Change": change, "Compilations": compiled, "Fit, s": time}


if __name__ == "__main__":
    run_parts(__doc__, fit, predict, recompilation)
