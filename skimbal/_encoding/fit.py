"""Fitting an encoder: which columns to derive, and which features each column gets."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from skimbal._columns.inference import infer_number_role
from skimbal._columns.schema import Schema
from skimbal._encoding.base import Block, ColumnSummary, Extractor
from skimbal._encoding.datetime import DateFeatures, PatternTest
from skimbal._encoding.encoded_data import EncodedData
from skimbal._encoding.encoder import FeatureEncoder, IdentityEncoder
from skimbal._encoding.numeric import (
    MAX_DENSIFIED_COLUMNS,
    PiecewiseLinear,
    RobustScaler,
    SparseScaler,
)
from skimbal._encoding.one_hot import MissingIndicator, OneHot
from skimbal._encoding.selection import select_target_encodings
from skimbal._encoding.target import TargetEncoder
from skimbal._encoding.text import TextEncoder
from skimbal._encoding.time_folds import choose_time_folds
from skimbal._encoding.training_data import TrainingData
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.labels import balanced_sample
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import row_slices

# Each of these is offered every column that does not stay sparse.
BLOCKS: tuple[type[Block], ...] = (
    RobustScaler,
    PiecewiseLinear,
    OneHot,
    MissingIndicator,
)
MAX_BINS, MAX_ONE_HOT = 16, 24
# Wide tables get fewer of both, so as to stay within about this many features.
MAX_FEATURES = 1024
MAX_TARGET_FEATURES = 320  # these cost more, being encoded for each member
MAX_TIME_COLUMNS = 4

# The sizes of the samples that choose the extractors, the blocks and the means.
MAX_SELECTION_ROWS, MAX_BLOCK_ROWS, MAX_CENTRING_ROWS = 300_000, 100_000, 2000
MAX_SAMPLE_VALUES = 2**23


def fit_encoder(
    data: TrainingData, rng: np.random.Generator, monotonic: Collection[int] = ()
) -> EncodedData:
    """Choose the features of a table's columns, and cross-fit its derived columns.

    The `monotonic` columns get only features that rise with them.
    """
    schema, values = data.table.schema, data.table.values
    if schema.raw:
        return EncodedData.from_training_data(data, IdentityEncoder(values.shape[1]))

    rows = balanced_sample(data.real_labels.class_rows, _sample_size(values), rng).rows
    sparse = SparseScaler.fit(schema, values[rows])
    dense = np.setdiff1d(np.arange(values.shape[1]), sparse.columns).tolist()

    # First the extractors, in an encoder with no blocks yet.
    plan = _plan(data, dense, monotonic, rng)
    extracting = FeatureEncoder(
        blocks=(),
        means=np.empty(0),
        sparse=sparse,
        extractors=plan.extractors,
        time_folds=plan.data.time_folds,
    )
    encoded = EncodedData.from_training_data(plan.data, extracting)

    # Then the blocks, which read the derived columns too.
    encoder = cast(FeatureEncoder, encoded.encoder)
    n_summarised = len(dense) + len(encoder.derived_columns)
    rows = rows[:: max(math.ceil(len(rows) * n_summarised / MAX_SAMPLE_VALUES), 1)]
    sample, codes = encoded.matrix[rows], data.labels.codes[rows]
    blocks = _fit_blocks(schema, encoder, plan.encode_as, monotonic, sample, codes)
    encoder = _centred(replace(encoder, blocks=blocks), sample)
    return replace(encoded, encoder=encoder)


@dataclass(frozen=True)
class _Plan:
    """What to derive from a table, and as what to encode its own columns."""

    data: TrainingData  # with its time folds
    extractors: tuple[Extractor, ...]
    encode_as: dict[int, str]  # for each column, a `ColumnSummary`'s kind


def _plan(
    data: TrainingData,
    columns: Sequence[int],
    monotonic: Collection[int],
    rng: np.random.Generator,
) -> _Plan:
    """Test, on a sample of the rows, which derived columns and trends are of use."""
    schema, rows = data.table.schema, _selection_rows(data, len(columns))
    kinds = {j: schema.kind(j).name for j in columns}
    categories = [j for j in columns if kinds[j] == "category"]
    texts = [j for j in columns if kinds[j] == "text"]

    # Unless it is declared, a column of numbers may stand for a date, counter or id.
    dates, roles, declared = [], {}, dict(schema.declared)
    cells = dense_columns(data.table.values[rows], columns)
    for j, column in zip(columns, cells.T, strict=True):
        if kinds[j] in ("number", "date") and len(present := column[~np.isnan(column)]):
            if kinds[j] == "number" and j not in declared:
                roles[j] = infer_number_role(present)
            if kinds[j] == "date" or (j in roles and roles[j].is_date):
                dates.append(j)
    # These rise with time, so new rows will lie beyond their training range.
    rising = dates + [j for j in roles if roles[j].is_counter]
    # These can put an id's rows in order.
    orderings = dates + [j for j in roles if roles[j].is_serial]
    id_candidates = [j for j in roles if roles[j].may_be_id and j not in monotonic]

    sample = data.sample(rows)
    time_folds = choose_time_folds(sample, dates, [*categories, *id_candidates])
    data, sample = (replace(each, time_folds=time_folds) for each in (data, sample))
    others = [j for j in columns if j not in (*rising, *texts)] if rising else []
    test = PatternTest.from_data(sample, others)
    encode_as = {j: "category" if k == "offset" else k for j, k in kinds.items()}
    for j in rising:
        has_trend = j in monotonic or test.finds_trend(sample.column(j))
        encode_as[j] = "date" if has_trend else "unused"

    statistics = select_target_encodings(
        sample,
        categories,
        id_candidates,
        time_columns=orderings[:MAX_TIME_COLUMNS],
        max_one_hot=_max_one_hot(schema),
    )
    text_encoders = {j: TextEncoder.fit(data, j, rng) for j in texts}
    unread = [j for j in texts if text_encoders[j] is None]
    encode_as = {j: kind for j, kind in encode_as.items() if j not in unread}
    data = replace(data, table=replace(data.table, schema=schema.without(unread)))
    extractors = (
        DateFeatures.fit(sample, [j for j in dates if j not in monotonic], test),
        TargetEncoder(tuple(statistics)),
        *filter(None, text_encoders.values()),
    )
    return _Plan(data, tuple(each for each in extractors if each.outputs), encode_as)


def _fit_blocks(
    schema: Schema,
    encoder: FeatureEncoder,
    kinds: dict[int, str],
    monotonic: Collection[int],
    sample: Matrix,
    codes: np.ndarray,
) -> tuple[Block, ...]:
    """Offer the table's columns and the derived ones to every block."""
    derived = dict(enumerate(encoder.derived_columns, start=schema.width))
    kinds = kinds | {j: "weak" if d.is_weak else "number" for j, d in derived.items()}
    target_encoded = {j for j in derived if derived[j].is_target_encoded}
    # A spike in a target encoding is not where members and new rows have theirs.
    no_one_hot, max_one_hot = {*monotonic, *target_encoded}, _max_one_hot(schema)
    summaries = [
        ColumnSummary.from_cells(
            j, kinds[j], own, codes, max_one_hot * (j not in no_one_hot)
        )
        for j, own in zip(kinds, dense_columns(sample, list(kinds)).T, strict=True)
    ]

    # The features of target encodings come first, since each member needs its own.
    leading = [summary for summary in summaries if summary.column in target_encoded]
    others = [summary for summary in summaries if summary.column not in target_encoded]
    blocks = _fit_within(MAX_TARGET_FEATURES, leading) + _fit_within(
        MAX_FEATURES, others
    )
    if not blocks and not encoder.sparse.width:
        # With nothing to learn from, one feature that is constant stands in.
        return (MissingIndicator(np.array([0])),)
    return blocks


