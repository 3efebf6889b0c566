"""The columns of X that `costs` names, read as amounts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skimbal._core.arrays import take
from skimbal._core.held_out import RowCosts
from skimbal._core.saving import saved_as
from skimbal._table.cells import Column
from skimbal._table.forms import FrameOrMatrix, named_column
from skimbal._table.number import Number


@saved_as("CostColumn")
@dataclass(frozen=True)
class CostColumn:
    """How a column writes its amounts and, if they were kept, those of some rows."""

    name: str
    kind: Number
    amounts: np.ndarray | None


@saved_as("CostColumns")
@dataclass(frozen=True)
class CostColumns:
    """Every column that a model's costs have named."""

    each: tuple[CostColumn, ...] = ()

    def read(self, X: FrameOrMatrix, names: tuple[str, ...]) -> Self:
        """Take the amounts of new rows. A column is read as it was the first time."""
        columns = {known.name: replace(known, amounts=None) for known in self.each}
        for name in names:
            column = named_column(X, name, "costs")
            kind = columns[name].kind if name in columns else kind_of(column)
            columns[name] = CostColumn(name, kind, read_amounts(column, kind))
        return type(self)(tuple(columns.values()))

    def __getitem__(self, rows: np.ndarray | None) -> Self:
        each = (replace(c, amounts=take(c.amounts, rows)) for c in self.each)
        return type(self)(tuple(each))

    def row_costs(self, costs: Mapping[str, float | str]) -> RowCosts:
        """Put each row's amount in place of the names in `costs`."""
        fp, fn = (self._amounts(costs[error]) for error in ("fp", "fn"))
        return RowCosts.of(fp, fn)

    def _amounts(self, cost: float | str) -> np.ndarray | float:
        if not isinstance(cost, str):
            return cost
        for column in self.each:
            if column.name == cost and column.amounts is not None:
                return column.amounts
        raise ValueError(
            f"costs names the column {cost!r}, which was not kept for the rows that "
            "tuned this rule. Pass retune an X and y that the model did not train on, "
            "or fit with these costs."
        )


def kind_of(column: Column) -> Number:
    """Learn how a column writes its numbers. If it has none, reading will say so."""
    return Number.recognise(column) or Number()


def read_amounts(column: Column, kind: Number) -> np.ndarray:
    """Return a new array of the costs in a column, all finite and none negative."""
    amounts = np.array(kind.read(column), np.float64)
    faults = {
        "missing or not a number": np.isnan(amounts),
        "infinite": np.isinf(amounts),
        "negative": amounts < 0,
    }
    for fault, is_faulty in faults.items():
        if len(rows := np.flatnonzero(is_faulty)):
            raise column.error(
                f"holds costs, but is {fault} in {len(rows)} of {len(amounts)} rows, "
                f"such as row {rows[0]}. Give every row a finite cost of zero or more."
            )
    return amounts
