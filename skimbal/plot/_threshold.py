"""Precision and recall against the threshold."""

from typing import Any, Self

import numpy as np

from skimbal._threshold.curve import Curve
from skimbal.plot._drawing import GUIDE, axes_or_new, named, point_at, score_range, thin
from skimbal.plot._scores import labels_and_curve, score_rows, tuning_curve


class ThresholdDisplay:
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
        curve: Curve,
        *,
        threshold: float | None = None,
        fold_thresholds: Any = None,
    ) -> None:
        self.curve = curve
        self.threshold = threshold
        self.fold_thresholds = fold_thresholds

    def plot(self, ax: Any = None, *, name: str | None = None, **kwargs: Any) -> Self:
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
        curve = thin(self.curve)
        low, high = score_range(self.curve, self.threshold)
        # Draw one step past each end of the range, but not the first point of the
        # curve, which flags nothing and so has no precision.
        first = np.count_nonzero(curve["threshold"] >= high) - 1
        shown = slice(first, np.count_nonzero(curve["threshold"] > low) + 1)
        thresholds = curve["threshold"][shown].clip(low, high)
        for rate in ["precision", "recall"]:
            style = {"label": named(name, rate), "drawstyle": "steps-post"} | kwargs
            self.lines_ += ax.plot(thresholds, curve[rate][shown], **style)
        if self.threshold is not None:
            self._mark(self.threshold, name)
        if self.fold_thresholds is not None:
            self._shade_folds(np.asarray(self.fold_thresholds), name)
        ax.set(xlabel="Threshold", ylabel="Precision and recall", ylim=(-0.02, 1.02))
        ax.legend(loc="best")
        return self

    def _mark(self, threshold: float, name: str | None) -> None:
        label = named(name, f"threshold {threshold:.3g}")
        self.ax_.axvline(threshold, label=label, **GUIDE)
        point = point_at(self.curve, threshold)
        for line, rate in zip(self.lines_, ["precision", "recall"], strict=True):
            line.set_label(f"{line.get_label()} {point[rate]:.2f}")
            self.ax_.plot(threshold, point[rate], "o", color=line.get_color())

    def _shade_folds(self, thresholds: np.ndarray, name: str | None) -> None:
        thresholds = thresholds[np.isfinite(thresholds)]
        if len(thresholds) > 1:
            label = named(name, f"range over {len(thresholds)} folds")
            span = thresholds.min(), thresholds.max()
            self.ax_.axvspan(*span, color="0.5", alpha=0.15, linewidth=0, label=label)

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
        ThresholdDisplay
            The display, already drawn.
        """
        if curve := tuning_curve(estimator, X, y, pos_label, response_method):
            threshold, folds = estimator.threshold_, estimator.fold_thresholds_
            display = cls(curve, threshold=threshold, fold_thresholds=folds)
            return display.plot(ax, **kwargs)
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
        ThresholdDisplay
            The display, already drawn.
        """
        _, curve = labels_and_curve(y_true, y_score, sample_weight, pos_label)
        return cls(curve, threshold=threshold).plot(ax, **kwargs)
