"""The audit of a rule on new rows, against counts by hand and known truths."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import precision_score, recall_score

from skimbal import FisherDiscriminant, ThresholdTuner

MONEY = {"fp": 4, "fn": "amount"}


class Logged(ClassifierMixin, BaseEstimator):
    """Takes its scores from a column."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        raise NotImplementedError

    def decision_function(self, X):
        return np.asarray(X["score"])


def draw(n, seed=0, group_size=1):
    rng, who = np.random.default_rng(seed), np.arange(n) // group_size
    y = (rng.random(n) < 0.05)[who].astype(int)
    own, shared = rng.normal(size=(2, 2, n))
    score, size = (own + shared[:, who]) / np.sqrt(2)
    channel = rng.choice(["app", "web"], n)
    columns = {"score": score + 2.5 * y, "amount": np.exp(3.5 + 1.5 * size)}
    return pd.DataFrame(columns | {"channel": channel}), y


X, y = draw(3000, seed=1)


def tuned(**goal):
    rows = draw(3000)
    return ThresholdTuner(FrozenEstimator(Logged().fit(*rows)), **goal).fit(*rows)


def table(text):
    """Return the cells of the first table, by segment and heading."""
    lines = text.split("\n\n")[1].splitlines()
    head, *rows = (re.split(r"  +", line) for line in lines)
    return {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def numbers(cell):
    return [float(n) for n in re.findall(r"(?:(?<!\d)-)?\d[\d.]*", cell)]


def overall_cost(text):
    return numbers(re.search(r"It costs (.*?) a row", text)[1])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("costs", [MONEY, {"fp": 4, "fn": 50}], ids=str)
def test_each_segment_equals_counting_its_rows(costs, weighted):
    tuner = tuned(costs=costs)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) if weighted else None
    text = tuner.summary(X, y, by="channel", sample_weight=weights)
    score = tuner.score(X, y, weights)
    assert overall_cost(text)[0] == pytest.approx(-score, rel=0.005)
    for name, row in table(text).items():
        own = (X.channel == name).to_numpy()
        truth, flagged = y[own], tuner.predict(X[own])
        w = weights[own] if weighted else np.ones(own.sum())
        missed = X.amount[own] if costs is MONEY else 50
        paid = (flagged > truth) * 4 + (flagged < truth) * missed
        expected = {
            "Alert rate": 100 * np.average(flagged, weights=w),
            "Recall": 100 * recall_score(truth, flagged, sample_weight=w),
            "Precision": 100 * precision_score(truth, flagged, sample_weight=w),
            "False-positive rate": 100 * np.average(flagged, weights=w * (1 - truth)),
            "Cost a row": np.average(paid, weights=w),
        }
        for heading, value in expected.items():
            assert numbers(row[heading])[0] == pytest.approx(value, rel=0.005)
        assert row["Rows"] == f"{np.count_nonzero(w):,}"
        if not weighted:
            exact = binomtest(truth @ flagged, truth.sum()).proportion_ci()
            ends = pytest.approx(100 * np.array(exact), rel=0.005)
            assert numbers(row["Recall"])[1:] == ends


@pytest.mark.parametrize("group_size", [1, 10])
def test_the_cost_interval_covers_the_truth_on_skewed_amounts(group_size):
    tuner = tuned(costs=MONEY)
    truth, covered, reach = -tuner.score(*draw(500_000, seed=1000)), [], []
    groups = np.arange(2000) // group_size
    for seed in range(60):
        text = tuner.summary(*draw(2000, seed + 2, group_size), groups=groups)
        _, low, high = overall_cost(text)
        covered.append(low <= truth <= high)
        reach.append(high / truth)
    assert np.mean(covered) >= 0.93
    assert np.median(reach) < 10


def test_duplicates_do_not_narrow_the_intervals():
    tuner, again = tuned(), np.arange(len(y)).repeat(4)
    once = table(tuner.summary(X, y, by="channel"))["web"]
    text = tuner.summary(X.iloc[again], y[again], by="channel")
    assert "Rows come in sets of duplicates" in text
    recall = numbers(table(text)["web"]["Recall"])
    assert recall == pytest.approx(numbers(once["Recall"]), abs=0.7)


def test_a_gain_is_a_negative_cost():
    tuner = tuned(costs=[[0, 4], [0, -50]])
    value, low, high = overall_cost(tuner.summary(X, y))
    assert low < value < high < 0
    assert value == pytest.approx(-tuner.score(X, y), rel=0.005)


