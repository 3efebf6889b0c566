"""What a network estimator keeps of its training."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skimbal._mlp.model import Calibration, Model
from skimbal._mlp.serve.explainer import Explainer
from skimbal._mlp.serve.importance import Survey, importances_from_weights, survey
from skimbal._mlp.serve.scorer import Scorer
from skimbal._mlp.train.examples import Examples
from skimbal._mlp.train.history import History
from skimbal._mlp.train.state import OptimizerState
from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import Labels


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
    survey: Survey | None = None  # formats 1 to 3 have none

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model)

    @cached_property
    def explainer(self) -> Explainer:
        means = None if self.survey is None else self.survey.raw_means
        return Explainer(self.scorer, means)

    @property
    def importances(self) -> np.ndarray:
        if self.survey is None:
            return importances_from_weights(self.model)
        return self.survey.importances

    def surveying(self, examples: Examples) -> Self:
        """Add the examples that were last trained on to the survey."""
        found = survey(
            self.model,
            examples.values,
            examples.labels,
            self.tally.totals,
            self.survey,
            np.random.default_rng([self.seed, self.tally.n_rows]),
        )
        return replace(self, survey=found)
