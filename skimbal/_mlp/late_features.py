"""Adding features to a trained model, for columns and categories that come late.

The weights of a new feature start at zero, so the model scores as it did until it is
trained further.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from skimbal._columns.base import Unused
from skimbal._columns.categorical import MAX_CATEGORIES
from skimbal._columns.containers import FrameOrMatrix, iter_columns
from skimbal._columns.datetime import Datetime
from skimbal._columns.numeric import Numeric
from skimbal._columns.schema import ExtraColumn, Schema, Table
from skimbal._columns.words import Words
from skimbal._encoding.base import MIN_CATEGORY_ROWS, Block
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.fit import MAX_ONE_HOT, fit_encoder
from skimbal._encoding.one_hot import OneHot
from skimbal._encoding.target import TargetEncoder, TargetStatistics
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.initialization import initial_optimizer
from skimbal._mlp.monotonic import check_constraints, feature_signs
from skimbal._mlp.sparse_kernel import n_sparse_features
from skimbal._mlp.state import OptimizerState, TrainingState
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.labels import Labels

# The learned scale of a new feature starts here, so that its weights catch up sooner.
INITIAL_SCALE = 4.0


def add_categories(
    state: TrainingState, table: Table, only_words: bool = False
) -> TrainingState:
    """One-hot encode a chunk's frequent new categories that have no target encoding."""
    encoder = cast(FeatureEncoder, state.model.encoder)
    one_hots = [block for block in encoder.blocks if isinstance(block, OneHot)]
    columns, values = [], []
    for j in without_target_encoding(table.schema, encoder):
        kind = table.schema.kind(j)
        if kind.name != "category" or (only_words and not isinstance(kind, Words)):
            continue
        known = [v for block in one_hots for v in block.values[block.columns == j]]
        codes, counts = np.unique(dense_columns(table.values, [j]), return_counts=True)
        is_frequent = (counts >= MIN_CATEGORY_ROWS) & ~np.isnan(codes)
        new = np.setdiff1d(codes[is_frequent], known)[: 2 * MAX_ONE_HOT - len(known)]
        columns += [j] * len(new)
        values += new.tolist()
    if not columns:
        return state

    blocks, means = encoder.blocks, np.pad(encoder.means, (0, len(columns)))
    block = OneHot(np.array(columns), np.array(values), np.zeros(len(values)))
    if blocks and isinstance(last := blocks[-1], OneHot):
        blocks, block = blocks[:-1], last.append(block)
    encoder = replace(encoder, blocks=(*blocks, block), means=means)
    return _widened(state, state.model.schema, encoder)


def add_words(state: TrainingState, table: Table, X: FrameOrMatrix) -> TrainingState:
    """Read the first words in a column of numbers or dates as categories."""
    old, schema = state.model.schema, table.schema
    if isinstance(X, Matrix) or schema is old:
        return state
    has_words = {e.source for e in schema.extras if isinstance(e.kind, Words)}
    extras = tuple(
        ExtraColumn(j, words)
        for j, column in enumerate(iter_columns(X, schema.header))
        if schema.kind(j).name in ("number", "date")
        and schema.kind(j) != old.kind(j)
        and j not in has_words
        and (words := Words.infer(column, table.values[:, j], with_spellings=False))
    )
    if not extras:
        return state
    encoder = cast(FeatureEncoder, state.model.encoder)
    encoder = replace(encoder, blocks=_shift(encoder.blocks, schema.width, len(extras)))
    schema = replace(schema, extras=schema.extras + extras)
    return replace(state, model=replace(state.model, schema=schema, encoder=encoder))


def drop_rare_keys(state: TrainingState, earlier: TrainingState) -> TrainingState:
    """Bound the target encodings, since numeric ids and pairs may never run out."""
    encoder, before = state.model.encoder, earlier.model.encoder
    if not isinstance(encoder, FeatureEncoder):
        return state
    extractors = tuple(
        TargetEncoder(tuple(map(_heaviest, new.statistics, old.statistics)))
        if isinstance(new, TargetEncoder) and isinstance(old, TargetEncoder)
        else new
        for new, old in zip(
            encoder.extractors, cast(FeatureEncoder, before).extractors, strict=True
        )
    )
    encoder = replace(encoder, extractors=extractors)
    return replace(state, model=replace(state.model, encoder=encoder))


