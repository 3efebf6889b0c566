"""Feature contributions, as a waterfall for one row or a beeswarm for many."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._columns.formatting import format_cell
from skimbal._utils.arrays import Label
from skimbal._utils.explanation import Explanation
from skimbal._utils.validation import check_number
from skimbal.plot._contributions import (
    ClassContributions,
    ExplainedEstimator,
    cell_ranks,
    top_cell,
)
from skimbal.plot._drawing import BLUE, GUIDE_LINE, RED, new_axes, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.container import BarContainer

MAX_ROWS = 1000
UNORDERED_COLOR = "0.55"


class ExplanationDisplay:
    """The columns that matter most over many rows, or the reasons for one.

    One row is drawn as bars that lead from the base to its score. Many are drawn as a
    band of dots for each column, coloured by the cell's rank if it is a number or a
    date. Beside a band stand its mean absolute contribution and, for a category or
    text, the value that adds most on average. All the rows rank the columns, and up
    to 1,000 are drawn.
    Create it with :meth:`from_estimator`, or from the result of a model's `explain`.

    Parameters
    ----------
    explanation : dict
        What the `explain` of a model or of a tuner returned.
    classes : array-like of shape (n_classes,), default=None
        The model's `classes_`; by default a tuner's own, or else their positions.
    pos_label : int, float, bool or str, default=None
        The class to give reasons for; by default a tuner's own, or else the last.
    threshold : float, default=None
        A threshold to mark for one row, in log-odds of `pos_label`.
    is_categorical : list of bool of shape (n_features,), default=None
        The columns whose cells have no order, even if they are numbers.

    Attributes
    ----------
    bars_ : matplotlib BarContainer or None
        One row's bars, from the top. None for many rows.
    scatter_ : matplotlib PathCollection or None
        Many rows' dots. None for one row.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skimbal import FisherDiscriminant
    >>> from skimbal.plot import ExplanationDisplay
    >>> X = [[0, 0], [2, 1], [1, 2], [3, 3], [1, 5], [2, 7]]
    >>> model = FisherDiscriminant().fit(X, [0, 0, 0, 0, 1, 1])
    >>> display = ExplanationDisplay.from_estimator(model, [[2, 7]])
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['base', 'x1 = 7', 'x0 = 2', 'total']
    """

    def __init__(
        self,
        explanation: Explanation,
        *,
        classes: ArrayLike | None = None,
        pos_label: Label | None = None,
        threshold: float | None = None,
        is_categorical: Sequence[bool] | None = None,
    ) -> None:
        self.explanation = explanation
        self.classes = classes
        self.pos_label = pos_label
        self.threshold = threshold
        self.is_categorical = is_categorical

    def plot(
        self, ax: "Axes | None" = None, *, max_columns: int = 10, **kwargs: object
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        max_columns : int, default=10
            The most columns to name. For one row, the others are summed in one bar.
        **kwargs : dict
            Passed to matplotlib's `barh` for one row, and to `scatter` for many,
            whose colours `cmap` sets.

        Returns
        -------
        ExplanationDisplay
            The display, already drawn.
        """
        check_number("max_columns", max_columns, "[1, inf)", integer=True)
        contributions = ClassContributions.from_explanation(
            self.explanation, self.classes, self.pos_label
        )
        if not len(contributions):
            raise ValueError(
                "The explanation has no rows, so there is nothing to draw."
            )
        columns = contributions.top_columns(max_columns)
        if ax is None:
            longest = max((len(contributions.names[j]) for j in columns), default=0)
            ax = new_axes(1, (7.5 + 0.1 * longest, 1.8 + 0.32 * len(columns)))[0]
        self.ax_, self.figure_ = ax, ax.figure
        self.bars_, self.scatter_ = None, None
        if len(contributions) == 1:
            self.bars_ = _draw_waterfall(
                ax, contributions, columns, self.threshold, kwargs
            )
        else:
            self.scatter_ = _draw_beeswarm(
                ax, contributions, columns, self.is_categorical, kwargs
            )
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        *,
        pos_label: Label | None = None,
        max_columns: int = 10,
        ax: "Axes | None" = None,
        **kwargs: object,
    ) -> Self:
        """Explain rows, and draw the result.

        Parameters
        ----------
        estimator : estimator
            A fitted network or `FisherDiscriminant`, bare or inside a
            `ThresholdTuner`, a search or a pipeline. A pipeline is explained in the
            columns that reach its last step.
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows in the form that `fit` took. One row may also be a dict, a pandas
            Series or an array of shape (n_features,).
        pos_label : int, float, bool or str, default=None
            The class to give reasons for. Of two, it is the one that the tuner flags,
            or that a tuner would choose from the training labels. Of more, it is by
            default the predicted class for one row, and the rarest for many.
        max_columns : int, default=10
            The most columns to name. For one row, the others are summed in one bar.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        ExplanationDisplay
            The display, already drawn.
        """
        explained = ExplainedEstimator.from_estimator(estimator)
        X, classes = explained.as_rows(X), explained.model.classes_
        explanation = explained.last_step.explain(X)
        is_one_row = len(explanation["base_values"]) == 1
        if pos_label is None and len(classes) > 2 and is_one_row:
            pos_label = estimator.predict(X).item()
        display = cls(
            explanation,
            classes=classes,
            pos_label=explained.class_to_explain(pos_label),
            threshold=explained.threshold,
            is_categorical=explained.is_categorical,
        )
        return display.plot(ax, max_columns=max_columns, **kwargs)


