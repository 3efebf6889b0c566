"""The default networks beside their peers on real data, with the time of all fits.

Run ``python -m benchmarks.quality [binary] [by_set] [unseen] [multiclass] [edges]``.
"""

import time
from functools import cache, partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from benchmarks._common import (
    DATA,
    data_sets,
    folds,
    in_new_process,
    load,
    run_parts,
    unseen_sets,
)
from skimbal import FocalMLPClassifier, WeightedMLPClassifier


class CatBoost:
    """Default CatBoost, told which of a frame's columns are text."""

    def __init__(self, random_state):
        options = {"verbose": 0, "allow_writing_files": False}
        self.model = CatBoostClassifier(random_state=random_state, **options)
        self.predict_proba = self.model.predict_proba

    def fit(self, X, y):
        is_frame = isinstance(X, pd.DataFrame)
        text = list(X.select_dtypes(exclude="number")) if is_frame else None
        return self.model.fit(X, y, cat_features=text)


MODELS = {
    "FocalMLPClassifier": FocalMLPClassifier,
    "WeightedMLPClassifier": WeightedMLPClassifier,
    "CatBoost": CatBoost,
    "Balanced forest": partial(BalancedRandomForestClassifier, n_jobs=-1),
    "Balanced boosting": partial(
        HistGradientBoostingClassifier, class_weight="balanced"
    ),
}


def score(y, p):
    truth = np.eye(p.shape[1])[y][:, int(p.shape[1] == 2) :]
    scores = p[:, -truth.shape[1] :]
    return {
        "Average precision": metrics.average_precision_score(truth, scores),
        "ROC AUC": metrics.roc_auc_score(truth, scores),
        "Brier": ((truth - scores) ** 2).sum(axis=1).mean(),
        "Balanced accuracy": metrics.balanced_accuracy_score(y, p.argmax(axis=1)),
    }


def evaluate(make, sets, seeds=(0,), split=folds):
    """Return a frame with the test scores and the seconds of every fit."""
    records = []
    for seed in seeds:
        for name, X, y in sets:
            for train, test in split(X, y):
                rows, start = _safe_indexing(X, train), time.perf_counter()
                model = make(random_state=seed).fit(rows, y[train])
                seconds = time.perf_counter() - start
                scores = score(y[test], model.predict_proba(_safe_indexing(X, test)))
                records.append(
                    {"Data": name, "Seed": seed, **scores, "Fit, s": seconds}
                )
    return pd.DataFrame(records)


def summarise(results):
    """Return the mean scores, and the time of the first seed's fits."""
    means = results.drop(columns=["Data", "Seed"]).mean().to_dict()
    return means | {"Fit, s": results["Fit, s"][results["Seed"] == 0].sum()}


@cache
def on_binary_sets(name):
    return in_new_process(evaluate, MODELS[name], list(data_sets("binary")))


def binary():
    """The time is that of all 45 fits in a new process, from cold."""
    for name in MODELS:
        yield {"Model": name, **summarise(on_binary_sets(name))}


def by_set():
    """Average precision on each binary set."""
    table = pd.DataFrame(
        {
            name: on_binary_sets(name).groupby("Data")["Average precision"].mean()
            for name in ("FocalMLPClassifier", "CatBoost")
        }
    )
    return table.reset_index().to_dict("records")


def unseen():
    """Sixteen sets that played no part in choosing the defaults."""
    sets = list(unseen_sets())
    for name in MODELS:
        yield {"Model": name, **summarise(evaluate(MODELS[name], sets))}


def multiclass():
    """Macro averages on each set with several classes."""
    for data in data_sets("multiclass", max_rows=np.inf):
        for name in "WeightedMLPClassifier", "Balanced boosting":
            results = evaluate(MODELS[name], [data])
            yield {"Data": data[0], "Model": name, **summarise(results)}


def two_hundred_rows(X, y):
    yield train_test_split(
        np.arange(len(y)), train_size=200, stratify=y, random_state=0
    )


def mnist_split(X, y):
    yield np.arange(60_000), np.arange(60_000, 70_000)


def edges():
    """Few rows, many columns, a very rare class, raw tables and images."""
    stroke = pd.read_csv(DATA / "raw/stroke.csv")
    bank = pd.read_csv(DATA / "raw/bank_marketing.csv", sep=";").drop(
        columns="duration"
    )
    pixels, digits = load("mnist")
    cases = [
        ("200 rows of each binary set", list(data_sets("binary")), two_hundred_rows),
        *((data[0], [data], folds) for data in data_sets("extreme", max_rows=np.inf)),
        ("stroke, raw", [("", stroke, stroke.pop("stroke").to_numpy())], folds),
        ("bank, raw", [("", bank, (bank.pop("y") == "yes").to_numpy(int))], folds),
    ]
    for case, sets, split in cases:
        for name in "FocalMLPClassifier", "CatBoost":
            results = evaluate(MODELS[name], sets, split=split)
            yield {"Data": case, "Model": name, **summarise(results)}
    results = evaluate(FocalMLPClassifier, [("", pixels, digits)], split=mnist_split)
    yield {"Data": "MNIST", "Model": "FocalMLPClassifier", **summarise(results)}


if __name__ == "__main__":
    run_parts(__doc__, binary, by_set, unseen, multiclass, edges)
