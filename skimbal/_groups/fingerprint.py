"""Recognising the rows that a model trained on, without keeping them.

A new row may equal a training row by chance. By Good and Turing's estimate, it does so
about as often as one training row equals another. Only far more matches than that show
that rows are being reused.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import binom

from skimbal._groups.cells import Cells
from skimbal._groups.duplicates import is_wholly_duplicated
from skimbal._persistence.codec import saved_as
from skimbal._utils.hashing import count_matches, hash_rows
from skimbal._utils.labels import Labels
from skimbal._utils.metrics import ratio

# Of more rows, the lowest hashes are kept. That picks the same rows from any batch.
MAX_HASHES = 100_000
# So small a share of reused rows does little harm, as where two exports overlap.
TOLERATED_SHARE = 0.05
MAX_P_VALUE = 1e-4


@saved_as("Fingerprint")
@dataclass(frozen=True)
class Fingerprint:
    """Hashes of a model's training rows."""

    hashes: np.ndarray  # distinct and sorted
    chance: np.ndarray  # for each class, the share of new rows that will match one
    names: tuple[str, ...]  # of the columns, in the order in which they were hashed

    @classmethod
    def fit(cls, cells: Cells, labels: Labels, train: np.ndarray | None) -> Self:
        """Hash the rows `train`, or all, but for those of no weight."""
        rows = np.flatnonzero(labels.row_weights)
        rows = rows if train is None else rows[np.isin(rows, train)]
        hashes, codes = cells.hashes[rows], labels.codes[rows]
        distinct, counts = np.unique(hashes, return_counts=True)
        repeats = count_matches(hashes, distinct[counts > 1]) > 0
        if repeats.any() and is_wholly_duplicated(cells, labels):
            repeats[:] = False
        n_repeats = np.bincount(codes, repeats, len(labels.classes))
        chance = ratio(n_repeats, labels[rows].sizes)
        return cls(distinct[:MAX_HASHES].copy(), chance, tuple(map(str, cells.names)))

    def reused_share(self, cells: Cells, labels: Labels) -> float:
        """Return the share of these rows that match, or 0 if chance explains them."""
        hashes, names = cells.hashes, tuple(map(str, cells.names))
        if self.names and names != self.names and set(self.names) <= set(names):
            hashes = hash_rows(cells.values[:, list(map(names.index, self.names))])
        rows = np.flatnonzero((hashes <= self.hashes[-1]) & (labels.row_weights > 0))
        codes, matches = labels.codes[rows], count_matches(hashes[rows], self.hashes)
        n_rows, n_matches = (
            np.bincount(codes, each, len(self.chance)) for each in (None, matches)
        )
        allowed = self.chance + TOLERATED_SHARE * (1 - self.chance)
        is_reused = (binom.sf(n_matches - 1, n_rows, allowed) < MAX_P_VALUE).any()
        return float(matches.mean()) if is_reused else 0
