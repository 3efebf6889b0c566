"""The direction in which each column may move the scores: -1, 1, or 0 for any."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.schema import Schema
from skimbal._encoding.encoder import Encoder, RawEncoder
from skimbal._encoding.flags import Missing

Constraints: TypeAlias = Mapping[str, int] | ArrayLike | None


def read_directions(
    option: Constraints, schema: Schema, n_classes: int
) -> np.ndarray | None:
    """Return `monotonic_cst` with an entry for each column, or None if all are free."""
    if option is None:
        return None
    names = list(schema.column_kinds())
    entries = _by_position(option, schema)
    constrained = []
    for j, (name, entry) in enumerate(zip(names, entries, strict=True)):
        if not isinstance(entry, int | float | np.number) or entry not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst has {entry!r} for column {name!r}; expected -1, 0 or 1."
            )
        if entry and (kind := schema.kind(j).name) in ("category", "text"):
            raise ValueError(
                f"monotonic_cst constrains column {name!r}, which is read as {kind} "
                "and so has no order. Map it to numbers, or leave it free."
            )
        if entry:
            constrained.append(name)
    if constrained and n_classes > 2:
        raise ValueError(
            f"monotonic_cst needs two classes, but y has {n_classes}. Leave the "
            f"columns {constrained} free, or fit one class against the rest."
        )
    return np.array(entries, np.int8) if constrained else None


def _by_position(option: object, schema: Schema) -> list[object]:
    n_columns = schema.header.n_columns
    # A pandas Series that is indexed by name counts as a dict.
    by_name = dict(option.items()) if hasattr(option, "items") else {}
    if isinstance(option, Mapping) or any(isinstance(key, str) for key in by_name):
        if schema.header.names is None and by_name:
            raise ValueError(
                "monotonic_cst is a dict, but X has no column names. Pass an array "
                "with an entry for each column, or a data frame."
            )
        names = schema.column_kinds()
        if unknown := [key for key in by_name if key not in names]:
            raise ValueError(f"monotonic_cst names {unknown}, which X lacks.")
        return [by_name.get(name, 0) for name in names]
    entries = np.array(option, object)
    if entries.shape != (n_columns,):
        raise ValueError(
            "monotonic_cst must be a dict by name, or have one entry for each of the "
            f"{n_columns} columns of X; got {option!r}."
        )
    return entries.tolist()


def feature_signs(encoder: Encoder) -> np.ndarray | None:
    """Return the direction of each feature, if any column is constrained.

    Every feature of such a column rises with it, except the one that marks it missing.
    """
    directions = encoder.directions
    if directions is None or isinstance(encoder, RawEncoder):
        return directions
    n_derived = sum(derivation.width for derivation in encoder.derivations)
    directions = np.pad(directions, (0, n_derived))
    signs = [
        directions[block.feature_columns] * (not isinstance(block, Missing))
        for block in encoder.blocks
    ]
    return np.concatenate([*signs, directions[encoder.sparse.columns]])
