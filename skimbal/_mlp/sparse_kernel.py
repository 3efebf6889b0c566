"""The weights of very many sparse features, trained only where rows touch them.

A batch has few of those features, so a step of the optimiser over all of them would be
spent on zeros. Their product and their steps are sparse, and so are taken outside XLA.
"""

import numpy as np
from scipy import sparse

from skimbal._encoding.encoder import Encoder, IdentityEncoder

MIN_SPARSE_FEATURES = 4096
# A feature's steps are this many learning rates long, times the norm of its weights.
RATE_FACTOR = 3000
MIN_NORM, MAX_NORM = 0.015, 1.0
# With no running average, steps shrink as the root of their number, in these units.
DECAY_STEPS = 100
# Rare features would memorise the rows before the dense ones had been learned.
WARM_UP_STEPS = 200


def n_sparse_features(encoder: Encoder, signs: np.ndarray | None) -> int:
    """Return how many features to train so: all the sparse ones, or none.

    These steps know no bounds, so none of those features may have a monotonic sign.
    """
    width = 0 if isinstance(encoder, IdentityEncoder) else encoder.sparse.width
    if width < MIN_SPARSE_FEATURES or (signs is not None and signs[-width:].any()):
        return 0
    return width


class SparseKernel:
    """Holds `weights`, of shape (features, units), and changes them in place."""

    def __init__(self, kernel: np.ndarray, n_members: int, rate: float) -> None:
        self.weights = kernel.T.astype(np.float32, order="C")
        self._n_members, self._rate = n_members, rate

    def product(self, features: sparse.csr_array) -> np.ndarray:
        """Map features of shape (rows, features) to a product of (units, rows)."""
        return (features @ self.weights).T

    def step(
        self,
        features: sparse.csr_array,
        gradient: np.ndarray,
        number: float,
        size: float,
    ) -> None:
        """Take the share `size` of step `number`, given the gradient in the product.

        A feature moves by the mean over its rows, so a rare one learns as a common one
        does. It moves the further the larger its weights already are, which lets the
        few that matter stand out, as feature scales do.
        """
        if not features.data.any():
            return
        n_rows = features.shape[0]
        used, places, counts = np.unique(
            features.indices, return_inverse=True, return_counts=True
        )
        row_norm = np.linalg.norm(features.data) / n_rows**0.5
        entries = (features.data / (counts[places] * row_norm)).astype(np.float32)
        means = sparse.csc_array(
            (entries, places, features.indptr), (len(used), n_rows)
        )

        by_member = gradient.reshape(self._n_members, -1)
        by_member = by_member / (np.linalg.norm(by_member, axis=1)[:, None] + 1e-20)
        weights = self.weights[used].reshape(len(used), self._n_members, -1)
        moves = (means @ by_member.reshape(gradient.shape).T).reshape(weights.shape)

        norms = np.sqrt(np.einsum("fmu,fmu->fm", weights, weights))
        rate = size * self._rate * min(number / WARM_UP_STEPS, 1)
        rate *= RATE_FACTOR / (1 + number / DECAY_STEPS) ** 0.5
        moves *= rate * np.minimum(norms + MIN_NORM, MAX_NORM)[:, :, None]
        weights -= moves
        self.weights[used] = weights.reshape(len(used), -1)
