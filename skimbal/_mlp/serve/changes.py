"""Each feature's change from a baseline, times its slope, summed by column."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._core.arrays import Matrix
from skimbal._core.namespace import NUMPY
from skimbal._core.threads import row_slices
from skimbal._features.encoder import BlockEncoder, RawEncoder
from skimbal._mlp.model import Model
from skimbal._mlp.serve.origins import Origins


@dataclass(frozen=True)
class RawChanges:
    """For features that are the columns themselves."""

    weights: np.ndarray  # (features, units)

    def dense_features(self, values: Matrix) -> np.ndarray:
        """Return the features that are not kept sparse."""
        return (
            values if isinstance(values, np.ndarray) else np.empty((values.shape[0], 0))
        )

    def amounts(
        self, values: Matrix, baseline: np.ndarray, slopes: Iterable[np.ndarray]
    ) -> Iterator[Matrix]:
        """Yield a matrix of rows by columns for each output's slopes in the units."""
        for own in slopes:
            if isinstance(values, np.ndarray):
                yield (values - baseline) * (own @ self.weights.T)
            else:
                yield _stored_amounts(sparse.csr_array(values), self.weights, own)


@dataclass(frozen=True)
class BlockChanges:
    """For encoded features. It acts as `RawChanges` does."""

    encoder: BlockEncoder
    origins: Origins
    dense_kernel: np.ndarray  # (units, features)
    sparse_weights: np.ndarray  # (features, units)

    @classmethod
    def of(cls, encoder: BlockEncoder, kernel: np.ndarray, n_columns: int) -> Self:
        dense, rest = np.split(kernel, [len(encoder.centre)], axis=1)
        origins = Origins.of(encoder, n_columns)
        return cls(encoder, origins, dense.astype(np.float64), rest.T.copy())

    def dense_features(self, values: Matrix) -> np.ndarray:
        return self.encoder.block_features(NUMPY, self.encoder.dense_cells(values))

    def amounts(
        self, values: Matrix, baseline: np.ndarray, slopes: Iterable[np.ndarray]
    ) -> Iterator[Matrix]:
        changes, kept = self.dense_features(values), self.encoder.sparse
        changes -= baseline
        stored = kept.sparse_features(values) if kept.width else None
        for own in slopes:
            by_feature = own @ self.dense_kernel
            by_feature *= changes
            if isinstance(values, np.ndarray):
                found = self.origins.share(by_feature)
            else:
                found = self.origins.share_among_stored(by_feature, values)
            if stored is not None:
                more = _stored_amounts(stored, self.sparse_weights, own)
                entries = more.data, kept.columns[more.indices], more.indptr
                found = found + sparse.csr_array(entries, found.shape)
            yield found


Changes = RawChanges | BlockChanges


def changes_of(model: Model) -> Changes:
    """Prepare a model's encoder and first kernel."""
    kernel = model.ensemble.first_kernel
    if isinstance(model.encoder, RawEncoder):
        return RawChanges(kernel.T.copy())
    return BlockChanges.of(model.encoder, kernel, model.schema.header.n_columns)


def _stored_amounts(
    features: sparse.csr_array, weights: np.ndarray, slopes: np.ndarray
) -> sparse.csr_array:
    """Return ``features * (slopes @ weights.T)``, working only on the stored cells."""
    rows, slopes = features.tocoo().row, np.ascontiguousarray(slopes)
    amounts = features.data.astype(np.float64)
    for part in row_slices(len(rows), 8 * weights.shape[1]):
        amounts[part] *= np.vecdot(slopes[rows[part]], weights[features.indices[part]])
    return sparse.csr_array(
        (amounts, features.indices, features.indptr), features.shape
    )
