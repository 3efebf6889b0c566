"""Taking pipelines, tuners and searches apart."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skimbal._utils.arrays import is_empty
from skimbal._utils.explanation import Explanation


@dataclass(frozen=True)
class Step:
    """One estimator within another."""

    estimator: BaseEstimator
    prefix: str  # such as "outer__inner__", which takes an argument to its `fit`

    @property
    def is_sampler(self) -> bool:
        """Whether it resamples the training rows, and so passes new rows by."""
        return hasattr(self.estimator, "fit_resample")

    @property
    def is_tuner(self) -> bool:
        return hasattr(self.estimator, "retune")


def unwrap(estimator: BaseEstimator, *, fitted: bool, prefix: str = "") -> list[Step]:
    """Return the steps that a row passes through, with the classifier last.

    Pipelines are flattened. With `fitted`, a frozen estimator gives way to what it
    holds and a search to its best estimator, and a tuner is followed by its own steps.
    """
    if isinstance(estimator, Pipeline):
        return [
            step
            for name, inner in estimator.steps
            if inner is not None and not isinstance(inner, str)  # "passthrough"
            for step in unwrap(inner, fitted=fitted, prefix=f"{prefix}{name}__")
        ]
    step = Step(estimator, prefix)
    if not fitted:
        return [step]
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator, fitted=True)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_, fitted=True)
    if step.is_tuner:
        return [step, *unwrap(estimator.estimator_, fitted=True)]
    return [step]


def with_last_step(estimator: BaseEstimator, last: object) -> BaseEstimator:
    """Return a fitted estimator's copy, which shares all but its classifier."""
    if isinstance(estimator, FrozenEstimator):
        return FrozenEstimator(with_last_step(estimator.estimator, last))
    if isinstance(estimator, Pipeline):
        *others, (name, inner) = estimator.steps
        estimator = copy(estimator)
        estimator.steps = [*others, (name, with_last_step(inner, last))]
        return estimator
    if hasattr(estimator, "best_estimator_"):
        estimator = copy(estimator)
        estimator.best_estimator_ = with_last_step(estimator.best_estimator_, last)
        return estimator
    return last


@dataclass(frozen=True)
class LastStep:
    """The classifier within a fitted estimator, and the way that new rows reach it."""

    estimator: BaseEstimator
    transformers: tuple[BaseEstimator, ...]

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator) -> Self:
        *others, last = unwrap(estimator, fitted=True) or [Step(estimator, "")]
        transformers = (
            step.estimator
            for step in others
            if hasattr(step.estimator, "transform") and not step.is_sampler
        )
        return cls(last.estimator, tuple(transformers))

    def transform(self, X: Any) -> Any:
        """Return the rows as the classifier gets them."""
        if self.transformers and is_empty(X):  # which most transformers refuse
            return []
        for step in self.transformers:
            X = step.transform(X)
        return X

    @property
    def names(self) -> list[str] | None:
        """The names that the transformers give to columns that reach it unnamed."""
        if hasattr(self.estimator, "feature_names_in_"):
            return None
        return output_names(self.transformers)

    def explain(self, X: Any) -> Explanation:
        """Have the classifier explain the columns that reach it."""
        explanation = self.estimator.explain(self.transform(X))
        explanation["feature_names"] = self.names or explanation["feature_names"]
        return explanation


def output_names(transformers: Sequence[BaseEstimator]) -> list[str] | None:
    """Return the names of the last one's columns, unless it or a part gives none."""
    names = None
    for step in transformers:
        given, names = getattr(step, "feature_names_in_", names), None
        with suppress(AttributeError):
            names = step.get_feature_names_out(given)
    return None if names is None else names.tolist()
