"""The inputs of a graph, and how it reads them as a model reads X.

An ONNX tensor has one type, so a table becomes an input for each column.
`declare_inputs` chooses their names and types from what the model was fitted on.

`Columns.read` then does the work of `Schema.transform`, but only for clean values,
since a graph cannot parse. Numbers and dates pass through as floats, and categories are
looked up in a `CategoryTable`.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import isfinite
from typing import Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from skimbal._columns.base import Kind, Unused
from skimbal._columns.categorical import UNKNOWN, Categorical, NumericCategorical
from skimbal._columns.cells import EXACT_INTEGERS, as_text, to_number
from skimbal._columns.schema import Schema
from skimbal._columns.text import Text
from skimbal._mlp.estimator import BaseMLP
from skimbal._persistence.legacy import LegacyCategorical
from skimbal._utils.namespace import KeyIndex
from skimbal.onnx._tracer import Graph, Tensor, look_up, take

NUMBERS, STRINGS = np.dtype(np.float64), np.dtype(object)
MISSING_ID = -(2**63)  # int64 has no NaN
# A graph cannot fold case as `Categorical` does, so it lists the usual variants.
_VARIANTS = str.strip, str.lower, str.upper, str.title, str.capitalize

ListedCategorical: TypeAlias = Categorical | LegacyCategorical


@dataclass(frozen=True)
class Columns:
    """X as named matrices side by side: one in all, or one for each column."""

    tensors: dict[str, Tensor]
    # The inputs that hold costs, which X may lack, or have only as strings.
    costs: dict[str, Tensor] = field(default_factory=dict)

    @property
    def graph(self) -> Graph:
        return next(iter(self.tensors.values())).graph

    @property
    def width(self) -> int:
        return sum(tensor.shape[1] for tensor in self.tensors.values())

    def ordered_for(self, estimator: BaseEstimator) -> Self:
        """Match the columns to an estimator's by name, if they have its names."""
        names = feature_names(estimator)
        if names is None or not self.tensors.keys() >= set(names):
            return self
        return replace(self, tensors={name: self.tensors[name] for name in names})

    def join(self, width: int) -> Tensor:
        """Return all the columns as one matrix, in double precision."""
        self._check_width(width)
        tensors = [tensor.astype(NUMBERS) for tensor in self.tensors.values()]
        joined = self.graph.apply("Concat", *tensors, axis=1)
        return self.graph.matrix(joined.name, NUMBERS, width)

    def split(self, width: int) -> list[Tensor]:
        """Return each column, of shape (rows, 1)."""
        self._check_width(width)
        if len(self.tensors) == width:
            return list(self.tensors.values())
        matrix = self.join(width)
        return [matrix[:, np.array([j])] for j in range(width)]

    def read(self, schema: Schema) -> Tensor:
        """Return the values of the `Table` that a schema makes of clean cells."""
        width = schema.header.n_columns
        if schema.takes_matrix and len(self.tensors) == 1:
            return self.join(width)
        _check_no_free_text(schema)
        columns = enumerate(zip(schema.column_kinds(), self.split(width), strict=True))
        values = [_read_column(schema.kind(j), name, x) for j, (name, x) in columns]
        return np.concatenate(values, 1)

    def read_costs(self, name: str, estimator: BaseEstimator) -> Tensor:
        """Return a column of costs, of shape (rows,), from the X of an estimator."""
        column = (self.tensors | self.costs).get(name)
        names = feature_names(estimator) or []
        if column is None and name in names:
            column = self.split(len(names))[names.index(name)]
        if column is None or column.dtype == STRINGS:
            raise ValueError(
                f"costs names the column {name!r}, but the graph has no such input of "
                "numbers. Declare one, or use skimbal.onnx.to_onnx."
            )
        return column[:, 0].astype(NUMBERS)

    def _check_width(self, width: int) -> None:
        if self.width not in (width, -1):  # skl2onnx may leave a step's width unknown
            raise ValueError(
                f"The model was fitted on {width} columns, but its inputs in the "
                f"graph, {list(self.tensors)}, have {self.width}."
            )


