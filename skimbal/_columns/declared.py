"""The columns that `categorical_features` declares to be categories."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from skimbal._utils.validation import Header

Selection: TypeAlias = Sequence[str] | Sequence[int] | np.ndarray | None


def declared_columns(selection: Selection, header: Header) -> np.ndarray:
    """Return `categorical_features` as a mask of the columns."""
    n_columns = header.n_columns
    mask = np.zeros(n_columns, bool)
    if selection is None:
        return mask
    items = np.array(selection if np.ndim(selection) == 1 else [None], object).tolist()
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of length {len(items)}, but X has "
                f"{n_columns} columns."
            )
        return np.array(items)
    if all(isinstance(item, int | np.integer) for item in items):
        if outside := [int(j) for j in items if not 0 <= j < n_columns]:
            raise ValueError(
                f"categorical_features has the positions {outside}, but those of X "
                f"run from 0 to {n_columns - 1}."
            )
        mask[items] = True
        return mask
    if not all(isinstance(item, str) for item in items):
        raise ValueError(
            "categorical_features must be a list of names, a list of positions or a "
            f"boolean mask; got {selection!r}."
        )
    if header.names is None:
        raise ValueError(
            "categorical_features has names, but X has no column names. Pass "
            "positions, or a data frame."
        )
    if unknown := sorted(map(str, set(items) - set(header.names))):
        raise ValueError(f"categorical_features names {unknown}, which X lacks.")
    return np.isin(header.names, items)
