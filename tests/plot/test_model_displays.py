"""FisherDisplay and TrainingDisplay, against the models that they draw."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import Perceptron

from skimbal import FisherDiscriminant, FocalMLPClassifier
from skimbal.plot import FisherDisplay, TrainingDisplay

X, y = load_iris(return_X_y=True)
HISTORY = {"loss": [3, 2, 1], "recall": [0, 0.5, 1], "val_loss": [3, 2, 4]}


@pytest.mark.parametrize("n_features", [1, 2, 4])
@pytest.mark.parametrize("labels", [y, y == 2], ids=["three", "two"])
def test_points_fall_on_the_side_that_the_model_predicts(n_features, labels):
    rows = X[:, :n_features]
    model = FisherDiscriminant(within="balanced").fit(rows, labels)
    display = FisherDisplay.from_estimator(model, rows, model.predict(rows))
    for code, scatter in enumerate(display.scatters_):
        scores = scatter.get_offsets().data @ display.coef.T + display.intercept
        assert_array_equal(scores.argmax(axis=1), code)
    assert len(display.boundaries_) == len(model.classes_) - 1


def test_boundary_has_even_odds_and_the_arrow_is_the_direction():
    frame = load_iris(as_frame=True).data.iloc[:, :2]
    model = FisherDiscriminant().fit(frame, y == 2)
    display = FisherDisplay.from_estimator(model, frame, y == 2)
    boundary = display.boundaries_[0].get_paths()[0].vertices
    assert_allclose(boundary @ model.coef_[0] + model.intercept_, 0, atol=1e-9)
    arrow = np.subtract(display.ax_.texts[0].xy, display.ax_.texts[0].xyann)
    assert_allclose(arrow / np.linalg.norm(arrow), model.directions_[0])
    assert display.ax_.get_xlabel() == "sepal length (cm)"


def test_only_the_common_class_is_sampled_and_the_rare_one_is_on_top():
    labels, ax = np.arange(150) < 5, plt.subplots()[1]
    model = FisherDiscriminant().fit(X, labels)
    display = FisherDisplay.from_estimator(
        model, sparse.csr_array(X), labels, max_points=20, ax=ax
    )
    sizes = {name: len(points) for name, points in display.points.items()}
    assert sizes == {"False (20 of 145)": 20, "True (n = 5)": 5}
    assert ax.collections[1].zorder > ax.collections[0].zorder


def test_training_lines_are_the_history():
    display = TrainingDisplay(HISTORY, best_epoch=2).plot(name="focal")
    assert [ax.get_title() for ax in display.ax_] == ["Loss", "Recall"]
    for key, values in HISTORY.items():
        assert_array_equal(display.lines_[key].get_data(), [[1, 2, 3], values])
    assert display.lines_["loss"].get_color() == display.lines_["val_loss"].get_color()
    assert display.ax_[0].lines[-1].get_xdata() == [2, 2]


def test_a_fitted_network_shows_its_whole_history():
    network = FocalMLPClassifier(max_epochs=3, n_estimators=1, random_state=0)
    display = TrainingDisplay.from_estimator(network.fit(X, y == 2))
    assert display.lines_.keys() == network.history_.keys()
    assert display.best_epoch == network.best_epoch_


def test_one_metric_on_given_axes():
    ax = plt.subplots()[1]
    assert list(TrainingDisplay(HISTORY).plot(ax, metrics="recall").lines_) == [
        "recall"
    ]
    with pytest.raises(ValueError, match="ax holds 1 axes; expected one for each"):
        TrainingDisplay(HISTORY).plot(ax)
    with pytest.raises(ValueError, match="'loss' or 'recall'; got 'f1'"):
        TrainingDisplay(HISTORY).plot(metrics=["f1"])


def test_short_style_names_replace_the_defaults():
    for line in TrainingDisplay(HISTORY).plot(c="red", ls=":").lines_.values():
        assert (line.get_color(), line.get_linestyle()) == ("red", ":")


@pytest.mark.parametrize(
    ("style", "width"),
    [({"lw": 2}, 2), ({"linewidths": 2, "c": "red"}, 2), ({"marker": "x"}, 1)],
)
def test_points_take_an_edge(style, width):
    display = FisherDisplay.from_estimator(
        FisherDiscriminant().fit(X, y), X, y, **style
    )
    assert_array_equal(display.scatters_[0].get_linewidth(), width)


def test_other_models_are_refused():
    model = Perceptron().fit(X, y)
    with pytest.raises(
        TypeError, match="Expected a FisherDiscriminant; got Perceptron"
    ):
        FisherDisplay.from_estimator(model, X, y)
    with pytest.raises(TypeError, match="Perceptron has no history_"):
        TrainingDisplay.from_estimator(model)
