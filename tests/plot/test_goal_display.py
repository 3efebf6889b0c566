"""The goal in the Displays, and their axes where the threshold is extreme."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import config_context
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV

from skimbal import FisherDiscriminant, ThresholdTuner
from skimbal.plot import GainsDisplay, ScoreDistributionDisplay, ThresholdDisplay

rng = np.random.default_rng(0)
y = (rng.random(2000) < 0.05).astype(int)
MARGINS = rng.normal(2.5 * y)
X = pd.DataFrame({"margin": MARGINS, "amount": rng.lognormal(4, 1.2, len(y))})
MONEY = {"fp": 4, "tp": 3, "fn": "amount"}


def tuned(**goal):
    return ThresholdTuner(FisherDiscriminant(), **goal).fit(X[::2], y[::2])


def test_the_objective_line_is_the_metric():
    tuner = tuned()
    line = ThresholdDisplay.from_estimator(tuner, X, y).objective_line_
    for threshold, value in line.get_xydata()[1:-1:100]:
        assert_allclose(value, f1_score(y, tuner.predict_proba(X)[:, 1] >= threshold))


def test_the_cost_line_is_in_money_on_its_own_axis():
    tuner = tuned(costs=MONEY)
    display = ThresholdDisplay.from_estimator(tuner, X, y)
    line, savings = display.objective_line_, tuner.decision_function(X)
    for threshold, value in line.get_xydata()[1:-1:100]:
        flagged = savings >= threshold
        assert_allclose(value, np.where(flagged, 4 - y, X.amount * y).mean())
    display.figure_.canvas.draw()
    (right,) = display.ax_.child_axes
    height = line.get_transform().transform((0, 1.5))[1]
    assert_allclose(height, right.transData.transform((0, 1.5))[1])
    ThresholdDisplay.from_estimator(tuner, ax=display.ax_, name="held out")
    assert display.ax_.child_axes == [right]


def test_the_shade_covers_the_thresholds_that_miss_a_limit():
    tuner = tuned(min_recall=0.5, max_alert_rate=0.1)
    (shade,) = ThresholdDisplay.from_estimator(tuner, X, y).ax_.collections
    for threshold in np.linspace(0.02, 0.9, 30):
        flagged = tuner.predict_proba(X)[:, 1] >= threshold
        misses = flagged[y == 1].mean() < 0.5 or flagged.mean() > 0.1
        assert shade.get_paths()[0].contains_point((threshold, 0.5)) == misses


@pytest.mark.parametrize("display", [ThresholdDisplay, ScoreDistributionDisplay])
@pytest.mark.parametrize(
    ("scores", "threshold"),
    [
        (expit(3 * MARGINS - 8), 0.003),
        (expit(3 * MARGINS), 0.997),
        (expit(3 * MARGINS - 8).round(3).astype(np.float32), 0.003),
        (MARGINS, 0.003),
        (np.exp(2 * MARGINS) - 4, 0),
        (np.exp(2 * MARGINS) - 4, -3.9),
        (4 - np.exp(-2 * MARGINS), 3.9),
    ],
)
def test_the_threshold_is_well_inside_the_axis(display, scores, threshold):
    drawn = display.from_predictions(y, scores, threshold=threshold)
    drawn.figure_.canvas.draw()
    to_axes = drawn.ax_.transData + drawn.ax_.transAxes.inverted()
    assert 0.1 < to_axes.transform((threshold, 1))[0] < 0.9


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize("costs", [None, MONEY], ids=str)
def test_displays_mark_what_is_predicted_by_saving_and_after_a_reset(costs, reset):
    tuner = tuned(costs=costs, max_alert_rate=0.03)
    if reset:
        tuner = tuner.retune(X)
        with pytest.raises(ValueError, match="reset on rows without labels"):
            GainsDisplay.from_estimator(tuner)
    flagged = tuner.predict(X)
    for display, expected in [
        (GainsDisplay, [flagged.mean(), flagged[y == 1].mean()]),
        (ThresholdDisplay, [tuner.threshold_, flagged[y == 1].mean()]),
    ]:
        lines = display.from_estimator(tuner, X, y).ax_.lines
        marks = [line for line in lines if line.get_marker() == "o"]
        assert_allclose(marks[-1].get_xydata()[0], expected)
    edges = [-1e9, tuner.threshold_, 1e9]
    counts = ScoreDistributionDisplay.from_estimator(tuner, X, y, bins=edges).counts
    assert counts[:, 1].sum() == flagged.sum()


def test_a_scorer_that_needs_metadata_is_left_out_on_new_rows():
    def gain(y_true, y_pred, stake):
        return np.sum(y_pred * (y_true * stake - 4))

    with config_context(enable_metadata_routing=True):
        scoring = make_scorer(gain).set_score_request(stake=True)
        tuner = ThresholdTuner(FisherDiscriminant(), scoring=scoring, cv=0.5)
        tuner.fit(X, y, stake=X.amount.to_numpy())
        assert ThresholdDisplay.from_estimator(tuner).objective_line_ is not None
        assert ThresholdDisplay.from_estimator(tuner, X, y).objective_line_ is None


@pytest.mark.parametrize(
    "kind", [ThresholdDisplay, GainsDisplay, ScoreDistributionDisplay]
)
def test_a_search_is_drawn_as_its_best_tuner(kind):
    search = GridSearchCV(tuned(), {"costs": [MONEY]}, cv=2).fit(X, y)
    drawn, best = (
        kind.from_estimator(e, X, y) for e in (search, search.best_estimator_)
    )
    assert drawn.threshold == 0
    assert drawn.ax_.get_xlim() == best.ax_.get_xlim()
