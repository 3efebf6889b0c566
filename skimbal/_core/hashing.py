"""A number for each row of X, in any form, that is the same for equal rows.

Unequal rows may very rarely share one, so use it only where that does no harm.
"""

from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe
from scipy import sparse
from sklearn.utils import _safe_indexing

from skimbal._core.threads import map_slices, row_slices


def hash_rows(X: Any) -> np.ndarray:
    """Hash the rows of an array, a sparse matrix, a frame or a list."""
    if sparse.issparse(X):
        return _hash_sparse(sparse.csr_array(X))
    if is_into_dataframe(X):
        n_rows, n_columns = np.shape(X)
        hashes = np.zeros(n_rows, np.uint64)
        for j, key in enumerate(_keys(n_columns)):
            hashes += _mix(_bits(np.asarray(_safe_indexing(X, j, axis=1))), key)
        return hashes
    cells = np.asarray(X) if hasattr(X, "__array__") else np.fromiter(X, object)
    row_size = cells[:1].size
    keys = _keys(row_size)

    def of_slice(rows: slice) -> np.ndarray:
        bits = _bits(cells[rows])
        return _mix(bits.reshape(len(bits), row_size), keys).sum(axis=1)

    slices = row_slices(len(cells), 8 * max(row_size, 1))
    return np.concatenate(list(map_slices(of_slice, slices)))


def _hash_sparse(X: sparse.csr_array) -> np.ndarray:
    keys, parts = _keys(X.shape[1]), []
    for rows in row_slices(X.shape[0], X.nnz // X.shape[0] + 1):
        part = X[rows].copy()
        part.sum_duplicates()
        running = np.zeros(part.nnz + 1, np.uint64)
        np.cumsum(_mix(_bits(part.data), keys[part.indices]), out=running[1:])
        parts.append(np.diff(running[part.indptr]))
    return np.concatenate(parts)


def _keys(n_columns: int) -> np.ndarray:
    """Return a fixed odd number for each column."""
    keys = np.random.default_rng(0).integers(2**64, size=n_columns, dtype=np.uint64)
    return keys | np.uint64(1)


def _mix(bits: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Scramble cells in place, so that a row's can be summed. Zero stays zero."""
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= keys
    return bits


def _bits(cells: np.ndarray) -> np.ndarray:
    """Return a new array with 64 bits for each cell."""
    if cells.dtype.kind in "biumM":
        return cells.astype(np.int64).view(np.uint64)
    if cells.dtype.kind == "f":
        floats = np.add(cells, 0.0, dtype=np.float64)  # which turns -0.0 into 0.0
        floats[np.isnan(floats)] = np.nan
        return floats.view(np.uint64)
    hashes = np.fromiter(map(_hash_cell, cells.flat), np.int64, cells.size)
    return hashes.view(np.uint64).reshape(cells.shape)


def _hash_cell(cell: object) -> int:
    # Python hashes each NaN by its identity, and a list or a dict not at all.
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    return hash(cell if isinstance(cell, str) else repr(cell))
