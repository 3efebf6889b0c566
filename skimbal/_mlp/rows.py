"""Labelled rows, encoded as they are asked for."""

from typing import Any

import numpy as np
from scipy import sparse

from skimbal._mlp.encoding import Encoding, dense_width, encode
from skimbal._mlp.sampling import rows_by_class
from skimbal._threads import row_blocks

# Features are kept, not encoded again at each visit, if there are at most this many.
MAX_KEPT_VALUES = 2**25


class Rows:
    """A matrix with its class codes and sample weights."""

    def __init__(self, X: Any, codes: np.ndarray, weights: Any, n_classes: int) -> None:
        self.X, self.codes = X, codes
        self.weights = np.broadcast_to(1.0, len(codes)) if weights is None else weights
        self.groups = rows_by_class(codes, self.weights, n_classes)
        self.totals = np.bincount(codes, weights, n_classes).astype(np.float64)
        self._kept: np.ndarray | None = None

    def use(self, encoding: Encoding | None) -> None:
        """Set the encoding of the features."""
        self.encoding = encoding
        first = encode(encoding, self.X[:1])
        self.n_features, self._sparse = first.shape[1], sparse.issparse(first)

    def keep_features(self) -> None:
        """Encode all the rows now, if they are few, for the sake of repeated visits."""
        if not self._sparse and len(self.codes) * self.n_features <= MAX_KEPT_VALUES:
            self._kept = self.features(np.arange(len(self.codes)))

    def features(self, rows: np.ndarray) -> Any:
        """Return the features of some rows."""
        if self._kept is not None:
            return self._kept.take(rows, axis=0)
        # Encoding makes several arrays of this width, which should all stay in cache.
        blocks = row_blocks(len(rows), 8 * dense_width(self.encoding, self.X))
        parts = (encode(self.encoding, self.X[rows[block]]) for block in blocks)
        if self._sparse:
            return sparse.vstack(list(parts), format="csr")
        features = np.empty((len(rows), self.n_features), np.float32)
        for block, part in zip(blocks, parts, strict=True):
            features[block] = part
        return features
