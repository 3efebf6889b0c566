"""Hashing and numbering the rows of a matrix."""

import numpy as np
from scipy import sparse

from skimbal._utils.arrays import Matrix
from skimbal._utils.parallel import map_in_threads, row_slices


def hash_rows(values: Matrix, ignored: np.ndarray | None = None) -> np.ndarray:
    """Hash each row, but for any `ignored` columns, whatever the dtype or the format.

    Unequal rows may very rarely share a hash, so use it only where that does no harm.
    """
    n_rows, keys = values.shape[0], _keys(values.shape[1])
    if ignored is not None:
        keys[ignored] = 0

    def of_dense(rows: slice) -> np.ndarray:
        return _mix(values[rows], keys).sum(axis=1)

    def of_sparse(rows: slice) -> np.ndarray:
        part = sparse.csr_array(values[rows], copy=True)
        part.sum_duplicates()
        running = np.zeros(part.nnz + 1, np.uint64)
        np.cumsum(_mix(part.data, keys[part.indices]), out=running[1:])
        return np.diff(running[part.indptr])

    row_size = values.size // n_rows + 1  # a sparse matrix's size counts stored values
    of_slice = of_dense if isinstance(values, np.ndarray) else of_sparse
    parts = map_in_threads(of_slice, row_slices(n_rows, 8 * row_size))
    return np.concatenate(list(parts))


def hash_stored_values(values: sparse.coo_array) -> np.ndarray:
    """Hash each stored value of a sparse matrix, together with its column."""
    return _mix(values.data, _keys(values.shape[1])[values.col])


def factorize(keys: np.ndarray) -> np.ndarray:
    """Number the distinct keys from zero, in the order in which they first come."""
    ranks = np.unique(keys, return_inverse=True)[1]
    in_order = ranks[is_first(ranks)]
    numbers = np.empty_like(in_order)
    numbers[in_order] = np.arange(len(in_order))
    return numbers[ranks]


def is_first(ids: np.ndarray) -> np.ndarray:
    """Mark the first row of each id. This spares `np.unique` its slow, stable sort."""
    rows, first = np.arange(len(ids)), np.full(ids.max(initial=0) + 1, len(ids))
    np.minimum.at(first, ids, rows)
    return first[ids] == rows


def count_matches(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return how often each of `keys` occurs in another array."""
    ascending = np.sort(among)
    return ascending.searchsorted(keys, "right") - ascending.searchsorted(keys)


def _keys(n_columns: int) -> np.ndarray:
    """Return a fixed odd number for each column."""
    keys = np.random.default_rng(0).integers(2**64, size=n_columns, dtype=np.uint64)
    return keys | np.uint64(1)


def _mix(cells: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Scramble the bits of cells, so that a row's can be summed. Zero stays zero."""
    floats = np.add(cells, 0.0, dtype=np.float64)  # which turns -0.0 into 0.0
    floats[np.isnan(floats)] = np.nan
    bits = floats.view(np.uint64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= keys
    return bits
