"""Tuning on the rows that an estimator holds out by itself, which takes one fit."""

from dataclasses import replace

import numpy as np

from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.response import Response
from skimbal._utils.base import LogOddsClassifier
from skimbal._utils.labels import Labels
from skimbal._utils.out_of_fold import OutOfFold


def as_response(offered: OutOfFold, labels: Labels, response: Response) -> HeldOut:
    """Give an estimator's held-out rows the tuner's weights and kind of scores."""
    labels = labels[offered.rows]
    own = response.held_out(_Scored(labels), offered.log_odds, labels, offered.groups)
    return replace(
        own, fold_sizes=offered.fold_sizes, rows=offered.rows, by_members=True
    )


class _Scored(LogOddsClassifier[Labels]):
    """Stands in for a classifier, on rows that are already its log-odds."""

    def __init__(self, labels: Labels) -> None:
        self._result = labels

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X
