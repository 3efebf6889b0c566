"""Precision, recall and a tuner's goal against the threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._threshold.curve import Curve
from skimbal._threshold.limits import Limit
from skimbal._utils.display import format_amount
from skimbal.plot._curves import CurveDisplay
from skimbal.plot._drawing import (
    GUIDE_LINE,
    RED,
    ScoreAxis,
    axes_or_new,
    named,
    styled,
    threshold_label,
    visible_points,
)
from skimbal.plot._scores import GoalSummary
from skimbal.tuner import ThresholdTuner

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.transforms import Transform

_RATES = ("precision", "recall")
_ON_THE_RIGHT = "objective on the right axis"  # the id of such a line


@dataclass(frozen=True)
class _Steps:
    """The points of a curve that are drawn, and their thresholds on the axis."""

    points: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def from_curve(cls, curve: Curve, axis: ScoreAxis) -> Self:
        """Go one step past each end of the axis, but not to the curve's first point.

        That one flags nothing, and so has no precision.
        """
        clipped = curve.threshold.astype(np.float64).clip(axis.low, axis.high)
        points = visible_points(curve, axis.forward(clipped))
        thresholds = curve.threshold[points]
        first = max(np.count_nonzero(thresholds >= axis.high) - 1, 1)
        points = points[first : np.count_nonzero(thresholds > axis.low) + 1]
        return cls(points, clipped[points])

    def along(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the x and y of a line, given a value for each point of the curve."""
        return self.thresholds, values[self.points]


