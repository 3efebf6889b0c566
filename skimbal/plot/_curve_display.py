"""Making a Display of a curve from a classifier or from logged scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._columns.containers import FrameOrMatrix
from skimbal._utils.arrays import Label
from skimbal.plot._inputs import Ranking, own_curve
from skimbal.tuner import ThresholdTuner

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CurveDisplay(ABC):
    """A Display of the rates at every threshold."""

    def __init__(
        self, curve: Mapping[str, np.ndarray], *, threshold: float | None = None
    ) -> None:
        self.curve = curve
        self.threshold = threshold

    @abstractmethod
    def plot(self, ax: "Axes | None" = None, **kwargs: Any) -> Self:
        """Draw the display."""

    @classmethod
    def _from_ranking(cls, ranking: Ranking) -> Self:
        return cls(ranking.rows.curve.to_dict(), threshold=ranking.threshold)

    @classmethod
    def _from_tuner(
        cls, tuner: ThresholdTuner, curve: Mapping[str, np.ndarray]
    ) -> Self:
        return cls(curve, threshold=float(tuner.threshold_))

    @classmethod
    def _from_tuner_on(
        cls, tuner: ThresholdTuner, X: FrameOrMatrix, ranking: Ranking
    ) -> Self:
        return cls._from_ranking(ranking)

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
            A fitted classifier of two classes. A :class:`~skimbal.ThresholdTuner`
            is drawn in the units of its threshold, which is marked.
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
        if isinstance(estimator, ThresholdTuner) and X is None and y is None:
            curve = own_curve(estimator, sample_weight, pos_label, response_method)
            return cls._from_tuner(estimator, curve).plot(ax, **kwargs)
        ranking = Ranking.of_estimator(
            estimator, X, y, sample_weight, pos_label, response_method
        )
        if isinstance(estimator, ThresholdTuner):
            return cls._from_tuner_on(estimator, X, ranking).plot(ax, **kwargs)
        return cls._from_ranking(ranking).plot(ax, **kwargs)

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
        ranking = Ranking.of_logged_scores(
            y_true, y_score, threshold, sample_weight, pos_label
        )
        return cls._from_ranking(ranking).plot(ax, **kwargs)
