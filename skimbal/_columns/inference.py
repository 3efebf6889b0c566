"""Inferring what each training column is. All such guesses are made here.

`infer_kind` decides how a column is read. It tries dates, numbers and free text in
turn, and what is none of these is categorical. Constant columns, and strings that never
repeat, are unused.

`infer_number_role` says what a numeric column may stand for besides a quantity, such
as a time or an id. That does not change how it is read, only how it is encoded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from skimbal._columns.base import Kind, Unused
from skimbal._columns.categorical import Categorical, NumericCategorical, seldom_repeats
from skimbal._columns.cells import EPOCH_SECONDS
from skimbal._columns.containers import Column
from skimbal._columns.datetime import Datetime
from skimbal._columns.numeric import Numeric
from skimbal._columns.text import Text
from skimbal._utils.arrays import Matrix
from skimbal._utils.validation import Header

ColumnSelection: TypeAlias = Sequence[str] | Sequence[int] | np.ndarray | None
ColumnKinds: TypeAlias = Mapping[str, str] | Mapping[int, str] | None

# Fewer rows than this do not show whether whole numbers are ids or serial numbers.
MIN_ID_ROWS = 500
MIN_SERIAL_UNIQUE_SHARE = 0.98
MAX_COUNTER_STEP = 10  # on average, from one serial number to the next


def infer_kind(column: Column, is_categorical: bool) -> tuple[Kind, np.ndarray]:
    """Return a kind fitted on a training column, and the column as it transforms it.

    `is_categorical` says whether the user declared it so.
    """
    kind = _first_matching_kind(column, is_categorical)
    values = kind.transform(column)
    if constant_columns(values[:, None])[0]:  # as "1" and "1.0" are, once parsed
        return Unused(), Unused().transform(column)
    return kind, values


def _first_matching_kind(column: Column, is_categorical: bool) -> Kind:
    if column.array is None and np.ptp(column.unique.inverse) == 0:
        return Unused()
    if column.has_categorical_dtype and not is_categorical:
        is_categorical = not _holds_varied_times(column)
    if not is_categorical:
        if (
            kind := Datetime.infer(column)
            or Numeric.infer(column)
            or Text.infer(column)
        ):
            return kind
        if _holds_unique_strings(column):
            return Unused()
    return NumericCategorical.infer(column) or Categorical.fit(column)


def _holds_varied_times(column: Column) -> bool:
    """Return whether the cells are dates or durations, most of them rare."""
    are_times = all(isinstance(c, date | timedelta) for c in column.unique.values)
    return are_times and seldom_repeats(column)


def _holds_unique_strings(column: Column) -> bool:
    cells = column.unique.values
    never_repeats = len(cells) == len(column.source)
    return never_repeats and all(isinstance(cell, str | bytes) for cell in cells)


@dataclass(frozen=True)
class NumberRole:
    """What a numeric column may stand for. A plain quantity has none of these."""

    is_date: bool  # seconds since 1970
    is_counter: bool  # rises with time: finer timestamps, or serials with few skipped
    is_serial: bool  # whole numbers that hardly repeat, and are not dates
    may_be_id: bool  # whole numbers that repeat


def infer_number_role(values: np.ndarray) -> NumberRole:
    """Infer the role of a numeric column from its values, none of them missing."""
    low, high = values.min(), values.max()
    is_timestamp = bool(are_timestamps(low, high))
    is_date = is_timestamp and bool(high < EPOCH_SECONDS[1])
    may_be_id = is_serial = False
    if len(values) >= MIN_ID_ROWS and low < high and (values == np.floor(values)).all():
        may_be_id = len(np.unique(values)) < MIN_SERIAL_UNIQUE_SHARE * len(values)
        is_serial = not may_be_id and not is_date
    skips_few = is_serial and bool(high - low < MAX_COUNTER_STEP * len(values))
    return NumberRole(
        is_date=is_date,
        is_counter=(is_timestamp and not is_date) or skips_few,
        is_serial=is_serial,
        may_be_id=may_be_id,
    )


def are_timestamps(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Mark the ranges that lie among the seconds since 1970, or a finer unit's."""
    earliest, latest = np.outer(EPOCH_SECONDS, [1, 1e3, 1e6, 1e9])
    is_within = (earliest < low[..., None]) & (high[..., None] < latest)
    return is_within.any(axis=-1) & (low < high)


def constant_columns(X: Matrix) -> np.ndarray:
    """Mark the columns that have one finite value in every row, or none in any."""
    if not isinstance(X, np.ndarray):
        return _constant_sparse_columns(X)
    # Most columns vary within a few rows, which spares a pass over all the rest.
    is_constant = np.ones(X.shape[1], bool)
    first, step = X[0], max(1, 2**16 // max(X.shape[1], 1))
    for start in range(0, len(X), step):
        rows, expected = X[start : start + step, is_constant], first[is_constant]
        is_same = (rows == expected) | (np.isnan(rows) & np.isnan(expected))
        is_constant[is_constant] = is_same.all(axis=0)
        if not is_constant.any():
            break
    return is_constant & ~np.isinf(first)


def _constant_sparse_columns(X: csr_array) -> np.ndarray:
    """Mark the columns that are all zero, and those with no zero that do not vary."""
    n_nonzero = np.zeros(X.shape[1], np.intp)
    for start in range(0, X.nnz, step := max(2**20, X.shape[1])):
        part = slice(start, start + step)
        n_nonzero += np.bincount(X.indices[part][X.data[part] != 0], None, X.shape[1])
    is_constant = n_nonzero == 0
    full = np.flatnonzero(n_nonzero >= X.shape[0])
    full = full[constant_columns(X[:100, full].toarray())]
    if len(full):
        is_constant[full] = constant_columns(X[:, full].toarray())
    return is_constant


def categorical_mask(selection: ColumnSelection, header: Header) -> np.ndarray:
    """Return `categorical_features` as a mask of the columns."""
    n_columns = header.n_columns
    mask = np.zeros(n_columns, bool)
    if selection is None:
        return mask
    items = np.array(selection if np.ndim(selection) == 1 else [None], object).tolist()
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of length {len(items)}, but X has "
                f"{n_columns} columns."
            )
        return np.array(items)
    if all(isinstance(item, int | np.integer) for item in items):
        if outside := [int(j) for j in items if not 0 <= j < n_columns]:
            raise ValueError(
                f"categorical_features has the positions {outside}, but those of X "
                f"run from 0 to {n_columns - 1}."
            )
        mask[items] = True
        return mask
    if not all(isinstance(item, str) for item in items):
        raise ValueError(
            "categorical_features must be a list of names, a list of positions or a "
            f"boolean mask; got {selection!r}."
        )
    if header.names is None:
        raise ValueError(
            "categorical_features has names, but X has no column names. Pass "
            "positions, or a data frame."
        )
    if unknown := sorted(map(str, set(items) - set(header.names))):
        raise ValueError(f"categorical_features names {unknown}, which X lacks.")
    return np.isin(header.names, items)
