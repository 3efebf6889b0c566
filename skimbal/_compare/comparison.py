"""The table of results, as text, HTML or a data frame."""

from dataclasses import dataclass
from html import escape
from typing import Literal

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame

from skimbal._core.arrays import Label

HEADINGS = {
    "average_precision": "Avg precision",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "g_mean": "G-mean",
    "brier": "Brier",
    "fit_time": "Fit, s",
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The result of :func:`compare`. It prints as a table of means and deviations.

    Parameters
    ----------
    scores : dict of dict of ndarray of shape (n_folds,)
        Each fold's result, by strategy and then by metric.
    pos_label : label or None
        The class that was scored, or None for macro averages over three or more.
    """

    scores: dict[str, dict[str, np.ndarray]]
    pos_label: Label | None

    def to_frame(
        self, backend: Literal["pandas", "polars", "pyarrow"] = "pandas"
    ) -> IntoDataFrame:
        """Return the table as a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library to use, which must be installed.

        Returns
        -------
        data frame
            A row for each strategy, with the columns "strategy" and, for each metric,
            its mean and its standard deviation over the folds, as "f1" and "f1_std".
        """
        columns: dict[str, list[str] | list[float]] = {"strategy": list(self.scores)}
        for metric in HEADINGS:
            folds = np.array([row[metric] for row in self.scores.values()])
            columns[metric] = folds.mean(axis=1).tolist()
            columns[f"{metric}_std"] = folds.std(axis=1).tolist()
        frame = nw.from_dict(columns, backend=backend)
        return frame.to_native()

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self._caption(), *lines])

    def _repr_html_(self) -> str:
        html = [f"<table><caption>{escape(self._caption())}</caption>"]
        for position, row in enumerate(self._cells()):
            tag = "td" if position else "th"
            html += ["<tr>", *(f"<{tag}>{escape(c)}</{tag}>" for c in row), "</tr>"]
        return "".join([*html, "</table>"])

    def _caption(self) -> str:
        n_folds = len(next(iter(self.scores.values()))["f1"])
        of = "macro averages" if self.pos_label is None else f"class {self.pos_label!r}"
        return f"Mean ± standard deviation over {n_folds} folds, for {of}"

    def _cells(self) -> list[list[str]]:
        rows = [["Strategy", *HEADINGS.values()]]
        for name, row in self.scores.items():
            pairs = [(row[metric].mean(), row[metric].std()) for metric in HEADINGS]
            cells = ["-" if np.isnan(m) else f"{m:.3f}±{s:.3f}" for m, s in pairs]
            rows.append([name, *cells])
        return rows
