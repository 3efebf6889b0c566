"""The containers in which X comes: data frames, lists of dicts, and matrices.

A dense or sparse matrix of numbers is used as it is, and one of other cells becomes a
frame. A frame of any library, or a list of dicts
("records"), is split into `Column`s, so that no other module needs to know what held
the cells. A column offers them in two forms: as an array, if its dtype is numeric or
temporal, and otherwise as its unique values, so that each is parsed only once.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from numbers import Complex, Real
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import Series
from narwhals.stable.v2.dependencies import (
    is_into_dataframe,
    is_into_series,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_polars_lazyframe,
)
from narwhals.stable.v2.typing import IntoDataFrame
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import check_array

from skimbal._columns.cells import EXACT_INTEGERS, is_missing
from skimbal._columns.errors import AmbiguousColumnError
from skimbal._utils.arrays import Matrix
from skimbal._utils.validation import Header

if TYPE_CHECKING:
    import pandas as pd

Records: TypeAlias = list[Mapping[str, object]]
FrameOrMatrix: TypeAlias = IntoDataFrame | Records | Matrix


# One column


@dataclass(frozen=True)
class UniqueValues:
    """A factorized column, as from ``np.unique(return_inverse=True)``, but unsorted."""

    values: list[object]  # with none that is missing
    inverse: np.ndarray  # each row's position in `values`, or -1 if it is missing

    @classmethod
    def from_cells(cls, cells: Sequence[object]) -> Self:
        position = dict.fromkeys(cells, -1)
        values = [c for c in position if type(c) is str or not is_missing(c)]
        position.update(zip(values, range(len(values)), strict=True))
        inverse = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
        return cls(values, inverse)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that have each value."""
        return np.bincount(self.inverse + 1, minlength=len(self.values) + 1)[1:]

    @property
    def sample(self) -> list[object]:
        """Up to 200 of the values, which are enough to rule most kinds out."""
        return self.values[:: len(self.values) // 200 + 1]

    def to_rows(self, numbers: ArrayLike) -> np.ndarray:
        """Expand a number for each value into one for each row, or NaN if missing."""
        return np.append(numbers, np.nan)[self.inverse]

    def from_rows(self, numbers: np.ndarray) -> np.ndarray:
        """Do the reverse of `to_rows`."""
        by_value = np.empty(len(self.values) + 1)
        by_value[self.inverse] = numbers
        return by_value[:-1]


@dataclass(frozen=True)
class Column:
    """A named column, which is converted only when its cells are asked for."""

    name: Hashable
    source: "list[object] | Series | pd.Series"

    @property
    def dtype_name(self) -> str:
        if isinstance(self.source, list):
            return "object"
        return str(self.source.dtype)

    @property
    def has_categorical_dtype(self) -> bool:
        if isinstance(self.source, Series):
            return self.source.dtype in (nw.Categorical, nw.Enum)
        return self.dtype_name.startswith(("category", "dictionary"))

    @property
    def has_numeric_dtype(self) -> bool:
        if isinstance(self.source, list):
            return False
        if isinstance(self.source, Series):
            return self.source.dtype.is_numeric() or self.source.dtype == nw.Boolean
        return self.source.dtype.kind in "biuf"

    @property
    def has_duration_dtype(self) -> bool:
        if isinstance(self.source, list):
            return False
        if isinstance(self.source, Series):
            return self.source.dtype == nw.Duration
        return self.source.dtype.kind == "m"

    @cached_property
    def array(self) -> np.ndarray | None:
        """The cells as float64 or datetime64[us], if their dtype allows it exactly.

        Durations are in seconds, and dates in UTC.
        """
        if isinstance(self.source, list):
            return None
        if isinstance(self.source, Series):
            return _narwhals_to_array(self.source)
        return _pandas_to_array(self.source)

    @cached_property
    def unique(self) -> UniqueValues:
        """The different cells as Python objects. Each must be a single value."""
        source = self.source
        try:
            if isinstance(source, list | Series) or not _factorizes_faster(source):
                unique = UniqueValues.from_cells(self.to_list())
            else:
                inverse, values = source.factorize()
                unique = UniqueValues(values.tolist(), inverse)
        except (TypeError, NotImplementedError):  # some cell cannot be hashed
            self._check_scalars(self.to_list())
            raise
        self._check_scalars(unique.values)
        return unique

    def to_list(self) -> list[object]:
        """Return each row's cell as a Python object."""
        return self.source if isinstance(self.source, list) else self.source.to_list()

    def keeping(self, is_kept: Sequence[bool]) -> "Column":
        """Return the column with gaps in place of all but some of its unique values."""
        values = list(compress(self.unique.values, is_kept))
        positions = np.where(is_kept, np.cumsum(is_kept, dtype=np.intp) - 1, -1)
        inverse = np.append(positions, -1)[self.unique.inverse]
        cells = np.fromiter([*values, None], object)[inverse].tolist()
        return _FactorizedColumn(self.name, cells, known=UniqueValues(values, inverse))

    def emptied(self) -> "Column":
        """Return the column with a gap in every row."""
        unique = UniqueValues([], np.full(len(self.source), -1))
        return _FactorizedColumn(self.name, [None] * len(self.source), known=unique)

    def error(self, problem: str) -> ValueError:
        """Return an error whose message begins with the column's name."""
        return ValueError(f"Column {self.name!r} of X {problem}")

    def ambiguity(self, problem: str) -> AmbiguousColumnError:
        """Return such an error for cells whose reading more rows could settle."""
        return AmbiguousColumnError(str(self.error(problem)), self.name)

    def _check_scalars(self, cells: Sequence[object]) -> None:
        for held in set(map(type, cells)):
            if not is_scalar_type(held):
                raise self.error(
                    f"holds values of type {held.__name__}, where each cell must be "
                    "one real number, date or text. Split it into columns, join it "
                    "into text, or drop it."
                )


@dataclass(frozen=True)
class _FactorizedColumn(Column):
    """A column whose unique values are known already."""

    known: UniqueValues = field(kw_only=True)

    @cached_property
    def unique(self) -> UniqueValues:
        return self.known


def is_scalar_type(held: type) -> bool:
    """Return whether a cell of this type can be one real number, date or text."""
    is_complex = issubclass(held, Complex) and not issubclass(held, Real)
    return not (is_complex or held in (tuple, frozenset) or held.__hash__ is None)


def _factorizes_faster(series: "pd.Series") -> bool:
    """Return whether pandas finds the unique values sooner than a dict does."""
    return len(series) > 200 and series.dtype.name in ("str", "string", "category")


def _pandas_to_array(series: "pd.Series") -> np.ndarray | None:
    kind = series.dtype.kind
    if kind in "biuf":
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        return numbers if kind == "f" else _if_exact(numbers)
    if kind in "mM" and not series.dtype.name.startswith("Sparse"):
        if kind == "M" and isinstance(series.dtype, np.dtype):
            return series.to_numpy("M8[us]")
        return _narwhals_to_array(nw.from_native(series, series_only=True))
    return None


def _narwhals_to_array(series: Series) -> np.ndarray | None:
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
    dates = np.full(len(series), "NaT", "M8[us]")
    dates[present] = times.timestamp("us").to_numpy().astype(np.int64)
    return dates


def _if_exact(integers: np.ndarray) -> np.ndarray | None:
    """Return integers that were cast to float64, unless that may have rounded some."""
    return None if (np.abs(integers) >= EXACT_INTEGERS).any() else integers


# Checking X


def as_frame_or_matrix(X: Any, *, keep_cells: bool = False) -> FrameOrMatrix:
    """Return a frame or records as they are, and numbers as an array or CSR.

    Other rows become a frame. With `keep_cells`, so do Python's numbers, unless they
    are in an array of a numeric dtype.
    """
    if isinstance(X, Mapping) and not issparse(X):
        raise ValueError(
            "X is a dict. Pass one record as [record], and columns as a data frame."
        )
    if _starts_with_record(X):
        return _as_records(X)
    if is_polars_lazyframe(X):
        raise ValueError("X is a LazyFrame. Call collect() on it first.")
    if is_into_series(X):
        raise ValueError(
            "X is a Series, which could be a row or a column. Pass one row as "
            "frame.iloc[[i]] or [row.to_dict()], and one column as column.to_frame()."
        )
    if not is_into_dataframe(X):
        X = _from_rows(X, keep_cells)
    if isinstance(X, Matrix):
        return X
    if 0 in (shape := np.shape(X)):
        raise ValueError(f"X has shape {shape}; it needs a row and a column.")
    return X


def infer_header(X: FrameOrMatrix) -> Header:
    """Return the number and names of the columns. Those of records are their keys."""
    if not isinstance(X, list):
        return Header.from_data(X)
    names = list(dict.fromkeys(key for record in X for key in record))
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"The records of X need keys that are text; got {names}.")
    return Header(len(names), np.array(names, object))


