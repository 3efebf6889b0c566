"""The main job: a search over gamma and threshold, in other processes too."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from skimbal import FisherDiscriminant, FocalMLPClassifier, ThresholdTuner, compare

SEARCH = """
import pickle
import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skimbal import FocalMLPClassifier, ThresholdTuner

X, y = make_classification(900, 6, weights=[0.9], random_state=0)
y = np.array(["normal", "fraud"])[y]
pipeline = make_pipeline(StandardScaler(), FocalMLPClassifier(random_state=0))
grid = {"estimator__focalmlpclassifier__gamma": [0, 2], "threshold": [0.1, "auto"]}
cv = StratifiedKFold(2, shuffle=True, random_state=0)
searches = [
    GridSearchCV(ThresholdTuner(pipeline, cv=2), grid, cv=cv, n_jobs=n).fit(X, y)
    for n in (1, 2)
]
with open("searches.pkl", "wb") as file:
    pickle.dump((searches, X, searches[0].predict_proba(X)), file)
"""

SERVE = """
import pickle, sys
with open("searches.pkl", "rb") as file:
    searches, X, expected = pickle.load(file)
print((searches[1].predict_proba(X) == expected).all())
print({"tensorflow", "keras", "scikeras", "matplotlib"} & set(sys.modules))
"""


def test_a_search_is_silent_repeatable_and_served_without_tensorflow(
    run_python, tmp_path
):
    assert run_python(SEARCH) == ""
    (serial, parallel), _, _ = pickle.loads((tmp_path / "searches.pkl").read_bytes())
    scores = serial.cv_results_["mean_test_score"]
    assert scores.min() > 0.4
    assert_array_equal(parallel.cv_results_["mean_test_score"], scores)
    assert run_python(SERVE) == "True\nset()\n"


def test_concurrent_fits_and_predictions_equal_serial_ones(rare):
    X, y = rare
    shared = FocalMLPClassifier(random_state=0).fit(X, y)

    def work(seed):
        own = FocalMLPClassifier(gamma=seed, random_state=seed).fit(X, y)
        return np.r_[own.decision_function(X), shared.decision_function(X + seed)]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(4))), list(map(work, range(4))))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_dask_gives_the_local_results(rare):
    X, y = rare
    network = FocalMLPClassifier(random_state=0)

    def results(n_jobs):
        search = GridSearchCV(network, {"gamma": [0, 2]}, scoring="neg_log_loss", cv=2)
        search.set_params(n_jobs=n_jobs).fit(X, y)
        tuner = ThresholdTuner(network, cv=2, n_jobs=n_jobs).fit(X, y)
        models = {"network": network, "Fisher": FisherDiscriminant()}
        table = compare(X, y, models, tune=False, cv=2, n_jobs=n_jobs)
        briers = [row["brier"] for row in table.scores.values()]
        return np.r_[search.cv_results_["mean_test_score"], tuner.threshold_, *briers]

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        remote = results(n_jobs=-1)
        trained = client.run(lambda: "tensorflow" in __import__("sys").modules)
    assert list(trained.values()) == [True, True]
    assert_array_equal(remote, results(n_jobs=None))


def test_workers_keep_to_their_share_of_cores_after_a_fit_in_the_parent(run_python):
    printed = run_python("""
        import os
        for name in "OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS":
            os.environ.pop(name, None)
        from joblib import Parallel, delayed, parallel_config
        from skimbal import FocalMLPClassifier

        def threads_after_a_fit():
            FocalMLPClassifier(max_epochs=1).fit([[0], [1]] * 9, [0, 1] * 9)
            import tensorflow as tf
            return tf.config.threading.get_intra_op_parallelism_threads()

        print(threads_after_a_fit())
        with parallel_config("loky", inner_max_num_threads=1):
            print(*Parallel(2)([delayed(threads_after_a_fit)()]))
    """)
    assert printed == "0\n1\n"  # zero stands for all cores
