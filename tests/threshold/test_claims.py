"""What a tuner claims holds on new rows, though its own were related or are reused."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier

from skimbal import FocalMLPClassifier, ThresholdTuner, compare, tune_threshold

MODELS = [
    FocalMLPClassifier(random_state=0),
    ExtraTreesClassifier(20, min_samples_leaf=3, random_state=0),
]


def visits(seed, n_patients, n_visits):
    rng = np.random.default_rng(seed)
    traits, who = (
        rng.normal(size=(n_patients, 5)),
        np.arange(n_patients).repeat(n_visits),
    )
    y = rng.random(n_patients) < expit(2 * traits[:, 0] - 2.8)
    X = pd.DataFrame(traits[who]).add_prefix("x")
    X["pulse"], X["patient"] = (
        rng.normal(size=len(who)),
        rng.integers(10**8, size=n_patients)[who],
    )
    return X, y[who], who


@pytest.mark.parametrize("model", MODELS, ids=["network", "forest"])
def test_claims_hold_for_new_patients_with_no_groups(model):
    (X_new, y_new, _), errors = visits(9, 8000, 1), []
    for seed in range(4):
        X, y, _ = visits(seed, 1200, 3)
        tuner = ThresholdTuner(model, min_recall=0.8).fit(X, y)
        flagged = tuner.predict(X_new)
        true = recall_score(y_new, flagged), precision_score(y_new, flagged)
        errors.append(np.subtract(true, [0.8, tuner.best_score_]))
    assert np.abs(np.mean(errors, axis=0)).max() < 0.05
    assert "Rows that share column " in tuner.summary()

    off = ThresholdTuner(model, min_recall=0.8).fit(X, y, groups=np.arange(len(y)))
    assert recall_score(y_new, off.predict(X_new)) < 0.55
    assert "Rows that share" not in off.summary()


def test_a_search_that_drops_the_groups_tunes_as_if_it_had_them():
    X, y, who = visits(0, 400, 4)
    tuner = ThresholdTuner(KNeighborsClassifier(20), min_recall=0.8)
    search = GridSearchCV(tuner, {}, cv=GroupKFold(2)).fit(X, y, groups=who)
    assert search.best_estimator_.threshold_ == tuner.fit(X, y, groups=who).threshold_


def test_compare_is_not_flattered_by_visits():
    X, y, _ = visits(0, 400, 4)
    X, models = X.iloc[:, 1:-1], {"Nearest": KNeighborsClassifier(1)}
    found, off = (
        compare(X, y, models, groups=groups).scores["Nearest"]["precision"].mean()
        for groups in (None, np.arange(len(y)))
    )
    assert found < 2 * y.mean() < off


@pytest.mark.parametrize("shared", [0, 0.6, 1])
@pytest.mark.parametrize("name", ["min_recall", "min_precision", "max_fpr"])
def test_a_guarantee_covers_new_groups(name, shared):
    limit, holds = {"min_recall": 0.8, "min_precision": 0.5, "max_fpr": 0.05}[name], []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        who = np.arange(400).repeat(np.ceil(rng.lognormal(1, 0.8, 400)).astype(int))
        y, common = (rng.random(400) < 0.2)[who], rng.normal(size=400)[who]
        scores = (
            2 * y + shared**0.5 * common + (1 - shared) ** 0.5 * rng.normal(size=len(y))
        )
        goal = {name: limit, "confidence": 0.9}
        try:
            cut = tune_threshold(y, scores, groups=who, **goal).threshold
        except ValueError:  # too few groups to show it, so no claim is made
            continue
        recall, fpr = norm.sf(cut, 2), norm.sf(cut)
        rate = {"min_recall": recall, "min_precision": recall / (recall + 4 * fpr)}
        holds.append(rate[name] >= limit if name in rate else fpr <= limit)
    assert len(holds) > 360
    assert 0.88 <= np.mean(holds) <= 0.98


@pytest.mark.parametrize("frozen", [False, True])
def test_a_guarantee_is_the_same_with_groups_given_or_found(spy, frozen):
    X, y, who = visits(0, 800, 4)
    model = FrozenEstimator(spy.fit(X, y)) if frozen else spy
    tuner = ThresholdTuner(model, min_recall=0.8, confidence=0.9)
    given = tuner.fit(X, y, groups=who).threshold_
    assert tuner.fit(X, y).threshold_ == given
    assert "on the rows of new groups" in tuner.summary()
    if frozen:  # as with one visit each, since a patient's visits all score alike
        assert tuner.fit(X[::4], y[::4]).threshold_ == given


FORMS = {
    "frame": lambda X: X,
    "polars": pl.from_pandas,
    "array": pd.DataFrame.to_numpy,
    "sparse": sparse.csr_array,
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"cv": 0.3}, {"threshold": 0.5}], ids=str)
@pytest.mark.parametrize("repeats", [1, 3])
def test_retune_refuses_the_training_rows(form, options, repeats):
    (X, y, _), (X_new, y_new, _) = visits(0, 1000, 1), visits(1, 1000, 1)
    X["patient"] = X_new["patient"] = 1
    rows = np.arange(1000).repeat(repeats)
    tuner = ThresholdTuner(LogisticRegression(), **options).fit(X.iloc[rows], y[rows])
    tuner = pickle.loads(pickle.dumps(tuner)).retune(FORMS[form](X_new), y_new)
    old_positives = pd.concat([X[y], X_new[~y_new]]), np.r_[y[y], y_new[~y_new]]
    for reused, labels in (X, y), (X[::-20], y[::-20]), old_positives:
        with pytest.raises(ValueError, match=r"trained on \d+% of these rows"):
            tuner.retune(FORMS[form](reused), labels)
        assert "new" not in tuner.summary(FORMS[form](reused), labels)
    assert "On 1,000 new rows" in tuner.summary(X_new, y_new)
    overlapping = pd.concat([X[:20], X_new]), np.r_[y[:20], y_new]
    assert tuner.retune(*overlapping).best_score_ > 0.4
    assert tuner.retune(X, threshold="auto", max_alert_rate=0.1).predict(X).sum() == 100


def test_retune_knows_rows_of_text_in_another_process_and_order(run_python, tmp_path):
    program = """
        import pathlib, pickle
        from sklearn.dummy import DummyClassifier
        from skimbal import ThresholdTuner
        from skimbal.datasets import make_claims
        X, y = make_claims(500)
    """
    run_python(
        program
        + """
        tuner = ThresholdTuner(DummyClassifier()).fit(X, y)
        pathlib.Path("tuner.pkl").write_bytes(pickle.dumps(tuner))
    """
    )
    printed = run_python(
        program
        + """
        tuner = pickle.loads(pathlib.Path("tuner.pkl").read_bytes())
        print(tuner.summary(X.iloc[:, ::-1].to_dict("records"), y))
    """
    )
    assert "The model trained on 100% of these rows" in printed


@pytest.mark.parametrize("n_values", [2, 6, 12, 30])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_retune_takes_new_rows_that_match_by_chance(n_values, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(8000, 3))
    y = X.mean(axis=1) / (n_values - 1) + noise * rng.normal(size=8000) > 0.75
    tuner = ThresholdTuner(LogisticRegression()).fit(X[:4000], y[:4000])
    retuned = tuner.retune(X[4000:], y[4000:])
    assert retuned.best_score_ == pytest.approx(tuner.best_score_, abs=0.06)
