"""The training engine: many optimiser steps of all members in one XLA call.

A compiled function depends on the architecture, the batch size and the padded width
alone. The number of steps, gamma, weights, rates and random draws are its arguments.
"""

import math
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skimbal._core.arrays import Matrix
from skimbal._core.backend import TENSORFLOW, tf
from skimbal._core.namespace import NUMPY, Array
from skimbal._mlp.ensemble import Ensemble, Layer
from skimbal._mlp.losses import focal_loss, one_hot
from skimbal._mlp.train import optimizer
from skimbal._mlp.train.monotone import Bounds
from skimbal._mlp.train.optimizer import Settings
from skimbal._mlp.train.recipe import Recipe
from skimbal._mlp.train.state import PLAIN_SETUP, Arrays, OptimizerState, Setup

CALL_VALUES = 2**21
MAX_CALL_STEPS = 512
# Dropout masks are drawn once, for this many rows, and each step takes a batch of them.
# Drawing new ones would cost more than the rest of a small network's step.
MASK_ROWS = 2048

_compiling = Lock()


class Batches(NamedTuple):
    """The input of one call, with room for the most steps that a call can take."""

    features: Array  # (steps, batch size, padded width)
    own_features: Array  # (members, steps, batch size, padded number of them)
    codes: Array  # (steps, batch size)
    weights: Array  # (steps, batch size, members)
    mask_choices: Array  # (steps,)
    shares: Array  # (steps,) how much of a whole step each is
    n_steps: Array  # those to take


class Arguments(NamedTuple):
    """What the compiled function takes."""

    state: OptimizerState
    settings: Settings
    bounds: Bounds
    masks: tuple[Array, ...]  # for each hidden layer: (choices, members, units, rows)
    batches: Batches


