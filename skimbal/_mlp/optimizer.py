"""One step of AdamW and Muon, in TensorFlow operations.

The learning rate is constant after a short warm-up. In place of a decay schedule, a
model keeps the running average of its weights.

XLA takes about as long to compile the update of a small array as that of a large one.
So all but the hidden kernels are updated as one flat vector, and each step's scalars
are worked out beforehand, in NumPy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np

from skimbal._mlp.monotonic import Bounds, Box
from skimbal._mlp.state import OptimizerState, Parameter, Weights
from skimbal._utils.namespace import NUMPY, Array, Namespace
from skimbal._utils.tensorflow import TENSORFLOW, tf

Moments = tuple[tf.Tensor, ...]
Shape = tuple[int, ...]

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.99
WARM_UP_STEPS = 12
# Feature scales learn this much faster than the layers.
SCALE_RATE_FACTOR = 6.0


class Step(NamedTuple):
    """The scalars of one step, or a vector of each for several steps."""

    rate: Array
    decay: Array
    n_features: Array  # without the padding
    # What each running mean keeps of itself, and takes of the latest value.
    mean_kept: Array
    mean_gain: Array
    square_kept: Array
    square_gain: Array
    average_gain: Array
    bias_correction: Array  # Adam's

    @classmethod
    def plan(
        cls,
        n_taken: float,
        sizes: np.ndarray,
        learning_rate: float,
        decay: float,
        n_features: int,
    ) -> Self:
        """Plan the steps after `n_taken`, each of which is a share of a whole one.

        Such a share has already made the gradient smaller, which the gains undo.
        """
        numbers = n_taken + sizes.cumsum()
        return cls(
            rate=sizes * learning_rate * np.minimum(numbers / WARM_UP_STEPS, 1),
            decay=np.full(len(sizes), decay),
            n_features=np.full(len(sizes), n_features),
            mean_kept=MOMENTUM**sizes,
            mean_gain=(1 - MOMENTUM**sizes) / sizes,
            square_kept=SQUARE_MOMENTUM**sizes,
            square_gain=(1 - SQUARE_MOMENTUM**sizes) / sizes,
            # The average spans about the last tenth of the steps, and 1,000 at most.
            average_gain=sizes * np.clip(9 / (numbers + 8), 1e-3, 1),
            bias_correction=np.sqrt(1 - SQUARE_MOMENTUM**numbers)
            / (1 - MOMENTUM**numbers),
        )


class Parameters(NamedTuple):
    """The hidden kernels, and one vector of all the other trained arrays."""

    hidden: tuple[Parameter, ...]
    flat: Parameter


@dataclass(frozen=True)
class Layout:
    """The shapes in the flat vector: the last kernel, the biases and any scales."""

    last_kernel: Shape
    biases: tuple[Shape, ...]
    scales: tuple[Shape, ...]

    @classmethod
    def from_state(cls, state: OptimizerState) -> Self:
        kernels, biases, scales = (tuple(a.shape for a in p) for p in state.values())
        return cls(kernels[-1], biases, scales)

    def pack(self, state: OptimizerState) -> Parameters:
        """Join a state's small arrays."""
        small = state.kernels[-1], *state.biases, *state.scales
        fields = zip(*((p.value, p.average, *p.moments) for p in small), strict=True)
        value, average, *moments = (np.concatenate(own, None) for own in fields)
        return Parameters(state.kernels[:-1], Parameter(value, average, tuple(moments)))

    def unpack(self, parameters: Parameters, n_steps: float) -> OptimizerState:
        """Undo `pack`."""
        flat, n_biases = parameters.flat, len(self.biases)
        fields = (
            self._split(NUMPY, a) for a in (flat.value, flat.average, *flat.moments)
        )
        last, *rest = (
            Parameter(value, average, tuple(moments))
            for value, average, *moments in zip(*fields, strict=True)
        )
        return OptimizerState(
            kernels=(*parameters.hidden, last),
            biases=tuple(rest[:n_biases]),
            scales=tuple(rest[n_biases:]),
            n_steps=np.array(n_steps, np.float32),
        )

    def weights(self, xp: Namespace, hidden: Sequence[Array], flat: Array) -> Weights:
        """Arrange one array for each hidden kernel, and a flat one, by layer."""
        last, *rest = self._split(xp, flat)
        n_biases = len(self.biases)
        return Weights([*hidden, last], rest[:n_biases], rest[n_biases:])

    def by_entry(self, last_kernel: float, biases: float, scales: float) -> np.ndarray:
        """Return a flat vector with one value for each sort of array."""
        values = last_kernel, *[biases] * len(self.biases), *[scales] * len(self.scales)
        return np.repeat(np.array(values, np.float32), self._sizes)

    def box(self, bounds: Bounds) -> Box:
        """Return the bounds of the flat vector, in which the biases are free."""
        boxes = (
            bounds.kernels[-1],
            *[Box(-np.inf, np.inf)] * len(self.biases),
            *bounds.scales,
        )
        pairs = list(zip(boxes, self._shapes, strict=False))
        low, high = (
            tf.concat(
                [tf.reshape(tf.broadcast_to(b[end], s), [-1]) for b, s in pairs], 0
            )
            for end in (0, 1)
        )
        return Box(low, high)

    def _split(self, xp: Namespace, flat: Array) -> list[Array]:
        ends = np.cumsum(self._sizes).tolist()
        triples = zip(ends, self._sizes, self._shapes, strict=True)
        return [xp.reshape(flat[end - n : end], shape) for end, n, shape in triples]

    @property
    def _shapes(self) -> tuple[Shape, ...]:
        return self.last_kernel, *self.biases, *self.scales

    @property
    def _sizes(self) -> list[int]:
        return list(map(math.prod, self._shapes))