class ThresholdDisplay(CurveDisplay):
    """Precision, recall and a tuner's goal against the threshold, which is marked.

    The axis leaves out scores far beyond the bulk of both classes. If the threshold
    would then lie at its very edge, probabilities go on a logit scale, and other
    scores on a log scale.
    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    curve : dict of ndarray of shape (n_thresholds,)
        The rates at falling thresholds, as in a tuner's `curve_`.
    threshold : float, default=None
        A threshold to mark.
    fold_thresholds : array-like of shape (n_folds,), default=None
        The thresholds that single folds would choose. Their range is shaded.
    objective : str, default=None
        The name of the objective in ``curve["score"]``, to draw it. "cost" is drawn
        negated, as the mean cost of a row.
    limits : dict, default=None
        Limits to draw, such as ``{"min_recall": 0.8}``. The thresholds that miss any
        of them on this curve are shaded red.
    score_name : str, default=None
        What the threshold is on, for the label of its axis.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The lines of precision and of recall.
    objective_line_ : matplotlib Line2D or None
        The objective's line, if it has one. It may be among `lines_`.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skimbal.plot import ThresholdDisplay
    >>> display = ThresholdDisplay.from_predictions(
    ...     [0, 0, 1, 0, 1], [0.1, 0.2, 0.4, 0.6, 0.9], threshold=0.3
    ... )
    >>> display.curve["recall"]
    array([0. , 0.5, 0.5, 1. , 1. , 1. ])
    """

    _draws_objective = True

    def __init__(
        self,
        curve: Mapping[str, np.ndarray],
        *,
        threshold: float | None = None,
        fold_thresholds: ArrayLike | None = None,
        objective: str | None = None,
        limits: Mapping[str, float] | None = None,
        score_name: str | None = None,
    ) -> None:
        super().__init__(curve, threshold=threshold)
        self.fold_thresholds = fold_thresholds
        self.objective = objective
        self.limits = limits
        self.score_name = score_name

    @classmethod
    def _from_tuner(
        cls, tuner: ThresholdTuner, curve: Mapping[str, np.ndarray]
    ) -> Self:
        goal = GoalSummary.from_tuner(tuner)
        return cls(
            curve,
            threshold=float(tuner.threshold_),
            fold_thresholds=tuner.fold_thresholds_ if curve is tuner.curve_ else None,
            objective=goal.objective if "score" in curve else None,
            limits=goal.limits,
            score_name="expected saving" if goal.has_row_costs else None,
        )

    def plot(
        self, ax: "Axes | None" = None, *, name: str | None = None, **kwargs: object
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        name : str, default=None
            The model's name in the legend.
        **kwargs : dict
            Passed to matplotlib's `plot`, for the lines of precision and recall.

        Returns
        -------
        ThresholdDisplay
            The display, already drawn.
        """
        ax = axes_or_new(ax)
        self.ax_, self.figure_, self.lines_ = ax, ax.figure, []
        full = Curve.from_dict(self.curve)
        axis = ScoreAxis.from_curve(full, self.threshold, ax.get_xscale())
        axis.apply(ax)
        steps = _Steps.from_curve(full, axis)
        marker = "." if axis.low == axis.high else None
        for rate in _RATES:
            label = named(name, rate)
            style = styled(kwargs, drawstyle="steps-post", marker=marker, label=label)
            self.lines_ += ax.plot(*steps.along(getattr(full, rate)), **style)
        self._draw_objective(steps, full, name)
        if self.threshold is not None:
            self._mark_threshold(full, self.threshold, name)
        if self.fold_thresholds is not None:
            self._shade_folds(np.asarray(self.fold_thresholds), name)
        if self.limits:
            self._draw_limits(steps, full, self.limits, name)

        on = "" if self.score_name is None else f" on {self.score_name}"
        ax.set(xlabel=f"Threshold{on}", ylabel="Precision and recall")
        ax.set_ylim(-0.02, 1.02)
        ax.legend(loc="best", bbox_to_anchor=self._legend_box(), fontsize="small")
        return self

    def _legend_box(self) -> tuple[float, float, float, float]:
        """Return a box of the axes in which the legend leaves the threshold clear."""
        if self.threshold is None:
            return 0, 0, 1, 1
        scale = self.ax_.xaxis.get_transform()
        left, right, at = scale.transform(np.r_[self.ax_.get_xlim(), self.threshold])
        place = (at - left) / (right - left)
        if 0 < place < 0.4:
            return place, 0, 1 - place, 1
        return (0, 0, place, 1) if 0.6 < place < 1 else (0, 0, 1, 1)

    def _draw_objective(self, steps: _Steps, curve: Curve, name: str | None) -> None:
        """Stress the rate that is the objective, or give the objective its own line."""
        self.objective_line_: Line2D | None = None
        if self.objective in _RATES:
            self.objective_line_ = line = self.lines_[_RATES.index(self.objective)]
            line.set_label(f"{line.get_label()} (objective)")
            line.set_linewidth(1.5 * line.get_linewidth())
        elif self.objective is not None:
            point = None if self.threshold is None else curve.point_of(self.threshold)
            self.objective_line_ = _draw_objective_line(
                self.ax_, steps, self.curve["score"], self.objective, point, name
            )

    def _mark_threshold(self, curve: Curve, threshold: float, name: str | None) -> None:
        label = named(name, threshold_label(threshold, curve.threshold[1:]))
        self.ax_.axvline(threshold, label=label, **GUIDE_LINE)
        point = curve.point_of(threshold)
        rates = curve.precision[point], curve.recall[point]
        for line, rate in zip(self.lines_, rates, strict=True):
            line.set_label(f"{line.get_label()} {rate:.2f}")
            self.ax_.plot(threshold, rate, "o", color=line.get_color())

    def _shade_folds(self, thresholds: np.ndarray, name: str | None) -> None:
        thresholds = thresholds[np.isfinite(thresholds)]
        if len(thresholds) > 1 and np.ptp(thresholds):
            label = named(name, f"range over {len(thresholds)} folds")
            span = thresholds.min(), thresholds.max()
            self.ax_.axvspan(*span, color="0.5", alpha=0.15, linewidth=0, label=label)

    def _draw_limits(
        self, steps: _Steps, curve: Curve, given: Mapping[str, float], name: str | None
    ) -> None:
        """Shade the thresholds that miss a limit, and draw a line at each minimum."""
        limits = [Limit(*pair) for pair in given.items()]
        for limit in limits:
            if limit.is_floor:
                color = self.lines_[_RATES.index(limit.rate)].get_color()
                self.ax_.axhline(limit.value, color=color, linestyle=":")
        x, met = steps.along(np.all([limit.met(curve) for limit in limits], axis=0))
        self.ax_.fill_between(
            x,
            0,
            ~met,
            step="post",
            transform=self.ax_.get_xaxis_transform(),
            color=RED,
            alpha=0.1,
            linewidth=0,
            label=named(name, "misses " + "\nor ".join(map(str, limits))),
        )


def _draw_objective_line(
    ax: "Axes",
    steps: _Steps,
    scores: np.ndarray,
    objective: str,
    point: int | None,
    name: str | None,
) -> "Line2D":
    """Draw an objective: on an axis of its own, unless it is a share like the rates."""
    is_cost = objective == "cost"
    title, values = ("cost a row", -scores) if is_cost else (objective, scores)
    label = title if point is None else f"{title} {format_amount(values[point])}"
    (line,) = ax.plot(
        *steps.along(values),
        drawstyle="steps-post",
        linewidth=2.25,
        label=named(name, label),
    )
    if is_cost or values.max() > 1 or values.min() < -1 or values.max() <= 0:
        worst, best = _objective_range(scores, point)
        low, high = (-best, -worst) if is_cost else (worst, best)
        line.set(transform=_right_axis(ax, low, high, title), gid=_ON_THE_RIGHT)
    return line


def _objective_range(scores: np.ndarray, point: int | None) -> tuple[float, float]:
    """Return a range from the best score to past that of flagging nothing or all.

    The worse of those two is often so bad that it would flatten all the rest.
    """
    best = scores.max()
    trivial = [score for score in scores[[0, -1]] if score < best]
    worst = min(max(trivial, default=best), best if point is None else scores[point])
    span = best - worst or abs(best) or 1
    return max(worst - span / 4, scores.min() - span / 20), best + span / 10


def _right_axis(ax: "Axes", low: float, high: float, title: str) -> "Transform":
    """Return a transform that draws `low` at 0 and `high` at 1, and add its axis.

    A second model shares the first one's. Twin axes would hide lines from the legend.
    """
    from matplotlib.transforms import Affine2D

    for line in ax.lines:
        if line.get_gid() == _ON_THE_RIGHT:
            return line.get_transform()
    span = high - low
    functions = (lambda y: low + y * span), (lambda value: (value - low) / span)
    ax.secondary_yaxis("right", functions).set_ylabel(title.capitalize())
    return Affine2D().translate(0, -low).scale(1, 1 / span) + ax.transData