@dataclass(frozen=True)
class CategoryTable:
    """The categories of a column as an input holds them, and the code of each."""

    keys: np.ndarray  # sorted: float64, int64, or strings as objects
    codes: np.ndarray

    @classmethod
    def from_kind(cls, kind: ListedCategorical, as_strings: bool = False) -> Self:
        """Key by number if all the categories are numbers or dates, else by string."""
        texts = [as_text(category) for category in kind.categories]
        numbers = [_as_number(text) for text in texts]
        if isinstance(kind, LegacyCategorical):
            as_strings |= any(isinstance(each, str) for each in kind.categories)
        if as_strings or not numbers or None in numbers:
            return cls._from_strings(kind, texts)
        codes = {number: float(i) for i, number in enumerate(numbers)}
        ids = [number for number in numbers if isinstance(number, int)]
        if len(ids) == len(numbers) and EXACT_INTEGERS <= max(map(abs, ids)) < 2**63:
            return cls._from_codes(codes | {MISSING_ID: np.nan}, np.int64)
        if all(float(number) == number for number in ids):
            return cls._from_codes(codes, np.float64)
        return cls._from_strings(kind, texts)

    @classmethod
    def _from_strings(cls, kind: ListedCategorical, texts: list[str]) -> Self:
        codes = {text: float(i) for i, text in enumerate(texts)}
        if isinstance(kind, Categorical):
            variants = {vary(text) for text in texts for vary in _VARIANTS}
            codes |= {text: kind.read_cell(text) or 0.0 for text in variants}
        return cls._from_codes(codes | {"": np.nan}, object)

    @classmethod
    def _from_codes(cls, codes: dict, dtype: type) -> Self:
        keys = sorted(codes)
        return cls(np.array(keys, dtype), np.array([codes[k] for k in keys], float))

    def transform(self, column: Tensor) -> Tensor:
        """Map a column to its codes, with NaN if missing and `UNKNOWN` if unseen."""
        codes = np.append(self.codes, UNKNOWN)
        column = column.astype(self.keys.dtype)
        if self.keys.dtype != NUMBERS:
            return take(codes, look_up(self.keys, column))
        # Older opsets have no hash table of floats, and `KeyIndex` works without one.
        index = KeyIndex((self.keys,))
        found = index.find(column.graph.namespace, np.transpose(column))[0]
        return np.where(np.isnan(column), column, take(codes[:, None], found))


def declare_inputs(
    graph: Graph,
    estimator: BaseEstimator,
    cost_columns: Sequence[str],
    reserved: Collection[str],
) -> Columns:
    """Make an input for each column that an estimator takes, or one for an array.

    A name that is `reserved`, or is in use, gets underscores until it is free.
    """
    names, dtypes = feature_names(estimator), _input_dtypes(estimator)
    wanted, taken = {*(names or ()), *cost_columns}, {"", *reserved}

    def declare(name: str, dtype: np.dtype, width: int = 1) -> Tensor:
        free = name
        while free in taken or (free != name and free in wanted):
            free += "_"
        taken.add(free)
        return graph.matrix(free, dtype, width)

    if names is None and set(dtypes) == {NUMBERS}:
        tensors = {"X": declare("X", NUMBERS, len(dtypes))}
    else:
        named = zip(names or map("x{}".format, range(len(dtypes))), dtypes, strict=True)
        tensors = {name: declare(name, dtype) for name, dtype in named}
    costs = {}
    for name in cost_columns:
        has_input = name in (names or ()) and tensors[name].dtype != STRINGS
        costs[name] = tensors[name] if has_input else declare(name, NUMBERS)
    return Columns(tensors, costs)


