"""The default network on raw tables, beside boosted trees told each column's kind.

Run ``python -m benchmarks.tables [raw_tables] [creditcard] [orders] [million]``.
"""

import json
import time

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import train_test_split

from benchmarks._common import DATA, in_new_process, peak_megabytes, run_parts, seconds
from skimbal import FocalMLPClassifier

WHOLE = "talkingdata_clicks", "creditcard_full"
MAX_ROWS = 50_000


def about():
    """Return each table's categories, dates, text and time order, for the peers."""
    return json.loads((DATA / "tables/tables.json").read_text())


def split(name):
    """Train on the first 70% by time or, with no time, on a stratified 70%."""
    X, told = pd.read_parquet(DATA / f"tables/{name}.parquet"), about()[name]
    y, rows = X.pop("target").to_numpy(), np.arange(len(X))
    if told["time"] is None:
        train, test = train_test_split(rows, train_size=0.7, stratify=y, random_state=0)
    else:
        times = X[told["time"]]
        times = pd.to_datetime(times) if told["time"] in told["dates"] else times
        rows = times.argsort(kind="stable").to_numpy()
        rows = rows if name in WHOLE else rows[-MAX_ROWS:]
        train, test = np.split(rows, [int(0.7 * len(rows))])
    return X.iloc[train], y[train], X.iloc[test], y[test]


def prepared(X, told):
    """Return X with calendar parts for dates, and with its categories as text."""
    X = X.copy()
    for name in told["dates"]:
        dates = pd.to_datetime(X[name], utc=True)
        X[name] = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        for part in "day_of_week", "hour", "day", "month":
            X[f"{name}.{part}"] = getattr(dates.dt, part)
    words = [*told["categories"], *X.select_dtypes(exclude="number")]
    X[words] = X[words].astype(str).fillna("")
    return X, [name for name in words if name not in told["text"]]


def skimbal(X, y, X_test, told, seed=0):
    return FocalMLPClassifier(random_state=seed).fit(X, y).predict_proba(X_test)[:, 1]


def catboost(X, y, X_test, told):
    from catboost import CatBoostClassifier

    (X, categories), (X_test, _) = prepared(X, told), prepared(X_test, told)
    model = CatBoostClassifier(random_state=0, verbose=0, allow_writing_files=False)
    model.fit(X, y, cat_features=categories, text_features=told["text"] or None)
    return model.predict_proba(X_test)[:, 1]


def lightgbm(X, y, X_test, told):
    from lightgbm import LGBMClassifier

    both, categories = prepared(pd.concat([X, X_test]), told)
    both = both.drop(columns=told["text"]).astype(dict.fromkeys(categories, "category"))
    model = LGBMClassifier(random_state=0, verbose=-1).fit(both[: len(X)], y)
    return model.predict_proba(both[len(X) :])[:, 1]


def evaluate(model, name, **options):
    X, y, X_test, y_test = split(name)
    start = time.process_time()
    p = model(X, y, X_test, about()[name], **options)
    return {
        "Average precision": metrics.average_precision_score(y_test, p),
        "ROC AUC": metrics.roc_auc_score(y_test, p),
        "Brier": metrics.brier_score_loss(y_test, p),
        "CPU, s": time.process_time() - start,
    }


def on_tables(model, names):
    """Return a model's results on each table, those of the network over three seeds."""
    runs = [{"seed": seed} for seed in range(3)] if model is skimbal else [{}]
    results = [
        pd.DataFrame([evaluate(model, name, **run) for name in names], names)
        for run in runs
    ]
    # The first run alone pays for importing TensorFlow and for compiling.
    return (sum(results) / len(runs)).assign(**{"CPU, s": results[0]["CPU, s"]})


def side_by_side(names):
    for model in skimbal, lightgbm, catboost:
        results = in_new_process(on_tables, model, names)
        if len(names) > 1:
            results.loc["Mean"] = results.mean()
        for name, row in results.iterrows():
            yield {"Model": model.__name__, "Table": name, **row}


def raw_tables():
    """Seven tables as read_csv gives them. The time is of a fit and a prediction."""
    return side_by_side([name for name in about() if name != "creditcard_full"])


def creditcard():
    """The full credit card fraud set."""
    return side_by_side(["creditcard_full"])


def orders():
    """Average precision with the training rows in other orders."""
    for name in "diabetes_readmission", "appointment_noshow":
        X, y, X_test, y_test = split(name)
        shuffled = np.random.default_rng(0).permutation(len(y))
        by_order = {
            "By time": slice(None),
            "Shuffled": shuffled,
            "By label": y.argsort(),
        }
        yield {"Table": name} | {
            order: metrics.average_precision_score(
                y_test, skimbal(X.iloc[rows], y[rows], X_test, None)
            )
            for order, rows in by_order.items()
        }


def payments(n_rows):
    """Rows with their own id, a customer, a merchant, an amount and a note."""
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


def million():
    """Time and memory on generated payments."""
    model = FocalMLPClassifier(random_state=0).fit(*payments(10_000))
    for n_rows in 100_000, 1_000_000:
        X, y = payments(n_rows)
        yield {
            "Rows": f"{n_rows:,}",
            "Fit, s": seconds(lambda X=X, y=y: model.fit(X, y), 1),
            "Predict, s": seconds(lambda X=X: model.predict_proba(X), 1),
            "Fit, MB": peak_megabytes(lambda X=X, y=y: model.fit(X, y)),
        }


if __name__ == "__main__":
    run_parts(__doc__, raw_tables, creditcard, orders, million)
