"""Which rows each member trains on, and in what order.

Nothing here depends on the loss, so models that differ only in it see the same batches.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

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


class Schedule(NamedTuple):
    """Each epoch's rows, with the weights that undo their sampling."""

    epochs: Iterator[tuple[np.ndarray, np.ndarray]]
    n_epochs: int
    rows_per_epoch: int


def rows_by_class(
    codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> list[np.ndarray]:
    """Return the rows of each class, without those of weight zero."""
    counted = weights > 0
    return [np.flatnonzero((codes == k) & counted) for k in range(n_classes)]


def sample(
    groups: list[np.ndarray], size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw at most `size` rows, as evenly from the classes as they allow.

    Also returns how many of its class's rows each drawn row stands for.
    """
    counts = np.array([len(rows) for rows in groups])
    limit = size if counts.sum() <= size else max(size // len(groups), 1)
    drawn = [
        rng.choice(g, limit, replace=False) if len(g) > limit else g for g in groups
    ]
    return np.sort(np.concatenate(drawn)), np.maximum(counts / limit, 1)


def passes(
    groups: list[np.ndarray], n_epochs: int, rng: np.random.Generator
) -> Schedule:
    """Visit every row once an epoch."""
    rows = np.concatenate(groups)
    weights = np.broadcast_to(1.0, len(rows))
    epochs = ((rng.permutation(rows), weights) for _ in range(n_epochs))
    return Schedule(epochs, n_epochs, len(rows))


def budget(
    groups: list[np.ndarray],
    batch_size: int,
    likeness: Likeness | None,
    rng: np.random.Generator,
) -> Schedule:
    """Draw epochs in which no class has under about half of an even share.

    Most rows of a common class say little that the others do not, so the budget follows
    the effective size of the data: the rows that one pass over each rare class takes.
    The common rows that do matter look like a rare class, and are drawn more often.
    """
    groups = sorted(filter(len, groups), key=len)
    counts = np.array([len(rows) for rows in groups])
    observed = counts / counts.sum()
    shares = np.maximum(observed, 0.5 / len(counts))
    shares[-1] = max(1 - shares[:-1].sum(), shares[-1] / 2)
    shares /= shares.sum()

    effective = min((counts / shares)[:-1].max(), counts.sum())
    total = max(MIN_STEPS * batch_size, 1536 * effective**0.5, effective)
    total = min(total, max(MAX_PASSES * counts.sum(), MIN_TINY_STEPS * batch_size))
    n_rows = round(total / batch_size / AUTO_EPOCHS) * batch_size
    if likeness is not None and observed[0] < 0.5 / len(counts):
        ranked, _ = sample(groups[-1:], int(MAX_RANKED_PER_DRAW * total), rng)
        ranked = ranked[np.argsort(-likeness(ranked), stable=True)]
        tiers, sizes, attention = _tiers(ranked, int(np.median(counts[:-1])))
        groups = groups[:-1] + tiers
        observed = np.r_[observed[:-1], observed[-1] * sizes]
        shares = np.r_[shares[:-1], shares[-1] * attention]
    return Schedule(_draw(groups, shares, observed, n_rows, rng), AUTO_EPOCHS, n_rows)


def _tiers(
    ranked: np.ndarray, size: int
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Cut rows into tiers that double from about `size` rows.

    Also returns each tier's share of the rows and of the draws. The tiers share `FOCUS`
    of the draws equally, and the rest by size, so that a useless ranking costs little.
    """
    doublings = np.log2(len(ranked) / size + 1)
    steps = np.linspace(0, doublings, round(doublings) + 1)
    bounds = np.rint(size * (2**steps - 1)).astype(int)
    sizes = np.diff(bounds) / len(ranked)
    attention = FOCUS / len(sizes) + (1 - FOCUS) * sizes
    return np.split(ranked, bounds[1:-1]), sizes, attention


def _draw(
    groups: list[np.ndarray],
    shares: np.ndarray,
    observed: np.ndarray,
    n_rows: int,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield epochs with `shares` of the groups, weighted back to `observed` shares."""
    draws = np.diff(np.rint(np.cumsum(shares) * n_rows).astype(int), prepend=0)
    weights = np.repeat(observed * n_rows / np.maximum(draws, 1), draws)
    streams = [_cycle(g, n, rng) for g, n in zip(groups, draws, strict=True) if n]
    for _ in range(AUTO_EPOCHS):
        rows, order = np.concatenate([*map(next, streams)]), rng.permutation(n_rows)
        yield rows[order], weights[order]


def _cycle(
    rows: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield `size` rows at a time, using all of them before any comes again."""
    pending = rows[:0]
    while True:
        n_passes = -((len(pending) - size) // len(rows))
        if n_passes > 0:
            fresh = rng.permuted(np.tile(rows, (n_passes, 1)), axis=1)
            pending = np.concatenate([pending, fresh.ravel()])
        yield pending[:size]
        pending = pending[size:]


def can_split(groups: list[np.ndarray], fraction: float) -> np.ndarray:
    """Return whether each class has a row to spare for validation and one to keep."""
    return np.array([len(g) * min(fraction, 1 - fraction) > 0.999 for g in groups])


def hold_out(
    groups: list[np.ndarray],
    n_rows: int,
    n_members: int,
    fraction: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return which rows each member validates on, of shape (rows, members).

    Each takes another stretch of every shuffled class. A class too small to split stays
    whole in training.
    """
    held = np.zeros((n_rows, n_members), bool)
    for rows, splits in zip(groups, can_split(groups, fraction), strict=True):
        if splits:
            rows, size = rng.permutation(rows), round(len(rows) * fraction)
            for member in range(n_members):
                start = member * len(rows) // n_members
                held[np.roll(rows, -start)[:size], member] = True
    return held
