"""Choosing the columns, and the pairs of columns, whose levels get statistics."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from skimbal._encoding.derived.derivation import Evidence, quantile_bins
from skimbal._encoding.derived.levels import LevelStatistics, earlier_sums
from skimbal._encoding.derived.pairs import choose_pairs
from skimbal._encoding.derived.significance import Dispersion, Levels, Residuals

# The evidence, in standard errors, that it takes to be chosen.
MIN_ID_Z, MIN_CLOCK_Z = 4, 5
MIN_ID_VALUES = 7
# A trend fitted to true ids takes some of their evidence, but leaves this share.
SHARE_LEFT_BY_TREND = 0.5
MAX_IDS = 24
PRIOR_STRENGTHS = 0.5, 20


def learn_statistics(
    evidence: Evidence,
    categories: Sequence[int],
    integers: Sequence[int],
    clocks: Sequence[int],
    n_flags: int,
) -> list[LevelStatistics]:
    """Choose among a table's categories and its columns of whole numbers.

    A category gets statistics if it has more levels than flags. Whole numbers get them
    if they act as ids: single values say more than their neighbourhood and a trend do.
    """
    levels = {j: Levels.of((j,), evidence.column(j)) for j in [*categories, *integers]}
    as_id = {j: _evidence_of_ids(evidence, levels[j]) for j in integers}
    ids = sorted((j for j in integers if as_id[j] > MIN_ID_Z), key=lambda j: -as_id[j])
    chosen = [j for j in categories if levels[j].count > n_flags] + ids[:MAX_IDS]
    singles = [
        _statistics(evidence, levels[j], _clock_of(evidence, levels[j], clocks))
        for j in chosen
    ]
    if not any(levels[j].count > n_flags for j in chosen):
        return singles

    timed = {own.columns[0] for own in singles if own.clock is not None}
    pairs = choose_pairs(evidence, [levels[j] for j in levels if j not in timed])
    return singles + [_statistics(evidence, pair, None) for pair in pairs]


def _statistics(
    evidence: Evidence, levels: Levels, clock: int | None
) -> LevelStatistics:
    """Shrink the harder, the less the levels differ."""
    variance = max(levels.dispersion(evidence).variance, 1e-9)
    strength = float(np.clip(1 / variance, *PRIOR_STRENGTHS))
    return LevelStatistics.empty(levels.columns, evidence.targets, strength, clock)


def _evidence_of_ids(evidence: Evidence, levels: Levels) -> float:
    if levels.count < MIN_ID_VALUES:
        return 0
    # Bins by the root of the count, so that a frequent value leaves some to the rest.
    sizes = np.sqrt(np.bincount(levels.numbers))
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    bins = (middles * min(24, levels.count // 3)).astype(np.intp)
    # Missing values have a flag already, and so a bin of their own.
    is_missing = np.isnan(evidence.column(levels.columns[0]))
    near = np.where(is_missing, 24, bins[levels.numbers])

    def beyond(target: int, bins: np.ndarray) -> float:
        residuals = Residuals.within(evidence, target, bins)
        return Dispersion.of(levels.numbers, evidence.folds, residuals).z

    def of_class(target: int) -> float:
        steps = _steps_of_trend(evidence, levels, target)[levels.numbers]
        left_by_trend = beyond(target, 25 * steps + near)
        return min(beyond(target, near), left_by_trend / SHARE_LEFT_BY_TREND)

    return max(map(of_class, evidence.targets))


def _steps_of_trend(evidence: Evidence, levels: Levels, target: int) -> np.ndarray:
    """Number each value's step in a monotone fit, on either side of the median.

    In the tails of a quantity the labels can change steeply, even within one bin.
    """
    rows = np.bincount(levels.numbers, evidence.weights) + 1e-9
    is_target = evidence.labels.codes == target
    shares = np.bincount(levels.numbers, evidence.weights * is_target) / rows
    middle = np.clip(rows.cumsum().searchsorted(rows.sum() / 2), 1, len(rows) - 1)
    trend = []
    for side in slice(middle), slice(middle, None):
        fits = (
            isotonic_regression(shares[side], weights=rows[side], increasing=rises).x
            for rises in (True, False)
        )
        trend.append(max(fits, key=lambda fit: rows[side] @ fit**2))
    return np.cumsum(np.diff(np.concatenate(trend), prepend=0) != 0)


def _clock_of(evidence: Evidence, levels: Levels, clocks: Sequence[int]) -> int | None:
    """Return a column by which a level's later rows say other things than earlier.

    A patient's later stay gives away that an earlier one ended in readmission. New rows
    have no later ones, so such a column's statistics must look only backwards.
    """
    ones = np.ones((len(levels.numbers), 1))

    def asymmetry(clock: int) -> float:
        times = evidence.column(clock)
        has_earlier = earlier_sums(levels.numbers, times, ones)[:, 0] > 0
        has_later = earlier_sums(levels.numbers, -times, ones)[:, 0] > 0
        sides = has_earlier - has_later.astype(float)
        residuals = Residuals.within(
            evidence, evidence.targets[0], quantile_bins(times, 24)
        )
        return abs(sides @ residuals.values) / np.sqrt(
            sides**2 @ residuals.variances + 1
        )

    by_clock = {clock: asymmetry(clock) for clock in clocks}
    best = max(by_clock, key=by_clock.__getitem__, default=None)
    return best if best is not None and by_clock[best] > MIN_CLOCK_Z else None
