"""Rules that hold however the rows are repeated, grouped, labelled or scored."""

import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import norm
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skimbal import FisherDiscriminant, ThresholdTuner, compare, tune_threshold
from skimbal.plot import GainsDisplay, ScoreDistributionDisplay, ThresholdDisplay

GOALS = [
    {},
    {"min_recall": 0.8},
    {"max_alert_rate": 0.05},
    {"costs": {"fp": 1, "fn": 7}},
]


@pytest.fixture(autouse=True)
def _close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def draw(seed, n=400):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.12).astype(int)
    return rng.normal(y[:, None] * [2.0, 1.0, 0.0]), y, rng


class Reversed(ClassifierMixin, BaseEstimator):
    """Logistic regression whose classes, and so its outputs, are in reverse order."""

    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(X, y)
        self.classes_ = self.model_.classes_[::-1]
        return self

    def predict(self, X):
        return self.model_.predict(X)

    def predict_proba(self, X):
        return self.model_.predict_proba(X)[:, ::-1]

    def decision_function(self, X):
        scores = self.model_.decision_function(X)
        return -scores if scores.ndim == 1 else scores[:, ::-1]


@pytest.mark.parametrize("goal", GOALS, ids=str)
@pytest.mark.parametrize("seed", range(5))
def test_alerts_ignore_spelling_later_options_and_repeats_against_weights(seed, goal):
    X, y, rng = draw(seed)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(counts))
    scores = FisherDiscriminant().fit(X, y).predict_proba(X)[:, 1]
    expected = scores >= tune_threshold(y[rows], scores[rows], **goal).threshold

    for labels in [(0, 1), ("normal", "fraud"), (5, -5), (True, False)]:
        named = np.array(labels)[y]
        logged = tune_threshold(named, scores, sample_weight=counts, **goal)
        assert_array_equal(scores >= logged.threshold, expected)
        frozen = FrozenEstimator(FisherDiscriminant().fit(X, named))
        for data in (X, named, counts), (X[rows], named[rows]):
            tuner = ThresholdTuner(frozen, **goal).fit(*data)
            said = tuner.summary(), tuner.score(X, named)
            tuner.set_params(min_recall=0.99, confidence=0.9, costs=None, pos_label=7)
            tuner.set_params(response_method="decision_function", threshold=0.9)
            assert (tuner.summary(), tuner.score(X, named)) == said
            for same in tuner, tuner.retune(), pickle.loads(pickle.dumps(tuner)):
                assert_array_equal(same.predict(X) == labels[1], expected)


def test_costs_that_the_user_changes_later_are_not_the_tuners(data):
    costs = {"fp": 1, "fn": 5}
    tuner = ThresholdTuner(FisherDiscriminant(), costs=costs).fit(*data)
    before = tuner.score(*data)
    costs["fn"] = 500
    assert tuner.score(*data) == tuner.retune().score(*data) == before


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_outputs_are_matched_to_classes_by_label(data, n_classes, method):
    X, y = data
    y = np.array(["normal", "fraud", "error"])[y + (n_classes == 3) * y * (X[:, 2] > 0)]
    ours, expected = (
        ThresholdTuner(model, response_method=method).fit(X, y)
        for model in (Reversed(), LogisticRegression())
    )
    assert_array_equal(ours.predict(X), expected.predict(X))
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X))
    scores = compare(X, y, {"a": Reversed(), "b": LogisticRegression()}).scores
    for metric in "average_precision", "brier", "f1":
        assert_allclose(scores["a, tuned"][metric], scores["b, tuned"][metric])
    if n_classes == 2:
        curves = [
            GainsDisplay.from_estimator(
                t.estimator_, X, y, response_method=method
            ).curve
            for t in (ours, expected)
        ]
        assert_array_equal(curves[0]["tp"], curves[1]["tp"])


@pytest.mark.parametrize(
    "call",
    [tune_threshold]
    + [
        d.from_predictions
        for d in (GainsDisplay, ScoreDistributionDisplay, ThresholdDisplay)
    ],
)
def test_scores_of_the_other_class_are_refused(data, call):
    X, y = data
    with pytest.raises(ValueError, match=r"ranks the positive class, 'fraud', last"):
        call(np.where(y, "fraud", "normal"), -X[:, 0])


def test_scores_that_are_only_useless_are_not_refused():
    for seed in range(200):
        X, y, _ = draw(seed, n=100)
        assert tune_threshold(y, X[:, 2]).score > 0