def _draw_waterfall(
    ax: "Axes",
    contributions: ClassContributions,
    columns: np.ndarray,
    threshold: float | None,
    style: Mapping[str, object],
) -> "BarContainer":
    """Draw one row: a bar for each of `columns`, and one for all the others."""
    row = np.array([0])
    steps = contributions.values_at(row, columns)[0]
    labels = [
        f"{contributions.names[j]} = {format_cell(cell)}"
        for j, cell in zip(
            columns, contributions.cells_at(row, columns)[0], strict=True
        )
    ]
    if n_others := len(contributions.names) - len(columns):
        steps = np.append(steps, contributions.values.sum() - steps.sum())
        labels.append(f"{n_others:,} other column{'s' if n_others > 1 else ''}")
    levels = np.cumsum([contributions.base[0], *steps])
    base, total, last = levels[0], levels[-1], len(levels)

    ax.use_sticky_edges = False
    colors = [RED if step > 0 else BLUE for step in steps]
    bar = styled(style, color=colors, height=0.65)
    bars = ax.barh(np.arange(1, last), steps, left=levels[:-1], **bar)
    ax.vlines(levels, np.arange(last), np.arange(last) + 1, "0.6", lw=0.8, zorder=0)
    ax.plot([base, total], [0, last], "D", color="0.25")
    if threshold is not None and np.isfinite(threshold):
        ax.axvline(
            threshold,
            label=f"threshold {contributions.format_score(threshold)}",
            **GUIDE_LINE,
        )
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0)

    changes = [f"{step:+z.2f}" for step in steps]
    notes = [
        contributions.format_score(base),
        *changes,
        contributions.format_score(total),
    ]
    _label_lines(ax, ["base", *labels, "total"], notes)
    ax.set_xlabel(
        contributions.score_name[0].upper() + contributions.score_name[1:],
        parse_math=False,
    )
    return bars


def _draw_beeswarm(
    ax: "Axes",
    contributions: ClassContributions,
    columns: np.ndarray,
    is_categorical: Sequence[bool] | None,
    style: Mapping[str, object],
) -> "PathCollection":
    """Draw a dot for each cell of `columns`, in a sample of the rows."""
    from matplotlib.colors import LinearSegmentedColormap

    rng = np.random.default_rng(0)
    rows = rng.choice(
        len(contributions), min(len(contributions), MAX_ROWS), replace=False
    )
    values = contributions.values_at(rows, columns).T
    cells = contributions.cells_at(rows, columns).T
    heights, ranks = np.empty(values.shape), np.empty(values.shape)
    notes = [f"{size:.3f}" for size in contributions.importances[columns]]
    for line, j in enumerate(columns):
        heights[line] = line + _half_height(values[line]) * rng.uniform(
            -1, 1, len(rows)
        )
        ranks[line] = cell_ranks(
            cells[line], is_categorical is not None and is_categorical[j]
        )
        if np.isnan(ranks[line]).all() and (top := top_cell(cells[line], values[line])):
            notes[line] += f"  ↑ {top}"

    colormap = LinearSegmentedColormap.from_list("", [BLUE, RED])
    dots = styled(style, scatter=True, s=10, alpha=0.7, linewidth=0, cmap=colormap)
    scatter = ax.scatter(
        values, heights, c=ranks, vmin=0, vmax=1, plotnonfinite=True, **dots
    )
    scatter.set_cmap(scatter.cmap.with_extremes(bad=UNORDERED_COLOR))
    ax.axvline(0, zorder=0, **GUIDE_LINE)
    _label_lines(ax, [contributions.names[j] for j in columns], notes)
    heading = "mean size" + ("  ↑ adds most" if "↑" in "".join(notes) else "")
    ax.annotate(heading, (1, 1), (6, 6), "axes fraction", "offset points", size="small")
    ax.set_xlabel(f"Contribution to the {contributions.score_name}", parse_math=False)
    _draw_color_legend(ax, scatter, ranks)
    return scatter


def _half_height(values: np.ndarray) -> np.ndarray:
    """Return the band's half-height at each dot, which grows with the dots near it."""
    bins = np.digitize(values, np.linspace(values.min(), values.max(), 40))
    others = np.bincount(bins)[bins] - 1
    return 0.38 * np.sqrt(others / max(others.max(), 10))


def _draw_color_legend(
    ax: "Axes", scatter: "PathCollection", ranks: np.ndarray
) -> None:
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


def _label_lines(ax: "Axes", labels: Sequence[str], notes: Sequence[str]) -> None:
    """Write literal text left and right of the heights 0, 1 and so on, from the top."""
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    edge = ax.get_yaxis_transform()
    for line, note in enumerate(notes):
        ax.annotate(
            note,
            (1, line),
            (6, 0),
            edge,
            "offset points",
            va="center",
            parse_math=False,
        )
