"""Pipelines: the steps that a row passes through, and the tracing of each.

`FlatModel` lists the steps, however the estimators were nested. `transform` traces
those whose type is in `_STEPS`, and refuses all others. A subclass is another type,
since it may change any part of what its parent does.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pandas as pd
from sklearn import feature_selection, preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import check_is_fitted

from skimbal._mlp.estimator import BaseMLP
from skimbal._threshold.model import TunedModel
from skimbal._utils.unwrap import Step, unwrap
from skimbal.discriminant import FisherDiscriminant
from skimbal.onnx._categorical import encode, impute, one_hot_encode
from skimbal.onnx._columns import Column, Columns, ColumnTypeError, feature_names
from skimbal.onnx._numeric import NUMERIC_STEPS, probe, unsupported
from skimbal.onnx._schema import free_text_error, read_table
from skimbal.onnx._text import with_traced_texts
from skimbal.onnx._tracer import Tensor
from skimbal.preprocessing import TableEncoder
from skimbal.tuner import ThresholdTuner

_LIBRARIES = "imblearn", "skimbal", "sklearn"
_METHODS = "decision_function", "predict", "predict_proba", "transform"


@dataclass(frozen=True)
class FlatModel:
    """What a row passes through on its way to a label, in order."""

    outer_transformers: tuple[BaseEstimator, ...]  # a tuner reads its costs after these
    tuned: TunedModel | None
    transformers: tuple[BaseEstimator, ...]
    classifier: BaseMLP | FisherDiscriminant

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator) -> Self:
        """Take a fitted estimator apart, or refuse one that cannot be exported."""
        steps = unwrap(estimator, fitted=True)
        classifier = steps[-1].estimator if steps else estimator
        if isinstance(classifier, BaseEstimator):
            check_is_fitted(classifier)
        if not isinstance(classifier, BaseMLP | FisherDiscriminant):
            raise _unsupported(type(classifier).__name__)
        if not hasattr(estimator, "predict"):
            raise _unsupported("a pipeline that ends in 'passthrough'")
        _check_no_overrides(estimator)
        tuners = [i for i, step in enumerate(steps) if step.is_tuner]
        if len(tuners) > 1:
            raise _unsupported("a ThresholdTuner inside another")
        if not tuners:
            return cls((), None, _transformers(steps[:-1]), classifier)
        (at,) = tuners
        outer, inner = _transformers(steps[:at]), _transformers(steps[at + 1 : -1])
        return cls(outer, steps[at].estimator._fitted, inner, classifier)

    @property
    def first_step(self) -> BaseEstimator:
        """The estimator that reads X."""
        return (*self.outer_transformers, self.first_inner_step)[0]

    @property
    def first_inner_step(self) -> BaseEstimator:
        """The estimator that reads the same columns as the tuner."""
        return (*self.transformers, self.classifier)[0]

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return () if self.tuned is None else self.tuned.goal.cost_columns


def _transformers(steps: Sequence[Step]) -> tuple[BaseEstimator, ...]:
    """Leave out the samplers, which act only in a fit."""
    estimators = (step.estimator for step in steps)
    return tuple(each for each in estimators if hasattr(each, "transform"))


def _unsupported(got: str) -> TypeError:
    return TypeError(
        "Expected a skimbal network or a FisherDiscriminant, which may end a pipeline, "
        f"and be inside one ThresholdTuner or a search with refit; got {got}."
    )


def _check_no_overrides(estimator: object) -> None:
    """Refuse a classifier, or a wrapper of steps, that answers by code of its own."""
    if isinstance(estimator, Pipeline):
        parts = [step for _, step in estimator.steps]
    elif isinstance(estimator, FrozenEstimator):
        parts = [estimator.estimator]
    elif isinstance(estimator, ThresholdTuner):
        parts = [estimator.estimator_]
    elif hasattr(estimator, "best_estimator_"):
        parts = [estimator.best_estimator_]
    elif isinstance(estimator, BaseMLP | FisherDiscriminant):
        parts = []
    else:
        return
    for cls in type(estimator).__mro__:
        own = [method for method in _METHODS if method in vars(cls)]
        if own and cls.__module__.partition(".")[0] not in _LIBRARIES:
            raise unsupported(estimator, f"has its own {own[0]}", "Use its base class")
    for part in parts:
        _check_no_overrides(part)


def transform(steps: Sequence[BaseEstimator], X: Columns) -> Columns:
    """Pass X through some transformers."""
    for step in steps:
        if (trace := _STEPS.get(type(step))) is None:
            if hasattr(step, "build_analyzer") and X.names:
                raise free_text_error(list(X.names))
            raise unsupported(
                step,
                "is not one of the steps that to_onnx lists",
                "Apply it before the model and fit again",
            )
        try:
            X = trace(step, X.ordered_for(step))
        except ColumnTypeError as error:
            raise ColumnTypeError(f"In {type(step).__name__}: {error}") from None
        with suppress(AttributeError, ValueError):  # not every step names its outputs
            X = replace(X, names=tuple(step.get_feature_names_out()))
    return X


def _transform_numbers(step: BaseEstimator, X: Columns) -> Columns:
    x = X.join_finite(allow_nan=get_tags(step).input_tags.allow_nan)
    return Columns.from_matrices(X.graph, [NUMERIC_STEPS[type(step)](step, x)])


def _encode_table(step: TableEncoder, X: Columns) -> Columns:
    schema, encoder = step._fitted.schema, step._fitted.encoder
    values = read_table(schema, encoder, X)
    traced = with_traced_texts(encoder, schema, X)
    features = traced.transform(X.graph.namespace, values, {})
    return Columns.from_matrices(X.graph, [cast(Tensor, features)])


def _pass_through(step: preprocessing.FunctionTransformer, X: Columns) -> Columns:
    if step.func is not None:
        raise unsupported(
            step, "calls a Python function", "Call that before the model and fit again"
        )
    if step.validate:
        X.join_finite()
    return X


def _select_features(step: feature_selection.SelectorMixin, X: Columns) -> Columns:
    def accepts(cell: float) -> bool:  # which depends on its estimator and set_output
        with suppress(ValueError):
            probe(step, np.full((1, len(X)), cell))
            return True
        return False

    if not accepts(np.inf):
        X.join_finite(allow_nan=accepts(np.nan))
    return X.take(step.get_support(indices=True))


def _transform_columns(step: ColumnTransformer, X: Columns) -> Columns:
    positions = pd.DataFrame([range(len(X))], columns=feature_names(step))
    branches = (
        (name, own, X.take(np.ravel(_safe_indexing(positions, columns, axis=1))))
        for name, own, columns in step.transformers_
        if own != "drop" and np.size(columns)
    )
    return _side_by_side(step, branches, X)


def _unite_features(step: FeatureUnion, X: Columns) -> Columns:
    branches = ((name, own, X) for name, own in step.transformer_list if own != "drop")
    return _side_by_side(step, branches, X)


def _side_by_side(
    step: ColumnTransformer | FeatureUnion,
    branches: Iterable[tuple[str, BaseEstimator | str, Columns]],
    X: Columns,
) -> Columns:
    """Trace each named transformer on its own columns, and weight what it gives."""
    outputs: list[Column] = []
    for name, own, columns in branches:
        if own != "passthrough" and len(columns):
            _check_no_overrides(own)
            columns = transform(_transformers(unwrap(own, fitted=True)), columns)
        weight = (step.transformer_weights or {}).get(name)
        if weight is not None and len(columns):
            columns = Columns.from_matrices(X.graph, [columns.join() * weight])
        outputs += columns.columns
    return Columns(X.graph, tuple(outputs))


_SELECTORS = (
    feature_selection.GenericUnivariateSelect,
    feature_selection.RFE,
    feature_selection.RFECV,
    feature_selection.SelectFdr,
    feature_selection.SelectFpr,
    feature_selection.SelectFromModel,
    feature_selection.SelectFwe,
    feature_selection.SelectKBest,
    feature_selection.SelectPercentile,
    feature_selection.SequentialFeatureSelector,
    feature_selection.VarianceThreshold,
)

_STEPS: dict[type, Callable[..., Columns]] = {
    **dict.fromkeys(NUMERIC_STEPS, _transform_numbers),
    **dict.fromkeys(_SELECTORS, _select_features),
    ColumnTransformer: _transform_columns,
    FeatureUnion: _unite_features,
    SimpleImputer: impute,
    TableEncoder: _encode_table,
    preprocessing.FunctionTransformer: _pass_through,
    preprocessing.OneHotEncoder: one_hot_encode,
    preprocessing.OrdinalEncoder: encode,
    preprocessing.TargetEncoder: encode,
}
