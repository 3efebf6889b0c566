"""Many rows' reasons, as a band of dots for each column."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import rankdata

from skimbal._columns.containers import Column, UniqueValues
from skimbal._columns.inference import infer_kind
from skimbal.plot._drawing import GUIDE, LOWER, RAISE, label_lines, styled
from skimbal.plot._reasons import Reasons, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

MAX_ROWS = 1000
UNORDERED = "0.55"


def draw_swarm(
    ax: "Axes",
    reasons: Reasons,
    columns: np.ndarray,
    is_categorical: Sequence[bool] | None,
    style: Mapping[str, object],
) -> "PathCollection":
    """Draw a dot for each cell of `columns`, in a sample of the rows."""
    from matplotlib.colors import LinearSegmentedColormap

    rng = np.random.default_rng(0)
    rows = rng.choice(len(reasons), min(len(reasons), MAX_ROWS), replace=False)
    values = reasons.contributions(rows, columns).T
    cells = reasons.cells(rows, columns).T
    heights, ranks = np.empty(values.shape), np.empty(values.shape)
    notes = [f"{size:.3f}" for size in reasons.sizes[columns]]
    for line, j in enumerate(columns):
        heights[line] = line + _thickness(values[line]) * rng.uniform(-1, 1, len(rows))
        ranks[line] = _ranks(
            cells[line], is_categorical is not None and is_categorical[j]
        )
        if np.isnan(ranks[line]).all():
            notes[line] += _most_raising(cells[line], values[line])

    ramp = LinearSegmentedColormap.from_list("", [LOWER, RAISE])
    dots = styled(style, scatter=True, s=10, alpha=0.7, linewidth=0, cmap=ramp)
    scatter = ax.scatter(
        values, heights, c=ranks, vmin=0, vmax=1, plotnonfinite=True, **dots
    )
    scatter.set_cmap(scatter.cmap.with_extremes(bad=UNORDERED))
    ax.axvline(0, zorder=0, **GUIDE)
    label_lines(ax, [reasons.names[j] for j in columns], notes)
    heading = "mean size" + ("  ↑ adds most" if "↑" in "".join(notes) else "")
    ax.annotate(heading, (1, 1), (6, 6), "axes fraction", "offset points", size="small")
    ax.set_xlabel(f"Contribution to the {reasons.score_name}", parse_math=False)
    _draw_key(ax, scatter, ranks)
    return scatter


def _thickness(values: np.ndarray) -> np.ndarray:
    """Return the band's half-height at each dot, which grows with the dots near it."""
    bins = np.digitize(values, np.linspace(values.min(), values.max(), 40))
    others = np.bincount(bins)[bins] - 1
    return 0.38 * np.sqrt(others / max(others.max(), 10))


def _ranks(cells: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Place numbers and dates, however written, between 0 and 1. All else is NaN."""
    with suppress(ValueError):  # too few cells may leave open how to read them
        kind, numbers = infer_kind(Column("", list(cells)), is_categorical)
        if kind.name in ("number", "date"):
            ranks = rankdata(numbers, nan_policy="omit")
            ranks -= np.nanmin(ranks)
            return ranks / (np.nanmax(ranks) or np.nan)
    return np.full(len(cells), np.nan)


def _most_raising(cells: np.ndarray, values: np.ndarray) -> str:
    """Name the cell that adds most on average, if any adds. Rare ones count less."""
    codes = UniqueValues.from_cells(list(cells)).inverse + 1
    means = np.bincount(codes, values) / (np.bincount(codes) + 2)
    if means.max() <= 0:
        return ""
    return f"  ↑ {short(cells[np.argmax(codes == means.argmax())])}"


def _draw_key(ax: "Axes", scatter: "PathCollection", ranks: np.ndarray) -> None:
    from matplotlib.lines import Line2D

    key = {} if np.isnan(ranks).all() else {"low": 0.0, "high": 1.0}
    if np.isnan(ranks).any():
        key["no order, or missing"] = np.nan
    dots = [Line2D([], [], ls="", marker="o", c=scatter.cmap(r)) for r in key.values()]
    ax.legend(
        dots,
        key,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        borderpad=0,
        handletextpad=0,
        columnspacing=0.6,
    )
