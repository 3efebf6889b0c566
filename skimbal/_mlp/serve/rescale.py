"""DeepLIFT's rescale rule (Shrikumar et al. 2017, arXiv:1704.02685).

It is the chain rule, with each derivative replaced by the slope of the chord from a
baseline to the row. So the slopes times the inputs' changes add up to the output's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import exprel, log_softmax, softmax

from skimbal._mlp.losses import undo_focal
from skimbal._mlp.model import Model
from skimbal._utils.namespace import NUMPY

# The slope of a shorter chord would be mostly rounding.
MIN_CHORD = 1e-12
TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class Trace:
    """A forward pass, with what it computed on the way. Rows are the last axis."""

    product: np.ndarray  # that of the first kernel
    # Single precision will do for slopes, and halves the memory that they go through.
    active: tuple[np.ndarray, ...]  # each hidden layer's values, after its ReLU
    sizes: tuple[np.ndarray, ...]  # their sizes before it, which are never quite zero
    logits: np.ndarray  # (members, outputs, rows)
    posterior: np.ndarray  # the same, with the focal loss undone

    @classmethod
    def of(cls, model: Model, product: np.ndarray) -> Self:
        """Go on from the first kernel's product, of shape (units, rows)."""
        active, sizes = [], []

        def relu(inputs: np.ndarray) -> np.ndarray:
            single = inputs.astype(np.float32)
            sizes.append(np.abs(single) + TINY)
            active.append(NUMPY.relu(single))
            return NUMPY.relu(inputs)

        product = np.ascontiguousarray(product)
        logits = model.ensemble.logits_from_product(
            replace(NUMPY, relu=relu), product.copy()
        )
        posterior = undo_focal(NUMPY, logits, model.gamma, axis=1)
        return cls(product, tuple(active), tuple(sizes), logits, posterior)


@dataclass(frozen=True)
class Chord:
    """The slope of each step that is not linear, from one pass to another."""

    model: Model
    gates: tuple[np.ndarray, ...]  # those of each hidden layer's ReLU
    focal: np.ndarray  # those of undoing the focal loss, in the shape of the logits
    normaliser: np.ndarray | float  # those of what that step takes from every logit

    @classmethod
    def of(cls, model: Model, start: Trace, end: Trace) -> Self:
        # A ReLU's slope is the share of the chord that lies above zero.
        gates = tuple(map(np.add, start.active, end.active))
        for gate, before, after in zip(gates, start.sizes, end.sizes, strict=True):
            gate /= before + after
        rise, run = end.posterior - start.posterior, end.logits - start.logits
        normaliser: np.ndarray | float = 0.0
        if model.ensemble.n_outputs > 1 and model.gamma > 0:
            # Each output is then a function of its own class's log-probability.
            log_start, log_p = (log_softmax(t.logits, axis=1) for t in (start, end))
            run, normaliser = log_p - log_start, _logsumexp_slopes(log_p, log_start)
        focal = np.divide(rise, run, out=np.ones(run.shape), where=abs(run) > MIN_CHORD)
        return cls(model, gates, focal, normaliser)

    def slopes(self, output: int, weight: float) -> np.ndarray:
        """Return a multiple of one output's slopes in the product, as (units, rows)."""
        ensemble = self.model.ensemble
        weight *= self.model.calibration.scale / ensemble.n_members
        is_own = np.eye(ensemble.n_outputs)[:, [output]]
        found = weight * self.focal[:, [output]] * (is_own - self.normaliser)
        for layer, gate in zip(ensemble.layers[:0:-1], self.gates[::-1], strict=True):
            found = layer.kernel.transpose(0, 2, 1) @ found
            found *= gate
        return found.reshape(-1, found.shape[-1])


def slopes_of_halves(
    model: Model, start: Trace, end: Trace, first: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield each output's slopes in the product, as (halves, rows, units).

    The first half of the columns changes the product by `first`, and the second does
    the rest. Each half's slopes are the mean of those when it goes first and last, so
    the halves get their exact Shapley values. That removes most of the rule's error.
    """
    first = np.ascontiguousarray(first)
    with_first = Trace.of(model, start.product + first)
    with_second = Trace.of(model, end.product - first)
    chords = (
        Chord.of(model, start, with_first),
        Chord.of(model, with_second, end),
        Chord.of(model, start, with_second),
        Chord.of(model, with_first, end),
    )
    for output in range(model.ensemble.n_outputs):
        both = np.zeros((2, *first.shape))
        for half, chord in zip((0, 0, 1, 1), chords, strict=True):
            both[half] += chord.slopes(output, weight=0.5)
        yield both.transpose(0, 2, 1)


def _logsumexp_slopes(log_p: np.ndarray, log_start: np.ndarray) -> np.ndarray:
    """Return the logarithmic means of two sets of probabilities, scaled to sum to one.

    Each mean times the change in its log-probability is the change in the probability,
    and those changes sum to zero. So these weights of the logits' changes give exactly
    the change in their logsumexp.
    """
    shortfall = np.log(exprel(-np.abs(log_p - log_start)))
    return softmax(np.maximum(log_p, log_start) + shortfall, axis=1)
