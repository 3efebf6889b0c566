"""Paired differences, against the table, a bootstrap and simulated truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Perceptron
from sklearn.model_selection import StratifiedKFold

from skimbal import FisherDiscriminant, compare


class Reads(ClassifierMixin, BaseEstimator):
    """Fisher's discriminant on some of the columns."""

    def __init__(self, columns):
        self.columns = columns

    def fit(self, X, y):
        self.model_ = FisherDiscriminant().fit(np.asarray(X)[:, self.columns], y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(np.asarray(X)[:, self.columns])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def draw(n_groups, seed=0, shares=(0.8, 0.2), repeats=1):
    """Return four equally useful columns, in groups of similar rows."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n_groups, p=shares)
    X = rng.normal(size=(n_groups, 4)) + np.array([[0] * 4, [1] * 4, [1, -1] * 2])[y]
    X = X.repeat(repeats, axis=0) + 0.2 * rng.normal(size=(n_groups * repeats, 4))
    return X, y.repeat(repeats)


ALIKE = {"a": Reads([0, 1]), "b": Reads([2, 3])}


def frozen(shares=(0.8, 0.2)):
    """Return two models that are exactly as good, since they mirror each other."""
    first = Reads([0, 1]).fit(*draw(2000, 99, shares))
    second = pickle.loads(pickle.dumps(first)).set_params(columns=[2, 3])
    return {"a": FrozenEstimator(first), "b": FrozenEstimator(second)}


def frame_of(result, a="a", b="b"):
    return result.difference(a, b).to_frame().set_index("metric")


@pytest.mark.parametrize(
    ("shares", "goal"),
    [
        ((0.8, 0.2), {"costs": {"fp": 1, "fn": 4}}),
        ((0.8, 0.2), {"scoring": "matthews_corrcoef"}),
        ((0.6, 0.2, 0.2), {"costs": 1 - np.eye(3)}),
    ],
)
def test_values_are_differences_of_the_table(shares, goal):
    result = compare(*draw(300, shares=shares), ALIKE, **goal)
    table = result.to_frame().set_index("strategy")
    frame = frame_of(result, "a, tuned", "b")
    expected = (table.loc["a, tuned"] - table.loc["b"]).drop("fit_time")
    expected = expected[~expected.index.str.endswith("_std")]
    assert_allclose(frame["value"][expected.index], expected, atol=1e-12)
    assert ((frame["low"] < frame["value"]) & (frame["value"] < frame["high"])).all()
    assert_allclose(frame_of(result, "b", "a, tuned")["low"], -frame["high"])
    assert not frame_of(result, "a", "a")[["value", "low", "high"]].any(axis=None)
    assert ("cost" in frame.index) == ("costs" in goal)
    assert ("fpr" in frame.index) == (len(shares) == 2)


@pytest.mark.parametrize("shares", [(0.7, 0.3), (0.4, 0.3, 0.3)])
def test_intervals_match_a_bootstrap_of_weighted_groups(shares):
    (X, y), models = draw(500, shares=shares, repeats=3), frozen(shares)
    rng, groups = np.random.default_rng(0), np.arange(1500) // 3
    weights, amounts = rng.uniform(0.2, 2, (2, 1500))
    X = pd.DataFrame(X).add_prefix("x").assign(amount=4 * amounts)
    is_binary = len(shares) == 2
    costs = {"fp": 1, "fn": "amount"} if is_binary else 1 - np.eye(3)
    frame = frame_of(
        compare(X, y, models, costs=costs, sample_weight=weights, groups=groups)
    )
    scored = slice(1, 2) if is_binary else slice(3)
    truth = np.eye(len(shares), dtype=int)[y][:, scored]

    def measure(p, w):
        flagged, p = p.argmax(axis=1), p[:, scored]
        cost = (flagged > y) + (4 * amounts if is_binary else 1) * (flagged < y)
        average = "binary" if is_binary else "macro"
        found = {
            "average_precision": metrics.average_precision_score(
                truth, p, sample_weight=w
            ),
            "f1": metrics.f1_score(y, flagged, average=average, sample_weight=w),
            "g_mean": geometric_mean_score(y, flagged, sample_weight=w),
            "brier": np.average(((p - truth) ** 2).sum(axis=1), weights=w),
            "cost": np.average(cost, weights=w),
        }
        if is_binary:
            found["alert_rate"] = np.average(flagged, weights=w)
            found["fpr"] = np.average(flagged, weights=w * (y == 0))
        return pd.Series(found)

    a, b = (model.predict_proba(X) for model in models.values())
    expected = measure(a, weights) - measure(b, weights)
    frame = frame.loc[expected.index]
    assert_allclose(frame["value"], expected)
    resampled = weights * rng.multinomial(500, [1 / 500] * 500, 120)[:, groups]
    spread = np.std([measure(a, w) - measure(b, w) for w in resampled], axis=0)
    assert_allclose(frame["high"] - frame["value"], 1.96 * spread, rtol=0.2)


@pytest.mark.parametrize(
    ("models", "n_rows"), [(frozen(), 80), (ALIKE, 400)], ids=["frozen", "folds"]
)
def test_equal_models_seldom_seem_to_differ(models, n_rows):
    frames = [
        frame_of(compare(*draw(n_rows, seed), models, tune=False)) for seed in range(80)
    ]
    rates = np.mean([(f["low"] > 0) | (f["high"] < 0) for f in frames], axis=0)
    assert rates.max() <= 0.125
    assert rates.mean() <= 0.06


def test_a_gain_within_the_folds_deviations_is_found():
    X, y = draw(6000, shares=(0.9, 0.1))
    X[:, 3] += 2 * np.random.default_rng(1).normal(size=len(y))
    models = {"a": Reads([0, 1, 2, 3]), "b": Reads([0, 1, 2])}
    result = compare(X, y, models, tune=False, cv=10)
    gain = result.difference("a", "b").estimates["average_precision"]
    assert 0 < gain.low < gain.value < result.scores["a"]["average_precision"].std()


def test_repeating_the_folds_does_not_narrow_the_intervals():
    X, y = draw(900)
    cv = list(StratifiedKFold(3).split(X, y))
    once, often = (
        frame_of(compare(X, y, ALIKE, tune=False, cv=c)) for c in (cv, 5 * cv)
    )
    ratios = (often["high"] - often["low"]) / (once["high"] - once["low"])
    assert ratios.median() > 0.85


def test_folds_that_disagree_widen_the_interval():
    class Erratic(Reads):
        def fit(self, X, y):
            self.columns = [0, 1, 2, 3] if X[0, 0] == first else [0]
            return super().fit(X, y)

    X, y = draw(9000)
    first, models = X[0, 0], {"a": Erratic([]), "b": Reads([0, 1])}
    result = compare(X, y, models, tune=False, cv=StratifiedKFold(3))
    by_fold = result.scores["a"]["roc_auc"] - result.scores["b"]["roc_auc"]
    found = result.difference("a", "b").estimates["roc_auc"]
    assert found.high - found.value > 1.9 * by_fold.std(ddof=1) / np.sqrt(3)


def test_what_a_strategy_lacks_is_nan():
    models = {"a": Perceptron(), "b": DummyClassifier()}
    result = compare(*draw(300), models, min_precision=0.6)
    assert frame_of(result).loc["brier"].isna().all()
    without_rule = frame_of(result, "a", "b, tuned")["value"].dropna()
    assert list(without_rule.index) == ["average_precision", "roc_auc"]
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=2)
    result = compare(*draw(300), frozen(), scoring=scorer)
    found = result.difference("a", "b").estimates["objective"]
    assert np.isnan([found.value, found.low]).tolist() == [False, True]


def test_it_prints_converts_and_names_the_strategies():
    models = {"<a>": FisherDiscriminant(), "b": DummyClassifier()}
    result = pickle.loads(pickle.dumps(compare(*draw(300), models, tune=False)))
    found = result.difference("<a>", "b")
    assert str(found).splitlines()[2].endswith("higher")
    assert "<a>" not in found._repr_html_()
    columns = ["segment", "metric", "value", "low", "high"]
    assert list(found.to_frame()) == found.to_frame("polars").columns == columns
    with pytest.raises(ValueError, match=r"no strategy 'a'.*\['<a>', 'b'\]"):
        result.difference("a", "b")


def test_few_groups_give_wide_intervals_and_one_gives_none():
    X, y = draw(1000)[:2]

    def recall(n_groups):
        result = compare(X, y, frozen(), groups=np.arange(1000) % n_groups)
        low, high = frame_of(result).loc["recall", ["low", "high"]]
        return high - low

    assert np.isnan(recall(1))
    assert recall(2) > 2 * recall(1000)
