"""The kinds that a user declares, through `column_kinds` and `categorical_features`."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from skimbal._utils.validation import Header, check_choice

ColumnSelection: TypeAlias = Sequence[str] | Sequence[int] | np.ndarray | None
ColumnKinds: TypeAlias = Mapping[str, str] | Mapping[int, str] | None

KIND_NAMES = "number", "category", "date", "text", "unused"


def declared_kinds(
    column_kinds: ColumnKinds, is_categorical: np.ndarray, header: Header
) -> dict[int, str]:
    """Check `column_kinds`, and return it by position."""
    if column_kinds is None:
        return {}
    if not isinstance(column_kinds, Mapping):
        raise ValueError(
            "column_kinds must be a dict from a column's name or position to its kind, "
            f"such as {{'zip': 'category'}}; got {column_kinds!r}."
        )
    declared: dict[int, str] = {}
    positions = _positions(list(column_kinds), header)
    for j, (key, kind) in zip(positions, column_kinds.items(), strict=True):
        check_choice(f"column_kinds[{key!r}]", kind, KIND_NAMES)
        if is_categorical[j] and kind != "category":
            raise ValueError(
                f"column_kinds declares {key!r} {kind!r}, but categorical_features "
                "lists it too. Take it out of one of them."
            )
        if declared.setdefault(j, str(kind)) != kind:
            raise ValueError(
                f"column_kinds declares the column {key!r} both {declared[j]!r} and "
                f"{kind!r}, by its name and by its position. Keep one of them."
            )
    return declared


def _positions(keys: Sequence[object], header: Header) -> list[int]:
    """Find each key's column. Numbers are names if X has a column named by each."""
    names = header.numeric_names if header.names is None else header.names
    by_name = {} if names is None else {n: j for j, n in enumerate(names.tolist())}
    if all(key in by_name for key in keys):
        return [by_name[key] for key in keys]
    positions = []
    for key in keys:
        if isinstance(key, str) and key in by_name:
            positions.append(by_name[key])
        elif isinstance(key, int | np.integer) and 0 <= key < header.n_columns:
            positions.append(int(key))
        elif key not in by_name:
            or_names = f", or names such as {list(by_name)[:10]}" if by_name else ""
            raise ValueError(
                f"column_kinds has the key {key!r}, but X has no such column. Use "
                f"positions from 0 to {header.n_columns - 1}{or_names}."
            )
    if len(positions) < len(keys):
        raise ValueError(
            f"column_kinds has the keys {keys}, which mix names and positions, but "
            "the columns of X are named by numbers. Use only their names."
        )
    return positions


def categorical_mask(selection: ColumnSelection, header: Header) -> np.ndarray:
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
