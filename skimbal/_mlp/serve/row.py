"""A model's forward pass for one row, where every call of NumPy counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._columns.schema import Table
from skimbal._encoding.derived.derivation import Cells
from skimbal._encoding.encoder import BlockEncoder
from skimbal._mlp.ensemble import Ensemble, Layer
from skimbal._mlp.losses import undo_binary_focal
from skimbal._mlp.model import Model
from skimbal._utils.namespace import FLOATS, NUMPY


@dataclass(frozen=True)
class RowScorer:
    """Runs the model's own steps on Python floats and on flat arrays."""

    model: Model
    encoder: BlockEncoder
    ensemble: Ensemble  # the model's, in double precision

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """Take a model whose features are all those of blocks."""
        encoder = model.encoder
        if not isinstance(encoder, BlockEncoder) or encoder.sparse.width:
            return None
        layers = tuple(
            Layer(layer.kernel.astype(np.float64, "C"), layer.bias.astype(np.float64))
            for layer in model.ensemble.layers
        )
        return cls(model, encoder, Ensemble(layers))

    def log_odds(self, table: Table) -> np.ndarray:
        """Return the log-odds of a dense table's only row, of shape (outputs, 1)."""
        model, ensemble = self.model, self.ensemble
        product = ensemble.first_kernel.dot(self._features(table))
        logits = ensemble.logits_from_product(NUMPY, product)
        if ensemble.n_outputs > 1:
            return model.combine(NUMPY, logits)
        each = [
            undo_binary_focal(FLOATS, z, model.gamma) for z in logits.ravel().tolist()
        ]
        return model.calibration.apply(sum(each) / len(each))

    def _features(self, table: Table) -> np.ndarray:
        encoder, row = self.encoder, table.values[0].tolist()
        if encoder.derivations:
            cells = Cells(dict(enumerate(row)), table.texts)
            for derivation in encoder.derivations:
                row += derivation.served(FLOATS, cells)
        values = np.array(row, np.float64)
        parts = [
            block.features(NUMPY, values[block.columns]) for block in encoder.blocks
        ]
        return np.concatenate(parts) - encoder.centre
