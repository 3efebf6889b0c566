"""scikit-learn estimators for imbalanced classification."""

from skimbal import plot
from skimbal._compare.run import compare
from skimbal._fisher.discriminant import FisherDiscriminant
from skimbal._mlp.classifiers import FocalMLPClassifier, WeightedMLPClassifier
from skimbal._threshold.logged import tune_threshold
from skimbal._threshold.tuner import ThresholdTuner

__all__ = [
    "FisherDiscriminant",
    "FocalMLPClassifier",
    "ThresholdTuner",
    "WeightedMLPClassifier",
    "compare",
    "plot",
    "tune_threshold",
]

# Pickles name a class by its module. The public one lets the private ones move.
FisherDiscriminant.__module__ = __name__
FocalMLPClassifier.__module__ = __name__
ThresholdTuner.__module__ = __name__
WeightedMLPClassifier.__module__ = __name__
