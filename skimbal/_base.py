"""What all of skimbal's classifiers share: prediction and the saved format."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

# Raise this with any change to an estimator's fitted state, and migrate the older
# state in that estimator's `_migrate`.
FORMAT_VERSION = 2


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier whose labels follow from its decision function."""

    classes_: np.ndarray

    @abstractmethod
    def decision_function(self, X: Any) -> np.ndarray:
        """Score the rows: one value each for two classes, else one per class."""

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``classes_[1]`` where `decision_function` is above zero, else
            ``classes_[0]``. With more than two classes, the highest scoring one.
        """
        scores = self.decision_function(X)
        codes = scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_.take(codes)

    def _check_fitted(self) -> None:
        # check_is_fitted builds the tags, which costs as much as a small prediction.
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but this "
                f"release reads formats up to {FORMAT_VERSION}. Upgrade skimbal."
            )
        super().__setstate__(state)
        self._migrate(version)

    def _migrate(self, version: int) -> None:
        """Bring the state from the format that it was saved in to the current one."""


class LogOddsClassifier(Classifier):
    """A classifier whose decision function gives log-odds."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            # Several times faster than SciPy's expit, which is not vectorised.
            with np.errstate(over="ignore"):
                odds = np.exp(np.column_stack([scores, -scores]))
            odds += 1
            return np.reciprocal(odds, out=odds)
        return softmax(scores, axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Estimate the log-probability of each class, without underflow.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Log-probabilities, in the order of `classes_`.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            # As above, SciPy's log_expit is not vectorised.
            excess = np.log1p(np.exp(-np.abs(scores)))
            return np.column_stack(
                [np.minimum(s, 0) - excess for s in (-scores, scores)]
            )
        return log_softmax(scores, axis=1)
