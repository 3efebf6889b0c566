"""An estimator taken apart: the steps in front, the classifier, and the rule."""

from dataclasses import dataclass, replace
from typing import Self

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skimbal._mlp.estimator import BaseMLP
from skimbal._threshold.model import TunedModel
from skimbal.discriminant import FisherDiscriminant
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Parts:
    """What a row passes through on its way to a label."""

    steps: tuple[BaseEstimator, ...]  # without samplers, which act only in a fit
    classifier: BaseMLP | FisherDiscriminant
    tuned: TunedModel | None = None
    n_outer_steps: int = 0  # those in front of the tuner, which reads costs after them

    @classmethod
    def of(cls, model: BaseEstimator) -> Self:
        if isinstance(model, FrozenEstimator):
            return cls.of(model.estimator)
        if isinstance(model, Pipeline):
            inner, steps = cls.of(model[-1]), _transformers(model[:-1])
            n_outer_steps = inner.n_outer_steps + len(steps) * bool(inner.tuned)
            return replace(
                inner, steps=(*steps, *inner.steps), n_outer_steps=n_outer_steps
            )
        if isinstance(model, ThresholdTuner):
            inner = cls.of(model.estimator_)
            if inner.tuned is None:
                return replace(inner, tuned=model._fitted)
        if isinstance(model, BaseMLP | FisherDiscriminant):
            return cls((), model)
        raise TypeError(
            "Expected a skimbal network or a FisherDiscriminant, which may end a "
            f"pipeline and be inside one ThresholdTuner; got {type(model).__name__}. "
            "Of a search, pass best_estimator_."
        )

    @property
    def first(self) -> BaseEstimator:
        """The estimator that reads X."""
        return self.steps[0] if self.steps else self.classifier

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return () if self.tuned is None else self.tuned.goal.cost_columns


def _transformers(step: BaseEstimator | str | None) -> list[BaseEstimator]:
    if isinstance(step, FrozenEstimator):
        return _transformers(step.estimator)
    if isinstance(step, Pipeline):
        return [own for _, inner in step.steps for own in _transformers(inner)]
    return [step] if hasattr(step, "transform") else []
