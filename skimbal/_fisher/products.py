"""Products with X that are accurate, and never copy or convert it whole.

X may be dense or sparse, of any numeric type, and larger than memory. It is not scanned
for NaN and infinity in advance: they spread to the results, which are far smaller.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import assert_all_finite

from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import map_in_threads, row_slices

# Arguments of `check_array` that accept a numeric X without a copy or a pass over it.
WITHOUT_COPY: dict[str, object] = {
    "accept_sparse": "csr",
    "dtype": [np.dtype(code) for code in "dfe?" + np.typecodes["AllInteger"]],
    "ensure_all_finite": False,
}
# With a greater share of non-zero values, a dense product is the quicker.
MAX_DENSITY = 0.05


def project(X: Matrix, matrix: np.ndarray) -> np.ndarray:
    """Return `X @ matrix` in float64, and require X to be finite."""
    if issparse(X) or X.dtype == np.float64:
        product = _multiply(X, matrix)
    else:
        parts = map_in_threads(
            lambda rows: _multiply(X[rows].astype(np.float64), matrix),
            row_slices(*X.shape),
        )
        product = np.concatenate(list(parts))
    check_finite(product, X)
    return product


def check_finite(result: np.ndarray, X: Matrix) -> None:
    """Require a result computed from X to be finite, and say why it is not."""
    if not np.isfinite(result).all():
        assert_all_finite(X, estimator_name="FisherDiscriminant", input_name="X")
        column = abs(X).max(axis=0).argmax()
        raise ValueError(
            f"The values in column {column} of X are too large: their products "
            "overflow float64. Divide the column by a constant."
        )


@dataclass(frozen=True)
class ShiftedRows:
    """A float64 copy of the rows that have weight, sorted and shifted by class.

    This is the shifted-data algorithm for variances. Each class is measured from one of
    its own rows, so a constant column becomes exactly zero and a large offset costs no
    digits. Unlike centring, it can leave a sparse column as it is.
    """

    X: Matrix
    weights: np.ndarray | None
    spans: dict[int, slice]  # the rows of each class that has any, by its code
    origins: np.ndarray  # (n_classes, n_features) What was subtracted.

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")
    def from_rows(cls, X: Matrix, labels: Labels) -> Self:
        """Copy the rows, and shift each class by its heaviest one."""
        order = np.concatenate(labels.class_rows)
        X = _copy_rows(X, order)
        weights = None if labels.weights is None else labels.weights[order]
        spans, origins, start = {}, np.zeros((len(labels.classes), X.shape[1])), 0
        for code, rows in enumerate(labels.class_rows):
            if len(rows):
                spans[code] = span = slice(start, start + len(rows))
                heaviest = 0 if weights is None else weights[span].argmax()
                origins[code] = _subtract_row(X, span, start + heaviest)
                start = span.stop
        return cls(X, weights, spans, origins)

    @np.errstate(invalid="ignore", over="ignore")
    def shifted_means(self) -> np.ndarray:
        """Return each class's mean, less its origin."""
        means = np.zeros_like(self.origins)
        weights = np.ones(self.X.shape[0]) if self.weights is None else self.weights
        for code, span in self.spans.items():
            means[code] = weights[span] @ self.X[span] / weights[span].sum()
        return means


def sum_products(X: Matrix, weights: np.ndarray | None, out: np.ndarray) -> None:
    """Write the weighted sums of the columns' products to `out`. X is overwritten."""
    if weights is not None:
        X *= np.sqrt(weights)[:, np.newaxis]
    if isinstance(X, np.ndarray):
        np.matmul(X.T, X, out=out)
    else:
        (X.T @ X).toarray(out=out.T)  # the product is in column order


@np.errstate(invalid="ignore", over="ignore")
def _multiply(X: Matrix, matrix: np.ndarray) -> np.ndarray:
    return X @ matrix


def _copy_rows(X: Matrix, rows: np.ndarray) -> Matrix:
    """Copy rows of X as float64, into a C-ordered array unless they are very sparse."""
    if isinstance(X, np.ndarray):
        # `take` is the quicker, but would first copy all of X into C order.
        taken = X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]
        return np.ascontiguousarray(taken, dtype=np.float64)
    copy = csr_array(X[rows], dtype=np.float64)
    copy.sum_duplicates()
    is_sparse = copy.nnz < MAX_DENSITY * len(rows) * X.shape[1]
    return copy if is_sparse else copy.toarray()


def _subtract_row(X: Matrix, span: slice, row: int) -> np.ndarray:
    """Subtract one row from the rows `span` of X, in place, and return it.

    In sparse X, a column that has zeros in the span is left alone, to stay sparse.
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
