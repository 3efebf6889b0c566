"""Monotonic constraints, as bounds on the signs of the weights.

Each feature has a sign: 1 or -1 if its column is constrained, and 0 if it is free. Each
hidden unit has one too: it rises or falls as the constrained columns move in their
directions, or it does not read them at all. A weight must carry its input's sign to its
output's, and ReLU keeps the sign, so the logit can only rise. The optimiser clips the
weights after every step, so scoring and the exports need no code for the constraint.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.schema import Schema
from skimbal._encoding.encoder import Encoder, IdentityEncoder
from skimbal._encoding.one_hot import MissingIndicator
from skimbal._mlp.model import Ensemble
from skimbal._utils.namespace import NUMPY, Array, Namespace

Constraints: TypeAlias = Mapping[str, int] | ArrayLike | None

UNIT_SIGNS = 1, -1, 1, 0  # repeated across each hidden layer


def check_constraints(
    option: Constraints, schema: Schema, n_classes: int
) -> np.ndarray | None:
    """Return `monotonic_cst` with a sign for each column, or None if all are free."""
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
            f"columns {constrained} free, or fit on y == label for the class that "
            "matters."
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


def feature_signs(encoder: Encoder, signs: np.ndarray | None) -> np.ndarray | None:
    """Carry the columns' signs, if there are any, over to their features.

    Every feature of a constrained column rises with it, except its missing indicator.
    """
    if signs is None or isinstance(encoder, IdentityEncoder):
        return signs
    signs = np.pad(signs, (0, len(encoder.derived_columns)))
    by_block = [
        signs[block.feature_columns] * (not isinstance(block, MissingIndicator))
        for block in encoder.blocks
    ]
    return np.concatenate([*by_block, signs[encoder.sparse.columns]])


class Box(NamedTuple):
    """The least and the most that each entry of an array may be."""

    low: Array
    high: Array

    @classmethod
    def from_masks(
        cls, may_be_negative: np.ndarray, may_be_positive: np.ndarray
    ) -> Self:
        far = np.float32(np.inf)
        return cls(
            np.where(may_be_negative, -far, 0), np.where(may_be_positive, far, 0)
        )

    def clip(self, xp: Namespace, values: Array) -> Array:
        """Bring each member's values, which may be stacked flat, within the box."""
        by_member = xp.reshape(values, (-1, *self.low.shape))
        return xp.reshape(xp.clip(by_member, self.low, self.high), values.shape)


class Bounds(NamedTuple):
    """A box for each kernel and for the feature scales, or none if all are free."""

    kernels: tuple[Box, ...] = ()
    scales: tuple[Box, ...] = ()

    @classmethod
    def from_signs(
        cls, signs: np.ndarray | None, hidden_sizes: tuple[int, ...], width: int
    ) -> Self:
        """Bound networks whose features have these signs, cut or padded to `width`."""
        if signs is None:
            return cls()
        signs = np.pad(signs, (0, width))[:width]
        hidden = [np.resize(UNIT_SIGNS, size) for size in hidden_sizes]
        kernels = []
        for inputs, outputs in pairwise([signs, *hidden, np.ones(1)]):
            needed, is_free = np.outer(outputs, inputs), inputs == 0
            kernels.append(
                Box.from_masks(is_free | (needed < 0), is_free | (needed > 0))
            )
        return cls(tuple(kernels), (Box.from_masks(signs == 0, np.ones(width, bool)),))


def make_monotonic(ensemble: Ensemble, signs: np.ndarray | None) -> Ensemble:
    """Flip those weights of newly drawn members that have the wrong sign."""
    if signs is None:
        return ensemble
    boxes = Bounds.from_signs(signs, ensemble.hidden_sizes, len(signs)).kernels
    kernels = []
    for kernel, box in zip(ensemble.kernels, boxes, strict=True):
        kept = box.clip(NUMPY, kernel)
        kernels.append(kept + box.clip(NUMPY, kept - kernel))
    return replace(ensemble, kernels=tuple(kernels))
