"""Making a Display of a curve from a classifier or from logged scores."""

from abc import ABC, abstractmethod
from typing import Any, Self

from skimbal._threshold.curve import Curve
from skimbal._threshold.tuner import ThresholdTuner
from skimbal.plot._scores import check_tuning_curve, labels_and_curve, score_rows


class CurveDisplay(ABC):
    """A Display of the rates at every threshold."""

    def __init__(self, curve: Curve, *, threshold: float | None = None) -> None:
        self.curve = curve
        self.threshold = threshold

    @abstractmethod
    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the display."""

    @classmethod
    def _from_tuner(cls, tuner: Any) -> Self:
        return cls(tuner.curve_, threshold=tuner.threshold_)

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
            check_tuning_curve(estimator, sample_weight, pos_label, response_method)
            return cls._from_tuner(estimator).plot(ax, **kwargs)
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
        display
            The display, already drawn.
        """
        _, curve = labels_and_curve(
            y_true, y_score, threshold, sample_weight, pos_label
        )
        return cls(curve, threshold=threshold).plot(ax, **kwargs)