def feature_names(estimator: BaseEstimator) -> list[str] | None:
    """Return the names of the columns that an estimator was fitted on, if any."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else names.tolist()


def _input_dtypes(estimator: BaseEstimator) -> list[np.dtype]:
    """Return the type of each column that an estimator takes."""
    if isinstance(estimator, BaseMLP):
        schema = estimator._fitted.model.schema
        _check_no_free_text(schema)
        return [_input_dtype(schema, j) for j in range(schema.header.n_columns)]
    if not hasattr(estimator, "n_features_in_"):
        raise ValueError(
            f"{type(estimator).__name__} does not say which columns it takes. If it "
            "reads free text, serve this pipeline with joblib."
        )
    names = np.array(feature_names(estimator) or range(estimator.n_features_in_))
    strings = _string_columns(estimator, names)
    return [STRINGS if name in strings else NUMBERS for name in names.tolist()]


def _input_dtype(schema: Schema, column: int) -> np.dtype:
    kind = schema.kind(column)
    if schema.had_strings is not None and schema.had_strings[column]:
        return NUMBERS if isinstance(kind, NumericCategorical) else STRINGS
    if isinstance(kind, ListedCategorical):
        return CategoryTable.from_kind(kind).keys.dtype
    return NUMBERS


def _string_columns(step: object, names: np.ndarray) -> set[object]:
    """Return those of a transformer's columns in which it has seen strings."""
    if isinstance(step, Pipeline):
        return _string_columns(step[0], names)
    if isinstance(step, FeatureUnion):
        return {
            name
            for _, own in step.transformer_list
            for name in _string_columns(own, names)
        }
    if isinstance(step, ColumnTransformer):
        return {
            name
            for _, own, columns in step.transformers_
            for name in _string_columns(own, _selected_columns(names, columns))
        }
    if hasattr(step, "build_analyzer"):
        raise ValueError(
            f"The columns {names.tolist()} are free text, which ONNX cannot read as "
            f"{type(step).__name__} does. Fit without them, or serve with joblib."
        )
    seen = getattr(step, "categories_", getattr(step, "statistics_", ()))
    return {
        name
        for name, values in zip(names.tolist(), seen, strict=False)
        if any(isinstance(value, str) for value in np.ravel(values))
    }


def _selected_columns(
    names: np.ndarray, columns: list[object] | slice | str
) -> np.ndarray:
    """Return the names that a ColumnTransformer's selection stands for."""
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            raise ValueError(f"skl2onnx cannot convert {columns}. List those columns.")
        return names[columns]
    chosen = np.array(columns, ndmin=1)
    return names[chosen] if chosen.dtype.kind in "bi" else chosen


def _check_no_free_text(schema: Schema) -> None:
    """Refuse the columns whose words would have to be split and hashed in the graph."""
    names = list(schema.column_kinds())
    if texts := [n for j, n in enumerate(names) if isinstance(schema.kind(j), Text)]:
        raise ValueError(
            f"The columns {texts} are free text, which ONNX cannot read as the model "
            "does. Fit without them, list them in categorical_features, or serve the "
            "model with joblib."
        )


def _read_column(kind: Kind, name: str | int, column: Tensor) -> Tensor:
    """Do as `kind.transform`, for a column of shape (rows, 1)."""
    if isinstance(kind, ListedCategorical):
        return CategoryTable.from_kind(kind, column.dtype == STRINGS).transform(column)
    if column.dtype != STRINGS:
        return column.astype(NUMBERS)
    if not isinstance(kind, Unused):
        raise ValueError(
            f"Column {name!r} is declared as strings, but the graph takes it as "
            "numbers, with dates in seconds. Declare it as float64."
        )
    graph = column.graph
    zeros = graph.apply("Expand", 0.0, graph.apply("Shape", column))
    return graph.matrix(zeros.name, NUMBERS, 1)


def _as_number(text: str) -> float | None:
    """Return the number, boolean or date in seconds that `as_text` writes like this."""
    if text in ("False", "True"):
        return float(text == "True")
    for parse in int, float:
        with suppress(ValueError, OverflowError):
            if as_text(number := parse(text)) == text and isfinite(number):
                return number
    with suppress(ValueError):
        if as_text(moment := datetime.fromisoformat(text)) == text:
            return to_number(moment)
    return None