@pytest.mark.parametrize("cv", ["auto", 0.3])
def test_duplicates_are_held_out_together_whatever_their_labels(data, spy, fits, cv):
    X, y = np.tile(data[0], (3, 1)), np.r_[data[1], data[1], data[1][::-1]]
    ThresholdTuner(spy, cv=cv).fit(X, y)
    assert len(fits[0]["X"]) < len(X)
    for fit in fits:
        assert set(np.unique(fit["X"][:, 0], return_counts=True)[1]) == {3}


def test_a_users_splitter_may_divide_duplicates(data, spy, fits):
    X, y = np.tile(data[0], (2, 1)), np.tile(data[1], 2)
    ThresholdTuner(spy, cv=KFold(2)).fit(X, y)
    assert_array_equal(fits[0]["X"], data[0])


def test_compare_is_not_flattered_by_duplicates(data):
    X, y = data[0][:, 2:].repeat(3, axis=0), data[1].repeat(3)
    scores = compare(X, y, {"Nearest": KNeighborsClassifier(1)}).scores
    assert scores["Nearest, tuned"]["f1"].max() < 0.25


@pytest.mark.parametrize("n_values", [2, 7])
def test_counts_as_weights_do_as_well_as_the_rows_they_stand_for(n_values):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(40_000, 3))
    y = np.where(rng.random(len(X)) < expit(2 * X[:, :2].mean(1) / n_values - 3), 0, 1)
    names, tree = np.array(["fraud", "normal"]), DecisionTreeClassifier(random_state=0)
    table, counts = np.unique(np.c_[X, y][:20_000], axis=0, return_counts=True)
    counted = ThresholdTuner(tree).fit(table[:, :3], names[table[:, 3]], counts)
    expanded = ThresholdTuner(tree).fit(X[:20_000], names[y[:20_000]])
    new = X[20_000:], names[y[20_000:]]
    assert counted.score(*new) == pytest.approx(expanded.score(*new), abs=0.01)


@pytest.mark.parametrize("name", ["min_recall", "max_fpr"])
@pytest.mark.parametrize("frozen", [False, True])
def test_confidence_holds_on_duplicated_rows(spy, name, frozen):
    thresholds = []
    for seed in range(300):
        X, y, rng = draw(seed, n=1000)
        rows = np.arange(len(y)).repeat(rng.integers(1, 12, len(y)))
        model = FrozenEstimator(spy.fit(X, y)) if frozen else spy
        goal = {name: 0.8 if name == "min_recall" else 0.1, "confidence": 0.9}
        tuner = ThresholdTuner(model, **goal).fit(X[rows], y[rows])
        thresholds.append(tuner.threshold_)
    recall, fpr = norm.sf(thresholds, 2), norm.sf(thresholds)
    assert 0.88 <= np.mean(recall >= 0.8 if name == "min_recall" else fpr <= 0.1) < 0.99
    assert "counting duplicates once" in tuner.summary()


@pytest.mark.parametrize("held_out", [range(500, 1000), [*range(600, 1000)] * 2])
def test_retune_gives_no_guarantee_on_a_split_that_leaks(data, held_out):
    tuner = ThresholdTuner(GaussianNB(), cv=[(range(600), held_out)]).fit(*data)
    with pytest.raises(ValueError, match="cv repeats some"):
        pickle.loads(pickle.dumps(tuner.retune())).retune(
            min_recall=0.8, confidence=0.9
        )


@pytest.mark.parametrize("shared", [0, 0.7, 1], ids="shared={}".format)
def test_intervals_cover_the_truth_when_rows_come_in_groups(spy, shared):
    covered = []
    for seed in range(150):
        X, y, rng = draw(seed, n=300)
        who = np.arange(300).repeat(rng.integers(1, 20, 300))
        noise = shared * X[who, 2] + np.sqrt(1 - shared**2) * rng.normal(size=len(who))
        rows = np.c_[2 * y[who] + noise, np.arange(len(who))]
        tuner = ThresholdTuner(spy, cv=2).fit(rows, y[who], groups=who)
        found = re.search(
            r"finds .*?\((.*?)% to (.*?)%", tuner.retune(threshold=1.5).summary()
        )
        covered.append(float(found[1]) <= 100 * norm.sf(1.5, 2) <= float(found[2]))
    assert 0.9 <= np.mean(covered) <= 0.995


