"""Precision, recall and the goal against the threshold."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.forms import FrameOrMatrix
from skimbal._threshold.curve import Curve
from skimbal._threshold.limits import Limit
from skimbal._threshold.report import objective_name
from skimbal.plot._curve_display import CurveDisplay
from skimbal.plot._drawing import (
    GUIDE,
    axes_or_new,
    named,
    styled,
    threshold_label,
)
from skimbal.plot._goal_marks import (
    Steps,
    curve_with_objective,
    draw_limits,
    draw_objective,
)
from skimbal.plot._inputs import Ranking
from skimbal.plot._score_axis import ScoreAxis
from skimbal.tuner import ThresholdTuner

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATES = ("precision", "recall")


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
        goal = tuner._fitted.goal
        return cls(
            curve,
            threshold=float(tuner.threshold_),
            fold_thresholds=tuner.fold_thresholds_ if curve is tuner.curve_ else None,
            objective=objective_name(goal) if "score" in curve else None,
            limits={limit.name: limit.value for limit in goal.limits.each},
            score_name="expected saving" if goal.cost_columns else None,
        )

    @classmethod
    def _from_tuner_on(
        cls, tuner: ThresholdTuner, X: FrameOrMatrix, ranking: Ranking
    ) -> Self:
        curve = curve_with_objective(tuner._fitted.goal, X, ranking.rows)
        return cls._from_tuner(tuner, curve)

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
        axis = ScoreAxis.of(full, self.threshold, ax.get_xscale())
        axis.apply(ax)
        steps = Steps.of(full, axis)
        marker = "." if axis.low == axis.high else None
        for rate in _RATES:
            label = named(name, rate)
            style = styled(kwargs, drawstyle="steps-post", marker=marker, label=label)
            self.lines_ += ax.plot(*steps.along(getattr(full, rate)), **style)
        self._draw_objective(steps, full, name)
        if self.threshold is not None:
            self._mark(full, self.threshold, name)
        if self.fold_thresholds is not None:
            self._shade_folds(np.asarray(self.fold_thresholds), name)
        limits = [Limit(*pair) for pair in (self.limits or {}).items()]
        colours = dict(zip(_RATES, (x.get_color() for x in self.lines_), strict=True))
        draw_limits(ax, steps, full, limits, colours, name)

        on = "" if self.score_name is None else f" on {self.score_name}"
        ax.set(xlabel=f"Threshold{on}", ylabel="Precision and recall")
        ax.set_ylim(-0.02, 1.02)
        ax.legend(loc="best", bbox_to_anchor=self._wider_side(), fontsize="small")
        return self

    def _wider_side(self) -> tuple[float, float, float, float]:
        """Return a box of the axes in which the legend leaves the threshold clear."""
        if self.threshold is None:
            return 0, 0, 1, 1
        scale = self.ax_.xaxis.get_transform()
        left, right, at = scale.transform(np.r_[self.ax_.get_xlim(), self.threshold])
        place = (at - left) / (right - left)
        if 0 < place < 0.4:
            return place, 0, 1 - place, 1
        return (0, 0, place, 1) if 0.6 < place < 1 else (0, 0, 1, 1)

    def _draw_objective(self, steps: Steps, curve: Curve, name: str | None) -> None:
        self.objective_line_ = None
        if self.objective in _RATES:
            self.objective_line_ = line = self.lines_[_RATES.index(self.objective)]
            line.set_label(f"{line.get_label()} (objective)")
            line.set_linewidth(1.5 * line.get_linewidth())
        elif self.objective is not None:
            point = None if self.threshold is None else curve.point_of(self.threshold)
            self.objective_line_ = draw_objective(
                self.ax_, steps, self.curve["score"], self.objective, point, name
            )

    def _mark(self, curve: Curve, threshold: float, name: str | None) -> None:
        label = named(name, threshold_label(threshold, curve.threshold[1:]))
        self.ax_.axvline(threshold, label=label, **GUIDE)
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
