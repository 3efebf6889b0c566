"""What a network estimator keeps of its training."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skimbal._core.labels import Labels
from skimbal._core.saving import saved_as
from skimbal._mlp.model import Calibration, Model
from skimbal._mlp.serve.scorer import Scorer
from skimbal._mlp.train.history import History
from skimbal._mlp.train.state import OptimizerState


@saved_as("Tally")
@dataclass(frozen=True)
class Tally:
    """The rows that a model has been given so far, without those of weight zero."""

    totals: np.ndarray  # the summed weight of each class
    n_rows: int

    def plus(self, labels: Labels) -> Self:
        n_rows = self.n_rows + int(labels.sizes.sum())
        return type(self)(self.totals + labels.totals, n_rows)


@saved_as("TrainedModel")
@dataclass(frozen=True)
class TrainedModel:
    """A model, how it came about, and what `partial_fit` needs to go on from it."""

    classes: np.ndarray
    model: Model
    calibration: Calibration  # the model's, before any prior correction
    class_weight: np.ndarray
    history: History
    best_epoch: int | None
    seed: int
    tally: Tally
    optimizer: OptimizerState | None  # kept only by `partial_fit`

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer.of(self.model)
