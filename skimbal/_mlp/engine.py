"""The training engine: many optimiser steps of all the members in one XLA call.

A compiled function depends on the architecture, the batch size and the padded width
alone. The number of steps, gamma, weights, rates and random draws are its arguments, so
the folds and candidates of a search share one compilation.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skimbal._encoding.encoded_data import MemberEncodings
from skimbal._mlp.config import Config
from skimbal._mlp.losses import focal_loss, one_hot
from skimbal._mlp.model import Ensemble
from skimbal._mlp.monotonic import Bounds, feature_signs
from skimbal._mlp.optimizer import Layout, Parameters, Step, update
from skimbal._mlp.sparse_kernel import SparseKernel, n_sparse_features
from skimbal._mlp.state import OptimizerState, TrainingState
from skimbal._utils.arrays import Matrix
from skimbal._utils.namespace import NUMPY, Array
from skimbal._utils.tensorflow import (
    TENSORFLOW,
    aligned_empty,
    tf,
    to_tensor,
    view_as_tensor,
)

# A call is kept short, so that its buffers stay small and Ctrl-C is heard.
MAX_CALL_VALUES, MAX_CALL_STEPS = 2**21, 512
MEMBER_WIDTH_UNIT = 16
# Dropout masks are drawn once, for this many rows, and each step takes a batch of them.
# Drawing new ones would cost more than the rest of a small network's step.
MASK_ROWS = 2048

_compiling = Lock()


class Batches(NamedTuple):
    """The input of one call, with room for the most steps that a call can take."""

    features: Array  # (steps, batch size, padded width)
    # (members, steps, batch size, padded number) in place of the leading features
    member_features: Array
    # (units, batch size) from any sparse kernel, with which a call is one step
    sparse_product: Array
    codes: Array  # (steps, batch size)
    weights: Array  # (steps, batch size, members)
    mask_choices: Array  # (steps,)
    scalars: Array  # (steps, fields of a `Step`)
    n_steps: Array  # those to take


class Arguments(NamedTuple):
    """What the compiled function takes beside the batches."""

    parameters: Parameters
    gamma: Array
    bounds: Bounds
    masks: tuple[Array, ...]  # for each hidden layer: (choices, members, units, rows)


class Results(NamedTuple):
    """What it carries from step to step, and returns."""

    parameters: Parameters
    logits: tf.Tensor  # (steps, outputs, batch size) the first member's
    sparse_gradient: tf.Tensor  # that in `sparse_product`


class Engine:
    """Trains a model's members on `n_rows` in all, from an optimiser's state.

    A batch of under `rows_per_step` rows takes that share of a step.
    """

    def __init__(
        self,
        config: Config,
        state: TrainingState,
        optimizer: OptimizerState,
        n_rows: int,
        rng: np.random.Generator,
        member_encodings: MemberEncodings | None = None,
        rows_per_step: float = 1,
    ) -> None:
        encoder, kernel = state.model.encoder, state.model.ensemble.first_kernel
        self._config, self._rng, self._rows_per_step = config, rng, rows_per_step
        self._member_encodings = member_encodings
        self._n_own = 0 if member_encodings is None else member_encodings.encoder.width

        signs = feature_signs(encoder, config.monotonic_cst)
        self._n_dense, self._sparse_kernel = encoder.width, None
        if optimizer.width < encoder.width:
            self._n_dense -= n_sparse_features(encoder, signs)
            self._sparse_kernel = SparseKernel(
                kernel[:, self._n_dense :], config.n_members, config.learning_rate
            )
        self._buffers = self._allocate(optimizer, n_rows)
        self.rows_per_call = self._buffers.codes.size

        self._n_steps = float(optimizer.n_steps)
        self._layout = Layout.from_state(optimizer)
        self._decay = config.decay(self._n_steps + n_rows / config.batch_size)
        arrays = (
            self._layout.pack(optimizer),
            np.array(config.gamma, np.float32),
            Bounds.from_signs(signs, config.hidden_layer_sizes, optimizer.width),
        )
        masks = _masks(
            config.hidden_layer_sizes,
            config.dropout,
            config.n_members,
            config.batch_size,
        )
        parameters, gamma, bounds = tf.nest.map_structure(to_tensor, arrays)
        self._arguments = Arguments(parameters, gamma, bounds, masks)
        self._device = _device()
        signature = tf.nest.map_structure(
            _ArraySpec.from_array, (self._arguments, self._buffers)
        )
        with _compiling:
            self._take_steps = _compile(self._layout, *signature)

    def train(
        self, rows: np.ndarray, features: Matrix, codes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Train on up to `rows_per_call` rows, each with a weight for each member.

        Returns the first member's logits as it met the rows, as (outputs, rows).
        """
        buffers, n_rows, n_dense = self._buffers, len(rows), self._n_dense
        if self._sparse_kernel is None:
            results = self._call(rows, features, codes, weights)
        else:
            wide = sparse.csr_array(features[:, n_dense:])
            buffers.sparse_product[:, :n_rows] = self._sparse_kernel.product(wide)
            results = self._call(rows, features[:, :n_dense], codes, weights)
            gradient = results.sparse_gradient.numpy()[:, :n_rows]
            size = min(n_rows / self._rows_per_step, 1)
            self._sparse_kernel.step(wide, gradient, self._n_steps, size)
        logits = results.logits.numpy().swapaxes(0, 1)
        return logits.reshape(-1, self.rows_per_call)[:, :n_rows]

    def ensemble(self) -> Ensemble:
        """Return the members as their running averages have them."""
        hidden, flat = self._arguments.parameters
        *kernels, others = (np.array(own.average) for own in (*hidden, flat))
        members = self._layout.weights(NUMPY, kernels, others).ensemble(NUMPY)
        parts = [members.first_kernel[:, : self._n_dense].T]
        if self._sparse_kernel is not None:
            parts.append(self._sparse_kernel.weights)
        # In this order, a product with sparse rows does not copy the kernel.
        members = members.with_first_kernel(np.asfortranarray(np.concatenate(parts).T))
        for kernel in members.kernels:
            self._config.check_converged(kernel)
        return members

    def optimizer_state(self) -> OptimizerState:
        """Return all that training needs to go on, as NumPy arrays."""
        parameters = tf.nest.map_structure(
            lambda tensor: tensor.numpy(), self._arguments.parameters
        )
        return self._layout.unpack(parameters, self._n_steps)

    def _call(
        self, rows: np.ndarray, features: Matrix, codes: np.ndarray, weights: np.ndarray
    ) -> Results:
        self._write_features(rows, features)
        self._write_labels(codes, weights)
        self._plan_steps(len(rows))
        batches = Batches(*map(view_as_tensor, self._buffers))
        with tf.device(self._device):
            results = self._take_steps(self._arguments, batches)
        self._arguments = self._arguments._replace(parameters=results.parameters)
        return results

    def _allocate(self, optimizer: OptimizerState, n_rows: int) -> Batches:
        size, n_members = self._config.batch_size, self._config.n_members
        # Encodings with and without members' own features share a compilation.
        n_own = 0 if self._config.raw else max(self._n_own, 1)
        own_width = MEMBER_WIDTH_UNIT * math.ceil(n_own / MEMBER_WIDTH_UNIT)
        step_values = size * (optimizer.width + n_members * own_width)
        n_steps = min(max(MAX_CALL_VALUES // step_values, 1), MAX_CALL_STEPS)
        n_sparse_units = 0
        if self._sparse_kernel is not None:
            n_steps, n_sparse_units = 1, len(optimizer.kernels[0].value)
        buffers = Batches(
            features=aligned_empty((n_steps, size, optimizer.width), np.float32),
            member_features=aligned_empty(
                (n_members, n_steps, size, own_width), np.float32
            ),
            sparse_product=aligned_empty((n_sparse_units, size), np.float32),
            codes=aligned_empty((n_steps, size), np.int32),
            weights=aligned_empty((n_steps, size, n_members), np.float32),
            mask_choices=aligned_empty(n_steps, np.int32),
            scalars=aligned_empty((n_steps, len(Step._fields)), np.float32),
            n_steps=aligned_empty((), np.int32),
        )
        # Padding must be zero, but a few rows will reach only the first steps.
        n_used = math.ceil(n_rows / size)
        buffers.features[:n_used] = buffers.member_features[:, :n_used] = 0
        buffers.sparse_product[:] = buffers.codes[:n_used] = 0
        return buffers

    def _write_features(self, rows: np.ndarray, features: Matrix) -> None:
        padded = self._buffers.features.reshape(self.rows_per_call, -1)[: len(rows)]
        if isinstance(features, np.ndarray):
            padded[:, : self._n_dense] = features
        else:
            parts = features.data, features.indices, features.indptr
            sparse.csr_array(parts, padded.shape).toarray(out=padded)
        if self._member_encodings is not None:
            padded[:, : self._n_own] = 0
            for member, buffer in enumerate(self._buffers.member_features):
                own = buffer.reshape(self.rows_per_call, -1)[: len(rows)]
                own[:, : self._n_own] = self._member_encodings.features(member, rows)

    def _write_labels(self, codes: np.ndarray, weights: np.ndarray) -> None:
        buffers, n_rows = self._buffers, len(codes)
        buffers.codes.reshape(-1)[:n_rows] = codes
        # The rows that fill up the last batch have no weight.
        row_weights = buffers.weights.reshape(self.rows_per_call, -1)
        row_weights[:n_rows], row_weights[n_rows:] = weights, 0

    def _plan_steps(self, n_rows: int) -> None:
        buffers, size = self._buffers, self._config.batch_size
        batch_sizes = np.minimum(np.arange(n_rows, 0, -size), size)
        sizes = np.minimum(batch_sizes / self._rows_per_step, 1)
        n_steps, rate = len(sizes), self._config.learning_rate
        steps = Step.plan(self._n_steps, sizes, rate, self._decay, self._n_dense)
        buffers.scalars[:n_steps] = np.transpose(steps)
        buffers.mask_choices[:n_steps] = self._rng.integers(
            _n_masks(size), size=n_steps
        )
        buffers.n_steps[...] = n_steps
        self._n_steps += sizes.sum()


def take_steps(layout: Layout, arguments: Arguments, batches: Batches) -> Results:
    """Train on each batch in turn. This is the function that XLA compiles."""
    parameters, gamma, bounds, masks = arguments
    max_steps, batch_size = batches.codes.shape
    n_outputs = layout.biases[-1][1]

    def take_step(i: tf.Tensor, so_far: Results) -> tuple[tf.Tensor, Results]:
        def dropout(layer: int, activations: Array) -> Array:
            if not masks[layer].shape[0]:
                return activations
            choice = tf.gather(batches.mask_choices, i)
            return activations * tf.gather(masks[layer], choice)

        row_weights = tf.transpose(tf.gather(batches.weights, i))
        targets = one_hot(TENSORFLOW, tf.gather(batches.codes, i), n_outputs)
        hidden, flat = so_far.parameters
        weights = layout.weights(TENSORFLOW, [k.value for k in hidden], flat.value)
        with tf.GradientTape() as tape:
            tape.watch((weights, batches.sparse_product))
            ensemble = weights.ensemble(TENSORFLOW)
            product = _first_product(ensemble, batches, i)
            logits = ensemble.logits_from_product(TENSORFLOW, product, dropout)
            losses = focal_loss(TENSORFLOW, logits, targets, gamma, axis=1)
            loss = tf.reduce_sum(losses * row_weights) / batch_size
        gradients, sparse_gradient = tape.gradient(
            loss, (weights, batches.sparse_product), unconnected_gradients="zero"
        )
        step = Step(*tf.unstack(tf.gather(batches.scalars, i)))
        new = update(so_far.parameters, gradients, step, bounds, layout)
        return i + 1, Results(new, so_far.logits.write(i, logits[0]), sparse_gradient)

    seen = tf.TensorArray("float32", max_steps, element_shape=(n_outputs, batch_size))
    start = Results(parameters, seen, batches.sparse_product)
    _, end = tf.while_loop(lambda i, _: i < batches.n_steps, take_step, (0, start))
    return end._replace(logits=end.logits.stack())


def _first_product(ensemble: Ensemble, batches: Batches, i: tf.Tensor) -> tf.Tensor:
    """Sum the products of the shared, the members' own and the sparse features."""
    kernel = ensemble.first_kernel
    product = kernel @ tf.transpose(tf.gather(batches.features, i))
    n_members, _, _, n_own = batches.member_features.shape
    if n_own:
        by_member = tf.reshape(kernel[:, :n_own], (n_members, -1, n_own))
        own = tf.gather(batches.member_features, i, axis=1)
        product += tf.reshape(
            tf.matmul(by_member, own, transpose_b=True), product.shape
        )
    if batches.sparse_product.shape[0]:
        product += batches.sparse_product
    return product


@dataclass(frozen=True)
class _ArraySpec:
    """What a compilation depends on. It is far quicker to hash than a `TensorSpec`."""

    shape: tuple[int, ...]
    dtype: object

    @classmethod
    def from_array(cls, array: Array) -> Self:
        return cls(tuple(array.shape), array.dtype)


@lru_cache(maxsize=32)
def _compile(
    layout: Layout, arguments: Arguments, batches: Batches
) -> tf.types.experimental.ConcreteFunction:
    specs = tf.nest.map_structure(
        lambda a: tf.TensorSpec(a.shape, a.dtype), (arguments, batches)
    )
    # TensorFlow caches by function, so a new partial lets an evicted entry be freed.
    function = tf.function(
        partial(take_steps, layout), jit_compile=True, autograph=False
    )
    return function.get_concrete_function(*specs)


def _device() -> str:
    """Choose a CUDA GPU or else the CPU. Others, such as Apple's Metal, lack XLA."""
    has_cuda = tf.test.is_built_with_cuda() and tf.config.list_logical_devices("GPU")
    return "/GPU:0" if has_cuda else "/CPU:0"


def _n_masks(batch_size: int) -> int:
    return MASK_ROWS // batch_size + 1


@lru_cache(maxsize=4)
def _masks(
    sizes: tuple[int, ...], rates: tuple[float, ...], n_members: int, batch_size: int
) -> tuple[tf.Tensor, ...]:
    """Return each hidden layer's dropout factors, which are empty if it has none.

    Fits share them, and each draws its own choice among them for every step.
    """
    masks, rng = [], np.random.default_rng(0)
    for n_units, rate in zip(sizes, rates, strict=True):
        shape = _n_masks(batch_size) if rate else 0, n_members, n_units, batch_size
        kept = rng.random(shape, np.float32) >= rate
        masks.append(to_tensor(kept / np.float32(1 - rate)))
    return tuple(masks)
