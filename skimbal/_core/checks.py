"""Checks of options and weights, with errors that name the cause."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array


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
