"""The time and memory that fitting and tuning take, on generated data.

A ratio is the peer's time over skimbal's, so above 1 means that skimbal is faster.
"""

import pickle
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import _data
import numpy as np
import pandas as pd
from _common import (
    CatBoost,
    cpu_seconds,
    fit,
    in_new_process,
    peak_megabytes,
    plain_mlp_classifier,
    plain_network,
    race,
    run,
    seconds,
)
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
    train_test_split,
)
from sklearn.neural_network import MLPClassifier
from sklearn.utils import gen_batches

from skimbal import (
    FisherDiscriminant,
    FocalMLPClassifier,
    TableEncoder,
    ThresholdTuner,
    compare,
)
from skimbal.datasets import make_claims


def once(function, *args):
    """Return the seconds that one call takes."""
    return seconds(partial(function, *args), 1)


def imports():
    """The time to start Python and import a module."""
    for module in "skimbal", "sklearn.neural_network":
        # -P keeps a skimbal in the current folder from hiding the one being measured.
        command = [sys.executable, "-P", "-c", f"import {module}"]
        start = partial(subprocess.run, command, check=True)
        yield {"Module": module, "Seconds": seconds(start)}


def _first_and_second_fit():
    X, y = _interacting(2000)
    return [once(FocalMLPClassifier(random_state=0).fit, X, y) for _ in range(2)]


def first_fit(seeds=3):
    """A process's first fit of 2,000 rows, beside its second and a bare import."""
    imported = min(
        in_new_process(once, import_module, "tensorflow") for _ in range(seeds)
    )
    first, second = np.min(
        [in_new_process(_first_and_second_fit) for _ in range(seeds)], 0
    )
    yield {"First fit, s": first, "Second, s": second, "import tensorflow, s": imported}


# The training engine


class KerasNetwork:
    """The plain recipe in Keras."""

    def __init__(self, random_state):
        self.random_state = random_state

    def fit(self, X, y):
        import keras

        from skimbal.keras import FocalLoss

        keras.utils.set_random_seed(self.random_state)
        self.model = keras.Sequential(
            [
                keras.Input((X.shape[1],)),
                keras.layers.Dense(64, activation="relu"),
                keras.layers.Dense(32, activation="relu"),
                keras.layers.Dropout(0.3),
                keras.layers.Dense(1, activation="sigmoid"),
            ]
        )
        self.model.compile(optimizer="adam", loss=FocalLoss(2.0))
        self.model.fit(X, y, batch_size=128, epochs=16, verbose=0)

    def predict_proba(self, X):
        return self.model.predict(X, batch_size=4096, verbose=0)


def _fit_on_draws(make, seeds):
    times, precisions = [], []
    for seed in range(seeds):
        model, split = make(seed), _data.focal_study(seed)
        times.append(once(fit, model, split))
        p = model.predict_proba(split.X_test)[:, -1]
        precisions.append(average_precision_score(split.y_test, p))
    return {
        "Cold fit, s": times[0],
        "Warm fit, s": min(times[1:], default=np.nan),
        "Average precision": np.mean(precisions),
    }


def plain_fit(peers=True, seeds=5):
    """The plain recipe on 64,000 x 10. A cold fit includes imports and compilation."""
    others = {"MLPClassifier": plain_mlp_classifier, "Keras": KerasNetwork}
    for name, make in ({"skimbal": plain_network} | (others if peers else {})).items():
        yield {"Model": name} | in_new_process(_fit_on_draws, make, seeds)


def recompilation():
    """The first fit after each change. Only new layer sizes should need compiling."""
    split = _data.focal_study()
    fit(plain_network(0), split)
    for change, options, n_rows in [
        ("None", {}, None),
        ("Row count", {}, 61_234),
        ("Gamma", {"gamma": 0.5}, None),
        ("Class weight", {"class_weight": "balanced"}, None),
        ("Seed", {"random_state": 7}, None),
        ("Layer sizes", {"hidden_layer_sizes": (64, 31)}, None),
    ]:
        network = plain_network(0).set_params(**options)
        rows = split.X[:n_rows], split.y[:n_rows]
        yield {"Change": change, "Fit, s": once(network.fit, *rows)}


