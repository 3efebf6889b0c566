"""Linear discriminants: Fisher's on two Gaussians, and beside a perceptron on MNIST.

Run ``python docs/examples/study_discriminants.py``. It prints the tables and saves
the figures. MNIST is fetched from OpenML, unless ``--mnist`` names a local copy.
"""

import argparse
from math import isqrt
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn import metrics
from sklearn.datasets import fetch_openml
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Perceptron
from sklearn.model_selection import cross_val_predict
from sklearn.utils import shuffle

from skimbal import FisherDiscriminant, ThresholdTuner
from skimbal.plot import FisherDisplay, ScoreDistributionDisplay, ThresholdDisplay

MEANS = np.array([[2, 1], [1, 3]])
COVARIANCES = np.array([[[1, 0.95], [0.95, 1]], [[1, 0.2], [0.2, 1]]])
SIZES = [250, 200]
# Shrinkage keeps the pixels that are seldom inked from getting huge weights.
LINEAR_MODELS = {
    "Perceptron": Perceptron(),
    "Fisher": FisherDiscriminant(shrinkage=0.1),
}


def two_gaussians():
    """Find the direction that best separates two Gaussians, and return its figures."""
    draw = np.random.default_rng(0).multivariate_normal
    first, second = map(draw, MEANS, COVARIANCES, SIZES)
    X, y = np.vstack([first, second]), np.repeat(["first", "second"], SIZES)
    model = FisherDiscriminant(within="balanced").fit(X, y)

    sample = np.cov(first.T) + np.cov(second.T), second.mean(0) - first.mean(0)
    truth = COVARIANCES.sum(axis=0), MEANS[1] - MEANS[0]
    print("| Source | Direction |\n|---|---|")
    for source, direction in [
        ("FisherDiscriminant", model.directions_[0]),
        ("The formula, on the sample", np.linalg.solve(*sample)),
        ("The formula, on the true parameters", np.linalg.solve(*truth)),
    ]:
        across, up = direction / np.linalg.norm(direction)
        print(f"| {source} | ({across:.3f}, {up:.3f}) |")
    print(f"\nThe point (4, -1) is in the {model.predict([[4, -1]])[0]} class.\n")

    plane = FisherDisplay.from_estimator(model, X, y).figure_
    histograms, axes = panels(2)
    projections = {
        "Feature 0, negated": -X[:, 0],
        "Fisher's direction": X @ model.directions_[0],
    }
    for ax, (name, values) in zip(axes, projections.items(), strict=True):
        ScoreDistributionDisplay.from_predictions(
            y, values, pos_label="second", bins=30, normalize=True, ax=ax
        )
        ax.set_xlabel(name)
    return {"gaussians": plane, "projections": histograms}


def fives(X, digits):
    """Tell fives from the other digits, and return the figures."""
    X, y = shuffle(X, digits == 5, random_state=0)
    scores = {}
    for name, model in LINEAR_MODELS.items():
        scores[name] = held_out_scores(model, X, y)
        scores[f"{name}, tuned"] = held_out_scores(ThresholdTuner(model), X, y)

    print(
        "| Model | Accuracy | Precision | Recall | F1 | ROC AUC |" + "\n|" + "---|" * 6
    )
    print_row("Never five", y, cross_val_predict(DummyClassifier(), X, y, cv=3))
    for name, score in scores.items():
        print_row(name, y, score)

    return {
        "confusion": plot_confusion(y, scores),
        "scores": plot_each(ScoreDistributionDisplay, y, scores),
        "thresholds": plot_each(ThresholdDisplay, y, scores),
        "curves": plot_curves(y, scores),
        "weights": plot_weights(X, y),
    }


def held_out_scores(model, X, y):
    """Score each row by a model that did not train on it. Above zero means five."""
    return cross_val_predict(model, X, y, cv=3, method="decision_function")


def print_row(name, y, score):
    rates = metrics.precision_recall_fscore_support(
        y, score > 0, average="binary", zero_division=0
    )
    accuracy, auc = (
        metrics.accuracy_score(y, score > 0),
        metrics.roc_auc_score(y, score),
    )
    print("|", name, *(f"| {value:.3f}" for value in [accuracy, *rates[:3], auc]), "|")


def panels(count, width=4.6, height=3.4):
    return plt.subplots(1, count, figsize=(width * count, height), layout="constrained")


def plot_confusion(y, scores):
    figure, axes = panels(len(scores), 2.7, 2.6)
    style = {"cmap": "Blues", "colorbar": False, "values_format": ","}
    for ax, (name, score) in zip(axes, scores.items(), strict=True):
        metrics.ConfusionMatrixDisplay.from_predictions(
            y, score > 0, display_labels=["other", "five"], ax=ax, **style
        )
        ax.set_title(name)
    return figure


def plot_each(display, y, scores):
    figure, axes = panels(len(LINEAR_MODELS))
    labels = np.where(y, "five", "other")
    for ax, name in zip(axes, LINEAR_MODELS, strict=True):
        display.from_predictions(labels, scores[name], threshold=0, ax=ax)
        ax.set_title(name)
    return figure


def plot_curves(y, scores):
    figure, axes = panels(2, height=4.2)
    for name in LINEAR_MODELS:
        held_out = y, scores[name]
        metrics.PrecisionRecallDisplay.from_predictions(
            *held_out, name=name, ax=axes[0]
        )
        metrics.RocCurveDisplay.from_predictions(*held_out, name=name, ax=axes[1])
    axes[0].set(xlabel="Recall", ylabel="Precision")
    axes[1].set(xlabel="False positive rate", ylabel="Recall")
    return figure


def plot_weights(X, y):
    figure, (first, *others) = panels(1 + len(LINEAR_MODELS), 2.8, 3)
    shape = isqrt(X.shape[1]), -1
    first.imshow(X[y].mean(axis=0).reshape(shape), cmap="gray_r")
    first.set(title="The mean five", xticks=[], yticks=[])
    for ax, (name, model) in zip(others, LINEAR_MODELS.items(), strict=True):
        weights = model.fit(X, y).coef_.reshape(shape)
        limit = np.quantile(abs(weights), 0.98)
        ax.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit)
        ax.set(title=f"{name} weights", xticks=[], yticks=[])
    return figure


def load_mnist(path=None):
    """Return the 60,000 training images and their digits."""
    if path is None:
        X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
    else:
        with np.load(path) as arrays:
            X, y = arrays["X"], arrays["y"]
    return X[:60_000], y[:60_000].astype(int)


def main(X, digits, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in (two_gaussians() | fives(X, digits)).items():
        figure.savefig(
            folder / f"discriminants-{name}.png", dpi=80, bbox_inches="tight"
        )
        plt.close(figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", help="an .npz file with arrays X (n x 784) and y")
    parser.add_argument("--figures", type=Path, default="figures", help="output folder")
    options = parser.parse_args()
    main(*load_mnist(options.mnist), options.figures)
