"""The result of `drift`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from skimbal._utils.display import (
    Displayable,
    TextTable,
    format_amount,
    format_name,
    format_percent,
)

SHARES = "missing", "unseen", "out_of_range", "unreadable"
MAX_SHOWN = 20
# This share of unreadable cells is drift without a test, since training had none.
MIN_UNREADABLE = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Drift(Displayable):
    """How a batch differs from the training rows, column by column.

    `to_frame` has a row for each column, worst first, with its name as ``column`` and
    the attributes from `drifted` to `unreadable`. Those are in the order of X. The
    worst columns are those with 1% or more of unreadable cells, since they stop
    prediction. The others follow by their impact.

    Attributes
    ----------
    n_rows : int
        The size of the batch.
    columns : sequence of shape (n_features,)
        The columns' names, or their positions if they have none.
    drifted : ndarray of shape (n_features,)
        Whether the column has changed both significantly and materially.
    impact : ndarray of shape (n_features,)
        About how far that change moves a row's log-odds, up or down, on average over
        the batch. It is zero for a column that has not drifted.
    missing : ndarray of shape (n_features,)
        The share of cells that are gaps.
    unseen : ndarray of shape (n_features,)
        The share with a category, an id or a spelling of a gap that training lacked,
        or with a text that has none of training's common words.
    out_of_range : ndarray of shape (n_features,)
        The share beyond the training range. A later time is within it.
    unreadable : ndarray of shape (n_features,)
        The share that ``predict`` would refuse.
    changes : dict
        For the position of each drifted column, its clearest change in words.
    """

    n_rows: int
    columns: Sequence[Hashable] | np.ndarray
    drifted: np.ndarray
    impact: np.ndarray
    missing: np.ndarray
    unseen: np.ndarray
    out_of_range: np.ndarray
    unreadable: np.ndarray
    changes: Mapping[int, str]

    def _parts(self) -> list[str]:
        lines = [
            f"  {self._name(j)}: {self.changes[j]}. "
            f"Impact on the log-odds: {self._impact(j)}."
            for j in self._worst_first()[:MAX_SHOWN]
            if self.drifted[j]
        ]
        return [self._headline(), *lines, *self._notes()]

    def _notebook_parts(self) -> list[str | TextTable]:
        headings = "column", "drifted", "impact", *SHARES, "change"
        rows = [
            (
                self._name(j),
                "yes" if self.drifted[j] else "no",
                self._impact(j),
                *(format_percent(getattr(self, name)[j]) for name in SHARES),
                self.changes.get(j, ""),
            )
            for j in self._worst_first()[:MAX_SHOWN]
        ]
        return [self._headline(), TextTable(headings, rows), *self._notes()]

    def _frame_columns(self) -> dict[str, Sequence[object] | np.ndarray]:
        order, names = self._worst_first(), ("drifted", "impact", *SHARES)
        columns = np.asarray(self.columns, object)[order].tolist()
        return {"column": columns} | {n: getattr(self, n)[order] for n in names}

    def _headline(self) -> str:
        rows = f"{self.n_rows:,} row{'s' * (self.n_rows != 1)}"
        if not (n_drifted := self.drifted.sum()):
            return f"No drift in {rows}."
        return f"Drift in {n_drifted:,} of {len(self.drifted):,} columns, in {rows}:"

    def _notes(self) -> list[str]:
        notes = []
        if (n_more := self.drifted.sum() - MAX_SHOWN) > 0:
            notes.append(f"... and {n_more:,} more, which to_frame() lists.")
        if len(refused := np.flatnonzero(self.unreadable)):
            names = ", ".join(map(self._name, refused[:MAX_SHOWN]))
            more = " and others" * (len(refused) > MAX_SHOWN)
            notes.append(f"predict would refuse the unreadable cells of {names}{more}.")
        return notes

    def _worst_first(self) -> np.ndarray:
        is_readable = self.unreadable < MIN_UNREADABLE
        return np.lexsort((-self.unreadable, -self.impact, ~self.drifted, is_readable))

    def _name(self, position: int) -> str:
        return format_name(self.columns[position])

    def _impact(self, position: int) -> str:
        return format_amount(round(self.impact[position], 3))
