"""The time to score one record and a batch, and what each way of serving takes."""

import os
import subprocess
import sys
import venv
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import _data
import joblib
import numpy as np
import pandas as pd
from _common import (
    CatBoost,
    LightGBM,
    fit,
    plain_mlp_classifier,
    plain_network,
    race,
    run,
    seconds,
)

from skimbal import FocalMLPClassifier, ThresholdTuner

N_RECORDS, MAX_BATCH_ROWS, MAX_SERVING_ROWS = 100, 30_000, 20_000
MIN_NUMERIC_ROWS = 4000
# CatBoost's thousand trees cost the same to run, however few rows they were grown on.
CATBOOST_POSITIVES, CATBOOST_NEGATIVES = 300, 1200
# What each route of serving installs, besides skimbal's own small files.
WITHOUT_TENSORFLOW = (
    "cloudpickle imbalanced-learn joblib narwhals numpy python-dateutil scikit-learn "
    "scipy threadpoolctl tqdm"
)
REQUIREMENTS = {
    "joblib": WITHOUT_TENSORFLOW,
    "skops": f"{WITHOUT_TENSORFLOW} skops",
    "MLflow": f"{WITHOUT_TENSORFLOW} skops mlflow-skinny pandas",
    "ONNX": "onnxruntime",
    "Keras": "keras tensorflow",
}


def microseconds(predict, inputs):
    """Return the mean time of a call on each input, in the best of five passes."""
    return 1e6 * seconds(lambda: list(map(predict, inputs)), 5) / len(inputs)


def _as_dicts(X):
    return [[record] for record in X[:N_RECORDS].to_dict("records")]


def _as_frames(X):
    return [X[i : i + 1] for i in range(min(len(X), N_RECORDS))]


def plain_predict(peers=True):
    """predict_proba of the plain recipe, with each model fitted on the type it gets."""
    split = _data.focal_study()
    for X in split.X, split.X.astype(np.float32):
        ours = plain_network(0).fit(X, split.y)
        others = (
            {"MLPClassifier": plain_mlp_classifier(0).fit(X, split.y)} if peers else {}
        )
        for rows in X[:1], X:
            calls = {k: partial(v.predict_proba, rows) for k, v in others.items()}
            job = f"{rows.shape} {rows.dtype}"
            yield from race(job, partial(ours.predict_proba, rows), calls)


# Raw tables


@cache
def _fitted(name, peers):
    """Return each model with new rows. Those of the trees are already prepared."""
    split = _data.table_split(name)
    new = split.X_test[:MAX_BATCH_ROWS]
    tuner = fit(ThresholdTuner(FocalMLPClassifier(random_state=0)), split)
    models = {"skimbal": (tuner, new)}
    if peers:
        positives = np.flatnonzero(split.y == 1)[:CATBOOST_POSITIVES]
        rows = np.r_[positives, np.flatnonzero(split.y == 0)[:CATBOOST_NEGATIVES]]
        few = _data.DataSet(name, split.X.iloc[rows], split.y[rows], split.columns)
        for trees in fit(CatBoost(rsm=0.3), few), fit(LightGBM(), split):
            models[type(trees).__name__] = trees.model, trees.prepare(new)
    return models


def record(peers=True):
    """Microseconds for a tuned network to score one row, as a dict and as a frame."""
    for name in *_data.table_names(), _data.CREDITCARD:
        models = _fitted(name, peers)
        tuner, new = models["skimbal"]
        row = {
            "Table": name,
            "Dict": microseconds(tuner.predict, _as_dicts(new)),
            "Frame": microseconds(tuner.predict, _as_frames(new)),
        }
        if peers:
            trees, prepared = models["CatBoost"]
            lists = prepared[:N_RECORDS].to_numpy(object).tolist()
            row["CatBoost, list"] = microseconds(trees.predict, lists)
            row["CatBoost, frame"] = microseconds(trees.predict, _as_frames(prepared))
        yield row


def batch(peers=True):
    """Microseconds a row for a tuned network to score up to 30,000 rows."""
    for name in *_data.table_names(), _data.CREDITCARD:
        yield {"Table": name} | {
            label: microseconds(model.predict, [rows]) / len(rows)
            for label, (model, rows) in _fitted(name, peers).items()
        }


