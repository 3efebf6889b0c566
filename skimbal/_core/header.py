"""The number and the names of the columns that a model was fitted on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skimbal._core.saving import saved_as


class TrainingSet(BaseEstimator):
    """Stands in for an estimator in scikit-learn's checks, until it is fitted."""


@saved_as("Header")
@dataclass(frozen=True)
class Header:
    """What an estimator shows as `n_features_in_` and `feature_names_in_`."""

    n_columns: int
    names: np.ndarray | None

    @classmethod
    def of(cls, X: Any) -> Self:
        """Describe X, by scikit-learn's rule for which columns have names."""
        seen = TrainingSet()
        validate_data(seen, X, skip_check_array=True)
        return cls(seen.n_features_in_, getattr(seen, "feature_names_in_", None))

    @property
    def feature_names_in(self) -> np.ndarray:
        """The names, as an attribute that exists only if there are any."""
        if self.names is None:
            raise AttributeError(
                "X had no column names, so feature_names_in_ is unset."
            )
        return self.names

    def check(self, X: Any) -> None:
        """Require X to have these columns."""
        seen = TrainingSet()
        seen.n_features_in_ = self.n_columns
        if self.names is not None:
            seen.feature_names_in_ = self.names
        validate_data(seen, X, reset=False, skip_check_array=True)

    def plainly_matches(self, X: Any) -> bool:
        """Return whether X is a matrix of floats that needs no further check.

        scikit-learn's checks, which this spares, take longer than scoring a row.
        """
        return (
            type(X) in (np.ndarray, csr_array, csr_matrix)
            and X.shape[1:] == (self.n_columns,)
            and X.dtype in (np.float64, np.float32)
            and X.shape[0] > 0
            and self.names is None
        )
