"""A model's log-odds in NumPy, faster than its own forward pass gives them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skimbal._core.namespace import NUMPY
from skimbal._mlp.model import Model
from skimbal._mlp.serve.projection import Projection
from skimbal._table.schema import Table


@dataclass(frozen=True)
class Scorer:
    """`Model.log_odds`, with a `Projection` for the features and the first kernel."""

    model: Model
    projection: Projection

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model, Projection.of(model.encoder, model.ensemble.first_kernel))

    def scores(self, table: Table) -> np.ndarray:
        """Return one score a row for two classes, else one for each class."""
        log_odds = self.projection.map(self._log_odds, self.model.encoder.values(table))
        scores = log_odds.T.astype(np.float64, order="C")
        return scores[:, 0] if len(log_odds) == 1 else scores

    def _log_odds(self, product: np.ndarray) -> np.ndarray:
        logits = self.model.ensemble.logits_from_product(NUMPY, product)
        # Rounding to single precision hides the order of the double-precision sums,
        # which varies with the number of rows.
        return self.model.combine(NUMPY, logits).astype(np.float32)
