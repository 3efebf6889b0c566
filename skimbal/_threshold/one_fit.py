"""Tuning on the rows that an estimator holds out by itself, which takes one fit."""

from dataclasses import replace

import numpy as np

from skimbal._core.base import LogOddsClassifier
from skimbal._core.held_out import HeldOut
from skimbal._core.labels import Labels
from skimbal._threshold.response import Response


def as_response(offered: HeldOut, labels: Labels, response: Response) -> HeldOut:
    """Give an estimator's held-out rows the tuner's weights and kind of scores."""
    labels = labels if offered.rows is None else labels[offered.rows]
    own = response.held_out(_Scored(labels), offered.scores, labels, offered.bundles)
    return replace(
        offered,
        labels=own.labels,
        scores=own.scores,
        positive=own.positive,
        margins=own.margins,
    )


class _Scored(LogOddsClassifier[Labels]):
    """Stands in for a classifier, on rows that are already its log-odds."""

    def __init__(self, labels: Labels) -> None:
        self._result = labels

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X
