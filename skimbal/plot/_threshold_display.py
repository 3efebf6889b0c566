"""Precision and recall against the threshold."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._core.curve import Curve
from skimbal.plot._curve_display import CurveDisplay
from skimbal.plot._drawing import (
    GUIDE,
    axes_or_new,
    named,
    score_range,
    styled,
    thin,
    threshold_label,
)
from skimbal.tuner import ThresholdTuner

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ThresholdDisplay(CurveDisplay):
    """Precision and recall against the threshold, with the chosen one marked.

    The axis leaves out scores far beyond the bulk of both classes.
    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    curve : dict of ndarray of shape (n_thresholds,)
        The rates at falling thresholds, as in a tuner's `curve_`.
    threshold : float, default=None
        A threshold to mark.
    fold_thresholds : array-like of shape (n_folds,), default=None
        The thresholds that single folds would choose. Their range is shaded.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The lines of precision and of recall.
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
    ) -> None:
        super().__init__(curve, threshold=threshold)
        self.fold_thresholds = fold_thresholds

    @classmethod
    def _from_tuner(
        cls, tuner: ThresholdTuner, curve: Mapping[str, np.ndarray]
    ) -> Self:
        threshold, folds = float(tuner.threshold_), tuner.fold_thresholds_
        return cls(curve, threshold=threshold, fold_thresholds=folds)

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
            Passed to matplotlib's `plot`, for both lines.

        Returns
        -------
        ThresholdDisplay
            The display, already drawn.
        """
        ax = axes_or_new(ax)
        self.ax_, self.figure_, self.lines_ = ax, ax.figure, []
        full = Curve.from_dict(self.curve)
        curve = thin(full)
        low, high = score_range(full, self.threshold)
        # Draw one step past each end of the range, but not the first point of the
        # curve, which flags nothing and so has no precision.
        first = np.count_nonzero(curve.threshold >= high) - 1
        shown = slice(first, np.count_nonzero(curve.threshold > low) + 1)
        thresholds = curve.threshold[shown].clip(low, high)
        marker = "." if low == high else None
        for rate in ["precision", "recall"]:
            label = named(name, rate)
            style = styled(kwargs, drawstyle="steps-post", marker=marker, label=label)
            self.lines_ += ax.plot(thresholds, getattr(curve, rate)[shown], **style)
        if self.threshold is not None:
            self._mark(full, self.threshold, name)
        if self.fold_thresholds is not None:
            self._shade_folds(np.asarray(self.fold_thresholds), name)
        ax.set(xlabel="Threshold", ylabel="Precision and recall", ylim=(-0.02, 1.02))
        ax.legend(loc="best")
        return self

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
        if len(thresholds) > 1:
            label = named(name, f"range over {len(thresholds)} folds")
            span = thresholds.min(), thresholds.max()
            self.ax_.axvspan(*span, color="0.5", alpha=0.15, linewidth=0, label=label)