def _starts_with_record(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def _as_records(X: Any) -> Records:
    for i, record in enumerate(X):
        if not isinstance(record, Mapping):
            raise ValueError(
                f"X is a list of dicts, but row {i} is a {type(record).__name__}."
            )
    return list(X)


def _from_rows(X: Any, keep_cells: bool) -> "Matrix | pd.DataFrame":
    """Convert an array, or a sequence of rows such as a database cursor gives."""
    if isinstance(X, list | tuple):
        with suppress(ValueError):  # `check_array` has the words for ragged rows
            array = np.asarray(X)
            are_numbers = array.dtype.kind not in "OSU" and not keep_cells
            X = array if are_numbers else np.array(X, object)
    if isinstance(X, np.ndarray) and _needs_frame(X, keep_cells):
        import pandas as pd

        return pd.DataFrame(X, dtype=None if X.dtype.names else object)
    return _as_matrix(X)


def _needs_frame(X: np.ndarray, keep_cells: bool) -> bool:
    if X.dtype.names or X.ndim != 2 or X.dtype.kind not in "OSU":
        return bool(X.dtype.names) and X.ndim == 1
    types = set(map(type, X.flat))
    if any(held.__hash__ is None for held in types):
        return False  # for which scikit-learn's checks expect NumPy's own error
    return keep_cells or not all(issubclass(held, Real | None) for held in types)


def _as_matrix(X: Any) -> Matrix:
    if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2:
        X = X.astype(np.float64)
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if X.dtype.kind in "mM":
        raise ValueError(f"X has type {X.dtype}. Pass times in a data frame.")
    return X.astype(np.float64) if X.dtype == object else X


# Taking columns, rows and cells from X


def iter_columns(X: IntoDataFrame | Records, header: Header) -> Iterator[Column]:
    """Yield the columns of a frame, or those of records that the header names.

    They come one at a time, so that each one's conversions are freed once it is read.
    """
    if isinstance(X, list):
        if header.names is None:
            raise ValueError(
                "Records are matched to columns by name, but the model was fitted "
                "without column names. Pass X in the form that it had in training."
            )
        return (_column_from_records(X, name) for name in header.names)
    return frame_columns(X)


def frame_columns(X: IntoDataFrame) -> Iterator[Column]:
    """Yield the columns of a frame."""
    if is_pandas_dataframe(X):
        return (Column(name, series) for name, series in X.items())
    frame = nw.from_native(X, eager_only=True)
    return (Column(series.name, series) for series in frame.iter_columns())


def named_column(X: FrameOrMatrix, name: str, option: str) -> Column:
    """Return the column that an option, such as `costs`, names."""
    if _starts_with_record(X):
        return _column_from_records(_as_records(X), name)
    if not is_into_dataframe(X):
        raise ValueError(
            f"{option} names the column {name!r}, but X has no column names. Pass a "
            f"data frame or a list of dicts; got {type(X).__name__}."
        )
    frame = X if is_pandas_dataframe(X) else nw.from_native(X, eager_only=True)
    if (count := list(frame.columns).count(name)) != 1:
        raise ValueError(
            f"{option} names the column {name!r}, but X has {count or 'none'} of that "
            f"name. Its columns are {list(frame.columns)}."
        )
    return Column(name, frame[name])


def only_row(X: object, names: list[str]) -> list[object] | None:
    """Return the cells of X, if it is one record or one row with these columns."""
    if type(X) is list:
        if len(X) == 1 and type(record := X[0]) is dict:
            with suppress(KeyError):
                return [record[name] for name in names]
    elif is_pandas_dataframe(X):
        if len(X) == 1 and X.columns.tolist() == names:
            return [float(c) if isinstance(c, np.floating) else c for c in _row(X)]
    elif is_polars_dataframe(X) and len(X) == 1 and X.columns == names:
        return list(X.row(0))
    return None


def copy_cells(X: FrameOrMatrix, header: Header) -> Matrix:
    """Copy X into a matrix, to be shown beside an explanation.

    A frame gives floats if all its columns are numeric, and otherwise objects. Each of
    those is a number, a string or NaN, which are all that shap can print.
    """
    if isinstance(X, Matrix):
        return X.copy()
    is_numeric = all(
        column.has_numeric_dtype and column.array is not None
        for column in iter_columns(X, header)
    )
    cells = np.empty((len(X), header.n_columns), np.float64 if is_numeric else object)
    for j, column in enumerate(iter_columns(X, header)):
        if is_numeric:
            cells[:, j] = column.array
        else:
            cells[:, j] = list(map(_printable, column.to_list()))
    return cells


def _column_from_records(records: Records, key: str) -> Column:
    for i, record in enumerate(records):
        if key not in record:
            raise ValueError(
                f"Record {i} of X has no key {key!r}. Give it None if it is missing."
            )
    return Column(key, [record[key] for record in records])


def _row(frame: "pd.DataFrame") -> list[object]:
    """Return the cells of a frame of one row, each in the type of its own column."""
    # Indexing is far faster than `to_numpy` on columns of strings. But it casts the row
    # to a common dtype, which rounds long integers, or raises if they are Arrow's or a
    # date is out of range. So its result is used only if nothing had to be cast.
    with suppress(ValueError, OverflowError):
        if (row := frame.iloc[0]).dtype == object:
            return row.tolist()
    return frame.to_numpy(object)[0].tolist()


def _printable(cell: object) -> object:
    if type(cell) in (float, int, str):
        return cell
    if isinstance(cell, Real | np.bool_) and not isinstance(cell, np.timedelta64):
        return cell
    # An unused column may hold arrays, which cannot be asked whether they are missing.
    return np.nan if cell.__hash__ is not None and is_missing(cell) else str(cell)
