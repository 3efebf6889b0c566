"""The forms in which X comes, brought down to a frame, records or a matrix."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import (
    is_into_dataframe,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_polars_lazyframe,
)
from narwhals.stable.v2.typing import IntoDataFrame
from scipy.sparse import issparse
from sklearn.utils import check_array

from skimbal._columns.cells import Column
from skimbal._utils.arrays import Matrix
from skimbal._utils.validation import Header

Records: TypeAlias = list[Mapping[str, object]]
FrameOrMatrix: TypeAlias = IntoDataFrame | Records | Matrix

_ONLY_NUMBERS = (
    "An array must hold numbers; pass text, times and pd.NA in a data frame."
)


def as_frame_or_matrix(X: Any) -> FrameOrMatrix:
    """Return a frame or records as they are, and all else as an array or CSR."""
    if isinstance(X, Mapping) and not issparse(X):
        raise ValueError(
            "X is a dict. Pass one record as [record], and columns as a data frame."
        )
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _as_records(X)
    if is_polars_lazyframe(X):
        raise ValueError("X is a LazyFrame. Call collect() on it first.")
    if not is_into_dataframe(X):
        return _as_matrix(X)
    if 0 in (shape := np.shape(X)):
        raise ValueError(f"X has shape {shape}; it needs a row and a column.")
    return X


def header_of(X: FrameOrMatrix) -> Header:
    """Describe X. The columns of records are all their keys."""
    if not isinstance(X, list):
        return Header.from_data(X)
    names = list(dict.fromkeys(key for record in X for key in record))
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"The records of X need keys that are text; got {names}.")
    return Header(len(names), np.array(names, object))


def columns_of(X: IntoDataFrame | Records, header: Header) -> list[Column]:
    """Return the columns of a frame, or those of records that the header names."""
    if isinstance(X, list):
        if header.names is None:
            raise ValueError(
                "Records are matched to columns by name, but the model was fitted "
                "without column names. Pass X in the form that it had in training."
            )
        return [Column(name, _cells(X, name)) for name in header.names]
    if is_pandas_dataframe(X):
        return [Column(name, series) for name, series in X.items()]
    frame = nw.from_native(X, eager_only=True)
    return [Column(series.name, series) for series in frame.iter_columns()]


def only_row(X: object, names: list[str]) -> list[object] | None:
    """Return the cells of X, if it is one record or one row with these columns."""
    if type(X) is list:
        if len(X) == 1 and type(record := X[0]) is dict:
            with suppress(KeyError):
                return [record[name] for name in names]
    elif is_pandas_dataframe(X):
        if len(X) == 1 and X.columns.tolist() == names:
            cells = _first_row(X).tolist()
            return [float(c) if isinstance(c, np.floating) else c for c in cells]
    elif is_polars_dataframe(X) and len(X) == 1 and X.columns == names:
        return list(X.row(0))
    return None


def named_column(X: FrameOrMatrix, name: str, option: str) -> Column:
    """Return the column of a frame or of records that one of the options names."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return Column(name, _cells(_as_records(X), name))
    if not is_into_dataframe(X):
        raise ValueError(
            f"{option} names the column {name!r}, but X has no column names. Pass a "
            f"data frame or a list of dicts; got {type(X).__name__}."
        )
    is_pandas = is_pandas_dataframe(X)
    frame = X if is_pandas else nw.from_native(X, eager_only=True)
    if (count := list(frame.columns).count(name)) != 1:
        raise ValueError(
            f"{option} names the column {name!r}, but X has {count or 'none'} of that "
            f"name. Its columns are {list(frame.columns)}."
        )
    return Column(name, frame[name])


def _first_row(frame: Any) -> Any:
    """Return the first row of a pandas frame as objects, each of its column's type."""
    # Indexing is far faster than `to_numpy` on columns of strings. But it casts the row
    # to a common dtype, which rounds long integers, or raises if they are Arrow's or a
    # date is out of range. So its result is used only if nothing had to be cast.
    with suppress(ValueError):
        if (row := frame.iloc[0]).dtype == object:
            return row
    return frame.to_numpy(object)[0]


def _as_records(X: Sequence[Mapping[str, object]]) -> Records:
    for i, record in enumerate(X):
        if not isinstance(record, Mapping):
            raise ValueError(
                f"X is a list of dicts, but row {i} is a {type(record).__name__}."
            )
    return list(X)


def _cells(records: Records, key: str) -> list[object]:
    for i, record in enumerate(records):
        if key not in record:
            raise ValueError(
                f"Record {i} of X has no key {key!r}. Give it None if it is missing."
            )
    return [record[key] for record in records]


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
