"""Inferring what each training column is. All such guesses are made here.

`fit_kind` decides how a column is read. Unless its kind is declared, it tries dates,
numbers and text in turn, and what is none of these is categorical. Constant columns are
unused. `extra_kinds` adds further readings, for the cells that the first would lose.

`infer_number_role` says what a numeric column may stand for besides a quantity, such
as a time or an id. That does not change how it is read, only how it is encoded.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from scipy.sparse import csr_array

from skimbal._columns.base import MIN_VARIED_VALUES, Kind, ParseResult, Unused
from skimbal._columns.categorical import Categorical, NumericCategorical, seldom_repeats
from skimbal._columns.cells import EPOCH_SECONDS
from skimbal._columns.containers import Column
from skimbal._columns.datetime import Datetime
from skimbal._columns.numeric import Numeric
from skimbal._columns.text import ShortText, Text, extra_text_kinds
from skimbal._columns.words import Words
from skimbal._utils.arrays import Matrix

# Fewer rows than this do not show whether whole numbers are ids or serial numbers.
MIN_ID_ROWS = 500
MIN_SERIAL_UNIQUE_SHARE = 0.98
YEARS = 1970, 2100
MAX_COUNTER_STEP = 10  # on average, from one serial number to the next

_BARE_NUMBER = "0123456789+-.,'()eE "


def fit_kind(column: Column, declared: str | None) -> tuple[Kind, np.ndarray]:
    """Return a kind fitted on a training column, and the column as it transforms it.

    `declared` names the kind that the user gave the column, if any.
    """
    if declared == "unused" or _holds_one_value(column):
        return Unused(), Unused().transform(column)
    kind = _DECLARED[declared](column) if declared else _first_matching_kind(column)
    values = kind.transform(column)
    if not constant_columns(values[:, None])[0]:  # as "1" and "1.0" are, once parsed
        return kind, values
    if declared == "number" and np.isnan(values[0]):
        _check_no_words(column)
    return Unused(), Unused().transform(column)


def extra_kinds(
    kind: Kind, column: Column, values: np.ndarray, with_spellings: bool
) -> tuple[Kind, ...]:
    """Return the further ways to read a column, of which a kind has read `values`.

    With `with_spellings`, these may tell apart cells that the kind reads alike.
    """
    extras, is_number = kind.extra_kinds(column), kind.name == "number"
    is_marked = is_number and with_spellings and _is_partly_marked(column)
    if kind.name in ("number", "date"):
        words = Words.infer(column, values, with_spellings=is_number and with_spellings)
        if words:
            extras += (words,)
            # Many different words may be of use as text, as other categories are.
            kind, column = words, words.select(column, values)
    if is_marked:
        return *extras, ShortText()
    return (*extras, *extra_text_kinds(kind, column)) if with_spellings else extras


def _is_partly_marked(column: Column) -> bool:
    """Return whether many numbers are bare, and many like "<9.5" or "REFUND 9.5"."""
    cells = column.unique.values if column.array is None else []
    n_marked = sum(isinstance(c, str) and bool(c.strip(_BARE_NUMBER)) for c in cells)
    return min(n_marked, len(cells) - n_marked) >= MIN_VARIED_VALUES


def _first_matching_kind(column: Column) -> Kind:
    if column.has_categorical_dtype and not _holds_varied_times(column):
        has_strings = any(isinstance(cell, str) for cell in column.unique.values)
        return (Text.infer(column) if has_strings else None) or _fit_categories(column)
    if kind := Datetime.infer(column) or Numeric.infer(column) or Text.infer(column):
        return kind
    return Unused() if _holds_unique_strings(column) else _fit_categories(column)


def _fit_categories(column: Column) -> Kind:
    return NumericCategorical.infer(column) or Categorical.fit(column)


_DECLARED: dict[str, Callable[[Column], Kind]] = {
    "number": Numeric.fit,
    "category": _fit_categories,
    "date": Datetime.fit,
    "text": lambda column: Text(),
}


def _check_no_words(column: Column) -> None:
    """Refuse a column that is declared a number, but has only words."""
    cells = column.unique.values
    parsed = ParseResult.from_numbers(column, cells, np.full(len(cells), np.nan))
    if parsed.unparseable:
        raise column.error(
            f"is declared a 'number', but holds only values such as "
            f"{min(parsed.unparseable)!r}. Convert it, or change column_kinds."
        )


def _holds_one_value(column: Column) -> bool:
    return column.array is None and np.ptp(column.unique.inverse) == 0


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
    is_counter: bool  # rises with time: years, finer timestamps, or dense serials
    is_serial: bool  # whole numbers that hardly repeat, and are not dates
    # Whole numbers that repeat. Among fractions, an oversampler's rows would stand out
    # as the values that do not.
    may_be_id: bool


def infer_number_role(values: np.ndarray) -> NumberRole:
    """Infer the role of a numeric column from its values, none of them missing."""
    low, high = values.min(), values.max()
    is_timestamp = bool(are_timestamps(low, high))
    is_date = is_timestamp and bool(high < EPOCH_SECONDS[1])
    n_unique, are_whole = len(np.unique(values)), (values == np.floor(values)).all()
    are_many = bool(are_whole) and len(values) >= MIN_ID_ROWS and n_unique > 1
    may_be_id = are_many and n_unique < MIN_SERIAL_UNIQUE_SHARE * len(values)
    is_serial = are_many and not may_be_id and not is_date
    is_year = bool(are_whole and YEARS[0] <= low < high <= YEARS[1])
    skips_few = is_serial and bool(high - low < MAX_COUNTER_STEP * len(values))
    return NumberRole(
        is_date=is_date,
        is_counter=(is_timestamp and not is_date) or skips_few or is_year,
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
