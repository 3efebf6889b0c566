"""Training the final model and the folds' models, for scores on held-out rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory, effective_n_jobs
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from skimbal._core.arrays import Metadata, take, take_metadata
from skimbal._core.held_out import HeldOut
from skimbal._core.labels import Labels
from skimbal._core.scores import Margins, saturation
from skimbal._core.splits import Split
from skimbal._threshold.cache.store import fit_cached
from skimbal._threshold.folds import Folds
from skimbal._threshold.response import Response

# Enough rows to compare two models' scales, and a bound on the cost of scoring them.
_MAX_REFERENCE_ROWS = 50_000


@dataclass(frozen=True)
class ScoredModel:
    """A fitted classifier, and held-out scores in its units if any were wanted."""

    estimator: BaseEstimator
    held_out: HeldOut | None


@dataclass(frozen=True)
class _FoldScores:
    """A fold's model's scores of its held-out rows, and of some that it trained on."""

    held_out: np.ndarray
    reference: np.ndarray


@dataclass(frozen=True)
class _FoldResult:
    scores: _FoldScores
    margins: _FoldScores | None  # only if the scores are saturated


@dataclass(frozen=True)
class Trainer:
    """Fits clones of `estimator` to rows of one data set, and scores other rows."""

    estimator: BaseEstimator
    X: Any
    labels: Labels
    metadata: Metadata
    response: Response
    memory: str | Path | Memory | None

    def fit(self, train: np.ndarray | None = None) -> BaseEstimator:
        """Return a model trained on the rows `train`, or on all."""
        return fit_cached(
            self.memory,
            clone(self.estimator),
            self._rows_of_X(train, train),
            (self.labels if train is None else self.labels[train]).y,
            take_metadata(self.metadata, train, len(self.labels)),
        )

    def hold_out(self, folds: Folds, n_jobs: int | None, verbose: int) -> ScoredModel:
        """Keep a single split's model. After several, train one on all the rows."""
        rows = folds.rows
        labels, bundles = self.labels[rows], folds.bundles[rows]
        if len(folds.splits) == 1:
            train = folds.splits[0].train
            model, X = self.fit(train), self._rows_of_X(rows, train)
            held_out = self.response.held_out(model, X, labels, bundles)
            return ScoredModel(model, replace(held_out, rows=rows, leaks=folds.leaks))

        references = _reference_rows(folds.splits, len(self.labels))
        if verbose or effective_n_jobs(n_jobs) > 1:
            tasks = map(delayed(self._score_fold), folds.splits, references)
            results = Parallel(n_jobs=n_jobs, verbose=verbose)(tasks)
        else:  # Parallel resets the warning filters, which is not safe among threads
            results = list(map(self._score_fold, folds.splits, references))
        is_reference = np.zeros(len(self.labels), bool)
        is_reference[np.concatenate(references)] = True
        model, X = self.fit(), self._rows_of_X(np.flatnonzero(is_reference), None)
        place_of = is_reference.cumsum() - 1
        places = [place_of[reference] for reference in references]
        by_fold = [result.scores for result in results]
        scores = _pool(by_fold, self.response.scores(model, X), places)

        margins = None
        if all(result.margins for result in results) and (
            (final := self.response.margins(model, X)) is not None
        ):
            margins = Margins(
                _pool([result.margins for result in results], final, places),
                saturation(np.concatenate([fold.held_out for fold in by_fold])),
            )
        sizes = tuple(len(split.test) for split in folds.splits)
        held_out = HeldOut(
            labels, scores, self.response.positive, sizes, rows, bundles, margins
        )
        return ScoredModel(model, held_out)

    def _score_fold(self, split: Split, reference: np.ndarray) -> _FoldResult:
        model, response = self.fit(split.train), self.response
        X_test = self._rows_of_X(split.test, split.train)
        X_seen = self._rows_of_X(reference, split.train)
        scores = _FoldScores(
            response.scores(model, X_test), response.scores(model, X_seen)
        )
        if (
            response.is_saturated(np.concatenate([scores.held_out, scores.reference]))
            and (of_test := response.margins(model, X_test)) is not None
            and (of_seen := response.margins(model, X_seen)) is not None
        ):
            return _FoldResult(scores, _FoldScores(of_test, of_seen))
        return _FoldResult(scores, None)

    def _rows_of_X(self, rows: np.ndarray | None, train: np.ndarray | None) -> Any:
        """Take rows and, of a precomputed kernel, the columns of the training rows."""
        X = take(self.X, rows)
        if train is not None and get_tags(self.estimator).input_tags.pairwise:
            return _safe_indexing(X, train, axis=1)
        return X


def _reference_rows(splits: list[Split], n_rows: int) -> list[np.ndarray]:
    """Sample each split's training rows, such that the samples mostly coincide."""
    if n_rows <= _MAX_REFERENCE_ROWS:
        return [split.train for split in splits]
    # A fixed stride could fall in step with the rows' groups, classes or folds.
    lots = np.random.default_rng(0).random(n_rows)
    return [
        split.train[lots[split.train] < _MAX_REFERENCE_ROWS / len(split.train)]
        for split in splits
    ]


def _pool(
    folds: list[_FoldScores], final: np.ndarray, places: list[np.ndarray]
) -> np.ndarray:
    """Join the folds' held-out scores, in the units of the final model's `final`.

    `places` are the positions in `final` of each fold's reference rows.
    """
    pairs = zip(folds, places, strict=True)
    return np.concatenate([align(f.held_out, f.reference, final[p]) for f, p in pairs])


def align(scores: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Carry a fold model's scores into the final model's units, keeping their order.

    `source` and `target` are the two models' scores of rows that both trained on, and
    the map matches their quantiles. A model that memorises its training rows distorts
    both alike, so the map holds for new rows, where a plain alert rate would not.
    """
    if scores.ndim == 2:
        columns = zip(scores.T, source.T, target.T, strict=True)
        return np.column_stack([align(*column) for column in columns])
    knots, sizes = np.unique(source, return_counts=True)
    middle_ranks = sizes.cumsum() - (sizes + 1) // 2
    values = np.sort(target)[middle_ranks]
    # Scores beyond the training rows' range stay apart, as far as they reach past it.
    if (low := scores.min()) < knots[0]:
        knots, values = np.append(low, knots), np.append(min(low, values[0]), values)
    if (high := scores.max()) > knots[-1]:
        knots, values = np.append(knots, high), np.append(values, max(high, values[-1]))
    return np.interp(scores, knots, values).astype(target.dtype)
