"""Columns that are mostly zero, and that stay sparse because they are many."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Schema
from skimbal._encoding.numbers import FAR, clip, squash
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.namespace import NUMPY, Array, Namespace

# A column is mostly zero if it has other values in under this share of the rows.
MAX_SPARSE_SHARE = 0.1
MIN_SPARSE_COLUMNS = 256
# No more columns of a sparse matrix than this are ever made dense.
MAX_DENSIFIED_COLUMNS = 2048


@saved_as("SparseScaled")
@dataclass(frozen=True)
class SparseScaled:
    """A feature for each column: its value, scaled and squashed. Zero stays zero."""

    columns: np.ndarray
    unit: np.ndarray

    @classmethod
    def learn(cls, schema: Schema, sample: Matrix) -> Self:
        """Choose the columns to keep sparse, which are often none."""
        columns = np.flatnonzero(_stay_sparse(schema, sample))
        values = sparse.csr_array(sample[:, columns], dtype=np.float64)
        return cls(columns, _units(values))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.columns)

    def features(self, xp: Namespace, cells: Array) -> Array:
        """Map dense cells of shape (rows, columns) to features of that shape."""
        return _scale(xp, cells, self.unit)

    def sparse_features(self, values: Matrix) -> sparse.csr_array:
        """Return the same from rows of the whole table, sparse and in float32."""
        features = sparse.csr_array(values[:, self.columns], dtype=np.float64)
        features.sum_duplicates()
        scaled = _scale(NUMPY, features.data, self.unit[features.indices])
        features.data = scaled.astype(np.float32)
        return features


def _scale(xp: Namespace, cells: Array, unit: np.ndarray) -> Array:
    filled = xp.where(xp.isnan(cells), 0.0, cells)
    return squash(xp, clip(xp, filled, -FAR * unit, FAR * unit) / unit)


def _stay_sparse(schema: Schema, sample: Matrix) -> np.ndarray:
    """Mark the columns to keep sparse. One with missing values counts as full."""
    n_filled = np.ravel((sample != 0).sum(axis=0))
    n_ones = np.ravel((sample == 1).sum(axis=0))
    n_missing = np.ravel((sample != sample).sum(axis=0))
    fullness = n_filled / sample.shape[0] + n_missing
    is_sparse = fullness < MAX_SPARSE_SHARE
    if schema.kinds is not None:
        is_sparse &= [kind.name in ("number", "unused") for kind in schema.kinds]
    # Switches lose nothing without bins, but a few amounts or dates among them would.
    is_amount = n_filled > n_ones
    if np.count_nonzero(is_sparse & is_amount) < MIN_SPARSE_COLUMNS:
        is_sparse &= ~is_amount
    if np.count_nonzero(is_sparse) < MIN_SPARSE_COLUMNS:
        is_sparse[:] = False
    if sparse.issparse(sample):
        fullest_first = np.argsort(-fullness, stable=True)
        is_sparse[fullest_first[MAX_DENSIFIED_COLUMNS:]] = True
    return is_sparse


def _units(values: sparse.csr_array) -> np.ndarray:
    """Return the geometric mean of the sizes of each column's non-zero values.

    A column of zeros and ones gets 2, so that squashing maps 1 to about 1. An empty
    column gets the median of the others.
    """
    present = np.abs(values.data) > 0
    columns, logs = values.indices[present], np.log(np.abs(values.data[present]))
    counts = np.bincount(columns, minlength=values.shape[1])
    units = np.exp(np.bincount(columns, logs, len(counts)) / np.maximum(counts, 1))
    units[units == 1] = 2
    units[counts == 0] = np.median(units[counts > 0]) if counts.any() else 1
    return units
