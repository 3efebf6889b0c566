"""Adding features to a trained model, for columns that were unused until now."""

from dataclasses import replace
from typing import cast

import numpy as np

from skimbal._columns.base import Unused
from skimbal._columns.containers import FrameOrMatrix
from skimbal._columns.schema import Schema
from skimbal._encoding.base import Block
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.fit import fit_encoder
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.monotonic import check_constraints
from skimbal._mlp.state import TrainingState
from skimbal._utils.labels import Labels


def add_columns(
    state: TrainingState,
    inferred: Schema,
    X: FrameOrMatrix,
    labels: Labels,
    columns: np.ndarray,
) -> TrainingState:
    """Read some unused `columns` as `inferred` does, with features fitted to X.

    Their weights start at zero, so the model scores as it did until it trains further.
    """
    old, signs = state.model.schema, state.monotonic_cst
    added = [j for j in columns.tolist() if inferred.kind(j) != Unused()]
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
    ensemble = state.model.ensemble
    places = np.full(len(second.means), len(first.means))  # before any sparse features
    kernel = np.insert(ensemble.first_kernel, places, 0, axis=1)
    model = replace(
        state.model,
        schema=schema.without(unread),
        encoder=encoder,
        ensemble=ensemble.with_first_kernel(kernel),
    )
    return replace(state, model=model, optimizer=None)


def _merge_schemas(old: Schema, new: Schema, added: list[int]) -> Schema:
    """Take the columns `added`, with their extra ones, from `new`."""
    n_columns = old.header.n_columns
    kinds = [(new if j in added else old).kind(j) for j in range(n_columns)]
    had_strings = old.had_strings
    if had_strings is not None and new.had_strings is not None:
        had_strings = had_strings | new.had_strings
    unused = np.array([kind == Unused() for kind in kinds])
    extras = old.extras + tuple(extra for extra in new.extras if extra.source in added)
    merged = Schema.from_kinds(old.header, kinds, unused, had_strings, extras)
    return replace(
        old,
        kinds=merged.kinds,
        unused=merged.unused,
        had_strings=had_strings,
        extras=extras,
    )


def _shift(blocks: tuple[Block, ...], start: int, by: int) -> tuple[Block, ...]:
    """Renumber the derived columns that blocks read, which begin at `start`."""
    return tuple(
        replace(block, columns=block.columns + by * (block.columns >= start))
        for block in blocks
    )
