"""The training engine: many optimiser steps of all members in one XLA call.

A compiled function depends on the architecture, the batch size and the padded width
alone. The number of steps, gamma, weights, rates and random draws are its arguments.
"""

import math
from functools import lru_cache, partial
from threading import Lock

import numpy as np
from scipy import sparse

from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.train.compiled import Arguments, Batches, Progress, take_steps
from skimbal._mlp.train.monotone import Bounds
from skimbal._mlp.train.optimizer import Settings
from skimbal._mlp.train.recipe import Recipe
from skimbal._mlp.train.state import PLAIN_SETUP, Arrays, OptimizerState, Setup
from skimbal._mlp.train.wide_kernel import WideKernel
from skimbal._utils.arrays import Matrix
from skimbal._utils.namespace import NUMPY
from skimbal._utils.tensorflow import tf

CALL_VALUES = 2**21
MAX_CALL_STEPS = 512
# A compilation takes as long as a thousand steps, so narrow encodings share one.
MIN_ENCODED_WIDTH, OWN_WIDTH_UNIT = 128, 16
# Dropout masks are drawn once, for this many rows, and each step takes a batch of them.
# Drawing new ones would cost more than the rest of a small network's step.
MASK_ROWS = 2048

_compiling = Lock()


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
        self._rng, self._rows_per_step = rng, setup.rows_per_step
        self._n_features = ensemble.first_kernel.shape[1] - setup.n_wide_features
        self._n_own = setup.n_own_features
        narrow, wide = np.split(ensemble.first_kernel, [self._n_features], axis=1)
        self._wide = None
        if setup.n_wide_features:
            self._wide = WideKernel(wide, recipe.n_members, recipe.learning_rate)
        if state is None:
            width = _padded(
                max(self._n_features, 1 if recipe.raw else MIN_ENCODED_WIDTH)
            )
            own = ensemble.with_first_kernel(narrow)
            state = OptimizerState.start(own, width, recipe.raw, setup)

        self._buffers = _buffers(recipe, state, setup)
        self.rows_per_call, size = self._buffers.codes.size, recipe.batch_size
        decay = recipe.decay(float(state.n_steps) + n_rows / size)
        scalars = recipe.gamma, recipe.learning_rate, decay, self._n_features
        self._settings = Settings(*(tf.constant(x, tf.float32) for x in scalars))
        self._masks = _draw_masks(recipe, rng)
        self._state = tf.nest.map_structure(tf.constant, state)
        signs = None if setup.signs is None else setup.signs[: self._n_features]
        bounds = Bounds.of(signs, ensemble, state.width)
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
        n_rows, n_narrow = len(codes), self._n_features
        if self._wide is None:
            progress = self._call(features, codes, weights)
        else:
            wide = sparse.csr_array(features[:, n_narrow:])
            self._buffers.wide_product[:, :n_rows] = self._wide.product(wide)
            progress = self._call(features[:, :n_narrow], codes, weights)
            gradient = progress.wide_gradient.numpy()[:, :n_rows]
            number, share = float(self._state.n_steps), float(self._buffers.shares[0])
            self._wide.step(wide, gradient, number, share)
        logits = progress.logits.numpy().swapaxes(0, 1)
        return logits.reshape(-1, self.rows_per_call)[:, :n_rows]

    def set_own_features(self, member: int, features: np.ndarray) -> None:
        """Give a member's, of shape (rows, features), for the next call of `train`."""
        by_row = self._buffers.own_features[member].reshape(self.rows_per_call, -1)
        by_row[: len(features), : self._n_own] = features

    def ensemble(self) -> Ensemble:
        """Return the members as their running averages have them."""
        averages = tf.nest.map_structure(np.array, Arrays.averages(self._state))
        members = averages.ensemble(NUMPY)
        parts = [members.first_kernel[:, : self._n_features].T]
        if self._wide is not None:
            parts.append(self._wide.weights)
        # In this order, a product with sparse rows does not copy the kernel.
        return members.with_first_kernel(np.asfortranarray(np.concatenate(parts).T))

    def state(self) -> OptimizerState:
        """Return all that training needs to go on, as NumPy arrays."""
        return tf.nest.map_structure(np.array, self._state)

    def _call(
        self, features: Matrix, codes: np.ndarray, weights: np.ndarray
    ) -> Progress:
        self._fill_buffers(features, codes, weights)
        progress = self._run(self._arguments(Batches(*map(tf.constant, self._buffers))))
        self._state = progress.state
        return progress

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


def _buffers(recipe: Recipe, state: OptimizerState, setup: Setup) -> Batches:
    """Make room for as many steps as keep a call short."""
    size, n_members = recipe.batch_size, recipe.n_members
    n_own = 0 if recipe.raw else max(setup.n_own_features, 1)
    own_width = OWN_WIDTH_UNIT * math.ceil(n_own / OWN_WIDTH_UNIT)
    row_size = state.width + n_members * own_width
    capacity = min(max(CALL_VALUES // (size * row_size), 1), MAX_CALL_STEPS)
    n_wide_units = 0
    if setup.n_wide_features:
        capacity, n_wide_units = 1, len(state.kernels[0].value)
    return Batches(
        features=np.zeros((capacity, size, state.width), np.float32),
        own_features=np.zeros((n_members, capacity, size, own_width), np.float32),
        wide_product=np.zeros((n_wide_units, size), np.float32),
        codes=np.zeros((capacity, size), np.int32),
        weights=np.zeros((capacity, size, n_members), np.float32),
        mask_choices=np.zeros(capacity, np.int32),
        shares=np.zeros(capacity, np.float32),
        n_steps=np.array(0, np.int32),
    )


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
    function = tf.function(partial(take_steps), jit_compile=True, autograph=False)
    return function.get_concrete_function(specs)
