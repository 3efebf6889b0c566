"""What is measured after an epoch, on the training batches and on held-out rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skimbal._mlp.losses import focal_loss, one_hot
from skimbal._mlp.namespace import NUMPY
from skimbal._mlp.network import Layers, forward, members
from skimbal._mlp.projection import make_projection, map_products
from skimbal._mlp.rows import Rows
from skimbal._mlp.sampling import sample
from skimbal._threshold.curve import threshold_curve

MAX_VALIDATION_ROWS = 100_000


class Outputs(NamedTuple):
    """Logits of shape (members, outputs, rows), with the rows' classes and weights."""

    logits: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


class Validation:
    """Rows to validate on: by all members, or each by those that `held` it out."""

    def __init__(
        self, data: Rows, held: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        groups = (
            data.groups if held is None else [g[held[g].any(1)] for g in data.groups]
        )
        rows, stands_for = sample(groups, MAX_VALIDATION_ROWS, rng)
        self._parts = [(slice(None), rows)]
        if held is not None:
            self._parts = [
                (slice(m, m + 1), rows[mine]) for m, mine in enumerate(held[rows].T)
            ]
        rows = np.concatenate([rows for _, rows in self._parts])
        self._data, self._codes = data, data.codes[rows]
        self._weights = data.weights[rows] * stands_for[self._codes]

    def outputs(self, layers: Layers) -> Outputs:
        """Run the networks on their validation rows."""
        data, logits = self._data, []
        for which, rows in self._parts:
            networks = members(layers, which)
            projection = make_projection(data.encoding, networks[0][0])
            run = partial(forward, NUMPY, networks)
            logits.append(map_products(run, projection, data.X, rows))
        return Outputs(np.concatenate(logits, axis=2), self._codes, self._weights)


def measure(
    outputs: Outputs, gamma: float, class_weight: np.ndarray, watched: list[int]
) -> dict[str, float]:
    """Return the mean loss, and the other figures averaged over `watched` classes."""
    logits, codes, weights = outputs
    losses = focal_loss(
        NUMPY, logits, one_hot(NUMPY, codes, logits.shape[1]), gamma, axis=1
    )
    loss = losses.mean(axis=0) @ (weights * class_weight[codes]) / weights.sum()
    scores = logits.mean(axis=0)
    if len(scores) == 1:
        predicted, scores = scores[0] > 0, np.concatenate([-scores, scores])
    else:
        predicted, scores = scores.argmax(axis=0), scores - NUMPY.logsumexp(scores, 0)
    figures = [
        _figures(codes == k, predicted == k, scores[k], weights) for k in watched
    ]
    precision, recall, average_precision = np.mean(figures, axis=0)
    return {
        "loss": loss,
        "precision": precision,
        "recall": recall,
        "average_precision": average_precision,
    }


def _figures(
    actual: np.ndarray, flagged: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[Any, Any, Any]:
    found, total = weights[actual & flagged].sum(), weights[actual].sum()
    if not total:
        return 0, 0, 0
    curve = threshold_curve(actual, scores, None if np.ptp(weights) == 0 else weights)
    gains = np.diff(curve["recall"], prepend=0)
    return (
        found / (weights[flagged].sum() or 1),
        found / total,
        gains @ curve["precision"],
    )
