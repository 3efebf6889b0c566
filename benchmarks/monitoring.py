"""Whether `drift` finds a broken column, and whether `recalibrate` finds the rate."""

from functools import cache, partial

import _data
import numpy as np
import pandas as pd
from _common import cpu_seconds, mean, run

from skimbal import FocalMLPClassifier, ThresholdTuner

N_ROWS, N_COLUMNS = 2000, 8  # of a broken batch, and the most important ones to break
# A model relies on a column if breaking it moves the log-odds this far on average.
MIN_CHANGE = 0.05
BATCH_SIZES, N_BATCHES = (200, 2000, 20_000), 20
COSTS = {"fp": 1, "fn": 10}


@cache
def fitted(name):
    """Return a model, rows held out at random from its period, and the test rows."""
    split = _data.table_split(name)
    is_held_out = np.random.default_rng(0).random(len(split.y)) < 0.3
    model = FocalMLPClassifier(random_state=0)
    model.fit(split.X[~is_held_out], split.y[~is_held_out])
    return model, split.X[is_held_out], split.X_test


def breaks(column, kind):
    """Return ways in which a feed may break a column, by name."""
    broken = {"All missing": column.where(np.zeros(len(column), bool))}
    if kind == "date":
        return broken | {"Constant": pd.Series("1970-01-01", column.index)}
    if column.notna().any():
        broken["Constant"] = pd.Series(column.dropna().iloc[0], column.index)
    if kind == "text":
        return broken | {"New levels": column.str[::-1]}
    if pd.api.types.is_numeric_dtype(column):
        scaled = {"Times 100": column * 100, "Negated": -column}
        return broken | scaled | {"Gaps respelt": column.fillna(-999)}
    return broken | {
        "New levels": column.map("new {}".format, na_action="ignore"),
        "Gaps respelt": column.astype(object).fillna("blank"),
    }


def broken_batches(model, rows):
    """Yield each break that the model feels, with the column and the broken rows."""
    scores = model.decision_function(rows)
    for name in rows.columns[np.argsort(-model.feature_importances_)[:N_COLUMNS]]:
        for how, cells in breaks(rows[name], model.column_kinds_[name]).items():
            batch = rows.assign(**{name: cells})
            try:
                change = abs(model.decision_function(batch) - scores).mean()
            except ValueError:
                change = np.inf
            if change >= MIN_CHANGE:
                yield how, name, batch


def sample(rows, size, seed=0):
    return rows.sample(min(size, len(rows)), random_state=seed)


def detection():
    """Breaks of one column that move the score: those found, and those put first."""
    for name in _data.table_names():
        model, held_out, later = fitted(name)
        row = {"Table": name}
        for label, rows in ("Held out", held_out), ("Test rows", later):
            found = []
            for _, column, batch in broken_batches(model, sample(rows, N_ROWS)):
                drifted = model.drift(batch).to_frame().query("drifted")["column"]
                found.append([column in list(drifted), column in list(drifted[:1])])
            n_found, n_first = np.sum(found, axis=0)
            row[f"{label}: breaks, drifted, first"] = (
                f"{len(found)}, {n_found}, {n_first}"
            )
        yield row


def false_alarms():
    """Calls that report drift, on held-out rows. The largest batch is all of those."""
    for name in _data.table_names():
        model, rows, _ = fitted(name)
        row = {"Table": name}
        for size in BATCH_SIZES:
            seeds = range(N_BATCHES if size < len(rows) else 1)
            alarms = [model.drift(sample(rows, size, s)).drifted.any() for s in seeds]
            row[f"{size:,} rows"] = f"{sum(alarms)} of {len(alarms)}"
        yield row


def speed():
    """The CPU time of `drift` over that of `explain`, on the test rows."""
    for name in _data.table_names():
        model, _, rows = fitted(name)
        row = {"Table": name}
        for size in BATCH_SIZES:
            drift, explain = (
                min(cpu_seconds(partial(method, sample(rows, size))) for _ in range(3))
                for method in (model.drift, model.explain)
            )
            row[f"{size:,} rows"] = drift / explain
        yield row


def _after_case_control(data, seed):
    """Train on all the positives and as many negatives, and test at the true rate."""
    split, rng = data.random_split(0.6, seed), np.random.default_rng(seed)
    cases = np.flatnonzero(split.y)
    controls = rng.choice(np.flatnonzero(split.y == 0), len(cases), replace=False)
    sample = _data.DataSet(data.name, split.X, split.y).split(
        np.r_[cases, controls], [0]
    )
    tuner = ThresholdTuner(FocalMLPClassifier(random_state=seed), costs=COSTS)
    tuner.fit(sample.X, sample.y)
    X, y, rate = split.X_test, split.y_test, split.y_test.mean()
    new, network = (m.recalibrate(prevalence=rate) for m in (tuner, tuner.estimator_))
    return {
        "Cases": len(cases),
        "Before": tuner.predict_proba(X)[:, 1].mean() / rate,
        "Tuner": new.predict_proba(X)[:, 1].mean() / rate,
        "Network": network.predict_proba(X)[:, 1].mean() / rate,
        "Cost before": -tuner.score(X, y),
        "Cost after": -new.score(X, y),
    }


def recalibration(seeds=3):
    """The mean probability over the true rate, after a sample of equal classes."""
    for name in _data.table_names():
        runs = [_after_case_control(_data.table(name), seed) for seed in range(seeds)]
        worst = max((each["Tuner"] for each in runs), key=lambda ratio: abs(ratio - 1))
        yield {"Table": name} | mean(runs) | {"Tuner, worst seed": worst}


PARTS = [detection, false_alarms, speed, recalibration]

if __name__ == "__main__":
    run(__doc__, PARTS)
