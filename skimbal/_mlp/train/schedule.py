"""Which rows each epoch trains on, and in what order.

Nothing here depends on the loss, so models that differ only in it see the same batches.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skimbal._utils.labels import balanced_sample

AUTO_EPOCHS = 8
MIN_STEPS = 240
# Tiny data would be memorised before the first epoch ends, so it gets fewer steps.
MAX_PASSES, MIN_TINY_STEPS = 100, 48
# The share of the common class's draws that go by likeness to the other classes.
FOCUS = 2 / 3
# Rows of the common class are ranked, and so can be drawn, up to this many a draw.
MAX_RANKED_PER_DRAW = 16

# Gives, for some rows of the common class, how much each looks like another class.
Likeness = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Epoch:
    """Rows in the order of training, with the factors that undo their sampling."""

    rows: np.ndarray
    factors: np.ndarray


@dataclass(frozen=True)
class Schedule:
    """Epochs of equal length, each drawn when it is reached."""

    epochs: Iterator[Epoch]
    n_epochs: int
    rows_per_epoch: int

    @property
    def n_rows(self) -> int:
        return self.n_epochs * self.rows_per_epoch


@dataclass(frozen=True)
class _Stratum:
    """Rows that are drawn equally often."""

    rows: np.ndarray
    n_distinct: int
    share_of_data: float
    share_of_draws: float


def passes(
    class_rows: Sequence[np.ndarray], n_epochs: int, rng: np.random.Generator
) -> Schedule:
    """Visit every row once an epoch."""
    rows = np.concatenate(class_rows)
    factors = np.broadcast_to(1.0, len(rows))
    epochs = (Epoch(rng.permutation(rows), factors) for _ in range(n_epochs))
    return Schedule(epochs, n_epochs, len(rows))


def budget(
    class_rows: Sequence[np.ndarray],
    n_distinct: np.ndarray,
    batch_size: int,
    likeness: Likeness | None,
    rng: np.random.Generator,
) -> Schedule:
    """Draw epochs in which no class has under about half of an even share.

    Most rows of a common class say little that the others do not. Those that do matter
    look like a rare class, and are drawn more often. Copies say nothing new, so the
    draws follow each class's `n_distinct` rows.
    """
    *rare, common = strata = _class_strata(class_rows, n_distinct)
    n_draws = _n_draws(strata, batch_size)
    rows_per_epoch = round(n_draws / batch_size / AUTO_EPOCHS) * batch_size
    if likeness is not None and rare[0].n_distinct / n_distinct.sum() < 0.5 / len(
        strata
    ):
        size = int(MAX_RANKED_PER_DRAW * n_draws)
        candidates = balanced_sample([common.rows], size, rng).rows
        ranked = candidates[np.argsort(-likeness(candidates), stable=True)]
        first_tier = int(np.median([stratum.n_distinct for stratum in rare]))
        strata = rare + _tiers(common, ranked, first_tier)
    return Schedule(_draw(strata, rows_per_epoch, rng), AUTO_EPOCHS, rows_per_epoch)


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

    That follows the effective size of the data: the draws that it takes to see every
    row of the classes other than the commonest.
    """
    n_rows = sum(stratum.n_distinct for stratum in strata)
    effective = min(max(s.n_distinct / s.share_of_draws for s in strata[:-1]), n_rows)
    wanted = max(MIN_STEPS * batch_size, 1536 * effective**0.5, effective)
    return min(wanted, max(MAX_PASSES * n_rows, MIN_TINY_STEPS * batch_size))


def _tiers(common: _Stratum, ranked: np.ndarray, first_size: int) -> list[_Stratum]:
    """Cut a class's ranked rows into tiers that double from about `first_size` rows.

    The tiers share `FOCUS` of the draws equally, and the rest by size, so that a
    useless ranking costs little.
    """
    doublings = np.log2(len(ranked) / first_size + 1)
    exponents = np.linspace(0, doublings, round(doublings) + 1)
    bounds = np.rint(first_size * (2**exponents - 1)).astype(int)
    tiers = np.split(ranked, bounds[1:-1])
    sizes = np.diff(bounds) / len(ranked)
    attention = FOCUS / len(tiers) + (1 - FOCUS) * sizes
    of_data, of_draws = common.share_of_data * sizes, common.share_of_draws * attention
    return list(map(_Stratum, tiers, np.diff(bounds), of_data, of_draws))


def _draw(
    strata: list[_Stratum], n_rows: int, rng: np.random.Generator
) -> Iterator[Epoch]:
    """Yield epochs of `n_rows`, with factors that restore the strata's true shares."""
    ends = np.cumsum([stratum.share_of_draws for stratum in strata]) * n_rows
    counts = np.diff(np.rint(ends).astype(int), prepend=0)
    of_data = np.array([stratum.share_of_data for stratum in strata])
    factors = np.repeat(of_data * n_rows / np.maximum(counts, 1), counts)
    streams = [
        _cycle(stratum.rows, count, rng)
        for stratum, count in zip(strata, counts, strict=True)
        if count
    ]
    for _ in range(AUTO_EPOCHS):
        rows = np.concatenate([next(stream) for stream in streams])
        order = rng.permutation(n_rows)
        yield Epoch(rows[order], factors[order])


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
