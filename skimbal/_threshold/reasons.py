"""A tuner's explanations: those of its classifier, turned towards the flagged class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe
from scipy import sparse

from skimbal._columns.containers import frame_columns
from skimbal._columns.formatting import format_cell
from skimbal._threshold.model import TunedModel
from skimbal._utils.arrays import Matrix, is_empty, take, to_dense
from skimbal._utils.display import Displayable, TextTable, format_name
from skimbal._utils.explanation import (
    Explanation,
    FlaggedExplanation,
    GivesReasons,
    select_classes,
)
from skimbal._utils.unwrap import LastStep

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
    classifier, inputs = last.estimator, last.transform(X)
    if isinstance(classifier, GivesReasons):
        explanation = classifier._explain_without_trends(inputs)
    else:
        explanation = classifier.explain(inputs)
    names = last.names or explanation["feature_names"]

    if model.goal.positive is None:
        codes = model.decision_function(X).argmax(axis=1)
    else:
        codes = np.full(len(explanation["base_values"]), model.goal.positive)
    top = _largest(select_classes(explanation["values"], codes), k)

    # A transformer that keeps a column's name has scaled or encoded the user's cells.
    is_transformed = last.transformers and is_into_dataframe(X)
    given = {c.name: c for c in frame_columns(X)} if is_transformed else {}
    cells = np.empty(top.nnz, object)
    for j in np.unique(top.col).tolist():
        rows = top.row[top.col == j]
        own = to_dense(explanation["data"][np.ix_(rows, [j])])[:, 0].tolist()
        if names[j] in given and not any(isinstance(cell, str) for cell in own):
            own = take(given[names[j]].to_list(), rows)
        elif isinstance(classifier, GivesReasons):
            own = classifier._key_words(j, own, codes[rows])
        cells[top.col == j] = own

    reasons = Reasons([] for _ in codes)
    for i, j, cell, size in zip(
        top.row, top.col, cells, top.data.tolist(), strict=True
    ):
        reasons[i].append(Reason(names[j], cell, size))
    return reasons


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
