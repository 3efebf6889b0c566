"""A network tuned in one fit, beside the same network tuned on five folds.

Run ``python -m benchmarks.one_fit [binary] [unseen] [raw_tables] [large]``.
"""

import time
from itertools import product

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import precision_score, recall_score

from benchmarks._common import data_sets, folds, run_parts, unseen_sets
from benchmarks.tables import about, split
from skimbal import FocalMLPClassifier, ThresholdTuner
from skimbal._threshold.search.limits import OutOfReach

WAYS = {"One fit": "auto", "Five folds": 5}
TABLES = [name for name in about() if name != "creditcard_full"]


def cpu_seconds(model, X, y):
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def alert_rate(tuner, X):
    try:
        return tuner.retune(max_alert_rate=0.05).predict(X).mean()
    except OutOfReach:  # more rows than that tie at the top, so none can be flagged
        return 0.0


def on_new_rows(tuner, X, y):
    """Judge a rule for each goal. All are tuned on the same held-out scores."""
    thorough = tuner.retune(min_recall=0.8).predict(X)
    return {
        "F1": tuner.score(X, y),
        "Cost": -tuner.retune(costs={"fp": 1, "fn": 10}).score(X, y),
        "Recall, for 0.8": recall_score(y, thorough),
        "Its precision": precision_score(y, thorough, zero_division=0),
        "Alert rate, for 0.05": alert_rate(tuner, X),
    }


def both_ways(name, X, y, X_test, y_test):
    network = FocalMLPClassifier(random_state=0)
    tuners = {
        way: ThresholdTuner(network, cv=cv, pos_label=1) for way, cv in WAYS.items()
    }
    # The folds go first, and so pay for any compiling.
    cpu = {way: cpu_seconds(tuners[way], X, y) for way in reversed(WAYS)}
    alone = cpu_seconds(network, X, y)
    for way, tuner in tuners.items():
        results = on_new_rows(tuner, X_test, y_test)
        yield {"Data": name, "Tuned on": way, **results, "CPU, fits": cpu[way] / alone}


def summarised(rows, each=False):
    """Yield the means over the sets, and their differences with a standard error."""
    by_set = pd.DataFrame(rows).groupby(["Data", "Tuned on"], sort=False).mean()
    if each:
        yield from by_set.reset_index().to_dict("records")
    one, five = (by_set.xs(way, level=1) for way in WAYS)
    for way, results in zip(WAYS, (one, five), strict=True):
        yield {"Data": "Mean", "Tuned on": way, **results.mean()}
    gains = {k: f"{v.mean():+.4f} ± {v.sem():.4f}" for k, v in (one - five).items()}
    yield {"Data": "Mean", "Tuned on": "Difference", **gains}


def over_folds(sets):
    return summarised(
        row
        for name, X, y in sets
        for train, test in folds(X, y)
        for row in both_ways(name, X[train], y[train], X[test], y[test])
    )


def binary():
    """The 15 numeric sets, over three test folds."""
    return over_folds(data_sets("binary"))


def unseen():
    """The 16 sets that chose nothing, over three test folds."""
    return over_folds(unseen_sets())


def raw_tables():
    """Seven raw tables. Those with a time are tested on their latest rows."""
    rows = (row for name in TABLES for row in both_ways(name, *split(name)))
    return summarised(rows, each=True)


def large():
    """The cost of tuning on generated rows, with a class of 1% or of 0.1%."""
    network = FocalMLPClassifier(random_state=0)
    for n_rows, share in product([10**5, 10**6, 5 * 10**6], [0.01, 0.001]):
        X, y = make_classification(
            n_rows, 10, weights=[1 - share], flip_y=share / 10, random_state=0
        )
        network.fit(X, y)
        fits = cpu_seconds(ThresholdTuner(network), X, y) / cpu_seconds(network, X, y)
        yield {"Rows": f"{n_rows:,}", "Rare share": share, "CPU, fits": fits}


if __name__ == "__main__":
    run_parts(__doc__, binary, unseen, raw_tables, large)
