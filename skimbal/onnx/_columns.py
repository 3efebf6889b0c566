"""The columns of X, on their way from the inputs of a graph to the classifier.

An ONNX tensor has one type, so a table becomes an `Input` for each column. A fitted
pipeline does not record those types, so the first step to read a column chooses its
type. Steps that only select columns, or fill the gaps in text, leave the choice open.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import nan
from numbers import Real
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from skimbal._columns.cells import EXACT_INTEGERS, is_missing
from skimbal._utils.namespace import KeyIndex
from skimbal.onnx._tracer import Graph, Operand, Tensor, look_up, take

NUMBERS, IDS, STRINGS = np.dtype(np.float64), np.dtype(np.int64), np.dtype(object)
MISSING_ID = -(2**63)  # int64 has no NaN
# ONNX Runtime calls `str` on each object that is fed as text, and so on a gap too.
_GAPS = {str(gap): gap for gap in (nan, None, pd.NA, pd.NaT)}

Number: TypeAlias = Real | np.bool_


class ColumnTypeError(ValueError):
    """A step needs a column in another type than the graph has it in."""


@dataclass(eq=False)
class Input:
    """An input of the graph, which has no type until it is read."""

    graph: Graph
    name: str
    width: int = 1
    dtype: np.dtype | None = None
    extras: dict[str, "Input"] = field(default_factory=dict)  # see `Column.extra`

    def read(self, dtype: np.dtype) -> Tensor:
        self.dtype = self.dtype or dtype
        tensor = self.graph.matrix(self.name, self.dtype, self.width)
        _check_type(tensor, dtype, self.name)
        return tensor


@dataclass(frozen=True)
class Imputation:
    """What a `SimpleImputer` does to a column of Python objects."""

    marker: object
    fill: object

    def marks(self, cell: object) -> bool:
        if self.marker is pd.NA:
            return is_missing(cell)
        return cell_key(cell) == cell_key(self.marker)

    def refuses(self, cell: object) -> bool:
        """Return whether the imputer raises, as it does on most other kinds of gap."""
        return is_missing(cell) and cell is not None and not self.marks(cell)


@dataclass(frozen=True, eq=False)
class Column:
    """One column of an input or of a computed matrix, and any pending imputations."""

    source: Input | Tensor
    index: int = 0
    imputations: tuple[Imputation, ...] = ()

    @property
    def graph(self) -> Graph:
        return self.source.graph

    def declare(self, dtype: np.dtype) -> np.dtype:
        """Ask for a type, and return the one that the column then has."""
        return self._matrix(dtype).dtype

    def read(self, dtype: np.dtype) -> Tensor:
        """Return the cells before any pending imputation, in the shape (rows, 1)."""
        return _select([self], dtype)

    def extra(self, what: str, name: str | int) -> "Column":
        """Return a second input, for what a column's numbers cannot hold."""
        source = self.source
        if not isinstance(source, Input) or source.width > 1 or self.imputations:
            raise ColumnTypeError(
                f"Column {name!r} needs a second input for its {what}, which only "
                "skimbal.onnx.to_onnx can add, and only if no earlier step changes the "
                "column. Use that, or fit on a column of plain numbers or dates."
            )
        new = Input(self.graph, f"{source.name}.{what}")
        return Column(source.extras.setdefault(what, new))

    def imputed(self, imputation: Imputation) -> Self:
        return replace(self, imputations=(*self.imputations, imputation))

    def impute(self, cell: object) -> object:
        """Return what a cell has become after the pending imputations."""
        for imputation in self.imputations:
            cell = imputation.fill if imputation.marks(cell) else cell
        return cell

    def map(
        self,
        function: Callable[[object], float],
        known: Iterable[object],
        dtype: np.dtype,
        default: Operand,
    ) -> Tensor:
        """Tabulate a function of a cell for gaps and known cells, and look rows up."""
        markers = [imputation.marker for imputation in self.imputations]
        cells, at = _locate(self.read(dtype), [*known, *markers])
        if any(refused := [self._refuses(cell) for cell in cells]):
            self.graph.refuse(take(np.array([*refused, False]), at))
        values = np.array([*(function(self.impute(cell)) for cell in cells), 0])
        return np.where(at == len(cells), default, take(values, at))

    def _refuses(self, cell: object) -> bool:
        for imputation in self.imputations:
            if imputation.refuses(cell):
                return True
            cell = imputation.fill if imputation.marks(cell) else cell
        return False

    def _matrix(self, dtype: np.dtype) -> Tensor:
        source = self.source
        return source.read(dtype) if isinstance(source, Input) else source


