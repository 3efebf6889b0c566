"""An ensemble of ReLU networks: its starting weights and its forward pass.

`layers` holds a (kernel, bias) pair for each layer, with all members stacked. Kernels
have shape (members, outputs, inputs) and biases (members, outputs, 1). The members read
the same rows, so the first kernel is flat, (members * outputs, features), and that
layer is one large product. Activations have shape (members, units, rows).
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

Layers = list[tuple[Any, Any]]


def initial_layers(
    sizes: Sequence[int], n_members: int, output: np.ndarray, rng: np.random.Generator
) -> Layers:
    """Draw networks with `sizes` inputs and hidden units that start near `output`."""
    layers = []
    for n_in, n_out in pairwise([*sizes, len(output)]):
        kernel = rng.standard_normal((n_members, n_out, n_in), np.float32) / n_in**0.5
        layers.append((kernel, np.zeros((n_members, n_out, 1), np.float32)))
    # Small first weights leave less noise to unlearn from features that do not matter.
    layers[0][0][:] *= 0.25
    layers[-1][0][:] *= 0.1
    layers[-1][1][:] = output[:, None]
    layers[0] = layers[0][0].reshape(-1, sizes[0]), layers[0][1]
    return layers


def members(layers: Layers, which: slice) -> Layers:
    """Return a view of some of the members."""
    (kernel, bias), *rest = layers
    start, stop, _ = which.indices(len(bias))
    first = kernel[start * bias.shape[1] : stop * bias.shape[1]], bias[which]
    return [first, *((kernel[which], bias[which]) for kernel, bias in rest)]


def forward(
    xp: Any, layers: Layers, product: Any, drop: Callable[[int, Any], Any] | None = None
) -> Any:
    """Return each member's logits, given the first kernel's product with the features.

    `drop` applies dropout to a hidden layer.
    """
    (_, bias), *rest = layers
    h = xp.reshape(product, (*bias.shape[:2], -1))
    h += bias
    for i, (kernel, bias) in enumerate(rest):
        h = xp.relu(h)
        h = kernel @ (h if drop is None else drop(i, h))
        h += bias
    return h