# Threshold tuning


def tuning_cost(sizes=(10**5, 10**6, 5 * 10**6)):
    """The CPU time to tune a network in one fit, over that of the fit alone."""
    network = FocalMLPClassifier(random_state=0)
    for n_rows, share in product(sizes, [0.01, 0.001]):
        X, y = make_classification(
            n_rows, 10, weights=[1 - share], flip_y=share / 10, random_state=0
        )
        network.fit(X, y)
        tuned = cpu_seconds(partial(ThresholdTuner(network).fit, X, y))
        alone = cpu_seconds(partial(network.fit, X, y))
        yield {"Rows": f"{n_rows:,}", "Positives": share, "CPU, fits": tuned / alone}


def frozen(peers=True, n_rows=10**6):
    """Tuning the threshold of a model that is already fitted."""
    rng = np.random.default_rng(0)
    y = (rng.random(10 * n_rows) < 0.02).astype(int)
    X = rng.standard_normal((len(y), 10))
    X[:, 0] += 2 * y
    model = LogisticRegression().fit(X[:20_000], y[:20_000])
    ours = ThresholdTuner(FrozenEstimator(model))
    theirs = TunedThresholdClassifierCV(model, scoring="f1", cv="prefit", refit=False)
    some = X[:n_rows], y[:n_rows]
    others = {"scikit-learn": partial(theirs.fit, *some)} if peers else {}
    yield from race(f"{n_rows:,} rows", partial(ours.fit, *some), others)
    yield from race(f"{len(y):,} rows", partial(ours.fit, X, y), {})


# Large data


