"""X's own cells, to be shown beside their contributions."""

from numbers import Real

import numpy as np

from skimbal._columns.cells import Column, is_gap, one_by_one
from skimbal._columns.forms import FrameOrMatrix, columns_of
from skimbal._utils.arrays import Matrix
from skimbal._utils.validation import Header


def own_cells(X: FrameOrMatrix, header: Header) -> Matrix:
    """Copy X. A frame gives floats if all its columns hold numbers, and else objects.

    Each of those is a number, a text or NaN, which are all that shap can print.
    """
    if isinstance(X, Matrix):
        return X.copy()
    columns = columns_of(X, header)
    are_floats = all(
        c.has_number_type and c.array is not None for c in one_by_one(columns)
    )
    shape = len(columns[0].source), len(columns)
    cells = np.empty(shape, np.float64 if are_floats else object)
    for j, column in enumerate(one_by_one(columns)):
        cells[:, j] = column.array if are_floats else _printable(column)
    return cells


def _printable(column: Column) -> list[object]:
    source = column.source
    cells = source if isinstance(source, list) else source.to_list()
    return [c if type(c) in (float, int, str) else _number_or_text(c) for c in cells]


def _number_or_text(cell: object) -> object:
    if isinstance(cell, Real | np.bool_) and not isinstance(cell, np.timedelta64):
        return cell
    # An unused column may hold arrays, which cannot be asked whether they are missing.
    return np.nan if cell.__hash__ is not None and is_gap(cell) else str(cell)
