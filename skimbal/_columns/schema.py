"""The fitted reader of a whole table, and the table of numbers that it returns.

`Table.from_training_data` infers a kind for each column of X, gathers the kinds in a
`Schema`, and reads X by it. `Schema.transform` reads later rows in the same way.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from narwhals.stable.v2.typing import IntoDataFrame
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skimbal._columns.base import Kind, Unused
from skimbal._columns.categorical import NumericCategorical
from skimbal._columns.cells import gap_mark
from skimbal._columns.chunks import partial_fit_kind
from skimbal._columns.containers import (
    Column,
    FrameOrMatrix,
    Records,
    as_frame_or_matrix,
    infer_header,
    iter_columns,
    only_row,
)
from skimbal._columns.datetime import Datetime
from skimbal._columns.declarations import (
    ColumnKinds,
    ColumnSelection,
    categorical_mask,
    declared_kinds,
)
from skimbal._columns.inference import constant_columns, extra_kinds, fit_kind
from skimbal._columns.numeric import Numeric, RawNumeric
from skimbal._columns.text import Text, cell_text
from skimbal._columns.words import Words
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix, dense_columns, to_dense
from skimbal._utils.validation import Header

# Raw values beyond this overflow the squared gradients in single precision.
MAX_RAW = 1e15


@dataclass(frozen=True)
class Table:
    """X as a matrix of numbers, with NaN for a missing cell.

    `values` is the user's own matrix, never to be written to, or a copy of their frame.
    Only in a copy is an unused column zero. After X's own columns come those of the
    schema's `extras`.
    """

    schema: "Schema"
    values: Matrix
    texts: Mapping[int, np.ndarray] = field(default_factory=dict)  # by text column

    @classmethod
    def from_training_data(
        cls,
        X: Any,
        *,
        raw: bool = False,
        categorical_features: ColumnSelection = None,
        column_kinds: ColumnKinds = None,
        ordered: Collection[int] = (),
    ) -> "Table":
        """Infer a schema from X, and read X by it. Raw columns must all be numbers.

        In the `ordered` columns, how a number is spelt plays no part.
        """
        X = as_frame_or_matrix(X)
        header = infer_header(X)
        is_categorical = categorical_mask(categorical_features, header)
        declared = declared_kinds(column_kinds, is_categorical, header)
        names = dict.fromkeys(np.flatnonzero(is_categorical).tolist(), "category")
        names |= declared
        if raw and (others := set(names.values()) - {"number"}):
            option = "categorical_features"
            if not is_categorical.any():
                option = f"The kind {min(others)!r} in column_kinds"
            raise ValueError(
                f"{option} needs encoding='auto', since encoding=None uses every value "
                "as it is."
            )
        if raw:
            return Schema.for_raw_values(header)._read(X)
        by_position = tuple(sorted(declared.items()))
        if isinstance(X, Matrix):
            return replace(_fit_matrix(X, header, names), declared=by_position)._read(X)
        table = _fit_frame(X, header, names, ordered)
        return replace(table, schema=replace(table.schema, declared=by_position))

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: slice) -> "Table":
        texts = {j: own[rows] for j, own in self.texts.items()}
        return Table(self.schema, self.values[rows], texts)


@saved_as("ExtraColumn")
@dataclass(frozen=True)
class ExtraColumn:
    """A second reading of one of X's columns, such as the words among its numbers."""

    source: int  # the position of that column
    kind: Kind


