"""The inputs of a graph, worked out from what an estimator was fitted on."""

from collections.abc import Collection

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from skimbal._columns.categorical import Categorical, NumericCategorical
from skimbal._columns.schema import Schema
from skimbal._mlp.estimator import BaseMLP
from skimbal._persistence.legacy import LegacyCategorical
from skimbal.onnx._columns import Columns, refuse_free_text
from skimbal.onnx._graph import Graph, Tensor
from skimbal.onnx._level_table import LevelTable
from skimbal.onnx._parts import Parts
from skimbal.onnx._steps import names_in

NUMBERS, STRINGS = np.dtype(np.float64), np.dtype(object)


def declare_inputs(graph: Graph, parts: Parts, reserved: Collection[str]) -> Columns:
    """Make an input for each column, or one for all the columns of an array.

    A name that is `reserved`, or is in use, gets underscores until it is free.
    """
    names, dtypes = names_in(parts.first), _dtypes(parts.first)
    wanted, taken = {*(names or ()), *parts.cost_columns}, {"", *reserved}

    def declare(name: str, dtype: np.dtype, width: int = 1) -> Tensor:
        free = name
        while free in taken or (free != name and free in wanted):
            free += "_"
        taken.add(free)
        return graph.existing(free, dtype, width)

    if names is None and set(dtypes) == {NUMBERS}:
        columns = {"X": declare("X", NUMBERS, len(dtypes))}
    else:
        named = zip(names or map("x{}".format, range(len(dtypes))), dtypes, strict=True)
        columns = {name: declare(name, dtype) for name, dtype in named}
    amounts = {
        name: columns[name]
        if name in (names or ()) and columns[name].dtype != STRINGS
        else declare(name, NUMBERS)
        for name in dict.fromkeys(parts.cost_columns)
        if not parts.n_outer_steps
    }
    return Columns(columns, amounts)


def _dtypes(estimator: BaseEstimator) -> list[np.dtype]:
    """Return the type of each column of X."""
    if not isinstance(estimator, BaseMLP):
        if not hasattr(estimator, "n_features_in_"):
            raise ValueError(
                f"{type(estimator).__name__} does not say which columns it takes. If "
                "it reads free text, serve this pipeline with joblib."
            )
        names = np.array(names_in(estimator) or range(estimator.n_features_in_))
        texts = _text_columns(estimator, names)
        return [STRINGS if name in texts else NUMBERS for name in names.tolist()]
    schema = estimator._fitted.model.schema
    refuse_free_text(schema)
    return [_dtype(schema, j) for j in range(schema.header.n_columns)]


def _dtype(schema: Schema, column: int) -> np.dtype:
    if schema.had_strings is not None and schema.had_strings[column]:
        return (
            NUMBERS if isinstance(schema.kind(column), NumericCategorical) else STRINGS
        )
    if isinstance(kind := schema.kind(column), Categorical | LegacyCategorical):
        return LevelTable.of(kind).keys.dtype
    return NUMBERS


def _text_columns(step: object, names: np.ndarray) -> set[object]:
    """Return those of a transformer's columns in which it has seen text."""
    if isinstance(step, Pipeline):
        return _text_columns(step[0], names)
    if isinstance(step, FeatureUnion):
        return {
            n for _, own in step.transformer_list for n in _text_columns(own, names)
        }
    if isinstance(step, ColumnTransformer):
        return {
            name
            for _, own, columns in step.transformers_
            for name in _text_columns(own, _selected(names, columns))
        }
    if hasattr(step, "build_analyzer"):
        raise ValueError(
            f"The columns {names.tolist()} are free text, which ONNX cannot read as "
            f"{type(step).__name__} does. Fit without them, or serve with joblib."
        )
    seen = getattr(step, "categories_", getattr(step, "statistics_", ()))
    return {
        name
        for name, values in zip(names.tolist(), seen, strict=False)
        if any(isinstance(value, str) for value in np.ravel(values))
    }


def _selected(names: np.ndarray, columns: list[object] | slice | str) -> np.ndarray:
    """Return the names that a ColumnTransformer's selection stands for."""
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            raise ValueError(f"skl2onnx cannot convert {columns}. List those columns.")
        return names[columns]
    chosen = np.array(columns, ndmin=1)
    return names[chosen] if chosen.dtype.kind in "bi" else chosen
