"""From a tuner, a search or a pipeline to the model inside it that can explain."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_series
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skimbal._mlp.estimator import BaseMLP
from skimbal._utils.arrays import Label
from skimbal._utils.explanation import Explanation
from skimbal._utils.labels import Labels, positive_class
from skimbal.discriminant import FisherDiscriminant
from skimbal.tuner import ThresholdTuner


@dataclass(frozen=True)
class Unwrapped:
    """A model that explains, the steps before it, and any tuner around both."""

    model: BaseMLP | FisherDiscriminant
    transformers: tuple[BaseEstimator, ...] = ()
    tuner: ThresholdTuner | None = None

    @classmethod
    def inside(cls, estimator: BaseEstimator) -> Self:
        """Take a fitted estimator apart."""
        if isinstance(estimator, FrozenEstimator):
            return cls.inside(estimator.estimator)
        if isinstance(estimator, Pipeline):
            *steps, last = (step for _, step in estimator.steps)
            inner = cls.inside(last)
            return replace(inner, transformers=_acting(steps) + inner.transformers)
        check_is_fitted(estimator)
        if isinstance(estimator, ThresholdTuner):
            return replace(cls.inside(estimator.estimator_), tuner=estimator)
        if hasattr(estimator, "best_estimator_"):
            return cls.inside(estimator.best_estimator_)
        if isinstance(estimator, BaseMLP | FisherDiscriminant):
            return cls(estimator)
        raise TypeError(
            f"{type(estimator).__name__} has no explain method of skimbal's. Pass a "
            "network or a FisherDiscriminant, bare or inside a ThresholdTuner, a "
            "pipeline or a search with refit."
        )

    def as_rows(self, X: ArrayLike) -> ArrayLike:
        """Turn a bare dict, Series or vector into one row. Leave all else as it is."""
        reader = (*self.transformers, self.model)[0]
        if isinstance(X, Mapping) and not issparse(X):
            X = [X]
        if not hasattr(reader, "n_features_in_"):  # a vectoriser, of a row an item
            return X
        if is_pandas_series(X):
            return X.to_frame().T.infer_objects()
        if isinstance(X, list) and X and isinstance(X[0], Mapping):
            return X if isinstance(reader, BaseMLP) else _frame_for(reader, X)
        return X[None] if isinstance(X, np.ndarray) and X.ndim == 1 else X

    def explain(self, X: ArrayLike) -> Explanation:
        """Explain the columns that reach the model, by the names the steps give."""
        names = None
        for step in self.transformers:
            X, names = step.transform(X), _names_out(step, names)
        explanation = self.model.explain(X)
        if names is None or hasattr(self.model, "feature_names_in_"):
            return explanation
        return {**explanation, "feature_names": names.tolist()}

    def positive(self, pos_label: Label | None) -> Label:
        """Return the class to explain: the one asked for, else the flagged or rare."""
        classes, tuner = self.model.classes_, self.tuner
        if tuner is not None and len(classes) == 2:
            if pos_label not in (None, tuner.pos_label_):
                raise ValueError(
                    f"The tuner flags {tuner.pos_label_!r}; got "
                    f"pos_label={pos_label!r}. Leave it unset."
                )
            return tuner.pos_label_
        if pos_label is not None:
            return pos_label
        seen = Labels(classes, np.arange(len(classes)), self._class_totals)
        code = positive_class(seen, None)
        return classes.tolist()[seen.totals.argmin() if code is None else code]

    @property
    def threshold(self) -> float | None:
        """The log-odds of the flagged class from which the tuner flags a row."""
        if self.tuner is None or len(self.model.classes_) > 2:
            return None
        if self.tuner._fitted.goal.cost_columns:  # the threshold is a saving
            return None
        threshold = float(self.tuner.threshold_)
        if self.tuner.response_method_ == "predict_proba":
            return float(logit(threshold))
        # The margins of a tuner within the tuner are not log-odds.
        return threshold if self.inside(self.tuner.estimator_).tuner is None else None

    @property
    def is_categorical(self) -> list[bool] | None:
        """For each column, whether the model reads it as a category."""
        if isinstance(self.model, FisherDiscriminant):
            return None
        return [kind == "category" for kind in self.model.column_kinds_.values()]

    @property
    def _class_totals(self) -> np.ndarray:
        if isinstance(self.model, FisherDiscriminant):
            return self.model._fitted.statistics.weights
        return self.model._fitted.state.class_totals


def _acting(steps: list[BaseEstimator]) -> tuple[BaseEstimator, ...]:
    """Return the steps that act on new rows, which samplers and "passthrough" don't."""
    return tuple(
        step
        for step in steps
        if hasattr(step, "transform") and not hasattr(step, "fit_resample")
    )


def _names_out(step: BaseEstimator, names: np.ndarray | None) -> np.ndarray | None:
    """Return the names of a step's columns, unless it or a part of it gives none."""
    with suppress(AttributeError):
        return step.get_feature_names_out(getattr(step, "feature_names_in_", names))
    return None


def _frame_for(reader: BaseEstimator, records: list[Mapping[str, object]]) -> ArrayLike:
    """Put records in a frame, for an estimator that takes none."""
    if not hasattr(reader, "feature_names_in_"):
        raise ValueError(
            f"Records are matched to columns by name, but {type(reader).__name__} was "
            "fitted without column names. Pass X in the form that it had in training."
        )
    import pandas as pd

    frame, names = pd.DataFrame(records), list(reader.feature_names_in_)
    if absent := [name for name in names if name not in frame]:
        raise ValueError(f"The records of X lack the keys {absent}.")
    return frame[names]
