"""The metrics of each epoch, on the training batches and on the validation rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from skimbal._mlp.losses import focal_loss, one_hot
from skimbal._utils.labels import default_positive
from skimbal._utils.metrics import average_precision
from skimbal._utils.namespace import NUMPY

# By name, as in `history_`: the value at one epoch, and those at every epoch so far.
Metrics: TypeAlias = dict[str, float]
History: TypeAlias = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Outputs:
    """Some members' logits for some labelled rows."""

    logits: np.ndarray  # (members, outputs, rows)
    codes: np.ndarray
    weights: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.logits for part in parts], axis=-1),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def metrics(
        self, gamma: float, class_weight: np.ndarray, class_totals: np.ndarray
    ) -> Metrics:
        """Return the loss, and the rare class's metrics or the mean over classes."""
        logits, codes, weights = self.logits, self.codes, self.weights
        targets = one_hot(NUMPY, codes, logits.shape[1])
        losses = focal_loss(NUMPY, logits, targets, gamma, axis=1).mean(axis=0)
        loss = losses @ (weights * class_weight[codes]) / weights.sum()

        scores = np.ascontiguousarray(logits.mean(axis=0))
        if len(class_totals) == 2:
            predicted, scores = scores[0] > 0, np.concatenate([-scores, scores])
            watched = [default_positive(class_totals[1] / class_totals.sum())]
        else:
            predicted = scores.argmax(axis=0)
            scores = scores - NUMPY.logsumexp(scores, 0)
            watched = np.flatnonzero(class_totals).tolist()
        by_class = [
            _class_metrics(codes == k, predicted == k, scores[k], weights)
            for k in watched
        ]
        names = "loss", "precision", "recall", "average_precision"
        return dict(zip(names, [loss, *np.mean(by_class, axis=0)], strict=True))


def n_epochs(history: History) -> int:
    return len(history.get("loss", ()))


def append_epoch(history: History, latest: Metrics) -> History:
    """Add an epoch. If only some epochs are validated, the others get NaN."""
    unmeasured = np.full(n_epochs(history), np.nan)
    return {
        name: np.append(history.get(name, unmeasured), latest.get(name, np.nan))
        for name in {**history, **latest}
    }


def _class_metrics(
    actual: np.ndarray, flagged: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return one class's precision, recall and average precision."""
    found, total = weights[actual & flagged].sum(), weights[actual].sum()
    if not total:
        return np.zeros(3)
    precision = found / weights[flagged].sum() if found else 0
    return np.array(
        [precision, found / total, average_precision(actual, scores, weights)]
    )
