"""The Displays of a curve of rates: their common constructors, and the gains chart."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._threshold.curve import Curve
from skimbal._utils.arrays import Label
from skimbal.plot._drawing import GUIDE_LINE, axes_or_new, styled, visible_points
from skimbal.plot._scores import (
    ScoredRows,
    best_of_search,
    held_out_curve,
    objective_values,
)
from skimbal.tuner import ThresholdTuner

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CurveDisplay(ABC):
    """A Display of the rates at every threshold."""

    # On new rows a user's scorer is called for many thresholds, which may be slow.
    _draws_objective = False

    def __init__(
        self, curve: Mapping[str, np.ndarray], *, threshold: float | None = None
    ) -> None:
        self.curve = curve
        self.threshold = threshold

    @abstractmethod
    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the display."""

    @classmethod
    def _from_tuner(
        cls, tuner: ThresholdTuner, curve: Mapping[str, np.ndarray]
    ) -> Self:
        return cls(curve, threshold=float(tuner.threshold_))

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        pos_label: Label | None = None,
        response_method: str = "auto",
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted classifier.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier of two classes. A :class:`~skimbal.ThresholdTuner`, or a
            search over one, is drawn in the units of its threshold, which is marked.
        X : array-like of shape (n_samples, n_features), default=None
            Rows to score, preferably test rows. A tuner needs none: it is then drawn
            from the held-out scores that it was tuned on.
        y : array-like of shape (n_samples,), default=None
            The labels of `X`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows of `X`.
        pos_label : label, default=None
            The positive class; by default as in :class:`~skimbal.ThresholdTuner`.
        response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
            The source of the scores; "auto" prefers probabilities.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display
            The display, already drawn.
        """
        estimator = best_of_search(estimator)
        if isinstance(estimator, ThresholdTuner) and X is None and y is None:
            curve = held_out_curve(estimator, sample_weight, pos_label, response_method)
            return cls._from_tuner(estimator, curve).plot(ax, **kwargs)
        scored = ScoredRows.from_estimator(
            estimator, X, y, sample_weight, pos_label, response_method
        )
        curve = scored.curve.to_dict()
        if not isinstance(estimator, ThresholdTuner):
            return cls(curve).plot(ax, **kwargs)
        if cls._draws_objective:
            values = objective_values(estimator, X, scored)
            if values is not None:
                curve["score"] = values
        return cls._from_tuner(estimator, curve).plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: float | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Label | None = None,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw logged scores.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,)
            Labels of two classes.
        y_score : array-like of shape (n_samples,)
            Scores, higher for the positive class.
        threshold : float, default=None
            A threshold to mark.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        pos_label : label, default=None
            The positive class; by default as in :class:`~skimbal.ThresholdTuner`.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        display
            The display, already drawn.
        """
        scored = ScoredRows.from_predictions(
            y_true, y_score, threshold, sample_weight, pos_label
        )
        return cls(scored.curve.to_dict(), threshold=threshold).plot(ax, **kwargs)


class GainsDisplay(CurveDisplay):
    """The share of positives found against the share of rows flagged.

    The rows are on a log axis, since a rare class is found among the first few. Rows
    with equal scores count as taken in random order.
    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    curve : dict of ndarray of shape (n_thresholds,)
        The rates at falling thresholds, as in a tuner's `curve_`.
    threshold : float, default=None
        A threshold to mark.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The model's line.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skimbal.plot import GainsDisplay
    >>> display = GainsDisplay.from_predictions([0, 0, 0, 1], [0.1, 0.2, 0.9, 0.6])
    >>> display.curve["alert_rate"][:3], display.curve["recall"][:3]
    (array([0.  , 0.25, 0.5 ]), array([0., 0., 1.]))
    """

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        name: str | None = None,
        plot_bounds: bool = True,
        **kwargs: object,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        name : str, default=None
            The model's name in the legend.
        plot_bounds : bool, default=True
            Whether to draw a perfect ranking and a random one too.
        **kwargs : dict
            Passed to matplotlib's `plot`, for the model's line.

        Returns
        -------
        GainsDisplay
            The display, already drawn.
        """
        ax = axes_or_new(ax)
        self.ax_, self.figure_ = ax, ax.figure
        full = Curve.from_dict(self.curve)
        curve = full[visible_points(full, full.threshold)]
        prevalence = curve.precision[-1]
        # Further left, even a perfect ranking has found next to nothing.
        shares = np.geomspace(prevalence / 30, 1, 200)
        # Gains across tied scores are linear in the rows, so they bend on a log axis.
        flagged = np.union1d(curve.alert_rate[1:], shares)
        found = np.interp(flagged, curve.alert_rate, curve.recall)
        (self.line_,) = ax.plot(flagged, found, **styled(kwargs, label=name or "model"))
        if self.threshold is not None:
            point = full.point_of(self.threshold)
            self._mark(full.alert_rate[point], full.recall[point])
        if plot_bounds:
            self._draw_bounds(prevalence, shares)
        ax.set(xlabel="Rows flagged", ylabel="Positives found", xscale="log")
        ax.set_xlim(shares[0] / 1.2, 1.2)
        for axis in [ax.xaxis, ax.yaxis]:
            axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.legend(loc="best", fontsize="small")
        return self

    def _mark(self, flagged: float, found: float) -> None:
        label = f"flags {100 * flagged:.3g}%, finds {found:.0%}"
        self.ax_.plot(flagged, found, "o", color=self.line_.get_color(), label=label)

    def _draw_bounds(self, prevalence: float, shares: np.ndarray) -> None:
        flagged = np.union1d(shares, prevalence)
        perfect = np.minimum(flagged / prevalence, 1)
        self.ax_.plot(flagged, perfect, label="perfect", **GUIDE_LINE)
        self.ax_.plot(
            flagged, flagged, label="random", **styled({"ls": ":"}, **GUIDE_LINE)
        )
