"""Features of text: the score of a linear model of its terms, for each class.

The models are cross-fitted: a training row gets the score of the model that left its
fold out, and a new row the mean of all the models.

Free text is always read, by its length and all its hashed n-grams and words. Other
strings are read by a few of their substrings, which can be exported, and only if that
predicts held-out labels better than their own category does.
"""

from dataclasses import dataclass
from functools import cached_property, partial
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
        terms = _commonest(counts, is_target.shape[1])
        counts, weights = counts[:, terms], _model_weights(data, rows)
        return cls(column, terms, *_fit_models(counts, is_target, weights))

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
        return self._encode_out_of_fold(texts, data.folds)

    def term_sums(self, texts: np.ndarray) -> np.ndarray:
        """Return what the terms of each text add to the scores, whatever its length."""
        encoded = self._encode_in_slices(np.append(texts, ""), MEAN_MODEL)
        sums = (encoded[:, 1:] - self.intercept.mean(axis=0)) * np.sqrt(encoded[:, :1])
        return sums[:-1] - sums[-1]  # less the terms that even a blank text has

    def _encode_out_of_fold(self, texts: np.ndarray, folds: np.ndarray) -> np.ndarray:
        encoded = np.empty((len(texts), len(self.outputs)))
        for model in np.unique(folds % N_MODELS):
            is_held_out = folds % N_MODELS == model
            encoded[is_held_out] = self._encode_in_slices(texts[is_held_out], model)
        return encoded

    def _encode_in_slices(self, texts: np.ndarray, model: int) -> np.ndarray:
        if len(texts) == 1:
            return self._encode(texts, model)
        slices = _slices(texts, width=self.intercept.shape[1])
        return np.vstack([self._encode(texts[part], model) for part in slices])

    def _encode(self, texts: np.ndarray, model: int) -> np.ndarray:
        """Return each text's length and scores, with no sparse matrix on the way."""
        buffer = Buffer.join(map(fold, texts))
        sums = sum(
            weight * np.add.reduceat(self._look_up(hashes, model), bounds[:-1])
            for hashes, bounds, weight in hash_terms(buffer)
        )
        lengths, intercept = buffer.sizes[:, None], self._models[model][1]
        return np.concatenate([lengths, sums / np.sqrt(lengths) + intercept], axis=1)

    def _look_up(self, hashes: np.ndarray, model: int) -> np.ndarray:
        """Return the coefficients of some hashes. Wrapping spares a check of each."""
        if model == MEAN_MODEL and self.intercept.shape[1] == 1:
            return self._coef_by_hash.take(hashes, 0, None, "wrap")
        return self._models[model][0].take(self._places.take(hashes), axis=0)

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
    def _coef_by_hash(self) -> np.ndarray:
        """The mean model's, in a table that would be too large for many classes."""
        return self._models[MEAN_MODEL][0][self._places]

    @cached_property
    def _models(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The coefficients and intercepts of each model, and then of their mean.

        A last row of zeros stands for any other term.
        """
        mean = self.coef.mean(axis=1, dtype=self.intercept.dtype)
        coefs = [*self.coef.swapaxes(0, 1), mean]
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
        _, first, values, counts = np.unique(
            data.column(column),
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        is_rare = _count_elsewhere(data, values, data.weights) < MIN_COMMON_ROWS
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
        is_target = _is_target(data, rows)
        terms = _commonest(has, is_target.shape[1])
        keys, has = keys[terms], has[:, terms][inverse]

        # What carries over to a new value is what many values share, not many rows.
        shares = np.minimum(MIN_COMMON_ROWS / counts[values[rows]], 1)
        weights = shares * _model_weights(data, rows)
        is_chosen = np.array([_strongest(has, is_target, own) for own in weights])
        terms = np.flatnonzero(is_chosen.any(axis=0))
        models = _fit_models(has[:, terms], is_target, weights, is_chosen[:, terms])
        encoder = cls(column, keys[terms], *models)

        tested = rows[is_rare[rows]]
        scores = encoder._encode_out_of_fold(texts[values[tested]], data.folds[tested])
        helps = _z_score(data, values, tested, scores) > MIN_SUBSTRING_Z
        return encoder if helps else None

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


def _model_weights(data: TrainingData, rows: np.ndarray) -> np.ndarray:
    """Return each model's row weights, with zero for the rows that it leaves out."""
    is_used = data.folds[rows] % N_MODELS != np.arange(N_MODELS)[:, None]
    return data.weights[rows] * is_used


def _fit_models(
    counts: sparse.csr_array,
    is_target: np.ndarray,
    weights: np.ndarray,
    is_chosen: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `coef` and `intercept`, given each model's weights and mask of terms."""
    matrix = TermMatrix.from_counts(counts)
    masks = np.ones((N_MODELS, 1), bool) if is_chosen is None else is_chosen
    models = map(partial(matrix.fit_ridge, is_target), weights, masks)
    coef, intercept = zip(*models, strict=True)
    return np.stack(coef, axis=1), np.stack(intercept)


def _commonest(counts: sparse.csr_array, n_targets: int) -> np.ndarray:
    """Return the terms that are in two texts or more, as far as there is room."""
    frequencies = np.bincount(counts.indices)
    terms = np.flatnonzero(frequencies > 1)
    order = np.argsort(-frequencies[terms], stable=True)
    return np.sort(terms[order[: MAX_COEFFICIENTS // n_targets]])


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
    """Mark the terms of the highest Poisson deviance, as many for each target."""
    hits = weights[:, None] * is_target
    expected = np.outer(has.T @ weights, hits.sum(axis=0) / (weights.sum() or 1))
    deviances = kl_div(has.T @ hits, expected)
    n_each = np.clip(MAX_SUBSTRINGS // is_target.shape[1], 1, len(deviances))
    is_chosen = np.zeros(len(deviances), bool)
    is_chosen[np.argpartition(deviances, -n_each, axis=0)[-n_each:]] = True
    return is_chosen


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
    variance = max(float(by_value @ by_value), expected_variance, 1e-12)
    return by_value.sum() / np.sqrt(variance)
