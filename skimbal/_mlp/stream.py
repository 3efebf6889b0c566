"""`partial_fit`: training on a stream whose first chunk says little about the rest.

The first rows are kept in a buffer. Each time they have grown by some factor, the
columns and their features are inferred again, and new networks make one pass over all
of them. So the work stays proportional to the rows. Between those refits, a chunk only
trains the model further. Once the buffer is full it is dropped, and a column or a
category that comes after that is added to the model as it stands.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator

from skimbal._columns.containers import FrameOrMatrix, infer_header, iter_columns
from skimbal._columns.errors import AmbiguousColumnError
from skimbal._columns.schema import Schema, Table
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.buffer import Buffer, capacity
from skimbal._mlp.config import Config
from skimbal._mlp.fit import check_same_networks, fit_first_chunk, fit_next_chunk
from skimbal._mlp.fitted import Ambiguity, FittedMLP, Stream
from skimbal._mlp.history import append_epoch
from skimbal._mlp.late_features import (
    add_categories,
    add_columns,
    add_words,
    without_target_encoding,
)
from skimbal._mlp.model import Model
from skimbal._mlp.monotonic import Constraints, check_direction, with_constraints
from skimbal._utils.arrays import Matrix, take
from skimbal._utils.labels import Labels
from skimbal._utils.validation import Header

# The growth that brings a refit, and that which does if the features are stale.
GROWTH, STALE_GROWTH = 1.5, 1.1
# Rows of a single class leave room in the buffer for those of the others.
MAX_ONE_CLASS_FILL = 0.5


@dataclass(frozen=True)
class Inference:
    """Rows as their own schema reads them, with any ambiguous columns unused."""

    table: Table
    ambiguities: tuple[Ambiguity, ...]


@dataclass(frozen=True)
class StreamTrainer:
    """Takes one call of `partial_fit`, with the estimator's options at that call."""

    config: Config
    constraints: Constraints
    infer_table: Callable[[FrameOrMatrix], Table]
    estimator: BaseEstimator  # for scikit-learn's messages to name

    def start(self, X: FrameOrMatrix, labels: Labels, seed: int) -> FittedMLP:
        """Train new networks on the first chunk."""
        header = infer_header(X)
        inference = self._infer(X, labels, header)
        data = TrainingData.from_table(inference.table, labels)
        config = with_constraints(self.config, self.constraints, data)
        check_direction(config.monotonic_cst, data)
        fitted = FittedMLP.from_result(fit_first_chunk(config, data, seed))
        if config.raw:
            return fitted

        n_rows = capacity(X, header)
        if _has_one_class(labels):
            n_rows = int(n_rows * MAX_ONE_CLASS_FILL) + 1
        if n_rows < len(labels):
            X, labels = take(X, slice(n_rows)), labels[:n_rows]
        buffer = Buffer.from_data(X, labels, header)
        return _with_stream(fitted, buffer, inference.ambiguities)

    def resume(self, X: FrameOrMatrix, labels: Labels, fitted: FittedMLP) -> FittedMLP:
        """Take in a later chunk, or one that follows `fit`."""
        stream = fitted.stream
        if stream is None or stream.buffer is None:
            table = fitted.schema.partial_fit_transform(X, self.estimator)
            if stream is None:
                return self._train_further(table, labels, fitted)
            state = add_words(fitted.state, table, X)
            if state is not fitted.state:
                table = state.model.schema.partial_fit_transform(X)
            fitted = replace(fitted, state=add_categories(state, table))
            fitted = self._train_further(table, labels, fitted)
            return self._add_late_columns(X, labels, fitted)

        try:  # strictly, so that the buffer takes no cell that a refit would refuse
            schema = fitted.schema.partial_fit(X, self.estimator)
            table = schema.transform(X, self.estimator)
        except ValueError:
            # Another schema may suit all the rows, if X at least has the same columns.
            fitted.schema.without(range(fitted.schema.width)).transform(
                X, self.estimator
            )
            return self._refit(stream.buffer.append(X, labels), fitted)

        buffer = stream.buffer.append(X, labels)
        if _has_one_class(buffer.labels) and buffer.fill > MAX_ONE_CLASS_FILL:
            return self._train_further(table, labels, fitted)
        is_stale = (
            stream.is_stale
            or len(buffer.constant_among(stream.constant)) < len(stream.constant)
            or _has_ignored_levels(table.schema, fitted.state.model)
        )
        if (
            len(buffer) >= stream.n_fitted * (STALE_GROWTH if is_stale else GROWTH)
            or buffer.fill >= 1
            or labels.totals[fitted.state.class_totals == 0].any()
            or self._settles(buffer, stream.ambiguities)
        ):
            return self._refit(buffer, fitted)
        stream = replace(stream, buffer=buffer, is_stale=is_stale)
        return self._train_further(table, labels, replace(fitted, stream=stream))

    def _infer(self, X: FrameOrMatrix, labels: Labels, header: Header) -> Inference:
        """Infer a schema from X, setting each ambiguous column aside in turn."""
        try:
            table = self.infer_table(X)
        except AmbiguousColumnError as error:
            if isinstance(X, Matrix):
                raise
            names = [column.name for column in iter_columns(X, header)]
            ambiguity = Ambiguity(names.index(error.column), str(error))
            others = np.delete(np.arange(header.n_columns), ambiguity.column)
            X = Buffer.from_data(X, labels, header, only=others).to_data()
            rest = self._infer(X, labels, header)
            schema = rest.table.schema.without([ambiguity.column])
            table = replace(rest.table, schema=schema)
            return Inference(table, (ambiguity, *rest.ambiguities))
        schema = replace(table.schema, header=header)
        return Inference(replace(table, schema=schema), ())

    def _settles(self, buffer: Buffer, ambiguities: tuple[Ambiguity, ...]) -> bool:
        """Return whether these rows show how to read an ambiguous column."""
        if not ambiguities:
            return False
        X = buffer.to_data(only=_positions(ambiguities))
        inference = self._infer(X, buffer.labels, buffer.header)
        return len(inference.ambiguities) < len(ambiguities)

    def _refit(self, buffer: Buffer, earlier: FittedMLP) -> FittedMLP:
        """Start again from all the rows so far. Only the history carries over."""
        inference = self._infer(buffer.to_data(), buffer.labels, buffer.header)
        data = TrainingData.from_table(inference.table, buffer.labels)
        result = fit_first_chunk(self._config(data, earlier), data, earlier.state.seed)
        metrics = {name: curve[-1] for name, curve in result.state.history.items()}
        history = append_epoch(earlier.state.history, metrics)
        result = replace(result, state=replace(result.state, history=history))
        return _with_stream(
            FittedMLP.from_result(result), buffer, inference.ambiguities
        )

    def _train_further(
        self, table: Table, labels: Labels, earlier: FittedMLP
    ) -> FittedMLP:
        data = TrainingData.from_table(table, labels)
        result = fit_next_chunk(self._config(data, earlier), data, earlier.state)
        return FittedMLP.from_result(result, earlier.importances, earlier.stream)

    def _add_late_columns(
        self, X: FrameOrMatrix, labels: Labels, fitted: FittedMLP
    ) -> FittedMLP:
        """Give features to the columns that this chunk first makes readable."""
        stream = cast(Stream, fitted.stream)
        waiting = np.union1d(stream.constant, _positions(stream.ambiguities))
        if not len(waiting):
            return fitted
        chunk = Buffer.from_data(X, labels, fitted.schema.header, only=waiting)
        if len(chunk.constant_among(waiting)) == len(waiting):
            return fitted

        X = chunk.to_data()
        inference = self._infer(X, labels, chunk.header)
        state = add_columns(fitted.state, inference.table.schema, X, labels, waiting)
        unused = _unused(state.model.schema)
        stream = replace(
            stream,
            constant=np.intersect1d(stream.constant, unused),
            ambiguities=tuple(a for a in stream.ambiguities if a.column in unused),
        )
        return FittedMLP(state, fitted.importances, stream)

    def _config(self, data: TrainingData, earlier: FittedMLP) -> Config:
        config = with_constraints(self.config, self.constraints, data)
        check_same_networks(config, earlier.state)
        return config


