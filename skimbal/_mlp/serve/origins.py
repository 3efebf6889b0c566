"""Which of the user's columns each feature was made from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._core.arrays import Matrix
from skimbal._features.encoder import BlockEncoder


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
        shares = amounts / np.diff(self.links.indptr)
        return np.ascontiguousarray(shares @ self.links)

    def share_among_stored(
        self, amounts: np.ndarray, values: Matrix
    ) -> sparse.csr_array:
        """Do the same among the cells of a sparse table that are not zero."""
        is_set = sparse.csr_array(values[:, : self.links.shape[1]] != 0)
        n_set = (is_set @ self.links.T).toarray()
        shares = sparse.csr_array(amounts / np.maximum(n_set, 1))
        return (shares @ self.links) * is_set
