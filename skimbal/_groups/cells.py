"""Any X as a matrix of numbers, in which rows can be compared.

The tuner wraps any classifier, so X may hold what the networks would refuse: images,
documents, infinity or lists in cells. Nothing is refused here. A cell that is no number
becomes a checksum of its text, which is the same in every process and container.
"""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe
from scipy import sparse

from skimbal._columns.cells import (
    EXACT_INTEGERS,
    checksum,
    datetime64_to_seconds,
    to_number,
    to_scalar,
)
from skimbal._columns.containers import Column, frame_columns
from skimbal._columns.date_numbers import are_digit_dates
from skimbal._columns.datetime import Datetime
from skimbal._columns.inference import MIN_SERIAL_UNIQUE_SHARE, are_timestamps
from skimbal._columns.schema import Table
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.hashing import hash_rows

N_SCREENED_ROWS = 200
MAX_EXACT_DIGITS = 15


@dataclass(frozen=True)
class Cells:
    """A number for each cell of X, equal where the cells are. Never write to it."""

    values: Matrix
    names: tuple[Hashable, ...] = ()  # of the columns, if they have any
    dates: tuple[int, ...] = ()  # the columns whose type or text shows them to be dates

    @classmethod
    def from_table(cls, table: Table) -> Self:
        """Take the cells as a network has read them."""
        names, kinds = table.schema.header.names, table.schema.kinds or ()
        dates = tuple(j for j, kind in enumerate(kinds) if kind.name == "date")
        values = table.values
        if table.schema.extras:
            values = values[:, : table.schema.header.n_columns]
        return cls(values, () if names is None else tuple(names), dates)

    @classmethod
    def from_data(cls, X: Any) -> Self:
        """Read a frame, records, a matrix, or a sequence of any other rows."""
        if sparse.issparse(X):
            return cls(sparse.csr_array(X))
        if is_into_dataframe(X):
            return cls._from_columns(frame_columns(X), np.shape(X))
        if keys := _common_keys(X):
            columns = (Column(key, [record[key] for record in X]) for key in keys)
            return cls._from_columns(columns, (len(X), len(keys)))
        array = _as_array(X)
        if array.dtype.kind in "biuf":
            return cls(array)
        columns = (Column(j, list(cells)) for j, cells in enumerate(array.T))
        return cls._from_columns(columns, array.shape)

    @classmethod
    def _from_columns(cls, columns: Iterable[Column], shape: tuple[int, ...]) -> Self:
        values, names, dates = np.empty(shape, order="F"), [], []
        for j, column in enumerate(columns):
            try:
                values[:, j] = _read(column)
            except (TypeError, ValueError):  # cells that are not single values
                values[:, j] = list(map(_checksum_of_object, column.to_list()))
            names.append(column.name)
            if _holds_dates(column):
                dates.append(j)
        return cls(values, tuple(names), tuple(dates))

    def __len__(self) -> int:
        return self.values.shape[0]

    def describe(self, columns: np.ndarray) -> str:
        """Name some columns, for a message."""
        names = [self.names[j] if self.names else j for j in columns.tolist()]
        if None in names:
            return "rare non-zero values"
        return f"column{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"

    @cached_property
    def hashes(self) -> np.ndarray:
        """A hash of each row."""
        return hash_rows(self.values)

    @cached_property
    def dates_and_row_ids(self) -> np.ndarray:
        """The columns in which two records of the same event may differ.

        Row ids are whole numbers, such as the checksums of strings, that hardly repeat.
        """
        sample = self.values[:: len(self) // N_SCREENED_ROWS + 1]
        columns = np.arange(sample.shape[1])
        if not isinstance(sample, np.ndarray):
            n_nonzero = np.bincount(sample.indices, minlength=len(columns))
            columns = columns[n_nonzero > sample.shape[0] / 2]
        sample = dense_columns(sample, columns)
        is_date = are_timestamps(np.fmin.reduce(sample), np.fmax.reduce(sample))
        row_ids = [
            j
            for j in columns[_are_row_ids(sample)].tolist()
            if _are_row_ids(dense_columns(self.values, [j]))
        ]
        return np.unique([*self.dates, *columns[is_date], *row_ids]).astype(np.intp)


def _common_keys(X: Any) -> list[Hashable]:
    """Return the keys of X, if it is records that all have the same ones."""
    if not (isinstance(X, list | tuple) and isinstance(first := X[0], Mapping)):
        return []
    are_alike = all(isinstance(r, Mapping) and r.keys() == first.keys() for r in X)
    return list(first) if are_alike else []


def _as_array(X: Any) -> np.ndarray:
    """Return rows of one shape flattened, and any others as a column of objects."""
    try:
        array = np.asarray(X) if hasattr(X, "__array__") else np.array(X, object)
    except ValueError:  # arrays that differ in shape beyond their first axis
        array = np.fromiter(X, object)
    if array.dtype == object and array.ndim > 1:
        with suppress(TypeError, ValueError):
            array = array.astype(np.float64)
    return array.reshape(len(array), -1)


def _read(column: Column) -> np.ndarray:
    if (array := column.array) is not None:
        return datetime64_to_seconds(array) if array.dtype.kind == "M" else array
    return column.unique.to_rows([_read_cell(cell) for cell in column.unique.values])


def _read_cell(cell: object) -> float:
    if isinstance(cell, int) and abs(cell) >= EXACT_INTEGERS:
        cell = str(cell)
    if not isinstance(scalar := to_scalar(cell), str):
        return to_number(scalar)
    text = scalar.strip().casefold()
    if len(text) <= MAX_EXACT_DIGITS or not text.isdecimal():
        with suppress(ValueError):
            return to_number(text)
    return -checksum(text)  # so that it looks like no timestamp


def _checksum_of_object(cell: object) -> int:
    # The repr of a long array leaves most of it out.
    return -checksum(repr(cell.tolist() if isinstance(cell, np.ndarray) else cell))


def _holds_dates(column: Column) -> bool:
    """Judge by a sample, since dates are compared without being parsed."""
    if column.array is not None:
        return column.array.dtype.kind == "M" or are_digit_dates(column.array)
    with suppress(TypeError, ValueError):
        return Datetime.infer(Column(column.name, column.unique.sample)) is not None
    return False


def _are_row_ids(cells: np.ndarray) -> np.ndarray:
    """Mark the columns of whole numbers that hardly repeat."""
    is_id = ~(cells > np.floor(cells)).any(axis=0)
    ordered = np.sort(cells[:, is_id], axis=0)
    n_repeats = np.count_nonzero(ordered[1:] == ordered[:-1], axis=0)
    n_present = np.count_nonzero(~np.isnan(ordered), axis=0)
    is_id[is_id] = n_present - n_repeats > MIN_SERIAL_UNIQUE_SHARE * n_present
    return is_id
