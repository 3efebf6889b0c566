"""DeepLIFT's rescale rule (Shrikumar et al. 2017, arXiv:1704.02685).

It is the chain rule, with each derivative replaced by the slope of the chord from a
baseline to the row. So the slopes times the inputs' changes add up to the output's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import exprel, log_softmax, softmax

from skimbal._core.namespace import NUMPY
from skimbal._mlp.losses import undo_focal
from skimbal._mlp.model import Model

# The slope of a shorter chord would be mostly rounding.
MIN_CHORD = 1e-12
TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Trace:
    """A forward pass, with what it computed on the way."""

    hidden: tuple[np.ndarray, ...]  # (members, units, rows), before each layer's ReLU
    logits: np.ndarray  # (members, outputs, rows)

    @classmethod
    def of(cls, model: Model, product: np.ndarray) -> Self:
        """Go on from the first kernel's product, of shape (units, rows)."""
        hidden = []

        def relu(inputs: np.ndarray) -> np.ndarray:
            hidden.append(inputs)
            return np.maximum(inputs, 0)

        xp = replace(NUMPY, relu=relu)
        logits = model.ensemble.logits_from_product(xp, np.array(product, order="C"))
        return cls(tuple(hidden), logits)


def slopes(model: Model, rows: Trace, baseline: Trace) -> Iterator[np.ndarray]:
    """Yield each output's slopes in the first kernel's product, as (rows, units)."""
    ensemble = model.ensemble
    gates = list(map(_relu_slopes, rows.hidden, baseline.hidden))
    scale = model.calibration.scale / ensemble.n_members
    for found in _focal_slopes(rows.logits, baseline.logits, model.gamma):
        found = found * scale
        for layer, gate in zip(ensemble.layers[:0:-1], gates[::-1], strict=True):
            found = layer.kernel.transpose(0, 2, 1) @ found
            found *= gate
        yield found.reshape(-1, found.shape[-1]).T


def _relu_slopes(inputs: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the share of the way from `start` that lies above zero."""
    above, whole = np.maximum(inputs, 0), np.abs(inputs)
    above += np.maximum(start, 0)
    whole += np.abs(start) + TINY
    above /= whole
    return above


def _focal_slopes(
    logits: np.ndarray, start: np.ndarray, gamma: float
) -> Iterator[np.ndarray]:
    """Yield the slopes of each output of `undo_focal`, in the shape of `logits`."""
    n_outputs = logits.shape[1]
    rise = undo_focal(NUMPY, logits, gamma, 1) - undo_focal(NUMPY, start, gamma, 1)
    run, pull = logits - start, np.zeros(logits.shape)
    if n_outputs > 1 and gamma > 0:
        # Each output is then a function of its own class's log-probability.
        log_p, log_start = log_softmax(logits, axis=1), log_softmax(start, axis=1)
        run, pull = log_p - log_start, _logsumexp_slopes(log_p, log_start)
    own = np.divide(rise, run, out=np.ones(run.shape), where=np.abs(run) > MIN_CHORD)
    for k, is_own in enumerate(np.eye(n_outputs)):
        yield own[:, [k]] * (is_own[:, np.newaxis] - pull)


def _logsumexp_slopes(log_p: np.ndarray, log_start: np.ndarray) -> np.ndarray:
    """Return the logarithmic means of two sets of probabilities, scaled to sum to one.

    Each mean times the change in its log-probability is the change in the probability,
    and those changes sum to zero. So these weights of the logits' changes give exactly
    the change in their logsumexp.
    """
    shortfall = np.log(exprel(-np.abs(log_p - log_start)))
    return softmax(np.maximum(log_p, log_start) + shortfall, axis=1)
