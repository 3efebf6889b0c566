"""Features that each member needs its own values of.

A training row's statistics include the labels of other folds. A member could recover a
held-out row's label from them, so its own are derived without the rows it holds out.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from skimbal._encoding.derived.derivation import Derivation, Evidence
from skimbal._encoding.encoder import BlockEncoder
from skimbal._encoding.widened import Values, Widened
from skimbal._utils.parallel import row_slices

# Features are kept, not encoded again at each visit, if there are at most this many.
MAX_KEPT_VALUES = 2**25


@dataclass(frozen=True)
class LabelFeatures:
    """An encoder's leading features, which come from tallies of the labels."""

    encoder: BlockEncoder  # of those features alone
    derivations: tuple[Derivation, ...]  # as they were before they took in any rows
    evidence: Evidence

    def for_members(self, held: np.ndarray) -> "MemberFeatures":
        """Derive their columns for each member, given what it holds out."""
        first = self.evidence.table.values.shape[1]
        places = self.encoder.dense_columns - first
        cells = []
        for is_held in held.T:
            evidence = self.evidence.ignoring(is_held)
            derived = [
                d.for_training(evidence)
                if d.tallied
                else np.empty((len(held), d.width))
                for d in self.derivations
            ]
            cells.append(np.hstack(derived)[:, places].astype(np.float32))
        return MemberFeatures(self.encoder, places, np.stack(cells))


@dataclass(frozen=True)
class MemberFeatures:
    """Each member's values of the derived columns at `places`."""

    encoder: BlockEncoder
    places: np.ndarray
    cells: np.ndarray  # (members, rows, places)

    def features(self, member: int, rows: np.ndarray) -> np.ndarray:
        """Return a member's leading features of some rows."""
        if self._kept is not None:
            return self._kept[member].take(rows, axis=0)
        return self.encoder.encode(self.cells[member, rows])

    def as_seen_by(self, member: int, values: Values) -> Values:
        """Put one member's columns in place of the shared ones."""
        shared = cast(Widened, values)
        derived = shared.derived.copy()
        derived[:, self.places] = self.cells[member]
        return Widened(shared.own, derived)

    @cached_property
    def _kept(self) -> np.ndarray | None:
        n_members, n_rows, _ = self.cells.shape
        shape = n_members, n_rows, self.encoder.width
        if math.prod(shape) > MAX_KEPT_VALUES:
            return None
        kept = np.empty(shape, np.float32)
        for rows in row_slices(n_rows, 8 * self.encoder.width):
            kept[:, rows] = [self.encoder.encode(own[rows]) for own in self.cells]
        return kept
