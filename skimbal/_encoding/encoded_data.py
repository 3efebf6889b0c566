"""Training rows with their encoder, from which batches of features are drawn."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._encoding.base import AugmentedMatrix
from skimbal._encoding.encoder import Encoder, FeatureEncoder, IdentityEncoder
from skimbal._encoding.numeric import SparseScaler
from skimbal._encoding.target import TargetEncoder
from skimbal._encoding.training_data import TrainingData
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import row_slices

# Features are cached, not encoded again at each visit, if there are at most this many.
MAX_CACHED_VALUES = 2**25


@dataclass(frozen=True)
class EncodedData:
    """Labelled rows with their derived columns, encoded as they are asked for."""

    data: TrainingData
    encoder: Encoder
    matrix: AugmentedMatrix
    cache: np.ndarray | None = None  # the features of every row

    @classmethod
    def from_training_data(cls, data: TrainingData, encoder: Encoder) -> Self:
        """Cross-fit the rows' derived columns, and let the encoder learn from them."""
        matrix = encoder.cross_fit(data)
        return cls(data, encoder.partial_fit(data), matrix)

    @classmethod
    def from_new_data(cls, data: TrainingData, encoder: Encoder) -> Self:
        """Encode rows as at prediction, without learning from them."""
        return cls(data, encoder, encoder.augment(data.table))

    @property
    def labels(self) -> Labels:
        return self.data.labels

    @property
    def is_sparse(self) -> bool:
        """Whether `features` gives a sparse matrix."""
        return self.encoder.is_sparse(self.matrix.values)

    def cached(self) -> Self:
        """Encode all the rows now, if their features are dense and few."""
        n_rows = len(self.data)
        if self.is_sparse or n_rows * self.encoder.width > MAX_CACHED_VALUES:
            return self
        return replace(self, cache=self.features(np.arange(n_rows)))

    def features(self, rows: np.ndarray) -> Matrix:
        """Return the features of some rows, in single precision."""
        if self.cache is not None:
            return self.cache.take(rows, axis=0)
        # Encoding makes several arrays of a slice's size, which should stay in cache.
        slices = row_slices(len(rows), 8 * self.encoder.row_size(self.matrix))
        parts = (self.encoder.encode(self.matrix[rows[part]]) for part in slices)
        if self.is_sparse:
            return sparse.vstack(list(parts), format="csr")
        features = np.empty((len(rows), self.encoder.width), np.float32)
        for part, encoded in zip(slices, parts, strict=True):
            features[part] = encoded
        return features

    def member_encodings(self, is_held_out: np.ndarray) -> "MemberEncodings | None":
        """Redo any target encoding for each member, given a mask of (rows, members)."""
        encoder = self.encoder
        if isinstance(encoder, IdentityEncoder):
            return None
        # `fit_encoder` gives target encodings blocks of their own, and puts them first.
        n_columns, derived = self.matrix.values.shape[1], encoder.derived_columns
        encoded = [n_columns + j for j, d in enumerate(derived) if d.is_target_encoded]
        blocks = tuple(block for block in encoder.blocks if block.columns[0] in encoded)
        if not blocks:
            return None

        means = encoder.means[: sum(block.width for block in blocks)]
        leading = FeatureEncoder(blocks, means, SparseScaler(np.arange(0), np.empty(0)))
        (target,) = (e for e in encoder.extractors if isinstance(e, TargetEncoder))
        places = leading.dense_columns - n_columns
        outputs = places - derived.index(target.outputs[0])
        cells = [
            target.cross_fit_without(self.data, own)[:, outputs].astype(np.float32)
            for own in is_held_out.T
        ]
        return MemberEncodings(leading, places, np.stack(cells))


@dataclass(frozen=True)
class MemberEncodings:
    """Each member's own target encodings, without the rows that it validates on.

    A training row's encoding includes the labels of other folds. From the shared ones,
    a member could recover the label of a row that it holds out.
    """

    encoder: FeatureEncoder  # of the features made from them, which come first
    places: np.ndarray  # their positions among the derived columns
    cells: np.ndarray  # (members, rows, places)

    def features(self, member: int, rows: np.ndarray) -> np.ndarray:
        """Return a member's leading features of some rows."""
        if self._cache is not None:
            return self._cache[member].take(rows, axis=0)
        return self.encoder.encode(self.cells[member, rows])

    def matrix(self, member: int, shared: AugmentedMatrix) -> AugmentedMatrix:
        """Put one member's columns in place of the shared ones."""
        derived = shared.derived.copy()
        derived[:, self.places] = self.cells[member]
        return AugmentedMatrix(shared.values, derived)

    @cached_property
    def _cache(self) -> np.ndarray | None:
        n_members, n_rows, _ = self.cells.shape
        shape = n_members, n_rows, self.encoder.width
        if math.prod(shape) > MAX_CACHED_VALUES:
            return None
        cache = np.empty(shape, np.float32)
        for rows in row_slices(n_rows, 8 * self.encoder.width):
            cache[:, rows] = [self.encoder.encode(own[rows]) for own in self.cells]
        return cache
