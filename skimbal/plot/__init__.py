"""Plots in scikit-learn's Display style. Drawing them needs matplotlib."""

from skimbal.plot._distribution_display import ScoreDistributionDisplay
from skimbal.plot._explanation_display import ExplanationDisplay
from skimbal.plot._fisher_display import FisherDisplay
from skimbal.plot._gains_display import GainsDisplay
from skimbal.plot._threshold_display import ThresholdDisplay
from skimbal.plot._training_display import TrainingDisplay

__all__ = [
    "ExplanationDisplay",
    "FisherDisplay",
    "GainsDisplay",
    "ScoreDistributionDisplay",
    "ThresholdDisplay",
    "TrainingDisplay",
]