@saved_as("Schema")
@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on, and how each is read.

    A sparse matrix may have millions of columns, so their kinds are not listed if all
    that are in use are plain numbers. `kind` answers in either case.
    """

    header: Header
    kinds: tuple[Kind, ...] | None  # None if every column in use has `default_kind`
    default_kind: Kind
    raw: bool  # whether the values are used as they are, with no encoding
    unused: np.ndarray | None  # a mask, if any column is unused
    # A mask of the categorical and unused columns of a frame that held strings, which
    # an exported model must take as strings too.
    had_strings: np.ndarray | None
    extras: tuple[ExtraColumn, ...] = ()
    declared: tuple[tuple[int, str], ...] = ()  # `column_kinds`, by position
    # How training spelt gaps, such as "?", each with the position of its column.
    gap_marks: tuple[tuple[int, str], ...] = ()

    @classmethod
    def from_kinds(
        cls,
        header: Header,
        kinds: Sequence[Kind],
        unused: np.ndarray,
        had_strings: np.ndarray | None = None,
        extras: tuple[ExtraColumn, ...] = (),
    ) -> Self:
        """Gather fitted kinds. An empty list stands for plain numbers throughout."""
        return cls(
            header=header,
            kinds=None
            if set(kinds) <= {Numeric(), Unused()} and not extras
            else tuple(kinds),
            default_kind=Numeric(),
            raw=False,
            unused=unused if unused.any() else None,
            had_strings=had_strings,
            extras=extras,
        )

    @classmethod
    def for_raw_values(cls, header: Header) -> Self:
        """Return the schema of ``encoding=None``, which infers nothing."""
        return cls(header, None, RawNumeric(), raw=True, unused=None, had_strings=None)

    @property
    def width(self) -> int:
        """The number of columns in a `Table`: those of X, and then the extra ones."""
        return self.header.n_columns + len(self.extras)

    def source(self, column: int) -> int:
        """Return the position in X of what a table's column is read from."""
        n_own = self.header.n_columns
        return column if column < n_own else self.extras[column - n_own].source

    def extra_columns(self, source: int) -> Sequence[int]:
        """Return the positions in a table of the further readings of a column of X."""
        return self._extras_by_source.get(source, ())

    def name(self, column: int) -> str | int:
        """Return that column's name, or its position if it has none."""
        source = self.source(column)
        return self._names[source] if self._names else source

    def kind(self, column: int) -> Kind:
        """Return how a table's column is read."""
        if column >= self.header.n_columns:
            return self.extras[column - self.header.n_columns].kind
        if self.unused is not None and self.unused[column]:
            return Unused()
        return self.default_kind if self.kinds is None else self.kinds[column]

    def column_kinds(self) -> dict[str | int, str]:
        """Return the name of each column's kind, by its own name or its position."""
        header = self.header
        keys = range(header.n_columns) if header.names is None else header.names
        declared = dict(self.declared)
        return {key: declared.get(j, self.kind(j).name) for j, key in enumerate(keys)}

    @property
    def takes_matrix(self) -> bool:
        """Whether a matrix of floats, with dates in seconds, can stand for X."""
        return self.kinds is None or all(kind.takes_floats for kind in self._all_kinds)

    @cached_property
    def numeric_dates(self) -> dict[int, Datetime]:
        """The dates that a matrix gives in training's numbers, such as 20240317."""
        kinds = enumerate(self._all_kinds if self.kinds else ())
        return {j: k for j, k in kinds if isinstance(k, Datetime) and k.unit}

    def without(self, columns: Collection[int]) -> "Schema":
        """Return this schema, with some of a table's columns no longer read."""
        if not columns:
            return self
        kinds = [Unused() if j in columns else k for j, k in enumerate(self._all_kinds)]
        return self._with_kinds(kinds)

    def transform(self, X: Any, estimator: BaseEstimator | None = None) -> Table:
        """Check X against the training columns, and read it as they were read.

        scikit-learn's messages about the columns name the fitted `estimator`.
        """
        if self._names and (cells := only_row(X, self._names)) is not None:
            return self._read_row(cells, X)
        return self._read(self.validate(X, estimator))

    def partial_fit(self, X: Any, estimator: BaseEstimator | None = None) -> "Schema":
        """Return this schema, with the new categories and words of a later chunk."""
        return self.partial_fit_transform(X, estimator).schema

    def partial_fit_transform(
        self, X: Any, estimator: BaseEstimator | None = None
    ) -> Table:
        """Read a later chunk of training rows, by a schema that has learned from it.

        A number or a date whose meaning is open is missing here, and does not raise.
        """
        X = self.validate(X, estimator)
        if self.raw or isinstance(X, Matrix) or self._is_plain(X):
            return self._read(X)
        table = self._read_columns(X, learn=True)
        _check_finite(table, X)
        return table

    def validate(self, X: Any, estimator: BaseEstimator | None) -> FrameOrMatrix:
        """Check the number and the names of the columns."""
        if self.header.matches_array(X):
            return X
        X = as_frame_or_matrix(X, keep_cells=not self._takes_any_number)
        if isinstance(X, list):
            return X  # whose keys are checked as they are read
        self.check_columns(X, estimator)
        return X

    def check_columns(self, X: Any, estimator: BaseEstimator | None) -> None:
        """Do so for a frame or a matrix, which may have no rows."""
        self.header.check_numeric_names(X)
        if estimator is None:
            self.header.check(X)
        else:
            validate_data(estimator, X, reset=False, skip_check_array=True)

    def _read(self, X: FrameOrMatrix) -> Table:
        """Read rows that have been validated."""
        if isinstance(X, Matrix):
            table = self.read_matrix(X)
        elif self._is_plain(X):
            table = self._read_numeric_frame(X)
        else:
            table = self._read_columns(X)
        _check_finite(table, X)
        return table

    def read_matrix(self, X: Matrix) -> Table:
        """Read a matrix that has been validated, without checking that it is finite."""
        if not self.takes_matrix:
            raise ValueError(
                "The model was fitted on a frame with text or category columns, so X "
                f"must be a frame too, or a list of dicts; got {type(X).__name__}."
            )
        if dates := list(self.numeric_dates):
            seconds = [
                self.numeric_dates[j].transform_numbers(numbers, self.name(j))
                for j, numbers in zip(dates, dense_columns(X, dates).T, strict=True)
            ]
            X = with_columns(X, dates, np.transpose(seconds))
        if self.extras:  # a matrix holds nothing that they would read
            missing = np.full((X.shape[0], len(self.extras)), np.nan)
            X = np.hstack([to_dense(X), missing])
        return Table(self, X)

    def _is_plain(self, X: IntoDataFrame | Records) -> bool:
        """Return whether X is a frame of numbers, which are read as they are."""
        return self._takes_any_number and _is_numeric_pandas_frame(X)

    def _read_numeric_frame(self, X: Any) -> Table:
        """Read all columns at once, since pandas is slow to hand over each one."""
        values = X.to_numpy(np.float64, na_value=np.nan)
        if self.unused is not None:
            values = np.where(self.unused, 0.0, values)
        if self.extras:  # which are all unused
            values = np.pad(values, ((0, 0), (0, len(self.extras))))
        return Table(self, values)

    def _read_columns(self, X: IntoDataFrame | Records, learn: bool = False) -> Table:
        """Read column by column. With `learn`, the table has an updated schema."""
        kinds, texts, marks = list(self._all_kinds), {}, set(self.gap_marks)
        values = np.empty((len(X), self.width), order="F")
        for source, column in enumerate(iter_columns(X, self.header)):
            for j in source, *self.extra_columns(source):
                own = cells_for(kinds[j], column, values[:, source])
                if learn:
                    kinds[j], own, values[:, j] = partial_fit_kind(kinds[j], own)
                    column = own if j == source else column
                else:
                    values[:, j] = kinds[j].transform(own)
                if isinstance(kind := kinds[j], Text):
                    texts[j] = kind.texts(column)
            if learn:
                marks |= gap_marks(source, column, values[:, source])
        schema = self._with_kinds(kinds) if learn and kinds != self._all_kinds else self
        if len(marks) > len(self.gap_marks):
            schema = replace(schema, gap_marks=tuple(sorted(marks)))
        return Table(schema, values, texts)

    def _with_kinds(self, kinds: Sequence[Kind]) -> "Schema":
        """Return this schema, with another kind for each of a table's columns."""
        n_own = self.header.n_columns
        extras = map(
            ExtraColumn, (extra.source for extra in self.extras), kinds[n_own:]
        )
        unused = np.array([kind == Unused() for kind in kinds[:n_own]])
        schema = self.from_kinds(
            self.header, kinds[:n_own], unused, self.had_strings, tuple(extras)
        )
        return replace(schema, declared=self.declared, gap_marks=self.gap_marks)

    def _read_row(self, cells: list[object], X: FrameOrMatrix) -> Table:
        """Read one row cell by cell, which is several times faster than by columns."""
        own = zip(self._all_kinds, cells, strict=False)
        row: list[Any] = [kind.read_cell(cell) for kind, cell in own]
        while None in row:
            j = row.index(None)
            row[j] = self._read_as_column(j, cells[j])
        for j, extra in enumerate(self.extras, len(cells)):
            kind, cell = extra.kind, cells[extra.source]
            if isinstance(kind, Words) and not kind.is_word(cell, row[extra.source]):
                cell = None
            value = kind.read_cell(cell)
            row.append(self._read_as_column(j, cell) if value is None else value)
        texts = {
            j: np.array([cell_text(cells[self.source(j)])], object)
            for j in self._text_columns
        }
        table = Table(self, np.array([row], np.float64), texts)
        if self.raw or inf in row or -inf in row:
            _check_finite(table, X)
        return table

    def _read_as_column(self, column: int, cell: object) -> float:
        """Read a cell that its kind's `read_cell` leaves to `transform`."""
        return (
            self._all_kinds[column].transform(Column(self.name(column), [cell])).item()
        )

    @cached_property
    def _names(self) -> list[str]:
        return [] if self.header.names is None else self.header.names.tolist()

    @cached_property
    def _all_kinds(self) -> list[Kind]:
        return list(map(self.kind, range(self.width)))

    @cached_property
    def _text_columns(self) -> list[int]:
        return [j for j, kind in enumerate(self._all_kinds) if isinstance(kind, Text)]

    @cached_property
    def _extras_by_source(self) -> dict[int, list[int]]:
        positions: dict[int, list[int]] = {}
        for j, extra in enumerate(self.extras, self.header.n_columns):
            positions.setdefault(extra.source, []).append(j)
        return positions

    @cached_property
    def _takes_any_number(self) -> bool:
        """Whether every column in use is read as it is, if it has plain numbers."""
        return self.kinds is None or all(
            isinstance(kind, Unused) or (isinstance(kind, Numeric) and kind.takes_any)
            for kind in self._all_kinds
        )


