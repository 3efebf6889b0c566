"""One column of X, in a form that does not depend on the library that held it."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Complex, Real
from typing import TYPE_CHECKING, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import Series
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "list[object] | Series | pd.Series"

# float64 holds every integer below this.
EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Distinct:
    """The different values in a column, so that each is looked at only once."""

    values: list[object]  # with none that is missing
    rows: np.ndarray  # each row's position in `values`, or -1 if it is missing

    @classmethod
    def of(cls, cells: Sequence[object]) -> Self:
        position = dict.fromkeys(cells, -1)
        values = [cell for cell in position if type(cell) is str or not is_gap(cell)]
        position.update(zip(values, range(len(values)), strict=True))
        rows = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
        return cls(values, rows)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that have each value."""
        return np.bincount(self.rows + 1, minlength=len(self.values) + 1)[1:]

    @property
    def probe(self) -> list[object]:
        """A few of the values, which rule most kinds out at once."""
        return self.values[:: len(self.values) // 200 + 1]

    def spread(self, results: ArrayLike) -> np.ndarray:
        """Give each row the number of its value, or NaN."""
        return np.append(results, np.nan)[self.rows]


@dataclass(frozen=True)
class Column:
    """A column, which is converted only when its cells are asked for."""

    name: Hashable
    source: Source

    @property
    def type_name(self) -> str:
        if isinstance(self.source, list):
            return "object"
        return str(self.source.dtype)

    @property
    def has_category_type(self) -> bool:
        if isinstance(self.source, Series):
            return self.source.dtype in (nw.Categorical, nw.Enum)
        return self.type_name.startswith(("category", "dictionary"))

    @property
    def has_number_type(self) -> bool:
        if isinstance(self.source, list):
            return False
        if isinstance(self.source, Series):
            return self.source.dtype.is_numeric() or self.source.dtype == nw.Boolean
        return self.source.dtype.kind in "biuf"

    @cached_property
    def array(self) -> np.ndarray | None:
        """The cells as float64 or datetime64[us], if their type allows it exactly.

        Durations are in seconds, and dates in UTC.
        """
        if isinstance(self.source, list):
            return None
        if isinstance(self.source, Series):
            return _narwhals_array(self.source)
        return _pandas_array(self.source)

    @cached_property
    def distinct(self) -> Distinct:
        """The cells as Python objects, each of which must be a single value."""
        source = self.source
        try:
            if isinstance(source, list):
                found = Distinct.of(source)
            elif isinstance(source, Series) or not _factorizes(source):
                found = Distinct.of(source.to_list())
            else:
                rows, values = source.factorize()
                found = Distinct(values.tolist(), rows)
        except (TypeError, NotImplementedError):  # some cell cannot be hashed
            self._check_types(source if isinstance(source, list) else source.to_list())
            raise
        self._check_types(found.values)
        return found

    def error(self, problem: str) -> ValueError:
        """Return an error whose message begins with the column's name."""
        return ValueError(f"Column {self.name!r} of X {problem}")

    def _check_types(self, cells: Sequence[object]) -> None:
        for held in set(map(type, cells)):
            is_complex = issubclass(held, Complex) and not issubclass(held, Real)
            if is_complex or held in (tuple, frozenset) or held.__hash__ is None:
                raise self.error(
                    f"holds values of type {held.__name__}, where each cell must be "
                    "one real number, date or text. Split it into columns, join it "
                    "into text, or drop it."
                )


def one_by_one(columns: list[Column]) -> Iterator[Column]:
    """Yield copies, so that each one's conversions are freed once it has been read."""
    return (Column(column.name, column.source) for column in columns)


def is_gap(cell: object) -> bool:
    """Return whether a cell is None, or the NaN, NaT or NA of any library."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def _factorizes(series: "pd.Series") -> bool:
    """Return whether pandas can find the distinct values, and does so sooner."""
    return len(series) > 200 and series.dtype.name in ("str", "string", "category")


def _pandas_array(series: "pd.Series") -> np.ndarray | None:
    kind = series.dtype.kind
    if kind in "biuf":
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        return numbers if kind == "f" else _if_exact(numbers)
    if kind in "mM" and not series.dtype.name.startswith("Sparse"):
        if kind == "M" and isinstance(series.dtype, np.dtype):
            return series.to_numpy("M8[us]")
        return _narwhals_array(nw.from_native(series, series_only=True))
    return None


def _narwhals_array(series: Series) -> np.ndarray | None:
    dtype = series.dtype
    if dtype.is_float() or dtype == nw.Boolean:
        return series.cast(nw.Float64).to_numpy()
    if dtype in (nw.Int128, nw.UInt128):
        return None
    if dtype.is_integer():
        return _if_exact(series.to_numpy().astype(np.float64))
    if dtype not in (nw.Datetime, nw.Date, nw.Duration):
        return None
    present, times = ~series.is_null().to_numpy(), series.drop_nulls().dt
    if dtype == nw.Duration:
        seconds = np.full(len(series), np.nan)
        seconds[present] = times.total_microseconds().to_numpy() / 1e6
        return seconds
    instants = np.full(len(series), "NaT", "M8[us]")
    instants[present] = times.timestamp("us").to_numpy().astype(np.int64)
    return instants


def _if_exact(integers: np.ndarray) -> np.ndarray | None:
    return None if (np.abs(integers) >= EXACT_INTEGERS).any() else integers
