"""Features of text: the score of a linear model of its terms, for each class.

The models are cross-fitted: a training row gets the score of the model that left its
fold out, and a new row the mean of all the models.

Free text is always read, by its length and all its hashed n-grams and words. Other
strings are read by a few of their substrings, which can be exported, and only if that
predicts held-out labels better than their own category does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from skimbal._columns.text import ShortText
from skimbal._encoding.base import DerivedColumn, Extractor, Texts
from skimbal._encoding.ngrams import HASH_BITS, Buffer, fold, hash_terms
from skimbal._encoding.ridge import TermMatrix
from skimbal._encoding.substrings import find_substrings, list_substrings
from skimbal._encoding.training_data import TrainingData
from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import balanced_sample
from skimbal._utils.namespace import Array, Namespace

N_MODELS = 5  # each leaves two of the folds out
MEAN_MODEL = N_MODELS  # the position of their mean, after them
# The size of the sample that is learned from.
MAX_ROWS, MAX_TEXT_CHARACTERS, MAX_SHORT_TEXT_CHARACTERS = 100_000, 2**24, 2**19
MAX_COEFFICIENTS = 2**21  # of one model, so that many classes get fewer terms
MAX_BINNED_SCORES = 8  # more would take the other columns' bins
SLICE_CHARACTERS = 2**17  # are scored at once, so that their arrays stay in the cache

MAX_SUBSTRINGS = 128  # of one model
# A value with fewer rows than this is rare: its own category says little about it.
MIN_COMMON_ROWS = 5
MIN_SUBSTRING_Z = 4


@saved_as("TextEncoder")
@dataclass(frozen=True)
class TextEncoder(Extractor):
    """The linear models of one column of text."""

    column: int
    terms: np.ndarray  # the hashes of those that are in two texts or more, sorted
    coef: np.ndarray  # (terms, models, targets)
    intercept: np.ndarray  # (models, targets)

    @classmethod
    def fit(
        cls, data: TrainingData, column: int, rng: np.random.Generator
    ) -> "TextEncoder | None":
        """Fit the models of a text column, or return None if they are of no use."""
        if np.count_nonzero(data.labels.sizes) < 2:
            return None
        if isinstance(data.table.schema.kind(column), ShortText):
            return SubstringEncoder.fit(data, column, rng)
        texts = data.table.texts[column]
        rows = _sample_rows(data, MAX_TEXT_CHARACTERS / _mean_length(texts), rng)
        is_target, texts = _is_target(data, rows), texts[rows]
        counts = sparse.vstack([_count_terms(texts[s]) for s in _slices(texts)], "csr")

        frequencies = np.bincount(counts.indices)
        terms = np.flatnonzero(frequencies > 1)
        commonest = np.argsort(-frequencies[terms], stable=True)
        terms = np.sort(terms[commonest[: MAX_COEFFICIENTS // is_target.shape[1]]])
        matrix = TermMatrix.from_counts(counts[:, terms])
        models = [matrix.fit_ridge(is_target, w) for w in _model_weights(data, rows)]
        coef, intercept = zip(*models, strict=True)
        return cls(column, terms, np.stack(coef, axis=1), np.stack(intercept))

    @property
    def outputs(self) -> list[DerivedColumn]:
        description = f"length, and a score of {len(self.terms):,} words and n-grams"
        length = DerivedColumn((self.column,), description)
        return [length, *self._score_outputs(description)]

    def transform(self, xp: Namespace, cells: Array, texts: Texts) -> Array:
        if self.column not in texts:  # as in a matrix, where every string is missing
            blank = self._encode(np.array([""], object), MEAN_MODEL)
            return xp.where(xp.isnan(cells), blank, blank)
        return self._encode_in_slices(texts[self.column], MEAN_MODEL)

    def cross_fit(self, data: TrainingData) -> np.ndarray:
        texts = data.table.texts.get(self.column, np.full(len(data), "", object))
        encoded = np.empty((len(data), len(self.outputs)))
        for model in range(N_MODELS):
            if (is_held_out := data.folds % N_MODELS == model).any():
                encoded[is_held_out] = self._encode_in_slices(texts[is_held_out], model)
        return encoded

    def _encode_in_slices(self, texts: np.ndarray, model: int) -> np.ndarray:
        if len(texts) == 1:
            return self._encode(texts, model)
        slices = _slices(texts, width=self.intercept.shape[1])
        return np.vstack([self._encode(texts[part], model) for part in slices])

    def _encode(self, texts: np.ndarray, model: int) -> np.ndarray:
        """Return each text's length and scores, with no sparse matrix on the way."""
        coef, intercept = self._models[model]
        buffer, sums = Buffer.join(map(fold, texts)), 0.0
        for hashes, bounds, weight in hash_terms(buffer):
            of_terms = coef.take(self._places.take(hashes), axis=0)
            sums += weight * np.add.reduceat(of_terms, bounds[:-1])
        lengths = buffer.sizes[:, None]
        return np.concatenate([lengths, sums / np.sqrt(lengths) + intercept], axis=1)

    def _score_outputs(self, description: str) -> list[DerivedColumn]:
        n_scores = self.intercept.shape[1]
        is_weak = n_scores > MAX_BINNED_SCORES
        return [DerivedColumn((self.column,), description, is_weak=is_weak)] * n_scores

    @cached_property
    def _places(self) -> np.ndarray:
        """Each hash's position among the terms, or else the one after them."""
        places = np.full(2**HASH_BITS, len(self.terms), np.int32)
        places[self.terms] = np.arange(len(self.terms))
        return places

    @cached_property
    def _models(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The coefficients and intercepts of each model, and then of their mean.

        A last row of zeros stands for any other term.
        """
        coefs = [*self.coef.swapaxes(0, 1), self.coef.mean(axis=1)]
        intercepts = [*self.intercept, self.intercept.mean(axis=0)]
        padded = (np.pad(coef, ((0, 1), (0, 0))) for coef in coefs)
        return list(zip(padded, intercepts, strict=True))


@saved_as("SubstringEncoder")
@dataclass(frozen=True)
class SubstringEncoder(TextEncoder):
    """Linear models of which substrings a text has. The `terms` are their keys."""

    @classmethod
    def fit(
        cls, data: TrainingData, column: int, rng: np.random.Generator
    ) -> Self | None:
        """Fit the models, or return None if they add nothing to the column's values."""
        _, first, values, counts = np.unique(data.column(column), True, True, True)
        n_elsewhere = _count_elsewhere(data, values, data.weights)
        is_rare = n_elsewhere < MIN_COMMON_ROWS
        sizes = np.bincount(data.labels.codes[is_rare], minlength=1)
        if sizes.sum() - sizes.max() < MIN_SUBSTRING_Z**2 / 2:
            return None  # so few could not pass the test

        texts = data.table.texts[column][first]
        per_row = _mean_length(texts) * len(texts) / len(data)
        rows = _sample_rows(data, MAX_SHORT_TEXT_CHARACTERS / per_row, rng)
        distinct, inverse = np.unique(values[rows], return_inverse=True)
        keys, has = list_substrings(texts[distinct])
        if not len(keys):
            return None

        # What carries over to a new value is what many values share, not many rows.
        shares = np.minimum(MIN_COMMON_ROWS / counts[values[rows]], 1)
        weights = [shares * own for own in _model_weights(data, rows)]
        is_target, has = _is_target(data, rows), has[inverse]
        chosen = [_strongest(has, is_target, own) for own in weights]
        used = np.unique(chosen)
        matrix = TermMatrix.from_counts(has[:, used])
        coef, intercept = zip(
            *(
                matrix.fit_ridge(is_target, own, np.isin(used, terms))
                for own, terms in zip(weights, chosen, strict=True)
            ),
            strict=True,
        )
        scores = np.empty(is_target.shape)
        for model in range(N_MODELS):
            is_held_out = data.folds[rows] % N_MODELS == model
            scores[is_held_out] = matrix.counts[is_held_out] @ coef[model]
        if (
            _z_score(data, values, rows[is_rare[rows]], scores[is_rare[rows]])
            < MIN_SUBSTRING_Z
        ):
            return None
        return cls(column, keys[used], np.stack(coef, axis=1), np.stack(intercept))

    @property
    def outputs(self) -> list[DerivedColumn]:
        return self._score_outputs(f"a score of {len(self.terms):,} substrings")

    def score(self, has: Array, model: int = MEAN_MODEL) -> Array:
        """Map a mask of shape (texts, terms) to the scores."""
        coef, intercept = self._models[model]
        return has.astype(np.float64) @ coef[:-1] + intercept

    def _encode(self, texts: np.ndarray, model: int) -> np.ndarray:
        return self.score(find_substrings(texts, self.terms), model)


def _targets(data: TrainingData) -> np.ndarray:
    """Return the classes that have a score: the rarer of two, or else all."""
    sizes = data.labels.sizes
    classes = np.argsort(sizes, stable=True)[-np.count_nonzero(sizes) :]
    return classes[:1] if len(classes) == 2 else classes


def _is_target(data: TrainingData, rows: np.ndarray) -> np.ndarray:
    return data.labels.codes[rows, None] == _targets(data)


def _model_weights(data: TrainingData, rows: np.ndarray) -> list[np.ndarray]:
    """Return the rows' weights in each model, which are zero if it leaves them out."""
    models = data.folds[rows] % N_MODELS
    return [data.weights[rows] * (models != model) for model in range(N_MODELS)]


def _sample_rows(
    data: TrainingData, size: float, rng: np.random.Generator
) -> np.ndarray:
    return balanced_sample(data.labels.class_rows, min(int(size), MAX_ROWS), rng).rows


def _mean_length(texts: np.ndarray) -> float:
    return sum(map(len, texts)) / len(texts) + 1


def _slices(texts: np.ndarray, width: int = 1) -> list[slice]:
    """Cut texts by their lengths, if each character takes `width` numbers."""
    ends = np.cumsum([len(text) + 8 for text in texts]) * width // SLICE_CHARACTERS
    starts = np.flatnonzero(np.diff(ends, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], None]))


