"""Training the final model and the folds' models, for scores on held-out rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_memory

from skimbal._threshold.rows import take, take_params
from skimbal._threshold.scores import model_scores
from skimbal._threshold.splits import Splits

# Enough rows to compare two models' scales, and a bound on the cost of scoring them.
_MAX_REFERENCE_ROWS = 50_000


@dataclass(frozen=True)
class Trainer:
    """Fits clones of `estimator` to rows of one data set, and scores other rows."""

    estimator: Any
    X: Any
    y: np.ndarray
    params: dict[str, Any]
    method: str
    positive: int | None
    memory: Any

    def fit(self, train: np.ndarray | None = None) -> Any:
        """Return a model trained on the rows `train`, or on all."""
        return check_memory(self.memory).cache(fit_model)(
            clone(self.estimator),
            self._features(train, train),
            take(self.y, train),
            take_params(self.params, train, len(self.y)),
        )

    def hold_out(
        self, splits: Splits, n_jobs: int | None, verbose: int
    ) -> tuple[Any, np.ndarray]:
        """Return the final model, and the held-out rows' scores in its units."""
        if len(splits) == 1:
            ((train, test),) = splits
            model = self.fit(train)
            return model, self._score(model, test, train)

        step = math.ceil(len(self.y) / _MAX_REFERENCE_ROWS)
        references = [train[train % step == 0] for train, _ in splits]
        folds = Parallel(n_jobs=n_jobs, verbose=verbose)(
            delayed(self._score_fold)(*split, reference)
            for split, reference in zip(splits, references, strict=True)
        )
        model = self.fit()
        final = self._score(model, np.arange(0, len(self.y), step), None)
        aligned = [
            align(held_out, trained, final[reference // step])
            for (held_out, trained), reference in zip(folds, references, strict=True)
        ]
        return model, np.concatenate(aligned)

    def _score_fold(
        self, train: np.ndarray, test: np.ndarray, reference: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        model = self.fit(train)
        return self._score(model, test, train), self._score(model, reference, train)

    def _score(self, model: Any, rows: np.ndarray, train: Any) -> np.ndarray:
        X = self._features(rows, train)
        return model_scores(model, X, self.method, self.positive)

    def _features(self, rows: np.ndarray | None, train: np.ndarray | None) -> Any:
        X = take(self.X, rows)
        if train is not None and get_tags(self.estimator).input_tags.pairwise:
            return _safe_indexing(X, train, axis=1)
        return X


def fit_model(model: Any, X: Any, y: np.ndarray, params: dict[str, Any]) -> Any:
    """Fit a model. Being cached, this takes nothing that depends on the goal."""
    return model.fit(X, y, **params)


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
    values = np.sort(target)[sizes.cumsum() - (sizes + 1) // 2]
    # Scores beyond the training rows' range stay apart, as far as they reach past it.
    if (low := scores.min()) < knots[0]:
        knots, values = np.append(low, knots), np.append(min(low, values[0]), values)
    if (high := scores.max()) > knots[-1]:
        knots, values = np.append(knots, high), np.append(values, max(high, values[-1]))
    return np.interp(scores, knots, values).astype(target.dtype)
