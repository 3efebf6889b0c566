"""Tests of whether a column says more about the label than chance would."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import chi2

from skimbal._encoding.derived.derivation import N_FOLDS, Evidence, quantile_bins

MAX_INTERACTING = 32


@dataclass(frozen=True)
class Residuals:
    """Each row's weighted surprise in one class, and the variance expected of that."""

    values: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, evidence: Evidence, target: int, expected: np.ndarray) -> Self:
        """Compare the labels with each row's `expected` chance of class `target`."""
        weights, is_target = evidence.weights, evidence.labels.codes == target
        variances = weights * np.maximum(weights, 1) * expected * (1 - expected)
        return cls(weights * (is_target - expected), variances)

    @classmethod
    def within(
        cls, evidence: Evidence, target: int, bins: np.ndarray | int = 0
    ) -> Self:
        """Compare the labels with the class's share of each row's bin."""
        weights, is_target = evidence.weights, evidence.labels.codes == target
        bins = np.broadcast_to(bins, len(weights))
        totals = np.maximum(np.bincount(bins, weights), 1e-12)
        return cls.of(
            evidence, target, (np.bincount(bins, weights * is_target) / totals)[bins]
        )


@dataclass(frozen=True)
class Dispersion:
    """How much the rows of a level agree in their residuals, from fold to fold."""

    z: float  # in standard errors
    variance: float  # of the levels' true effects on the log-odds

    @classmethod
    def of(cls, levels: np.ndarray, folds: np.ndarray, residuals: Residuals) -> Self:
        """Measure it for levels that are numbered from zero."""
        cells, size = levels * N_FOLDS + folds, (levels.max() + 1) * N_FOLDS

        def across_folds(by_fold: np.ndarray) -> float:
            """Sum the products of each level's totals in two different folds."""
            totals = by_fold.reshape(-1, N_FOLDS).sum(axis=1)
            return totals @ totals - by_fold @ by_fold

        sums = np.bincount(cells, residuals.values, size)
        expected = across_folds(np.bincount(cells, residuals.variances, size))
        if expected < 1e-9:
            return cls(0, 0)
        agreement = across_folds(sums)
        error = np.sqrt(2 * max(across_folds(sums * sums), expected))
        return cls(agreement / error, agreement / expected)


@dataclass(frozen=True)
class Levels:
    """Each row's level in a column or in a pair of them, numbered from zero."""

    columns: tuple[int, ...]
    numbers: np.ndarray
    count: int

    @classmethod
    def of(cls, columns: tuple[int, ...], keys: np.ndarray) -> Self:
        distinct, numbers = np.unique(keys, return_inverse=True)
        return cls(columns, numbers, len(distinct))

    def dispersion(self, evidence: Evidence) -> Dispersion:
        """Return that of the class in which the levels differ most."""
        by_class = (
            Dispersion.of(self.numbers, evidence.folds, Residuals.within(evidence, k))
            for k in evidence.targets
        )
        return max(by_class, key=lambda dispersion: dispersion.z)

    def sum_in_other_folds(self, folds: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """For each row, sum the `amounts` of its level's rows outside its fold.

        This is for trying levels out. `LevelStatistics` keeps such sums for the chosen
        ones, as sparse tallies in single precision that later chunks add to.
        """
        cells = self.numbers * N_FOLDS + folds
        totals = np.bincount(self.numbers, amounts)[self.numbers]
        return np.maximum(totals - np.bincount(cells, amounts)[cells], 0)


@dataclass(frozen=True)
class PatternTest:
    """Asks whether the labels vary along some values, or other columns' effects do."""

    of_labels: list[Residuals]
    of_effects: list[Residuals]

    @classmethod
    def of(cls, evidence: Evidence, others: Sequence[int]) -> Self:
        """Prepare to test the labels, and the effects of the columns `others`."""
        targets = evidence.seen_targets
        of_effects = []
        for column in others[:MAX_INTERACTING] if targets else ():
            is_high = quantile_bins(evidence.column(column), 2) > 0
            own = Residuals.within(evidence, targets[0], is_high.astype(np.intp))
            sides = is_high - is_high.mean()
            of_effects.append(Residuals(own.values * sides, own.variances * sides**2))
        return cls([Residuals.within(evidence, k) for k in targets], of_effects)

    def chance(self, values: np.ndarray) -> float:
        """Return about how often labels at random would vary as much along `values`.

        With no rows of a target class there is no telling, and the answer is zero.
        """
        if not self.of_labels:
            return 0
        is_missing = np.isnan(values)
        binnings = [quantile_bins(values, n_bins) for n_bins in (2, 8, 32)]

        def least(tests: list[Residuals], binnings: list[np.ndarray]) -> float:
            chances = (
                _chance(own, bins, is_missing) for own in tests for bins in binnings
            )
            return min(chances, default=np.inf) * max(len(tests), 1)

        # An effect that changes is the rarer find, and takes more evidence.
        return min(
            least(self.of_labels, binnings), 50 * least(self.of_effects, binnings[:2])
        )


def _chance(residuals: Residuals, bins: np.ndarray, is_missing: np.ndarray) -> float:
    """Test whether the bins of the values that are present differ from each other."""
    sums = np.bincount(bins, residuals.values * ~is_missing)
    variances = np.bincount(bins, residuals.variances * ~is_missing)
    sums -= variances * sums.sum() / max(variances.sum(), 1e-12)
    # With under one expected row of the class, a bin's sum is far from normal.
    statistic = (sums * sums / np.maximum(variances, 1)).sum()
    return chi2.sf(statistic, max(np.count_nonzero(variances) - 1, 1))
