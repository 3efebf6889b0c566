"""What the benchmarks share: the command line, timing, metrics and the peers.

A benchmark is a script of *parts*. Each part is a function that yields the rows of its
tables as dicts. It takes `peers` if it can leave out other libraries' models, and
`seeds` if it repeats over seeds.

Only the ablation, the exact Shapley values and the time to find related rows depend on
skimbal's private names. So to measure another release, put its folder on
``PYTHONPATH``.
"""

import argparse
import inspect
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from _data import Columns
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import skimbal

# One small network, with none of the defaults' encoding, ensemble and early stopping.
PLAIN_RECIPE = {
    "hidden_layer_sizes": (64, 32),
    "dropout": (0.0, 0.3),
    "batch_size": 128,
    "max_epochs": 16,
    "learning_rate": 1e-3,
    "weight_decay": 0.0,
    "n_estimators": 1,
    "early_stopping": False,
    "encoding": None,
}


# The command line


def run(description, parts, argv=None):
    """Print the tables of the parts that the command line names, or of all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(by_name))
    parser.add_argument(
        "--no-peers", action="store_true", help="leave out other libraries' models"
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="repeat over N seeds")
    args = parser.parse_intermixed_args(argv)
    if unknown := set(args.parts) - set(by_name):
        parser.error(f"no part {min(unknown)!r}; choose from {', '.join(by_name)}")
    if args.seeds is not None and args.seeds < 1:
        parser.error("--seeds must be at least 1")

    given = {"peers": not args.no_peers} | ({"seeds": args.seeds} if args.seeds else {})
    print(f"Measuring {Path(skimbal.__file__).parent}")
    for name in args.parts or by_name:
        part = by_name[name]
        options = given.keys() & inspect.signature(part).parameters
        print(f"\n## {name}\n\n{inspect.getdoc(part)}", flush=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            print_tables(part(**{option: given[option] for option in options}))


def print_tables(rows):
    """Print each row as it comes, in Markdown. Other keys start another table."""
    header = None
    for row in rows:
        if list(row) != header:
            header = list(row)
            print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        print(f"| {' | '.join(map(_format, row.values()))} |", flush=True)


def _format(value):
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


# Metrics and their summaries


def score(y, probabilities):
    """Return the metrics of the positive class, or macro averages over several."""
    first = int(probabilities.shape[1] == 2)
    truth, own = np.eye(probabilities.shape[1])[y, first:], probabilities[:, first:]
    return {
        "Average precision": metrics.average_precision_score(truth, own),
        "ROC AUC": metrics.roc_auc_score(truth, own),
        "Brier": ((truth - own) ** 2).sum(axis=1).mean(),
    }


def mean(rows):
    """Return the mean of each numeric column."""
    return pd.DataFrame(rows).mean(numeric_only=True).to_dict()


def mean_and_error(differences):
    """Format the mean of paired differences, with its standard error."""
    differences = pd.Series(differences)
    error = f" ± {differences.sem():.4f}" if differences.count() > 1 else ""
    return f"{differences.mean():+.4f}{error}"


# Time and memory


def seconds(call, repeat=3, clock=time.perf_counter):
    """Return the shortest of `repeat` timings of `call()`."""
    timings = []
    for _ in range(repeat):
        start = clock()
        call()
        timings.append(clock() - start)
    return min(timings)


def cpu_seconds(call):
    return seconds(call, 1, time.process_time)


def warm_seconds(call):
    """Call once to warm up, and return the best time within about half a second."""
    return seconds(call, max(int(0.5 / seconds(call, 1)), 1))


def race(job, ours, peers):
    """Yield the warm time of a call, beside that of each of the named `peers`."""
    own = warm_seconds(ours)
    row = {"Job": job, "skimbal, ms": 1000 * own}
    if not peers:
        yield row
    for name, peer in peers.items():
        other = warm_seconds(peer)
        yield row | {"Peer": name, "Peer, ms": 1000 * other, "Ratio": other / own}


def peak_megabytes(call):
    """Return the most memory that Python and NumPy allocate during `call()`."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def in_new_process(function, *args):
    """Return `function(*args)` from a process that has compiled nothing."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


# Peers


def plain_network(random_state):
    return skimbal.FocalMLPClassifier(**PLAIN_RECIPE, random_state=random_state)


def plain_mlp_classifier(random_state):
    """Return scikit-learn's nearest equivalent of the plain recipe."""
    options = {"batch_size": 128, "max_iter": 16, "n_iter_no_change": 16, "alpha": 0}
    return MLPClassifier((64, 32), **options, random_state=random_state)


class BoostedTrees:
    """A peer at its default options, with the preparation that a raw table needs."""

    def __init__(self, random_state=0, **options):
        self.options = options | {"random_state": random_state}
        self.columns = Columns()

    def prepare(self, X):
        """Return a frame with calendar parts for dates, and categories as strings."""
        if not isinstance(X, pd.DataFrame):
            return X
        X = X.copy()
        for name in self.columns.dates:
            dates = pd.to_datetime(X[name], utc=True)
            X[name] = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
            for part in "day_of_week", "hour", "day", "month":
                X[f"{name}.{part}"] = getattr(dates.dt, part)
        for name in {*self.columns.categories, *X.select_dtypes(exclude="number")}:
            X[name] = X[name].astype(str).fillna("")
        return X

    def categories(self, prepared):
        if not isinstance(prepared, pd.DataFrame):
            return []
        strings = prepared.select_dtypes(exclude="number")
        return [name for name in strings if name not in self.columns.text]

    def predict_proba(self, X):
        return self.model.predict_proba(self.prepare(X))


class CatBoost(BoostedTrees):
    """CatBoost, told which columns are categories and which are text."""

    def fit(self, X, y):
        from catboost import CatBoostClassifier

        X = self.prepare(X)
        self.kinds = {
            "cat_features": self.categories(X),
            "text_features": list(self.columns.text) or None,
        }
        model = CatBoostClassifier(verbose=0, allow_writing_files=False, **self.options)
        self.model = model.fit(X, y, **self.kinds)
        return self


class LightGBM(BoostedTrees):
    """LightGBM, with categories as such and without the text columns."""

    def prepare(self, X):
        X = super().prepare(X)
        if not isinstance(X, pd.DataFrame):
            return X
        types = dict.fromkeys(self.categories(X), "category")
        return X.drop(columns=list(self.columns.text)).astype(types)

    def fit(self, X, y):
        from lightgbm import LGBMClassifier

        self.model = LGBMClassifier(verbose=-1, **self.options).fit(self.prepare(X), y)
        return self


def fit(model, split):
    """Fit a model on the training rows. Boosted trees are told the columns' kinds."""
    if isinstance(model, BoostedTrees):
        model.columns = split.columns
    return model.fit(split.X, split.y)
