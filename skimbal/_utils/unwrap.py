"""Taking pipelines, tuners and searches apart."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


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
