"""What training carries forward: from step to step, and from one call to the next.

The optimiser's state is NumPy arrays when it is saved, and tensors while it trains. It
is made of named tuples, because TensorFlow can pass those to a compiled function.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skimbal._encoding.encoded_data import EncodedData
from skimbal._mlp.config import Config, class_weights
from skimbal._mlp.history import History
from skimbal._mlp.model import Calibration, Ensemble, Model
from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import Labels
from skimbal._utils.namespace import Array, Namespace


@saved_as("Parameter")
class Parameter(NamedTuple):
    """One trained array. Its running average is what a model keeps."""

    value: Array
    average: Array
    # Running means of the gradient and, for Adam but not for Muon, of its square.
    moments: tuple[Array, ...]

    @classmethod
    def from_value(cls, value: np.ndarray, *, muon: bool = False) -> Self:
        """Start with no momentum."""
        value = value.astype(np.float32)
        return cls(value, value, (np.zeros_like(value),) * (1 if muon else 2))


@saved_as("OptimizerState")
class OptimizerState(NamedTuple):
    """Every trained array, with its moments."""

    kernels: tuple[Parameter, ...]
    biases: tuple[Parameter, ...]
    # A learned scale for each member and feature: one array, or none without encoding.
    scales: tuple[Parameter, ...]
    n_steps: Array  # a float, since a small batch may take part of a step

    @property
    def width(self) -> int:
        """The number of features that the first kernel has, with their padding."""
        return self.kernels[0].value.shape[1]

    def values(self) -> "Weights":
        parts = self.kernels, self.biases, self.scales
        return Weights(*([parameter.value for parameter in part] for part in parts))


class Weights(NamedTuple):
    """An array for each parameter: its value, its average or its gradient."""

    kernels: Sequence[Array]
    biases: Sequence[Array]
    scales: Sequence[Array]

    def ensemble(self, xp: Namespace) -> Ensemble:
        """Return plain networks, with any feature scales in the first kernel."""
        first, *rest = self.kernels
        for scale in self.scales:
            by_member = xp.reshape(first, (*self.biases[0].shape[:2], -1))
            first = xp.reshape(by_member * scale, first.shape)
        return Ensemble((first, *rest), tuple(self.biases))


@saved_as("TrainingState")
@dataclass(frozen=True)
class TrainingState:
    """A model, how it came about, and what `partial_fit` needs to go on from it."""

    model: Model
    classes: np.ndarray
    class_totals: np.ndarray  # the summed sample weight of each class so far
    n_rows: int  # so far, without those of weight zero
    class_weight: np.ndarray
    monotonic_cst: np.ndarray | None  # a sign for each column
    seed: int
    history: History
    calibration: Calibration  # the model's, before any prior correction
    best_epoch: int | None = None
    optimizer: OptimizerState | None = None  # kept only by `partial_fit`
    # The classes' shares that `calibration` is for, unless those of the training rows.
    calibrated_for: np.ndarray | None = None

    @property
    def priors(self) -> np.ndarray:
        """The classes' shares that the model's probabilities are for."""
        totals = self.calibrated_for
        if totals is None:
            totals = self.class_totals * self.class_weight
        totals = totals * self._prior_correction
        return totals / totals.sum()

    def calibrated_on(self, labels: Labels) -> Self:
        """Note the rows that `calibration` was fitted on, which may lack a class."""
        trained = self.class_totals * labels.totals.sum() / self.class_totals.sum()
        totals = np.where(labels.totals > 0, labels.totals, trained)
        return replace(self, calibrated_for=totals * self.class_weight)

    def with_priors(self, priors: np.ndarray, offsets: np.ndarray) -> Self:
        """Recalibrate for other shares, by an offset for each class."""
        calibration = self.model.calibration.shifted(offsets)
        return replace(
            self,
            model=replace(self.model, calibration=calibration),
            calibration=self.calibration.shifted(offsets),
            calibrated_for=priors / self._prior_correction,
        )

    @property
    def _prior_correction(self) -> np.ndarray:
        """The factor by which any prior correction multiplies each probability."""
        offsets = self.model.calibration.offsets - self.calibration.offsets
        return np.exp(np.append(0, offsets) if len(offsets) == 1 else offsets)

    def with_data(self, config: Config, encoded: EncodedData) -> Self:
        """Count rows that are about to be trained on, and take on their encoder."""
        labels, schema = encoded.labels, encoded.data.table.schema
        totals = self.class_totals + labels.totals
        return replace(
            self,
            model=replace(self.model, schema=schema, encoder=encoded.encoder),
            class_totals=totals,
            n_rows=self.n_rows + int(labels.sizes.sum()),
            class_weight=class_weights(config.class_weight, self.classes, totals),
        )

    def with_weights(
        self,
        config: Config,
        ensemble: Ensemble,
        calibration: Calibration,
        best_epoch: int | None = None,
    ) -> Self:
        """Put trained members in the model, with their calibration."""
        corrected = calibration.shifted(-np.log(self.class_weight))
        model = replace(
            self.model,
            ensemble=ensemble,
            gamma=config.gamma,
            calibration=corrected if config.prior_correction else calibration,
        )
        return replace(
            self, model=model, calibration=calibration, best_epoch=best_epoch
        )