def _count_terms(texts: np.ndarray) -> sparse.csr_array:
    """Return weighted counts of each hash, over the root of each text's length."""
    buffer = Buffer.join(map(fold, texts))
    scales, shape = buffer.sizes.astype(np.float32) ** -0.5, (len(texts), 2**HASH_BITS)
    counts = sparse.csr_array(shape, dtype=np.float32)
    for hashes, bounds, weight in hash_terms(buffer):
        values = (weight * scales).repeat(np.diff(bounds))
        counts += sparse.csr_array(
            (values, hashes.astype("i4"), bounds.astype("i4")), shape
        )
    return counts


def _strongest(
    has: sparse.csr_array, is_target: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the terms of the highest Poisson deviance, for each target in turn."""
    hits = weights[:, None] * is_target
    expected = np.outer(has.T @ weights, hits.sum(axis=0) / (weights.sum() or 1))
    order = np.argsort(-kl_div(has.T @ hits, expected), axis=0, stable=True)
    in_turn = order[:MAX_SUBSTRINGS].ravel()
    return in_turn[np.sort(np.unique(in_turn, return_index=True)[1])[:MAX_SUBSTRINGS]]


def _count_elsewhere(
    data: TrainingData, values: np.ndarray, amounts: np.ndarray
) -> np.ndarray:
    """For each row, total its value's amounts in the rows that its model trains on."""
    cells = values * N_MODELS + data.folds % N_MODELS
    totals = np.bincount(values, amounts)[values] - np.bincount(cells, amounts)[cells]
    return totals.round().astype(np.intp)


def _z_score(
    data: TrainingData, values: np.ndarray, rows: np.ndarray, scores: np.ndarray
) -> float:
    """Test whether held-out scores predict the labels of some rows of rare values.

    A row is compared only with those that have the same model, and whose values have
    as many rows and as many of the class elsewhere. So neither the period nor anything
    that target encoding knows can count.
    """
    weights = data.weights[rows]
    bins = (
        _count_elsewhere(data, values, data.weights) * N_MODELS + data.folds % N_MODELS
    )
    products, expected_variance = np.zeros(len(rows)), 0.0
    for target, score in zip(_targets(data), scores.T, strict=True):
        is_target = data.labels.codes == target
        hits = _count_elsewhere(data, values, data.weights * is_target)
        own = (bins * MIN_COMMON_ROWS + hits)[rows]
        totals = np.maximum(np.bincount(own, weights), 1e-12)
        share, mean = (
            (np.bincount(own, weights * x) / totals)[own]
            for x in (is_target[rows], score)
        )
        products += weights * (is_target[rows] - share) * (score - mean)
        expected_variance += (weights * (score - mean)) ** 2 @ (share * (1 - share))
    by_value = np.bincount(values[rows], products)  # since a value's rows are related
    return by_value.sum() / np.sqrt(max(by_value @ by_value, expected_variance, 1e-12))
