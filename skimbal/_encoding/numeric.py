"""Features of numbers: robust scaling, piecewise-linear encoding and sparse columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._columns.schema import Schema
from skimbal._encoding.base import Block, ColumnSummary, positions
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.namespace import NUMPY, Array, Namespace

# Scaled values are clipped here, where squashing has long since flattened them.
MAX_SCALED = 1e4
# A trend ends at this quantile, so that a few mistyped dates do not put its end off.
TREND_END = 0.998
# Columns stay sparse if they are non-zero in under this share of rows, and are so many.
MAX_SPARSE_DENSITY = 0.1
MIN_SPARSE_COLUMNS = 256
# No more columns of a sparse matrix than this are ever made dense.
MAX_DENSIFIED_COLUMNS = 2048


@saved_as("RobustScaler")
@dataclass(frozen=True)
class RobustScaler(Block):
    """Each value less the median, over the interquartile range, and then squashed."""

    median: np.ndarray
    scale: np.ndarray
    low: np.ndarray  # values are clipped to `low` and `high`, so that none overflows
    high: np.ndarray

    @classmethod
    def fit(cls, summaries: Sequence[ColumnSummary]) -> Self:
        summaries = [summary for summary in summaries if summary.n_numbers > 2]
        median = np.array([summary.median for summary in summaries])
        scale = np.array([_robust_scale(summary) for summary in summaries])
        low, high = median - MAX_SCALED * scale, median + MAX_SCALED * scale
        for i, summary in enumerate(summaries):
            if summary.kind == "date":  # a trend is not extrapolated
                low[i], high[i] = summary.quantiles([0, TREND_END])
        return cls(positions(summaries), median, scale, low, high)

    def transform(self, xp: Namespace, cells: Array) -> Array:
        filled = xp.where(xp.isnan(cells), self.median, cells)
        clipped = xp.clip(filled, self.low, self.high)
        return _squash(xp, (clipped - self.median) / self.scale)

    def describe(self, n_features: int) -> str:
        return "scaled value"

    @property
    def trend_ends(self) -> dict[int, float]:
        """Where the trend ends, in each column that rises with time."""
        is_trend = self.high < self.median + MAX_SCALED * self.scale
        pairs = self.columns[is_trend].tolist(), self.high[is_trend].tolist()
        return dict(zip(*pairs, strict=True))


@saved_as("PiecewiseLinear")
@dataclass(frozen=True)
class PiecewiseLinear(Block):
    """A feature for each quantile bin, which rises from 0 to 1 across that bin.

    This is the piecewise-linear encoding of Gorishniy et al. (2022), arXiv:2203.05556.
    """

    fill: np.ndarray  # for each column, the value that stands for a missing one
    n_bins: np.ndarray  # for each column
    low: np.ndarray  # for each bin, one column's after another's
    high: np.ndarray

    @classmethod
    def fit(cls, summaries: Sequence[ColumnSummary]) -> Self:
        # A single bin would repeat the scaled value, which only binary columns lack.
        summaries = [
            summary
            for summary in summaries
            if summary.n_numbers == 2 or (summary.takes_bins and summary.max_bins > 1)
        ]
        edges = [summary.bin_edges() for summary in summaries]
        return cls(
            positions(summaries),
            fill=np.array([summary.median for summary in summaries]),
            n_bins=np.array([len(own) - 1 for own in edges], np.intp),
            low=np.array([edge for own in edges for edge in own[:-1]]),
            high=np.array([edge for own in edges for edge in own[1:]]),
        )

    def transform(self, xp: Namespace, cells: Array) -> Array:
        filled = xp.where(xp.isnan(cells), self.fill, cells)
        features = xp.clip(xp.take(filled, self._owners, axis=-1), self.low, self.high)
        features -= self.low
        features /= self._bin_widths
        return features

    def describe(self, n_features: int) -> str:
        return f"bins: {n_features}"

    @property
    def feature_columns(self) -> np.ndarray:
        return self.columns[self._owners]

    def select(self, kept: np.ndarray) -> "PiecewiseLinear":
        """Return the features that a mask keeps: all or none of each column's."""
        columns = np.unique(self._owners[kept])
        return PiecewiseLinear(
            self.columns[columns],
            fill=self.fill[columns],
            n_bins=self.n_bins[columns],
            low=self.low[kept],
            high=self.high[kept],
        )

    @cached_property
    def _bin_widths(self) -> np.ndarray:
        return self.high - self.low

    @cached_property
    def _owners(self) -> np.ndarray:
        """For each bin, the place of its column in `columns`."""
        return np.repeat(np.arange(len(self.columns)), self.n_bins)


