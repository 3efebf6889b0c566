"""Features that each member needs its own values of.

A training row's statistics include the labels of other folds. A member could recover a
held-out row's label from them, so its own are derived without the rows it holds out.
"""

from dataclasses import dataclass, replace

import numpy as np

from skimbal._core.namespace import NUMPY
from skimbal._features.derived.derivation import Derivation, Evidence
from skimbal._features.encoder import BlockEncoder
from skimbal._features.widened import Values, Widened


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

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Return the leading features of some rows, as (members, rows, features)."""
        features = np.empty(
            (len(self.cells), len(rows), self.encoder.width), np.float32
        )
        for own, cells in zip(features, self.cells, strict=True):
            own[:] = self.encoder.block_features(NUMPY, cells[rows].astype(np.float64))
        return features

    def as_seen_by(self, member: int, values: Values) -> Values:
        """Put one member's columns in place of the shared ones."""
        if not isinstance(values, Widened):
            return values
        derived = values.derived.copy()
        derived[:, self.places] = self.cells[member]
        return replace(values, derived=derived)
