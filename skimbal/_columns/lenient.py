"""Reading X without refusing any cell, to count those that `Schema.transform` would."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame
from scipy import sparse
from sklearn.base import BaseEstimator

from skimbal._columns.base import Kind, Unused
from skimbal._columns.cells import gap_mark
from skimbal._columns.chunks import can_read
from skimbal._columns.containers import Column, Records, is_scalar_type, iter_columns
from skimbal._columns.schema import Schema, Table, cells_for, gap_marks, is_invalid
from skimbal._columns.text import Text
from skimbal._columns.words import Words
from skimbal._utils.arrays import Matrix


@dataclass(frozen=True)
class LenientTable:
    """A table with NaN for each unreadable cell, and masks in the shape of X."""

    table: Table
    missing: Matrix
    unreadable: Matrix
    respelt: Matrix  # the gaps that are written as none was in training

    @classmethod
    def read(cls, X: Any, schema: Schema, estimator: BaseEstimator) -> Self:
        """Read X, which may have no rows. Only the wrong columns raise."""
        if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2:
            import pandas as pd

            X = pd.DataFrame(X, dtype=object)  # where a cell may be a list
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) == 2 and not shape[0]:
            schema.check_columns(X, estimator)
        elif not isinstance(X, list | tuple) or len(X):
            X = schema.validate(X, estimator)
            if isinstance(X, Matrix):
                return cls._from_matrix(X, schema)
            return cls._from_frame(X, schema)
        none = np.zeros((0, schema.header.n_columns), bool)
        return cls(Table(schema, np.empty((0, schema.width))), none, none, none)

    @classmethod
    def _from_frame(cls, X: IntoDataFrame | Records, schema: Schema) -> Self:
        n_own, texts = schema.header.n_columns, {}
        values = np.empty((len(X), schema.width), order="F")
        missing, unreadable, respelt = np.zeros((3, n_own, len(X)), bool)
        known_marks = set(schema.gap_marks)
        for j, column in enumerate(iter_columns(X, schema.header)):
            kind = schema.kind(j)
            column, values[:, j], unreadable[j] = _read(kind, column, schema.raw)
            missing[j] = np.isnan(values[:, j]) | _is_gap(column)
            new = {mark for _, mark in gap_marks(j, column, values[:, j]) - known_marks}
            if new and not isinstance(kind, Text):
                is_new = [gap_mark(cell) in new for cell in column.unique.values]
                respelt[j] = (column.unique.to_rows(is_new) == 1) & missing[j]
            for k in j, *schema.extra_columns(j):
                kind = schema.kind(k)
                if k != j:
                    own = cells_for(kind, column, values[:, j])
                    _, values[:, k], refused = _read(kind, own, schema.raw)
                    unreadable[j] |= refused
                if isinstance(kind, Words):
                    missing[j] &= np.isnan(values[:, k])
                elif isinstance(kind, Text):
                    texts[k] = kind.texts(column)
            missing[j] &= ~unreadable[j]
            unreadable[j] &= schema.kind(j) != Unused()
        return cls(Table(schema, values, texts), missing.T, unreadable.T, respelt.T)

    @classmethod
    def _from_matrix(cls, X: Matrix, schema: Schema) -> Self:
        X = X.astype(np.float64)  # a copy, to be written to
        cells = X if isinstance(X, np.ndarray) else X.data
        is_gap = np.isnan(cells)
        is_refused = is_invalid(cells, schema.raw) & ~is_gap
        for j, kind in schema.numeric_dates.items():
            at = (slice(None), j) if isinstance(X, np.ndarray) else X.indices == j
            column = Column(j, cells[at].tolist())
            is_refused[at] |= _read(kind, column, schema.raw)[2]
        cells[is_refused] = np.nan

        def shaped(mask: np.ndarray) -> Matrix:
            if isinstance(X, np.ndarray):
                return mask
            return sparse.csr_array((mask, X.indices, X.indptr), X.shape)

        masks = map(shaped, (is_gap, is_refused, np.zeros_like(is_gap)))
        return cls(schema.read_matrix(X), *masks)


def _read(
    kind: Kind, column: Column, raw: bool
) -> tuple[Column, np.ndarray, np.ndarray]:
    """Return the column without its refused cells, its values, and a mask of those."""
    with suppress(ValueError):
        values = kind.transform(column)
        _is_gap(column)  # which checks the cells of an unused column too
        is_refused = is_invalid(values, raw) & ~np.isnan(values)
        return column, np.where(is_refused, np.nan, values), is_refused
    cells = column.to_list()
    is_refused = np.array([not is_scalar_type(type(cell)) for cell in cells])
    pairs = zip(cells, is_refused, strict=True)
    column = Column(column.name, [None if bad else cell for cell, bad in pairs])
    is_kept = [can_read(kind, cell) for cell in column.unique.values]
    is_refused |= column.unique.to_rows(is_kept) == 0
    column = column.keeping(is_kept)
    values = kind.transform(column)
    is_refused |= is_invalid(values, raw) & ~np.isnan(values)
    return column, np.where(is_refused, np.nan, values), is_refused


def _is_gap(column: Column) -> np.ndarray:
    return column.unique.inverse < 0 if column.array is None else np.isnan(column.array)