@dataclass(frozen=True)
class Columns:
    """X as a step receives it."""

    graph: Graph
    columns: tuple[Column, ...]
    names: tuple[str, ...] | None = None
    # Inputs for the costs that X lacks, or has only as strings.
    costs: dict[str, Input] = field(default_factory=dict)

    @classmethod
    def from_matrices(cls, graph: Graph, matrices: Iterable[Input | Tensor]) -> Self:
        """Put matrices side by side."""
        widths = (
            (x, x.width if isinstance(x, Input) else x.shape[1]) for x in matrices
        )
        return cls(graph, tuple(Column(x, j) for x, n in widths for j in range(n)))

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, positions: Sequence[int] | np.ndarray) -> Self:
        names = self.names and tuple(self.names[j] for j in positions)
        return type(self)(self.graph, tuple(self.columns[j] for j in positions), names)

    def get(self, name: str) -> Column | None:
        return dict(zip(self.names or (), self.columns, strict=False)).get(name)

    def ordered_for(self, estimator: BaseEstimator) -> Self:
        """Match the columns to an estimator's by name, or else by position."""
        X, names = self, feature_names(estimator)
        positions = {name: j for j, name in enumerate(self.names or ())}
        if names is not None and positions.keys() >= set(names):
            X = self.take([positions[name] for name in names])
        if len(X) != (width := getattr(estimator, "n_features_in_", len(X))):
            raise ValueError(
                f"{type(estimator).__name__} was fitted on {width} columns, but the "
                f"graph gives it {len(X)}."
            )
        return replace(X, names=names or X.names)

    def join(self) -> Tensor:
        """Return all the columns as one matrix, in double precision."""
        parts = []
        for _, run in groupby(self.columns, lambda c: (id(c.source), c.imputations)):
            columns = list(run)
            x = _select(columns, NUMBERS)
            for imputation in columns[0].imputations:
                x = _impute_numbers(x, imputation)
            parts.append(x)
        return np.concatenate(parts, 1)

    def join_finite(self, allow_nan: bool = False) -> Tensor:
        """Join the columns, and refuse the rows that scikit-learn's checks would."""
        x = self.join()
        self.graph.refuse(np.isinf(x) if allow_nan else ~np.isfinite(x))
        return x


def feature_names(estimator: BaseEstimator) -> tuple[str, ...] | None:
    """Return the names of the columns that an estimator was fitted on, if any."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else tuple(names)


def cell_key(cell: object) -> Hashable:
    """Return a key by which to compare cells. To scikit-learn, None is not NaN."""
    return (None, str(cell)) if is_missing(cell) else cell


def number_dtype(numbers: Sequence[float]) -> np.dtype | None:
    """Return a type that holds these numbers exactly, if there is one."""
    ids = [number for number in numbers if isinstance(number, int)]
    largest = max(map(abs, ids), default=0)
    if len(ids) == len(numbers) and EXACT_INTEGERS <= largest < 2**63:
        return IDS
    return NUMBERS if all(float(number) == number for number in ids) else None


def find_markers(x: Tensor, marker: object) -> Tensor:
    """Mark the numbers that an imputer replaces. Among numbers, every gap is NaN."""
    if is_missing(marker):
        return np.isnan(x)
    x.graph.refuse(np.isnan(x))
    return x == (marker if isinstance(marker, Number) else nan)


def _impute_numbers(x: Tensor, imputation: Imputation) -> Tensor:
    is_marked = find_markers(x, imputation.marker)
    if isinstance(imputation.fill, Number):
        return np.where(is_marked, float(imputation.fill), x)
    x.graph.refuse(is_marked)  # the step that wants numbers would be given a word
    return x


def _select(columns: Sequence[Column], dtype: np.dtype) -> Tensor:
    """Return some columns of one source as a matrix."""
    matrix = columns[0]._matrix(dtype)
    _check_type(matrix, dtype, matrix.name)
    return take(matrix, np.array([c.index for c in columns]), axis=1).astype(dtype)


def _check_type(tensor: Tensor, wanted: np.dtype, name: str) -> None:
    if (tensor.dtype == STRINGS) != (wanted == STRINGS) or (
        wanted == IDS and tensor.dtype.kind == "f"
    ):
        has, needs = ("strings" if t == STRINGS else t for t in (tensor.dtype, wanted))
        what = (
            "A computed column" if name.startswith(tensor.graph.prefix) else repr(name)
        )
        raise ColumnTypeError(
            f"{what} is in the graph as {has}, but is read as {needs}. Give the column "
            "one type in every step, with dates in seconds, or serve with joblib."
        )


def _locate(x: Tensor, known: Sequence[object]) -> tuple[list[object], Tensor]:
    """List the cells that a column can tell apart, and find each row's among them.

    Any other cell gets the position after those. The graph's own missing value stands
    for the first kind of gap in `known`.
    """
    gap = next(filter(is_missing, known), nan)
    cells: dict[object, object]
    if x.dtype == STRINGS:
        cells = {"": gap} | _GAPS | {c: c for c in known if isinstance(c, str)}
        return list(cells.values()), look_up(np.array(list(cells), object), x)
    numbers = [c for c in known if isinstance(c, Number) and not is_missing(c)]
    if x.dtype == IDS:
        cells = {MISSING_ID: gap} | {c: c for c in numbers}
        return list(cells.values()), look_up(np.array(list(cells), IDS), x)
    # Older opsets have no hash table of floats, and `KeyIndex` works without one.
    keys = np.unique(np.array([0, *numbers], NUMBERS))  # a table cannot be empty
    found = KeyIndex((keys,)).find(x.graph.namespace, np.transpose(x))
    return [gap, *keys.tolist()], np.where(np.isnan(x), 0, np.transpose(found) + 1)