def _fit_matrix(X: Matrix, header: Header, declared: Mapping[int, str]) -> Schema:
    """Take every column for numeric, unless it is constant or declared otherwise."""
    unused = constant_columns(X)
    kinds: list[Kind] = [Numeric()] * header.n_columns if declared else []
    for j, name in declared.items():
        if name == "text":
            raise ValueError(
                f"column_kinds declares the column {j} 'text', but X is a matrix of "
                "numbers. Pass a data frame, or declare it a 'category'."
            )
        if name == "category":
            kinds[j] = NumericCategorical()
        elif name == "date" and not unused[j]:
            kinds[j] = Datetime.fit_numbers(dense_columns(X, [j])[:, 0])
        unused[j] |= name == "unused"
    return Schema.from_kinds(header, kinds, unused)


def _fit_frame(
    X: IntoDataFrame | Records,
    header: Header,
    declared: Mapping[int, str],
    ordered: Collection[int],
) -> Table:
    """Infer each column's kind and read it in one pass, to factorize it only once."""
    kinds, texts = [], {}
    extras: list[ExtraColumn] = []
    extra_values = []
    marks: set[tuple[int, str]] = set()
    values = np.empty((len(X), header.n_columns), order="F")
    had_strings = np.zeros(header.n_columns, bool)
    for j, column in enumerate(iter_columns(X, header)):
        kind, values[:, j] = fit_kind(column, declared.get(j))
        kinds.append(kind)
        marks |= gap_marks(j, column, values[:, j])
        if kind.name in ("category", "text", "unused") and column.array is None:
            # A column that is declared unused may hold cells that cannot be hashed.
            cells = column.to_list() if kind.name == "unused" else column.unique.values
            had_strings[j] = any(isinstance(cell, str) for cell in cells)
        if isinstance(kind, Text):
            texts[j] = kind.texts(column)
        with_spellings = j not in declared and j not in ordered
        for extra in extra_kinds(kind, column, values[:, j], with_spellings):
            if isinstance(extra, Text):
                texts[header.n_columns + len(extras)] = extra.texts(column)
            extras.append(ExtraColumn(j, extra))
            extra_values.append(extra.transform(cells_for(extra, column, values[:, j])))
    if extras:
        values = np.vstack([values.T, extra_values]).T
    unused = np.array([kind == Unused() for kind in kinds])
    schema = Schema.from_kinds(header, kinds, unused, had_strings, tuple(extras))
    table = Table(replace(schema, gap_marks=tuple(sorted(marks))), values, texts)
    _check_finite(table, X)
    return table


