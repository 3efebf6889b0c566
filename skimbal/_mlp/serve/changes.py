"""From columns to the changes in their features, and from those back to columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skimbal._encoding.encoder import BlockEncoder, RawEncoder
from skimbal._mlp.model import Model
from skimbal._mlp.serve.halves import Halves
from skimbal._mlp.serve.origins import Origins, weight_sizes
from skimbal._utils.arrays import Matrix
from skimbal._utils.namespace import NUMPY


@dataclass(frozen=True)
class RawChanges:
    """For features that are the columns themselves."""

    parts: tuple[Halves, ...]
    start: np.ndarray  # the baseline

    def of(self, values: Matrix) -> list[Matrix]:
        """Return each part's features, less those of the baseline."""
        if isinstance(values, np.ndarray):
            return [values - self.start]
        return [sparse.csr_array(values)]

    def by_column(self, amounts: Sequence[Matrix], values: Matrix) -> Matrix:
        """Sum the amounts of each part's features into a matrix of rows by columns."""
        return amounts[0]


@dataclass(frozen=True)
class BlockChanges:
    """For the blocks' features and any sparse ones. It acts as `RawChanges` does."""

    parts: tuple[Halves, ...]
    encoder: BlockEncoder
    origins: Origins
    start: np.ndarray  # the blocks' features at the baseline

    def of(self, values: Matrix) -> list[Matrix]:
        changes = self.encoder.block_features(NUMPY, self.encoder.dense_cells(values))
        changes -= self.start
        if not self.encoder.sparse.width:
            return [changes]
        return [changes, self.encoder.sparse.sparse_features(values)]

    def by_column(self, amounts: Sequence[Matrix], values: Matrix) -> Matrix:
        of_blocks, *of_sparse = amounts
        if sparse.issparse(values):
            total = self.origins.share_among_stored(of_blocks, values)
        else:
            total = self.origins.share(of_blocks)
        for own in map(sparse.csr_array, of_sparse):
            entries = own.data, self.encoder.sparse.columns[own.indices], own.indptr
            total = total + sparse.csr_array(entries, total.shape)
        return total


Changes = RawChanges | BlockChanges


def changes_from(model: Model, row: Matrix | None) -> Changes:
    """Measure from a row of what the encoder reads, or else from features of zero.

    The columns go to each half in turn, by the size of their weights, so that those
    which matter most are parted.
    """
    encoder, kernel = model.encoder, model.ensemble.first_kernel
    half = np.argsort(np.argsort(-weight_sizes(model), stable=True)) % 2
    if isinstance(encoder, RawEncoder):
        start = row if isinstance(row, np.ndarray) else np.zeros(len(half))
        return RawChanges((Halves(kernel, half),), start)
    origins = Origins.of(encoder, len(half))
    dense, rest = np.split(kernel, [len(encoder.centre)], axis=1)
    parts = [Halves(dense, np.where(origins.links @ (1 - half), 0, 1))]
    if encoder.sparse.width:
        parts.append(Halves(rest, half[encoder.sparse.columns]))
    start = np.zeros(len(encoder.centre))
    if row is not None:
        start = encoder.block_features(NUMPY, encoder.dense_cells(row))
    return BlockChanges(tuple(parts), encoder, origins, start)
