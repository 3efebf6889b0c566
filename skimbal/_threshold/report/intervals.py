"""95% intervals for shares and mean costs, of rows that may be weighted or bundled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import beta, gamma, norm, t

from skimbal._utils.metrics import effective_sample_size

TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A measured value, and the ends of its interval."""

    value: float
    low: float
    high: float

    def __sub__(self, other: Self) -> Self:
        """Subtract an independent estimate, adding the errors in quadrature."""
        value = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return type(self)(value, value - below, value + above)


@dataclass(frozen=True)
class Share:
    """A part of some weight, and how many independent rows that evidence is worth."""

    part: float
    whole: float
    size: float

    @classmethod
    def pooled(cls, shares: Sequence[Self]) -> Self:
        """Join the shares of separate rows."""
        totals = np.sum([(each.part, each.whole, each.size) for each in shares], axis=0)
        return cls(*totals.tolist())

    @property
    def value(self) -> float:
        """The share, or NaN if it is of nothing."""
        return self.part / self.whole if self.whole else np.nan

    @property
    def estimate(self) -> Estimate:
        """The share with its Clopper-Pearson interval."""
        hits, misses = self.value * self.size, (1 - self.value) * self.size
        low = beta.ppf(TAIL, hits, misses + 1) if hits > 0 else 0
        high = beta.ppf(1 - TAIL, hits + 1, misses) if misses > 0 else 1
        return Estimate(self.value, low, high)


def clustered_size(totals: np.ndarray, hits: np.ndarray) -> float:
    """Return how many independent rows would give a share as steady as bundles do.

    This follows Korn and Graubard (1998). At the least, each bundle counts as one row.
    """
    share, n_bundles = hits.sum() / totals.sum(), np.count_nonzero(totals)
    if n_bundles < 2 or not 0 < share < 1:
        return effective_sample_size(totals)
    size = share * (1 - share) / max(_variance_of_mean(totals, hits), 1e-30)
    return max(size, effective_sample_size(totals))


def mean_amount(
    totals: np.ndarray, amounts: np.ndarray, stakes: np.ndarray
) -> Estimate:
    """Estimate an amount for each unit of weight, where most bundles have none.

    Each bundle has a weight in `totals`, and an amount that is not negative. `stakes`
    are the amounts that rows could have had under another label.

    This is the gamma interval of Fay and Feuer (1997). A sample of skewed amounts
    usually lacks the largest, so the upper end allows for one more: as large as any
    that was seen, or as the stake in which a typical unit of money lies.
    """
    mean = amounts.sum() / totals.sum()
    variance = _variance_of_mean(totals, amounts)
    typical_stake = stakes @ stakes / stakes.sum() if stakes.any() else 0
    unseen = max(amounts.max(), typical_stake) / totals.sum()
    low = _gamma_quantile(TAIL, mean, variance)
    high = _gamma_quantile(1 - TAIL, mean + unseen, variance + unseen**2)
    return Estimate(mean, low, high)


def _variance_of_mean(totals: np.ndarray, sums: np.ndarray) -> float:
    """Return the variance of a ratio of sums over bundles, widened if they are few."""
    mean, n_bundles = sums.sum() / totals.sum(), np.count_nonzero(totals)
    if n_bundles < 2:
        return mean**2
    residuals = (sums - mean * totals) / totals.sum()
    for_few_bundles = (t.ppf(TAIL, n_bundles - 1) / norm.ppf(TAIL)) ** 2
    return residuals @ residuals * n_bundles / (n_bundles - 1) * for_few_bundles


def _gamma_quantile(level: float, mean: float, variance: float) -> float:
    if not variance:
        return mean
    return gamma.ppf(level, mean**2 / variance, scale=variance / mean)
