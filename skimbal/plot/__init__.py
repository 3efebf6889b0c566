"""Plots in scikit-learn's Display style. Drawing them needs matplotlib."""

from skimbal.plot._curves import GainsDisplay
from skimbal.plot._distribution import ScoreDistributionDisplay
from skimbal.plot._explanation import ExplanationDisplay
from skimbal.plot._fisher import FisherDisplay
from skimbal.plot._threshold import ThresholdDisplay
from skimbal.plot._training import TrainingDisplay

__all__ = [
    "ExplanationDisplay",
    "FisherDisplay",
    "GainsDisplay",
    "ScoreDistributionDisplay",
    "ThresholdDisplay",
    "TrainingDisplay",
]
