"""A fitted ensemble as a Keras model of standard layers."""

from typing import Any

import numpy as np

from skimbal._mlp.encoding import Encoding, expand, scale_sparse
from skimbal._mlp.losses import undo_focal
from skimbal._mlp.network import Layers
from skimbal._tensorflow import tf


def to_keras(
    n_columns: int,
    encoding: Encoding | None,
    layers: Layers,
    gamma: float,
    scale: float,
    offsets: np.ndarray,
) -> Any:
    """Return a model that maps rows of numbers to class probabilities."""
    keras, ops = tf.keras, tf.keras.ops
    h = inputs = keras.Input((n_columns,), dtype="float64")
    if encoding is not None:
        parts = []
        if len(encoding["centre"]):
            parts.append(expand(ops, encoding, ops.take(h, encoding["dense"], axis=1)))
        if len(encoding["sparse"]):
            values = ops.take(h, encoding["sparse"], axis=1)
            parts.append(scale_sparse(ops, values, encoding["unit"]))
        h = ops.concatenate(parts, axis=1)
    for i, (kernel, bias) in enumerate(layers):
        layer = keras.layers.EinsumDense(
            "bmi,moi->bmo" if i else "bi,moi->bmo",
            bias.shape[:2],
            activation="relu" if i < len(layers) - 1 else None,
            bias_axes="mo",
            kernel_initializer="zeros",
            dtype="float64",
        )
        h = layer(h)
        layer.set_weights([kernel.reshape(*bias.shape[:2], -1), bias[..., 0]])
    logits = ops.mean(undo_focal(ops, h, gamma, axis=2), axis=1) * scale + offsets
    if len(offsets) == 1:
        return keras.Model(inputs, ops.sigmoid(ops.concatenate([-logits, logits], 1)))
    return keras.Model(inputs, ops.softmax(logits))
