"""A covariance held as its factor: the rows' distances from their class means."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from skimbal._fisher.products import copy_rows, move_origin
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels


@dataclass(frozen=True)
class Residuals:
    """The matrix R, with a row for each training row, whose R'R is the covariance.

    Subtracting the means would fill sparse rows, so it is done to their products.
    """

    rows: Matrix  # by class, each about an origin that lies near its class's mean
    codes: np.ndarray
    shares: np.ndarray  # (n_classes, n_rows) Of each row in each class's weight.
    lengths: np.ndarray  # (n_rows, 1) What each centred row is multiplied by.
    means: np.ndarray

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")
    def of(cls, X: Matrix, labels: Labels, factors: np.ndarray) -> Self:
        """Describe the sum of each class's scatter times its entry in `factors`."""
        order = np.concatenate(labels.class_rows)
        rows, codes = copy_rows(X, order), labels.codes[order]
        weights = labels.row_weights[order]
        shares = np.zeros((len(factors), len(order)))
        shares[codes, np.arange(len(order))] = weights / labels.totals[codes]
        origins, ends = np.zeros((len(factors), X.shape[1])), labels.sizes.cumsum()
        for code in np.flatnonzero(labels.sizes):
            span = slice(ends[code] - labels.sizes[code], ends[code])
            origins[code] = move_origin(rows, span, shares[code].argmax())
        lengths = np.sqrt(weights * factors[codes])[:, np.newaxis]
        return cls(rows, codes, shares, lengths, origins + shares @ rows)

    def __len__(self) -> int:
        return len(self.codes)

    @np.errstate(invalid="ignore", over="ignore")
    def variances(self) -> np.ndarray:
        """Return the diagonal of R'R."""
        weights = self.lengths.ravel() ** 2
        totals = np.bincount(self.codes, weights, len(self.shares))
        about_origins = weights @ self.rows**2
        return np.maximum(about_origins - totals @ (self.shares @ self.rows) ** 2, 0)

    def scaled(self, factors: np.ndarray) -> Self:
        """Multiply each column of R by a factor."""
        if isinstance(self.rows, np.ndarray):
            return replace(self, rows=self.rows * factors)
        return replace(self, rows=self.rows @ sparse.diags_array(factors))

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """Return R times `vectors`."""
        return self._centre(self.rows @ vectors)

    def combine(self, amounts: np.ndarray) -> np.ndarray:
        """Return R' times `amounts`: sums of its rows, one a column."""
        amounts = self.lengths * amounts
        by_class = np.zeros((len(self.shares), amounts.shape[1]))
        np.add.at(by_class, self.codes, amounts)
        return ((amounts - self.shares.T @ by_class).T @ self.rows).T

    def gram(self) -> np.ndarray:
        """Return RR', which has the covariance's non-zero eigenvalues."""
        return self._centre(self._centre(_dense(self.rows @ self.rows.T)).T)

    def covariance(self) -> np.ndarray:
        """Return R'R."""
        factor = self._centre(_dense(self.rows.copy()))
        return factor.T @ factor

    def _centre(self, values: np.ndarray) -> np.ndarray:
        """Subtract the class means and scale the rows, in place."""
        values -= (self.shares @ values)[self.codes]
        values *= self.lengths
        return values


def _dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
