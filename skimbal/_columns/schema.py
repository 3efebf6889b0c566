"""How each column of X is read, and the table of numbers that results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skimbal._columns.category import Category, Code
from skimbal._columns.cells import Column, one_by_one
from skimbal._columns.declared import Selection, declared_columns
from skimbal._columns.finite import check_values
from skimbal._columns.forms import (
    FrameOrMatrix,
    as_frame_or_matrix,
    columns_of,
    header_of,
    only_row,
)
from skimbal._columns.kinds import Kind, Unused
from skimbal._columns.number import Number
from skimbal._columns.recognition import constant_columns, recognise
from skimbal._columns.strict import StrictNumber
from skimbal._columns.text import Text
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.validation import Header


@dataclass(frozen=True)
class Table:
    """X as a matrix of numbers, with NaN for a missing cell.

    It is the user's own matrix, never to be written to, or a copy of their frame. Only
    in a copy is an unused column zero.
    """

    schema: "Schema"
    values: Matrix
    texts: Mapping[int, np.ndarray] = field(default_factory=dict)  # by column

    @classmethod
    def from_training_data(
        cls, X: Any, *, raw: bool = False, categorical_features: Selection = None
    ) -> "Table":
        """Learn a schema from X, and read X by it. Raw columns must all be numbers."""
        X = as_frame_or_matrix(X)
        header = header_of(X)
        declared = declared_columns(categorical_features, header)
        if raw and declared.any():
            raise ValueError(
                "categorical_features needs encoding='auto', since encoding=None uses "
                "every value as it is."
            )
        if raw:
            return Schema(header, None, raw).read(X)
        if isinstance(X, Matrix):
            kinds: list[Kind] = (
                [Code() if d else Number() for d in declared] if declared.any() else []
            )
            return Schema.of(header, kinds, constant_columns(X)).read(X)
        columns, kinds, texts = columns_of(X, header), [], {}
        values = np.empty((len(columns[0].source), len(columns)), order="F")
        written = np.zeros(len(columns), bool)
        for j, column in enumerate(one_by_one(columns)):
            kind, values[:, j] = recognise(column, declared[j])
            kinds.append(kind)
            if kind.name in ("category", "unused") and column.array is None:
                written[j] = any(isinstance(c, str) for c in column.distinct.values)
            if isinstance(kind, Text):
                texts[j] = kind.texts(column)
        schema = Schema.of(header, kinds, np.array([k == Unused() for k in kinds]))
        check_values(values, X, header, raw)
        return cls(replace(schema, written=written), values, texts)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: slice) -> "Table":
        texts = {j: own[rows] for j, own in self.texts.items()}
        return Table(self.schema, self.values[rows], texts)


@saved_as("Schema")
@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    header: Header
    kinds: tuple[Kind, ...] | None  # None if every column in use is of the usual kind
    raw: bool  # whether the values are used as they are, with no encoding
    usual: Kind = field(default_factory=StrictNumber)
    unused: np.ndarray | None = None  # a mask, if any column is unused
    written: np.ndarray | None = None  # marks categories and unused columns of text

    @classmethod
    def of(cls, header: Header, kinds: Sequence[Kind], unused: np.ndarray) -> "Schema":
        """Gather the kinds, but keep no list of them if they are all plain numbers."""
        listed = None if set(kinds) <= {Number(), Unused()} else tuple(kinds)
        return cls(header, listed, False, Number(), unused if unused.any() else None)

    def kind(self, column: int) -> Kind:
        """Return how the column at this position is read."""
        if self.unused is not None and self.unused[column]:
            return Unused()
        return self.usual if self.kinds is None else self.kinds[column]

    def column_kinds(self) -> dict[str | int, str]:
        """Return the name of each column's kind, by its own name or its position."""
        header = self.header
        keys = range(header.n_columns) if header.names is None else header.names
        return {key: self.kind(j).name for j, key in enumerate(keys)}

    @property
    def takes_matrix(self) -> bool:
        """Whether a matrix of floats, with dates in seconds, can stand for X."""
        return all(kind.takes_floats for kind in self.kinds or ())

    def partial_fit(self, X: Any, estimator: BaseEstimator | None = None) -> "Schema":
        """Return this schema, with the new levels of a later chunk appended."""
        if not any(isinstance(kind, Category) for kind in self.kinds or ()):
            return self
        X = self._checked(X, estimator)
        if isinstance(X, Matrix):
            return self  # and `read` refuses it
        columns = columns_of(X, self.header)
        kinds = tuple(
            self.kind(j).extended(c) for j, c in enumerate(one_by_one(columns))
        )
        return replace(self, kinds=kinds)

    def transform(self, X: Any, estimator: BaseEstimator | None = None) -> Table:
        """Check X against the training columns, and read it as they were read.

        scikit-learn's messages about the columns name the fitted `estimator`.
        """
        if self._names and (cells := only_row(X, self._names)) is not None:
            return self._read_row(cells, X)
        return self.read(self._checked(X, estimator))

    def read(self, X: FrameOrMatrix) -> Table:
        """Read rows whose number and names of columns have been checked."""
        texts: dict[int, np.ndarray] = {}
        if isinstance(X, Matrix):
            self._check_matrix(X)
            values = X
        elif (
            # pandas takes longer to hand over a column than a network to score a row.
            self.kinds is None
            and is_pandas_dataframe(X)
            and all(dtype.kind in "biuf" for dtype in X.dtypes)
        ):
            values = X.to_numpy(np.float64, na_value=np.nan)
            if self.unused is not None:
                values = np.where(self.unused, 0.0, values)
        else:
            values, texts = self._read_columns(columns_of(X, self.header))
        check_values(values, X, self.header, self.raw)
        return Table(self, values, texts)

    @cached_property
    def _names(self) -> list[str]:
        return [] if self.header.names is None else self.header.names.tolist()

    @cached_property
    def _each_kind(self) -> list[Kind]:
        return list(map(self.kind, range(self.header.n_columns)))

    def _read_row(self, cells: list[object], X: FrameOrMatrix) -> Table:
        """Read one row, and make a column only of a cell that is out of the usual."""
        kinds, texts = self._each_kind, {}
        row = [kind.read_cell(cell) for kind, cell in zip(kinds, cells, strict=True)]
        while None in row:
            j = row.index(None)
            kind, column = kinds[j], Column(self._names[j], [cells[j]])
            row[j] = kind.read(column).item()
            if isinstance(kind, Text):
                texts[j] = kind.texts(column)
        values = np.array([row], np.float64)
        if self.raw or inf in row or -inf in row:
            check_values(values, X, self.header, self.raw)
        return Table(self, values, texts)

    def _checked(self, X: Any, estimator: BaseEstimator | None) -> FrameOrMatrix:
        if not self.header.matches_array(X):
            X = as_frame_or_matrix(X)
            if isinstance(X, list):
                return X
            if estimator is None:
                self.header.check(X)
            else:
                validate_data(estimator, X, reset=False, skip_check_array=True)
        return X

    def _check_matrix(self, X: Matrix) -> None:
        if not self.takes_matrix:
            raise ValueError(
                "The model was fitted on a frame with text or category columns, so X "
                f"must be a frame too, or a list of dicts; got {type(X).__name__}."
            )

    def _read_columns(
        self, columns: list[Column]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        values, texts = np.empty((len(columns[0].source), len(columns)), order="F"), {}
        for j, column in enumerate(one_by_one(columns)):
            kind = self.kind(j)
            values[:, j] = kind.read(column)
            if isinstance(kind, Text):
                texts[j] = kind.texts(column)
        return values, texts
