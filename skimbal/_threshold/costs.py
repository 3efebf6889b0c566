"""Misclassification costs: a cost matrix, or example-dependent costs.

The option `costs` is a matrix, or a dict of the costs of a false positive, a false
negative and, optionally, a true positive. Any of those may name a column of X, such as
a payment's amount, and so differ by row. Users know these example-dependent costs as
"costs by row".
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.containers import Column, named_column
from skimbal._columns.numeric import Numeric
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import take
from skimbal._utils.validation import check_number

Costs: TypeAlias = Mapping[str, float | str | ArrayLike] | ArrayLike


def cost_columns(costs: Costs | None) -> tuple[str, ...]:
    """Return the names of the columns of X that hold costs."""
    values = costs.values() if isinstance(costs, Mapping) else ()
    return tuple(dict.fromkeys(cost for cost in values if isinstance(cost, str)))


def unit_costs(costs: Mapping[str, Any]) -> dict[str, float]:
    """Check a dict of costs, and put a number in place of each column name.

    The numbers are those of a row on which both errors cost more than the right
    answers, so that only the user's own numbers can make the costs useless.
    """
    if not {"fp", "fn"} <= set(costs) <= {"fp", "fn", "tp"}:
        raise ValueError(
            "costs must be a matrix, or a dict of 'fp' and 'fn' and optionally 'tp'; "
            f"got {costs!r}."
        )
    numbers = {key: cost for key, cost in costs.items() if not isinstance(cost, str)}
    for key, cost in numbers.items():
        if np.ndim(cost):
            raise ValueError(
                f"costs[{key!r}] must be a number or the name of a column of X, "
                "since new rows need costs too. Only tune_threshold takes an array."
            )
        check_number(f"costs[{key!r}]", cost, "[0, inf)")
    tp = numbers.get("tp", 0)
    fn = numbers.get("fn", tp if costs["fn"] == costs.get("tp") else 2.0 * tp + 1)
    if tp > fn:
        raise ValueError(
            f"costs['tp'] is {tp}, which is more than the {fn} of a miss, so no alert "
            "could pay. Set 'fn' to the whole loss from a positive that is not flagged."
        )
    return {"fp": numbers.get("fp", 1), "fn": fn, "tp": tp}


def cost_matrix(costs: Costs, n_classes: int, positive: int | None) -> np.ndarray:
    """Return the cost of each true by each predicted class."""
    if isinstance(costs, Mapping) and n_classes == 2:
        numbers = unit_costs(costs)
        matrix = np.array([[0, numbers["fp"]], [numbers["fn"], numbers["tp"]]])
        matrix = matrix if positive == 1 else np.flip(matrix)
    else:
        matrix = np.asarray(costs)
    if matrix.shape != (n_classes, n_classes):
        raise ValueError(
            f"costs must be a {n_classes} x {n_classes} matrix of true by predicted "
            f"class or, for two classes, a dict of 'fp' and 'fn'; got {costs!r}."
        )
    matrix = matrix.astype(np.float64)
    excess = matrix - np.diag(matrix)[:, None]
    if not np.isfinite(matrix).all() or excess.min() < 0 or not excess.any():
        raise ValueError(
            "costs must be finite, and higher for errors than for right answers; got "
            f"{costs!r}. Write a gain as a negative cost."
        )
    return matrix


class OutcomeCosts(NamedTuple):
    """A dict of costs by row: for each outcome, a number or the name of a column."""

    fp: float | str
    fn: float | str
    tp: float | str = 0


@saved_as("RowCosts")
@dataclass(frozen=True)
class RowCosts:
    """What each row would cost as a false positive, false negative or true positive."""

    fp: np.ndarray
    fn: np.ndarray
    tp: np.ndarray | float = 0.0

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        tp = np.broadcast_to(self.tp, self.fp.shape)
        return type(self)(self.fp[rows], self.fn[rows], tp[rows])

    def incurred(
        self, is_positive: np.ndarray | bool, is_flagged: np.ndarray | bool
    ) -> np.ndarray:
        """Return what each row costs, given its label and its prediction."""
        if_flagged = np.where(is_positive, self.tp, self.fp)
        return np.where(is_flagged, if_flagged, self.fn * is_positive)


@saved_as("CostColumns")
@dataclass(frozen=True)
class CostColumns:
    """Every column that a model's costs have named, and the amounts last read."""

    names: tuple[str, ...] = ()
    kinds: tuple[Numeric, ...] = ()  # how each is parsed, as learnt when first read
    amounts: tuple[np.ndarray | None, ...] = ()  # None if the last read left it out

    def read(self, X: Any, names: tuple[str, ...]) -> Self:
        """Replace the amounts with those in the named columns of X."""
        return self._read({name: named_column(X, name, "costs") for name in names})

    def read_arrays(self, arrays: Mapping[str, ArrayLike], n_rows: int) -> Self:
        """Replace the amounts with arrays that come with no X."""
        return self._read(
            {name: _CostArray.from_array(name, a, n_rows) for name, a in arrays.items()}
        )

    def without_amounts(self) -> Self:
        """Keep only how each column is parsed."""
        return self._read({})

    def __getitem__(self, rows: np.ndarray | None) -> Self:
        return replace(self, amounts=tuple(take(a, rows) for a in self.amounts))

    def row_costs(self, costs: OutcomeCosts) -> RowCosts:
        """Put each row's amount in place of the column names in `costs`."""
        amounts = np.broadcast_arrays(*map(self._look_up, costs))
        return RowCosts(*(each.astype(np.float64) for each in amounts))

    def _read(self, columns: Mapping[str, Column]) -> Self:
        kinds, amounts = dict(zip(self.names, self.kinds, strict=True)), {}
        for name, column in columns.items():
            if name not in kinds:
                kinds[name] = Numeric.fit(column)
            amounts[name] = _read_amounts(column, kinds[name])
        return type(self)(
            tuple(kinds), tuple(kinds.values()), tuple(map(amounts.get, kinds))
        )

    def _look_up(self, cost: float | str) -> np.ndarray | float:
        if not isinstance(cost, str):
            return cost
        amounts = dict(zip(self.names, self.amounts, strict=True)).get(cost)
        if amounts is None:
            raise ValueError(
                f"costs names the column {cost!r}, which was not kept for the rows "
                "that tuned this rule. Pass retune an X and y that the model did not "
                "train on, or fit with these costs."
            )
        return amounts


class _CostArray(Column):
    """Costs that were passed as an array."""

    @cached_property
    def array(self) -> np.ndarray | None:
        cells = np.asarray(self.source)
        return cells.astype(np.float64) if cells.dtype.kind in "biuf" else None

    @classmethod
    def from_array(cls, name: str, costs: ArrayLike, n_rows: int) -> Self:
        if np.shape(costs) != (n_rows,):
            raise ValueError(
                f"The array for {name!r} has shape {np.shape(costs)}; expected one "
                f"cost a row, ({n_rows},)."
            )
        return cls(name, np.asarray(costs, object).tolist())

    def error(self, problem: str) -> ValueError:
        return ValueError(f"The array for {self.name!r} {problem}")


def _read_amounts(column: Column, kind: Numeric) -> np.ndarray:
    """Return a new array of the costs in a column, all finite and none negative."""
    # A word is refused below, with its row.
    amounts = np.array(replace(kind, had_unparseable=True).transform(column), float)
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
