"""Scoring a table in NumPy: by the forward pass or, for many rows, by `FastProduct`.

Scores are rounded to single precision. That hides the order of the sums, so equal rows
tie wherever they stand in a batch. `FastProduct` looks values up in single precision,
so the two routes can differ by about 1e-6.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from skimbal._columns.schema import Table
from skimbal._encoding.base import Block
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.product import FastProduct
from skimbal._mlp.model import Ensemble, Model
from skimbal._utils.arrays import to_dense
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import map_in_threads, row_slices, single_threaded_blas

MAX_FORWARD_ROWS = 64


@dataclass(frozen=True)
class Predictor:
    """A model, with the forms of its weights that are quickest to use."""

    model: Model
    # Lookups in single precision could turn a constrained direction by their rounding.
    is_monotonic: bool

    def decision_function(self, table: Table) -> np.ndarray:
        """Return one score a row for two classes, else one for each class."""
        values = table.values
        if len(table) > MAX_FORWARD_ROWS or self.model.encoder.is_sparse(values):
            log_odds = self._batch_log_odds(table)
        else:
            dense = np.asarray(to_dense(values), np.float64)
            log_odds = self._in_double.log_odds(NUMPY, dense, table.texts)
        scores = log_odds.astype(np.float32).T.astype(np.float64, order="C")
        return scores[:, 0] if len(log_odds) == 1 else scores

    @single_threaded_blas
    def _batch_log_odds(self, table: Table) -> np.ndarray:
        model, product = self.model, self._product

        def of_slice(rows: slice) -> np.ndarray:
            augmented = model.encoder.augment(table[rows])[:]
            logits = model.ensemble.logits_from_product(NUMPY, product(augmented))
            return model.combine(NUMPY, logits)

        slices = product.slices(len(table), table.values)
        if table.texts:  # which are far more work than their one value a row suggests
            slices = max(slices, row_slices(len(table), 256), key=len)
        parts = map_in_threads(of_slice, slices)
        return np.concatenate(list(parts), axis=1)

    @cached_property
    def _product(self) -> FastProduct:
        dtype = np.float64 if self.is_monotonic else np.float32
        kernel = self.model.ensemble.first_kernel
        return FastProduct.from_kernel(self.model.encoder, kernel, dtype)

    @cached_property
    def _in_double(self) -> Model:
        """The model with its weights cast once, which takes longer than one row."""
        model = _with_merged_blocks(self.model)
        ensemble = model.ensemble
        kernels = tuple(kernel.astype(np.float64, "C") for kernel in ensemble.kernels)
        biases = tuple(bias.astype(np.float64) for bias in ensemble.biases)
        return replace(model, ensemble=Ensemble(kernels, biases))


def _with_merged_blocks(model: Model) -> Model:
    """Return the same model with one block of each type, since each call takes time."""
    encoder = model.encoder
    if not isinstance(encoder, FeatureEncoder) or not encoder.blocks:
        return model
    types = list(dict.fromkeys(map(type, encoder.blocks)))
    blocks = tuple(
        reduce(Block.append, (block for block in encoder.blocks if type(block) is own))
        for own in types
    )
    places = [types.index(type(b)) for b in encoder.blocks for _ in range(b.width)]
    order = np.argsort(places, stable=True)
    kernel = model.ensemble.first_kernel[:, np.r_[order, len(order) : encoder.width]]
    return replace(
        model,
        encoder=replace(encoder, blocks=blocks, means=encoder.means[order]),
        ensemble=model.ensemble.with_first_kernel(kernel),
    )
