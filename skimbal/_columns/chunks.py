"""Learning from a later chunk of a column, which is training and so refuses less."""

from dataclasses import replace

import numpy as np

from skimbal._columns.base import Kind
from skimbal._columns.categorical import Categorical
from skimbal._columns.containers import Column
from skimbal._columns.datetime import Datetime
from skimbal._columns.numeric import Numeric
from skimbal._columns.words import Words


def partial_fit_kind(kind: Kind, column: Column) -> tuple[Kind, Column, np.ndarray]:
    """Return the kind that has seen a chunk, the cells that it reads, and their values.

    Numbers and dates allow words from the first chunk on that has one. A cell whose
    meaning is still open becomes a gap.
    """
    kind = kind.partial_fit(column)
    try:
        return kind, column, kind.transform(column)
    except ValueError:
        if not isinstance(kind, Numeric | Datetime | Categorical):
            raise
    lenient = kind
    if not isinstance(kind, Categorical):
        lenient = replace(kind, had_unparseable=True)
    column = column.keeping([can_read(lenient, cell) for cell in column.unique.values])
    values = lenient.transform(column)
    has_words = Words.infer(column, values, with_spellings=False) is not None
    return lenient if has_words else kind, column, values


def can_read(kind: Kind, cell: object) -> bool:
    """Return whether a kind takes a cell without raising."""
    try:
        if kind.read_cell(cell) is None:
            kind.transform(Column("", [cell]))
    except ValueError:
        return False
    return True
