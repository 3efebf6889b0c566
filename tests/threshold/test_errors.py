"""Bad options and data are refused, with the cause, before anything is trained."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skimbal import ThresholdTuner, tune_threshold

GUARANTEE = {"min_recall": 0.8, "confidence": 0.9}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": "best"}, "threshold must be a number.*'best'"),
        ({"threshold": np.nan}, "threshold must be a number"),
        ({"threshold": 0.3, "min_recall": 0.9}, "is fixed.*min_recall=0.9"),
        ({"scoring": "roc_auc"}, "no threshold changes"),
        ({"scoring": "average_precision"}, "no threshold changes"),
        ({"scoring": "neg_log_loss"}, "no threshold changes"),
        ({"scoring": "f2"}, "scoring must be.*'f2'"),
        ({"scoring": f1_score}, "make_scorer"),
        ({"scoring": roc_auc_score}, "is a metric, not a scorer"),
        ({"scoring": "recall"}, "Flagging every row"),
        ({"scoring": "recall", "min_recall": 0.5}, "Flagging every row"),
        ({"scoring": make_scorer(recall_score)}, "Flagging every row"),
        ({"scoring": "precision", "max_fpr": 0.1}, "Add min_recall"),
        ({"scoring": "f1", "costs": {"fp": 1, "fn": 2}}, "Set only one"),
        ({"costs": {"fp": 1}}, "a dict of 'fp' and 'fn'"),
        ({"costs": {"fp": -1, "fn": 2}}, r"costs\['fp'\] must be"),
        ({"costs": {"fp": 0, "fn": 2}}, "Flagging every row"),
        ({"costs": [[0, -1], [-5, 0]]}, "gain as a negative cost"),
        ({"costs": np.ones((3, 3))}, "2 x 2 matrix"),
        ({"min_precision": 90}, r"min_precision must be a number in \[0, 1\]"),
        ({"confidence": 0.9}, "needs a limit"),
        ({"min_recall": 0.9, "confidence": 0.05}, "confidence must be"),
        ({"min_recall": 1, "confidence": 0.9}, r"in \(0, 1\)"),
        ({"min_recall": 0.99, "confidence": 0.9}, "at least 230 held-out positives"),
        ({**GUARANTEE, "cv": 3}, "3 folds score 3 others"),
        ({**GUARANTEE, "cv": [(range(600), range(500, 1000))]}, "cv repeats some"),
        ({**GUARANTEE, "cv": [(range(500), [*range(500, 1000)] * 2)]}, "repeats some"),
        ({"cv": 1}, "cv must be an integer"),
        ({"cv": 1.5}, "cv must be a number"),
        ({"cv": "prefit"}, "FrozenEstimator"),
        ({"cv": []}, "no split"),
        ({"pos_label": "fraud"}, r"not among the classes \[0, 1\]"),
        ({"response_method": "predict"}, "response_method must be"),
        ({"response_method": "predict_proba"}, "has no predict_proba"),
        ({"memory": 3}, "'memory' should be"),
    ],
)
def test_bad_options(data, spy, fits, options, message):
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(spy, **options).fit(*data)
    assert not fits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "threshold=0.5 needs two classes"),
        ({"min_recall": 0.5}, "min_recall=0.5 needs two classes"),
        ({"scoring": "f1"}, "f1_macro"),
        ({"pos_label": 1}, "pos_label=1 needs two classes"),
        ({"costs": {"fp": 1, "fn": 2}}, "3 x 3 matrix"),
    ],
)
def test_options_that_need_two_classes(three_classes, spy, fits, options, message):
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(spy, **options).fit(*three_classes)
    assert not fits


@pytest.mark.parametrize(
    ("n_positives", "cv", "message"),
    [
        (0, "auto", r"one class: \['normal'\], and 0 rows of any other"),
        (1, "auto", "'fraud' has 1 of the 1000 given rows.* at least 2"),
        (3, 5, "'fraud' has 3 of the 1000 given rows.* at least 5.*cv=3"),
        (9, [(range(500), range(500, 1000))], "'fraud' has 0 of the 500 held-out"),
        (9, [(range(500, 1000), range(500))], "'fraud' has 0 of the 500 training"),
    ],
)
def test_too_few_positives(data, spy, fits, n_positives, cv, message):
    y = np.where(np.arange(1000) < n_positives, "fraud", "normal")
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(spy, cv=cv).fit(data[0], y)
    assert not fits


def test_positives_of_zero_weight_do_not_count(data):
    X, y = data
    with pytest.raises(ValueError, match="Class 1 has 0 of"):
        tune_threshold(y, X[:, 0], sample_weight=1 - y)


def test_a_guarantee_needs_unweighted_rows(data, spy, fits):
    weights = np.arange(1000) % 20 + 1
    with pytest.raises(ValueError, match="rows of equal weight"):
        ThresholdTuner(spy, **GUARANTEE).fit(*data, weights)
    assert not fits
    tuner = ThresholdTuner(spy, cv=0.3).fit(*data, weights)
    with pytest.raises(ValueError, match="rows of equal weight"):
        tuner.retune(**GUARANTEE)


def test_a_guarantee_needs_enough_groups(data, spy, fits):
    with pytest.raises(ValueError, match=r"there are 6 .* counting each group once"):
        ThresholdTuner(spy, **GUARANTEE).fit(*data, groups=np.arange(1000) % 20)
    assert not fits


def test_a_scorer_that_cannot_take_the_weights_fails_at_once(data, spy, fits):
    scorer = make_scorer(lambda y_true, y_pred: (y_true == y_pred).mean())
    with pytest.raises(TypeError, match="sample_weight"):
        ThresholdTuner(spy, scoring=scorer).fit(*data, np.ones(1000))
    assert not fits


def test_a_frozen_model_refuses_what_it_would_ignore(data, spy):
    frozen = FrozenEstimator(spy.fit(*data))
    with pytest.raises(ValueError, match="cv=3 would be ignored"):
        ThresholdTuner(frozen, cv=3).fit(*data)
    with pytest.raises(TypeError, match=r"\['note'\] would be ignored"):
        ThresholdTuner(frozen).fit(*data, note=1)
    with pytest.raises(NotFittedError):
        ThresholdTuner(FrozenEstimator(LogisticRegression())).fit(*data)


def test_a_threshold_on_probabilities_lies_between_0_and_1(data):
    with pytest.raises(ValueError, match=r"in \[0, 1\] or 'auto'; got 30"):
        ThresholdTuner(LogisticRegression(), threshold=30).fit(*data)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_scores_must_be_finite(data, spy, value):
    X, y = data
    tuner = ThresholdTuner(spy).fit(X, y)
    X[7, 0] = value
    with pytest.raises(ValueError, match=r"y_score is NaN or infinite in 1 .* row 7"):
        tune_threshold(y, X[:, 0])
    with pytest.raises(ValueError, match="decision_function is NaN or infinite"):
        tuner.predict(X)
    with pytest.raises(ValueError, match="decision_function is NaN or infinite"):
        tuner.fit(X, y)


def test_logged_scores_must_match_the_labels(data):
    X, y = data
    with pytest.raises(ValueError, match="999 rows but 1000 labels"):
        tune_threshold(y, X[1:, 0])
    with pytest.raises(ValueError, match=r"got shape \(1000, 3\)"):
        tune_threshold(y, X)


def test_margins_of_pairs_are_not_taken_for_those_of_classes(data, three_classes):
    model = make_pipeline(SVC(decision_function_shape="ovo"))
    ThresholdTuner(model, cv=0.5).fit(*data)
    for estimator in [model, FrozenEstimator(model.fit(*three_classes))]:
        with pytest.raises(ValueError, match="scores pairs of classes"):
            ThresholdTuner(estimator).fit(*three_classes)


def test_one_vs_one_scores_are_refused_inside_a_search():
    search = GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2)
    with pytest.raises(ValueError, match="scores pairs of classes"):
        ThresholdTuner(search, cv=2).fit(*load_iris(return_X_y=True))