def _interacting(n_rows):
    """Return 20 columns, and labels that are 2% positive and not linear in them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 20), np.float32)
    margin = X[:, 0] + X[:, 1] * X[:, 2] + rng.logistic(size=n_rows) / 2
    return X, (margin > 3.7).astype(int)


def _private_megabytes():
    """Return resident memory less mapped files, as Linux reports it."""
    import psutil

    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


@contextmanager
def _row_with_memory():
    """Give a row to fill, and add the peak growth of memory beyond TensorFlow's."""
    FocalMLPClassifier().fit(*_interacting(1000))
    row, samples, done = {}, [_private_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.02):
            samples.append(_private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield row
    finally:
        done.set()
    row["Private memory, MB"] = max(samples) - samples[0]


def _fit_from_file(folder, n_rows):
    X = np.load(folder / "X.npy", mmap_mode="r")[:n_rows]
    y = np.load(folder / "y.npy")[:n_rows]
    default, one_epoch, streamed = (
        FocalMLPClassifier(max_epochs=n, random_state=0) for n in ("auto", 1, "auto")
    )

    def stream():
        for start in range(0, n_rows, 100_000):
            chunk = slice(start, start + 100_000)
            streamed.partial_fit(X[chunk], y[chunk], classes=[0, 1])

    with _row_with_memory() as row:
        row["Default fit, s"] = once(default.fit, X, y)
        row["max_epochs=1, s"] = once(one_epoch.fit, X, y)
        row["partial_fit, s"] = once(stream)
        row["predict_proba, s"] = once(default.predict_proba, X)
    return row


def many_rows(sizes=(10**5, 10**6, 10**7)):
    """Fitting and predicting from a memory-mapped array of 20 columns."""
    with TemporaryDirectory() as folder:
        for name, array in zip("Xy", _interacting(max(sizes)), strict=True):
            np.save(Path(folder, f"{name}.npy"), array)
        for n_rows in sizes:
            row = in_new_process(_fit_from_file, Path(folder), n_rows)
            yield {"Rows": f"{n_rows:,}"} | row


def _raw_payments(n_rows):
    rng = np.random.default_rng(0)
    words = np.array([f"word{i}" for i in range(20_000)], object)
    note = words[rng.zipf(1.3, (n_rows, 8)) % len(words)]
    merchant = rng.integers(5000, size=n_rows)
    X = pd.DataFrame(
        {
            "id": [f"T{i}" for i in rng.permutation(n_rows)],
            "customer": [f"C{i}" for i in rng.integers(n_rows, size=n_rows)],
            "merchant": merchant,
            "amount": rng.lognormal(size=n_rows),
            "note": [" ".join(row) for row in note],
        }
    )
    risk = 0.01 + 0.2 * (merchant % 50 == 7) + 0.2 * (note == "word40").any(axis=1)
    return X, rng.random(n_rows) < risk


def large_table(sizes=(10**5, 10**6)):
    """Raw payments, each with an id, a customer, a merchant, an amount and a note."""
    network = FocalMLPClassifier(random_state=0).fit(*_raw_payments(10_000))
    for n_rows in sizes:
        X, y = _raw_payments(n_rows)
        yield {
            "Rows": f"{n_rows:,}",
            "Fit, s": once(network.fit, X, y),
            "predict_proba, s": once(network.predict_proba, X),
            "Memory in the fit, MB": peak_megabytes(partial(network.fit, X, y)),
        }


def _fit_word_counts(n_rows, n_words=50_000, length=60):
    # Words follow Zipf's law, and each positive row has three of a topic's.
    rng = np.random.default_rng(0)
    words = (n_words ** rng.random((n_rows, length))).astype(np.int32)
    y = rng.random(n_rows) < 0.05
    topic = np.random.default_rng(0).choice(n_words, 500)
    words[y, :3] = rng.choice(topic, (y.sum(), 3))
    cells = np.repeat(np.arange(n_rows, dtype=np.int32), length), words.ravel()
    X = sparse.csr_array((np.ones(words.size, np.float32), cells), (n_rows, n_words))

    network = FocalMLPClassifier(random_state=0)
    with _row_with_memory() as row:
        row["Fit, s"] = once(network.fit, X, y)
        row["predict_proba, s"] = once(network.predict_proba, X)
    return row


def wide_sparse(n_rows=100_000):
    """A sparse matrix of 50,000 word counts."""
    yield {"Rows": f"{n_rows:,}"} | in_new_process(_fit_word_counts, n_rows)


def many_fits(n_fits=100):
    """Whether fits slow down or leak, as the row count, seed and gamma vary."""
    X, y = _interacting(6000)
    for fits in np.array_split(np.arange(n_fits), 5):
        times = []
        for i in fits.tolist():
            network = FocalMLPClassifier(gamma=i / 25, random_state=i)
            times.append(once(network.fit, X[: 5000 + 9 * i], y[: 5000 + 9 * i]))
        yield {
            "Fits": f"{fits[0] + 1} to {fits[-1] + 1}",
            "Seconds each": np.mean(times),
            "Private memory, MB": _private_megabytes(),
        }


def small_chunks(peers=True, n_rows=100_000, size=500):
    """The median call of partial_fit, once a stream's features are chosen."""
    X, y = _interacting(n_rows)
    models = {"skimbal": FocalMLPClassifier(random_state=0)}
    models |= {"MLPClassifier": MLPClassifier(random_state=0)} if peers else {}
    for name, model in models.items():
        train = partial(model.partial_fit, classes=[0, 1])
        times = [once(train, X[rows], y[rows]) for rows in gen_batches(n_rows, size)]
        late = 1000 * np.median(times[len(times) // 2 :])
        yield {"Model": name, "A call, ms": late, "All the calls, s": sum(times)}


def many_classes_or_dates(n_rows=10_000):
    """The CPU time of a warm fit, with 500 classes and with 100 columns of dates."""
    rng = np.random.default_rng(0)
    classes = rng.integers(500, size=n_rows)
    clusters = rng.normal(size=(500, 30))[classes] + rng.normal(size=(n_rows, 30))
    days = pd.DataFrame(2000 * rng.random((n_rows, 100))).add_prefix("x")
    y = rng.random(n_rows) < 0.02 + 0.1 * (days["x0"] > 1500)
    dates = days.apply(pd.to_datetime, unit="D", origin="2018-01-01")
    for job, rows in {
        "30 numbers, 2 classes": (clusters, classes < 50),
        "30 numbers, 500 classes": (clusters, classes),
        "100 numbers": (days, y),
        "100 dates": (dates, y),
    }.items():
        train = partial(FocalMLPClassifier(random_state=0).fit, *rows)
        yield {"Job": job, "CPU s": seconds(train, 2, time.process_time)}


def _search(n_jobs, gammas):
    tuner = ThresholdTuner(FocalMLPClassifier(random_state=0))
    search = GridSearchCV(tuner, {"estimator__gamma": gammas}, cv=3, n_jobs=n_jobs)
    return {"n_jobs": n_jobs, "Seconds": once(search.fit, *_interacting(20_000))}


def parallel_search(gammas=(0, 0.5, 1, 2, 3, 5)):
    """A three-fold search of tuned networks, from cold if this part is run alone."""
    yield in_new_process(_search, 1, gammas)
    # A child process that has started joblib's workers would wait for them to time out.
    yield _search(2, gammas)


# Fisher's discriminant, and each call against the fastest alternative


def _race_method(job, method, ours, peers, *args, **kwargs):
    """Race the same method of several models."""
    calls = {
        name: partial(getattr(model, method), *args, **kwargs)
        for name, model in {"skimbal": ours, **peers}.items()
    }
    return race(job, calls.pop("skimbal"), calls)


def _lda_solvers():
    return {f"LDA, {solver}": LDA(solver=solver) for solver in ("svd", "lsqr")}


def fisher_speed(peers=True, n_rows=2_000_000):
    """FisherDiscriminant beside LDA, and on MNIST beside one X'X product."""
    ours, ldas = FisherDiscriminant(), _lda_solvers() if peers else {}
    for shape in (500, 10), (n_rows, 30):
        X, y = _data.gaussians(*shape)
        yield from _race_method(f"fit, {shape}", "fit", ours, ldas, X, y)
    for rows in X, X.astype(np.float32):
        lda = {"LDA": LDA().fit(rows[:1000], y[:1000])} if peers else {}
        ours.fit(rows[:1000], y[:1000])
        job = f"predict_proba, {rows.shape} {rows.dtype}"
        yield from _race_method(job, "predict_proba", ours, lda, rows)

    digits = _data.mnist()
    pixels = digits.X.astype(np.float64)
    gram = {"X'X in float64": lambda: pixels.T @ pixels} if peers else {}
    for rows in digits.X, pixels:
        job = f"fit, MNIST {rows.dtype}"
        yield from race(job, partial(ours.fit, rows, digits.y == 5), gram)


def fisher_memory(peers=True, n_rows=2_000_000):
    """The megabytes that a fit allocates beyond X."""
    models = {"Fisher": FisherDiscriminant()}
    if peers:
        models["LDA, lsqr"] = LDA(solver="lsqr")
    generated = _data.DataSet(f"{n_rows:,} x 30", *_data.gaussians(n_rows, 30))
    for data in generated, _data.mnist():
        yield {"Data": data.name} | {
            name: peak_megabytes(partial(fit, model, data))
            for name, model in models.items()
        }


def _network_calls(X, y, peers):
    ours = FocalMLPClassifier(random_state=0)
    others = {"CatBoost": CatBoost(), "MLPClassifier": MLPClassifier(random_state=0)}
    others = others if peers else {}
    yield from _race_method("Network, fit", "fit", ours, others, X, y)
    yield from _race_method("Network, all rows", "predict_proba", ours, others, X)
    yield from _race_method("Network, one row", "predict_proba", ours, others, X[:1])
    ours = FocalMLPClassifier(random_state=0)
    others = {"MLPClassifier": MLPClassifier(random_state=0)} if peers else {}
    yield from _race_method(
        "Network, partial_fit", "partial_fit", ours, others, X, y, classes=[0, 1]
    )


def _linear_calls(X, y, peers):
    ldas = _lda_solvers() if peers else {}
    yield from _race_method("Fisher, fit", "fit", FisherDiscriminant(), ldas, X, y)

    model, sklearn_tuner = (
        LogisticRegression(),
        partial(TunedThresholdClassifierCV, scoring="f1"),
    )
    ours = ThresholdTuner(model)
    others = {"scikit-learn": sklearn_tuner(model)} if peers else {}
    for method, args in ("fit", (X, y)), ("decision_function", (X,)):
        yield from _race_method(f"Tuner, {method}", method, ours, others, *args)
    prefit = sklearn_tuner(FrozenEstimator(ours.estimator_), cv="prefit", refit=False)
    others = {"scikit-learn, frozen": partial(prefit.fit, X, y)} if peers else {}
    yield from race("Tuner, retune", partial(ours.retune, min_recall=0.8), others)

    def by_hand():
        scoring = ["average_precision", "roc_auc", "f1", "recall", "neg_brier_score"]
        for strategy in model, sklearn_tuner(model):
            cross_validate(strategy, X, y, cv=3, scoring=scoring)

    others = {"cross_validate": by_hand} if peers else {}
    yield from race("compare", partial(compare, X, y, {"model": model}), others)


def alternatives(peers=True, shapes=((500, 10), (100_000, 30))):
    """Each main call beside the alternatives that do the same job."""
    rng = np.random.default_rng(1)
    for shape in shapes:
        X = rng.normal(size=shape)
        y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X)) > 2.7).astype(int)
        for calls in _network_calls, _linear_calls:
            yield from ({"Shape": shape} | row for row in calls(X, y, peers))


