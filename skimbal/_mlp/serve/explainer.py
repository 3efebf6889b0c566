"""A model's log-odds, split among the columns of a table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skimbal._core.arrays import Matrix
from skimbal._core.explanation import Contributions, Explanation, gather
from skimbal._core.namespace import NUMPY
from skimbal._core.threads import row_slices
from skimbal._features.widened import Values
from skimbal._mlp.serve.changes import Changes, changes_of
from skimbal._mlp.serve.rescale import Trace, slopes
from skimbal._mlp.serve.scorer import Scorer
from skimbal._table.schema import Table


@dataclass(frozen=True)
class Baseline:
    """What rows are compared with."""

    features: np.ndarray
    trace: Trace
    scores: np.ndarray  # one for each output


@dataclass(frozen=True)
class Explainer:
    """Compares dense rows with the mean features, and sparse rows with zeros."""

    scorer: Scorer
    raw_means: np.ndarray | None  # needed by raw features, as the others are centred

    def explain(self, table: Table, data: Matrix) -> Explanation:
        """Explain a table's rows, which the user gave as `data`."""
        encoder = self.scorer.model.encoder

        def of_slice(rows: slice) -> Contributions:
            return self.contributions(encoder.values(table[rows])[:])

        base = self._baseline(table.values).scores
        slices = self.slices(len(table), table.values)
        return gather(of_slice, slices, base, data, table.schema.header)

    def slices(self, n_rows: int, values: Values) -> list[slice]:
        """Cut rows like these into as many as `contributions` should take at once."""
        model = self.scorer.model
        width = model.encoder.row_size(values) + len(model.ensemble.first_kernel)
        return row_slices(n_rows, 4 * width)

    def contributions(self, values: Matrix) -> Contributions:
        """Explain some rows of what the encoder reads."""
        model, baseline = self.scorer.model, self._baseline(values)
        trace = Trace.of(model, self.scorer.projection.product(values).T)
        rises = self._scores(trace) - baseline.scores[:, np.newaxis]
        amounts = self._changes.amounts(
            values, baseline.features, slopes(model, trace, baseline.trace)
        )
        return list(map(_adding_up, amounts, rises))

    def _baseline(self, values: Matrix) -> Baseline:
        return self._zeros if sparse.issparse(values) else self._means

    def _scores(self, trace: Trace) -> np.ndarray:
        """Return the log-odds, rounded as the scorer rounds them."""
        log_odds = self.scorer.model.combine(NUMPY, trace.logits)
        return log_odds.astype(np.float32).astype(np.float64)

    def _baseline_at(self, features: np.ndarray, product: np.ndarray) -> Baseline:
        trace = Trace.of(self.scorer.model, product.T)
        return Baseline(features, trace, self._scores(trace)[:, 0])

    @cached_property
    def _changes(self) -> Changes:
        return changes_of(self.scorer.model)

    @cached_property
    def _means(self) -> Baseline:
        if self.raw_means is not None:
            means = self.raw_means[np.newaxis]
            return self._baseline_at(means, self.scorer.projection.product(means))
        n_units = len(self.scorer.model.ensemble.first_kernel)
        return self._baseline_at(np.zeros((1, 1)), np.zeros((1, n_units)))

    @cached_property
    def _zeros(self) -> Baseline:
        schema, encoder = self.scorer.model.schema, self.scorer.model.encoder
        zeros = sparse.csr_array((1, schema.header.n_columns))
        values = encoder.values(Table(schema, zeros))[:]
        product = self.scorer.projection.product(values)
        return self._baseline_at(self._changes.dense_features(values), product)


def _adding_up(amounts: Matrix, totals: np.ndarray) -> Matrix:
    """Spread what rounding left over each row's amounts, in proportion to their sizes.

    They are rounded first, to hide the order of sums, which varies with the rows.
    """
    amounts = amounts.astype(np.float32).astype(np.float64)
    sizes = abs(amounts)
    left, whole = totals - amounts.sum(axis=1), sizes.sum(axis=1)
    return amounts + sizes * (left / np.where(whole > 0, whole, 1))[:, np.newaxis]
