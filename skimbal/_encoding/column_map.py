"""From an encoder's features back to the user's columns, for explanations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Schema
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.numeric import RobustScaler
from skimbal._utils.arrays import Matrix, dense_columns


@dataclass(frozen=True)
class ColumnMap:
    """Maps the blocks' features to the user's columns. Two columns share equally."""

    links: sparse.csr_array  # (features, columns), one where a feature reads a column
    sparse_columns: np.ndarray  # those of the features that follow, and stay sparse

    @classmethod
    def from_encoder(cls, encoder: FeatureEncoder, schema: Schema) -> Self:
        derived = encoder.derived_columns
        read = [
            (j,) if j < schema.width else derived[j - schema.width].sources
            for j in encoder.feature_columns.tolist()
        ]
        sources = [sorted(set(map(schema.source, own))) for own in read]
        columns = np.array([j for own in sources for j in own], np.intp)
        starts = np.cumsum([0, *map(len, sources)])
        shape = len(sources), schema.header.n_columns
        links = sparse.csr_array((np.ones(len(columns)), columns, starts), shape)
        return cls(links, encoder.sparse.columns)

    def sum_parts(self, parts: list[Matrix], rows: Matrix) -> Matrix:
        """Sum the amounts of some rows' dense and any sparse features, by column."""
        if sparse.issparse(rows):
            total = self._share_among_nonzero(parts[0], rows)
        else:
            total = self.share(parts[0])
        for own in map(sparse.csr_array, parts[1:]):
            entries = own.data, self.sparse_columns[own.indices], own.indptr
            total = total + sparse.csr_array(entries, total.shape)
        return total

    def share(self, amounts: np.ndarray) -> np.ndarray:
        """Map amounts of shape (rows, features) to those of shape (rows, columns)."""
        return np.ascontiguousarray(amounts @ self._shares)

    def _share_among_nonzero(
        self, amounts: np.ndarray, rows: Matrix
    ) -> sparse.csr_array:
        """Do the same among the cells of sparse rows that are not zero."""
        is_set = sparse.csr_array(rows[:, : self.links.shape[1]] != 0)
        n_set = (is_set @ self.links.T).toarray()
        shares = sparse.csr_array(amounts / np.maximum(n_set, 1))
        return (shares @ self.links) * is_set

    @cached_property
    def _shares(self) -> sparse.csr_array:
        return sparse.csr_array(self.links / np.diff(self.links.indptr)[:, np.newaxis])


def is_past_trend(encoder: FeatureEncoder, rows: Matrix) -> np.ndarray:
    """Mark the blocks' features of a trend in time, in the rows beyond its end.

    A trend is not extrapolated, so all of those rows have the same such features.
    """
    is_past = np.zeros((rows.shape[0], len(encoder.means)), bool)
    for scaler in (b for b in encoder.blocks if isinstance(b, RobustScaler)):
        for j, end in scaler.trend_ends.items():
            is_past[:, encoder.feature_columns == j] = dense_columns(rows, [j]) >= end
    return is_past
