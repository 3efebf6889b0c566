"""How each column of X is read, and the table of numbers that results."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from narwhals.stable.v2.typing import IntoDataFrame

from skimbal._core.arrays import Matrix
from skimbal._core.header import Header
from skimbal._core.saving import saved_as
from skimbal._table.forms import FrameOrMatrix, as_frame_or_matrix
from skimbal._table.kinds import Kind, Number, recognise

# Raw values beyond this overflow the squared gradients in single precision.
MAX_RAW = 1e15


@dataclass(frozen=True)
class Table:
    """X as a matrix of numbers, with NaN for a missing cell.

    It is the user's own matrix, never to be written to, or a copy of their frame.
    """

    schema: "Schema"
    values: Matrix

    @classmethod
    def for_training(cls, X: Any, *, raw: bool = False) -> "Table":
        """Learn a schema from X, and read X by it."""
        X = as_frame_or_matrix(X)
        return Schema.learn(X, raw=raw).read(X)

    def __len__(self) -> int:
        return self.values.shape[0]


@saved_as("Schema")
@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    header: Header
    kinds: tuple[Kind, ...] | None  # None if every column is a Number
    raw: bool  # whether the values are used as they are, with no encoding

    @classmethod
    def learn(cls, X: FrameOrMatrix, *, raw: bool = False) -> Self:
        """Recognise the kind of each column. Raw columns must all be numbers."""
        header = Header.of(X)
        if raw or isinstance(X, Matrix):
            return cls(header, None, raw)
        kinds = tuple(map(recognise, nw.from_native(X, eager_only=True).iter_columns()))
        all_numbers = all(isinstance(kind, Number) for kind in kinds)
        return cls(header, None if all_numbers else kinds, raw)

    def kind(self, column: int) -> Kind:
        """Return how the column at this position is read."""
        return Number() if self.kinds is None else self.kinds[column]

    def read(self, X: FrameOrMatrix) -> Table:
        """Read rows whose number and names of columns have been checked."""
        if isinstance(X, Matrix) and self.kinds is not None:
            raise ValueError(
                "The model was fitted on a frame with text or category columns, so X "
                f"must be a frame too; got {type(X).__name__}."
            )
        values = X if isinstance(X, Matrix) else self._read_frame(X)
        self._check_values(values, X)
        return Table(self, values)

    def _read_frame(self, frame: IntoDataFrame) -> np.ndarray:
        # pandas takes longer to hand over a column than a network takes to score a row.
        if (
            self.kinds is None
            and is_pandas_dataframe(frame)
            and all(dtype.kind in "biuf" for dtype in frame.dtypes)
        ):
            return frame.to_numpy(np.float64, na_value=np.nan)
        columns = nw.from_native(frame, eager_only=True)
        values = np.empty(columns.shape, order="F")
        for j, column in enumerate(columns.iter_columns()):
            values[:, j] = self.kind(j).read(column)
        return values

    def _check_values(self, values: Matrix, X: FrameOrMatrix) -> None:
        """Refuse infinity and, among raw values, those that are missing or huge."""
        cells = values if isinstance(values, np.ndarray) else values.data
        if cells.dtype.kind != "f" or not cells.size:
            return
        # The extremes show whether any cell is bad, with no array of the size of X.
        least, most = (np.minimum, np.maximum) if self.raw else (np.fmin, np.fmax)
        extremes = np.array([least.reduce(cells, None), most.reduce(cells, None)])
        if not self._is_bad(extremes).any():
            return
        at = np.unravel_index(self._is_bad(cells).argmax(), cells.shape)
        j = int(at[1] if isinstance(values, np.ndarray) else values.indices[at])
        name = (
            j
            if isinstance(X, Matrix)
            else nw.from_native(X, eager_only=True).columns[j]
        )
        remedy = "Replace it with a number, or with NaN if it is unknown."
        if self.raw:
            remedy = (
                f"With encoding=None, X may hold no NaN or size above {MAX_RAW:g}. "
                "Use encoding='auto', or impute and scale X first."
            )
        raise ValueError(f"Column {name!r} of X holds {cells[at]}. {remedy}")

    def _is_bad(self, cells: np.ndarray) -> np.ndarray:
        if self.raw:
            return np.isnan(cells) | (np.abs(cells, dtype=np.float64) > MAX_RAW)
        return np.isinf(cells)
