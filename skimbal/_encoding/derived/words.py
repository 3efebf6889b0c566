"""Free text, as the score of a linear model of its words and pairs of words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.utils import murmurhash3_32

from skimbal._columns.text import UNSPACED
from skimbal._encoding.derived.derivation import Cells, Derivation, Evidence
from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import balanced_sample
from skimbal._utils.namespace import FLOATS, Array, Namespace
from skimbal._utils.parallel import row_slices

N_MODELS = 5  # each leaves two of the folds out
MAX_TEXT_ROWS = 100_000

# A script that puts no spaces between words has each of its signs taken for one.
_VECTORISER = HashingVectorizer(
    token_pattern=rf"[{UNSPACED}!?]|[^\W{UNSPACED}]+",
    ngram_range=(1, 2),
    alternate_sign=False,
    norm=None,
    dtype=np.float32,
)
_terms_of = _VECTORISER.build_analyzer()


@saved_as("TextScore")
@dataclass(frozen=True)
class TextScore(Derivation):
    """A text's log-odds of each target class, by logistic regression on TF-IDF.

    New rows get the mean of several models, and a training row that of the one which
    left its fold out. The text's length is a further column.
    """

    column: int
    terms: np.ndarray  # the hashes of those that are in two texts or more, sorted
    rarity: np.ndarray  # each term's inverse document frequency
    slopes: np.ndarray  # (terms, models, targets)
    intercepts: np.ndarray  # (models, targets)

    @classmethod
    def learn(cls, evidence: Evidence, column: int, rng: np.random.Generator) -> Self:
        rows = balanced_sample(evidence.labels.class_rows, MAX_TEXT_ROWS, rng).rows
        counts = _VECTORISER.transform(evidence.table.texts[column][rows])
        weights, codes = evidence.weights[rows], evidence.labels.codes[rows]
        of_entry = np.repeat(weights, np.diff(counts.indptr))
        n_texts = np.bincount(counts.indices, of_entry)
        terms = np.flatnonzero((n_texts > 1) & (np.bincount(counts.indices) > 1))
        rarity = np.log((1 + weights.sum()) / (1 + n_texts[terms])) + 1
        features = _tf_idf(counts, terms, rarity).astype(np.float32)

        shape = N_MODELS, len(evidence.targets)
        slopes, intercepts = np.zeros((len(terms), *shape), np.float32), np.zeros(shape)
        for model, k in np.ndindex(shape):
            own = np.flatnonzero(evidence.folds[rows] % N_MODELS != model)
            is_target = codes[own] == evidence.targets[k]
            if len(terms) and is_target.any() and not is_target.all():
                fitted = LogisticRegression(
                    C=3, class_weight="balanced", solver="newton-cg", tol=1e-3
                ).fit(features[own], is_target, weights[own])
                slopes[:, model, k], intercepts[model, k] = (
                    fitted.coef_[0],
                    fitted.intercept_[0],
                )
        return cls(column, terms, rarity, slopes, intercepts)

    @property
    def sources(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return 1 + self.intercepts.shape[1]

    def describe(self, names: Sequence[object]) -> str:
        return f"length, and a score of {len(self.terms):,} words and pairs of words"

    def served(self, xp: Namespace, cells: Cells) -> Array:
        texts = cells.texts[self.column]
        if xp is FLOATS:
            return [len(texts[0]), *self._scores_of_one(texts[0]).mean(axis=0)]
        return np.column_stack([_lengths(texts), self._scores(texts).mean(axis=1)])

    def for_training(self, evidence: Evidence) -> np.ndarray:
        texts = evidence.table.texts[self.column]
        own = self._scores(texts)[np.arange(len(texts)), evidence.folds % N_MODELS]
        return np.column_stack([_lengths(texts), own])

    def _scores(self, texts: np.ndarray) -> np.ndarray:
        """Return each model's log-odds, of shape (rows, models, targets)."""
        parts = [
            _tf_idf(_VECTORISER.transform(texts[rows]), self.terms, self.rarity)
            @ self._flat_slopes
            for rows in row_slices(len(texts), 32)
        ]
        return (
            np.concatenate(parts).reshape(-1, *self.intercepts.shape) + self.intercepts
        )

    def _scores_of_one(self, text: str) -> np.ndarray:
        """Do the same for one text, without the vectoriser's slow checks."""
        hashes = np.array([murmurhash3_32(term) for term in _terms_of(text)], np.int64)
        found, counts = np.unique(
            abs(hashes) % _VECTORISER.n_features, return_counts=True
        )
        _, at, values = _weigh(0 * found, found, counts, self.terms, self.rarity)
        scores = values @ self._flat_slopes[at]
        return scores.reshape(self.intercepts.shape) + self.intercepts

    @cached_property
    def _flat_slopes(self) -> np.ndarray:
        return self.slopes.reshape(len(self.terms), self.intercepts.size).astype(float)


def _lengths(texts: np.ndarray) -> np.ndarray:
    return np.fromiter(map(len, texts), np.float64, len(texts))


def _tf_idf(
    counts: sparse.csr_matrix, terms: np.ndarray, rarity: np.ndarray
) -> sparse.csr_array:
    entries = counts.tocoo()
    rows, at, values = _weigh(entries.row, entries.col, entries.data, terms, rarity)
    return sparse.csr_array((values, (rows, at)), (counts.shape[0], len(terms)))


def _weigh(
    rows: np.ndarray,
    hashes: np.ndarray,
    counts: np.ndarray,
    terms: np.ndarray,
    rarity: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep the known terms, damp their counts, and bring each row to unit length.

    Returns the rows, the positions in `terms` and the values of a sparse matrix.
    """
    at = terms.searchsorted(hashes)
    is_known = at < len(terms)
    is_known[is_known] = terms[at[is_known]] == hashes[is_known]
    rows, at = rows[is_known], at[is_known]
    values = (1 + np.log(counts[is_known], dtype=np.float64)) * rarity[at]
    return rows, at, values / np.sqrt(np.bincount(rows, values * values))[rows]
