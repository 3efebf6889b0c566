"""The tuner as a classifier: labels, predictions, summaries and saving."""

import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from skimbal import ThresholdTuner, tune_threshold


@pytest.mark.parametrize("model", [LogisticRegression(), Perceptron()])
@pytest.mark.parametrize(
    "labels", [("normal", "fraud"), ("no", "yes"), (2, 1), (-1, 1)]
)
def test_any_labels_give_the_same_alerts(data, model, labels):
    X, y = data
    named = np.array(labels)[y]
    tuner = ThresholdTuner(model).fit(X, named)
    expected = ThresholdTuner(model).fit(X, y)
    assert tuner.pos_label_ == labels[1]
    assert tuner.threshold_ == pytest.approx(expected.threshold_)
    assert_array_equal(tuner.predict(X) == labels[1], expected.predict(X))
    assert tuner.score(X, named) == pytest.approx(f1_score(y, expected.predict(X)))


def test_the_positive_class_survives_re_encoding(data):
    X, y = data
    named, tuner = np.where(y, "fraud", "normal"), ThresholdTuner(LogisticRegression())
    expected = cross_val_predict(tuner, X, y, method="decision_function")
    margins = cross_val_predict(tuner, X, named, method="decision_function")
    assert_allclose(-margins, expected, atol=1e-6)
    voter = VotingClassifier([("tuner", tuner)]).fit(X, named)
    assert_array_equal(voter.predict(X) == "fraud", tuner.fit(X, y).predict(X))


def test_a_search_needs_no_scoring_with_text_labels(data):
    X, y = data
    grid = {"threshold": [0.01, 0.3, "auto"]}
    search = GridSearchCV(ThresholdTuner(LogisticRegression()), grid, cv=2)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    search.fit(X, np.where(y, "fraud", "normal"))
    assert_allclose(search.cv_results_["mean_test_score"], expected)


def test_text_labels_with_no_rare_class_warn_unless_one_is_named():
    labels, scores = ["cat", "dog"] * 5, [0, 1] * 5
    with pytest.warns(UserWarning, match="Taking 'dog'"):
        tune_threshold(labels, scores)
    assert tune_threshold(labels, scores, pos_label="cat").pos_label == "cat"


def test_passing_over_a_label_1_warns_unless_the_other_is_plainly_rare():
    scores = -np.arange(20)
    with pytest.warns(UserWarning, match="Taking 0 as the positive class"):
        tune_threshold(1 * (np.arange(20) >= 5), scores)
    assert tune_threshold(1 * (np.arange(20) >= 3), scores).pos_label == 0


def test_rows_sorted_by_label_tune_as_well(data):
    X, y = data
    order, tuner = np.argsort(y), ThresholdTuner(LogisticRegression())
    expected = tuner.fit(X, y).score(X, y)
    assert tuner.fit(X[order], y[order]).score(X, y) == pytest.approx(
        expected, abs=0.03
    )


@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_score_equal_to_the_threshold_is_positive(data, pos_label):
    X, y = data
    forest = RandomForestClassifier(10, random_state=0)
    tuner = ThresholdTuner(forest, threshold=0.1, pos_label=pos_label).fit(X, y)
    proba = tuner.predict_proba(X)
    assert_array_equal(proba, forest.fit(X, y).predict_proba(X))
    assert (proba[:, pos_label] == 0.1).any()
    assert_array_equal(tuner.predict(X) == pos_label, proba[:, pos_label] >= 0.1)
    assert_array_equal(tuner.decision_function(X) > 0, tuner.predict(X))


def test_one_vs_rest_keeps_the_threshold(data):
    X, y = data
    tuner = ThresholdTuner(RandomForestClassifier(10, random_state=0), threshold=0.1)
    wrapped = OneVsRestClassifier(tuner).fit(X, y)
    assert_array_equal(wrapped.predict(X), tuner.fit(X, y).predict(X))


def test_methods_follow_the_estimator(data):
    X, y = data
    assert not hasattr(ThresholdTuner(Perceptron()), "predict_proba")
    tuner = ThresholdTuner(LogisticRegression(), response_method="decision_function")
    margins = tuner.fit(X, y).estimator_.decision_function(X)
    assert_allclose(tuner.decision_function(X), margins - tuner.threshold_)


