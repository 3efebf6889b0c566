"""Kinds that interpret nothing: for `encoding=None`, and for models saved by 0.2.0."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import SupportsFloat, cast

import numpy as np

from skimbal._columns.cells import Column
from skimbal._columns.kinds import Kind
from skimbal._columns.scalars import array_seconds, bare_number, seconds
from skimbal._persistence.codec import saved_as


@saved_as("Number")
@dataclass(frozen=True)
class StrictNumber(Kind):
    """Numbers and booleans, and dates and durations in seconds."""

    name = "number"

    def read(self, column: Column) -> np.ndarray:
        if (array := column.array) is not None:
            return array_seconds(array) if array.dtype.kind == "M" else array
        distinct = column.distinct
        try:
            return distinct.spread([_number(cell) for cell in distinct.values])
        except (TypeError, ValueError) as error:
            raise column.error(
                f"has type {column.type_name}, where numbers were expected ({error}). "
                "Convert or drop it. A text column needs encoding='auto', and must "
                "have been text in training."
            ) from error

    def read_cell(self, cell: object) -> float | None:
        return bare_number(cell)


@saved_as("Category")
@dataclass(frozen=True)
class StrictCategory(Kind):
    """Values read as their positions in `levels`, or -1 unless they match exactly."""

    name = "category"
    takes_floats = False

    levels: tuple[Hashable, ...]  # the values that were frequent enough to learn from

    def read(self, column: Column) -> np.ndarray:
        position = {level: i for i, level in enumerate(self.levels)}
        cells = column.distinct.values
        found = [position.get(cell, -1) for cell in cells]
        if self.levels and -1 in found:
            new, known = cells[found.index(-1)], self.levels[0]
            if isinstance(new, str) != isinstance(known, str):
                raise column.error(
                    f"holds {type(new).__name__} values such as {new!r}, but in "
                    f"training had values such as {known!r}. Give it the type that it "
                    "had then."
                )
        return column.distinct.spread(found)


def _number(cell: object) -> float:
    if isinstance(cell, datetime):
        return seconds(cell)
    if isinstance(cell, date):
        return seconds(datetime.combine(cell, time()))
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, str) and not cell.strip():
        return np.nan
    return float(cast(SupportsFloat, cell))