def _time_calls(n_rows):
    X, y = make_claims(2 * n_rows, random_state=1)
    X, X_new, y, y_new = train_test_split(X, y, train_size=n_rows, shuffle=False)
    tuner = ThresholdTuner(FocalMLPClassifier(random_state=0))
    encoder, broken = TableEncoder(), X_new.assign(amount=100 * X_new["amount"])
    frozen = {"a": FrozenEstimator(tuner), "b": FrozenEstimator(tuner)}
    calls = {
        "fit": lambda: tuner.fit(X, y),
        "predict": lambda: tuner.predict(X_new),
        "explain": lambda: tuner.explain(X_new),
        "reasons": lambda: tuner.reasons(X_new),
        "drift": lambda: tuner.drift(broken),
        "report": lambda: tuner.report(X_new, y_new, by="channel"),
        "report, held out": tuner.report,
        "retune": lambda: tuner.retune(min_recall=0.8),
        "recalibrate, rows": lambda: tuner.recalibrate(X_new, y_new),
        "recalibrate, prevalence": lambda: tuner.recalibrate(prevalence=0.01),
        "compare, frozen": lambda: compare(X_new, y_new, frozen).difference("a", "b"),
        "pickle": lambda: pickle.loads(pickle.dumps(tuner)),
        "TableEncoder.fit": lambda: encoder.fit(X, y),
        "TableEncoder.transform": lambda: encoder.transform(X_new),
    }
    repeat = 2 if n_rows < 100_000 else 1
    return {name: 1000 * seconds(call, repeat) for name, call in calls.items()}


def every_call(sizes=(1000, 30_000, 300_000)):
    """Milliseconds for each call on generated claims, with as many new rows as old."""
    by_size = {f"{n_rows:,} rows": _time_calls(n_rows) for n_rows in sizes}
    for call, row in pd.DataFrame(by_size).iterrows():
        yield {"Call": call} | row.to_dict()


PARTS = [
    imports,
    first_fit,
    plain_fit,
    recompilation,
    tuning_cost,
    frozen,
    many_rows,
    large_table,
    wide_sparse,
    many_fits,
    small_chunks,
    many_classes_or_dates,
    every_call,
    parallel_search,
    fisher_speed,
    fisher_memory,
    alternatives,
]

if __name__ == "__main__":
    run(__doc__, PARTS)
