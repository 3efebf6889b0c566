"""A network model, and the one forward pass from a table's rows to log-odds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._columns.schema import Schema
from skimbal._encoding.encoder import NO_TEXTS, Encoder
from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.losses import posterior_logits
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import Array, Namespace


@saved_as("Calibration")
@dataclass(frozen=True)
class Calibration:
    """A linear map of the members' mean logits."""

    scale: float
    offsets: np.ndarray  # one for each output

    @classmethod
    def identity(cls, n_outputs: int) -> Self:
        return cls(1.0, np.zeros(n_outputs))

    def apply(self, logits: Array) -> Array:
        """Map logits of shape (outputs, rows)."""
        return logits * self.scale + self.offsets[:, None]

    def divided_by(self, class_weight: np.ndarray) -> Self:
        """Also divide each class's probability by its weight."""
        shift = np.log(class_weight)
        if len(self.offsets) == 1:
            shift = np.diff(shift)
        return type(self)(self.scale, self.offsets - shift)


@saved_as("Model")
@dataclass(frozen=True)
class Model:
    """All that is needed to score rows."""

    schema: Schema
    encoder: Encoder
    ensemble: Ensemble
    gamma: float  # that of the focal loss which the members were trained on
    calibration: Calibration

    def log_odds(
        self, xp: Namespace, values: Array, texts: Mapping[int, np.ndarray] = NO_TEXTS
    ) -> Array:
        """Map a table's dense values to log-odds of shape (outputs, rows)."""
        features = self.encoder.features(xp, values, texts)
        return self.combine(xp, self.ensemble.logits(xp, features))

    def combine(self, xp: Namespace, logits: Array) -> Array:
        """Turn the members' logits into the model's log-odds."""
        return self.calibration.apply(posterior_logits(xp, logits, self.gamma))
