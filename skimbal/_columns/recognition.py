"""Which kind each training column is."""

from datetime import date, timedelta

import numpy as np

from skimbal._columns.category import Category, Code, seldom_repeats
from skimbal._columns.cells import Column
from skimbal._columns.dates import Date
from skimbal._columns.kinds import Kind, Unused
from skimbal._columns.number import Number
from skimbal._columns.text import Text
from skimbal._utils.arrays import Matrix


def recognise(column: Column, is_declared: bool) -> tuple[Kind, np.ndarray]:
    """Return how to read a training column, and the numbers that this gives."""
    kind = _kind_of(column, is_declared)
    numbers = kind.read(column)
    if constant_columns(numbers[:, None])[0]:
        return Unused(), Unused().read(column)
    return kind, numbers


def _kind_of(column: Column, is_declared: bool) -> Kind:
    if column.array is None and np.ptp(column.distinct.rows) == 0:
        return Unused()
    if is_declared or (column.has_category_type and not _holds_varied_times(column)):
        return Code.recognise(column) or Category.learn(column)
    if found := Date.recognise(column) or Number.recognise(column):
        return found
    if text := Text.recognise(column):
        return text
    cells = column.distinct.values
    if len(cells) == len(column.source) and all(
        isinstance(c, str | bytes) for c in cells
    ):
        return Unused()
    return Code.recognise(column) or Category.learn(column)


def _holds_varied_times(column: Column) -> bool:
    """Return whether the cells are dates or durations, most of them rare."""
    cells = column.distinct.values
    return all(isinstance(c, date | timedelta) for c in cells) and seldom_repeats(
        column
    )


def constant_columns(X: Matrix) -> np.ndarray:
    """Mark the columns that have one finite value in every row, or none in any."""
    if isinstance(X, np.ndarray):
        # Most columns vary within a few rows, which spares a pass over all the rest.
        found = np.ones(X.shape[1], bool)
        first, step = X[0], max(1, 2**16 // max(X.shape[1], 1))
        for start in range(0, len(X), step):
            rows, expected = X[start : start + step, found], first[found]
            is_same = (rows == expected) | (np.isnan(rows) & np.isnan(expected))
            found[found] = is_same.all(axis=0)
            if not found.any():
                break
        return found & ~np.isinf(first)
    n_entries = np.zeros(X.shape[1], np.intp)
    for start in range(0, X.nnz, step := max(2**20, X.shape[1])):
        part = slice(start, start + step)
        n_entries += np.bincount(X.indices[part][X.data[part] != 0], None, X.shape[1])
    found = n_entries == 0
    full = np.flatnonzero(n_entries >= X.shape[0])
    full = full[constant_columns(X[:100, full].toarray())]
    if len(full):
        found[full] = constant_columns(X[:, full].toarray())
    return found
