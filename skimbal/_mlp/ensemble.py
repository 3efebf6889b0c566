"""An ensemble of ReLU networks, its members: their first draw and the forward pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import Array, Namespace

# Applies dropout to the activations of the hidden layer with a given index.
Dropout = Callable[[int, Array], Array]


@dataclass(frozen=True)
class Gains:
    """The sizes of new kernels, where one keeps the variance of a layer's inputs.

    A small first kernel leaves less noise to unlearn from useless features.
    """

    first: float
    hidden: float
    last: float


USUAL_GAINS = Gains(0.25, 1.0, 0.1)
# For a fit too short to grow its weights: large later kernels make each step count.
SHORT_GAINS = Gains(0.05, 1.5, 5.0)


@saved_as("Layer")
@dataclass(frozen=True)
class Layer:
    """One layer of all the members.

    The members read the same features, so the first layer's kernels are stacked flat,
    as (members * outputs, features), to make one large product.
    """

    kernel: Array  # (members, outputs, inputs)
    bias: Array  # (members, outputs, 1)


@saved_as("Ensemble")
@dataclass(frozen=True)
class Ensemble:
    """Networks of one shape. Activations and logits are (members, units, rows)."""

    layers: tuple[Layer, ...]

    @classmethod
    def draw(
        cls,
        sizes: Sequence[int],
        n_members: int,
        logits: np.ndarray,
        rng: np.random.Generator,
        gains: Gains = USUAL_GAINS,
    ) -> Self:
        """Draw members of `sizes` features and hidden units, starting near `logits`."""
        kernels, biases = [], []
        for n_inputs, n_outputs in pairwise([*sizes, len(logits)]):
            shape = n_members, n_outputs, n_inputs
            kernels.append(rng.standard_normal(shape, np.float32) / n_inputs**0.5)
            biases.append(np.zeros((n_members, n_outputs, 1), np.float32))
        kernels[0] *= gains.first
        for kernel in kernels[1:-1]:
            kernel *= gains.hidden
        kernels[-1] *= gains.last
        biases[-1][:] = logits[:, None]
        kernels[0] = kernels[0].reshape(-1, sizes[0])
        return cls(tuple(map(Layer, kernels, biases)))

    @property
    def first_kernel(self) -> Array:
        return self.layers[0].kernel

    @property
    def n_members(self) -> int:
        return self.layers[0].bias.shape[0]

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return tuple(layer.bias.shape[1] for layer in self.layers[:-1])

    @property
    def n_outputs(self) -> int:
        """One for two classes, the logit of the second; else one for each class."""
        return self.layers[-1].bias.shape[1]

    def with_first_kernel(self, kernel: Array) -> Self:
        """Return the same members, with other weights or for other features."""
        first, *rest = self.layers
        return type(self)((Layer(kernel, first.bias), *rest))

    def member(self, index: int) -> Self:
        """Return a view of one member, as an ensemble."""
        first, *rest = self.layers
        n_units, one = first.bias.shape[1], slice(index, index + 1)
        units = slice(index * n_units, (index + 1) * n_units)
        layers = [Layer(first.kernel[units], first.bias[one])]
        layers += [Layer(layer.kernel[one], layer.bias[one]) for layer in rest]
        return type(self)(tuple(layers))

    def logits(
        self, xp: Namespace, features: Array, dropout: Dropout | None = None
    ) -> Array:
        """Return each member's logits, for features of shape (rows, features)."""
        product = xp.matmul(self.first_kernel, xp.transpose(features))
        return self.logits_from_product(xp, product, dropout)

    def logits_from_product(
        self, xp: Namespace, product: Array, dropout: Dropout | None = None
    ) -> Array:
        """Go on from the first kernel's product, which may be overwritten."""
        first, *rest = self.layers
        activations = xp.reshape(product, (*first.bias.shape[:2], -1))
        activations += first.bias
        for index, layer in enumerate(rest):
            activations = xp.relu(activations)
            if dropout is not None:
                activations = dropout(index, activations)
            activations = xp.matmul(layer.kernel, activations)
            activations += layer.bias
        return activations
