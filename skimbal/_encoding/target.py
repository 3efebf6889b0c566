"""Target and count encoding of categories, of ids and of pairs of them.

A category becomes the log of its count, and its smoothed log-odds of each target class.
As in scikit-learn's `TargetEncoder`, a training row's encoding is out of fold, so that
it does not know the row's own label. Where an id's later rows would give that label
away, only earlier rows count, as in CatBoost's ordered target statistics.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._encoding.base import DerivedColumn, Extractor, Texts
from skimbal._encoding.training_data import N_FOLDS, TrainingData
from skimbal._persistence.codec import saved_as
from skimbal._utils.namespace import NUMPY, Array, KeyIndex, Namespace

# Neither is a code or a simple fraction, so different categories get different keys.
MISSING_KEY, PAIR_FACTOR = -0.3183098861837907, 0.6180339887498949
# An encoding is weak if its categories differ little, or the target classes are small.
MAX_STRONG_SMOOTHING, MIN_STRONG_ROWS = 2, 500


@saved_as("TargetStatistics")
@dataclass(frozen=True)
class TargetStatistics:
    """The sums behind the encoding of one column, or of one pair of columns."""

    columns: tuple[int, ...]
    targets: np.ndarray  # the codes of the classes whose log-odds it gives
    smoothing: float  # the rows of a target class that the prior is worth
    time_column: int | None  # orders the rows, if only earlier ones are to count
    keys: np.ndarray  # of the categories seen, sorted
    # For each key and fold, the weight of all the rows and then that of each target's.
    sums: sparse.csr_array

    @classmethod
    def empty(
        cls,
        columns: tuple[int, ...],
        targets: np.ndarray,
        smoothing: float,
        time_column: int | None = None,
    ) -> Self:
        """Return the statistics of no rows."""
        sums = sparse.csr_array((0, N_FOLDS * (1 + len(targets))), dtype=np.float32)
        return cls(columns, targets, smoothing, time_column, np.empty(0), sums)

    def partial_fit(self, data: TrainingData, weights: np.ndarray) -> Self:
        """Return the statistics that include these rows."""
        all_keys = np.concatenate([self.keys, self._keys_of(data)])
        keys, places = np.unique(all_keys, return_inverse=True)
        amounts = self._amounts(data, weights)
        rows, which = np.nonzero(amounts)
        entries = places[len(self.keys) :][rows], data.folds[rows] * self.width + which
        shape = len(keys), N_FOLDS * self.width
        added = sparse.csr_array((amounts[rows, which], entries), shape, np.float32)
        return replace(self, keys=keys, sums=self._sums_for(keys) + added)

    def cross_fit(self, data: TrainingData, weights: np.ndarray) -> np.ndarray:
        """Encode new training rows, each from other folds or from earlier rows."""
        fitted = self.partial_fit(data, weights)
        places = fitted.keys.searchsorted(self._keys_of(data))
        if self.time_column is None:
            return fitted._encode(fitted._out_of_fold_sums(places, data.folds))
        earlier_chunks = replace(fitted, sums=self._sums_for(fitted.keys))
        times, amounts = data.column(self.time_column), self._amounts(data, weights)
        return fitted._encode(
            earlier_chunks._out_of_fold_sums(places, data.folds)
            + earlier_sums(places, times, amounts)
        )

    def encodings(self) -> np.ndarray:
        """Return what new rows get for each key, and last for an unseen category."""
        encodings = self._encode(np.vstack([self._totals, np.zeros(self.width)]))
        if self.time_column is None:  # a training row counted all the folds but one
            encodings[:-1, 0] = np.log1p(self._totals[:, 0] * (1 - 1 / N_FOLDS))
        return encodings

    @property
    def width(self) -> int:
        return 1 + len(self.targets)

    @property
    def outputs(self) -> list[DerivedColumn]:
        """The count, and then the log-odds of each target class."""
        description = "count and target encoding"
        if len(self.columns) == 2:
            description += " of the pair {{{}!r}} and {{{}!r}}".format(*self.columns)
        if self.time_column is not None:
            description += f" in order of {{{self.time_column}!r}}"
        is_weak = (
            self.smoothing > MAX_STRONG_SMOOTHING
            or self._totals[:, 1:].sum() < MIN_STRONG_ROWS
        )
        count = DerivedColumn(self.columns, description, is_weak=is_weak)
        return [count] + [replace(count, is_target_encoded=True)] * len(self.targets)

    def _keys_of(self, data: TrainingData) -> np.ndarray:
        first, second = data.column(self.columns[0]), data.column(self.columns[-1])
        return _keys(NUMPY, first, second, PAIR_FACTOR * (len(self.columns) - 1))

    def _amounts(self, data: TrainingData, weights: np.ndarray) -> np.ndarray:
        """Return what each row adds to the sums of its category and fold."""
        is_target = data.labels.codes[:, None] == self.targets
        return weights[:, None] * np.insert(is_target, 0, True, axis=1)

    def _sums_for(self, keys: np.ndarray) -> sparse.csr_array:
        """Return the sums with a row for each of `keys`, which include those seen."""
        own = self.sums.tocoo()
        entries = keys.searchsorted(self.keys)[own.row], own.col
        return sparse.csr_array((own.data, entries), (len(keys), own.shape[1]))

    def _out_of_fold_sums(self, places: np.ndarray, folds: np.ndarray) -> np.ndarray:
        in_fold = [self.sums[places, folds * self.width + k] for k in range(self.width)]
        return np.maximum(self._totals[places] - np.column_stack(in_fold), 0)

    def _encode(self, sums: np.ndarray) -> np.ndarray:
        """Turn sums into log-counts, and log-odds that are shrunk towards the prior."""
        overall = self._totals.sum(axis=0)
        prior = (overall[1:] + 0.5) / (overall[0] + 1)
        counts, hits = sums[:, :1], sums[:, 1:]
        shares = (hits + self.smoothing) / (counts + self.smoothing / prior)
        return np.column_stack([np.log1p(counts), np.log(shares) - np.log1p(-shares)])

    @cached_property
    def _totals(self) -> np.ndarray:
        """Each key's sums over all the folds."""
        return self.sums @ np.tile(np.eye(self.width), (N_FOLDS, 1))


