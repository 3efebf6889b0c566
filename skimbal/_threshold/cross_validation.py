"""Training the classifier, and getting out-of-fold scores to tune on.

`train_and_score` chooses among three ways to hold rows out:

- One split. Its model is kept, so the threshold is tuned on that model's own scores.
- Several folds, and then a fit on all the rows. Each fold's model has a scale of its
  own, so its scores are mapped to the final model's by quantile matching. The two are
  compared on *reference* rows, which both trained on.
- One fit of an estimator that `ScoresOutOfFold`, as an ensemble of networks does.
"""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from skimbal._columns.base import held_out_rows
from skimbal._groups.related import LabelledRows
from skimbal._threshold.cache import MemoryOption, fit_cached
from skimbal._threshold.goal import (
    Goal,
    check_class_sizes,
    check_held_out,
    check_splits,
)
from skimbal._threshold.scores import HeldOut, Response, find_saturation
from skimbal._utils.arrays import Metadata, Seed, take, take_metadata
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.out_of_fold import (
    MAX_REFERENCE_ROWS,
    OutOfFold,
    ScoresOutOfFold,
    match_quantiles,
)
from skimbal._utils.splits import RowPairs, Split, Splitter, draw_splits

CV: TypeAlias = str | float | Splitter | RowPairs | None


@dataclass(frozen=True)
class Folds:
    """Splits of X, with the groups of all its rows."""

    splits: list[Split]
    groups: Groups

    @property
    def rows(self) -> np.ndarray:
        """The held-out rows, one fold's after another's."""
        return np.concatenate([split.test for split in self.splits])

    @property
    def leaks(self) -> bool:
        """Whether there is one split, which repeats its rows or trains on them."""
        return len(self.splits) == 1 and not self.splits[0].holds_out_new_rows


def train_and_score(
    trainer: "Trainer", goal: Goal, rows: LabelledRows, cv: CV, random_state: Seed
) -> "ScoredModel":
    """Get a fitted estimator and held-out scores of its `rows`, in the fewest fits."""
    estimator, is_fixed = trainer.estimator, goal.fixed_threshold is not None
    if isinstance(estimator, FrozenEstimator):
        if is_fixed:
            return ScoredModel(estimator, None)
        groups = rows.find_groups()
        check_held_out(goal, rows.labels, groups)
        held_out = trainer.response.score_rows(estimator, rows.X, rows.labels)
        return ScoredModel(estimator, replace(held_out, groups=groups))

    may_fit_once = _is_auto(cv) and goal.confidence is None
    if is_fixed:
        # In a cache, this is then the same fit as that of a tuned threshold.
        if may_fit_once and trainer.memory and (scored := trainer.try_single_fit()):
            return replace(scored, held_out=None)
        return ScoredModel(trainer.fit(), None)
    if may_fit_once and (scored := trainer.try_single_fit()):
        return scored

    folds = _draw_folds(cv, goal, rows, random_state)
    if len(folds.splits) == 1:
        return trainer.fit_split(folds)
    return trainer.fit_folds(folds)


def _draw_folds(cv: CV, goal: Goal, rows: LabelledRows, random_state: Seed) -> Folds:
    """Draw the splits, and require that they can support the goal."""
    labels, groups = rows.labels, rows.find_groups()
    fewest = groups.per_class(labels).min()
    plan = _default_cv(cv, goal, fewest) if cv is None or isinstance(cv, str) else cv
    if isinstance(plan, Real):
        check_class_sizes(
            labels, "given", int(plan) if isinstance(plan, Integral) else 2
        )
        _check_divisible(labels, groups)

    splits = draw_splits(plan, rows.X, labels, rows.groups, groups, random_state)
    folds = Folds(splits, groups)
    check_splits(goal, len(folds.splits), folds.leaks)
    for split in folds.splits:
        check_class_sizes(labels[split.train], "training")
    check_held_out(goal, labels[folds.rows], groups[folds.rows])
    return folds


def _is_auto(cv: CV) -> bool:
    """Return whether the user leaves it to the tuner how to hold rows out."""
    return cv is None or (isinstance(cv, str) and cv == "auto")


def is_drawn_here(cv: CV) -> bool:
    """Return whether the tuner draws the splits itself, and not the user."""
    return cv is None or isinstance(cv, str | Real)


def check_unsplit(cv: CV) -> None:
    """Refuse a `cv` when a frozen estimator leaves nothing to split."""
    if not _is_auto(cv):
        raise ValueError(
            f"A frozen estimator is tuned on all the given rows, so cv={cv!r} would be "
            "ignored. Leave it out, and pass rows that the model did not train on."
        )


def _default_cv(cv: str | None, goal: Goal, fewest_groups: int) -> float:
    if not _is_auto(cv):
        raise ValueError(
            f"cv must be 'auto', a number or a splitter; got {cv!r}. To tune a fitted "
            "model, wrap it in sklearn.frozen.FrozenEstimator."
        )
    return int(np.clip(fewest_groups, 2, 5)) if goal.confidence is None else 0.3


def _check_divisible(labels: Labels, groups: Groups) -> None:
    counts = groups.per_class(labels)
    if counts.min() < 2:
        raise ValueError(
            f"Class {labels.classes.tolist()[counts.argmin()]!r} is in only one of the "
            f"{groups.noun}, which cannot be both trained on and held out. Add "
            "rows of that class, or pass a splitter as cv."
        )


@dataclass(frozen=True)
class ScoredModel:
    """A fitted classifier, and held-out scores in its units if any were wanted."""

    estimator: BaseEstimator
    held_out: HeldOut | None
    train: np.ndarray | None = None  # the rows that it trained on, unless all of them