def _fit_within(max_features: int, summaries: list[ColumnSummary]) -> tuple[Block, ...]:
    """Fit every block, with as many bins as `max_features` leaves room for."""
    n_values = np.array([s.n_numbers for s in summaries if s.takes_bins])
    # A binned column also has its scaled value, and about one indicator.
    n_others = 2 * len(n_values) + sum(
        (s.n_numbers > 1) + len(s.frequent_categories())
        for s in summaries
        if not s.takes_bins
    )
    n_bins = MAX_BINS
    while (
        n_bins > 1 and np.minimum(n_values - 1, n_bins).sum() + n_others > max_features
    ):
        n_bins -= 1

    summaries = [replace(summary, max_bins=n_bins) for summary in summaries]
    with np.errstate(over="ignore"):
        blocks = [block.fit(summaries) for block in BLOCKS]
    return tuple(block for block in blocks if block.width)


def _centred(encoder: FeatureEncoder, sample: Matrix) -> FeatureEncoder:
    """Set the mean of each of the blocks' features."""
    encoder = replace(encoder, means=np.zeros(sum(b.width for b in encoder.blocks)))
    sample = sample[:: sample.shape[0] // MAX_CENTRING_ROWS + 1]
    cells = dense_columns(sample, encoder.dense_columns)
    totals = [
        encoder.block_features(NUMPY, cells[rows]).sum(axis=0)
        for rows in row_slices(len(cells), MAX_FEATURES)
    ]
    return replace(encoder, means=np.sum(totals, axis=0) / len(cells))


def _max_one_hot(schema: Schema) -> int:
    """Return the most features a category may have. Together they get up to half."""
    n_categories = sum(kind.name == "category" for kind in schema.kinds or ())
    return int(np.clip(MAX_FEATURES // 2 // max(n_categories, 1), 2, MAX_ONE_HOT))


def _sample_size(values: Matrix) -> int:
    n_rows, row_size = values.shape
    if not isinstance(values, np.ndarray) and row_size > MAX_DENSIFIED_COLUMNS:
        row_size = values.nnz // n_rows + 1
    return min(MAX_BLOCK_ROWS, MAX_SAMPLE_VALUES // row_size)


def _selection_rows(data: TrainingData, n_columns: int) -> np.ndarray:
    """Sample rows uniformly, since the tests need the classes' true shares."""
    size = min(MAX_SELECTION_ROWS, MAX_SAMPLE_VALUES // max(n_columns, 1))
    rows = np.flatnonzero(data.labels.row_weights)
    if len(rows) <= size:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
