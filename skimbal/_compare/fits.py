"""Fitting one strategy, as it comes and tuned, with no more training than it needs."""

from dataclasses import dataclass
from time import perf_counter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skimbal._columns.containers import FrameOrMatrix
from skimbal._threshold.routing import groups_for
from skimbal._threshold.search.limits import OutOfReach
from skimbal._utils.out_of_fold import OutOfFold, ScoresOutOfFold
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Fit:
    """A fitted strategy."""

    strategy: str
    scorer: BaseEstimator | None  # the model that ranks the rows
    decider: BaseEstimator | None  # None if no threshold meets the limits
    seconds: float


class _Timed(Pipeline):
    """A pipeline of one model, which notes how long its fit took within a tuner."""

    def fit(
        self, X: FrameOrMatrix, y: ArrayLike | None = None, **params: object
    ) -> Self:
        start = perf_counter()
        super().fit(X, y, **params)
        self.fit_time_ = perf_counter() - start
        return self

    def _fit_out_of_fold(
        self, X: object, y: np.ndarray, **params: object
    ) -> OutOfFold | None:
        """Pass on the offer of a model that `ScoresOutOfFold`."""
        ((step, model),) = self.steps
        if not isinstance(model, ScoresOutOfFold):
            return None
        own = {name.removeprefix(f"{step}__"): value for name, value in params.items()}
        start = perf_counter()
        held_out = model._fit_out_of_fold(X, y, **own)
        self.fit_time_ = perf_counter() - start
        return held_out


@dataclass(frozen=True)
class TrainingRows:
    """One split's training rows."""

    X: FrameOrMatrix
    y: np.ndarray
    groups: ArrayLike | None

    def fit(self, strategy: str, model: BaseEstimator) -> Fit:
        """Fit a copy of a model as it comes."""
        model = clone(model)
        return self._timed(strategy, model, **groups_for(model, self.groups))

    def fit_and_tune(
        self, strategy: str, model: BaseEstimator, tuner: ThresholdTuner
    ) -> list[Fit]:
        """Fit a model both as it comes and inside a copy of the tuner."""
        name = f"{strategy}, tuned"
        tuner = clone(tuner).set_params(estimator=_Timed([("model", clone(model))]))
        tuned = self._timed(name, tuner, groups=self.groups)
        if tuned.decider is None:
            plain = self.fit(strategy, model)
            return [plain, Fit(name, plain.scorer, None, tuned.seconds)]
        inner = tuner.estimator_
        if tuner.confidence is None:  # its last fit is the strategy as it comes
            plain = Fit(strategy, inner, inner, inner.fit_time_)
        else:  # it kept a model that trained on only some of the rows
            plain = self.fit(strategy, model)
        return [plain, Fit(name, inner, tuner, tuned.seconds)]

    def _timed(self, strategy: str, model: BaseEstimator, **metadata: object) -> Fit:
        start = perf_counter()
        try:
            model.fit(self.X, self.y, **metadata)
        except OutOfReach:
            return Fit(strategy, None, None, perf_counter() - start)
        return Fit(strategy, model, model, perf_counter() - start)
