"""Training the final model and the folds' models, for scores on held-out rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Memory
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_memory

from skimbal._core.arrays import Metadata, take, take_metadata
from skimbal._core.held_out import HeldOut
from skimbal._core.labels import Labels
from skimbal._core.scores import model_scores
from skimbal._core.splits import Split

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
class Trainer:
    """Fits clones of `estimator` to rows of one data set, and scores other rows."""

    estimator: BaseEstimator
    X: Any
    labels: Labels
    metadata: Metadata
    method: str
    positive: int | None
    memory: str | Memory | None

    def fit(self, train: np.ndarray | None = None) -> BaseEstimator:
        """Return a model trained on the rows `train`, or on all."""
        return check_memory(self.memory).cache(fit_model)(
            clone(self.estimator),
            self._rows_of_X(train, train),
            (self.labels if train is None else self.labels[train]).y,
            take_metadata(self.metadata, train, len(self.labels)),
        )

    def score_all(self) -> ScoredModel:
        """Score every row with an estimator that was fitted on others."""
        scores = model_scores(self.estimator, self.X, self.method, self.positive)
        held_out = HeldOut.whole(self.labels, scores, self.positive)
        return ScoredModel(self.estimator, held_out)

    def hold_out(
        self, splits: list[Split], grouped: bool, n_jobs: int | None, verbose: int
    ) -> ScoredModel:
        """Keep a single split's model. After several, train one on all the rows."""
        if len(splits) == 1:
            model = self.fit(splits[0].train)
            scores = self._score(model, splits[0].test, splits[0].train)
        else:
            step = math.ceil(len(self.labels) / _MAX_REFERENCE_ROWS)
            references = [split.train[split.train % step == 0] for split in splits]
            folds = Parallel(n_jobs=n_jobs, verbose=verbose)(
                map(delayed(self._score_fold), splits, references)
            )
            model = self.fit()
            final = self._score(model, np.arange(0, len(self.labels), step), None)
            scores = np.concatenate(
                [
                    align(fold.held_out, fold.reference, final[rows // step])
                    for fold, rows in zip(folds, references, strict=True)
                ]
            )
        rows = np.concatenate([split.test for split in splits])
        sizes = tuple(len(split.test) for split in splits)
        held_out = HeldOut(
            self.labels[rows], scores, self.positive, sizes, rows, grouped
        )
        return ScoredModel(model, held_out)

    def _score_fold(self, split: Split, reference: np.ndarray) -> _FoldScores:
        model = self.fit(split.train)
        return _FoldScores(
            held_out=self._score(model, split.test, split.train),
            reference=self._score(model, reference, split.train),
        )

    def _score(
        self, model: BaseEstimator, rows: np.ndarray, train: np.ndarray | None
    ) -> np.ndarray:
        X = self._rows_of_X(rows, train)
        return model_scores(model, X, self.method, self.positive)

    def _rows_of_X(self, rows: np.ndarray | None, train: np.ndarray | None) -> Any:
        """Take rows and, of a precomputed kernel, the columns of the training rows."""
        X = take(self.X, rows)
        if train is not None and get_tags(self.estimator).input_tags.pairwise:
            return _safe_indexing(X, train, axis=1)
        return X


def fit_model(
    model: BaseEstimator, X: Any, y: np.ndarray, metadata: Metadata
) -> BaseEstimator:
    """Fit a model. Being cached, this takes nothing that depends on the goal."""
    return model.fit(X, y, **metadata)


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
