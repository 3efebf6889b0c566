"""The curve and the objectives, against brute force and scikit-learn's metrics."""

from functools import partial

import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from skimbal import ThresholdTuner, tune_threshold

LABEL_METRICS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "matthews_corrcoef": metrics.matthews_corrcoef,
    "g_mean": geometric_mean_score,
    **{
        f"{name}_{average}": partial(
            getattr(metrics, f"{name}_score"), average=average, zero_division=0
        )
        for name in ["precision", "recall", "f1", "jaccard"]
        for average in ["macro", "micro", "weighted"]
    },
}


def tied_rows(seed, n=40):
    rng = np.random.default_rng(seed)
    y = np.append([0, 1], rng.random(n - 2) < 0.3)
    scores = rng.normal(y).round(rng.integers(0, 3))
    return y, scores, np.append([1, 1], rng.choice([0, 0.5, 1, 3], n - 2))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, int])
def test_curve_equals_brute_force(weighted, dtype):
    for seed in range(100):
        y, scores, weights = tied_rows(seed, n=4 + seed)
        scores, w = scores.astype(dtype), weights if weighted else np.ones(len(y))
        curve = tune_threshold(
            y, scores, pos_label=1, sample_weight=w if weighted else None
        ).curve

        assert_array_equal(curve["threshold"][1:], np.unique(scores[w > 0])[::-1])
        flagged = scores >= curve["threshold"][:, None]
        tp, fp = flagged @ (w * y), flagged @ (w * (1 - y))
        fn, tn = ~flagged @ (w * y), ~flagged @ (w * (1 - y))
        expected = {
            "tp": tp,
            "fp": fp,
            "fn": fn,
            "tn": tn,
            "precision": np.append(0, tp[1:] / (tp + fp)[1:]),
            "recall": tp / (tp + fn),
            "fpr": fp / (fp + tn),
            "alert_rate": (tp + fp) / w.sum(),
            "score": 2 * tp / (2 * tp + fp + fn),
        }
        assert curve.keys() == {"threshold", *expected}
        for name, values in expected.items():
            assert_allclose(curve[name], values, err_msg=name)


@pytest.mark.parametrize("name", LABEL_METRICS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_metrics_of_all_classes_equal_scikit_learns(name, n_classes):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(n_classes, size=200), rng.random(200)
    proba = rng.dirichlet(np.ones(n_classes), 200) + 0.3 * np.eye(n_classes)[y]
    rule = tune_threshold(y, proba, scoring=name, sample_weight=weights)
    if n_classes == 2:
        predicted = (proba[:, 1] >= rule.threshold).astype(int)
    else:
        predicted = (np.log(proba) - rule.threshold).argmax(axis=1)
    expected = LABEL_METRICS[name](y, predicted, sample_weight=weights)
    assert rule.score == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("name", sorted(LABEL_METRICS.keys() - {"g_mean"}))
def test_score_equals_scikit_learns_on_rows_that_lack_a_class(three_classes, name):
    X, y = three_classes
    tuner = ThresholdTuner(LogisticRegression(), scoring=name, cv=0.5).fit(X, y)
    predicted = tuner.predict(X)
    y[(predicted == 2).argmax()] = 0
    assert (predicted[y < 2] == 2).any()
    for rows in [y < 2, (y < 2) & (predicted < 2)]:
        expected = LABEL_METRICS[name](y[rows], predicted[rows])
        assert tuner.score(X[rows], y[rows]) == pytest.approx(expected)


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("name", ["f1", "jaccard", "precision", "recall"])
def test_metrics_of_one_class_equal_scikit_learns(name, pos_label):
    y, scores, _ = tied_rows(1, n=12)
    limits = {"min_recall": 0.1, "max_fpr": 1}
    curve = tune_threshold(y, scores, scoring=name, pos_label=pos_label, **limits).curve
    metric = partial(getattr(metrics, f"{name}_score"), zero_division=0)
    expected = [metric(y == pos_label, scores >= t) for t in curve["threshold"]]
    assert_allclose(curve["score"], expected)


def test_likelihood_ratios_equal_scikit_learns(data):
    X, y = data
    names = ["positive_likelihood_ratio", "neg_negative_likelihood_ratio"]
    for i, name in enumerate(names):
        rule = tune_threshold(y, X[:, 0], scoring=name, min_recall=0.7, max_fpr=0.2)
        ratios = metrics.class_likelihood_ratios(y, X[:, 0] >= rule.threshold)
        assert abs(rule.score) == pytest.approx(ratios[i])


@pytest.mark.parametrize(
    ("pos_label", "matrix"), [(1, [[0, 1], [20, 0]]), (0, [[0, 20], [1, 0]])]
)
def test_costs_are_a_negated_mean_in_either_form(pos_label, matrix):
    y, scores, _ = tied_rows(0)
    for costs in [{"fp": 1, "fn": 20}, matrix]:
        curve = tune_threshold(y, scores, costs=costs, pos_label=pos_label).curve
        assert_allclose(curve["score"], -(curve["fp"] + 20 * curve["fn"]) / len(y))
