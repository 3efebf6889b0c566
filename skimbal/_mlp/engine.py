"""The training engine: many optimiser steps of all members in one XLA call.

A compiled function depends on the architecture, the batch size and the padded width
alone. The number of steps, gamma, weights, rates and random draws are its arguments.
"""

from functools import lru_cache, partial
from threading import Lock
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skimbal._mlp import optimizer
from skimbal._mlp.losses import focal_loss, one_hot
from skimbal._mlp.network import Layers, forward
from skimbal._mlp.optimizer import State
from skimbal._mlp.recipe import Recipe
from skimbal._tensorflow import tf

TENSORFLOW = SimpleNamespace(
    cast=tf.cast,
    exp=tf.exp,
    logsumexp=tf.reduce_logsumexp,
    relu=tf.nn.relu,
    reshape=tf.reshape,
    softplus=tf.nn.softplus,
    sum=tf.reduce_sum,
)

CALL_VALUES = 2**21
MAX_BLOCK_STEPS = 512
# Dropout masks are drawn once, for this many rows, and each step takes a batch of them.
# Drawing new ones would cost more than the rest of a small network's step.
MASK_ROWS = 2048

_compiling = Lock()


class Block(NamedTuple):
    """The input of each step, along the first axis."""

    X: Any
    codes: Any
    weights: Any
    mask_choices: Any


class Engine:
    """Trains on `n_rows` in all, from `layers` or an earlier engine's `export`."""

    def __init__(
        self,
        recipe: Recipe,
        layers: Layers,
        n_rows: int,
        rng: np.random.Generator,
        saved: tuple[State, int] | None = None,
    ) -> None:
        self._n_features, self._rng = layers[0][0].shape[1], rng
        state, step = saved or (
            optimizer.initial_state(layers, _padded(self._n_features), recipe.encoded),
            0,
        )
        width, size = state[0][0].shape[1], recipe.batch_size
        self._state, self._step = tf.nest.map_structure(tf.constant, state), step

        n_steps = min(max(CALL_VALUES // (size * width), 1), MAX_BLOCK_STEPS)
        self.block_rows = n_steps * size
        self._block = Block(
            np.zeros((n_steps, size, width), np.float32),
            np.zeros((n_steps, size), np.int32),
            np.zeros((n_steps, size, recipe.n_estimators), np.float32),
            np.zeros(n_steps, np.int32),
        )
        decay = recipe.decay(step + n_rows / size)
        options = [recipe.gamma, recipe.learning_rate, decay, self._n_features]
        self._constants = tf.constant(options, "float32"), _draw_masks(recipe, rng)

        arguments = self._state, *self._constants, self._block, np.zeros(2, np.int32)
        specs = tf.nest.map_structure(
            lambda a: tf.TensorSpec(a.shape, a.dtype), arguments
        )
        with _compiling:
            self._run = _compile(specs)

    def train(self, X: Any, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Train on up to `block_rows` rows, each with a weight for each member.

        Returns the first member's logits as it met the rows, as (outputs, rows).
        """
        n_rows = len(codes)
        capacity, size = self._block.codes.shape
        n_steps = -(-n_rows // size)
        features, labels, factors = (
            a.reshape(self.block_rows, -1) for a in self._block[:3]
        )
        if sparse.issparse(X):
            X = sparse.csr_array((X.data, X.indices, X.indptr), features[:n_rows].shape)
            X.toarray(out=features[:n_rows])
        else:
            features[:n_rows, : self._n_features] = X
        labels[:n_rows, 0] = codes
        factors[:n_rows], factors[n_rows:] = weights, 0
        self._block.mask_choices[:] = self._rng.integers(_n_masks(size), size=capacity)

        block = Block(*map(tf.constant, self._block))
        steps = tf.constant([self._step, n_steps])
        self._state, logits = self._run(self._state, *self._constants, block, steps)
        self._step += n_steps
        return logits.numpy().swapaxes(0, 1).reshape(-1, self.block_rows)[:, :n_rows]

    def layers(self) -> Layers:
        """Return the averaged weights, as the layers of plain networks."""
        averages = [slots[1].numpy() for slots in self._state]
        (kernel, bias), *rest = optimizer.gated_layers(np, averages)
        # In this order, a product with sparse rows does not copy the kernel.
        return [(np.asfortranarray(kernel[:, : self._n_features]), bias), *rest]

    def export(self) -> tuple[State, int]:
        """Return all that training needs to go on, as NumPy arrays."""
        return tf.nest.map_structure(lambda a: a.numpy(), self._state), self._step


def _padded(n_features: int) -> int:
    """Round up to a power of two or, for wide input, to a few steps between two."""
    power = max(16, 1 << (n_features - 1).bit_length())
    unit = min(power, max(256, power // 8))
    return -(-n_features // unit) * unit


def _n_masks(batch_size: int) -> int:
    return MASK_ROWS // batch_size + 1


def _draw_masks(recipe: Recipe, rng: np.random.Generator) -> tuple[Any, ...]:
    """Return each hidden layer's dropout factors, which are empty if it has none."""
    masks, n_masks = [], _n_masks(recipe.batch_size)
    for n_units, rate in zip(recipe.hidden_layer_sizes, recipe.dropout, strict=True):
        shape = n_masks if rate else 0, recipe.n_estimators, n_units, recipe.batch_size
        kept = rng.random(shape, np.float32) >= rate
        masks.append(tf.constant(kept / np.float32(1 - rate)))
    return tuple(masks)


@lru_cache(maxsize=32)
def _compile(specs: tuple[Any, ...]) -> Any:
    # TensorFlow caches by function, so a new partial lets an evicted entry be freed.
    function = tf.function(partial(_train_block), jit_compile=True, autograph=False)
    return function.get_concrete_function(*specs)


def _train_block(
    state: State, options: Any, masks: tuple[Any, ...], block: Block, steps: Any
) -> tuple[State, Any]:
    gamma, *rates = tf.unstack(options)
    steps_before, n_steps = tf.unstack(steps)
    n_outputs = state[2 * len(masks) + 1][0].shape[1]

    def one_step(i: Any, state: State, seen: Any) -> tuple[Any, State, Any]:
        X, codes, weights, choice = (tf.gather(array, i) for array in block)

        def drop(layer: int, h: Any) -> Any:
            return (
                h if not masks[layer].shape[0] else h * tf.gather(masks[layer], choice)
            )

        values = [slots[0] for slots in state]
        targets = one_hot(TENSORFLOW, codes, n_outputs)
        with tf.GradientTape() as tape:
            tape.watch(values)
            layers = optimizer.gated_layers(TENSORFLOW, values)
            logits = forward(TENSORFLOW, layers, layers[0][0] @ tf.transpose(X), drop)
            losses = focal_loss(TENSORFLOW, logits, targets, gamma, axis=1)
            loss = tf.reduce_sum(losses * tf.transpose(weights)) / X.shape[0]
        step = tf.cast(steps_before + i + 1, tf.float32)
        state = optimizer.update(state, tape.gradient(loss, values), step, *rates)
        return i + 1, state, seen.write(i, logits[0])

    size, batch_size = block.codes.shape
    seen = tf.TensorArray("float32", size, element_shape=(n_outputs, batch_size))
    _, state, seen = tf.while_loop(
        lambda i, *_: i < n_steps, one_step, (0, state, seen)
    )
    return state, seen.stack()
