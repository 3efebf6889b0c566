"""Strategies that are already fitted, and what they know of the labels and the rows."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skimbal._groups.related import LabelledRows
from skimbal._threshold.model import TunedModel
from skimbal._utils.arrays import Label
from skimbal._utils.unwrap import unwrap


@dataclass(frozen=True)
class FrozenModels:
    """The strategies that are scored as they are, by name. There may be none."""

    models: dict[str, FrozenEstimator]

    @classmethod
    def from_strategies(cls, strategies: Mapping[str, BaseEstimator]) -> Self:
        """Pick the frozen strategies, which must have been fitted."""
        models = {n: m for n, m in strategies.items() if isinstance(m, FrozenEstimator)}
        for name, model in models.items():
            if not _is_fitted(model):
                raise NotFittedError(
                    f"{name!r} is frozen but not fitted. Fit it first or, to "
                    "cross-validate it, pass it without FrozenEstimator."
                )
        return cls(models)

    def classes(self) -> np.ndarray | None:
        """Return the classes that they all have, if there are any models."""
        found = {n: np.unique(m.classes_).tolist() for n, m in self.models.items()}
        if len(set(map(tuple, found.values()))) > 1:
            raise ValueError(
                f"The frozen models have different classes: {found}. Compare models "
                "that were fitted on the same labels."
            )
        return next((np.unique(m.classes_) for m in self.models.values()), None)

    def pos_label(self) -> Label | None:
        """Return the class that the tuners among them flag, if there are any."""
        flagged = {
            name: tuners[0].goal.pos_label
            for name, model in self.models.items()
            if (tuners := tuners_within(model))
        }
        if len(set(flagged.values())) > 1:
            raise ValueError(
                f"The frozen tuners flag different classes: {flagged}. Set pos_label "
                "to the class to score."
            )
        return next(iter(flagged.values()), None)

    def warn_of_reuse(self, rows: LabelledRows) -> list[str]:
        """Warn of each tuner that trained on these rows, and return the messages."""
        messages = []
        for name, model in self.models.items():
            shares = [tuner.reused_share(rows) for tuner in tuners_within(model)]
            if any(shares):
                messages.append(
                    f"{name!r} trained on {max(shares):.0%} of these rows, so the "
                    "results flatter it. Pass rows that it has not seen."
                )
                warnings.warn(messages[-1], stacklevel=3)
        return messages


def tuners_within(model: BaseEstimator) -> list[TunedModel]:
    """Return the results of the tuners in a fitted model, from the outermost."""
    return [s.estimator._fitted for s in unwrap(model, fitted=True) if s.is_tuner]


def describe_refits(strategies: Mapping[str, BaseEstimator]) -> list[str]:
    """Name any fitted models that are not frozen, since the user may have meant it."""
    names = [
        repr(name)
        for name, model in strategies.items()
        if not isinstance(unwrap(model, fitted=False)[-1].estimator, FrozenEstimator)
        and _is_fitted(model)
    ]
    note = (
        f"Already fitted, but trained afresh in each fold: {', '.join(names)}. To "
        "score a model as it is, wrap it in FrozenEstimator."
    )
    return [note] if names else []


def _is_fitted(model: BaseEstimator) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True