def update(
    old: Parameters, gradients: Weights, step: Step, bounds: Bounds, layout: Layout
) -> Parameters:
    """Take a step. Only the kernels decay."""
    n_members, hidden = layout.last_kernel[0], []
    triples = zip(
        old.hidden, gradients.kernels, bounds.kernels or repeat(None), strict=False
    )
    for index, (kernel, gradient, box) in enumerate(triples):
        if len(kernel.moments) == 1:
            n_inputs = float(gradient.shape[-1]) if index else step.n_features
            move = muon(gradient, kernel.moments, step, n_members, n_inputs)
        else:
            move = adam(gradient, kernel.moments, step)
        direction = move.direction + step.decay * kernel.value
        hidden.append(_apply(kernel, direction, move.moments, step, box))

    small = gradients.kernels[-1], *gradients.biases, *gradients.scales
    gradient = tf.concat([tf.reshape(own, [-1]) for own in small], 0)
    move = adam(gradient, old.flat.moments, step)
    direction = layout.by_entry(1, 1, SCALE_RATE_FACTOR) * move.direction
    direction += layout.by_entry(1, 0, 0) * step.decay * old.flat.value
    box = layout.box(bounds) if bounds.kernels else None
    return Parameters(
        tuple(hidden), _apply(old.flat, direction, move.moments, step, box)
    )


def _apply(
    old: Parameter, direction: tf.Tensor, moments: Moments, step: Step, box: Box | None
) -> Parameter:
    value = old.value - step.rate * direction
    if box is not None:
        value = box.clip(TENSORFLOW, value)
    average = old.average + step.average_gain * (value - old.average)
    return Parameter(value, average, moments)


@dataclass(frozen=True)
class Update:
    """An optimiser's direction, against which to step, and its new moments."""

    direction: tf.Tensor
    moments: Moments


def adam(gradient: tf.Tensor, old: Moments, step: Step) -> Update:
    """Divide the momentum by the gradient's typical size."""
    mean = step.mean_kept * old[0] + step.mean_gain * gradient
    square = step.square_kept * old[1] + step.square_gain * gradient * gradient
    direction = step.bias_correction * mean * tf.math.rsqrt(square + 1e-16)
    return Update(direction, (mean, square))


def muon(
    gradient: tf.Tensor, old: Moments, step: Step, n_members: int, n_inputs: tf.Tensor
) -> Update:
    """Orthogonalise each member's momentum, to about the length of Adam's direction."""
    mean = step.mean_kept * old[0] + step.mean_gain * gradient
    ahead = MOMENTUM * mean + (1 - MOMENTUM) * gradient
    ahead = tf.reshape(ahead, (n_members, -1, gradient.shape[-1]))
    length = 0.3 * tf.sqrt(tf.maximum(float(ahead.shape[1]), n_inputs))
    return Update(tf.reshape(_orthogonalise(ahead, length), gradient.shape), (mean,))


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
