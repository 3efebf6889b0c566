"""A copy of a stream's first rows, from which their columns can be inferred again.

It is saved with a model, so it holds only arrays and text. The cells of a column that
is not of numbers are JSON, with a tag on those of a type that JSON lacks.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from scipy import sparse

from skimbal._columns.cells import is_missing, is_missing_marker, to_scalar
from skimbal._columns.containers import Column, FrameOrMatrix, iter_columns
from skimbal._columns.inference import constant_columns
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix, dense_columns, take, to_dense
from skimbal._utils.labels import Labels
from skimbal._utils.validation import Header

MAX_ROWS, MAX_BYTES = 2**15, 2**25


@saved_as("BufferedColumn")
@dataclass(frozen=True)
class BufferedColumn:
    """One column of a frame or of records."""

    cells: np.ndarray | str  # floats, or a JSON list
    has_categorical_dtype: bool = False

    @classmethod
    def from_column(cls, column: Column) -> Self:
        if column.has_numeric_dtype and column.array is not None:
            return cls(column.array.copy())
        return cls(_dumps(column.to_list()), column.has_categorical_dtype)

    def append(self, other: "BufferedColumn") -> Self:
        is_categorical = self.has_categorical_dtype or other.has_categorical_dtype
        if isinstance(self.cells, str) or isinstance(other.cells, str):
            return type(self)(f"{self._json[:-1]},{other._json[1:]}", is_categorical)
        return type(self)(np.append(self.cells, other.cells), is_categorical)

    def to_array(self) -> np.ndarray:
        """Return the cells as floats, or else as objects."""
        if not isinstance(self.cells, str):
            return self.cells
        return np.fromiter(json.loads(self.cells, object_hook=_untag), object)

    @property
    def is_constant(self) -> bool:
        if isinstance(self.cells, str):
            cells = json.loads(self.cells, parse_constant=lambda _: None)
            return cells.count(cells[0]) == len(cells)
        return bool(constant_columns(self.cells[:, np.newaxis])[0])

    @property
    def _json(self) -> str:
        cells = self.cells
        return cells if isinstance(cells, str) else _dumps(cells.tolist())


@saved_as("Buffer")
@dataclass(frozen=True)
class Buffer:
    """Labelled rows: a matrix if they all came as one, and otherwise columns."""

    header: Header
    cells: Matrix | tuple[BufferedColumn, ...]
    labels: Labels

    @classmethod
    def from_data(
        cls,
        X: FrameOrMatrix,
        labels: Labels,
        header: Header,
        only: np.ndarray | None = None,
    ) -> Self:
        """Copy rows that have the columns of `header`. Any not in `only` are blank."""
        labels = Labels(labels.classes, labels.codes.copy(), labels.row_weights.copy())
        is_kept = np.zeros(header.n_columns, bool)
        is_kept[slice(None) if only is None else only] = True
        if isinstance(X, np.ndarray):
            return cls(header, np.where(is_kept, X, 0), labels)
        if isinstance(X, Matrix):
            cells = sparse.csr_array(X, copy=True)
            cells.data[~is_kept[cells.indices]] = 0
            return cls(header, cells, labels)
        blank = BufferedColumn(np.zeros(len(labels)))
        columns = (
            BufferedColumn.from_column(column) if is_kept[j] else blank
            for j, column in enumerate(iter_columns(X, header))
        )
        return cls(header, tuple(columns), labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> Self:
        X = take(self.to_data(), rows)
        return self.from_data(X, self.labels[rows], self.header)

    def append(self, X: FrameOrMatrix, labels: Labels) -> Self:
        """Return the buffer with these rows too, even if that overfills it."""
        chunk = self.from_data(X, labels, self.header)
        cells: Matrix | tuple[BufferedColumn, ...]
        if isinstance(self.cells, tuple) or isinstance(chunk.cells, tuple):
            cells = tuple(map(BufferedColumn.append, self._columns, chunk._columns))
        elif sparse.issparse(self.cells) or sparse.issparse(chunk.cells):
            parts = [sparse.csr_array(each.cells) for each in (self, chunk)]
            cells = sparse.vstack(parts, format="csr")
        else:
            cells = np.vstack([self.cells, chunk.cells])
        codes = np.append(self.labels.codes, labels.codes)
        weights = np.append(self.labels.row_weights, labels.row_weights)
        return type(self)(self.header, cells, Labels(labels.classes, codes, weights))

    def to_data(self, only: np.ndarray | None = None) -> FrameOrMatrix:
        """Return an X that reads as the rows did. A frame may spare all but `only`."""
        if not isinstance(self.cells, tuple):
            return self.cells
        import pandas as pd  # late, since loading a model and scoring need none

        series = {}
        for j, column in enumerate(self.cells):
            is_blank = only is not None and j not in only
            cells = np.zeros(len(self)) if is_blank else column.to_array()
            dtype = "category" if column.has_categorical_dtype else cells.dtype
            series[j] = pd.Series(cells, dtype=dtype)
        frame, header = pd.DataFrame(series), self.header
        names = header.numeric_names if header.names is None else header.names
        return frame if names is None else frame.set_axis(names, axis=1)

    def constant_among(self, columns: np.ndarray) -> np.ndarray:
        """Return those of some columns that have one value in all the rows, or none."""
        if isinstance(self.cells, tuple):
            return columns[np.array([self.cells[j].is_constant for j in columns], bool)]
        return columns[constant_columns(self.cells[:, columns])]

    def value_counts(self, column: int) -> np.ndarray:
        """Count the rows of each value in a column, leaving out its gaps."""
        if isinstance(self.cells, tuple):
            cells = self.cells[column].to_array()
        else:
            cells = dense_columns(self.cells, [column])[:, 0]
        counts = Counter(str(cell) for cell in cells.tolist() if not is_missing(cell))
        present = [n for text, n in counts.items() if not is_missing_marker(text)]
        return np.array(present, np.intp)

    @property
    def fill(self) -> float:
        """How full it is, as a share of the rows or of the bytes that it may hold."""
        if isinstance(self.cells, tuple):
            parts = (column.cells for column in self.cells)
            size = sum(len(p) if isinstance(p, str) else p.nbytes for p in parts)
        else:
            size = 8 * self.cells.size
        return max(len(self) / MAX_ROWS, size / MAX_BYTES)

    @property
    def _columns(self) -> tuple[BufferedColumn, ...]:
        if isinstance(self.cells, tuple):
            return self.cells
        return tuple(map(BufferedColumn, to_dense(self.cells).T.astype(np.float64)))


def capacity(X: FrameOrMatrix, header: Header) -> int:
    """Return about how many rows like these fill a buffer."""
    row_size = X.size / X.shape[0] if isinstance(X, Matrix) else header.n_columns
    return min(MAX_ROWS, int(MAX_BYTES / 8 / max(row_size, 1)) + 1)


def _dumps(cells: Sequence[object]) -> str:
    # JSON would take a named tuple, such as an interval of Arrow, for a list.
    cells = [to_scalar(c) if hasattr(c, "_fields") else c for c in cells]
    return json.dumps(cells, default=_tag, skipkeys=True, separators=(",", ":"))


def _tag(cell: object) -> object:
    """Return what stands in JSON for a cell of a type that it lacks."""
    if cell.__hash__ is None:  # such as an array, which only an unused column may hold
        return []
    if is_missing(cell):
        return None
    match cell:
        case np.datetime64() | np.timedelta64():
            return cell.astype(f"{cell.dtype.kind}8[us]").item()
        case np.floating():
            return float(cell)
        case np.generic():
            return cell.item()
        case datetime():
            zone = getattr(cell.tzinfo, "key", getattr(cell.tzinfo, "zone", None))
            return {"datetime": cell.isoformat(), "zone": zone}
        case date():
            return {"date": cell.isoformat()}
        case time():
            return {"time": cell.isoformat()}
        case timedelta():
            return {"microseconds": cell // timedelta(microseconds=1)}
        case Decimal():
            return {"decimal": str(cell)}
    return to_scalar(cell)


def _untag(tagged: dict[str, Any]) -> object:
    match tagged:
        case {"datetime": str(text), "zone": zone}:
            moment = datetime.fromisoformat(text)
            return moment.astimezone(ZoneInfo(zone)) if zone else moment
        case {"date": str(text)}:
            return date.fromisoformat(text)
        case {"time": str(text)}:
            return time.fromisoformat(text)
        case {"microseconds": int(count)}:
            return timedelta(microseconds=count)
        case {"decimal": str(text)}:
            return Decimal(text)
    return tagged
