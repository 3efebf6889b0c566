"""Choosing the pairs of columns whose levels say more together than apart."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from skimbal._encoding.derived.derivation import Evidence
from skimbal._encoding.derived.significance import Levels, Residuals

MAX_PAIRED_COLUMNS, MAX_PAIRS = 12, 24
# The evidence that it takes, in standard errors. Where at least half the pairs have it,
# a pair is likelier than not to matter, and the second bar applies.
MIN_PAIR_Z, LOWER_PAIR_Z = 4, 0
# A pair is passed over if those before it leave under this share of its variance.
MIN_NEW_SHARE = 0.05


def choose_pairs(evidence: Evidence, singles: list[Levels]) -> list[Levels]:
    """Return the pairs whose statistics add the most to those of the single columns."""
    singles = sorted(singles, key=lambda levels: -levels.dispersion(evidence).z)
    singles = singles[:MAX_PAIRED_COLUMNS]
    pairs = []
    for first, second in combinations(singles, 2):
        keys = first.numbers * second.count + second.numbers
        pair = Levels.of(first.columns + second.columns, keys)
        # If one column all but implies the other, their pair is only that column.
        if pair.count > 1.05 * max(first.count, second.count):
            pairs.append(pair)
    targets = evidence.seen_targets
    if not pairs or not targets:
        return []

    by_class = [_Gains.of(evidence, target, singles, pairs) for target in targets]
    z = np.max([gains.z for gains in by_class], axis=0)
    left = np.sum([gains.covariance for gains in by_class], axis=0)
    bar = LOWER_PAIR_Z if np.median(z) > MIN_PAIR_Z else MIN_PAIR_Z
    variances, chosen = left.diagonal().copy(), []
    for i in np.argsort(-z, stable=True):
        if z[i] > bar and left[i, i] > MIN_NEW_SHARE * variances[i]:
            chosen.append(pairs[i])
            left -= np.outer(left[i], left[i]) / left[i, i]
    return chosen[:MAX_PAIRS]


@dataclass(frozen=True)
class _Gains:
    """Each pair's score test in a logistic regression on the single columns."""

    z: np.ndarray
    covariance: np.ndarray  # of what the pairs' statistics have that is new

    @classmethod
    def of(
        cls, evidence: Evidence, target: int, singles: list[Levels], pairs: list[Levels]
    ) -> Self:
        is_target, weights = evidence.labels.codes == target, evidence.weights
        prior = np.average(is_target, weights=weights)

        def log_lift(levels: Levels) -> np.ndarray:
            hits = levels.sum_in_other_folds(evidence.folds, weights * is_target)
            count = levels.sum_in_other_folds(evidence.folds, weights)
            return np.log((hits + 2) / (prior * count + 2))

        counts = [
            np.log1p(s.sum_in_other_folds(evidence.folds, weights)) for s in singles
        ]
        known = np.column_stack([*map(log_lift, singles), *counts])
        known = np.column_stack([known - known.mean(axis=0), np.ones(len(known))])
        model = LogisticRegression(
            solver="newton-cholesky", tol=1e-3, fit_intercept=False
        )
        expected = model.fit(known, is_target, weights).predict_proba(known)[:, 1]
        residuals = Residuals.of(evidence, target, expected)

        # Take out of each pair's statistic what the single columns already give.
        weighted = known.T * residuals.variances
        new = np.column_stack([log_lift(pair) for pair in pairs])
        new -= (
            known @ np.linalg.pinv(weighted @ known, hermitian=True) @ (weighted @ new)
        )
        covariance = (new.T * residuals.variances) @ new
        return cls(
            residuals.values @ new / np.sqrt(covariance.diagonal() + 1e-9), covariance
        )
