"""scikit-learn estimators for imbalanced classification."""

from skimbal import datasets, plot
from skimbal._compare.run import compare
from skimbal._persistence import legacy as _legacy  # noqa: F401 (registers records)
from skimbal._threshold.tune_threshold import tune_threshold

# Saved models name these four modules, so they can never move.
from skimbal.discriminant import FisherDiscriminant
from skimbal.networks import FocalMLPClassifier, WeightedMLPClassifier
from skimbal.preprocessing import TableEncoder
from skimbal.tuner import ThresholdTuner

__all__ = [
    "FisherDiscriminant",
    "FocalMLPClassifier",
    "TableEncoder",
    "ThresholdTuner",
    "WeightedMLPClassifier",
    "compare",
    "datasets",
    "plot",
    "tune_threshold",
]
