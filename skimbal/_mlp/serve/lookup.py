"""Features times a kernel, without forming the features.

A column's ramps times their weights are a piecewise linear function of its value, so
the product can be interpolated between the two knots around it. Of a column's flags,
at most one is set. Either way, the cost does not grow with the number of features.

Cells here have the shape (columns, rows), which gives NumPy the longest loops.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._encoding.flags import Flags
from skimbal._encoding.numbers import Ramps


@dataclass(frozen=True)
class Picks:
    """Some lines of a table, and how much to take of each, as (picks, rows)."""

    lines: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Steps:
    """Rising values for each of several columns, one column's after another's."""

    first: np.ndarray  # (columns, 1) the position of each column's first
    later: np.ndarray  # (most, columns, 1) the values after it, padded with infinity

    @classmethod
    def of(cls, values: np.ndarray, sizes: np.ndarray) -> Self:
        first = sizes.cumsum() - sizes
        depths = np.arange(1, sizes.max())[:, None]
        later = np.where(
            depths < sizes, values.take(first + depths, mode="clip"), np.inf
        )
        return cls(first[:, None], later[:, :, None])

    def reached(self, cells: np.ndarray) -> np.ndarray:
        """Return the position of the last value up to each cell, or else the first."""
        passed = (cells >= self.later).view(np.uint8)
        return self.first + passed.sum(axis=0, dtype=np.min_scalar_type(len(passed)))


@dataclass(frozen=True)
class RampLookup:
    """The product of each column's ramps with a kernel, at each edge of its bins."""

    columns: np.ndarray
    ramps: Ramps
    steps: Steps
    table: np.ndarray  # (edges, units)

    @classmethod
    def of(cls, ramps: Ramps, weights: np.ndarray) -> Self:
        # At a column's k-th edge, its first k ramps are one and the others zero.
        by_column = np.split(weights, ramps.n_bins.cumsum()[:-1])
        table = [np.tri(len(own) + 1, len(own), -1) @ own for own in by_column]
        steps = Steps.of(ramps.low, ramps.n_bins)
        return cls(ramps.columns, ramps, steps, np.concatenate(table))

    @np.errstate(over="ignore")
    def picks(self, cells: np.ndarray) -> list[Picks]:
        ramps = self.ramps
        np.copyto(cells, ramps.fill[:, None], where=np.isnan(cells))
        bins = self.steps.reached(cells)
        cells -= ramps.low.take(bins)
        cells /= (ramps.high - ramps.low).take(bins)
        shares = cells.clip(0, 1, out=cells)
        below = bins + np.arange(len(cells))[:, None]  # each column has one more edge
        return [Picks(below, 1 - shares), Picks(below + 1, shares)]


@dataclass(frozen=True)
class FlagLookup:
    """The weights of each column's flags, in the order of their values."""

    columns: np.ndarray
    values: np.ndarray
    tolerances: np.ndarray
    steps: Steps
    table: np.ndarray  # (flags, units)

    @classmethod
    def of(cls, flags: Flags, weights: np.ndarray) -> Self:
        order = np.lexsort((flags.values, flags.columns))
        values, tolerances = flags.values[order], flags.tolerances[order]
        columns, sizes = np.unique(flags.columns, return_counts=True)
        steps = Steps.of(values - 2 * tolerances, sizes)
        return cls(columns, values, tolerances, steps, weights[order])

    def picks(self, cells: np.ndarray) -> list[Picks]:
        at = self.steps.reached(cells)
        distances = np.abs(cells - self.values.take(at))
        return [Picks(at, distances <= self.tolerances.take(at))]


Lookup = RampLookup | FlagLookup


@dataclass(frozen=True)
class Lookups:
    """Several lookups, summed in one sparse product."""

    each: tuple[Lookup, ...]
    table: np.ndarray  # all their tables, in turn

    @classmethod
    def of(cls, each: Sequence[Lookup], dtype: type[np.floating]) -> Self:
        return cls(tuple(each), np.concatenate([e.table for e in each], dtype=dtype))

    def product(self, cells: Sequence[np.ndarray]) -> np.ndarray:
        """Map each lookup's cells, which it may overwrite, to (rows, units)."""
        lines, shares, start = [], [], 0
        for lookup, own in zip(self.each, cells, strict=True):
            for picks in lookup.picks(own):
                lines.append(picks.lines + start)
                shares.append(picks.shares)
            start += len(lookup.table)
        by_row = np.concatenate(lines, dtype=np.int32).T.copy()
        mixture = sparse.csr_array(
            (
                np.concatenate(shares, dtype=self.table.dtype).T.ravel(),
                by_row.ravel(),
                np.arange(0, by_row.size + 1, by_row.shape[1], dtype=np.int32),
            ),
            (len(by_row), len(self.table)),
        )
        mixture.eliminate_zeros()  # whole numbers mostly lie on an edge
        return mixture @ self.table