class Engine:
    """Trains an ensemble on `n_rows` in all, going on from any saved `state`."""

    def __init__(
        self,
        recipe: Recipe,
        ensemble: Ensemble,
        n_rows: int,
        rng: np.random.Generator,
        state: OptimizerState | None = None,
        setup: Setup = PLAIN_SETUP,
    ) -> None:
        self._n_features, self._rng = ensemble.first_kernel.shape[1], rng
        self._rows_per_step = setup.rows_per_step
        if state is None:
            width = _padded(self._n_features)
            state = OptimizerState.start(ensemble, width, recipe.raw, setup)
        width, size = state.kernels[0].value.shape[1], recipe.batch_size

        self._n_own = setup.n_own_features
        own_width = 16 * math.ceil(self._n_own / 16)
        row_size = width + recipe.n_members * own_width
        capacity = min(max(CALL_VALUES // (size * row_size), 1), MAX_CALL_STEPS)
        self.rows_per_call = capacity * size
        self._buffers = Batches(
            features=np.zeros((capacity, size, width), np.float32),
            own_features=np.zeros(
                (recipe.n_members, capacity, size, own_width), np.float32
            ),
            codes=np.zeros((capacity, size), np.int32),
            weights=np.zeros((capacity, size, recipe.n_members), np.float32),
            mask_choices=np.zeros(capacity, np.int32),
            shares=np.zeros(capacity, np.float32),
            n_steps=np.array(0, np.int32),
        )
        decay = recipe.decay(float(state.n_steps) + n_rows / size)
        scalars = recipe.gamma, recipe.learning_rate, decay, self._n_features
        self._settings = Settings(*(tf.constant(x, tf.float32) for x in scalars))
        self._masks = _draw_masks(recipe, rng)
        self._state = tf.nest.map_structure(tf.constant, state)
        bounds = Bounds.of(setup.signs, ensemble, width)
        self._bounds = tf.nest.map_structure(tf.constant, bounds)

        specs = tf.nest.map_structure(
            lambda a: tf.TensorSpec(a.shape, a.dtype), self._arguments(self._buffers)
        )
        with _compiling:
            self._run = _compile(specs)

    def train(
        self, features: Matrix, codes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Train on up to `rows_per_call` rows, each with a weight for each member.

        Returns the first member's logits as it met the rows, as (outputs, rows).
        """
        self._fill_buffers(features, codes, weights)
        batches = Batches(*map(tf.constant, self._buffers))
        self._state, logits = self._run(self._arguments(batches))
        by_output = logits.numpy().swapaxes(0, 1).reshape(-1, self.rows_per_call)
        return by_output[:, : len(codes)]

    def set_own_features(self, features: np.ndarray) -> None:
        """Give them as (members, rows, features), for the next call of `train`."""
        buffer = self._buffers.own_features
        by_row = buffer.reshape(len(buffer), self.rows_per_call, -1)
        by_row[:, : features.shape[1], : self._n_own] = features

    def ensemble(self) -> Ensemble:
        """Return the members as their running averages have them."""
        averages = tf.nest.map_structure(np.array, Arrays.averages(self._state))
        first, *rest = averages.ensemble(NUMPY).layers
        # In this order, a product with sparse rows does not copy the kernel.
        unpadded = np.asfortranarray(first.kernel[:, : self._n_features])
        return Ensemble((Layer(unpadded, first.bias), *rest))

    def state(self) -> OptimizerState:
        """Return all that training needs to go on, as NumPy arrays."""
        return tf.nest.map_structure(np.array, self._state)

    def _arguments(self, batches: Batches) -> Arguments:
        return Arguments(
            self._state, self._settings, self._bounds, self._masks, batches
        )

    def _fill_buffers(
        self, features: Matrix, codes: np.ndarray, weights: np.ndarray
    ) -> None:
        buffers, n_rows = self._buffers, len(codes)
        capacity, size = buffers.codes.shape
        padded = buffers.features.reshape(self.rows_per_call, -1)[:n_rows]
        if isinstance(features, np.ndarray):
            padded[:, : self._n_features] = features
        else:
            parts = features.data, features.indices, features.indptr
            sparse.csr_array(parts, padded.shape).toarray(out=padded)
        padded[:, : self._n_own] = 0
        buffers.codes.reshape(-1)[:n_rows] = codes
        # The rows that fill up the last batch have no weight.
        row_weights = buffers.weights.reshape(self.rows_per_call, -1)
        row_weights[:n_rows], row_weights[n_rows:] = weights, 0
        buffers.mask_choices[:] = self._rng.integers(_n_masks(size), size=capacity)
        rows_left = n_rows - size * np.arange(capacity)
        buffers.shares[:] = (rows_left.clip(0, size) / self._rows_per_step).clip(max=1)
        buffers.n_steps[...] = math.ceil(n_rows / size)


def _padded(n_features: int) -> int:
    """Round up to a power of two or, for wide input, to a few steps between two."""
    power = max(16, 2 ** math.ceil(math.log2(n_features)))
    unit = min(power, max(256, power // 8))
    return math.ceil(n_features / unit) * unit


def _n_masks(batch_size: int) -> int:
    return MASK_ROWS // batch_size + 1


def _draw_masks(recipe: Recipe, rng: np.random.Generator) -> tuple[tf.Tensor, ...]:
    """Return each hidden layer's dropout factors, which are empty if it has none."""
    masks, n_masks = [], _n_masks(recipe.batch_size)
    for n_units, rate in zip(recipe.hidden_layer_sizes, recipe.dropout, strict=True):
        shape = n_masks if rate else 0, recipe.n_members, n_units, recipe.batch_size
        kept = rng.random(shape, np.float32) >= rate
        masks.append(tf.constant(kept / np.float32(1 - rate)))
    return tuple(masks)


@lru_cache(maxsize=32)
def _compile(specs: Arguments) -> tf.types.experimental.ConcreteFunction:
    # TensorFlow caches by function, so a new partial lets an evicted entry be freed.
    function = tf.function(partial(_take_steps), jit_compile=True, autograph=False)
    return function.get_concrete_function(specs)


def _first_product(ensemble: Ensemble, shared: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
    """Multiply the first kernel by the shared features, and by each member's own."""
    kernel = ensemble.first_kernel
    product = kernel @ tf.transpose(shared)
    n_members, _, n_own = own.shape
    if not n_own:
        return product
    by_member = tf.reshape(kernel[:, :n_own], (n_members, -1, n_own))
    return product + tf.reshape(
        tf.matmul(by_member, own, transpose_b=True), product.shape
    )


def _take_steps(arguments: Arguments) -> tuple[OptimizerState, tf.Tensor]:
    """Return the new state, and the first member's logits in each step."""
    state, settings, bounds, masks, batches = arguments
    capacity, batch_size = batches.codes.shape
    n_outputs = state.biases[-1].value.shape[1]

    def take_step(
        i: tf.Tensor, state: OptimizerState, seen: tf.TensorArray
    ) -> tuple[tf.Tensor, OptimizerState, tf.TensorArray]:
        def dropout(layer: int, activations: Array) -> Array:
            if not masks[layer].shape[0]:
                return activations
            choice = tf.gather(batches.mask_choices, i)
            return activations * tf.gather(masks[layer], choice)

        features, weights = (
            tf.gather(batches.features, i),
            tf.gather(batches.weights, i),
        )
        own_features = tf.gather(batches.own_features, i, axis=1)
        targets = one_hot(TENSORFLOW, tf.gather(batches.codes, i), n_outputs)
        values, share = Arrays.values(state), tf.gather(batches.shares, i)
        with tf.GradientTape() as tape:
            tape.watch(values)
            ensemble = values.ensemble(TENSORFLOW)
            product = _first_product(ensemble, features, own_features)
            logits = ensemble.logits_from_product(TENSORFLOW, product, dropout)
            losses = focal_loss(TENSORFLOW, logits, targets, settings.gamma, axis=1)
            loss = tf.reduce_sum(losses * tf.transpose(weights)) / batch_size
        gradients = tape.gradient(loss, values)
        state = optimizer.update(state, gradients, settings, bounds, share)
        return i + 1, state, seen.write(i, logits[0])

    seen = tf.TensorArray("float32", capacity, element_shape=(n_outputs, batch_size))
    _, state, seen = tf.while_loop(
        lambda i, *_: i < batches.n_steps, take_step, (0, state, seen)
    )
    return state, seen.stack()
