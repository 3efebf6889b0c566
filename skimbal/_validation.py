"""Checks of options, labels and weights, with errors that name the cause."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target


def check_number(
    name: str,
    value: Any,
    interval: str,
    *,
    integer: bool = False,
    also: Collection[str | None] = (),
) -> None:
    """Require a number in `interval`, written as "(0, 1]", or one of `also`."""
    if isinstance(value, str | None) and value in also:
        return
    low, high = map(float, interval[1:-1].split(","))
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if interval[0] == "[" else number > low
        below = number <= high if interval[-1] == "]" else number < high
        if above and below:
            return
    expected = [f"{'an integer' if integer else 'a number'} in {interval}"]
    expected += map(repr, also)
    raise ValueError(f"{name} must be {' or '.join(expected)}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str | bool | None]) -> None:
    """Require one of a few named values."""
    if not (isinstance(value, str | bool | np.bool_ | None) and value in choices):
        expected = " or ".join(map(repr, choices))
        raise ValueError(f"{name} must be {expected}; got {value!r}.")


def is_plain_array(model: Any, X: Any) -> bool:
    """Return whether X is a matrix of floats that a fitted model can take as it is.

    scikit-learn's checks, which this spares, take longer than scoring a row.
    """
    return (
        type(X) in (np.ndarray, csr_array, csr_matrix)
        and X.shape[1:] == (model.n_features_in_,)
        and X.dtype in (np.float64, np.float32)
        and X.shape[0] > 0
        and not hasattr(model, "feature_names_in_")
    )


def check_weights(weights: Any, n_rows: int) -> Any:
    """Return one finite, non-negative weight a row, or None. Never write to it."""
    if weights is None:
        return None
    if isinstance(weights, Real):
        weights = np.full(n_rows, weights)
    weights = check_array(
        weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected one weight a row, "
            f"({n_rows},)."
        )
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min()}.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero in every row; some weights must be above zero."
        )
    return weights


def encode_labels(y: Any, classes: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes and each row's position among them.

    With `classes`, `y` may hold any of those labels but no other.
    """
    if y is None:
        raise ValueError("This call requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    try:
        if y.dtype != object:
            assert_all_finite(y, input_name="y")
        found = np.array(sorted(set(y)), object) if y.dtype == object else _distinct(y)
    except TypeError as error:
        raise ValueError(
            "y has missing labels or labels of mixed types. Drop or relabel those rows."
        ) from error
    if found.dtype == object and not isinstance(found[0], str):
        found = np.array(found.tolist())
    kind = type_of_target(found, input_name="y", raise_unknown=True)
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. y must hold class labels.")

    classes = found if classes is None else np.unique(classes)
    if unknown := set(found.tolist()) - set(classes.tolist()):
        raise ValueError(
            f"y has the labels {sorted(unknown)}, which are not among the classes "
            f"{classes.tolist()}."
        )
    if len(classes) == 2:
        return classes, (y == classes[1]).astype(np.intp)
    return classes, np.searchsorted(classes, y)


def encode_chunk_labels(
    y: Any, classes: Any, known: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Encode the labels for `partial_fit`, given the classes of any earlier call."""
    if known is None and classes is None:
        raise ValueError(
            "classes must be passed on the first call to partial_fit: list all the "
            "labels that will occur."
        )
    classes, codes = encode_labels(y, known if classes is None else classes)
    if known is not None and not np.array_equal(classes, known):
        raise ValueError(
            f"classes is {classes.tolist()}, but was {known.tolist()} before. Leave it "
            "out, or call fit to start again."
        )
    return check_classes(classes, "classes"), codes


def check_classes(classes: np.ndarray, name: str) -> np.ndarray:
    """Require two or more classes."""
    if len(classes) < 2:
        raise ValueError(
            f"{name} has {len(classes)} class, {classes.tolist()}; a classifier needs "
            "two or more."
        )
    return classes


def _distinct(y: np.ndarray) -> np.ndarray:
    """Return `np.unique(y)`, in a few linear passes when there are just two labels."""
    head = np.unique(y[:10_000])
    if len(head) == 2 and ((y == head[0]) | (y == head[1])).all():
        return head
    return np.unique(y)