def test_thin_segments_get_words():
    tuner, by = tuned(), np.full(len(y), "rest", object)
    flagged = tuner.predict(X) == 1
    by[np.flatnonzero((y == 0) & ~flagged)[:50]] = "quiet"
    by[np.flatnonzero((y == 1) & flagged)[:3]] = "tiny"
    rows = table(tuner.summary(X, y, by=by))
    assert rows["quiet"]["Recall"] == "no positives"
    assert rows["quiet"]["Precision"] == "no flags"
    assert rows["tiny"]["Recall"] == "too few positives (3 of 3)"
    assert rows["tiny"]["False-positive rate"] == "no negatives"
    assert "there is none to find" in tuner.summary(X[y == 0], y[y == 0])


def test_limits_are_checked_on_the_new_rows():
    tuner = tuned(min_recall=0.8)
    assert "It meets min_recall=0.8 on these rows" in tuner.summary(*draw(3000))
    drifted = X.assign(score=X.score - 2 * (X.channel == "app"))
    text = tuner.summary(drifted, y, by="channel")
    assert re.search(r"It misses min_recall=0.8 .* beyond what chance", text)
    assert "clearly missed in: app." in text
    assert "cannot be checked" in tuner.summary(X[y == 0], y[y == 0])


@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.chunked_array]
)
def test_segments_are_read_as_categories(form):
    cells = [" WEB", None, "", *["web"] * 1997, *["app"] * 1000]
    by = form([cells] if form is pa.chunked_array else cells)
    rows = table(tuned().summary(X, y, by=by))
    sizes = {name: row["Rows"] for name, row in rows.items()}
    assert sizes == {"app": "1,000", "web": "1,998", "(missing)": "2"}


def test_many_values_are_banded_merged_or_refused():
    tuner, order = tuned(), np.arange(len(y))
    bands = table(tuner.summary(pl.from_pandas(X), y, by="amount"))
    assert [row["Rows"] for row in bands.values()] == ["600"] * 5
    days = np.datetime64("2024-01-01", "ns") + order // 30 * np.timedelta64(1, "D")
    assert "2024-01-01 to 2024-01-20" in table(tuner.summary(X, y, by=days))
    cut = table(tuner.summary(X, y, by=pd.cut(X.amount, [0, 5, 20, 100, np.inf])))
    assert [numbers(name)[0] for name in cut] == [0, 5, 20, 100]
    shops = table(tuner.summary(X, y, by=[f"shop {i % 100}" for i in order]))
    assert (len(shops), shops["(71 others)"]["Rows"]) == (30, "2,130")
    with pytest.raises(ValueError, match="3,000 different values"):
        tuner.summary(X, y, by=[f"id {i}" for i in order])


@pytest.mark.parametrize(
    ("by", "message"),
    [("region", "X has none of that name"), (["channel", "amount"], "one column's")],
)
def test_a_bad_by_is_named(by, message):
    with pytest.raises(ValueError, match=message):
        tuned().summary(X, y, by=by)


def test_each_of_several_classes_has_a_table():
    X, y = load_iris(return_X_y=True)
    tuner = ThresholdTuner(FisherDiscriminant(), costs=1 - np.eye(3)).fit(
        X[::2], y[::2]
    )
    text = tuner.summary(X, y, by=np.arange(150) % 2)
    assert text.count("against the rest") == 3
    errors = np.mean(tuner.predict(X[1::2]) != y[1::2])
    last = text.split("Cost a row")[1].splitlines()[2]
    assert numbers(last)[:2] == pytest.approx([1, errors], rel=0.005)


def test_the_summary_of_a_rule_by_saving_gives_its_cost():
    tuner = tuned(costs=MONEY)
    text = tuner.summary()
    assert "expected saving is at least 0.0" in text
    assert overall_cost(text)[0] == pytest.approx(-tuner.best_score_, rel=0.005)


def test_a_reset_without_labels_claims_only_the_alert_rate():
    tuner = tuned(max_alert_rate=0.02, confidence=0.9).retune(X)
    text = tuner.summary()
    assert f"3,000 rows without labels, and flags {tuner.predict(X).sum()} " in text
    assert not re.search("finds|right|recall|precision|guarantee|confidence", text)
    assert "It finds" in tuner.summary(X, y)
