"""A tuner's explanations: those of its classifier, turned towards the flagged class."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skimbal._columns.containers import as_frame_or_matrix, copy_cells
from skimbal._columns.formatting import format_cell
from skimbal._threshold.model import TunedModel
from skimbal._utils.arrays import Matrix, count_rows, is_empty, to_dense
from skimbal._utils.display import Displayable, TextTable, format_name
from skimbal._utils.explanation import (
    EncodesColumns,
    Explanation,
    FlaggedExplanation,
    GivesReasons,
    column_names,
    select_classes,
)
from skimbal._utils.unwrap import LastStep, output_names
from skimbal._utils.validation import Header

MAX_PRINTED_ROWS, MAX_VALUE_CHARACTERS = 20, 80


@dataclass(frozen=True, repr=False)
class Reason:
    """A cell that raised a row's score. It prints as ``amount = 5230 (+1.21)``.

    Parameters
    ----------
    column : str
        The column's name, or "x0", "x1" and so on.
    value : number or str
        The cell, or NaN if it is missing. For free text, the words that weighed most.
    contribution : float
        What it adds to the log-odds of the class, which is above zero.
    """

    column: str
    value: object
    contribution: float

    def __repr__(self) -> str:
        size = format(
            self.contribution, "+.2f" if self.contribution >= 0.01 else "+.1g"
        )
        return f"{format_name(self.column)} = {self._printed_value} ({size})"

    @property
    def _printed_value(self) -> str:
        return format_cell(self.value, MAX_VALUE_CHARACTERS)


class Reasons(Displayable, list[list[Reason]]):
    """The result of `reasons`: a list that holds a list of `Reason` for each row.

    Its frame has a row for each reason, with the columns "row" (the position in X),
    "rank" (from 1), "column", "value" (as it is printed) and "contribution".
    """

    def _parts(self) -> list[str | TextTable]:
        if not self:
            return ["No rows."]
        shown, width = self[:MAX_PRINTED_ROWS], max(1, *map(len, self))
        rows = [
            [str(i), *map(str, own), *[""] * (width - len(own))]
            for i, own in enumerate(shown)
        ]
        table = TextTable(["Row", *(f"Reason {n + 1}" for n in range(width))], rows)
        n_more = len(self) - len(shown)
        return [table, f"... and {n_more:,} more rows"] if n_more else [table]

    def _frame_columns(self) -> dict[str, np.ndarray]:
        reasons = [reason for own in self for reason in own]
        return {
            "row": np.arange(len(self)).repeat(np.fromiter(map(len, self), int)),
            "rank": np.array([n + 1 for own in self for n in range(len(own))], int),
            "column": np.array([r.column for r in reasons], str),
            "value": np.array([r._printed_value for r in reasons], str),
            "contribution": np.array([r.contribution for r in reasons]),
        }


def explain(model: TunedModel, X: Any) -> Explanation:
    """Explain the log-odds of the flagged class or, among more than two, of each."""
    explanation = LastStep.from_estimator(model.estimator).explain(X)
    if (positive := model.goal.positive) is None:
        return explanation
    return FlaggedExplanation.from_explanation(explanation, model.classes, positive)


def find_reasons(model: TunedModel, X: Any, k: int) -> Reasons:
    """List each row's `k` largest contributions to its flagged or predicted class."""
    if is_empty(X):
        return Reasons()
    last = LastStep.from_estimator(model.estimator)
    codes = _classes_to_explain(model, X)
    found = _Contributions.from_last_step(last, X, codes)
    given = _Cells.from_input(last, X)
    top = _largest(found.values, k)

    shown = np.empty(top.nnz, object)
    for j in np.unique(top.col).tolist():
        is_own = top.col == j
        shown[is_own] = found.cells_to_show(top.row[is_own], j, given)

    reasons, sizes = Reasons([] for _ in codes), top.data.tolist()
    for i, j, cell, size in zip(top.row, top.col, shown, sizes, strict=True):
        reasons[i].append(Reason(found.cells.names[j], cell, size))
    return reasons


@dataclass(frozen=True)
class _Cells:
    """Rows as they are shown, with the names of their columns."""

    data: Matrix
    names: list[str]

    @classmethod
    def from_data(cls, X: Any, step: BaseEstimator) -> Self:
        """Read the rows that a step was given."""
        header = Header(step.n_features_in_, getattr(step, "feature_names_in_", None))
        return cls(copy_cells(as_frame_or_matrix(X), header), column_names(header))

    @classmethod
    def from_input(cls, last: LastStep, X: Any) -> Self | None:
        """Read the user's own rows, if transformers follow that take columns."""
        if last.transformers and hasattr(last.transformers[0], "n_features_in_"):
            return cls.from_data(X, last.transformers[0])
        return None

    def take(self, rows: np.ndarray, column: int) -> list[object]:
        return to_dense(self.data[:, [column]][rows])[:, 0].tolist()


@dataclass(frozen=True)
class _Contributions:
    """What each cell adds to one class of its row, less any trend in time."""

    values: Matrix
    cells: _Cells
    codes: np.ndarray  # the class that each row is explained for
    network: GivesReasons | None = None  # the classifier, if it read these cells itself

    @classmethod
    def from_last_step(cls, last: LastStep, X: Any, codes: np.ndarray) -> Self:
        """Explain the columns that reach the classifier, or an encoder before it."""
        network = last.estimator if isinstance(last.estimator, GivesReasons) else None
        explain = network._explain_without_trends if network else last.estimator.explain
        explanation = explain(last.transform(X))
        values = select_classes(explanation["values"], codes)
        names = last.names or explanation["feature_names"]

        # One feature of a column says little, since its others may cancel it.
        for position, step in enumerate(last.transformers):
            if isinstance(step, EncodesColumns):
                encoder = LastStep(step, last.transformers[:position])
                if names == output_names(last.transformers[: position + 1]):
                    X = encoder.transform(X)
                    cells = _Cells.from_data(X, step)
                    cells = replace(cells, names=encoder.names or cells.names)
                    return cls(step._sum_by_column(X, values), cells, codes)
        return cls(values, _Cells(explanation["data"], names), codes, network)

    def cells_to_show(
        self, rows: np.ndarray, column: int, given: _Cells | None
    ) -> list[object]:
        """Return some cells as the user gave them, and of free text its key words."""
        cells = self.cells.take(rows, column)
        # A column that keeps its name, but for a step's prefix, was scaled or encoded.
        name = self.cells.names[column].rpartition("__")[2]
        if given and name in given.names and str not in map(type, cells):
            return given.take(rows, given.names.index(name))
        if self.network is not None:
            return list(self.network._key_words(column, cells, self.codes[rows]))
        return cells


def _classes_to_explain(model: TunedModel, X: Any) -> np.ndarray:
    if model.goal.positive is None:
        return model.decision_function(X).argmax(axis=1)
    return np.full(cast(int, count_rows(X)), model.goal.positive)


def _largest(values: Matrix, k: int) -> sparse.coo_array:
    """Keep each row's `k` largest positive values, in order of row and falling size."""
    if isinstance(values, np.ndarray) and k < values.shape[1]:  # to sort fewer
        values = values * (values >= np.partition(values, -k)[:, [-k]])
    entries = sparse.coo_array(values)
    order = np.lexsort((-entries.data, entries.row))
    order = order[entries.data[order] > 0]
    rows = entries.row[order]
    kept = order[np.arange(len(rows)) - rows.searchsorted(rows) < k]
    coords = entries.row[kept], entries.col[kept]
    return sparse.coo_array((entries.data[kept], coords), entries.shape)
