"""SciKeras's classifier, made to work with current scikit-learn.

Importing this module imports SciKeras, which changes how Keras objects are pickled.
"""

from contextlib import nullcontext
from copy import deepcopy
from threading import RLock
from typing import Any, Self

import skimbal._utils.tensorflow  # noqa: F401  (first, to keep the import quiet)

# isort: split
import numpy as np
from numpy.typing import ArrayLike
from scikeras import wrappers
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import validate_data

from skimbal._utils.arrays import Seed
from skimbal._utils.backend import start_tensorflow

__all__ = ["KerasClassifier"]

# SciKeras seeds a fit through the global generators and the environment, and then puts
# them back, which goes wrong if two fits overlap.
_seeded_fit = RLock()


class KerasClassifier(wrappers.KerasClassifier):
    """A scikit-learn classifier around your own Keras architecture.

    It takes the options of ``scikeras.wrappers.KerasClassifier``, routed ones such as
    ``loss__gamma`` included. The model must output probabilities. Unlike the original:

    - scikit-learn recognises it as a classifier, so folds are stratified, and
      probability scorers, calibration and threshold tuning work.
    - It has a `decision_function`, and `predict_proba` of one row has two dimensions.
    - It has `feature_names_in_`, and refuses columns that were renamed or reordered.
    - Fitting leaves the caller's `sample_weight` unchanged.
    - Different ``RandomState`` instances give different models.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_label=True)
        tags.target_tags.required = True
        return tags

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **kwargs: object,
    ) -> Self:
        """Build a model and train it; `kwargs` go to ``keras.Model.fit``."""
        return super().fit(X, y, _own_copy(sample_weight), **kwargs)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **kwargs: object,
    ) -> Self:
        """Train for one more epoch; `kwargs` go to ``keras.Model.fit``."""
        return super().partial_fit(X, y, classes, _own_copy(sample_weight), **kwargs)

    def predict_proba(self, X: Any, **kwargs: object) -> np.ndarray:
        """Return the model's outputs, of shape (n_samples, n_classes)."""
        return np.atleast_2d(super().predict_proba(X, **kwargs))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of ``classes_[1]``, or each class's log-probability."""
        probabilities = self.predict_proba(X).astype(np.float64)
        logs = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
        return logs[:, 1] - logs[:, 0] if self.target_type_ == "binary" else logs

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of `predict`."""
        # Given weights, the original indexes X as an array, which a frame is not.
        predicted = self.predict(X)
        options = {
            name.removeprefix("score__"): value
            for name, value in self.get_params().items()
            if name.startswith("score__")
        }
        return self.scorer(y, predicted, sample_weight=sample_weight, **options)

    def _fit(self, *args: object, **kwargs: object) -> None:
        start_tensorflow()
        with nullcontext() if self.random_state is None else _seeded_fit:
            super()._fit(*args, **kwargs)

    def _validate_data(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        reset: bool = False,
    ) -> tuple[np.ndarray, ...]:
        # Every method passes X through here before it uses Keras.
        start_tensorflow()
        if X is not None:
            # Only the names: SciKeras checks the shape, which may have more axes.
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)
        return super()._validate_data(X, y, reset)

    def _initialize(self, X: Any, y: ArrayLike | None = None) -> tuple[np.ndarray, ...]:
        # The one step that reads `random_state`, and turns any instance into seed 0.
        given = self.random_state
        if isinstance(given, np.random.RandomState):
            self.random_state: Seed = deepcopy(given).randint(2**31 - 1)
        try:
            return super()._initialize(X, y)
        finally:
            self.random_state = given


def _own_copy(weights: ArrayLike | None) -> np.ndarray | None:
    return None if weights is None else np.array(weights, dtype=np.float64)
