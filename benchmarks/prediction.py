"""One record and a batch through a tuned default network, beside boosted trees.

Run ``python -m benchmarks.prediction [record] [batch]``. The trees get columns that are
already prepared: dates as numbers and calendar parts, and for LightGBM category types.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier

from benchmarks._common import run_parts, seconds
from benchmarks.tables import about, prepared, split
from skimbal import FocalMLPClassifier, ThresholdTuner

N_RECORDS, BATCH_ROWS = 100, 30_000
# CatBoost's thousand trees cost the same to run, however few rows they were grown on.
CATBOOST_ROWS = 1500


@cache
def models(name):
    """Return each model with some new rows, in the form that it takes."""
    X, y, new, _ = split(name)
    told, new = about()[name], new[:BATCH_ROWS]
    tuner = ThresholdTuner(FocalMLPClassifier(random_state=0)).fit(X, y)

    both, categories = prepared(pd.concat([X, new]), told)
    some = np.r_[np.flatnonzero(y)[:300], np.flatnonzero(y == 0)[: CATBOOST_ROWS - 300]]
    catboost = CatBoostClassifier(verbose=0, allow_writing_files=False, rsm=0.3)
    catboost.fit(both.iloc[some], y[some], categories, told["text"] or None)
    typed = both.drop(columns=told["text"]).astype(
        dict.fromkeys(categories, "category")
    )
    lightgbm = LGBMClassifier(verbose=-1).fit(typed[: len(X)], y)
    return (tuner, new), (catboost, both[len(X) :]), (lightgbm, typed[len(X) :])


def microseconds(model, inputs):
    """Return the mean time of a prediction, in the best of five passes."""
    return 1e6 * seconds(lambda: list(map(model.predict, inputs)), 5) / len(inputs)


def record():
    """Microseconds for one row: as a dict, as a list of values and as a frame."""
    for name in about():
        (tuner, new), (catboost, ready), _ = models(name)
        rows = range(N_RECORDS)
        dicts = [[each] for each in new[:N_RECORDS].to_dict("records")]
        yield {
            "Table": name,
            "Dict": microseconds(tuner, dicts),
            "CatBoost, list": microseconds(
                catboost, [list(ready.iloc[i]) for i in rows]
            ),
            "Frame": microseconds(tuner, [new[i : i + 1] for i in rows]),
            "CatBoost, frame": microseconds(catboost, [ready[i : i + 1] for i in rows]),
        }


def batch():
    """Microseconds a row, for up to 30,000 rows."""
    for name in about():
        yield {"Table": name} | {
            label: 1e6 * seconds(partial(model.predict, rows), 5) / len(rows)
            for label, (model, rows) in zip(
                ["skimbal", "CatBoost", "LightGBM"], models(name), strict=True
            )
        }


if __name__ == "__main__":
    run_parts(__doc__, record, batch)