@saved_as("TargetEncoder")
@dataclass(frozen=True)
class TargetEncoder(Extractor):
    """Encodes several columns and pairs, which it looks up together."""

    statistics: tuple[TargetStatistics, ...]

    @cached_property
    def outputs(self) -> list[DerivedColumn]:
        return [output for each in self.statistics for output in each.outputs]

    def transform(self, xp: Namespace, cells: Array, texts: Texts) -> Array:
        by_column = xp.transpose(cells)
        first = xp.take(by_column, self._places[0], axis=0)
        second = xp.take(by_column, self._places[1], axis=0)
        found = self._index.find(xp, _keys(xp, first, second, self._pair_factors))
        encodings = xp.take(self._encodings, xp.transpose(found), axis=0)
        return xp.reshape(encodings, (-1, len(self.outputs)))

    def cross_fit(self, data: TrainingData) -> np.ndarray:
        return np.hstack(
            [each.cross_fit(data, data.weights) for each in self.statistics]
        )

    def partial_fit(self, data: TrainingData) -> Self:
        fitted = (each.partial_fit(data, data.weights) for each in self.statistics)
        return type(self)(tuple(fitted))

    def cross_fit_without(self, data: TrainingData, ignored: np.ndarray) -> np.ndarray:
        """Cross-fit afresh on `data` alone, with no weight on the rows in a mask."""
        weights = np.where(ignored, 0, data.weights)
        empty = (
            TargetStatistics.empty(s.columns, s.targets, s.smoothing, s.time_column)
            for s in self.statistics
        )
        return np.hstack([each.cross_fit(data, weights) for each in empty])

    @cached_property
    def _places(self) -> np.ndarray:
        """Where among `columns` each encoding's first and last columns are."""
        ends = [(each.columns[0], each.columns[-1]) for each in self.statistics]
        return self.columns.searchsorted(np.transpose(ends))

    @cached_property
    def _pair_factors(self) -> np.ndarray:
        is_pair = [[len(each.columns) - 1] for each in self.statistics]
        return PAIR_FACTOR * np.array(is_pair)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(tuple(each.keys for each in self.statistics))

    @cached_property
    def _encodings(self) -> np.ndarray:
        return np.concatenate([each.encodings() for each in self.statistics])


def earlier_sums(ids: np.ndarray, times: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """For each row, sum the `amounts` of its id's rows at strictly earlier times."""
    order = np.lexsort((times, ids))
    ids, times = ids[order], times[order]
    starts_id = np.append(True, ids[1:] != ids[:-1])
    starts_time = starts_id | np.append(True, times[1:] != times[:-1])
    id_start, time_start = (
        np.flatnonzero(starts)[starts.cumsum() - 1]
        for starts in (starts_id, starts_time)
    )
    running = np.insert(amounts[order].cumsum(axis=0), 0, 0, axis=0)
    sums = np.empty_like(running[1:])
    sums[order] = np.maximum(running[time_start] - running[id_start], 0)
    return sums


def _keys(
    xp: Namespace, first: Array, second: Array, factor: float | np.ndarray
) -> Array:
    """Return a key for a pair of cells or, at factor zero, for `first` alone."""
    missing = xp.constant(MISSING_KEY)
    keys = xp.where(xp.isnan(first), missing, first)
    return keys + xp.where(xp.isnan(second), missing, second) * factor
