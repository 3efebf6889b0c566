"""Positives found against rows flagged."""

from typing import Any, Self

import numpy as np

from skimbal._threshold.curve import Curve
from skimbal.plot._drawing import GUIDE, axes_or_new, point_at, thin
from skimbal.plot._scores import labels_and_curve, score_rows, tuning_curve


class GainsDisplay:
    """The share of positives found against the share of rows flagged.

    The rows are on a log axis, since a rare class is found among the first few.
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
    >>> display.line_.get_xydata()[:2].tolist()
    [[0.25, 0.0], [0.5, 1.0]]
    """

    def __init__(self, curve: Curve, *, threshold: float | None = None) -> None:
        self.curve = curve
        self.threshold = threshold

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        plot_bounds: bool = True,
        **kwargs: Any,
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
        curve = thin(self.curve)
        flagged, found = curve["alert_rate"][1:], curve["recall"][1:]
        (self.line_,) = ax.plot(flagged, found, **{"label": name or "model"} | kwargs)
        if self.threshold is not None:
            self._mark(point_at(self.curve, self.threshold))
        prevalence = curve["precision"][-1]
        # Further left, even a perfect ranking has found next to nothing.
        start = min(max(flagged[0], prevalence / 30), prevalence)
        if plot_bounds:
            self._draw_bounds(prevalence, start)
        ax.set(xlabel="Rows flagged", ylabel="Positives found", xscale="log")
        ax.set_xlim(start / 1.2, 1.2)
        for axis in [ax.xaxis, ax.yaxis]:
            axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.legend(loc="best", fontsize="small")
        return self

    def _mark(self, point: dict[str, float]) -> None:
        flagged, found = point["alert_rate"], point["recall"]
        label = f"flags {100 * flagged:.3g}%, finds {found:.0%}"
        self.ax_.plot(flagged, found, "o", color=self.line_.get_color(), label=label)

    def _draw_bounds(self, prevalence: float, start: float) -> None:
        flagged = np.union1d(np.geomspace(start, 1, 200), prevalence)
        perfect = np.minimum(flagged / prevalence, 1)
        self.ax_.plot(flagged, perfect, label="perfect", **GUIDE)
        self.ax_.plot(flagged, flagged, label="random", **GUIDE | {"linestyle": ":"})

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        pos_label: Any = None,
        response_method: str = "auto",
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted classifier.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier of two classes. A :class:`~skimbal.ThresholdTuner`
            is drawn in the scores of its inner model, with its threshold marked.
        X : array-like of shape (n_samples, n_features), default=None
            Rows to score, preferably test rows. A tuner needs none: it is then drawn
            from the held-out scores that it was tuned on.
        y : array-like of shape (n_samples,), default=None
            The labels of `X`.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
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
        GainsDisplay
            The display, already drawn.
        """
        if curve := tuning_curve(estimator, X, y, pos_label, response_method):
            return cls(curve, threshold=estimator.threshold_).plot(ax, **kwargs)
        scored = score_rows(estimator, X, y, pos_label, response_method)
        return cls.from_predictions(
            y, sample_weight=sample_weight, ax=ax, **scored, **kwargs
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_score: Any,
        *,
        threshold: float | None = None,
        sample_weight: Any = None,
        pos_label: Any = None,
        ax: Any = None,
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
        GainsDisplay
            The display, already drawn.
        """
        _, curve = labels_and_curve(y_true, y_score, sample_weight, pos_label)
        return cls(curve, threshold=threshold).plot(ax, **kwargs)
