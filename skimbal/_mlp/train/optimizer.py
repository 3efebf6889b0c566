"""One step's update to the trained arrays, in TensorFlow operations."""

from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from skimbal._mlp.train.monotone import Bounds, Box
from skimbal._mlp.train.state import (
    Adam,
    Arrays,
    Muon,
    OptimizerState,
    Parameter,
)
from skimbal._utils.tensorflow import TENSORFLOW, tf

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.99
WARM_UP_STEPS = 12
# Gates learn this much faster than the layers.
GATE_SPEED = 6.0


class Settings(NamedTuple):
    """Scalars that may change from one fit to the next with no new compilation."""

    gamma: tf.Tensor
    learning_rate: tf.Tensor
    weight_decay: tf.Tensor
    n_features: tf.Tensor  # without the padding


def update(
    state: OptimizerState,
    gradients: Arrays,
    settings: Settings,
    bounds: Bounds,
    share: tf.Tensor,
) -> OptimizerState:
    """Take `share` of a step, which is at most one. Only the kernels decay."""
    number = state.n_steps + share
    step = _Step(
        number,
        share,
        rate=share * settings.learning_rate * tf.minimum(number / WARM_UP_STEPS, 1),
        decay=settings.weight_decay,
        n_members=state.biases[0].value.shape[0],
    )
    n_inputs = [settings.n_features]
    n_inputs += [float(kernel.value.shape[-1]) for kernel in state.kernels[1:]]
    boxes, gate_boxes = bounds.kernels or repeat(None), bounds.gates or repeat(None)
    return OptimizerState(
        kernels=tuple(
            map(step.kernel, state.kernels, gradients.kernels, n_inputs, boxes)
        ),
        biases=tuple(map(step.bias, state.biases, gradients.biases)),
        gates=tuple(map(step.gate, state.gates, gradients.gates, gate_boxes)),
        n_steps=number,
    )


@dataclass(frozen=True)
class _Step:
    """How each sort of parameter moves in the step `number`, counted from one."""

    number: tf.Tensor
    share: tf.Tensor
    rate: tf.Tensor
    decay: tf.Tensor
    n_members: int

    def kernel(
        self, old: Parameter, gradient: tf.Tensor, n_inputs: tf.Tensor, box: Box | None
    ) -> Parameter:
        if isinstance(old.moments, Muon):
            move = muon(gradient, old.moments, self.n_members, n_inputs, self.share)
        else:
            move = adam(gradient, old.moments, self.number, self.share)
        direction = move.direction + self.decay * old.value
        return self._apply(old, direction, move.moments, box)

    def bias(self, old: Parameter, gradient: tf.Tensor) -> Parameter:
        move = adam(gradient, Adam(*old.moments), self.number, self.share)
        return self._apply(old, move.direction, move.moments, None)

    def gate(self, old: Parameter, gradient: tf.Tensor, box: Box | None) -> Parameter:
        move = adam(gradient, Adam(*old.moments), self.number, self.share)
        return self._apply(old, GATE_SPEED * move.direction, move.moments, box)

    def _apply(
        self,
        old: Parameter,
        direction: tf.Tensor,
        moments: Adam | Muon,
        box: Box | None,
    ) -> Parameter:
        value = old.value - self.rate * direction
        if box is not None:
            value = box.clip(TENSORFLOW, value)
        # The average spans about the last tenth of the steps, and a thousand at most.
        newest = self.share * tf.clip_by_value(9 / (self.number + 8), 1e-3, 1)
        return Parameter(value, old.average + newest * (value - old.average), moments)


@dataclass(frozen=True)
class Move:
    """An optimiser's direction, against which to step, and its new moments."""

    direction: tf.Tensor
    moments: Adam | Muon


def adam(gradient: tf.Tensor, old: Adam, step: tf.Tensor, share: tf.Tensor) -> Move:
    """Divide the momentum by the gradient's typical size."""
    mean = _running(old.mean, gradient, MOMENTUM, share)
    square = _running(old.square, gradient * gradient, SQUARE_MOMENTUM, share)
    unbias = tf.sqrt(1 - SQUARE_MOMENTUM**step) / (1 - MOMENTUM**step)
    return Move(unbias * mean * tf.math.rsqrt(square + 1e-16), Adam(mean, square))


def muon(
    gradient: tf.Tensor,
    old: Muon,
    n_members: int,
    n_inputs: tf.Tensor,
    share: tf.Tensor = 1.0,
) -> Move:
    """Orthogonalise each member's momentum, to about the length of Adam's direction."""
    mean = _running(old.mean, gradient, MOMENTUM, share)
    ahead = MOMENTUM * mean + (1 - MOMENTUM) * gradient
    ahead = tf.reshape(ahead, (n_members, -1, gradient.shape[-1]))
    length = 0.3 * tf.sqrt(tf.maximum(float(ahead.shape[1]), n_inputs))
    return Move(tf.reshape(_orthogonalise(ahead, length), gradient.shape), Muon(mean))


def _running(
    mean: tf.Tensor, latest: tf.Tensor, momentum: float, share: tf.Tensor
) -> tf.Tensor:
    """Update a running mean with a value that `share` has already made smaller."""
    kept = momentum**share
    return kept * mean + (1 - kept) / share * latest


def _orthogonalise(matrices: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Bring the larger singular values near `length`, by Newton-Schulz iteration.

    The iteration runs on the small Gram matrices, so a wide kernel is read only twice.
    """
    gram = tf.matmul(matrices, matrices, transpose_b=True)
    identity = np.eye(gram.shape[-1], dtype=np.float32)
    size = tf.reduce_sum(gram * identity, (1, 2), keepdims=True) + 1e-20
    gram /= size
    product = None
    for _ in range(3):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * (gram @ gram)
        product = factor if product is None else factor @ product
        gram = factor @ gram @ factor
    return (product * (length * tf.math.rsqrt(size))) @ matrices
