"""A model's log-odds, split among the columns of a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Table
from skimbal._encoding.widened import Values
from skimbal._mlp.serve.changes import Changes, changes_from
from skimbal._mlp.serve.rescale import Trace, slopes_of_halves
from skimbal._mlp.serve.scorer import Scorer
from skimbal._utils.arrays import Matrix
from skimbal._utils.explanation import Contributions, Explanation, gather
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import row_slices


@dataclass(frozen=True)
class Baseline:
    """What rows are compared with."""

    changes: Changes
    trace: Trace
    scores: np.ndarray  # one for each output, rounded as the scorer rounds

    @classmethod
    def at(cls, scorer: Scorer, row: Matrix | None) -> Self:
        """Take a row of what the encoder reads, or else features that are all zero."""
        model = scorer.model
        if row is None:
            product = np.zeros((1, len(model.ensemble.first_kernel)))
        else:
            product = scorer.precise.product(row)
        trace = Trace.of(model, product.T)
        scores = model.combine(NUMPY, trace.logits)[:, 0].astype(np.float32)
        return cls(changes_from(model, row), trace, scores.astype(np.float64))


@dataclass(frozen=True)
class Explainer:
    """Compares dense rows with the mean features, and sparse rows with zeros."""

    scorer: Scorer
    raw_means: np.ndarray | None  # needed by raw features, as the others are centred

    def explain(self, table: Table, data: Matrix) -> Explanation:
        """Explain a table's rows, which the user gave as `data`."""
        encoder = self.scorer.model.encoder
        scores = self.scorer.scores(table).reshape(len(table), -1)
        base = self._baseline(table.values).scores

        def of_slice(rows: slice) -> Contributions:
            amounts = self.contributions(encoder.values(table[rows])[:])
            return list(map(_adding_up, amounts, (scores[rows] - base).T))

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
        parts = list(
            zip(baseline.changes.parts, baseline.changes.of(values), strict=True)
        )
        start, end = (
            baseline.trace,
            Trace.of(model, self.scorer.precise.product(values).T),
        )
        first = np.sum([halves.product_of_first(own) for halves, own in parts], axis=0)

        return [
            baseline.changes.by_column(
                [halves.amounts(own, slopes) for halves, own in parts], values
            )
            for slopes in slopes_of_halves(model, start, end, first.T)
        ]

    def _baseline(self, values: Matrix) -> Baseline:
        return self._zeros if sparse.issparse(values) else self._means

    @cached_property
    def _means(self) -> Baseline:
        means = self.raw_means
        return Baseline.at(self.scorer, None if means is None else means[np.newaxis])

    @cached_property
    def _zeros(self) -> Baseline:
        schema, encoder = self.scorer.model.schema, self.scorer.model.encoder
        zeros = Table(schema, sparse.csr_array((1, schema.header.n_columns)))
        return Baseline.at(self.scorer, encoder.values(zeros)[:])


def _adding_up(amounts: Matrix, totals: np.ndarray) -> Matrix:
    """Spread what rounding left over each row's amounts, in proportion to their sizes.

    They are rounded first, to hide the order of sums, which varies with the rows.
    """
    amounts = amounts.astype(np.float32).astype(np.float64)
    sizes = abs(amounts)
    left, whole = totals - amounts.sum(axis=1), sizes.sum(axis=1)
    return amounts + sizes * (left / np.where(whole > 0, whole, 1))[:, np.newaxis]
