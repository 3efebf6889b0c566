"""The forms in which X comes, brought down to two: a frame or a matrix."""

from typing import Any, TypeAlias

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_polars_lazyframe
from narwhals.stable.v2.typing import IntoDataFrame
from sklearn.utils import check_array

from skimbal._core.arrays import Matrix

FrameOrMatrix: TypeAlias = IntoDataFrame | Matrix

_ONLY_NUMBERS = (
    "An array must hold numbers; pass text, times and pd.NA in a data frame."
)


def as_frame_or_matrix(X: Any) -> FrameOrMatrix:
    """Return a frame as it is, and anything else as an array or a CSR matrix."""
    if is_polars_lazyframe(X):
        raise ValueError("X is a LazyFrame. Call collect() on it first.")
    if not is_into_dataframe(X):
        return _as_matrix(X)
    if 0 in (shape := np.shape(X)):
        raise ValueError(f"X has shape {shape}; it needs a row and a column.")
    return X


def _as_matrix(X: Any) -> Matrix:
    if isinstance(X, np.ndarray) and X.dtype == object:
        try:
            X = X.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{error}. {_ONLY_NUMBERS}") from error
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if X.dtype.kind in "mM":
        raise ValueError(f"X has type {X.dtype}. {_ONLY_NUMBERS}")
    return X.astype(np.float64) if X.dtype == object else X
