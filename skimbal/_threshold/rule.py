"""The rules that turn a model's scores into classes."""

from dataclasses import dataclass

import numpy as np

from skimbal._persistence.codec import saved_as


@saved_as("Threshold")
@dataclass(frozen=True)
class Threshold:
    """Flags a row as the class `positive` when its score is at least `value`."""

    value: float
    positive: int

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Return a decision function, which is above zero for the second class."""
        if self.positive == 0:
            return self.value - scores
        margins = scores - self.value
        margins[margins == 0] = np.finfo(margins.dtype).tiny
        return margins

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's class code."""
        return (self.margins(scores) > 0).astype(np.intp)


@saved_as("Offsets")
@dataclass(frozen=True)
class Offsets:
    """Predicts the class whose score, less its offset in `value`, is the highest."""

    value: np.ndarray

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Return a decision function, with a column for each class."""
        return scores - self.value

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's class code."""
        return self.margins(scores).argmax(axis=1)


Rule = Threshold | Offsets
