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
from numbers import Real
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from skimbal._columns.containers import FrameOrMatrix, infer_header
from skimbal._columns.schema import Schema
from skimbal._encoding.encoder import Encoder, IdentityEncoder
from skimbal._encoding.one_hot import MissingIndicator
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.config import Config
from skimbal._mlp.model import Ensemble
from skimbal._utils.labels import Labels, default_positive
from skimbal._utils.metrics import effective_sample_size
from skimbal._utils.namespace import NUMPY, Array, Namespace
from skimbal._utils.validation import Header

Constraints: TypeAlias = Mapping[str, int] | ArrayLike | None

UNIT_SIGNS = 1, -1, 1, 0  # repeated across each hidden layer

# The data clearly oppose a constraint if the classes' mean ranks differ the other way
# by this many standard deviations, which is a ROC AUC of about 0.43, and by this many
# standard errors. With fewer independent rows in a class, no standard error is trusted.
MIN_EFFECT_SIZE, MIN_Z_SCORE, MIN_CLASS_SIZE = 0.25, 3.3, 10


def with_constraints(config: Config, option: Constraints, data: TrainingData) -> Config:
    """Add the one option that can be checked only against X."""
    signs = check_constraints(option, data.table.schema, len(data.labels.classes))
    return replace(config, monotonic_cst=signs)


def check_constraints(
    option: Constraints, schema: Schema, n_classes: int
) -> np.ndarray | None:
    """Return `monotonic_cst` with a sign for each column, or None if all are free."""
    if option is None:
        return None
    names = list(schema.column_kinds())
    entries = _by_position(option, schema.header)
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


def constrained_columns(option: Constraints, X: FrameOrMatrix) -> list[int]:
    """Return the positions that have a sign, which `check_constraints` checks later."""
    entries = [] if option is None else _by_position(option, infer_header(X))
    return [j for j, sign in enumerate(entries) if isinstance(sign, Real) and sign]


def _by_position(option: object, header: Header) -> list[object]:
    n_columns = header.n_columns
    # A pandas Series that is indexed by name counts as a dict.
    by_name = dict(option.items()) if hasattr(option, "items") else {}
    if isinstance(option, Mapping) or any(isinstance(key, str) for key in by_name):
        if header.names is None and by_name:
            raise ValueError(
                "monotonic_cst is a dict, but X has no column names. Pass an array "
                "with an entry for each column, or a data frame."
            )
        names = range(n_columns) if header.names is None else header.names.tolist()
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


def check_direction(signs: np.ndarray | None, data: TrainingData) -> None:
    """Refuse signs that were clearly meant for a rare first class.

    They speak of ``classes_[1]``, as in scikit-learn, but users think of the rare
    class, and labels such as "case" and "control" sort it first.
    """
    if signs is None or not _first_class_is_rare(data.real_labels):
        return
    columns = np.flatnonzero(signs).tolist()
    if all(_falls_with_label(signs[j] * data.column(j), data) for j in columns):
        rare, common = data.labels.classes.tolist()
        names = list(data.table.schema.column_kinds())
        flipped = {names[j]: -int(signs[j]) for j in columns}
        raise ValueError(
            f"monotonic_cst speaks of classes_[1], which is {common!r}, and the data "
            f"clearly oppose every constraint. If you meant the rare class {rare!r}, "
            f"flip the signs to {flipped}, or fit on y == {rare!r}. To impose them "
            "against the data, do both."
        )


def _first_class_is_rare(labels: Labels) -> bool:
    """Go by the rows or, if those show no rare class, by their weights."""
    by_rows, by_weight = (n[1] / n.sum() for n in (labels.sizes, labels.totals))
    return default_positive(by_weight if 1 / 3 <= by_rows <= 2 / 3 else by_rows) == 0


def _falls_with_label(values: np.ndarray, data: TrainingData) -> bool:
    """Return whether the second class's values clearly rank below the first's."""
    labels, ids = data.real_labels, data.groups.ids
    by_class = [rows[~np.isnan(values[rows])] for rows in labels.class_rows]
    if min(map(len, by_class)) < MIN_CLASS_SIZE:
        return False
    ranks = rankdata(values[: len(labels)], nan_policy="omit")
    means, variances, sizes = np.empty((3, 2))
    for code, rows in enumerate(by_class):
        weights = labels.row_weights[rows] / labels.row_weights[rows].max()
        means[code] = np.average(ranks[rows], weights=weights)
        variances[code] = np.average((ranks[rows] - means[code]) ** 2, weights=weights)
        by_group = weights if ids is None else np.bincount(ids[rows], weights)
        sizes[code] = effective_sample_size(by_group)
    # The larger variance serves both, since a few tied rows can show almost none.
    z_margin = MIN_Z_SCORE * np.sqrt(variances.max() * (1 / sizes).sum())
    # A column of ties has no spread, and rounding alone must not tell its means apart.
    effect_margin = MIN_EFFECT_SIZE * np.sqrt(max(variances.mean(), 1))
    is_clear = means[0] - means[1] > max(z_margin, effect_margin)
    return bool(is_clear and sizes.min() >= MIN_CLASS_SIZE)


def feature_signs(encoder: Encoder, signs: np.ndarray | None) -> np.ndarray | None:
    """Carry the columns' signs, if there are any, over to their features.

    Every feature of a constrained column rises with it, except its missing indicator.
    """
    if signs is None or isinstance(encoder, IdentityEncoder):
        return signs
    # The extra and the derived columns, which come after those of X, are free.
    signs = np.pad(signs, (0, encoder.dense_columns.max(initial=0) + 1))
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
