"""The tensors that stand for X, and how a network's schema reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skimbal._columns.base import Kind, Unused
from skimbal._columns.categorical import Categorical
from skimbal._columns.schema import Schema
from skimbal._columns.text import Text
from skimbal._persistence.legacy import LegacyCategorical
from skimbal.onnx._graph import Graph, Tensor
from skimbal.onnx._level_table import LevelTable


@dataclass(frozen=True)
class Columns:
    """X as named matrices side by side: one in all, or one for each column."""

    parts: dict[str, Tensor]
    # Costs that need an input of their own, since X lacks them or has them as text.
    amounts: dict[str, Tensor] = field(default_factory=dict)

    @property
    def graph(self) -> Graph:
        return next(iter(self.parts.values())).graph

    @property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.parts.values())

    def in_order_of(self, names: Sequence[str] | None) -> Self:
        """Match columns to a model's by name, if they have its names."""
        if names is None or not self.parts.keys() >= set(names):
            return self
        return replace(self, parts={name: self.parts[name] for name in names})

    def matrix(self, width: int) -> Tensor:
        """Return all the columns in double precision."""
        self._check(width)
        parts = [part.astype(np.float64) for part in self.parts.values()]
        joined = self.graph.apply("Concat", *parts, axis=1)
        return self.graph.existing(joined.name, np.float64, width)

    def each(self, width: int) -> list[Tensor]:
        """Return each column, of shape (rows, 1)."""
        self._check(width)
        if len(self.parts) == width:
            return list(self.parts.values())
        matrix = self.matrix(width)
        return [matrix[:, np.array([j])] for j in range(width)]

    def read_by(self, schema: Schema) -> Tensor:
        """Return the values of the `Table` that a schema makes of clean cells."""
        width = schema.header.n_columns
        if schema.takes_matrix and len(self.parts) == 1:
            return self.matrix(width)
        refuse_free_text(schema)
        columns = zip(schema.column_kinds(), self.each(width), strict=True)
        values = [_read(schema.kind(j), *named) for j, named in enumerate(columns)]
        return np.concatenate(values, 1)

    def _check(self, width: int) -> None:
        if self.width not in (width, -1):  # skl2onnx may leave a step's width unknown
            raise ValueError(
                f"The model was fitted on {width} columns, but its inputs in the "
                f"graph, {list(self.parts)}, have {self.width}."
            )


def refuse_free_text(schema: Schema) -> None:
    """Name the columns whose words would have to be split and hashed in the graph."""
    names = list(schema.column_kinds())
    if texts := [n for j, n in enumerate(names) if isinstance(schema.kind(j), Text)]:
        raise ValueError(
            f"The columns {texts} are free text, which ONNX cannot read as the model "
            "does. Fit without them, list them in categorical_features, or serve the "
            "model with joblib."
        )


def _read(kind: Kind, name: str | int, column: Tensor) -> Tensor:
    if isinstance(kind, Categorical | LegacyCategorical):
        return LevelTable.of(kind, column.dtype == object).read(column)
    if column.dtype != object:
        return column.astype(np.float64)
    if not isinstance(kind, Unused):
        raise ValueError(
            f"Column {name!r} is declared as strings, but the graph takes it as "
            "numbers, with dates in seconds. Declare it as float64."
        )
    graph = column.graph
    zeros = graph.apply("Expand", 0.0, graph.apply("Shape", column))
    return graph.existing(zeros.name, np.float64, 1)
