"""Ramps times a kernel, without forming the ramps.

A column's ramps times their weights are a piecewise linear function of its value. So
the product can be interpolated between the two knots around the value, at a cost that
does not grow with the number of bins.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._features.numbers import Ramps


@dataclass(frozen=True)
class Lookup:
    """The product of each column's ramps with a kernel, at each edge of its bins."""

    columns: np.ndarray
    fill: np.ndarray  # (columns,)
    knots: np.ndarray  # the bins' edges, one column's after another's
    products: np.ndarray  # (knots, units)
    first: np.ndarray  # (columns,) the position in `knots` of each column's first
    last: np.ndarray
    inner: np.ndarray  # (most, 1, columns) the knots between, padded with infinity

    @classmethod
    def of(cls, ramps: Ramps, centre: np.ndarray, weights: np.ndarray) -> Self:
        """Tabulate ``(features - centre) @ weights``."""
        inner = np.full((ramps.n_bins.max() - 1, 1, len(ramps.columns)), np.inf)
        knots, products, start = [], [], 0
        for j, n_bins in enumerate(ramps.n_bins):
            own = slice(start, start + n_bins)
            knots.append(np.append(ramps.low[start], ramps.high[own]))
            inner[: n_bins - 1, 0, j] = knots[-1][1:-1]
            # At the k-th knot, the first k ramps are one and the others zero.
            features = np.tri(n_bins + 1, n_bins, -1)
            products.append((features - centre[own]) @ weights[own])
            start += n_bins
        last = np.cumsum(ramps.n_bins + 1) - 1
        return cls(
            columns=ramps.columns,
            fill=ramps.fill,
            knots=np.concatenate(knots),
            products=np.concatenate(products, dtype=np.float32),
            first=last - ramps.n_bins,
            last=last,
            inner=inner,
        )

    def product(self, cells: np.ndarray) -> np.ndarray:
        """Map cells of shape (rows, columns) to a product of shape (rows, units)."""
        filled = np.where(np.isnan(cells), self.fill, cells)
        x = filled.clip(self.knots[self.first], self.knots[self.last])
        below = self.first + (x >= self.inner).sum(axis=0, dtype=np.uint8)
        low, high = self.knots.take(below), self.knots.take(below + 1)
        share = (x - low) / (high - low)

        # A sparse matrix with each row's shares of the knots, two for each column.
        shares = np.concatenate([1 - share, share], axis=1, dtype=np.float32)
        knots = np.concatenate([below, below + 1], axis=1)
        starts = np.arange(0, knots.size + 1, knots.shape[1])
        mixture = sparse.csr_array(
            (shares.ravel(), knots.ravel(), starts), (len(x), len(self.knots))
        )
        return mixture @ self.products
