"""The weights of very many sparse features, trained only where rows touch them.

A batch has few of those features, so a step of the optimiser over all of them would be
spent on zeros. Their product and their steps are sparse, and so are taken outside XLA.
"""

import numpy as np
from scipy import sparse

from skimbal._encoding.directions import feature_signs
from skimbal._encoding.encoder import Encoder, RawEncoder
from skimbal._mlp.train.state import OptimizerState

MIN_WIDE_FEATURES = 4096
# A feature's steps are this many learning rates long, times the length of its weights.
SPEED = 3000
LEAST_LENGTH, MOST_LENGTH = 0.015, 1.0
# With no running average, steps shrink as the root of their number, in these units.
SLOWING_STEPS = 100
# Rare features would memorise the rows before the dense ones had been learned.
SLOW_START_STEPS = 200


def n_wide_features(encoder: Encoder, state: OptimizerState | None) -> int:
    """Return how many features to train so: all the sparse ones, or none."""
    if isinstance(encoder, RawEncoder) or encoder.sparse.width < MIN_WIDE_FEATURES:
        return 0
    width, signs = encoder.sparse.width, feature_signs(encoder)
    are_bounded = signs is not None and signs[-width:].any()
    are_in_state = state is not None and state.width >= encoder.width
    return 0 if are_bounded or are_in_state else width


class WideKernel:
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
        share: float,
    ) -> None:
        """Take `share` of the step `number`, given the gradient in the product.

        A feature moves by the mean over its rows, so a rare one learns as a common one
        does. It moves the further the longer its weights already are, which lets the
        few that matter stand out, as gates do.
        """
        if not features.data.any():
            return
        n_rows = features.shape[0]
        used, places, counts = np.unique(
            features.indices, return_inverse=True, return_counts=True
        )
        row_length = np.linalg.norm(features.data) / n_rows**0.5
        entries = (features.data / (counts[places] * row_length)).astype(np.float32)
        means = sparse.csc_array(
            (entries, places, features.indptr), (len(used), n_rows)
        )

        by_member = gradient.reshape(self._n_members, -1)
        by_member = by_member / (np.linalg.norm(by_member, axis=1)[:, None] + 1e-20)
        weights = self.weights[used].reshape(len(used), self._n_members, -1)
        moves = (means @ by_member.reshape(gradient.shape).T).reshape(weights.shape)

        lengths = np.sqrt(np.einsum("fmu,fmu->fm", weights, weights))
        rate = share * self._rate * min(number / SLOW_START_STEPS, 1)
        rate *= SPEED / (1 + number / SLOWING_STEPS) ** 0.5
        moves *= rate * np.minimum(lengths + LEAST_LENGTH, MOST_LENGTH)[:, :, None]
        weights -= moves
        self.weights[used] = weights.reshape(len(used), -1)
