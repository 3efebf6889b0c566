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
    def fit(
        cls, data: TrainingData, column: int, rng: np.random.Generator
    ) -> Self | None:
        """Fit the models of a text column, or return None if they are of no use."""
        if np.count_nonzero(data.labels.sizes) < 2:
            name = data.table.schema.name(column)
            raise ValueError(
                f"Column {name!r} of X is free text, whose words are learned from the "
                "first chunk, but that has only one class. Start with several classes."
            )
        rows = balanced_sample(data.labels.class_rows, MAX_TEXT_ROWS, rng).rows
        texts, weights = data.table.texts[column][rows], data.weights[rows]
        counts = [_Terms.count(texts[part]) for part in _slices(texts)]
        hashes = np.concatenate([part.terms for part in counts])
        n_terms = [np.bincount(part.rows, minlength=part.n_texts) for part in counts]
        frequencies = np.bincount(hashes, np.repeat(weights, np.concatenate(n_terms)))
        terms = np.flatnonzero((frequencies > 1) & (np.bincount(hashes) > 1))
        idf = np.log((1 + weights.sum()) / (1 + frequencies[terms])) + 1
        parts = [part.tf_idf(terms, idf).to_matrix(len(terms)) for part in counts]
        features = sparse.vstack(parts, format="csr")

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
        return self._encode(column, models=np.full(len(column), N_MODELS))

    def cross_fit(self, data: TrainingData) -> np.ndarray:
        return self._encode(data.table.texts[self.column], data.folds % N_MODELS)

    def _encode(self, texts: np.ndarray, models: np.ndarray) -> np.ndarray:
        """Return each text's length, and its log-odds by one model of `_with_mean`."""
        coef, intercept = self._with_mean
        encoded = np.empty((len(texts), 1 + intercept.shape[1]))
        encoded[:, 0], encoded[:, 1:] = list(map(len, texts)), intercept[models]
        for part in _slices(texts):
            tf_idf = _Terms.count(texts[part]).tf_idf(self.terms, self.idf)
            weights = coef[tf_idf.terms, models[part][tf_idf.rows]]
            for k, products in enumerate(weights.T * tf_idf.values, start=1):
                encoded[part, k] += np.bincount(tf_idf.rows, products, tf_idf.n_texts)
        return encoded

    @cached_property
    def _with_mean(self) -> tuple[np.ndarray, np.ndarray]:
        """`coef` and `intercept`, with the mean of the models as one more model."""
        mean_coef = self.coef.mean(axis=1, keepdims=True, dtype=np.float64)
        return (
            np.concatenate([self.coef, mean_coef], axis=1),
            np.vstack([self.intercept, self.intercept.mean(axis=0)]),
        )


@dataclass(frozen=True)
class _Terms:
    """The entries of a sparse matrix of texts by terms.

    `HashingVectorizer` gives the same counts. Its checks, and even making a SciPy
    matrix, take longer than scoring one text.
    """

    rows: np.ndarray
    terms: np.ndarray
    values: np.ndarray
    n_texts: int

    @classmethod
    def count(cls, texts: np.ndarray) -> Self:
        """Count each text's terms, by their hashes."""
        terms = [_split_into_terms(text) for text in texts]
        hashes = np.fromiter(map(murmurhash3_32, chain.from_iterable(terms)), np.int64)
        rows = np.arange(len(texts)).repeat(list(map(len, terms)))
        keys = rows * N_HASHES + abs(hashes) % N_HASHES
        keys, counts = np.unique(keys, return_counts=True)
        return cls(*np.divmod(keys, N_HASHES), counts, len(texts))

    def tf_idf(self, known: np.ndarray, idf: np.ndarray) -> "_Terms":
        """Keep the `known` terms, as positions among those, and weigh their counts.

        The counts are damped by a logarithm, and each row is brought to unit length.
        """
        places = known.searchsorted(self.terms)
        is_known = places < len(known)
        is_known[is_known] = known[places[is_known]] == self.terms[is_known]
        rows, places = self.rows[is_known], places[is_known]
        values = (1 + np.log(self.values[is_known])) * idf[places]
        values /= np.sqrt(np.bincount(rows, values * values))[rows]
        return _Terms(rows, places, values, self.n_texts)

    def to_matrix(self, n_terms: int) -> sparse.csr_array:
        entries = self.values, (self.rows, self.terms)
        return sparse.csr_array(entries, (self.n_texts, n_terms), np.float32)


def _slices(texts: np.ndarray) -> list[slice]:
    return row_slices(len(texts), 1024)  # each of a text's terms is a Python string
