"""Bounds on the weights, within which a network is monotonic in some features.

Each hidden unit has a sign, as each feature has: it rises or falls as the constrained
columns move in their directions, or it does not read them at all. A weight must carry
its input's sign to its output's. ReLU keeps the sign, so the logit can only rise.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from skimbal._mlp.ensemble import Ensemble, Layer
from skimbal._utils.namespace import NUMPY, Array, Namespace

UNIT_SIGNS = 1, -1, 1, 0  # repeated across each hidden layer


class Box(NamedTuple):
    """The least and the most that each entry of an array may be."""

    low: Array
    high: Array

    @classmethod
    def where(cls, may_be_negative: np.ndarray, may_be_positive: np.ndarray) -> Self:
        far = np.float32(np.inf)
        return cls(
            np.where(may_be_negative, -far, 0), np.where(may_be_positive, far, 0)
        )

    def clip(self, xp: Namespace, values: Array) -> Array:
        """Bring each member's values, which may be stacked flat, within the box."""
        by_member = xp.reshape(values, (-1, *self.low.shape))
        clipped = xp.minimum(xp.maximum(by_member, self.low), self.high)
        return xp.reshape(clipped, values.shape)


class Bounds(NamedTuple):
    """A box for each kernel and for the gates, or none if no feature has a sign."""

    kernels: tuple[Box, ...] = ()
    gates: tuple[Box, ...] = ()

    @classmethod
    def of(cls, signs: np.ndarray | None, ensemble: Ensemble, width: int) -> Self:
        """Bound the networks, for features with these signs, padded to `width`."""
        if signs is None:
            return cls()
        signs = np.pad(signs, (0, width - len(signs)))
        hidden = [np.resize(UNIT_SIGNS, size) for size in ensemble.hidden_sizes]
        kernels = []
        for inputs, outputs in pairwise([signs, *hidden, np.ones(1)]):
            needed, is_free = np.outer(outputs, inputs), inputs == 0
            kernels.append(Box.where(is_free | (needed < 0), is_free | (needed > 0)))
        return cls(tuple(kernels), (Box.where(signs == 0, np.ones(width, bool)),))


def within_bounds(ensemble: Ensemble, signs: np.ndarray | None) -> Ensemble:
    """Make newly drawn members monotonic, by turning the weights that are not."""
    if signs is None:
        return ensemble
    boxes = Bounds.of(signs, ensemble, len(signs)).kernels
    layers = []
    for layer, box in zip(ensemble.layers, boxes, strict=True):
        kept = box.clip(NUMPY, layer.kernel)
        turned = box.clip(NUMPY, kept - layer.kernel)
        layers.append(Layer(kept + turned, layer.bias))
    return Ensemble(tuple(layers))
