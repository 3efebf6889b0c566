"""Passes over X in blocks of rows, so that it is never copied or converted whole."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import assert_all_finite

from skimbal._threads import map_blocks, row_blocks

# Arguments of `check_array` that let a numeric X through without a copy or a pass
# over it. NaN and infinity spread to the results, where `check_finite` finds them.
AS_IT_IS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.dtype(code) for code in "dfe?" + np.typecodes["AllInteger"]],
    "ensure_all_finite": False,
}
# With a greater share of non-zero values, a dense product is the quicker.
MAX_DENSITY = 0.05


def project(X: Any, matrix: np.ndarray) -> np.ndarray:
    """Return `X @ matrix` in float64, and require X to be finite."""
    if issparse(X) or X.dtype == np.float64:
        product = _times(X, matrix)
    else:
        parts = map_blocks(
            lambda rows: _times(X[rows].astype(np.float64), matrix),
            row_blocks(*X.shape),
        )
        product = np.concatenate(list(parts))
    check_finite(product, X)
    return product


@np.errstate(invalid="ignore", over="ignore")
def _times(X: Any, matrix: np.ndarray) -> np.ndarray:
    return X @ matrix


def check_finite(result: np.ndarray, X: Any) -> None:
    """Require a result computed from X to be finite, and say why it is not."""
    if not np.isfinite(result).all():
        assert_all_finite(X, estimator_name="FisherDiscriminant", input_name="X")
        column = abs(X).max(axis=0).argmax()
        raise ValueError(
            f"The values in column {column} of X are too large: their products "
            "overflow float64. Divide the column by a constant."
        )


def take(X: Any, rows: np.ndarray) -> Any:
    """Copy rows of X as float64, into a C-ordered array unless they are very sparse."""
    if issparse(X):
        block = csr_array(X[rows], dtype=np.float64)
        block.sum_duplicates()
        is_sparse = block.nnz < MAX_DENSITY * len(rows) * X.shape[1]
        return block if is_sparse else block.toarray()
    # `take` is the quicker, but would first copy all of X into C order.
    block = X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
    return np.ascontiguousarray(block, dtype=np.float64)


def move_origin(block: Any, span: slice, row: int) -> np.ndarray:
    """Measure some rows, in place, from a value that each column takes. Return those.

    A constant column is then exactly zero, and a large offset costs no digits. The
    values are those of `row`, or zero where that keeps a column sparse.
    """
    n_rows, n_columns = span.stop - span.start, block.shape[1]
    if issparse(block):
        entries = slice(block.indptr[span.start], block.indptr[span.stop])
        columns = block.indices[entries]
        is_full = np.bincount(columns, minlength=n_columns) == n_rows
        origin = block[row : row + 1].toarray()[0] * is_full
        block.data[entries] -= origin[columns]
        return origin
    # NumPy is slow on short rows, so they are taken 32 at a time.
    origin, split = block[row].copy(), span.stop - n_rows % 32
    long_rows = block[span.start : split].reshape(-1, 32 * n_columns)
    long_rows -= np.tile(origin, 32)
    block[split : span.stop] -= origin
    return origin


def sum_products(block: Any, weights: np.ndarray | None, out: np.ndarray) -> None:
    """Write the weighted sums of the columns' products. The block is overwritten."""
    if weights is not None:
        block *= np.sqrt(weights)[:, np.newaxis]
    if issparse(block):
        (block.T @ block).toarray(out=out.T)  # the product is by column
    else:
        np.matmul(block.T, block, out=out)
