"""Labelled rows, encoded as they are asked for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Schema
from skimbal._encoding.encoder import Encoder
from skimbal._encoding.members import MAX_KEPT_VALUES, LabelFeatures
from skimbal._encoding.widened import Values
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import row_slices


@dataclass(frozen=True)
class Examples:
    """Labelled rows, with the encoder of their features and what it reads."""

    schema: Schema
    labels: Labels
    encoder: Encoder
    values: Values
    label_features: LabelFeatures | None = None
    kept: np.ndarray | None = None  # the features of every row

    def for_many_visits(self) -> Self:
        """Encode all the rows now, if their features are dense and few."""
        n_rows = len(self.labels)
        if self.is_sparse or n_rows * self.encoder.width > MAX_KEPT_VALUES:
            return self
        return replace(self, kept=self.features(np.arange(n_rows)))

    def features(self, rows: np.ndarray) -> Matrix:
        """Return the features of some rows, in single precision."""
        if self.kept is not None:
            return self.kept.take(rows, axis=0)
        values = self.values
        # Encoding makes several arrays of a slice's size, which should stay in cache.
        slices = row_slices(len(rows), 8 * self.encoder.row_size(values))
        parts = (self.encoder.encode(values[rows[part]]) for part in slices)
        if self.is_sparse:
            return sparse.vstack(list(parts), format="csr")
        features = np.empty((len(rows), self.encoder.width), np.float32)
        for part, encoded in zip(slices, parts, strict=True):
            features[part] = encoded
        return features

    @property
    def is_sparse(self) -> bool:
        """Whether `features` gives a sparse matrix."""
        return self.encoder.is_sparse(self.values)