def gap_marks(j: int, column: Column, numbers: np.ndarray) -> set[tuple[int, str]]:
    """Return the strings that were read as gaps, each with the column's position."""
    if column.array is not None or not (is_gap := np.isnan(numbers)).any():
        return set()
    codes = np.unique(column.unique.inverse[is_gap])
    marks = (gap_mark(column.unique.values[code]) for code in codes[codes >= 0])
    return {(j, mark) for mark in marks if mark is not None}


def cells_for(kind: Kind, column: Column, numbers: np.ndarray) -> Column:
    """Return what a kind reads of a column, whose own kind has read `numbers`."""
    return kind.select(column, numbers) if isinstance(kind, Words) else column


def with_columns(X: Matrix, columns: list[int], cells: np.ndarray) -> Matrix:
    """Return a copy of a matrix, with other cells in some of its columns."""
    X = X.astype(np.float64)
    if isinstance(X, np.ndarray):
        X[:, columns] = cells
        return X
    X.data[np.isin(X.indices, columns)] = 0
    new = sparse.coo_array(cells)
    return X + sparse.csr_array(
        (new.data, (new.row, np.take(columns, new.col))), X.shape
    )


def _is_numeric_pandas_frame(X: object) -> bool:
    return is_pandas_dataframe(X) and all(dtype.kind in "biuf" for dtype in X.dtypes)


