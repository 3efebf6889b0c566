"""A histogram of each class's scores."""

from math import isclose
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._utils.arrays import Label
from skimbal._utils.validation import check_number
from skimbal.plot._drawing import (
    GUIDE_LINE,
    ScoreAxis,
    axes_or_new,
    styled,
    threshold_label,
)
from skimbal.plot._scores import ScoredRows, best_of_search

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ScoreDistributionDisplay:
    """A histogram of each class's scores, with the threshold marked.

    The counts are on a log axis, so that a rare class shows beside a common one. Far
    outliers are counted in the first and last bins. The scores' axis is stretched as
    in :class:`ThresholdDisplay`, and the bins are even on it.
    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    counts : ndarray of shape (2, n_bins)
        The rows in each bin, for the negative and the positive class.
    edges : ndarray of shape (n_bins + 1,)
        The edges of the bins.
    labels : list of length 2
        The negative and the positive label.
    threshold : float, default=None
        A threshold to mark.
    score_name : str, default=None
        The label of the scores' axis, in place of "Score".

    Attributes
    ----------
    patches_ : list of matplotlib StepPatch
        The two histograms.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skimbal.plot import ScoreDistributionDisplay
    >>> display = ScoreDistributionDisplay.from_predictions(
    ...     [0, 0, 0, 1], [0.1, 0.2, 0.9, 0.6], bins=2
    ... )
    >>> display.counts.tolist()
    [[2.0, 1.0], [0.0, 1.0]]
    """

    def __init__(
        self,
        counts: np.ndarray,
        edges: np.ndarray,
        *,
        labels: list[Label],
        threshold: float | None = None,
        score_name: str | None = None,
    ) -> None:
        self.counts = counts
        self.edges = edges
        self.labels = labels
        self.threshold = threshold
        self.score_name = score_name
        self._axis: ScoreAxis | None = None  # if the bins were made even on one

    def plot(
        self, ax: "Axes | None" = None, *, normalize: bool = False, **kwargs: object
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        normalize : bool, default=False
            Whether to draw each bin's share of its class, on a linear axis.
        **kwargs : dict
            Passed to matplotlib's `stairs`, for both histograms.

        Returns
        -------
        ScoreDistributionDisplay
            The display, already drawn.
        """
        ax = axes_or_new(ax)
        self.ax_, self.figure_, self.patches_ = ax, ax.figure, []
        for label, counts in zip(self.labels, self.counts, strict=True):
            heights = counts / counts.sum() if normalize else counts
            name = f"{label} (n = {counts.sum():,.10g})"
            style = styled(kwargs, label=name, fill=True, alpha=0.6)
            self.patches_.append(ax.stairs(heights, self.edges, **style))
        if self.threshold is not None:
            name = threshold_label(self.threshold, self.edges)
            ax.axvline(self.threshold, label=name, **GUIDE_LINE)
        if self._axis is not None:
            self._axis.apply(ax)
        ax.set_xlabel(self.score_name or "Score")
        ax.set_ylabel("Share of the class" if normalize else "Rows")
        if not normalize:
            ax.set_yscale("log")
            filled = self.counts[self.counts > 0]
            ax.set_ylim(filled.min() / 2, filled.max() * 2)
        # matplotlib's "best" place does not avoid filled steps.
        peak = self.counts.max(axis=0).argmax() / len(self.edges)
        ax.legend(loc="upper right" if peak < 0.5 else "upper left", fontsize="small")
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        bins: ArrayLike = 50,
        sample_weight: ArrayLike | None = None,
        pos_label: Label | None = None,
        response_method: str = "auto",
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted classifier's scores.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier of two classes. A :class:`~skimbal.ThresholdTuner`, or a
            search over one, is drawn in the units of its threshold, which is marked.
        X : array-like of shape (n_samples, n_features)
            Rows to score, preferably test rows.
        y : array-like of shape (n_samples,)
            The labels of `X`.
        bins : int or array-like of shape (n_bins + 1,), default=50
            The number of even bins, or their edges.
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
        ScoreDistributionDisplay
            The display, already drawn.
        """
        scored = ScoredRows.from_estimator(
            best_of_search(estimator), X, y, sample_weight, pos_label, response_method
        )
        return cls._from_scores(scored, bins).plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        threshold: float | None = None,
        bins: ArrayLike = 50,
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
        bins : int or array-like of shape (n_bins + 1,), default=50
            The number of even bins, or their edges.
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
        ScoreDistributionDisplay
            The display, already drawn.
        """
        scored = ScoredRows.from_predictions(
            y_true, y_score, threshold, sample_weight, pos_label
        )
        return cls._from_scores(scored, bins).plot(ax, **kwargs)

    @classmethod
    def _from_scores(cls, scored: ScoredRows, bins: ArrayLike) -> Self:
        curve, threshold = scored.curve, scored.threshold
        axis = ScoreAxis.from_curve(curve, threshold) if np.ndim(bins) == 0 else None
        if axis is None:
            edges = np.histogram_bin_edges([], bins)
        else:
            edges = _even_edges(bins, axis)
        scores = curve.threshold[1:].clip(edges[0], edges[-1])
        counts = [
            np.histogram(scores, edges, weights=np.diff(flagged))[0]
            for flagged in (curve.fp, curve.tp)
        ]
        display = cls(
            np.array(counts),
            edges,
            labels=scored.labels,
            threshold=threshold,
            score_name=scored.score_name,
        )
        display._axis = axis
        return display


def _even_edges(n_bins: ArrayLike, axis: ScoreAxis) -> np.ndarray:
    """Return the edges of bins that look equally wide on the axis."""
    check_number("bins", n_bins, "[1, inf)", integer=True)
    low, high = axis.forward([axis.low, axis.high]).tolist()
    # Scores that differ by no more than rounding leave no room for bins.
    margin = max(0.5, abs(low) / 1e6) if isclose(low, high, rel_tol=1e-12) else 0
    positions = np.histogram_bin_edges([], n_bins, (low - margin, high + margin))
    return axis.inverse(positions)