def numeric_batch(peers=True):
    """Microseconds a row for 50,000 rows of numbers, on the larger development sets."""
    for data in _data.numeric_sets():
        if len(data.y) >= MIN_NUMERIC_ROWS:
            rows = np.resize(data.X, (50_000, data.X.shape[1]))
            models = {"skimbal": FocalMLPClassifier(random_state=0).fit(data.X, data.y)}
            if peers:
                models["LightGBM"] = LightGBM().fit(data.X, data.y).model
            yield {"Set": data.name, "Columns": rows.shape[1]} | {
                name: microseconds(model.predict_proba, [rows]) / len(rows)
                for name, model in models.items()
            }


# Serving. Each route saves and loads a tuner, and returns a function and its inputs.


def _by_joblib(tuner, X, path):
    joblib.dump(tuner, path)
    return joblib.load(path).predict, _as_dicts(X)


def _by_skops(tuner, X, path):
    import skops.io

    skops.io.dump(tuner, path)
    loaded = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    return loaded.predict, _as_dicts(X)


def _by_mlflow(tuner, X, path):
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow
    import skops.io

    types = skops.io.get_untrusted_types(data=skops.io.dumps(tuner))
    mlflow.sklearn.save_model(
        tuner, path, skops_trusted_types=types, pip_requirements=["skimbal"]
    )
    return mlflow.pyfunc.load_model(path).predict, _as_frames(X)


def _by_onnx(tuner, X, path):
    import onnxruntime

    from skimbal.onnx import to_onnx

    path.write_bytes(to_onnx(tuner).SerializeToString())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    columns = {}
    for declared in session.get_inputs():
        column = X[declared.name]
        if tuner.estimator_.column_kinds_[declared.name] == "date":
            since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
            column = since.dt.total_seconds()
        if declared.type == "tensor(string)":
            columns[declared.name] = column.astype(object).fillna("").to_numpy(object)
        else:
            columns[declared.name] = column.to_numpy(np.float64)
    rows = [{k: v[i : i + 1, None] for k, v in columns.items()} for i in range(len(X))]
    return partial(session.run, None), rows


def _by_keras(tuner, X, path):
    import keras

    tuner.estimator_.to_keras().save(path)
    return keras.saving.load_model(path), list(X.to_numpy(np.float64)[:20, None])


def serving():
    """Microseconds for a tuned network to score one record, by each route."""
    routes = {
        "joblib": _by_joblib,
        "skops": _by_skops,
        "MLflow": _by_mlflow,
        "ONNX": _by_onnx,
    }
    # A Keras model takes only numbers.
    for name, own in (
        ("kick", routes),
        (_data.CREDITCARD, routes | {"Keras": _by_keras}),
    ):
        split = _data.table_split(name)
        rows = slice(None, None, max(len(split.y) // MAX_SERVING_ROWS, 1))
        tuner = ThresholdTuner(FocalMLPClassifier(random_state=0))
        tuner.fit(split.X[rows], split.y[rows])
        for route, serve in own.items():
            with TemporaryDirectory() as folder:
                path = Path(folder, f"model.{route.lower()}")
                time = microseconds(*serve(tuner, split.X_test[:N_RECORDS], path))
            yield {"Table": name, "Route": route, "One record, µs": time}


def install_sizes(routes=tuple(REQUIREMENTS)):
    """The size of a new environment with each route's packages, which pip downloads."""
    for route in routes:
        with TemporaryDirectory() as folder:
            venv.create(folder, symlinks=True)
            pip = [sys.executable, "-m", "pip", "--python", folder, "install", "-q"]
            subprocess.run([*pip, *REQUIREMENTS[route].split()], check=True)
            size = sum(path.lstat().st_size for path in Path(folder).rglob("*"))
        yield {"Route": route, "Install, MB": size / 1e6}


PARTS = [plain_predict, record, batch, numeric_batch, serving, install_sizes]

if __name__ == "__main__":
    run(__doc__, PARTS)
