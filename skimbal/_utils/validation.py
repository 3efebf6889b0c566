"""Checks of options, weights and column names, with errors that name the cause."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self, cast

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skimbal._persistence.codec import saved_as

MAX_FIT_GIB = 32


def check_number(
    name: str,
    value: object,
    interval: str,
    *,
    integer: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Require a number in `interval`, written as "(0, 1]", or one of `also`."""
    if isinstance(value, str | None) and value in also:
        return
    low, high = map(float, interval[1:-1].split(","))
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and (isinstance(value, Integral) or not integer):
        number = float(cast(Real, value))
        above = number >= low if interval[0] == "[" else number > low
        below = number <= high if interval[-1] == "]" else number < high
        if above and below:
            return
    expected = [f"{'an integer' if integer else 'a number'} in {interval}"]
    expected += map(repr, also)
    raise ValueError(f"{name} must be {' or '.join(expected)}; got {value!r}.")


def check_choice(
    name: str, value: object, choices: Collection[str | bool | None]
) -> None:
    """Require one of a few named values."""
    if not (isinstance(value, str | bool | np.bool_ | None) and value in choices):
        expected = " or ".join(map(repr, choices))
        raise ValueError(f"{name} must be {expected}; got {value!r}.")


def check_weights(weights: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """Return one finite, non-negative weight a row, or None. Never write to it."""
    if weights is None:
        return None
    checked = check_array(
        np.full(n_rows, weights) if isinstance(weights, Real) else weights,
        ensure_2d=False,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if checked.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {checked.shape}; expected one weight a row, "
            f"({n_rows},)."
        )
    if checked.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {checked.min()}.")
    if not checked.any():
        raise ValueError(
            "sample_weight is zero in every row; some weights must be above zero."
        )
    return checked


def check_size(n_bytes: float, subject: str, remedy: str) -> None:
    """Refuse a fit that would need more than `MAX_FIT_GIB` beyond its input."""
    if (needed := n_bytes / 2**30) > MAX_FIT_GIB:
        raise MemoryError(
            f"{subject} needs about {math.ceil(needed):,} GiB, but the limit is "
            f"{MAX_FIT_GIB} GiB. {remedy}"
        )


class TrainingSet(BaseEstimator):
    """Stands in for an estimator in scikit-learn's checks, until it is fitted."""


@saved_as("Header")
@dataclass(frozen=True)
class Header:
    """What an estimator shows as `n_features_in_` and `feature_names_in_`."""

    n_columns: int
    names: np.ndarray | None
    numeric_names: np.ndarray | None = (
        None  # which scikit-learn does not count as names
    )

    @classmethod
    def from_data(cls, X: Any) -> Self:
        """Describe X, by scikit-learn's rule for which columns have names."""
        seen = TrainingSet()
        validate_data(seen, X, skip_check_array=True)
        names = getattr(seen, "feature_names_in_", None)
        return cls(seen.n_features_in_, names, _numeric_names(X))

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
        self.check_numeric_names(X)
        seen = TrainingSet()
        seen.n_features_in_ = self.n_columns
        if self.names is not None:
            seen.feature_names_in_ = self.names
        validate_data(seen, X, reset=False, skip_check_array=True)

    def check_numeric_names(self, X: Any) -> None:
        """Refuse columns that are named by other numbers, or in another order."""
        if (known := self.numeric_names) is None or (
            given := _numeric_names(X)
        ) is None:
            return
        if len(given) != len(known) or np.array_equal(given, known, equal_nan=True):
            return
        # pandas numbers the columns that have no names, and those go by position.
        is_unnamed = any((own == np.arange(len(own))).all() for own in (known, given))
        if set(given) == set(known) or not is_unnamed:
            j = int((given != known).argmax())
            raise ValueError(
                "The feature names should match those that were passed during fit, in "
                f"the same order, but X has the column {given[j]} where training had "
                f"{known[j]}. Select the columns as they were then."
            )

    def matches_array(self, X: Any) -> bool:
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


def _numeric_names(X: Any) -> np.ndarray | None:
    """Return the names of a frame's columns, if they are all numbers."""
    if not is_pandas_dataframe(X):
        return None
    names = X.columns.infer_objects()
    return np.array(names.tolist()) if names.dtype.kind in "iuf" else None