@pytest.mark.parametrize("model", [LogisticRegression(), Perceptron()])
def test_offsets_raise_macro_f1_on_new_rows(model):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 20_000, p=[0.9, 0.07, 0.03])
    X = rng.normal(1.2 * np.eye(3)[y])
    tuner = ThresholdTuner(model).fit(X[:3000], y[:3000])
    X, y = X[3000:], y[3000:]
    assert (tuner.threshold_.shape, tuner.fold_thresholds_.shape) == ((3,), (5, 3))
    assert tuner.score(X, y) == pytest.approx(
        f1_score(y, tuner.predict(X), average="macro")
    )
    assert tuner.score(X, y) > f1_score(y, tuner.estimator_.predict(X), average="macro")


def test_offsets_recover_the_bayes_rule_for_costs():
    rng = np.random.default_rng(0)
    proba = rng.dirichlet([6, 1, 0.5], 30_000)
    y = (rng.random(len(proba))[:, None] > proba.cumsum(axis=1)).sum(axis=1)
    stakes = np.array([1, 4, 9])
    costs = stakes[:, None] * (1 - np.eye(3))
    rule = tune_threshold(y, proba, costs=costs)
    assert_allclose(rule.threshold, np.log(stakes).mean() - np.log(stakes), atol=0.15)
    counts = confusion_matrix(y, (np.log(proba) - rule.threshold).argmax(axis=1))
    assert rule.score == pytest.approx(-(counts * costs).sum() / len(y))


def test_a_tiny_class_among_many_lowers_the_default_folds(three_classes):
    X, y = three_classes
    y[:3] = 3
    assert len(ThresholdTuner(Perceptron()).fit(X, y).fold_thresholds_) == 3


def test_summary_gives_counts_and_exact_intervals(data, spy):
    X, y = data
    tuner = ThresholdTuner(spy, min_recall=0.8).fit(X, y)
    found, total = int(y @ tuner.predict(X)), int(y.sum())
    low, high = binomtest(found, total).proportion_ci()
    summary = tuner.summary()
    assert f"1,000 held-out rows, {total} of them in class 1" in summary
    assert f"finds {found / total:.1%} ({low:.1%} to {high:.1%})" in summary
    assert f"misses {total - found}." in summary
    assert "For a guarantee on new rows, set confidence" in summary


def test_summary_counts_a_row_once_however_often_it_is_held_out(data, spy):
    (split,) = ShuffleSplit(1, test_size=0.5, random_state=0).split(data[0])
    once, thrice = (ThresholdTuner(spy, cv=[split] * n).fit(*data) for n in (1, 3))
    assert once.summary().split("\n")[1:] == thrice.summary().split("\n")[1:]


def test_summary_without_held_out_rows_or_with_many_classes(data, three_classes):
    tuner = ThresholdTuner(LogisticRegression(), threshold=0.2).fit(*data)
    assert "probability is at least 0.2.\nNo rows were held out" in tuner.summary()
    tuner = ThresholdTuner(LogisticRegression()).fit(*three_classes)
    assert tuner.summary().count("It finds") == 3


def test_a_pickle_names_no_private_object_but_the_tuner(data):
    X, y = data
    tuner = ThresholdTuner(LogisticRegression(), costs={"fp": 1, "fn": 5}).fit(X, y)
    saved = pickle.dumps(tuner)
    texts = {arg for _, arg, _ in pickletools.genops(saved) if isinstance(arg, str)}
    assert {text for text in texts if "skimbal" in text} == {ThresholdTuner.__module__}
    retuned = pickle.loads(saved).retune(costs=None)
    assert_array_equal(retuned.predict(X), tuner.retune(costs=None).predict(X))


def test_the_users_arrays_are_neither_changed_nor_kept(data):
    X, y = data
    weights = np.exp(X[:, 2])
    for array in (X, y, weights):
        array.setflags(write=False)
    tuner = ThresholdTuner(LogisticRegression()).fit(X[500:], y[500:], weights[500:])
    tuner = tuner.retune(X[:500], y[:500], sample_weight=weights[:500])
    summary = tuner.summary()
    for array in (X, y, weights):
        array.setflags(write=True)
        array[:500] = 0
    assert tuner.summary() == summary
