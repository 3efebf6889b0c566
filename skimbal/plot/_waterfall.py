"""One row's reasons, as bars that lead from the base to the row's score."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from skimbal.plot._drawing import GUIDE, LOWER, RAISE, label_lines, styled
from skimbal.plot._reasons import Reasons, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.container import BarContainer


def draw_waterfall(
    ax: "Axes",
    reasons: Reasons,
    columns: np.ndarray,
    threshold: float | None,
    style: Mapping[str, object],
) -> "BarContainer":
    """Draw a bar for each of `columns`, and one for all the others."""
    row = np.array([0])
    steps = reasons.contributions(row, columns)[0]
    labels = [
        f"{reasons.names[j]} = {short(cell)}"
        for j, cell in zip(columns, reasons.cells(row, columns)[0], strict=True)
    ]
    if n_others := len(reasons.names) - len(columns):
        steps = np.append(steps, reasons.values.sum() - steps.sum())
        labels.append(f"{n_others:,} other column{'s' if n_others > 1 else ''}")
    levels = np.cumsum([reasons.base[0], *steps])
    base, total, last = levels[0], levels[-1], len(levels)

    ax.use_sticky_edges = False
    colors = [RAISE if step > 0 else LOWER for step in steps]
    bar = styled(style, color=colors, height=0.65)
    bars = ax.barh(np.arange(1, last), steps, left=levels[:-1], **bar)
    ax.vlines(levels, np.arange(last), np.arange(last) + 1, "0.6", lw=0.8, zorder=0)
    ax.plot([base, total], [0, last], "D", color="0.25")
    if threshold is not None and np.isfinite(threshold):
        ax.axvline(threshold, label=f"threshold {reasons.written(threshold)}", **GUIDE)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0)

    changes = [f"{step:+z.2f}" for step in steps]
    notes = [reasons.written(base), *changes, reasons.written(total)]
    label_lines(ax, ["base", *labels, "total"], notes)
    ax.set_xlabel(
        reasons.score_name[0].upper() + reasons.score_name[1:], parse_math=False
    )
    return bars
