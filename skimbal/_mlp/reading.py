"""Arrays, sparse matrices and data frames, checked and read as a matrix of numbers.

A frame's `levels` hold one entry for each column: None for numbers, or the values of a
text or category column that are frequent enough to learn from. Such a column is read
as positions in that list, with -1 for any other value. Missing values are NaN.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import (
    is_into_dataframe,
    is_pandas_dataframe,
    is_polars_lazyframe,
)
from scipy import sparse
from sklearn.utils import check_array

from skimbal._mlp.columns import frequent_values, numbers, positions

Levels = list[list[Any] | None]

# Unscaled values beyond this overflow the squared gradients in single precision.
MAX_UNENCODED = 1e15
_ONLY_NUMBERS = (
    "An array must hold numbers; pass text, times and pd.NA in a data frame."
)


def as_table(X: Any) -> Any:
    """Return a frame as it is, and anything else as an array or a CSR matrix."""
    if is_into_dataframe(X):
        if 0 in X.shape:
            raise ValueError(f"X has shape {X.shape}; it needs a row and a column.")
        return X
    if is_polars_lazyframe(X):
        raise ValueError("X is a LazyFrame. Call collect() on it first.")
    if isinstance(X, np.ndarray) and X.dtype.kind == "O":
        try:
            X = X.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{error}. {_ONLY_NUMBERS}") from error
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if X.dtype.kind in "mM":
        raise ValueError(f"X has type {X.dtype}. {_ONLY_NUMBERS}")
    return X.astype(np.float64) if X.dtype == object else X


def learn_levels(X: Any) -> Levels | None:
    """Return a frame's levels, or None if there are only numbers to read."""
    if not is_into_dataframe(X):
        return None
    columns = nw.from_native(X, eager_only=True).iter_columns()
    levels = [frequent_values(column) for column in columns]
    return None if all(level is None for level in levels) else levels


def read(X: Any, levels: Levels | None, *, encoded: bool) -> Any:
    """Return a table as an array or a CSR matrix, copying at most a frame."""
    names = None
    if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
        names = nw.from_native(X, eager_only=True).columns
        X = _read_frame(X, levels)
    elif levels is not None:
        raise ValueError(
            "The model was fitted on a frame with text or category columns, so X must "
            f"be a frame too; got {type(X).__name__}."
        )
    _check_values(X, names, encoded)
    return X


def _read_frame(frame: Any, levels: Levels | None) -> np.ndarray:
    # pandas takes longer to hand over a column than the networks take to score a row.
    at_once = levels is None and is_pandas_dataframe(frame)
    if at_once and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan)
    X = np.empty(frame.shape, order="F")
    for j, column in enumerate(nw.from_native(frame, eager_only=True).iter_columns()):
        known = None if levels is None else levels[j]
        X[:, j] = numbers(column) if known is None else positions(column, known)
    return X


def _check_values(X: Any, names: list[str] | None, encoded: bool) -> None:
    """Refuse infinity and, where there is no encoding, missing or huge values."""
    values = X.data if sparse.issparse(X) else X
    if values.dtype.kind != "f" or not values.size:
        return
    if encoded:
        extremes = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        is_bad: Any = np.isinf
        remedy = "Replace it with a number, or with NaN if it is unknown."
    else:
        extremes = values.min(), values.max()
        is_bad = lambda x: ~(np.abs(x, dtype=np.float64) <= MAX_UNENCODED)  # noqa: E731
        remedy = (
            f"With encoding=None, X may hold no NaN or size above {MAX_UNENCODED:g}."
            " Use encoding='auto', or impute and scale X first."
        )
    if is_bad(np.array(extremes)).any():
        at = np.unravel_index(is_bad(values).argmax(), values.shape)
        j = int(X.indices[at] if sparse.issparse(X) else at[1])
        name = j if names is None else names[j]
        raise ValueError(f"Column {name!r} of X holds {values[at]}. {remedy}")
