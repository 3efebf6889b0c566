"""The function that XLA compiles: many optimiser steps of all the members."""

from typing import NamedTuple

from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.losses import focal_loss, one_hot
from skimbal._mlp.train import optimizer
from skimbal._mlp.train.monotone import Bounds
from skimbal._mlp.train.optimizer import Settings
from skimbal._mlp.train.state import Arrays, OptimizerState
from skimbal._utils.namespace import Array
from skimbal._utils.tensorflow import TENSORFLOW, tf


class Batches(NamedTuple):
    """The input of one call, with room for the most steps that a call can take."""

    features: Array  # (steps, batch size, padded width)
    own_features: Array  # (members, steps, batch size, padded number of them)
    # (units, batch size) for a call of one step. It is empty if no features are wide.
    wide_product: Array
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


class Progress(NamedTuple):
    """What it carries from step to step, and returns."""

    state: OptimizerState
    logits: (
        tf.Tensor
    )  # (steps, outputs, batch size) the first member's, as it met the rows
    wide_gradient: tf.Tensor  # that in `wide_product`


def take_steps(arguments: Arguments) -> Progress:
    """Train on each batch in turn."""
    state, settings, bounds, masks, batches = arguments
    capacity, batch_size = batches.codes.shape
    n_outputs = state.biases[-1].value.shape[1]

    def take_step(i: tf.Tensor, so_far: Progress) -> tuple[tf.Tensor, Progress]:
        def dropout(layer: int, activations: Array) -> Array:
            if not masks[layer].shape[0]:
                return activations
            choice = tf.gather(batches.mask_choices, i)
            return activations * tf.gather(masks[layer], choice)

        weights, share = tf.gather(batches.weights, i), tf.gather(batches.shares, i)
        targets = one_hot(TENSORFLOW, tf.gather(batches.codes, i), n_outputs)
        values = Arrays.values(so_far.state)
        with tf.GradientTape() as tape:
            tape.watch((values, batches.wide_product))
            ensemble = values.ensemble(TENSORFLOW)
            product = _first_product(ensemble, batches, i)
            logits = ensemble.logits_from_product(TENSORFLOW, product, dropout)
            losses = focal_loss(TENSORFLOW, logits, targets, settings.gamma, axis=1)
            loss = tf.reduce_sum(losses * tf.transpose(weights)) / batch_size
        gradients, wide_gradient = tape.gradient(
            loss, (values, batches.wide_product), unconnected_gradients="zero"
        )
        state = optimizer.update(so_far.state, gradients, settings, bounds, share)
        return i + 1, Progress(state, so_far.logits.write(i, logits[0]), wide_gradient)

    seen = tf.TensorArray("float32", capacity, element_shape=(n_outputs, batch_size))
    start = Progress(state, seen, batches.wide_product)
    _, end = tf.while_loop(lambda i, _: i < batches.n_steps, take_step, (0, start))
    return end._replace(logits=end.logits.stack())


def _first_product(ensemble: Ensemble, batches: Batches, i: tf.Tensor) -> tf.Tensor:
    """Sum the products of the shared features, each member's own and the wide ones."""
    kernel = ensemble.first_kernel
    product = kernel @ tf.transpose(tf.gather(batches.features, i))
    n_members, _, _, n_own = batches.own_features.shape
    if n_own:
        by_member = tf.reshape(kernel[:, :n_own], (n_members, -1, n_own))
        own = tf.gather(batches.own_features, i, axis=1)
        product += tf.reshape(
            tf.matmul(by_member, own, transpose_b=True), product.shape
        )
    return product + batches.wide_product if batches.wide_product.shape[0] else product
