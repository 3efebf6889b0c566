"""The summary's intervals under weights, against the population that was sampled."""

import re

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skimbal import ThresholdTuner

PREVALENCE, COSTS = 0.02, {"fp": 1, "tp": 1, "fn": 30}
SENTENCES = {
    "alert_rate": "It flags {}",
    "recall": "It finds {}",
    "fpr": "wrongly flags {}",
    "precision": "{} of its flags",
    "cost": "It costs {}",
}
ESTIMATE = r"([\d.,e-]+)%? \(([\d.,e-]+)%? to ([\d.,e-]+)%?\)"


@pytest.fixture(scope="module")
def tuner():
    """Flags the rows whose only column is above zero."""
    X, y = [[-1], [1]], [0, 1]
    model = FrozenEstimator(LogisticRegression().fit(X, y))
    return ThresholdTuner(model, threshold=0.5, costs=COSTS).fit(X, y)


def intervals(tuner, scores, y, weights, groups=None):
    text = tuner.summary(scores[:, None], y, sample_weight=weights, groups=groups)
    found = {k: re.search(s.format(ESTIMATE), text) for k, s in SENTENCES.items()}
    return {
        name: np.array([float(n.replace(",", "")) for n in match.groups()])
        / (1 if name == "cost" else 100)
        for name, match in found.items()
        if match
    }


def truth(means):
    fpr, recall = norm.cdf(means)
    tp, fp = PREVALENCE * recall, (1 - PREVALENCE) * fpr
    cost = tp + fp + 30 * (PREVALENCE - tp)
    return dict(
        zip(SENTENCES, [tp + fp, recall, fpr, tp / (tp + fp), cost], strict=True)
    )


def sample(design, means, rng, group_size=1):
    """Draw a population, and keep each of its groups with a known chance."""
    n = 10_000
    y = (rng.random(n) < PREVALENCE).astype(int)
    shared = rng.normal(np.take(means, y))
    by_class, by_row = np.where(y, 1, 40), rng.lognormal(0, 0.7, n)
    weights = {
        "class": by_class,
        "row": 1 + 3 * by_row,
        "class and row": by_class * (1 + by_row),
        "strata": rng.choice([1, 10], n, p=[0.1, 0.9]),
        "alerts": np.where(shared > 0, 1, 10),
    }[design]
    kept = np.flatnonzero(rng.random(n) < 1 / weights).repeat(group_size)
    scores = shared[kept] * rng.uniform(1, 2, len(kept))
    return scores, y[kept], weights[kept], kept if group_size > 1 else None


def simulate(tuner, design, means, group_size=1, n_samples=100):
    """Return each measure's value, low and high ends, in many samples."""
    rng = np.random.default_rng(0)
    samples = (sample(design, means, rng, group_size) for _ in range(n_samples))
    found = [intervals(tuner, *each) for each in samples]
    return {k: np.array([f[k] for f in found if k in f]).T for k in SENTENCES}


@pytest.mark.parametrize(
    "design", ["class", "row", "class and row", "strata", "alerts"]
)
@pytest.mark.parametrize(
    ("means", "group_size"), [((-0.8, 0.7), 1), ((-0.8, 0.7), 3), ((-2.8, 2.3), 1)]
)
def test_they_cover_the_truth_without_being_wide(tuner, design, means, group_size):
    has_few_errors = means[0] < -2
    for name, (value, low, high) in simulate(tuner, design, means, group_size).items():
        true = truth(means)[name]
        assert np.mean((low <= true) & (true <= high)) >= 0.91, name
        if not has_few_errors:
            assert np.median(high - low) < 1.7 * 3.92 * value.std(), name


def test_a_case_control_precision_has_the_interval_of_its_odds(tuner):
    y = np.repeat([1, 1, 0, 0], [155, 45, 45, 155])
    scores = np.repeat([1, -1, 1, -1], [155, 45, 45, 155]) * np.linspace(1, 2, 400)
    found = intervals(tuner, scores, y, np.where(y, 1, 99))
    share = np.array(binomtest(155, 200).proportion_ci())
    assert found["recall"][1:] == pytest.approx(share, rel=0.005)
    expected = share / (share + 99 * (1 - share))
    assert found["precision"][1:] == pytest.approx(expected, rel=0.005)


def test_an_error_that_was_not_seen_weighs_as_its_class(tuner):
    y = np.arange(400) % 2
    scores = (2 * y - 1) * np.linspace(1, 2, 400)
    found = intervals(tuner, scores, y, np.where(y, 1, 99))
    least = binomtest(200, 200).proportion_ci().low
    assert found["recall"] == pytest.approx([1, least, 1], rel=0.005)
    assert found["fpr"] == pytest.approx([0, 0, 1 - least], rel=0.005)
    expected = least / (least + 99 * (1 - least))
    assert found["precision"] == pytest.approx([1, expected, 1], rel=0.005)


@pytest.mark.parametrize("weight", [1e-6, 7])
def test_equal_weights_change_nothing(tuner, weight):
    scores, y, *_ = sample("class", (-0.8, 0.7), np.random.default_rng(0))
    weighted = intervals(tuner, scores, y, np.full(len(y), weight))
    for name, plain in intervals(tuner, scores, y, None).items():
        assert weighted[name] == pytest.approx(plain)


def test_a_table_of_counts_has_the_intervals_of_its_rows(tuner):
    scores, y = np.array([1, -1, 1, -1]), np.array([1, 1, 0, 0])
    counts = [80, 20, 300, 4000]
    found = intervals(tuner, scores, y, counts)
    exact = binomtest(80, 380).proportion_ci()
    assert found["precision"][1:] == pytest.approx(exact, rel=0.005)
    rows = intervals(tuner, scores.repeat(counts), y.repeat(counts), None)
    assert found["cost"] == pytest.approx(rows["cost"])
