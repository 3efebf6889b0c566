"""Which of the user's columns each feature was made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._encoding.encoder import BlockEncoder, RawEncoder
from skimbal._encoding.mostly_zero import MAX_SPARSE_SHARE
from skimbal._encoding.numbers import Scaled
from skimbal._mlp.model import Model
from skimbal._utils.arrays import Matrix


@dataclass(frozen=True)
class Origins:
    """Hands amounts of the blocks' features to their columns. Two share equally."""

    links: sparse.csr_array  # (features, columns), one where a feature reads a column

    @classmethod
    def of(cls, encoder: BlockEncoder, n_columns: int) -> Self:
        derived = [d.sources for d in encoder.derivations for _ in range(d.width)]
        sources = [
            (j,) if j < n_columns else derived[j - n_columns]
            for block in encoder.blocks
            for j in block.feature_columns.tolist()
        ]
        columns = np.array([j for own in sources for j in own], np.intp)
        starts = np.cumsum([0, *map(len, sources)])
        shape = len(sources), n_columns
        return cls(sparse.csr_array((np.ones(len(columns)), columns, starts), shape))

    def share(self, amounts: np.ndarray) -> np.ndarray:
        """Map amounts of shape (rows, features) to those of shape (rows, columns)."""
        return np.ascontiguousarray(amounts @ self._shares)

    def share_among_stored(
        self, amounts: np.ndarray, values: Matrix
    ) -> sparse.csr_array:
        """Do the same among the cells of a sparse table that are not zero."""
        is_set = sparse.csr_array(values[:, : self.links.shape[1]] != 0)
        n_set = (is_set @ self.links.T).toarray()
        shares = sparse.csr_array(amounts / np.maximum(n_set, 1))
        return (shares @ self.links) * is_set

    @cached_property
    def _shares(self) -> sparse.csr_array:
        return sparse.csr_array(self.links / np.diff(self.links.indptr)[:, np.newaxis])


def weight_sizes(model: Model) -> np.ndarray:
    """Return about how far each column moves the first layer, from no rows at all."""
    encoder, kernel = model.encoder, model.ensemble.first_kernel
    squares = np.einsum("uf,uf->f", kernel, kernel, dtype=np.float64)
    if isinstance(encoder, RawEncoder):
        return np.sqrt(squares)
    dense, rest = np.split(squares, [len(encoder.centre)])
    # A scaled value has about unit variance, and all others are mostly 0 or 1.
    is_scaled = [isinstance(b, Scaled) for b in encoder.blocks for _ in range(b.width)]
    variances = np.where(is_scaled, 1, np.abs(encoder.centre * (1 - encoder.centre)))
    origins = Origins.of(encoder, model.schema.header.n_columns)
    by_column = origins.share((dense * variances)[np.newaxis])[0]
    by_column[encoder.sparse.columns] += rest * MAX_SPARSE_SHARE
    return np.sqrt(by_column)
