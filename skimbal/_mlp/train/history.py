"""What is measured after each epoch, on the training batches and on validation rows."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Self

import numpy as np

from skimbal._mlp.losses import focal_loss, one_hot
from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import default_positive
from skimbal._utils.metrics import average_precision
from skimbal._utils.namespace import NUMPY


@dataclass(frozen=True)
class Outputs:
    """What some members made of some rows."""

    logits: np.ndarray  # (members, outputs, rows)
    codes: np.ndarray
    weights: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the rows of several outputs together."""
        return cls(
            np.concatenate([part.logits for part in parts], axis=-1),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )


@saved_as("Figures")
@dataclass(frozen=True)
class Figures:
    """The mean loss and the metrics of the rare class, each with a value an epoch."""

    loss: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    average_precision: np.ndarray

    @classmethod
    def unmeasured(cls, n_epochs: int) -> Self:
        return cls(*np.full((4, n_epochs), np.nan))

    def then(self, later: Self) -> Self:
        """Append the figures of later epochs."""
        return type(self)(*np.concatenate([astuple(self), astuple(later)], axis=1))


@saved_as("History")
@dataclass(frozen=True)
class History:
    """The figures of every epoch so far."""

    training: Figures
    validation: Figures | None = None

    def __len__(self) -> int:
        return len(self.training.loss)

    def then(self, training: Figures, validation: Figures | None) -> Self:
        """Append an epoch. If only some epochs are validated, the others get NaN."""
        if self.validation is None and validation is None:
            return type(self)(self.training.then(training))
        before = self.validation or Figures.unmeasured(len(self))
        validation = before.then(validation or Figures.unmeasured(1))
        return type(self)(self.training.then(training), validation)

    def to_dict(self) -> dict[str, np.ndarray]:
        """Return the form that users see."""
        validation = {} if self.validation is None else asdict(self.validation)
        return asdict(self.training) | {f"val_{k}": v for k, v in validation.items()}


def measure(
    outputs: Outputs, gamma: float, class_weight: np.ndarray, totals: np.ndarray
) -> Figures:
    """Return one epoch's figures: for the rare class of two, or the mean over more.

    `totals` is the weight of each class in the training rows.
    """
    logits, codes, weights = outputs.logits, outputs.codes, outputs.weights
    targets = one_hot(NUMPY, codes, logits.shape[1])
    losses = focal_loss(NUMPY, logits, targets, gamma, axis=1).mean(axis=0)
    loss = losses @ (weights * class_weight[codes]) / weights.sum()

    scores = logits.mean(axis=0)
    if len(totals) == 2:
        predicted, scores = scores[0] > 0, np.concatenate([-scores, scores])
        watched = [default_positive(totals[1] / totals.sum())]
    else:
        predicted, scores = scores.argmax(axis=0), scores - NUMPY.logsumexp(scores, 0)
        watched = np.flatnonzero(totals).tolist()
    by_class = [
        _metrics(codes == k, predicted == k, scores[k], weights) for k in watched
    ]
    return Figures(np.array([loss]), *np.mean(by_class, axis=0)[:, None])


def _metrics(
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
