"""The columns of X that `costs` names, read as amounts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.containers import Column, FrameOrMatrix, named_column
from skimbal._columns.numeric import Numeric
from skimbal._persistence.codec import saved_as
from skimbal._threshold.held_out import RowCosts
from skimbal._utils.arrays import take


@saved_as("CostColumn")
@dataclass(frozen=True)
class CostColumn:
    """How a column writes its amounts and, if they were kept, those of some rows."""

    name: str
    kind: Numeric
    amounts: np.ndarray | None


@saved_as("CostColumns")
@dataclass(frozen=True)
class CostColumns:
    """Every column that a model's costs have named."""

    each: tuple[CostColumn, ...] = ()

    def read(self, X: FrameOrMatrix, names: tuple[str, ...]) -> Self:
        """Take the amounts of new rows. A column is read as it was the first time."""
        return self._read({name: named_column(X, name, "costs") for name in names})

    def read_arrays(self, arrays: Mapping[str, ArrayLike], n_rows: int) -> Self:
        """Do the same for costs that come on their own, with no X."""
        return self._read(
            {name: _Given.of(name, a, n_rows) for name, a in arrays.items()}
        )

    def without_amounts(self) -> Self:
        """Keep only how each column is written."""
        return type(self)(tuple(replace(known, amounts=None) for known in self.each))

    def __getitem__(self, rows: np.ndarray | None) -> Self:
        each = (replace(c, amounts=take(c.amounts, rows)) for c in self.each)
        return type(self)(tuple(each))

    def row_costs(self, costs: Mapping[str, float | str]) -> RowCosts:
        """Put each row's amount in place of the names in `costs`."""
        fp, fn = (self._amounts(costs[error]) for error in ("fp", "fn"))
        return RowCosts.of(fp, fn)

    def _read(self, given: Mapping[str, Column]) -> Self:
        columns = {known.name: known for known in self.without_amounts().each}
        for name, column in given.items():
            kind = columns[name].kind if name in columns else _kind_of(column)
            columns[name] = CostColumn(name, kind, _read_amounts(column, kind))
        return type(self)(tuple(columns.values()))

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


class _Given(Column):
    """Costs that were passed as an array."""

    @cached_property
    def array(self) -> np.ndarray | None:
        cells = np.asarray(self.source)
        return cells.astype(np.float64) if cells.dtype.kind in "biuf" else None

    @classmethod
    def of(cls, name: str, costs: ArrayLike, n_rows: int) -> Self:
        if np.shape(costs) != (n_rows,):
            raise ValueError(
                f"The array for {name!r} has shape {np.shape(costs)}; expected one "
                f"cost a row, ({n_rows},)."
            )
        return cls(name, np.asarray(costs, object).tolist())

    def error(self, problem: str) -> ValueError:
        return ValueError(f"The array for {self.name!r} {problem}")


def _kind_of(column: Column) -> Numeric:
    """Learn how a column writes its numbers. If it has none, reading will say so."""
    return Numeric.infer(column) or Numeric()


def _read_amounts(column: Column, kind: Numeric) -> np.ndarray:
    """Return a new array of the costs in a column, all finite and none negative."""
    amounts = np.array(kind.transform(column), np.float64)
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
