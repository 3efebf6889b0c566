"""The model: an encoder, an ensemble of ReLU networks, and their calibration.

The networks are the ensemble's *members*. They have one shape and run as one, so their
activations and logits are arrays of (members, units, rows). The forward pass is written
once, over a `Namespace`, and serves prediction, training and the exports.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skimbal._columns.schema import Schema
from skimbal._encoding.base import Texts
from skimbal._encoding.encoder import Encoder
from skimbal._mlp.losses import undo_focal
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import Array, Namespace
from skimbal._utils.priors import as_output_offsets

# Applies dropout to the activations of the hidden layer with a given index.
Dropout = Callable[[int, Array], Array]


@saved_as("Ensemble")
@dataclass(frozen=True)
class Ensemble:
    """The weights of all the members, layer by layer.

    The members read the same features, so their first kernels are stacked flat, as
    (members * outputs, features), to make one large product.
    """

    kernels: tuple[Array, ...]  # after the first, (members, outputs, inputs)
    biases: tuple[Array, ...]  # (members, outputs, 1)

    def logits(self, xp: Namespace, features: Array) -> Array:
        """Return each member's logits, for features of shape (rows, features)."""
        product = xp.matmul(self.first_kernel, xp.transpose(features))
        return self.logits_from_product(xp, product)

    def logits_from_product(
        self, xp: Namespace, product: Array, dropout: Dropout | None = None
    ) -> Array:
        """Go on from the first kernel's product, which may be overwritten."""
        activations = xp.reshape(product, (*self.biases[0].shape[:2], -1))
        activations += self.biases[0]
        for index in range(1, len(self.kernels)):
            activations = xp.relu(activations)
            if dropout is not None:
                activations = dropout(index - 1, activations)
            activations = xp.matmul(self.kernels[index], activations)
            activations += self.biases[index]
        return activations

    @property
    def first_kernel(self) -> Array:
        return self.kernels[0]

    @property
    def n_members(self) -> int:
        return self.biases[0].shape[0]

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return tuple(bias.shape[1] for bias in self.biases[:-1])

    @property
    def n_outputs(self) -> int:
        """One for two classes, the logit of the second; else one for each class."""
        return self.biases[-1].shape[1]

    def with_first_kernel(self, kernel: Array) -> Self:
        """Return the same members, with other weights or for other features."""
        return replace(self, kernels=(kernel, *self.kernels[1:]))

    def member(self, index: int) -> Self:
        """Return a view of one member, as an ensemble."""
        n_units, one = self.biases[0].shape[1], slice(index, index + 1)
        first = self.first_kernel[index * n_units : (index + 1) * n_units]
        kernels = first, *(kernel[one] for kernel in self.kernels[1:])
        return type(self)(kernels, tuple(bias[one] for bias in self.biases))


@saved_as("Calibration")
@dataclass(frozen=True)
class Calibration:
    """Platt scaling of the members' mean logits: one slope, and an offset an output."""

    scale: float
    offsets: np.ndarray

    @classmethod
    def identity(cls, n_outputs: int) -> Self:
        return cls(1.0, np.zeros(n_outputs))

    def transform(self, logits: Array) -> Array:
        """Map logits of shape (outputs, rows)."""
        return logits * self.scale + self.offsets[:, None]

    def shifted(self, offsets: np.ndarray) -> Self:
        """Also add an offset to each class's log-probability."""
        return replace(self, offsets=self.offsets + as_output_offsets(offsets))


@saved_as("Model")
@dataclass(frozen=True)
class Model:
    """All that is needed to score rows."""

    schema: Schema
    encoder: Encoder
    ensemble: Ensemble
    gamma: float  # of the focal loss that the members were trained on
    calibration: Calibration

    def log_odds(self, xp: Namespace, values: Array, texts: Texts) -> Array:
        """Map a table's dense values to log-odds of shape (outputs, rows)."""
        features = self.encoder.transform(xp, values, texts)
        return self.combine(xp, self.ensemble.logits(xp, features))

    def combine(self, xp: Namespace, logits: Array) -> Array:
        """Turn some members' logits into calibrated log-odds."""
        return self.calibration.transform(mean_log_odds(xp, logits, self.gamma))


def mean_log_odds(xp: Namespace, logits: Array, gamma: float) -> Array:
    """Undo the focal loss in logits of shape (members, outputs, rows), and average."""
    return xp.sum(undo_focal(xp, logits, gamma, axis=1), 0) / logits.shape[0]
