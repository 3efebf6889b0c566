"""compare with frozen models, against scikit-learn's metrics."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skimbal import FisherDiscriminant, TableEncoder, ThresholdTuner, compare
from skimbal.datasets import make_claims

X_all, y_all = make_classification(
    1200, 5, weights=[0.85], class_sep=0.5, random_state=0
)
X_old, y_old, X, y = X_all[:600], y_all[:600], X_all[600:], y_all[600:]


def frozen(model, X=X_old, y=y_old):
    return FrozenEstimator(model.fit(X, y))


MODELS = {
    "Tuner": frozen(ThresholdTuner(FisherDiscriminant(), max_alert_rate=0.2)),
    "Pipeline": frozen(make_pipeline(StandardScaler(), LogisticRegression())),
}


@pytest.mark.parametrize(
    "weights", [None, np.random.default_rng(0).poisson(2, 600) / 3]
)
def test_models_are_scored_as_they_are_on_all_the_rows(weights):
    result = compare(X, y, MODELS, sample_weight=weights, costs={"fp": 1, "fn": 5})
    assert result.scores.keys() == MODELS.keys()
    for name, model in MODELS.items():
        p, flagged = model.predict_proba(X)[:, 1], model.predict(X)
        expected = {
            "average_precision": (metrics.average_precision_score, p),
            "roc_auc": (metrics.roc_auc_score, p),
            "brier": (metrics.brier_score_loss, p),
            "f1": (metrics.f1_score, flagged),
            "precision": (metrics.precision_score, flagged),
            "recall": (metrics.recall_score, flagged),
        }
        for key, (metric, output) in expected.items():
            value = metric(y, output, sample_weight=weights)
            assert_allclose(result.scores[name][key], [value])
        cost = np.average((flagged > y) + 5 * (flagged < y), weights=weights)
        assert_allclose(result.scores[name]["objective"], [-cost])
    assert not any(word in str(result) for word in ["fold", "±", "Fit"])


def test_a_frozen_tuner_may_just_miss_its_own_limit():
    spent = MODELS["Tuner"].predict(X)
    rows = np.r_[np.flatnonzero(spent)[:84], np.flatnonzero(spent == 0)[:316]]
    result = compare(X[rows], y[rows], MODELS, max_alert_rate=0.2)
    assert result.limits["Tuner"]["max_alert_rate"].verdict == "just missed"
    assert next(iter(result.scores)) == "Tuner"


def test_one_positive_is_enough_but_none_is_not():
    rows = np.r_[np.flatnonzero(y == 0)[:40], np.flatnonzero(y)[:1]]
    recall = compare(X[rows], y[rows], MODELS).difference(*MODELS).estimates["recall"]
    assert recall.low < 0 < recall.high
    with pytest.raises(ValueError, match="all of the class 0"):
        compare(X[rows[:-1]], y[rows[:-1]], MODELS)


def test_a_class_that_the_rows_lack_is_left_out_of_the_averages():
    model = frozen(LogisticRegression(), y=np.where(X_old[:, 0] > 2, 2, y_old))
    p = model.predict_proba(X)
    expected = np.mean([metrics.roc_auc_score(y == k, p[:, k]) for k in (0, 1)])
    assert_allclose(compare(X, y, {"m": model}).scores["m"]["roc_auc"], expected)


def test_the_class_is_the_one_that_the_tuners_flag():
    common = {"Common": frozen(ThresholdTuner(FisherDiscriminant(), pos_label=0))}
    assert compare(X, y, common).pos_label == 0
    assert compare(X, y, common | MODELS, pos_label=1).pos_label == 1
    with pytest.raises(ValueError, match="flag different classes"):
        compare(X, y, common | MODELS)


def test_training_rows_do_not_pass_as_new():
    message = "'Tuner' trained on 50% of these rows"
    with pytest.warns(UserWarning, match=message) as caught:
        result = compare(X_all, y_all, MODELS)
    assert caught[0].filename == __file__
    assert message in str(result)
    assert message in str(result.difference(*MODELS))


def test_beside_other_strategies_it_is_scored_on_their_test_folds():
    cv, model = StratifiedKFold(3), MODELS["Pipeline"]
    result = compare(X, y, {"Old": model, "New": Perceptron()}, cv=cv)
    assert list(result.scores) == ["Old", "New", "New, tuned"]
    expected = cross_val_score(model, X, y, cv=cv, scoring="f1")
    assert_allclose(result.scores["Old"]["f1"], expected)
    assert not result.notes


def test_a_fitted_model_that_is_not_frozen_is_refitted_and_named():
    result = compare(X, y, {"Old": FisherDiscriminant().fit(X_old, 1 - y_old)})
    assert result.scores["Old"]["roc_auc"].min() > 0.5
    assert "trained afresh in each fold: 'Old'" in str(result)


def test_unsuitable_frozen_models_are_named():
    with pytest.raises(NotFittedError, match="'Raw' is frozen but not fitted"):
        compare(X, y, {"Raw": FrozenEstimator(Perceptron())})
    with pytest.raises(ValueError, match="have different classes"):
        compare(X, y, MODELS | {"Other": frozen(Perceptron(), y=y_old + 1)})


def test_a_broken_cell_is_refused_as_it_would_be_in_service():
    table, labels = make_claims(400)
    table["age"] = np.arange(400.0) % 50
    model = make_pipeline(TableEncoder(), FisherDiscriminant(shrinkage="auto"))
    models = {"m": frozen(model, table, labels)}
    with pytest.raises(ValueError, match="broken"):
        compare(table.assign(age="broken"), labels, models)


def test_it_needs_no_tensorflow(run_python, tmp_path):
    (tmp_path / "job.pkl").write_bytes(pickle.dumps((X, y, MODELS)))
    run_python("""
        import pickle, sys, skimbal
        with open("job.pkl", "rb") as file:
            skimbal.compare(*pickle.load(file)).difference("Tuner", "Pipeline")
        assert "tensorflow" not in sys.modules
    """)
