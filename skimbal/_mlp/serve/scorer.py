"""A model's log-odds in NumPy, faster than its own forward pass gives them.

Scores are rounded to single precision, which hides the order of the double-precision
sums, so equal rows tie wherever they stand. For many rows, the lookups are in single
precision too, unless the model is monotonic and their rounding could turn a direction.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skimbal._columns.schema import Table
from skimbal._mlp.model import Model
from skimbal._mlp.serve.projection import Projection
from skimbal._mlp.serve.row import RowScorer
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import map_in_threads

MAX_FEW_ROWS = 64


@dataclass(frozen=True)
class Scorer:
    """`Model.log_odds`, with a `Projection` for the features and the first kernel."""

    model: Model

    def scores(self, table: Table) -> np.ndarray:
        """Return one score a row for two classes, else one for each class."""
        if len(table) == 1 and isinstance(table.values, np.ndarray) and self._row:
            log_odds = self._row.log_odds(table)
        else:
            log_odds = self._log_odds(table)
        scores = log_odds.astype(np.float32).T.astype(np.float64, order="C")
        return scores[:, 0] if len(log_odds) == 1 else scores

    @cached_property
    def precise(self) -> Projection:
        """The first kernel's product, in double precision."""
        return Projection.of(
            self.model.encoder, self.model.ensemble.first_kernel, np.float64
        )

    @cached_property
    def _quick(self) -> Projection:
        return Projection.of(self.model.encoder, self.model.ensemble.first_kernel)

    @cached_property
    def _row(self) -> RowScorer | None:
        return RowScorer.of(self.model)

    def _log_odds(self, table: Table) -> np.ndarray:
        model = self.model
        is_free = model.encoder.directions is None
        projection = (
            self._quick if is_free and len(table) > MAX_FEW_ROWS else self.precise
        )

        def of_slice(rows: slice) -> np.ndarray:
            product = projection.product(model.encoder.values(table[rows])[:]).T
            logits = model.ensemble.logits_from_product(NUMPY, product)
            return model.combine(NUMPY, logits)

        parts = map_in_threads(of_slice, projection.slices(len(table), table.values))
        return np.concatenate(list(parts), axis=1)
