"""One step of AdamW and Muon, in TensorFlow operations.

The learning rate is constant after a short warm-up. In place of a decay schedule, a
model keeps the running average of its weights.
"""

from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from skimbal._mlp.monotonic import Bounds, Box
from skimbal._mlp.state import OptimizerState, Parameter, Weights
from skimbal._utils.tensorflow import TENSORFLOW, tf

Moments = tuple[tf.Tensor, ...]

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.99
WARM_UP_STEPS = 12
# Feature scales learn this much faster than the layers.
SCALE_RATE_FACTOR = 6.0


class Hyperparameters(NamedTuple):
    """Scalars that may change from one fit to the next with no new compilation."""

    gamma: tf.Tensor
    learning_rate: tf.Tensor
    weight_decay: tf.Tensor
    n_features: tf.Tensor  # without the padding


def update(
    state: OptimizerState,
    gradients: Weights,
    hyperparameters: Hyperparameters,
    bounds: Bounds,
    size: tf.Tensor,
) -> OptimizerState:
    """Take a step, or the share `size` of one. Only the kernels decay."""
    number = state.n_steps + size
    step = _Step(
        number,
        size,
        rate=size
        * hyperparameters.learning_rate
        * tf.minimum(number / WARM_UP_STEPS, 1),
        decay=hyperparameters.weight_decay,
        n_members=state.biases[0].value.shape[0],
    )
    n_inputs = [hyperparameters.n_features]
    n_inputs += [float(kernel.value.shape[-1]) for kernel in state.kernels[1:]]
    boxes, scale_boxes = bounds.kernels or repeat(None), bounds.scales or repeat(None)
    return OptimizerState(
        kernels=tuple(
            map(step.kernel, state.kernels, gradients.kernels, n_inputs, boxes)
        ),
        biases=tuple(map(step.bias, state.biases, gradients.biases)),
        scales=tuple(map(step.scale, state.scales, gradients.scales, scale_boxes)),
        n_steps=number,
    )


@dataclass(frozen=True)
class _Step:
    """How each sort of parameter moves in the step `number`, counted from one."""

    number: tf.Tensor
    size: tf.Tensor  # as a share of a whole step
    rate: tf.Tensor
    decay: tf.Tensor
    n_members: int

    def kernel(
        self, old: Parameter, gradient: tf.Tensor, n_inputs: tf.Tensor, box: Box | None
    ) -> Parameter:
        if len(old.moments) == 1:
            move = muon(gradient, old.moments, self.n_members, n_inputs, self.size)
        else:
            move = adam(gradient, old.moments, self.number, self.size)
        direction = move.direction + self.decay * old.value
        return self._apply(old, direction, move.moments, box)

    def bias(self, old: Parameter, gradient: tf.Tensor) -> Parameter:
        move = adam(gradient, old.moments, self.number, self.size)
        return self._apply(old, move.direction, move.moments, None)

    def scale(self, old: Parameter, gradient: tf.Tensor, box: Box | None) -> Parameter:
        move = adam(gradient, old.moments, self.number, self.size)
        return self._apply(old, SCALE_RATE_FACTOR * move.direction, move.moments, box)

    def _apply(
        self,
        old: Parameter,
        direction: tf.Tensor,
        moments: Moments,
        box: Box | None,
    ) -> Parameter:
        value = old.value - self.rate * direction
        if box is not None:
            value = box.clip(TENSORFLOW, value)
        # The average spans about the last tenth of the steps, and a thousand at most.
        newest = self.size * tf.clip_by_value(9 / (self.number + 8), 1e-3, 1)
        return Parameter(value, old.average + newest * (value - old.average), moments)


@dataclass(frozen=True)
class Update:
    """An optimiser's direction, against which to step, and its new moments."""

    direction: tf.Tensor
    moments: Moments


def adam(gradient: tf.Tensor, old: Moments, step: tf.Tensor, size: tf.Tensor) -> Update:
    """Divide the momentum by the gradient's typical size."""
    mean = _running(old[0], gradient, MOMENTUM, size)
    square = _running(old[1], gradient * gradient, SQUARE_MOMENTUM, size)
    unbias = tf.sqrt(1 - SQUARE_MOMENTUM**step) / (1 - MOMENTUM**step)
    return Update(unbias * mean * tf.math.rsqrt(square + 1e-16), (mean, square))


def muon(
    gradient: tf.Tensor,
    old: Moments,
    n_members: int,
    n_inputs: tf.Tensor,
    size: tf.Tensor = 1.0,
) -> Update:
    """Orthogonalise each member's momentum, to about the length of Adam's direction."""
    mean = _running(old[0], gradient, MOMENTUM, size)
    ahead = MOMENTUM * mean + (1 - MOMENTUM) * gradient
    ahead = tf.reshape(ahead, (n_members, -1, gradient.shape[-1]))
    length = 0.3 * tf.sqrt(tf.maximum(float(ahead.shape[1]), n_inputs))
    return Update(tf.reshape(_orthogonalise(ahead, length), gradient.shape), (mean,))


def _running(
    mean: tf.Tensor, latest: tf.Tensor, momentum: float, size: tf.Tensor
) -> tf.Tensor:
    """Update a running mean with a value that `size` has already made smaller."""
    kept = momentum**size
    return kept * mean + (1 - kept) / size * latest


def _orthogonalise(matrices: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Bring the larger singular values near `length`, by Newton-Schulz iteration.

    The iteration runs on the small Gram matrices, so a wide kernel is read only twice.
    """
    gram = tf.matmul(matrices, matrices, transpose_b=True)
    identity = np.eye(gram.shape[-1], dtype=np.float32)
    norm = tf.reduce_sum(gram * identity, (1, 2), keepdims=True) + 1e-20
    gram /= norm
    product = None
    for _ in range(3):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * (gram @ gram)
        product = factor if product is None else factor @ product
        gram = factor @ gram @ factor
    return (product * (length * tf.math.rsqrt(norm))) @ matrices
