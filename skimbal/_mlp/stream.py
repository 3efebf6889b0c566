"""`partial_fit`: training on a stream whose first chunk says little about the rest.

The first rows are kept in a buffer. Each time they have grown by some factor, the
columns and their features are inferred again, and new networks make one pass over all
of them. So the work stays proportional to the rows. Between those refits, a chunk only
trains the model further. Once the buffer is full it is dropped, and a column or a
category that comes after that is added to the model as it stands. Such a column's own
cells are kept until there are enough of them to show what it is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator

from skimbal._columns.base import MIN_VARIED_VALUES
from skimbal._columns.categorical import Categorical
from skimbal._columns.containers import FrameOrMatrix, infer_header, iter_columns
from skimbal._columns.errors import AmbiguousColumnError
from skimbal._columns.schema import Schema, Table
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.buffer import Buffer, capacity
from skimbal._mlp.config import Config
from skimbal._mlp.fit import (
    check_same_networks,
    fit_first_chunk,
    fit_next_chunk,
    resumed_optimizer,
)
from skimbal._mlp.fitted import Ambiguity, FittedMLP, Stream
from skimbal._mlp.history import append_epoch
from skimbal._mlp.late_features import (
    add_categories,
    add_columns,
    add_words,
    drop_rare_keys,
    without_target_encoding,
)
from skimbal._mlp.model import Model
from skimbal._mlp.monotonic import (
    Constraints,
    check_constraints,
    check_direction,
    with_constraints,
)
from skimbal._utils.arrays import Matrix, take
from skimbal._utils.labels import Labels
from skimbal._utils.validation import Header

# The growth that brings a refit, and that which does if the features are stale.
GROWTH, STALE_GROWTH = 1.5, 1.1
# Rows of a single class leave room in the buffer for those of the others.
MAX_ONE_CLASS_FILL = 0.5
# A late column waits for this many cells besides those of its commonest value, or
# until the rows that are kept for it would fill this share of a buffer.
MIN_LATE_CELLS, MAX_LATE_FILL = 200, 0.25


@dataclass(frozen=True)
class Inference:
    """Rows as their own schema reads them, with any ambiguous columns unused."""

    table: Table
    ambiguities: tuple[Ambiguity, ...] = ()
    placeholders: tuple[int, ...] = ()  # columns with one word, where numbers are due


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
        return _with_stream(fitted, buffer, inference)

    def resume(self, X: FrameOrMatrix, labels: Labels, fitted: FittedMLP) -> FittedMLP:
        """Take in a later chunk, or one that follows `fit`."""
        stream = fitted.stream
        if stream is None or stream.first_rows is None:
            table = fitted.schema.partial_fit_transform(X, self.estimator)
            if not fitted.schema.raw:
                table, fitted = self._add_levels(X, table, fitted)
            fitted = self._train_further(table, labels, fitted)
            return self._add_late_columns(X, labels, fitted) if stream else fitted

        try:  # strictly, so that the buffer takes no cell that a refit would refuse
            schema = fitted.schema.partial_fit(X, self.estimator)
            table = schema.transform(X, self.estimator)
        except ValueError:
            # Another schema may suit all the rows, if X at least has the same columns.
            fitted.schema.without(range(fitted.schema.width)).transform(
                X, self.estimator
            )
            return self._refit(stream.first_rows.append(X, labels), fitted)

        buffer = stream.first_rows.append(X, labels)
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
        """Infer a schema from X, setting aside in turn each column that must wait."""
        try:
            table = self._read(X)
        except ValueError as error:
            if isinstance(X, Matrix) or self.config.raw:
                raise
            if isinstance(error, AmbiguousColumnError):
                names = [column.name for column in iter_columns(X, header)]
                ambiguity = Ambiguity(names.index(error.column), str(error))
                return self._infer_without(ambiguity, X, labels, header)
            rows = Buffer.from_data(X, labels, header)
            if (early := self._find_early_column(rows)) is None:
                raise
            rest = self._infer_without(early, X, labels, header)
            if len(rows.value_counts(early.column)) > 1:
                return rest
            # One word is as good as an empty column, which does not stop prediction.
            placeholders = early.column, *rest.placeholders
            return Inference(rest.table, rest.ambiguities[1:], placeholders)
        return Inference(replace(table, schema=replace(table.schema, header=header)))

    def _infer_without(
        self, ambiguity: Ambiguity, X: FrameOrMatrix, labels: Labels, header: Header
    ) -> Inference:
        others = np.delete(np.arange(header.n_columns), ambiguity.column)
        X = Buffer.from_data(X, labels, header, only=others).to_data()
        rest = self._infer(X, labels, header)
        schema = rest.table.schema.without([ambiguity.column])
        table = replace(rest.table, schema=schema)
        return Inference(table, (ambiguity, *rest.ambiguities), rest.placeholders)

    def _read(self, X: FrameOrMatrix) -> Table:
        """Infer a table, and refuse it if a constrained column has no order."""
        table = self.infer_table(X)
        check_constraints(self.constraints, table.schema, n_classes=2)
        return table

    def _find_early_column(self, rows: Buffer) -> Ambiguity | None:
        """Find a column that must be of numbers or dates, but has too few to tell."""
        schema = self.infer_table(rows.to_data(only=np.empty(0))).schema
        signs = check_constraints(self.constraints, schema, n_classes=2)
        columns = {j for j, name in schema.declared if name in ("number", "date")}
        columns.update(() if signs is None else np.flatnonzero(signs).tolist())
        columns -= {j for j, name in schema.declared if name in ("category", "text")}
        for j in sorted(columns):
            if len(rows.value_counts(j)) <= MIN_VARIED_VALUES:
                try:
                    self._read(rows.to_data(only=np.array([j])))
                except ValueError as error:
                    return Ambiguity(j, str(error))
        return None

    def _settles(self, buffer: Buffer, ambiguities: tuple[Ambiguity, ...]) -> bool:
        """Return whether these rows show how to read an ambiguous column."""
        if not ambiguities:
            return False
        X = buffer.to_data(only=_positions(ambiguities))
        inference = self._infer(X, buffer.labels, buffer.header)
        return len(inference.ambiguities) < len(ambiguities)

    def _refit(self, buffer: Buffer, earlier: FittedMLP) -> FittedMLP:
        """Start again from all the rows so far.

        Only the history carries over, and any offsets that `recalibrate` gave.
        """
        inference = self._infer(buffer.to_data(), buffer.labels, buffer.header)
        data = TrainingData.from_table(inference.table, buffer.labels)
        result = fit_first_chunk(self._config(data, earlier), data, earlier.state.seed)
        metrics = {name: curve[-1] for name, curve in result.state.history.items()}
        state = replace(
            result.state,
            history=append_epoch(earlier.state.history, metrics),
            calibrated_for=earlier.state.calibrated_for,
        )
        ensemble, calibration = state.model.ensemble, earlier.state.calibration
        state = state.with_weights(self.config, ensemble, calibration)
        result = replace(result, state=state)
        return _with_stream(FittedMLP.from_result(result), buffer, inference)

    def _train_further(
        self, table: Table, labels: Labels, earlier: FittedMLP
    ) -> FittedMLP:
        data = TrainingData.from_table(table, labels)
        result = fit_next_chunk(self._config(data, earlier), data, earlier.state)
        fitted = earlier.with_result(result)
        return replace(fitted, state=drop_rare_keys(fitted.state, earlier.state))

    def _add_levels(
        self, X: FrameOrMatrix, table: Table, fitted: FittedMLP
    ) -> tuple[Table, FittedMLP]:
        """Give features to a chunk's new words and, in a stream, to its categories."""
        state = add_words(fitted.state, table, X)
        if state is not fitted.state:
            table = state.model.schema.partial_fit_transform(X)
        state = replace(state, optimizer=resumed_optimizer(self.config, state))
        state = add_categories(state, table, only_words=fitted.stream is None)
        return table, replace(fitted, state=state)

    def _add_late_columns(
        self, X: FrameOrMatrix, labels: Labels, fitted: FittedMLP
    ) -> FittedMLP:
        """Give features to the waiting columns that have now shown what they are."""
        stream = cast(Stream, fitted.stream)
        ambiguous = _positions(stream.ambiguities)
        waiting = np.union1d(stream.constant, ambiguous)
        if not len(waiting):
            return fitted
        rows = Buffer.from_data(X, labels, fitted.schema.header, only=waiting)
        if stream.late_rows is not None:
            rows = stream.late_rows.append(rows.to_data(), labels)
        idle = np.union1d(rows.constant_among(waiting), _one_word(fitted.schema))
        varied = np.setdiff1d(waiting, idle)
        ready = np.union1d(_with_evidence(rows, varied), ambiguous)

        state, reference = fitted.state, fitted.reference
        if len(ready):
            X = rows.to_data(only=ready)
            schema = self._infer(X, rows.labels, rows.header).table.schema
            state = add_columns(state, schema, X, rows.labels, ready)
            if reference is not None and state is not fitted.state:
                reference = reference.with_columns(
                    X, rows.labels, state.model, fitted.schema
                )
        unused = _unused(state.model.schema)
        ambiguities = tuple(a for a in stream.ambiguities if a.column in unused)
        are_needed = bool(ambiguities) or len(np.setdiff1d(varied, ready)) > 0
        settled = np.setdiff1d(ready, np.union1d(unused, _one_word(state.model.schema)))
        while are_needed and rows.fill >= MAX_LATE_FILL and len(rows) > 1:
            rows = rows[len(rows) // 2 :]
        stream = Stream(
            rows if are_needed else None,
            n_fitted=0,
            is_stale=False,
            constant=np.setdiff1d(stream.constant, settled),
            ambiguities=ambiguities,
        )
        return FittedMLP(state, fitted.importances, stream, reference)

    def _config(self, data: TrainingData, earlier: FittedMLP) -> Config:
        config = with_constraints(self.config, self.constraints, data)
        check_same_networks(config, earlier.state)
        return config


def _with_stream(fitted: FittedMLP, buffer: Buffer, inference: Inference) -> FittedMLP:
    """Note the rows that the features were just chosen from, and keep them if few."""
    model = fitted.state.model
    # A column that stays sparse has its feature even while it is empty.
    sparse = cast(FeatureEncoder, model.encoder).sparse
    unused = np.setdiff1d(_unused(model.schema), sparse.columns)
    placeholders = np.array(inference.placeholders, np.intp)
    constant = np.union1d(buffer.constant_among(unused), placeholders)
    if buffer.fill >= 1:  # until then, a second category makes the features stale
        constant = np.union1d(constant, _one_word(model.schema))
    stream = Stream(
        buffer if buffer.fill < 1 else None,
        n_fitted=len(buffer),
        is_stale=False,
        constant=constant,
        ambiguities=inference.ambiguities,
    )
    return replace(fitted, stream=stream)


def _with_evidence(rows: Buffer, columns: np.ndarray) -> np.ndarray:
    """Return those of some columns that have enough cells, or have waited long."""
    counts = map(rows.value_counts, columns)
    n_cells = np.array([each.sum() - each.max(initial=0) for each in counts])
    is_ready = n_cells >= MIN_LATE_CELLS
    if rows.fill >= MAX_LATE_FILL:
        older = rows[: len(rows) // 2 + 1]
        is_ready |= ~np.isin(columns, older.constant_among(columns))
    return columns[is_ready]


def _has_ignored_levels(schema: Schema, model: Model) -> bool:
    """Return whether `schema` has new levels in a column with no target encoding."""
    columns = without_target_encoding(schema, cast(FeatureEncoder, model.encoder))
    return any(schema.kind(j) != model.schema.kind(j) for j in columns)


def _has_one_class(labels: Labels) -> bool:
    return bool(np.count_nonzero(labels.sizes) < 2)


def _positions(ambiguities: tuple[Ambiguity, ...]) -> np.ndarray:
    return np.array([each.column for each in ambiguities], np.intp)


def _one_word(schema: Schema) -> np.ndarray:
    """Return the columns of one category and gaps, which may yet get numbers."""
    kinds = enumerate(schema.kinds or ())
    found = [
        j for j, k in kinds if isinstance(k, Categorical) and len(k.categories) == 1
    ]
    return np.array(found, np.intp)


def _unused(schema: Schema) -> np.ndarray:
    return np.flatnonzero([] if schema.unused is None else schema.unused)
