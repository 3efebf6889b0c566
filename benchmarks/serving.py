"""The time to score one record, by each route of serving.

Run ``python -m benchmarks.serving [raw_table] [numbers]``.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import skops.io

from benchmarks._common import run_parts
from benchmarks.tables import split
from skimbal import FocalMLPClassifier, ThresholdTuner
from skimbal.onnx import to_onnx

N_RECORDS, MAX_ROWS = 200, 20_000


def microseconds(score, records):
    """Return the mean time and CPU time for a record, in the best of five passes."""
    passes = []
    for _ in range(5):
        start = np.array([time.perf_counter(), time.process_time()])
        for record in records:
            score(record)
        passes.append([time.perf_counter(), time.process_time()] - start)
    wall, cpu = np.min(passes, axis=0) / len(records) * 1e6
    return {"One record, µs": round(wall), "CPU time, µs": round(cpu)}


def by_joblib(model, X, path):
    joblib.dump(model, path)
    return joblib.load(path).predict, [[record] for record in X.to_dict("records")]


def by_skops(model, X, path):
    skops.io.dump(model, path)
    opened = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    return opened.predict, [[record] for record in X.to_dict("records")]


def by_mlflow(model, X, path):
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    mlflow.sklearn.save_model(
        model,
        path,
        skops_trusted_types=skops.io.get_untrusted_types(data=skops.io.dumps(model)),
        pip_requirements=["skimbal"],
    )
    return mlflow.pyfunc.load_model(path).predict, [X[i : i + 1] for i in range(len(X))]


def by_onnx(model, X, path):
    path.write_bytes(to_onnx(model).SerializeToString())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    columns = {}
    for declared in session.get_inputs():
        column = X[declared.name]
        if model.estimator_.column_kinds_[declared.name] == "date":
            since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
            column = since.dt.total_seconds()
        if declared.type == "tensor(string)":
            columns[declared.name] = column.astype(object).fillna("").to_numpy(object)
        else:
            columns[declared.name] = column.to_numpy(np.float64)
    rows = [{k: v[i : i + 1, None] for k, v in columns.items()} for i in range(len(X))]
    return partial(session.run, None), rows


def by_keras(model, X, path):
    import keras

    model.estimator_.to_keras().save(path)
    return keras.saving.load_model(path), list(X.to_numpy(np.float64)[:20, None])


ROUTES = {"joblib": by_joblib, "skops": by_skops, "MLflow": by_mlflow, "ONNX": by_onnx}


def compare_routes(table, routes):
    X, y, new, _ = split(table)
    rows = slice(None, None, len(X) // MAX_ROWS)
    model = ThresholdTuner(FocalMLPClassifier(random_state=0)).fit(X[rows], y[rows])
    for name, route in routes.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"model.{name.lower()}")
            score, records = route(model, new[:N_RECORDS], path)
            files = (file for file in Path(folder).rglob("*") if file.is_file())
            megabytes = round(sum(file.stat().st_size for file in files) / 1e6, 1)
            yield {"Route": name, **microseconds(score, records), "File, MB": megabytes}


def raw_table():
    """A tuned network on kick, which has numbers, categories and a date."""
    return compare_routes("kick", ROUTES)


def numbers():
    """A tuned network on the 30 numeric columns of creditcard."""
    return compare_routes("creditcard_full", ROUTES | {"Keras": by_keras})


if __name__ == "__main__":
    run_parts(__doc__, raw_table, numbers)