def _check_finite(table: Table, X: FrameOrMatrix) -> None:
    """Refuse infinity and, among raw values, those that are missing or huge."""
    values, raw = table.values, table.schema.raw
    cells = values if isinstance(values, np.ndarray) else values.data
    if cells.dtype.kind != "f" or not cells.size:
        return
    # The extremes show whether any cell is invalid, with no array of the size of X.
    least, most = (np.minimum, np.maximum) if raw else (np.fmin, np.fmax)
    extremes = np.array([least.reduce(cells, None), most.reduce(cells, None)])
    if not is_invalid(extremes, raw).any():
        return
    at = np.unravel_index(is_invalid(cells, raw).argmax(), cells.shape)
    j = int(at[1] if isinstance(values, np.ndarray) else values.indices[at])
    name: object = j
    if not isinstance(X, Matrix):
        name = [column.name for column in iter_columns(X, table.schema.header)][
            table.schema.source(j)
        ]
    remedy = "Replace it with a number, or with NaN if it is unknown."
    if raw:
        remedy = (
            f"With encoding=None, X may hold no NaN or size above {MAX_RAW:g}. "
            "Use encoding='auto', or impute and scale X first."
        )
    raise ValueError(f"Column {name!r} of X holds {cells[at]}. {remedy}")


def is_invalid(cells: np.ndarray, raw: bool) -> np.ndarray:
    """Mark the numbers that no model takes or, if `raw`, none without an encoding."""
    if raw:
        return np.isnan(cells) | (np.abs(cells, dtype=np.float64) > MAX_RAW)
    return np.isinf(cells)
