"""The first kernel, cut into the weights of two halves of the columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skimbal._utils.arrays import Matrix
from skimbal._utils.parallel import row_slices


@dataclass(frozen=True)
class Halves:
    """Multiplies changes in features, dense or sparse, by each half's weights."""

    kernel: np.ndarray  # (units, features)
    half: np.ndarray  # for each feature, 0 or 1

    def product_of_first(self, changes: Matrix) -> np.ndarray:
        """Return what the first half's changes add to the product, as (rows, units)."""
        if isinstance(changes, np.ndarray):
            return changes.take(self._features[0], axis=1) @ self._kernels[0].T
        first = changes.astype(self._weights.dtype)
        first.data[self.half[first.indices] == 1] = 0
        first.eliminate_zeros()
        return first @ self._weights

    def amounts(self, changes: Matrix, slopes: np.ndarray) -> Matrix:
        """Multiply each change by its own slope, given (halves, rows, units) slopes."""
        if isinstance(changes, np.ndarray):
            both = np.hstack(list(map(np.matmul, slopes, self._kernels)))
            amounts = both.take(self._places, axis=1)
            amounts *= changes
            return amounts
        rows, features = changes.tocoo().row, changes.indices
        amounts, slopes = changes.data.astype(np.float64), np.ascontiguousarray(slopes)
        for part in row_slices(len(rows), 8 * len(self.kernel)):
            own = slopes[self.half[features[part]], rows[part]]
            amounts[part] *= np.vecdot(own, self._weights[features[part]])
        return sparse.csr_array((amounts, features, changes.indptr), changes.shape)

    @cached_property
    def _features(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.half == half) for half in (0, 1)]

    @cached_property
    def _places(self) -> np.ndarray:
        """Where each feature is, once one half's are put after the other's."""
        return np.argsort(np.concatenate(self._features))

    @cached_property
    def _kernels(self) -> list[np.ndarray]:
        return [self.kernel[:, own].astype(np.float64) for own in self._features]

    @cached_property
    def _weights(self) -> np.ndarray:
        """The kernel as (features, units), so that each feature's are together."""
        return self.kernel.T.copy()
