"""How much less a rate's rows say when they come in groups.

The design effect is the variance of a rate among grouped rows, over its variance among
as many independent ones. Dividing the counts by it gives an effective sample size, for
the intervals of `report` and for the tests behind `confidence`.

References
----------
Fleiss and Cuzick (1979), "The reliability of dichotomous judgments: unequal numbers of
judges per subject".

Korn and Graubard (1998), "Confidence intervals for proportions with small expected
number of positive counts estimated from survey data".
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from skimbal._utils.metrics import ratio


@dataclass(frozen=True)
class Sums:
    """What each row, or each group, adds to a ratio's numerator and denominator."""

    part: np.ndarray
    whole: np.ndarray

    @property
    def value(self) -> float:
        return self.part.sum() / self.whole.sum()

    @property
    def n_units(self) -> int:
        return int(np.count_nonzero(self.whole))


def design_effect(by_row: Sums, by_group: Sums) -> float:
    """Return the factor by which the groups raise the variance of a proportion.

    The variance between groups is too low if the largest happen to hold no error. Their
    sizes and the intraclass correlation give a second estimate, and the higher is used.
    """
    least, most = _variance_of_units(by_row), _variance_of_units(by_group)
    if by_group.n_units == by_row.n_units:
        return 1
    if by_group.n_units < 2 or not 0 < by_group.value < 1:
        return most / least  # at worst, a group is one heavy row
    expected = least + _intraclass_correlation(by_group, by_row.n_units) * (
        most - least
    )
    return np.clip(max(variance_of_mean(by_group), expected), least, most) / least


def variance_of_mean(sums: Sums) -> float:
    """Return the variance of a ratio of sums over groups, widened if they are few."""
    mean, n_groups = sums.value, sums.n_units
    if n_groups < 2:
        return mean**2
    residuals = (sums.part - mean * sums.whole) / sums.whole.sum()
    for_few_groups = (stdtrit(n_groups - 1, 0.975) / ndtri(0.975)) ** 2
    return residuals @ residuals * n_groups / (n_groups - 1) * for_few_groups


def _intraclass_correlation(groups: Sums, n_rows: int) -> float:
    """Return Fleiss and Cuzick's estimate, which is 1 if no group's rows disagree."""
    share, whole = groups.value, groups.whole
    within = ratio(groups.part * (whole - groups.part), whole).sum() / whole.sum()
    return 1 - within / (share * (1 - share) * (1 - groups.n_units / n_rows))


def _variance_of_units(sums: Sums) -> float:
    """Return a proportion's variance, if each unit is wholly a hit or wholly a miss.

    With no hits or no misses that is zero, so give it for a proportion of one half.
    """
    share, weights = sums.value, sums.whole / sums.whole.sum()
    if not 0 < share < 1:
        return weights @ weights / 4
    squares = (1 - share) ** 2 * sums.part + share**2 * (sums.whole - sums.part)
    return weights @ squares / sums.whole.sum()
