"""DeepLIFT's rescale rule (Shrikumar et al. 2017, arXiv:1704.02685).

It is the chain rule, with each derivative replaced by a *multiplier*: the change in a
step's output over that in its input, between a reference and the row. So the
multipliers times the inputs' differences add up to the output's difference.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import exprel, log_softmax, softmax

from skimbal._mlp.losses import undo_focal
from skimbal._mlp.model import Model
from skimbal._utils.namespace import NUMPY

# A multiplier over a smaller difference would be mostly rounding.
MIN_DIFFERENCE = 1e-12
TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class ForwardPass:
    """What a model computes on its way to the logits. Rows are the last axis."""

    product: np.ndarray  # that of the first kernel
    # Single precision will do for multipliers, and halves the memory that they take.
    activations: tuple[np.ndarray, ...]  # of each hidden layer, after its ReLU
    magnitudes: tuple[np.ndarray, ...]  # their sizes before it, never quite zero
    logits: np.ndarray  # (members, outputs, rows)
    log_odds: np.ndarray  # the same, with the focal loss undone

    @classmethod
    def from_product(cls, model: Model, product: np.ndarray) -> Self:
        """Go on from the first kernel's product, of shape (units, rows)."""
        activations, magnitudes = [], []

        def recording_relu(inputs: np.ndarray) -> np.ndarray:
            single = inputs.astype(np.float32)
            magnitudes.append(np.abs(single) + TINY)
            activations.append(NUMPY.relu(single))
            return NUMPY.relu(inputs)

        xp = replace(NUMPY, relu=recording_relu)
        logits = model.ensemble.logits_from_product(xp, product.copy())
        log_odds = undo_focal(NUMPY, logits, model.gamma, axis=1)
        return cls(product, tuple(activations), tuple(magnitudes), logits, log_odds)


def two_group_multipliers(
    model: Model, reference: ForwardPass, by_group: np.ndarray, outputs: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield multipliers of the first product, as (groups, rows, units).

    There is one array for each line of `outputs`, which names an output for each row,
    or one for all.

    `by_group`, of that shape too, is what two groups of columns add to the reference's
    product. A group's multipliers are the mean of those when it is added first and when
    it is added last, so the two groups get their exact Shapley values.
    """
    first, second = np.ascontiguousarray(by_group.transpose(0, 2, 1))
    with_first = ForwardPass.from_product(model, reference.product + first)
    with_second = ForwardPass.from_product(model, reference.product + second)
    with_both = ForwardPass.from_product(model, with_first.product + second)
    steps = (
        _Multipliers.between(model, reference, with_first),
        _Multipliers.between(model, with_second, with_both),
        _Multipliers.between(model, reference, with_second),
        _Multipliers.between(model, with_first, with_both),
    )
    for output in outputs:
        multipliers = np.zeros((2, *first.shape))
        for group, step in zip((0, 0, 1, 1), steps, strict=True):
            multipliers[group] += step.backpropagate(output, weight=0.5)
        yield multipliers.transpose(0, 2, 1)


@dataclass(frozen=True)
class _Multipliers:
    """Those of each step that is not linear, from one forward pass to another."""

    model: Model
    relu: tuple[np.ndarray, ...]  # for each hidden layer
    focal: np.ndarray  # of undoing the focal loss, in the shape of the logits
    logsumexp: np.ndarray | float  # of what that step takes from every logit

    @classmethod
    def between(cls, model: Model, start: ForwardPass, end: ForwardPass) -> Self:
        # A ReLU's multiplier is the share of its input's path that lies above zero.
        relu = tuple(map(np.add, start.activations, end.activations))
        for own, before, after in zip(
            relu, start.magnitudes, end.magnitudes, strict=True
        ):
            own /= before + after

        rise, run = end.log_odds - start.log_odds, end.logits - start.logits
        logsumexp: np.ndarray | float = 0.0
        if model.ensemble.n_outputs > 1 and model.gamma > 0:
            # Each output is then a function of its own class's log-probability.
            log_start, log_end = (log_softmax(p.logits, axis=1) for p in (start, end))
            run = log_end - log_start
            logsumexp = _logsumexp_multipliers(log_start, log_end)
        moves = abs(run) > MIN_DIFFERENCE
        focal = np.divide(rise, run, out=np.ones(run.shape), where=moves)
        return cls(model, relu, focal, logsumexp)

    def backpropagate(self, output: np.ndarray, weight: float) -> np.ndarray:
        """Return `weight` times each row's output's multipliers, as (units, rows)."""
        ensemble = self.model.ensemble
        weight *= self.model.calibration.scale / ensemble.n_members
        is_own = np.arange(ensemble.n_outputs)[:, None] == output
        focal = np.take_along_axis(self.focal, output[None, None], axis=1)
        found = weight * focal * (is_own - self.logsumexp)
        for kernel, relu in zip(ensemble.kernels[:0:-1], self.relu[::-1], strict=True):
            found = kernel.transpose(0, 2, 1) @ found
            found *= relu
        return found.reshape(-1, found.shape[-1])


def _logsumexp_multipliers(log_start: np.ndarray, log_end: np.ndarray) -> np.ndarray:
    """Return the logarithmic means of two sets of probabilities, scaled to sum to one.

    Each mean times the change in its log-probability is the change in the probability,
    and those changes sum to zero. So these weights of the logits' changes give exactly
    the change in their logsumexp.
    """
    shortfall = np.log(exprel(-np.abs(log_end - log_start)))
    return softmax(np.maximum(log_end, log_start) + shortfall, axis=1)
