"""Choosing what to target-encode: categories, integer ids, and pairs of them.

Each choice is a score test on the labels' residuals. Only agreement between different
folds counts, so that neither chance nor related rows make a column seem useful.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.linear_model import LogisticRegression

from skimbal._encoding.target import TargetStatistics, earlier_sums
from skimbal._encoding.training_data import N_FOLDS, TrainingData

# The z-scores that it takes to treat integers as ids, and to order an id's rows.
MIN_ID_Z, MIN_ORDER_Z = 4, 5
MIN_ID_VALUES, MAX_IDS = 7, 24
N_BINS = 24  # within which the labels are compared
# A trend that is fitted to true ids takes some of their z-score, but leaves this share.
SHARE_LEFT_BY_TREND = 0.5
MIN_SMOOTHING, MAX_SMOOTHING = 0.5, 20
TYPICAL_VARIANCE = 0.5  # of the effects on the log-odds that the tests are best at

MAX_PAIRED_COLUMNS, MAX_PAIRS = 12, 24
MAX_PAIR_OUTPUTS = 192  # since each pair has one for each target class
# The z-score that it takes to choose a pair. Where at least half the pairs have it, a
# pair is likelier than not to matter, and the lower one applies.
MIN_PAIR_Z, LOWER_PAIR_Z = 4, 0
# A pair is passed over if those before it leave under this share of its variance.
MIN_NEW_VARIANCE = 0.05


def select_target_encodings(
    data: TrainingData,
    categories: Sequence[int],
    integers: Sequence[int],
    time_columns: Sequence[int],
    max_one_hot: int,
) -> list[TargetStatistics]:
    """Choose among these columns, and return empty statistics for those chosen.

    A category is chosen if it has too many values to one-hot encode. Integers are if
    they act as ids: single values say more than their neighbourhood and a trend do.
    """
    candidates = {
        j: _Candidate.from_keys((j,), data.column(j)) for j in [*categories, *integers]
    }
    z_scores = {j: _id_z_score(data, candidates[j]) for j in integers}
    ids = [j for j in integers if z_scores[j] > MIN_ID_Z]
    ids.sort(key=lambda j: -z_scores[j])
    chosen = [j for j in categories if candidates[j].n_values > max_one_hot]
    chosen += ids[:MAX_IDS]

    order = {j: _time_column_for(data, candidates[j], time_columns) for j in chosen}
    statistics = [_empty_statistics(data, candidates[j], order[j]) for j in chosen]
    if any(candidates[j].n_values > max_one_hot for j in chosen):
        unordered = [each for j, each in candidates.items() if order.get(j) is None]
        pairs = _select_pairs(data, unordered)[: MAX_PAIR_OUTPUTS // len(data.targets)]
        statistics += [_empty_statistics(data, pair, None) for pair in pairs]
    return statistics


@dataclass(frozen=True)
class Residuals:
    """Each row's weighted residual in one class, and the variance expected of that."""

    values: np.ndarray
    variances: np.ndarray

    @classmethod
    def from_probabilities(
        cls, data: TrainingData, target: int, expected: np.ndarray
    ) -> Self:
        """Compare the labels with each row's probability of the class `target`."""
        weights, is_target = data.weights, data.labels.codes == target
        variances = weights * np.maximum(weights, 1) * expected * (1 - expected)
        return cls(weights * (is_target - expected), variances)

    @classmethod
    def from_bins(
        cls, data: TrainingData, target: int, bins: np.ndarray | int = 0
    ) -> Self:
        """Compare the labels with the class's share of each row's bin."""
        weights, is_target = data.weights, data.labels.codes == target
        bins = np.broadcast_to(bins, len(weights))
        totals = np.maximum(np.bincount(bins, weights), 1e-12)
        shares = np.bincount(bins, weights * is_target) / totals
        return cls.from_probabilities(data, target, shares[bins])


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Number each value's bin, of equal shares. Missing values have their own."""
    ordered = np.sort(values)
    n_present = np.count_nonzero(~np.isnan(ordered))
    edges = ordered[np.arange(1, n_bins) * n_present // n_bins]
    return np.append(edges, np.nan).searchsorted(values, side="right")


@dataclass(frozen=True)
class _Effect:
    """How much the categories of a column differ in their labels."""

    z_score: float
    variance: float  # of the categories' true effects on the log-odds


@dataclass(frozen=True)
class _Candidate:
    """A column or a pair of columns, with each row's category numbered from zero."""

    columns: tuple[int, ...]
    codes: np.ndarray
    n_values: int

    @classmethod
    def from_keys(cls, columns: tuple[int, ...], keys: np.ndarray) -> Self:
        distinct, codes = np.unique(keys, return_inverse=True)
        return cls(columns, codes, len(distinct))

    def effect(self, folds: np.ndarray, residuals: Residuals) -> _Effect:
        """Measure how well a category's residuals agree from fold to fold."""
        cells, size = self.codes * N_FOLDS + folds, self.n_values * N_FOLDS

        sums, variances = (
            np.bincount(cells, each, size).reshape(-1, N_FOLDS)
            for each in (residuals.values, residuals.variances)
        )
        # Beyond some size a category's effect is known, and more rows add nothing. So
        # a default value that most rows have does not drown out the others.
        weights = 1 / (1 + TYPICAL_VARIANCE * variances.sum(axis=1, keepdims=True))
        sums, variances = weights * sums, weights * variances

        def across_folds(by_fold: np.ndarray) -> float:
            """Sum the products of each category's totals in two different folds."""
            totals = by_fold.sum(axis=1)
            return totals @ totals - np.vdot(by_fold, by_fold)

        expected = across_folds(variances)
        if expected < 1e-9:
            return _Effect(0, 0)
        agreement = across_folds(sums)
        by_chance = max(across_folds(sums * sums), across_folds(weights * variances))
        return _Effect(agreement / np.sqrt(2 * by_chance), agreement / expected)

    def largest_effect(self, data: TrainingData) -> _Effect:
        """Return that on the class in which the categories differ most."""
        by_class = (
            self.effect(data.folds, Residuals.from_bins(data, k))
            for k in data.seen_targets
        )
        return max(by_class, key=lambda effect: effect.z_score, default=_Effect(0, 0))

    def out_of_fold_sums(self, folds: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """For each row, sum the `amounts` of its category's rows outside its fold.

        This is far quicker than building `TargetStatistics` for every candidate.
        """
        cells = self.codes * N_FOLDS + folds
        totals = np.bincount(self.codes, amounts)[self.codes]
        return np.maximum(totals - np.bincount(cells, amounts)[cells], 0)


def _empty_statistics(
    data: TrainingData, candidate: _Candidate, time_column: int | None
) -> TargetStatistics:
    """Smooth by empirical Bayes: the more, the less the categories differ.

    The variance is a rough estimate and too little smoothing does more harm than too
    much, so the usual amount is doubled.
    """
    variance = max(candidate.largest_effect(data).variance, 1e-9)
    smoothing = float(np.clip(2 / variance, MIN_SMOOTHING, MAX_SMOOTHING))
    return TargetStatistics.empty(
        candidate.columns, data.targets, smoothing, time_column
    )


def _id_z_score(data: TrainingData, candidate: _Candidate) -> float:
    """Test whether single integers say more than their neighbours and a trend do."""
    if candidate.n_values < MIN_ID_VALUES:
        return 0
    # Bins by the root of the count, so that a frequent value leaves some to the rest.
    sizes = np.sqrt(np.bincount(candidate.codes))
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    bins = (middles * min(N_BINS, candidate.n_values // 3)).astype(np.intp)
    # Missing values have an indicator already, and so a bin of their own.
    is_missing = np.isnan(data.column(candidate.columns[0]))
    neighbourhoods = np.where(is_missing, N_BINS, bins[candidate.codes])

    def within(bins: np.ndarray, target: int) -> float:
        residuals = Residuals.from_bins(data, target, bins)
        return candidate.effect(data.folds, residuals).z_score

    def for_class(target: int) -> float:
        steps = _isotonic_steps(data, candidate.codes, target)[candidate.codes]
        left_by_trend = within((N_BINS + 1) * steps + neighbourhoods, target)
        return min(within(neighbourhoods, target), left_by_trend / SHARE_LEFT_BY_TREND)

    return max(map(for_class, data.seen_targets), default=0)


def _isotonic_steps(data: TrainingData, codes: np.ndarray, target: int) -> np.ndarray:
    """Number each value's step in a monotonic fit, on either side of the median.

    In the tails of a quantity the labels can change steeply, even within one bin.
    """
    sizes = np.bincount(codes, data.weights) + 1e-9
    shares = np.bincount(codes, data.weights * (data.labels.codes == target)) / sizes
    middle = np.clip(sizes.cumsum().searchsorted(sizes.sum() / 2), 1, len(sizes) - 1)
    trend = []
    for side in slice(middle), slice(middle, None):
        fits = (
            isotonic_regression(shares[side], weights=sizes[side], increasing=rises).x
            for rises in (True, False)
        )
        trend.append(max(fits, key=lambda fit: sizes[side] @ fit**2))
    return np.cumsum(np.diff(np.concatenate(trend), prepend=0) != 0)


def _time_column_for(
    data: TrainingData, candidate: _Candidate, time_columns: Sequence[int]
) -> int | None:
    """Return a column by which an id's later rows say other things than its earlier.

    A patient's later stay gives away that an earlier one ended in readmission. New rows
    have no later ones, so such an id needs ordered target statistics.
    """
    ones = np.ones((len(data), 1))

    def z_score(time_column: int) -> float:
        times = data.column(time_column)
        has_earlier = earlier_sums(candidate.codes, times, ones)[:, 0] > 0
        has_later = earlier_sums(candidate.codes, -times, ones)[:, 0] > 0
        sides = has_earlier - has_later.astype(float)
        periods = quantile_bins(times, N_BINS)
        residuals = Residuals.from_bins(data, data.targets[0], periods)
        variance = sides**2 @ residuals.variances + 1
        return abs(sides @ residuals.values) / np.sqrt(variance)

    z_scores = {column: z_score(column) for column in time_columns}
    best = max(z_scores, key=z_scores.__getitem__, default=None)
    return best if best is not None and z_scores[best] > MIN_ORDER_Z else None


def _select_pairs(data: TrainingData, singles: list[_Candidate]) -> list[_Candidate]:
    """Return the pairs whose encodings add the most to those of the single columns."""
    singles = sorted(singles, key=lambda single: -single.largest_effect(data).z_score)
    singles = singles[:MAX_PAIRED_COLUMNS]
    pairs = []
    for first, second in combinations(singles, 2):
        keys = first.codes * second.n_values + second.codes
        pair = _Candidate.from_keys(first.columns + second.columns, keys)
        # If one column all but implies the other, their pair is only that column.
        if pair.n_values > 1.05 * max(first.n_values, second.n_values):
            pairs.append(pair)
    if not pairs or not data.seen_targets:
        return []

    tests = [_test_pairs(data, target, singles, pairs) for target in data.seen_targets]
    z_scores = np.max([test.z_scores for test in tests], axis=0)
    min_z = LOWER_PAIR_Z if np.median(z_scores) > MIN_PAIR_Z else MIN_PAIR_Z
    # Forward selection, which takes each chosen pair out of the others' covariance.
    left = np.sum([test.covariance for test in tests], axis=0)
    variances, chosen = left.diagonal().copy(), []
    for i in np.argsort(-z_scores, stable=True):
        if z_scores[i] > min_z and left[i, i] > MIN_NEW_VARIANCE * variances[i]:
            chosen.append(pairs[i])
            left -= np.outer(left[i], left[i]) / left[i, i]
    return chosen[:MAX_PAIRS]


@dataclass(frozen=True)
class _ScoreTest:
    z_scores: np.ndarray
    covariance: np.ndarray  # of the scores


def _test_pairs(
    data: TrainingData, target: int, singles: list[_Candidate], pairs: list[_Candidate]
) -> _ScoreTest:
    """Test each pair as a further term of a logistic regression on single columns."""
    is_target, weights, folds = data.labels.codes == target, data.weights, data.folds
    prior = np.average(is_target, weights=weights)

    def log_lift(candidate: _Candidate) -> np.ndarray:
        hits = candidate.out_of_fold_sums(folds, weights * is_target)
        count = candidate.out_of_fold_sums(folds, weights)
        return np.log((hits + 2) / (prior * count + 2))

    counts = [np.log1p(single.out_of_fold_sums(folds, weights)) for single in singles]
    known = np.column_stack([*map(log_lift, singles), *counts])
    known = np.column_stack([known - known.mean(axis=0), np.ones(len(known))])
    model = LogisticRegression(solver="newton-cholesky", tol=1e-3, fit_intercept=False)
    expected = model.fit(known, is_target, weights).predict_proba(known)[:, 1]
    residuals = Residuals.from_probabilities(data, target, expected)

    # Take out of each pair's encoding what the single columns already give.
    weighted = known.T * residuals.variances
    new = np.column_stack([log_lift(pair) for pair in pairs])
    new -= known @ np.linalg.pinv(weighted @ known, hermitian=True) @ (weighted @ new)
    covariance = (new.T * residuals.variances) @ new
    z_scores = residuals.values @ new / np.sqrt(covariance.diagonal() + 1e-9)
    return _ScoreTest(z_scores, covariance)
