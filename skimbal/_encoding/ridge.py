"""One-against-the-rest ridge classifiers of sparse term counts.

As in NBSVM (Wang and Manning, 2012), each term is scaled by its naive Bayes log-count
ratio, so that the penalty falls lightly on the few terms that tell. All the classes are
solved together by conjugate gradients, which scikit-learn's `Ridge` cannot do when each
has its own scales and row weights.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

ALPHA = 3.0  # the penalty, for rows of unit length
PRIOR_COUNT = 10  # of each term in either class, before the log-count ratio is taken
# With many classes and terms, a few steps are taken. The first is near naive Bayes.
MIN_STEPS, MAX_STEPS, MAX_PRODUCTS = 2, 10, 2**30


@dataclass(frozen=True)
class TermMatrix:
    """Texts by terms, with what is known of the terms without any labels."""

    counts: sparse.csr_array
    idf: np.ndarray  # (terms, 1)
    mean_squares: np.ndarray  # of each term's counts

    @classmethod
    def from_counts(cls, counts: sparse.csr_array) -> Self:
        n_texts, n_terms = counts.shape
        frequencies = np.bincount(counts.indices, minlength=n_terms)
        idf = np.log(n_texts / np.maximum(frequencies, 1), dtype=np.float32) + 1
        squares = sparse.csr_array(
            (counts.data**2, counts.indices, counts.indptr), counts.shape
        )
        return cls(
            counts, idf[:, None], squares.T @ np.full(n_texts, 1 / n_texts, "f4")
        )

    def fit_ridge(
        self,
        is_target: np.ndarray,
        weights: np.ndarray,
        is_used: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return coefficients of shape (terms, targets), and each target's intercept.

        `is_target` is of shape (texts, targets), and `is_used` is a mask of the terms.
        Each target and its rest weigh the same. If either has no rows, it scores zero.
        """
        X, total = self.counts, weights.sum()
        ins, outs = (weights[:, None] * side for side in (is_target, ~is_target))
        has_both = ins.any(axis=0) & outs.any(axis=0)
        # Each of these has columns that sum to one, or to zero.
        ins, outs = (_divide(s * has_both, s.sum(axis=0)) for s in (ins, outs))
        mean_in, mean_out = X.T @ ins, X.T @ outs
        means, shares = (mean_in + mean_out) / 2, (ins + outs) / 2

        prior = PRIOR_COUNT * X.data.mean() / np.float32(total or 1)
        ratios = np.log((mean_in + prior) / (mean_out + prior))
        scales = np.sqrt(np.abs(ratios) * self.idf) * is_used[:, None]
        scales = _divide(scales, np.sqrt(self.mean_squares @ scales**2))
        penalty = np.float32(ALPHA / (total or 1))

        solution = np.zeros_like(scales)
        residual = scales * (mean_in - mean_out) / 2
        direction, norm = residual.copy(), _dots(residual, residual)
        n_steps = MAX_PRODUCTS // (X.nnz * len(norm))
        for _ in range(np.clip(n_steps, MIN_STEPS, MAX_STEPS)):
            coef = scales * direction
            scores = X @ coef - _dots(means, coef)
            product = scales * (X.T @ (shares * scores)) + penalty * direction
            step = _divide(norm, _dots(direction, product))
            solution += step * direction
            residual -= step * product
            norm, previous = _dots(residual, residual), norm
            direction = residual + _divide(norm, previous) * direction
        coef = scales * solution
        return coef, -_dots(means, coef)


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of columns."""
    return np.einsum("ij,ij->j", first, second)


def _divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide in single precision, and give zero where there is nothing to divide by."""
    return (top / np.where(bottom > 0, bottom, np.inf)).astype(np.float32)
