"""How results are shown: as text, as HTML in a notebook, and as a data frame.

A result lists its paragraphs and tables once, as plain text, and `Displayable` renders
them in either form. All of it is escaped, so the user's own text stays text.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from html import escape
from typing import Literal

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame


@dataclass(frozen=True)
class TextTable:
    """Cells of text, under a row of headings."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def to_text(self) -> str:
        rows = [self.headings, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join(lines)

    def to_html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(c)}</{tag}>' for c in cells)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        return f"<table>{row('th', self.headings)}{body}</table>"


class Displayable(ABC):
    """A result that prints as text, shows in a notebook, and becomes a data frame."""

    @abstractmethod
    def _parts(self) -> Sequence[str | TextTable]:
        """Return the lines and the tables to print, in order."""

    def _notebook_parts(self) -> Sequence[str | TextTable]:
        """Return those to show in a notebook, where a table may stand for words."""
        return self._parts()

    @abstractmethod
    def _frame_columns(self) -> Mapping[str, Sequence[object] | np.ndarray]:
        """Return the columns of `to_frame`, by name.

        An array of objects holds the user's own values, of any types, or None.
        """

    def to_frame(
        self, backend: Literal["pandas", "polars", "pyarrow"] = "pandas"
    ) -> IntoDataFrame:
        """Return the numbers as a data frame, with the columns that the class lists.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library to use, which must be installed.

        Returns
        -------
        data frame
            The numbers, not rounded.
        """
        columns = self._frame_columns()
        if backend != "pandas":
            columns = {name: _of_one_type(cells) for name, cells in columns.items()}
        frame = nw.from_dict(columns, backend=backend)
        # A column of only nulls is text, so that a log of frames keeps one schema.
        untyped = (name for name, kind in frame.schema.items() if kind == nw.Unknown)
        return frame.with_columns(frame[n].cast(nw.String) for n in untyped).to_native()

    def __repr__(self) -> str:
        parts = self._parts()
        return "\n".join(p if isinstance(p, str) else p.to_text() for p in parts)

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{escape(part)}</p>" if isinstance(part, str) else part.to_html()
            for part in self._notebook_parts()
            if part
        )


def _of_one_type(cells: Sequence[object] | np.ndarray) -> Sequence[object] | np.ndarray:
    """List an array of objects for Arrow, as text unless they share a plain type."""
    if not isinstance(cells, np.ndarray) or cells.dtype != object:
        return cells
    values = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if len(types) == 1 and issubclass(
        types.pop(), str | int | float | date | timedelta
    ):
        return values
    return [None if value is None else str(value) for value in values]


def format_number(value: float, digits: int = 3, *, whole: float = 1) -> str:
    """Round to `digits` significant digits, but never within the integer part.

    More are written if the number would otherwise round to `whole`. Only one that
    would start with nine zeros has an exponent.
    """
    if 0 < abs(value) < 1e-9 or not np.isfinite(value):
        return f"{value:.{digits}g}"
    digits = max(digits, len(f"{abs(value):.0f}"))
    while float(f"{value:.{digits}g}") == whole != value:
        digits += 1
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


def format_percent(share: float) -> str:
    """Write three significant digits, or more if those would round to 100%."""
    if 0 < share < 1e-8:
        return "<0.000001%"
    return f"{format_number(round(100 * float(share), 10), whole=100)}%"


def format_amount(value: float) -> str:
    """Write three significant digits, or the whole integer part if that is longer."""
    return f"{value:,.0f}" if abs(value) >= 100 else format_number(value, whole=0)


def format_name(name: object) -> str:
    """Write the user's name for a column or a segment on one line."""
    text = str(name)
    return text if text.isprintable() else repr(text)
