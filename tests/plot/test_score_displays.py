"""The Displays of scores, against brute force."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Perceptron
from sklearn.metrics import precision_score, recall_score

from skimbal import FisherDiscriminant, ThresholdTuner
from skimbal.plot import GainsDisplay, ScoreDistributionDisplay, ThresholdDisplay

X, y = make_classification(300, weights=[0.85], random_state=0)
LABELS = np.where(y, "fraud", "normal")
SCORES = FisherDiscriminant().fit(X, y).decision_function(X).round()
WEIGHTS = np.random.default_rng(0).integers(1, 4, size=300)
CURVES = [ThresholdDisplay, GainsDisplay]
every_display = pytest.mark.parametrize("display", [*CURVES, ScoreDistributionDisplay])


def drawn(display):
    return display.counts if hasattr(display, "counts") else display.curve["tp"]


def markers(display):
    return [
        line.get_xydata()[0] for line in display.ax_.lines if line.get_marker() == "o"
    ]


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_threshold_lines_equal_the_metrics(weights):
    display = ThresholdDisplay.from_predictions(y, SCORES, sample_weight=weights)
    for line, metric in zip(
        display.lines_, [precision_score, recall_score], strict=True
    ):
        assert_array_equal(line.get_xdata(), np.unique(SCORES)[::-1])
        for threshold, value in line.get_xydata():
            assert_allclose(
                value, metric(y, threshold <= SCORES, sample_weight=weights)
            )


def test_gains_line_passes_through_the_count_at_each_threshold():
    flagged = np.unique(SCORES)[::-1, None] <= SCORES
    expected = np.c_[flagged.mean(axis=1), flagged[:, y == 1].mean(axis=1)]
    points = GainsDisplay.from_predictions(y, SCORES).line_.get_xydata()
    assert_allclose(points[np.isin(points[:, 0], expected[:, 0])], expected)


@pytest.mark.parametrize("scores", [SCORES, SCORES > 0, 0 * SCORES])
def test_gains_line_equals_counting_with_ties_in_random_order(scores):
    display = GainsDisplay.from_predictions(y, scores)
    chance = [y[scores == score].mean() for score in np.sort(scores)[::-1]]
    flagged, found = display.line_.get_data()
    as_drawn = np.interp(np.log(np.arange(2, 301) / 300), np.log(flagged), found)
    assert_allclose(as_drawn, np.cumsum(chance)[1:] / y.sum(), atol=1e-3)


def test_a_second_model_does_not_crop_the_first():
    ax = GainsDisplay.from_predictions(y, X[:, 0]).ax_
    limits = ax.get_xlim()
    assert GainsDisplay.from_predictions(y, SCORES > 0, ax=ax).ax_.get_xlim() == limits


@pytest.mark.parametrize("normalize", [False, True])
def test_weighted_histograms_equal_those_of_repeated_rows(normalize):
    display = ScoreDistributionDisplay.from_predictions(
        LABELS, SCORES, bins=7, sample_weight=WEIGHTS, normalize=normalize
    )
    assert display.labels == ["normal", "fraud"]
    assert display.ax_.get_yscale() == ("linear" if normalize else "log")
    for code, patch in enumerate(display.patches_):
        counts, _ = np.histogram(SCORES.repeat(WEIGHTS * (y == code)), display.edges)
        assert_allclose(patch.get_data().values, counts / counts.sum() ** normalize)


@pytest.mark.parametrize("model", [FisherDiscriminant(), Perceptron()])
def test_marks_are_what_the_tuner_predicts(model):
    tuner = ThresholdTuner(model).fit(X[::2], LABELS[::2])
    flagged = tuner.predict(X) == "fraud"
    precision, recall = precision_score(y, flagged), recall_score(y, flagged)
    assert_allclose(
        markers(ThresholdDisplay.from_estimator(tuner, X, LABELS)),
        [[tuner.threshold_, precision], [tuner.threshold_, recall]],
    )
    gains = GainsDisplay.from_estimator(tuner, X, LABELS)
    assert_allclose(markers(gains), [[flagged.mean(), recall]])


def test_a_tuner_needs_no_rows_and_shows_its_folds():
    tuner = ThresholdTuner(FisherDiscriminant()).fit(X, y)
    display = ThresholdDisplay.from_estimator(tuner)
    (band,) = display.ax_.patches
    assert band.get_x() == tuner.fold_thresholds_.min()
    assert band.get_width() == pytest.approx(np.ptp(tuner.fold_thresholds_))
    assert display.curve is GainsDisplay.from_estimator(tuner).curve is tuner.curve_


@every_display
def test_text_labels_draw_the_rare_class_on_given_axes(display):
    model, ax = FisherDiscriminant().fit(X, LABELS), plt.subplots()[1]
    from_model = display.from_estimator(model, X, LABELS, ax=ax, color="red")
    logged = display.from_predictions(y, model.predict_proba(X)[:, 0])
    assert_array_equal(drawn(from_model), drawn(logged))
    assert from_model.ax_ is ax
    assert from_model.plot().figure_ is not ax.figure


def test_a_long_curve_is_thinned_without_visible_change():
    rng = np.random.default_rng(0)
    labels = rng.random(300_000) < 0.001
    display = ThresholdDisplay.from_predictions(labels, rng.normal(3.0 * labels))
    thresholds, recall = display.lines_[1].get_data()
    assert len(thresholds) < 7000
    shown = display.curve["threshold"] < thresholds[0]
    steps = (-thresholds).searchsorted(-display.curve["threshold"][shown], "right") - 1
    assert_allclose(recall[steps], display.curve["recall"][shown], atol=0.001)


def test_an_outlier_does_not_squeeze_the_other_scores():
    labels, scores = np.append(y, 0), np.append(SCORES, 1e5)
    assert ThresholdDisplay.from_predictions(labels, scores).ax_.get_xlim()[1] < 50
    histograms = ScoreDistributionDisplay.from_predictions(labels, scores)
    assert histograms.edges[-1] < 50
    assert_array_equal(histograms.counts.sum(axis=1), np.bincount(labels))


@every_display
@pytest.mark.parametrize("threshold", [None, -5, 5])
def test_constant_scores_are_drawn(display, threshold):
    result = display.from_predictions(y, np.zeros(300), threshold=threshold)
    assert y.sum() in drawn(result)


def test_a_single_threshold_is_visible_and_takes_short_style_names():
    line = ThresholdDisplay.from_predictions(y, 0 * SCORES, ds="default").lines_[0]
    assert_allclose(line.get_xydata(), [[0, y.mean()]])
    assert (line.get_marker(), line.get_drawstyle()) == (".", "default")


@pytest.mark.parametrize("score", [np.float32(1), np.float64(1), np.float64(1e17)])
def test_scores_that_differ_by_rounding_are_counted(score):
    scores = np.where(y, score, np.nextafter(score, 0))
    display = ScoreDistributionDisplay.from_predictions(y, scores)
    assert_array_equal(display.counts.sum(axis=1), np.bincount(y))


def test_a_rule_for_bins_is_refused():
    with pytest.raises(ValueError, match="bins must be an integer"):
        ScoreDistributionDisplay.from_predictions(y, SCORES, bins="auto")


@pytest.mark.parametrize("display", CURVES)
def test_weights_need_rows(display):
    tuner = ThresholdTuner(FisherDiscriminant()).fit(X, y)
    with pytest.raises(ValueError, match="sample_weight needs X and y"):
        display.from_estimator(tuner, sample_weight=WEIGHTS)


@every_display
def test_bad_input_is_named(display):
    iris, tuner = load_iris(return_X_y=True), ThresholdTuner(FisherDiscriminant())
    with pytest.raises(NotFittedError):
        display.from_estimator(tuner, X, y)
    with pytest.raises(ValueError, match="threshold is for 1 on predict_proba"):
        display.from_estimator(tuner.fit(X, y), X, y, pos_label=0)
    with pytest.raises(ValueError, match="Pass both X and y"):
        display.from_estimator(tuner, X, None)
    with pytest.raises(ValueError, match=r"two classes; got \[0, 1, 2\]"):
        display.from_estimator(FisherDiscriminant().fit(*iris), *iris)
    with pytest.raises(ValueError, match=r"shape \(300, 2\)"):
        display.from_predictions(y, tuner.predict_proba(X))
    with pytest.raises(ValueError, match="NaN or infinite"):
        display.from_predictions([0, 1], [0.1, np.nan])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        display.from_predictions(y, SCORES[1:])
    with pytest.raises(ValueError, match="zero in every row of class 'fraud'"):
        display.from_predictions(LABELS, SCORES, sample_weight=1 - y)
    for threshold in ["auto", np.nan]:
        with pytest.raises(ValueError, match="threshold must be a number"):
            display.from_predictions(y, SCORES, threshold=threshold)
    assert not plt.get_fignums()


@pytest.mark.parametrize("display", CURVES)
def test_a_fixed_threshold_needs_rows(display):
    tuner = ThresholdTuner(FisherDiscriminant(), threshold=0.3).fit(X, y)
    with pytest.raises(ValueError, match="no curve of its own"):
        display.from_estimator(tuner)
    assert display.from_estimator(tuner, X, y).threshold == 0.3


def test_only_drawing_needs_matplotlib():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import skimbal; "
        "skimbal.plot.GainsDisplay.from_predictions([0, 1], [0, 1])"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    )
    assert result.stderr.endswith("Run: pip install matplotlib\n")
