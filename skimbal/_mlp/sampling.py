"""Which rows each epoch trains on: all of them, or an importance sample.

Most rows of the majority class say little that the others do not. So by default an
epoch oversamples the minority classes and the hard negatives, which are majority rows
that look like them, and reweights the rows so that the loss stays unbiased.

Nothing here depends on the loss, so models that differ only in it see the same batches.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.linear_model import Ridge

from skimbal._encoding.encoded_data import EncodedData
from skimbal._encoding.product import FastProduct
from skimbal._mlp.config import Config
from skimbal._utils.labels import balanced_sample

AUTO_EPOCHS = 8
MIN_STEPS = 240
# Tiny data would be memorised before the first epoch ends, so it gets fewer steps.
MAX_PASSES, MIN_TINY_STEPS = 100, 48
# The share of the majority class's draws that go by how hard its rows are.
HARD_SHARE = 2 / 3
# Its rows are ranked, and so can be drawn, up to this many for each draw.
MAX_RANKED_PER_DRAW = 16
MAX_MINING_ROWS = 4096


@dataclass(frozen=True)
class Epoch:
    """Rows in the order of training, with the weights that undo their sampling."""

    rows: np.ndarray
    importance_weights: np.ndarray


@dataclass(frozen=True)
class Schedule:
    """Epochs of equal length, each drawn when it is reached."""

    epochs: Iterator[Epoch]
    n_epochs: int
    rows_per_epoch: int

    @property
    def n_rows(self) -> int:
        return self.n_epochs * self.rows_per_epoch


def plan_epochs(
    config: Config, encoded: EncodedData, rng: np.random.Generator
) -> Schedule:
    """Return the epochs that `max_epochs` asks for."""
    data = encoded.data
    if config.max_epochs is not None:
        return shuffled_epochs(data.labels.class_rows, config.max_epochs, rng)
    n_distinct = data.duplicates.per_class(data.real_labels)
    hardness = None if config.raw else partial(_hardness, encoded, rng)
    return sampled_epochs(
        data.labels.class_rows, n_distinct, config.batch_size, hardness, rng
    )


def shuffled_epochs(
    class_rows: Sequence[np.ndarray], n_epochs: int, rng: np.random.Generator
) -> Schedule:
    """Visit every row once an epoch."""
    rows = np.concatenate(class_rows)
    ones = np.broadcast_to(1.0, len(rows))
    epochs = (Epoch(rng.permutation(rows), ones) for _ in range(n_epochs))
    return Schedule(epochs, n_epochs, len(rows))


def sampled_epochs(
    class_rows: Sequence[np.ndarray],
    n_distinct: np.ndarray,
    batch_size: int,
    hardness: Callable[[np.ndarray], np.ndarray] | None,
    rng: np.random.Generator,
) -> Schedule:
    """Draw epochs in which no class has under about half of an even share.

    Duplicates say nothing new, so the draws follow each class's `n_distinct` rows.
    `hardness` scores rows of the majority class, to mine its hard negatives.
    """
    *minorities, majority = strata = _class_strata(class_rows, n_distinct)
    n_draws = _n_draws(strata, batch_size)
    rows_per_epoch = round(n_draws / batch_size / AUTO_EPOCHS) * batch_size

    is_imbalanced = minorities[0].n_distinct / n_distinct.sum() < 0.5 / len(strata)
    if hardness is not None and is_imbalanced:
        size = int(MAX_RANKED_PER_DRAW * n_draws)
        candidates = balanced_sample([majority.rows], size, rng).rows
        hardest_first = candidates[np.argsort(-hardness(candidates), stable=True)]
        first_size = int(np.median([stratum.n_distinct for stratum in minorities]))
        strata = minorities + _strata_by_hardness(majority, hardest_first, first_size)
    return Schedule(_draw(strata, rows_per_epoch, rng), AUTO_EPOCHS, rows_per_epoch)


@dataclass(frozen=True)
class _Stratum:
    """Rows that are drawn equally often."""

    rows: np.ndarray
    n_distinct: int
    share_of_data: float
    share_of_draws: float


def _class_strata(
    class_rows: Sequence[np.ndarray], n_distinct: np.ndarray
) -> list[_Stratum]:
    """Return the classes that have rows, from the rarest to the commonest."""
    codes = [code for code in np.argsort(n_distinct, stable=True) if n_distinct[code]]
    class_rows, n_distinct = [class_rows[code] for code in codes], n_distinct[codes]
    counts = np.array([len(rows) for rows in class_rows])
    of_data = counts / counts.sum()
    of_draws = np.maximum(n_distinct / n_distinct.sum(), 0.5 / len(counts))
    # The commonest class makes room for the others, with up to half of its share.
    of_draws[-1] = max(1 - of_draws[:-1].sum(), of_draws[-1] / 2)
    return list(
        map(_Stratum, class_rows, n_distinct, of_data, of_draws / of_draws.sum())
    )


def _n_draws(strata: list[_Stratum], batch_size: int) -> float:
    """Return how many rows to train on in all.

    That grows as the root of the data's effective size, which is the number of draws
    that it takes to see every row of the minority classes.
    """
    n_rows = sum(stratum.n_distinct for stratum in strata)
    effective = min(max(s.n_distinct / s.share_of_draws for s in strata[:-1]), n_rows)
    wanted = max(MIN_STEPS * batch_size, 1536 * effective**0.5, effective)
    return min(wanted, max(MAX_PASSES * n_rows, MIN_TINY_STEPS * batch_size))


def _hardness(
    encoded: EncodedData, rng: np.random.Generator, majority: np.ndarray
) -> np.ndarray:
    """Score the `majority` rows by a quick linear model of the other classes."""
    labels = encoded.labels
    rows = balanced_sample(labels.class_rows, MAX_MINING_ROWS, rng).rows
    codes = labels.codes[rows]
    is_minority = codes != labels.codes[majority[0]]
    weights = 1 / np.bincount(codes)[codes]
    weights[is_minority] /= weights[is_minority].sum()
    ridge = Ridge(alpha=0.5, solver="lsqr", tol=1e-3, max_iter=20, copy_X=False)
    ridge.fit(encoded.features(rows), is_minority, weights)

    product = FastProduct.from_kernel(encoded.encoder, ridge.coef_[None])
    scores = product.map(np.ravel, encoded.matrix, majority)
    # Rounding hides the order of the sums, which varies with the form of X.
    return scores.astype(np.float32)


def _strata_by_hardness(
    majority: _Stratum, hardest_first: np.ndarray, first_size: int
) -> list[_Stratum]:
    """Cut a class's ranked rows into strata that double from about `first_size` rows.

    They share `HARD_SHARE` of the draws equally, and the rest by size, so that a
    useless ranking costs little.
    """
    doublings = np.log2(len(hardest_first) / first_size + 1)
    exponents = np.linspace(0, doublings, round(doublings) + 1)
    bounds = np.rint(first_size * (2**exponents - 1)).astype(int)
    rows, sizes = np.split(hardest_first, bounds[1:-1]), np.diff(bounds)
    shares = sizes / len(hardest_first)
    of_data = majority.share_of_data * shares
    of_draws = majority.share_of_draws * (
        HARD_SHARE / len(rows) + (1 - HARD_SHARE) * shares
    )
    return list(map(_Stratum, rows, sizes, of_data, of_draws))


def _draw(
    strata: list[_Stratum], n_rows: int, rng: np.random.Generator
) -> Iterator[Epoch]:
    """Yield epochs of `n_rows`, with weights that restore the strata's true shares."""
    ends = np.cumsum([stratum.share_of_draws for stratum in strata]) * n_rows
    counts = np.diff(np.rint(ends).astype(int), prepend=0)
    of_data = np.array([stratum.share_of_data for stratum in strata])
    weights = np.repeat(of_data * n_rows / np.maximum(counts, 1), counts)

    streams = [
        _cycle(stratum.rows, count, rng)
        for stratum, count in zip(strata, counts, strict=True)
        if count
    ]
    for _ in range(AUTO_EPOCHS):
        rows = np.concatenate([next(stream) for stream in streams])
        order = rng.permutation(n_rows)
        yield Epoch(rows[order], weights[order])


def _cycle(
    rows: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield `size` rows at a time, using all of them before any comes again."""
    pending = rows[:0]
    while True:
        n_passes = math.ceil((size - len(pending)) / len(rows))
        if n_passes > 0:
            fresh = rng.permuted(np.tile(rows, (n_passes, 1)), axis=1)
            pending = np.concatenate([pending, fresh.ravel()])
        yield pending[:size]
        pending = pending[size:]
