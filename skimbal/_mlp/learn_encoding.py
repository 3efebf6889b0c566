"""Learning an encoding from a sample of the training rows."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from skimbal._mlp.encoding import FAR, Encoding, dense_columns, expand
from skimbal._mlp.namespace import NUMPY
from skimbal._mlp.reading import Levels
from skimbal._mlp.sampling import sample
from skimbal._threads import row_blocks

MAX_SAMPLE_ROWS = 100_000
MAX_SAMPLE_VALUES = 2**23
MAX_BINS = 24
# Wide tables get fewer bins, so as to stay within this many features.
FEATURE_BUDGET = 1024
# Columns that are non-zero in under this share of rows stay sparse, if they are many.
MAX_SPARSE_SHARE = 0.1
MIN_SPARSE_COLUMNS = 256
# No more columns of a sparse matrix than this are ever made dense.
MAX_DENSIFIED_COLUMNS = 2048


def learn_encoding(
    X: Any,
    codes: np.ndarray,
    groups: list[np.ndarray],
    levels: Levels | None,
    rng: np.random.Generator,
) -> Encoding:
    """Learn an encoding from a sample of the rows in `groups`, one group a class."""
    stays_sparse = sparse.issparse(X) and X.shape[1] > MAX_DENSIFIED_COLUMNS
    width = X.nnz // X.shape[0] + 1 if stays_sparse else X.shape[1]
    rows, _ = sample(groups, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // width), rng)
    X, codes = X[rows], codes[rows]
    is_sparse = _sparse_columns(X, levels)
    encoding = {
        "dense": np.flatnonzero(~is_sparse),
        "sparse": np.flatnonzero(is_sparse),
        "unit": _units(sparse.csr_array(X[:, is_sparse], dtype=np.float64)),
    }
    if levels is not None:
        levels = [levels[j] for j in encoding["dense"]]
    step = -(-len(codes) * len(encoding["dense"]) // MAX_SAMPLE_VALUES) or 1
    X, codes = dense_columns(encoding, X[::step]), codes[::step]
    encoding |= _learn_dense(X, 1 / np.bincount(codes)[codes], levels)
    encoding["centre"] = _centre(encoding, X)
    if not len(encoding["centre"]) and not is_sparse.any():
        # With nothing to learn from, one flag that is constant stands in.
        encoding |= {"missing": np.array([0]), "centre": np.isnan(X[0, :1]) * 1.0}
    return encoding


def _sparse_columns(X: Any, levels: Levels | None) -> np.ndarray:
    """Mark the columns to keep sparse. One with missing values counts as full."""
    counts, ones, gaps = (np.ravel(x.sum(axis=0)) for x in (X != 0, X == 1, X != X))
    shares = counts / X.shape[0] + gaps
    is_sparse = shares < MAX_SPARSE_SHARE
    if levels is not None:
        is_sparse &= [known is None for known in levels]
    # Flags lose nothing without bins, but a few amounts or dates among them would.
    if (is_sparse & (counts > ones)).sum() < MIN_SPARSE_COLUMNS:
        is_sparse &= counts == ones
    is_sparse &= is_sparse.sum() >= MIN_SPARSE_COLUMNS
    if sparse.issparse(X):
        is_sparse[np.argsort(-shares, stable=True)[MAX_DENSIFIED_COLUMNS:]] = True
    return is_sparse


def _units(X: Any) -> np.ndarray:
    """Return the geometric mean of each column's non-zero sizes, or the others' median.

    A column of zeros and ones gets twice that, which squashing turns into a flag.
    """
    present = np.abs(X.data) > 0
    columns, logs = X.indices[present], np.log(np.abs(X.data[present]))
    counts = np.bincount(columns, minlength=X.shape[1])
    units = np.exp(np.bincount(columns, logs, len(counts)) / np.maximum(counts, 1))
    units[units == 1] = 2
    units[counts == 0] = np.median(units[counts > 0]) if counts.any() else 1
    return units


@np.errstate(over="ignore")
def _learn_dense(X: np.ndarray, weights: np.ndarray, levels: Levels | None) -> Encoding:
    """Place the bins so that they hold equal shares of `weights`."""
    columns = [_distinct(x, weights) for x in X.T]
    n_bins = _bins_within_budget(np.array([len(values) for values, _, _ in columns]))
    scaled, ramps, flags, missing = [], [], [], []
    fill = np.zeros(len(columns))
    for j, (values, counts, mass) in enumerate(columns):
        if 0 < counts.sum() < len(X):
            missing.append(j)
        if len(values) < 2:
            fill[j] = values.sum()
        elif levels is not None and levels[j] is not None:
            flags += [(j, value) for value in values if value >= 0]
        else:
            fill[j], spread = _median_and_spread(values, counts)
            edges = np.unique(_quantiles(values, mass, np.linspace(0, 1, n_bins + 1)))
            if len(values) > 2:
                reach = FAR * spread
                scaled.append((j, fill[j] - reach, fill[j] + reach, fill[j], spread))
                flags += [(j, value) for value in _spikes(values, counts)]
            if len(values) == 2 or n_bins > 1:
                ramps += [(j, a, b, a, b - a) for a, b in pairwise(edges)]
    return {
        "fill": fill,
        "scaled": _transpose(scaled, 5),
        "ramps": _transpose(ramps, 5),
        "flags": _transpose(flags, 2),
        "missing": np.array(missing, np.intp),
    }


def _distinct(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return a column's distinct values, with the count and the weight of each."""
    present = ~np.isnan(x)
    values, inverse, counts = np.unique(
        x[present].astype(np.float64), return_inverse=True, return_counts=True
    )
    return values, counts, np.bincount(inverse, weights[present])


def _bins_within_budget(n_values: np.ndarray) -> int:
    """Return the most bins a column may have, leaving room for two more features."""
    for n_bins in range(MAX_BINS, 1, -1):
        widths = np.where(n_values > 2, np.minimum(n_values - 1, n_bins) + 2, 1)
        if widths.sum() <= FEATURE_BUDGET:
            return n_bins
    return 1


def _quantiles(values: np.ndarray, mass: np.ndarray, shares: Any) -> np.ndarray:
    reached = np.cumsum(mass)
    return values[np.searchsorted(reached, np.multiply(shares, reached[-1]))]


def _median_and_spread(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return the median and the interquartile range, or a stand-in if that is zero."""
    low, median, high = _quantiles(values, counts, [0.25, 0.5, 0.75])
    return median, high - low or np.median(np.abs(values[values != median] - median))


def _spikes(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return up to two frequent values with over thrice the rows of each neighbour."""
    neighbours = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    (spikes,) = np.nonzero(
        (counts > 3 * neighbours) & (counts >= max(8, counts.sum() / 100))
    )
    return values[spikes[np.argsort(-counts[spikes])[:2]]]


def _transpose(features: list[Any], n_fields: int) -> tuple[np.ndarray, ...]:
    columns, *fields = np.reshape(features, (-1, n_fields)).T.copy()
    return columns.astype(np.intp), *fields


def _centre(encoding: Encoding, X: np.ndarray) -> np.ndarray:
    """Return the mean of each feature, from a few thousand of the rows."""
    step = len(X) // 2000 + 1
    X, uncentred = X[::step], encoding | {"centre": 0}
    blocks = row_blocks(len(X), FEATURE_BUDGET)
    totals = [expand(NUMPY, uncentred, X[rows]).sum(axis=0) for rows in blocks]
    return np.sum(totals, axis=0) / len(X)