def _with_stream(
    fitted: FittedMLP, buffer: Buffer, ambiguities: tuple[Ambiguity, ...]
) -> FittedMLP:
    """Note the rows that the features were just chosen from, and keep them if few."""
    model = fitted.state.model
    # A column that stays sparse has its feature even while it is empty.
    sparse = cast(FeatureEncoder, model.encoder).sparse
    unused = np.setdiff1d(_unused(model.schema), sparse.columns)
    stream = Stream(
        buffer if buffer.fill < 1 else None,
        n_fitted=len(buffer),
        is_stale=False,
        constant=buffer.constant_among(unused),
        ambiguities=ambiguities,
    )
    return replace(fitted, stream=stream)


def _has_ignored_levels(schema: Schema, model: Model) -> bool:
    """Return whether `schema` has new levels in a column with no target encoding."""
    columns = without_target_encoding(schema, cast(FeatureEncoder, model.encoder))
    return any(schema.kind(j) != model.schema.kind(j) for j in columns)


def _has_one_class(labels: Labels) -> bool:
    return bool(np.count_nonzero(labels.sizes) < 2)


def _positions(ambiguities: tuple[Ambiguity, ...]) -> np.ndarray:
    return np.array([each.column for each in ambiguities], np.intp)


def _unused(schema: Schema) -> np.ndarray:
    return np.flatnonzero([] if schema.unused is None else schema.unused)
