"""Features of free text: its length, and the log-odds of a linear model of its words.

The model is a logistic regression on the TF-IDF of hashed words and pairs of words. It
is cross-fitted: a training row gets the score of the model that left its fold out, and
a new row the mean of all the models.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.utils import murmurhash3_32

from skimbal._columns.text import UNSPACED
from skimbal._encoding.base import DerivedColumn, Extractor, Texts
from skimbal._encoding.training_data import TrainingData
from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import balanced_sample
from skimbal._utils.namespace import Array, Namespace
from skimbal._utils.parallel import row_slices

N_MODELS = 5  # each leaves two of the folds out
MAX_TEXT_ROWS = 100_000
N_HASHES = 2**20

# A script that puts no spaces between words has each of its signs taken for one.
_split_into_terms = HashingVectorizer(
    token_pattern=rf"[{UNSPACED}!?]|[^\W{UNSPACED}]+", ngram_range=(1, 2)
).build_analyzer()


@saved_as("TextEncoder")
@dataclass(frozen=True)
class TextEncoder(Extractor):
    """The linear models of one column of text."""

    column: int
    terms: np.ndarray  # the hashes of those that are in two texts or more, sorted
    idf: np.ndarray  # each term's inverse document frequency
    coef: np.ndarray  # (terms, models, targets)
    intercept: np.ndarray  # (models, targets)

    @classmethod
    def fit(cls, data: TrainingData, column: int, rng: np.random.Generator) -> Self:
        if np.count_nonzero(data.labels.sizes) < 2:
            name = list(data.table.schema.column_kinds())[column]
            raise ValueError(
                f"Column {name!r} of X is free text, whose words are learned from the "
                "first chunk, but that has only one class. Start with several classes."
            )
        rows = balanced_sample(data.labels.class_rows, MAX_TEXT_ROWS, rng).rows
        texts, weights = data.table.texts[column][rows], data.weights[rows]
        counts = [_TermCounts.from_texts(texts[part]) for part in _slices(texts)]
        hashes = np.concatenate([part.hashes for part in counts])
        n_terms = np.concatenate([part.n_terms for part in counts])
        frequencies = np.bincount(hashes, np.repeat(weights, n_terms))
        terms = np.flatnonzero((frequencies > 1) & (np.bincount(hashes) > 1))
        idf = np.log((1 + weights.sum()) / (1 + frequencies[terms])) + 1
        parts = [part.tf_idf(terms, idf) for part in counts]
        features = sparse.vstack(parts, "csr", np.float32)

        shape = N_MODELS, len(data.targets)
        coef, intercept = np.zeros((len(terms), *shape), np.float32), np.zeros(shape)
        for model, k in np.ndindex(shape):
            train = np.flatnonzero(data.folds[rows] % N_MODELS != model)
            is_target = data.labels.codes[rows[train]] == data.targets[k]
            if len(terms) and is_target.any() and not is_target.all():
                fitted = LogisticRegression(
                    C=3, class_weight="balanced", solver="newton-cg", tol=1e-3
                ).fit(features[train], is_target, weights[train])
                coef[:, model, k] = fitted.coef_[0]
                intercept[model, k] = fitted.intercept_[0]
        return cls(column, terms, idf, coef, intercept)

    @property
    def outputs(self) -> list[DerivedColumn]:
        description = (
            f"length, and a score of {len(self.terms):,} words and pairs of words"
        )
        n_outputs = 1 + self.intercept.shape[1]
        return [DerivedColumn((self.column,), description)] * n_outputs

    def transform(self, xp: Namespace, cells: Array, texts: Texts) -> Array:
        column = texts[self.column]
        return _after_lengths(column, self._log_odds(column).sum(axis=1) / N_MODELS)

    def cross_fit(self, data: TrainingData) -> np.ndarray:
        column = data.table.texts[self.column]
        log_odds = self._log_odds(column)[np.arange(len(column)), data.folds % N_MODELS]
        return _after_lengths(column, log_odds)

    def _log_odds(self, texts: np.ndarray) -> np.ndarray:
        """Return each model's, of shape (rows, models, targets)."""
        counts = (_TermCounts.from_texts(texts[part]) for part in _slices(texts))
        parts = [part.tf_idf(self.terms, self.idf) @ self._flat_coef for part in counts]
        return np.concatenate(parts).reshape(-1, *self.intercept.shape) + self.intercept

    @cached_property
    def _flat_coef(self) -> np.ndarray:
        return self.coef.reshape(len(self.terms), self.intercept.size).astype(float)


@dataclass(frozen=True)
class _TermCounts:
    """The distinct terms of some texts, one text's after another's.

    These are `HashingVectorizer`'s counts. Its checks take longer than scoring a text.
    """

    rows: np.ndarray
    hashes: np.ndarray
    counts: np.ndarray
    n_texts: int

    @classmethod
    def from_texts(cls, texts: np.ndarray) -> Self:
        terms = [_split_into_terms(text) for text in texts]
        hashes = np.fromiter(map(murmurhash3_32, chain.from_iterable(terms)), np.int64)
        rows = np.arange(len(texts)).repeat(list(map(len, terms)))
        keys = rows * N_HASHES + abs(hashes) % N_HASHES
        keys, counts = np.unique(keys, return_counts=True)
        return cls(keys // N_HASHES, keys % N_HASHES, counts, len(texts))

    @property
    def n_terms(self) -> np.ndarray:
        return np.bincount(self.rows, minlength=self.n_texts)

    def tf_idf(self, terms: np.ndarray, idf: np.ndarray) -> sparse.csr_array:
        """Keep the known terms, damp their counts, and bring rows to unit length."""
        places = terms.searchsorted(self.hashes)
        is_known = places < len(terms)
        is_known[is_known] = terms[places[is_known]] == self.hashes[is_known]
        rows, places = self.rows[is_known], places[is_known]
        values = (1 + np.log(self.counts[is_known])) * idf[places]
        values /= np.sqrt(np.bincount(rows, values * values))[rows]
        starts = rows.searchsorted(np.arange(self.n_texts + 1))
        return sparse.csr_array((values, places, starts), (self.n_texts, len(terms)))


def _slices(texts: np.ndarray) -> list[slice]:
    return row_slices(len(texts), 1024)  # each of a text's terms is a Python string


def _after_lengths(texts: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    lengths = np.fromiter(map(len, texts), np.float64, len(texts))
    return np.concatenate([lengths[:, None], log_odds], axis=1)
