"""The search for offsets, whose shortcuts must count as whole matrices do."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import confusion_matrix, f1_score

from skimbal import tune_threshold
from skimbal._threshold.multiclass import _Leaders, _Transfers
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import ALL_CLASS_METRICS, Confusion


def test_transfers_count_as_confusion_matrices_do():
    rng = np.random.default_rng(0)
    y, weights = rng.integers(5, size=200), rng.random(200)  # none is of class 5
    rivals, first_wins = rng.choice([0, 1, 3, 4, 5], 200), rng.integers(1, 9, 200)
    predictions = [np.where(first_wins <= rule, 2, rivals) for rule in range(8)]
    cells = np.dstack(
        [
            confusion_matrix(y, predicted, labels=range(6), sample_weight=weights)
            for predicted in predictions
        ]
    )
    counts = _Transfers(Labels(np.arange(6), y, weights), 2, rivals, first_wins, 8)
    for name, metric in ALL_CLASS_METRICS.items():
        assert_allclose(metric(counts), metric(Confusion(cells)), err_msg=name)
    costs = rng.normal(size=(6, 6))
    means = [np.average(costs[y, each], weights=weights) for each in predictions]
    assert_allclose(counts.mean(costs), means)


def test_the_leaders_stay_the_argmax_despite_ties():
    rng = np.random.default_rng(0)
    scores, offsets = rng.integers(4, size=(300, 6)), np.zeros(6)
    leaders = _Leaders.from_margins(scores - offsets)
    for code in rng.integers(6, size=40):
        rivals = leaders.without(code, scores, offsets)
        offsets[code] = rng.integers(3)
        leaders = rivals.joined_by(code, scores[:, code] - offsets[code])
        assert_array_equal(leaders.codes, (scores - offsets).argmax(axis=1))


def test_a_hundred_classes_lose_their_bias_with_no_matrix_for_each_rule():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 100
    fair = rng.normal(size=(2000, 100)) + 3 * np.eye(100)[y]
    proba = softmax(fair + rng.normal(size=100), axis=1)
    tracemalloc.start()
    rule = tune_threshold(y, proba, scoring="f1_macro")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    predicted = (np.log(proba) - rule.threshold).argmax(axis=1)
    assert rule.score == pytest.approx(f1_score(y, predicted, average="macro"))
    assert rule.score > f1_score(y, fair.argmax(axis=1), average="macro")
    assert peak < 15e6  # the matrices of one class's rules take 40e6
