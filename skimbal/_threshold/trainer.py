"""Training the final model and the folds' models, for scores on held-out rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory, effective_n_jobs
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from skimbal._threshold.cache.store import fit_cached, run_cached
from skimbal._threshold.folds import Folds
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.one_fit import as_response
from skimbal._threshold.response import Response
from skimbal._threshold.scores import Margins, saturation
from skimbal._utils.arrays import Metadata, take, take_metadata
from skimbal._utils.labels import Labels
from skimbal._utils.out_of_fold import (
    MAX_REFERENCE_ROWS,
    OutOfFold,
    ScoresOutOfFold,
    match_quantiles,
)
from skimbal._utils.splits import Split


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

    def fit_once(self) -> ScoredModel | None:
        """Train on all the rows, if the estimator will hold enough out by itself."""
        if not isinstance(self.estimator, ScoresOutOfFold):
            return None
        model, y = clone(self.estimator), self.labels.y
        model, offered = run_cached(
            self.memory, _fit_out_of_fold, model, self.X, y, self.metadata
        )
        if offered is None:
            return None
        return ScoredModel(model, as_response(offered, self.labels, self.response))

    def hold_out(self, folds: Folds, n_jobs: int | None, verbose: int) -> ScoredModel:
        """Keep a single split's model. After several, train one on all the rows."""
        rows = folds.rows
        labels, row_groups = self.labels[rows], folds.row_groups[rows]
        if len(folds.splits) == 1:
            train = folds.splits[0].train
            model, X = self.fit(train), self._rows_of_X(rows, train)
            held_out = self.response.held_out(model, X, labels, row_groups)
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
            labels, scores, self.response.positive, sizes, rows, row_groups, margins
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
    if n_rows <= MAX_REFERENCE_ROWS:
        return [split.train for split in splits]
    # A fixed stride could fall in step with the rows' groups, classes or folds.
    lots = np.random.default_rng(0).random(n_rows)
    return [
        split.train[lots[split.train] < MAX_REFERENCE_ROWS / len(split.train)]
        for split in splits
    ]


def _pool(
    folds: list[_FoldScores], final: np.ndarray, places: list[np.ndarray]
) -> np.ndarray:
    """Join the folds' held-out scores, in the units of the final model's `final`.

    `places` are the positions in `final` of each fold's reference rows.
    """
    pairs = zip(folds, places, strict=True)
    return np.concatenate(
        [match_quantiles(f.held_out, f.reference, final[p]) for f, p in pairs]
    )


def _fit_out_of_fold(
    model: BaseEstimator, X: object, y: np.ndarray, metadata: Metadata
) -> tuple[BaseEstimator, OutOfFold | None]:
    return model, model._fit_out_of_fold(X, y, **metadata)
