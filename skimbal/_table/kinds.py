"""The kinds of column: how each is recognised in a frame, and read as numbers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self, SupportsFloat

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import Series
from sklearn.preprocessing import OneHotEncoder

from skimbal._core.saving import saved_as

MIN_LEVEL_ROWS = 5
MAX_LEVELS = 256

Cell = str | date | timedelta | SupportsFloat


class Kind(ABC):
    """One way to read a column, with all that was learned for it at fit."""

    @classmethod
    @abstractmethod
    def recognise(cls, column: Series) -> Self | None:
        """Return how to read a training column, or None if it is not of this kind."""

    @abstractmethod
    def read(self, column: Series) -> np.ndarray:
        """Return a number for each cell, and NaN for a missing one."""


@saved_as("Category")
@dataclass(frozen=True)
class Category(Kind):
    """Text or categories, read as positions in `levels`, or -1 for any other value."""

    levels: tuple[Hashable, ...]  # the values that are frequent enough to learn from

    @classmethod
    def recognise(cls, column: Series) -> Self | None:
        """Leave out text that all spells numbers, if most rows have a rare value."""
        if column.dtype not in (nw.String, nw.Categorical, nw.Enum, nw.Object):
            return None
        cells = np.fromiter(column.drop_nulls().to_list(), object)
        if not len(cells):
            return cls(())
        has_text = any(isinstance(cell, str) for cell in cells)
        if column.dtype == nw.Object and not has_text and _are_numbers(cells):
            return None
        encoder = OneHotEncoder(min_frequency=MIN_LEVEL_ROWS, max_categories=MAX_LEVELS)
        encoder.set_output(transform="default")
        try:
            counts = np.ravel(encoder.fit_transform(cells[:, None]).sum(axis=0))
        except TypeError as error:
            types = sorted({type(cell).__name__ for cell in cells})
            raise ValueError(
                f"Column {column.name!r} of X holds values of type "
                f"{' and '.join(types)}. Convert it to text or to numbers, or drop it."
            ) from error
        (values,), (rare,) = encoder.categories_, encoder.infrequent_categories_
        if rare is None:
            return cls(tuple(values))
        n_rare_rows = counts[-1]
        if n_rare_rows > len(cells) / 2 and _are_numbers(cells):
            return None
        return cls(tuple(sorted(set(values) - set(rare))))

    def read(self, column: Series) -> np.ndarray:
        position = {level: i for i, level in enumerate(self.levels)}
        cells = column.to_list()
        found = np.array([position.get(cell, -1) for cell in cells], np.float64)
        found[column.is_null().to_numpy()] = np.nan
        if self.levels and (found == -1).any():
            new, known = cells[(found == -1).argmax()], self.levels[0]
            if isinstance(new, str) != isinstance(known, str):
                raise ValueError(
                    f"Column {column.name!r} of X holds {type(new).__name__} values "
                    f"such as {new!r}, but in training had values such as {known!r}. "
                    "Give it the type that it had then."
                )
        return found


@saved_as("Number")
@dataclass(frozen=True)
class Number(Kind):
    """Numbers and booleans, and dates and durations in seconds."""

    @classmethod
    def recognise(cls, column: Series) -> Self:
        """Take any column, since `read` names the one that holds no numbers."""
        return cls()

    def read(self, column: Series) -> np.ndarray:
        dtype = column.dtype
        if dtype.is_float():
            return column.to_numpy()
        if dtype.is_integer() or dtype == nw.Boolean:
            return column.cast(nw.Float64).to_numpy()
        numbers = np.full(len(column), np.nan)
        present, column = ~column.is_null().to_numpy(), column.drop_nulls()
        if dtype in (nw.Datetime, nw.Date):
            numbers[present] = column.dt.timestamp("us").to_numpy() / 1e6
        elif dtype == nw.Duration:
            numbers[present] = column.dt.total_microseconds().to_numpy() / 1e6
        else:
            try:
                numbers[present] = [_number(cell) for cell in column.to_list()]
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"Column {column.name!r} of X has type {column.to_native().dtype}, "
                    f"where numbers were expected ({error}). Convert or drop it. A "
                    "text column needs encoding='auto', and must have been text in "
                    "training."
                ) from error
        return numbers


# A column is of the first of these kinds that recognises it.
KINDS: tuple[type[Kind], ...] = (Category, Number)


def recognise(column: Series) -> Kind:
    """Return how to read a training column."""
    return next(found for kind in KINDS if (found := kind.recognise(column)))


def _number(cell: Cell) -> float:
    if isinstance(cell, datetime):
        return cell.replace(tzinfo=cell.tzinfo or UTC).timestamp()
    if isinstance(cell, date):
        return datetime.combine(cell, time(), UTC).timestamp()
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, str) and not cell.strip():
        return np.nan
    return float(cell)


def _are_numbers(cells: Iterable[Cell]) -> bool:
    try:
        for cell in cells:
            _number(cell)
    except (TypeError, ValueError):
        return False
    return True
