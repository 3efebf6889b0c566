"""Passes over X in slices of rows, so that it is never copied or converted whole."""

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import assert_all_finite

from skimbal._utils.arrays import Matrix
from skimbal._utils.parallel import map_in_threads, row_slices

# Arguments of `check_array` that let a numeric X through without a copy or a pass
# over it. NaN and infinity spread to the results, where `check_finite` finds them.
AS_IT_IS: dict[str, object] = {
    "accept_sparse": "csr",
    "dtype": [np.dtype(code) for code in "dfe?" + np.typecodes["AllInteger"]],
    "ensure_all_finite": False,
}
# With a greater share of non-zero values, a dense product is the quicker.
MAX_DENSITY = 0.05


def project(X: Matrix, matrix: np.ndarray) -> np.ndarray:
    """Return `X @ matrix` in float64, and require X to be finite."""
    if issparse(X) or X.dtype == np.float64:
        product = _times(X, matrix)
    else:
        parts = map_in_threads(
            lambda rows: _times(X[rows].astype(np.float64), matrix),
            row_slices(*X.shape),
        )
        product = np.concatenate(list(parts))
    check_finite(product, X)
    return product


@np.errstate(invalid="ignore", over="ignore")
def _times(X: Matrix, matrix: np.ndarray) -> np.ndarray:
    return X @ matrix


def check_finite(result: np.ndarray, X: Matrix) -> None:
    """Require a result computed from X to be finite, and say why it is not."""
    if not np.isfinite(result).all():
        assert_all_finite(X, estimator_name="FisherDiscriminant", input_name="X")
        column = abs(X).max(axis=0).argmax()
        raise ValueError(
            f"The values in column {column} of X are too large: their products "
            "overflow float64. Divide the column by a constant."
        )


def copy_rows(X: Matrix, rows: np.ndarray) -> Matrix:
    """Copy rows of X as float64, into a C-ordered array unless they are very sparse."""
    if isinstance(X, np.ndarray):
        # `take` is the quicker, but would first copy all of X into C order.
        taken = X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
        return np.ascontiguousarray(taken, dtype=np.float64)
    copy = csr_array(X[rows], dtype=np.float64)
    copy.sum_duplicates()
    is_sparse = copy.nnz < MAX_DENSITY * len(rows) * X.shape[1]
    return copy if is_sparse else copy.toarray()


def move_origin(X: Matrix, span: slice, row: int) -> np.ndarray:
    """Subtract an origin from the rows `span` of X, in place, and return it.

    The origin is the row `row`, but zero where that keeps a column sparse. A constant
    column becomes exactly zero, and a large offset costs no digits.
    """
    if isinstance(X, np.ndarray):
        origin = X[row].copy()
        X[span] -= origin
        return origin
    entries = slice(X.indptr[span.start], X.indptr[span.stop])
    columns = X.indices[entries]
    is_full = np.bincount(columns, minlength=X.shape[1]) == span.stop - span.start
    origin = X[row : row + 1].toarray()[0] * is_full
    X.data[entries] -= origin[columns]
    return origin


def sum_products(X: Matrix, weights: np.ndarray | None, out: np.ndarray) -> None:
    """Write the weighted sums of the columns' products to `out`. X is overwritten."""
    if weights is not None:
        X *= np.sqrt(weights)[:, np.newaxis]
    if isinstance(X, np.ndarray):
        np.matmul(X.T, X, out=out)
    else:
        (X.T @ X).toarray(out=out.T)  # the product is by column
