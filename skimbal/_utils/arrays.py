"""Names for the types of arrays and labels, and taking rows of the user's data."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_random_state, indexable

Matrix: TypeAlias = np.ndarray | sparse.csr_array | sparse.csr_matrix
Label: TypeAlias = Hashable
Seed: TypeAlias = int | np.random.RandomState | None
# The user's keyword arguments for an estimator's `fit` or for a scorer.
Metadata: TypeAlias = Mapping[str, object]


def draw_seed(random_state: Seed) -> int:
    """Turn a `random_state` into a seed for NumPy's generators."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def take(data: Any, rows: np.ndarray | slice | None) -> Any:
    """Return some rows of an array, frame, sparse matrix or list, in the same form.

    None stands for all rows, and for data that was not given.
    """
    if data is None or rows is None:
        return data
    return _safe_indexing(*indexable(data), rows)


def is_empty(X: Any) -> bool:
    """Return whether X is a batch of no rows, in any container."""
    return count_rows(X) == 0


def to_dense(matrix: Matrix) -> np.ndarray:
    """Return a sparse matrix as an array, and an array as it is."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def dense_columns(values: Matrix, columns: np.ndarray | Sequence[int]) -> np.ndarray:
    """Return the columns at rising positions, dense and in double precision."""
    if len(columns) < values.shape[1]:
        values = values[:, np.asarray(columns, np.intp)]
    return np.asarray(to_dense(values), np.float64)


def take_metadata(
    metadata: Metadata, rows: np.ndarray | None, n_rows: int
) -> dict[str, object]:
    """Take rows of the arguments that have a value a row, and keep the others whole."""
    return {
        name: take(value, rows) if count_rows(value) == n_rows else value
        for name, value in metadata.items()
    }


def count_rows(value: object) -> int | None:
    """Return the length of a list or of anything with a shape, or else None."""
    if isinstance(value, list | tuple):
        return len(value)
    shape = getattr(value, "shape", ())
    return shape[0] if shape else None
