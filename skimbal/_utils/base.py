"""What all of skimbal's estimators share: one fitted value, and prediction."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from scipy.special import expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skimbal._persistence import codec
from skimbal._persistence.state import State


class HasClasses(Protocol):
    """The least that the result of a fit knows."""

    @property
    def classes(self) -> np.ndarray:
        """The sorted labels."""


Result = TypeVar("Result", bound=HasClasses)


class Estimator(BaseEstimator, Generic[Result]):
    """An estimator with one fitted value, which is saved as plain state.

    A fit assigns `_result` as its last step, and nothing else, so one that fails
    changes nothing. The public attributes are properties of that value.
    """

    _result: Result

    @property
    def _fitted(self) -> Result:
        """The result of the fit. It raises `NotFittedError` if there was none."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._result

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_result")

    def __getstate__(self) -> State:
        return codec.save(super().__getstate__())

    def __setstate__(self, state: State) -> None:
        super().__setstate__(codec.load(state, type(self).__name__))


class Classifier(ClassifierMixin, Estimator[Result], ABC):
    """A classifier whose labels follow from its decision function."""

    @property
    def classes_(self) -> np.ndarray:
        """The sorted labels."""
        return self._fitted.classes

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


class LogOddsClassifier(Classifier[Result]):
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
            return expit(np.array([-scores, scores]).T, order="C")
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
            # SciPy's log_expit is not vectorised, and both classes share this term.
            excess = np.log1p(np.exp(-np.abs(scores)))
            return np.column_stack(
                [np.minimum(s, 0) - excess for s in (-scores, scores)]
            )
        return log_softmax(scores, axis=1)
