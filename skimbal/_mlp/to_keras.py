"""A model's forward pass, traced into a Keras model of standard layers."""

import keras
import numpy as np

from skimbal._mlp.model import Model
from skimbal._utils.namespace import Namespace

ops = keras.ops


def to_keras(model: Model) -> keras.Model:
    """Return a Keras model that maps rows of numbers to class probabilities."""
    values = keras.Input((model.schema.header.n_columns,), dtype="float64")
    xp = Namespace.from_module(ops, constant=np.array, matmul=_matmul)
    # Numbers hold nothing that the extra columns would read.
    padding = (0, 0), (0, len(model.schema.extras))
    table = (
        ops.pad(values, padding, constant_values=np.nan)
        if model.schema.extras
        else values
    )
    if dates := model.schema.numeric_dates:
        columns = ops.split(table, model.schema.width, axis=1)
        for j, kind in dates.items():
            columns[j] = kind.numbers_to_seconds(xp, columns[j])
        table = ops.concatenate(columns, axis=1)
    log_odds = ops.transpose(model.log_odds(xp, table, {}))
    if model.ensemble.n_outputs > 1:
        return keras.Model(values, ops.softmax(log_odds))
    return keras.Model(values, ops.sigmoid(ops.concatenate([-log_odds, log_odds], 1)))


def _matmul(kernel: np.ndarray, inputs: keras.KerasTensor) -> keras.KerasTensor:
    """Multiply in a layer, so that Keras saves the kernel as weights, not as text."""
    layer = keras.layers.EinsumDense(
        "ri,oi->ro" if kernel.ndim == 2 else "rmi,moi->rmo",
        kernel.shape[:-1],
        kernel_initializer="zeros",
        dtype="float64",
    )
    # A layer takes the rows first, and the forward pass has them last.
    product = ops.moveaxis(layer(ops.moveaxis(inputs, -1, 0)), 0, -1)
    layer.set_weights([kernel])
    return product