def _heaviest(new: TargetStatistics, old: TargetStatistics) -> TargetStatistics:
    """Keep the keys with the most weight. A table that `fit` made larger stays so."""
    size = max(MAX_CATEGORIES, len(old.keys))
    if len(new.keys) <= size:
        return new
    weights = new.sums[:, :: new.width].sum(axis=1)
    kept = np.sort(np.argsort(-weights, kind="stable")[:size])
    return replace(new, keys=new.keys[kept], sums=new.sums[kept])


def without_target_encoding(schema: Schema, encoder: FeatureEncoder) -> list[int]:
    """Return the columns in which a new category would have no feature."""
    if schema.kinds is None:
        return []
    encoded = {d.sources for d in encoder.derived_columns if d.is_target_encoded}
    return [j for j in range(schema.width) if (j,) not in encoded]


def add_columns(
    state: TrainingState,
    inferred: Schema,
    X: FrameOrMatrix,
    labels: Labels,
    columns: np.ndarray,
) -> TrainingState:
    """Read some `columns` as `inferred` does, with features fitted to X.

    One that is in use as a category gives way only to numbers or dates.
    """
    old, signs = state.model.schema, state.monotonic_cst
    added = [
        j
        for j in columns.tolist()
        if isinstance(inferred.kind(j), Numeric | Datetime)
        or (old.kind(j) == Unused() and inferred.kind(j) != Unused())
    ]
    if not added:
        return state
    schema = _merge_schemas(old, inferred, added)
    check_constraints(signs, schema, len(labels.classes))

    new = [*added, *range(old.width, schema.width)]
    table = schema.without(set(range(old.width)) - set(added)).transform(X)
    encoded = fit_encoder(
        TrainingData.from_table(table, labels),
        np.random.default_rng([state.seed, state.n_rows]),
        () if signs is None else np.flatnonzero(signs).tolist(),
    )
    unread = [j for j in new if encoded.data.table.schema.kind(j) == Unused()]
    if len(unread) == len(new):
        return state

    first = cast(FeatureEncoder, state.model.encoder)
    second = cast(FeatureEncoder, encoded.encoder)
    encoder = replace(
        first,
        blocks=_shift(first.blocks, old.width, schema.width - old.width)
        + _shift(second.blocks, schema.width, len(first.derived_columns)),
        means=np.append(first.means, second.means),
        extractors=first.extractors + second.extractors,
    )
    return _widened(state, schema.without(unread), encoder)


def _widened(
    state: TrainingState, schema: Schema, encoder: FeatureEncoder
) -> TrainingState:
    """Take on an encoder whose new features come last, but for the sparse ones."""
    model = state.model
    start = len(cast(FeatureEncoder, model.encoder).means)
    places = np.full(len(encoder.means) - start, start)
    kernel = np.insert(model.ensemble.first_kernel, places, 0, axis=1)
    ensemble = model.ensemble.with_first_kernel(kernel)
    model = replace(model, schema=schema, encoder=encoder, ensemble=ensemble)
    state = replace(state, model=model)

    signs = feature_signs(encoder, state.monotonic_cst)
    scales = np.ones(encoder.width - n_sparse_features(encoder, signs))
    scales[start : len(encoder.means)] = INITIAL_SCALE
    n_steps = float(cast(OptimizerState, state.optimizer).n_steps)
    return replace(state, optimizer=initial_optimizer(state, scales, n_steps))


def _merge_schemas(old: Schema, new: Schema, added: list[int]) -> Schema:
    """Take the columns `added`, with their extra ones, from `new`."""
    n_columns = old.header.n_columns
    kinds = [(new if j in added else old).kind(j) for j in range(n_columns)]
    for j in added:  # its earlier words must stay readable
        if old.kind(j) != Unused() and isinstance(kind := kinds[j], Numeric | Datetime):
            kinds[j] = replace(kind, had_unparseable=True)
    had_strings = old.had_strings
    if had_strings is not None and new.had_strings is not None:
        had_strings = had_strings | new.had_strings
    unused = np.array([kind == Unused() for kind in kinds])
    extras = old.extras + tuple(extra for extra in new.extras if extra.source in added)
    merged = Schema.from_kinds(old.header, kinds, unused, had_strings, extras)
    marks = tuple(sorted({*old.gap_marks, *new.gap_marks}))
    return replace(merged, declared=old.declared, gap_marks=marks)


def _shift(blocks: tuple[Block, ...], start: int, by: int) -> tuple[Block, ...]:
    """Renumber the derived columns that blocks read, which begin at `start`."""
    return tuple(
        replace(block, columns=block.columns + by * (block.columns >= start))
        for block in blocks
    )
