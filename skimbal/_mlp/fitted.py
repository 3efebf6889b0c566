"""What a fitted perceptron does: read rows, score them, be exported and be saved."""

from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skimbal._base import LogOddsClassifier
from skimbal._mlp import reading
from skimbal._mlp.encoding import Encoding
from skimbal._mlp.losses import undo_focal
from skimbal._mlp.namespace import NUMPY
from skimbal._mlp.network import Layers, forward
from skimbal._mlp.projection import make_projection, map_products
from skimbal._validation import is_plain_array


class FittedMLP(LogOddsClassifier):
    """The part of the perceptrons that needs no training."""

    encoding: str | None
    _encoding: Encoding | None
    _layers: Layers
    _output: tuple[float, float, np.ndarray]  # gamma, and the calibration

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the log-odds of the classes, with the focal loss undone.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows in the form that `fit` took.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of ``classes_[1]``. With more, each class's
            log-probability up to a constant for the row.
        """
        self._check_fitted()
        X = self._read(X)
        gamma, scale, offsets = self._output

        def score(product: np.ndarray) -> np.ndarray:
            logits = forward(NUMPY, self._layers, product)
            mean = undo_focal(NUMPY, logits, gamma, axis=1).sum(axis=0) / len(logits)
            # Rounding to single precision hides the order of the double-precision sums,
            # which varies with the number of rows.
            return (scale * mean + offsets[:, None]).astype(np.float32)

        scores = map_products(score, self._projection, X).T.astype(np.float64, "C")
        return scores[:, 0] if len(offsets) == 1 else scores

    def to_keras(self) -> Any:
        """Export the encoding, the networks and the calibration as one Keras model.

        Returns
        -------
        keras.Model
            A model of standard layers that maps a float64 array of shape (n_samples,
            n_features) to the probabilities of `predict_proba`. Call it as
            ``model(X)``, since Keras's ``predict`` rounds X to float32.
        """
        self._check_fitted()
        if self._levels is not None:
            raise ValueError(
                "A Keras model takes numbers, but this one was fitted on text or "
                "category columns. Encode them first, as with OneHotEncoder."
            )
        from skimbal._mlp.export import to_keras

        return to_keras(
            self.n_features_in_, self._encoding, self._layers, *self._output
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.encoding is not None
        return tags

    def _read(self, X: Any, reset: bool = False) -> Any:
        """Check X against the training columns, or take them from it, and read it."""
        if reset or not is_plain_array(self, X):
            X = reading.as_table(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._encoded = self.encoding is not None
            self._levels = reading.learn_levels(X) if self._encoded else None
        return reading.read(X, self._levels, encoded=self._encoded)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_projection", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "_layers"):
            self._projection = make_projection(self._encoding, self._layers[0][0])

    def _migrate(self, version: int) -> None:
        if version < 2 and (old := getattr(self, "_encoding", None)):
            # The columns were either all dense or all sparse.
            every, none = np.arange(self.n_features_in_), np.arange(0)
            blank: Encoding = {
                "fill": none,
                "missing": none,
                "centre": none,
                "unit": none,
            }
            blank |= dict.fromkeys(["scaled", "ramps", "flags"], (none, none))
            dense, kept = (none, every) if old["sparse"] else (every, none)
            self._encoding = blank | old | {"dense": dense, "sparse": kept}
