"""Copies: rows with the same X, whatever their labels.

A model is flattered by a held-out row whose copy it trained on, so copies are held out
together. The exception is a table of few distinct rows. There new rows will be copies
too, and a split that hid a row's every copy would understate the model.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from skimbal._core.hashing import hash_rows
from skimbal._core.labels import Labels

# A row is common if it comes this often, and once for every so many distinct rows.
MIN_COMMON_COPIES = 5
DISTINCT_ROWS_PER_COPY = 4
# Copies whose labels vary are separate draws if they come this often on average, or
# if the columns' values can form no more than so many different rows for each row.
MIN_MEAN_COPIES = 10
MAX_COMBINATIONS_PER_ROW = 2
MAX_COMBINED_COLUMNS = 64
MAX_UNFOLDED_ROWS = 100_000


def find_copies(X: Any, labels: Labels) -> np.ndarray | None:
    """Number the rows, giving copies one number unless their row is common.

    Returns None if no two rows share a number.
    """
    ids = _equal_rows(X)
    if ids is None or _all_are_common(X, ids, labels, np.ones(len(ids))):
        return None
    sizes = np.bincount(ids)
    is_common = sizes >= max(MIN_COMMON_COPIES, len(sizes) / DISTINCT_ROWS_PER_COPY)
    if not is_common.any():
        return ids
    own_number = len(sizes) + np.arange(len(ids))
    return _if_shared(np.where(is_common[ids], own_number, ids))


@dataclass(frozen=True)
class Unfolded:
    """A table of counts as the rows that it stands for."""

    rows: np.ndarray  # positions in X
    labels: Labels


def unfold_counts(X: Any, labels: Labels) -> Unfolded | None:
    """Repeat the rows, if the weights are counts of a table of few distinct rows.

    Such a table can be split only by dividing each count. Very large counts are
    repeated in proportion, and keep the rest as weights.
    """
    counts = labels.counts
    if counts is None or counts.max() == 1:
        return None
    ids = _equal_rows(X)
    if ids is None or not _all_are_common(X, ids, labels, counts):
        return None
    repeats = np.ceil(counts / max(counts.sum() / MAX_UNFOLDED_ROWS, 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(labels)), repeats)
    return Unfolded(rows, replace(labels[rows], weights=counts[rows] / repeats[rows]))


def n_distinct(ids: np.ndarray | None, labels: Labels) -> np.ndarray:
    """Return how many different numbers each class's rows have."""
    if ids is None:
        return labels.sizes
    return np.array([np.count_nonzero(np.bincount(ids[r])) for r in labels.class_rows])


def number_in_order(keys: np.ndarray) -> np.ndarray:
    """Number the distinct keys from zero, in the order in which they first come."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), bool)
    is_first[first] = True
    return (np.cumsum(is_first) - 1)[first][inverse]


def _equal_rows(X: Any) -> np.ndarray | None:
    return _if_shared(hash_rows(X))


def _if_shared(keys: np.ndarray) -> np.ndarray | None:
    ordered = np.sort(keys)
    return number_in_order(keys) if (ordered[1:] == ordered[:-1]).any() else None


def _all_are_common(
    X: Any, ids: np.ndarray, labels: Labels, counts: np.ndarray
) -> bool:
    """Return whether the copies look like separate draws of a few distinct rows.

    A join or a sampler copies a row's label with it, but separate draws disagree: most
    rows of the rarest class then have a copy in another class.
    """
    sizes = np.bincount(labels.codes, counts)
    is_rare = labels.codes == np.where(sizes > 0, sizes, np.inf).argmin()
    has_others = np.bincount(ids, counts * ~is_rare) > 0
    if counts[is_rare & has_others[ids]].sum() <= counts[is_rare].sum() / 2:
        return False
    n_rows = counts.sum()
    if n_rows >= MIN_MEAN_COPIES * (ids.max() + 1):
        return True
    # A table that lists each row once with each label is a summary, not a sample.
    is_sample = n_rows >= 1.25 * n_distinct(ids, labels).sum()
    return is_sample and _combines_in_few_ways(X, MAX_COMBINATIONS_PER_ROW * n_rows)


def _combines_in_few_ways(X: Any, most: float) -> bool:
    if len(getattr(X, "shape", ())) != 2 or X.shape[1] > MAX_COMBINED_COLUMNS:
        return False
    (X,), n_ways = indexable(X), 1
    for j in range(X.shape[1]):
        n_ways *= len(np.unique(hash_rows(_safe_indexing(X, [j], axis=1))))
        if n_ways > most:
            return False
    return True