@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("cv", ["auto", 0.5, "frozen"])
@pytest.mark.parametrize("model", [FisherDiscriminant(), GaussianNB()], ids=str)
def test_a_rule_separates_rows_whose_probabilities_saturate(model, cv, pos_label):
    X, y, rng = draw(0, n=3000)
    X[y == 1, 0] += rng.uniform(15, 45, y.sum())
    y = y if pos_label else 1 - y
    if cv == "frozen":
        model, cv = FrozenEstimator(model.fit(X, y)), "auto"
    tuner = ThresholdTuner(model, cv=cv).fit(X, y)
    assert tuner.response_method_ == "predict_proba"
    assert 0 < tuner.threshold_ <= 1

    budget = {"max_alert_rate": 0.02}
    fitted = ThresholdTuner(model, cv=cv, **budget).fit(X, y)
    for strict in fitted, tuner.retune(**budget), tuner.retune(X + 1e-6, y, **budget):
        strict = pickle.loads(pickle.dumps(strict))
        assert strict.response_method_ != "predict_proba"
        assert np.mean(strict.predict(X) == pos_label) == pytest.approx(0.02, abs=0.005)
        assert strict.retune(max_alert_rate=None).response_method_ == "predict_proba"


@pytest.mark.parametrize("threshold", [0.99997, 1 - 1e-12, 0.123456789])
def test_a_threshold_is_written_so_as_to_reproduce_the_rule(data, threshold):
    tuner = ThresholdTuner(LogisticRegression(), threshold=threshold).fit(*data)
    assert float(re.search(r"at least (\S+)\.", tuner.summary())[1]) == threshold
    for display in ThresholdDisplay, ScoreDistributionDisplay:
        legend = display.from_estimator(tuner, *data).ax_.get_legend()
        (text,) = (t.get_text() for t in legend.texts if "threshold" in t.get_text())
        assert 1 - float(text.split()[1]) == pytest.approx(1 - threshold, rel=0.01)


@pytest.mark.parametrize("request_", [False, "stake"])
def test_a_scorer_gets_no_weights_that_it_declined(data, request_):
    def unweighted_f1(y_true, y_pred, sample_weight=None):
        assert sample_weight is None
        return f1_score(y_true, y_pred)

    X, y = data
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(unweighted_f1).set_score_request(sample_weight=request_)
        model = LogisticRegression().set_fit_request(sample_weight=False)
        tuner = ThresholdTuner(model, scoring=scorer, cv=0.5).fit(X + 1, y, 1.0 + y)
        tuner = tuner.retune(X, y, sample_weight=1.0 + y)
        assert tuner.score(X, y, 1.0 + y) == f1_score(y, tuner.predict(X))
        tune_threshold(y, X[:, 0], scoring=scorer, sample_weight=1.0 + y)


def test_retune_routes_metadata_as_fit_does(data, spy):
    def gain(y_true, y_pred, amount):
        return y_pred @ (y_true * amount - 1)

    (X, y), amount = data, 5 * np.exp(data[0][:, 2])
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(gain).set_score_request(amount=True)
        frozen = ThresholdTuner(FrozenEstimator(spy.fit(X, y)), scoring=scorer)
        expected = frozen.fit(X, y, amount=amount).threshold_
        frozen.fit(X, y, amount=amount * 9)
        assert frozen.retune(X, y, amount=amount).threshold_ == expected


@pytest.mark.parametrize("n_positives", [2, 3, 4])
def test_few_positives_mean_fewer_folds(data, spy, n_positives):
    X = data[0][np.argsort(-data[0][:, 0])]
    tuner = ThresholdTuner(spy).fit(X, np.arange(1000) < n_positives)
    assert (len(tuner.fold_thresholds_), tuner.best_score_) == (n_positives, 1)


@pytest.mark.parametrize("cv", ["auto", 2])
def test_two_interleaved_groups_are_one_a_fold(spy, fits, cv):
    X, y, _ = draw(0, n=80_000)
    tuner = ThresholdTuner(spy, cv=cv).fit(X, y, groups=np.arange(80_000) % 2)
    assert [len(fit["X"]) for fit in fits] == [40_000, 40_000, 80_000]
    assert tuner.threshold_ == pytest.approx(tune_threshold(y, X[:, 0]).threshold, 0.01)