@saved_as("SparseScaler")
@dataclass(frozen=True)
class SparseScaler:
    """Scales and squashes many mostly-zero columns, without centring or binning them.

    Zero stays zero, so that the features of a sparse matrix stay sparse.
    """

    columns: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, schema: Schema, sample: Matrix) -> Self:
        """Choose the columns to keep sparse, which are often none."""
        columns = np.flatnonzero(_stay_sparse(schema, sample))
        values = sparse.csr_array(sample[:, columns], dtype=np.float64)
        return cls(columns, _sparse_scales(values))

    def transform(self, xp: Namespace, cells: Array) -> Array:
        """Map dense cells of shape (rows, columns) to features of that shape."""
        return _scale_around_zero(xp, cells, self.scale)

    def transform_sparse(self, values: Matrix) -> sparse.csr_array:
        """Return the same from rows of the whole table, sparse and in float32."""
        features = sparse.csr_array(values[:, self.columns], dtype=np.float64)
        features.sum_duplicates()
        scaled = _scale_around_zero(NUMPY, features.data, self.scale[features.indices])
        features.data = scaled.astype(np.float32)
        return features

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.columns)


def _squash(xp: Namespace, values: Array) -> Array:
    """Double small values, and bend large ones smoothly towards 6."""
    return values / xp.sqrt(values * values / 36 + 0.25)


def _robust_scale(summary: ColumnSummary) -> float:
    """Return the interquartile range or, if that is zero, a typical deviation."""
    low, median, high = summary.quantiles([0.25, 0.5, 0.75])
    if high > low:
        return high - low
    return np.median(np.abs(summary.values[summary.values != median] - median))


def _scale_around_zero(xp: Namespace, cells: Array, scale: np.ndarray) -> Array:
    filled = xp.where(xp.isnan(cells), 0.0, cells)
    return _squash(xp, xp.clip(filled, -MAX_SCALED * scale, MAX_SCALED * scale) / scale)


def _stay_sparse(schema: Schema, sample: Matrix) -> np.ndarray:
    """Mark the columns to keep sparse. One with missing values counts as dense."""
    n_nonzero = np.ravel((sample != 0).sum(axis=0))
    n_ones = np.ravel((sample == 1).sum(axis=0))
    n_missing = np.ravel((sample != sample).sum(axis=0))
    density = n_nonzero / sample.shape[0] + n_missing

    is_sparse = density < MAX_SPARSE_DENSITY
    if schema.kinds is not None:
        may_stay = [kind.name in ("number", "unused") for kind in schema.kinds]
        is_sparse &= np.pad(may_stay, (0, len(schema.extras)))
    # Binary columns lose nothing without bins, but a few amounts among them would.
    is_amount = n_nonzero > n_ones
    if np.count_nonzero(is_sparse & is_amount) < MIN_SPARSE_COLUMNS:
        is_sparse &= ~is_amount
    if np.count_nonzero(is_sparse) < MIN_SPARSE_COLUMNS:
        is_sparse[:] = False
    if sparse.issparse(sample):
        densest_first = np.argsort(-density, stable=True)
        is_sparse[densest_first[MAX_DENSIFIED_COLUMNS:]] = True
    return is_sparse


def _sparse_scales(values: sparse.csr_array) -> np.ndarray:
    """Return the geometric mean of the sizes of each column's non-zero values.

    A column of zeros and ones gets 2, so that squashing maps 1 to about 1. An empty
    column gets the median of the others.
    """
    present = np.abs(values.data) > 0
    columns, logs = values.indices[present], np.log(np.abs(values.data[present]))
    counts = np.bincount(columns, minlength=values.shape[1])
    scales = np.exp(np.bincount(columns, logs, len(counts)) / np.maximum(counts, 1))
    scales[scales == 1] = 2
    scales[counts == 0] = np.median(scales[counts > 0]) if counts.any() else 1
    return scales