@dataclass(frozen=True)
class _FoldScores:
    """A fold's model's scores of its held-out rows, and of its reference rows."""

    held_out: np.ndarray
    reference: np.ndarray
    margins: "_FoldScores | None" = None  # only if the scores are saturated


@dataclass(frozen=True)
class Trainer:
    """Fits clones of `estimator` to rows of one data set, and scores other rows."""

    estimator: BaseEstimator
    X: Any
    labels: Labels
    metadata: Metadata
    response: Response
    memory: MemoryOption
    n_jobs: int | None
    verbose: int

    def fit(self, train: np.ndarray | None = None) -> BaseEstimator:
        """Return a model trained on the rows `train`, or on all."""
        X = self._take(train, train)
        y = (self.labels if train is None else self.labels[train]).y
        metadata = take_metadata(self.metadata, train, len(self.labels))
        return fit_cached(self.memory, _fit, clone(self.estimator), X, y, metadata)

    def try_single_fit(self) -> ScoredModel | None:
        """Train once on all the rows, if the estimator scores them out of fold itself.

        Returns None, without training, if it cannot or declines.
        """
        if not isinstance(self.estimator, ScoresOutOfFold):
            return None
        model, y = clone(self.estimator), self.labels.y
        model, out_of_fold = fit_cached(
            self.memory, _fit_out_of_fold, model, self.X, y, self.metadata
        )
        if out_of_fold is None:
            return None
        labels = self.labels[out_of_fold.rows]
        held_out = replace(
            self.response.score_log_odds(out_of_fold.log_odds, labels),
            fold_sizes=out_of_fold.fold_sizes,
            rows=out_of_fold.rows,
            groups=out_of_fold.groups,
            by_members=True,
        )
        return ScoredModel(model, held_out)

    def fit_split(self, folds: Folds) -> ScoredModel:
        """Train on one side of a single split, and score the other."""
        (split,) = folds.splits
        model, X = self.fit(split.train), self._take(split.test, split.train)
        with held_out_rows():
            scored = self.response.score_rows(model, X, self.labels[split.test])
        held_out = replace(
            scored, rows=split.test, groups=folds.groups[split.test], leaks=folds.leaks
        )
        return ScoredModel(model, held_out, split.train)

    def fit_folds(self, folds: Folds) -> ScoredModel:
        """Cross-validate, train on all the rows, and pool the folds' scores."""
        references = _reference_rows(folds.splits, len(self.labels))
        if self.verbose or effective_n_jobs(self.n_jobs) > 1:
            tasks = map(delayed(self._score_fold), folds.splits, references)
            by_fold = Parallel(n_jobs=self.n_jobs, verbose=self.verbose)(tasks)
        else:  # Parallel resets the warning filters, which is not safe among threads
            by_fold = list(map(self._score_fold, folds.splits, references))
        model = self.fit()

        # The final model scores each reference row once, however many folds share it.
        is_reference = np.zeros(len(self.labels), bool)
        is_reference[np.concatenate(references)] = True
        X = self._take(np.flatnonzero(is_reference), None)
        position_of = is_reference.cumsum() - 1
        positions = [position_of[reference] for reference in references]

        rows = folds.rows
        held_out = HeldOut(
            self.labels[rows],
            _pool(by_fold, self.response.scores(model, X), positions),
            self.response.positive,
            fold_sizes=tuple(len(split.test) for split in folds.splits),
            rows=rows,
            groups=folds.groups[rows],
        )
        margins = [fold.margins for fold in by_fold]
        if all(margins) and (final := self.response.margins(model, X)) is not None:
            unpooled = np.concatenate([fold.held_out for fold in by_fold])
            held_out = replace(
                held_out,
                margins=_pool(margins, final, positions),
                saturation=find_saturation(unpooled),
            )
        return ScoredModel(model, held_out)

    def _score_fold(self, split: Split, reference: np.ndarray) -> _FoldScores:
        model = self.fit(split.train)
        with held_out_rows():
            return self._score(model, split, reference)

    def _score(
        self, model: BaseEstimator, split: Split, reference: np.ndarray
    ) -> _FoldScores:
        response = self.response
        X_test = self._take(split.test, split.train)
        X_seen = self._take(reference, split.train)
        fold = _FoldScores(
            response.scores(model, X_test), response.scores(model, X_seen)
        )
        if (
            response.is_saturated(np.concatenate([fold.held_out, fold.reference]))
            and (test_margins := response.margins(model, X_test)) is not None
            and (seen_margins := response.margins(model, X_seen)) is not None
        ):
            return replace(fold, margins=_FoldScores(test_margins, seen_margins))
        return fold

    def _take(self, rows: np.ndarray | None, train: np.ndarray | None) -> Any:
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
    draws = np.random.default_rng(0).random(n_rows)
    return [
        split.train[draws[split.train] < MAX_REFERENCE_ROWS / len(split.train)]
        for split in splits
    ]


def _pool(
    folds: list[_FoldScores], final: np.ndarray, positions: list[np.ndarray]
) -> np.ndarray:
    """Join the folds' held-out scores, in the units of the final model.

    `final` holds that model's scores, and `positions` each fold's reference rows in it.
    """
    pairs = zip(folds, positions, strict=True)
    return np.concatenate(
        [match_quantiles(f.held_out, f.reference, final[p]) for f, p in pairs]
    )


# The two ways to fit are named functions, since each is part of the cache's key.


def _fit(
    model: BaseEstimator, X: Any, y: np.ndarray, metadata: Metadata
) -> BaseEstimator:
    return model.fit(X, y, **metadata)


def _fit_out_of_fold(
    model: BaseEstimator, X: object, y: np.ndarray, metadata: Metadata
) -> tuple[BaseEstimator, OutOfFold | None]:
    return model, model._fit_out_of_fold(X, y, **metadata)
