"""Learning an encoder from a sample of the training rows."""

import math

import numpy as np

from skimbal._core.arrays import Matrix
from skimbal._core.labels import Labels
from skimbal._core.namespace import NUMPY
from skimbal._core.sampling import sample_evenly
from skimbal._core.threads import row_slices
from skimbal._features.block import Block
from skimbal._features.encoder import BlockEncoder, Encoder, RawEncoder, dense_cells
from skimbal._features.flags import Flags, Missing
from skimbal._features.mostly_zero import MAX_DENSIFIED_COLUMNS, SparseScaled
from skimbal._features.numbers import FEATURE_BUDGET, Ramps, Scaled
from skimbal._features.profile import Profile
from skimbal._table.schema import Table

MAX_SAMPLE_ROWS = 100_000
MAX_SAMPLE_VALUES = 2**23
MAX_CENTRING_ROWS = 2000

# Each of these is offered every column that does not stay sparse.
BLOCKS: tuple[type[Block], ...] = (Scaled, Ramps, Flags, Missing)


def learn_encoder(table: Table, labels: Labels, rng: np.random.Generator) -> Encoder:
    """Choose the features of a table's columns."""
    schema, n_columns = table.schema, table.values.shape[1]
    if schema.raw:
        return RawEncoder(n_columns)
    rows = sample_evenly(labels.class_rows, _sample_size(table.values), rng).rows
    sparse = SparseScaled.learn(schema, table.values[rows])

    dense_columns = np.setdiff1d(np.arange(n_columns), sparse.columns)
    step = max(math.ceil(len(rows) * len(dense_columns) / MAX_SAMPLE_VALUES), 1)
    sample, codes = table.values[rows[::step]], labels.codes[rows[::step]]
    cells = dense_cells(sample, dense_columns)
    profiles = [
        Profile.of(column, schema.kind(column), cells[:, place], codes)
        for place, column in enumerate(dense_columns.tolist())
    ]
    with np.errstate(over="ignore"):
        learned = (block.learn(profiles) for block in BLOCKS)
        blocks = tuple(block for block in learned if block.width)
    if not blocks and not sparse.width:
        # With nothing to learn from, one feature that is constant stands in.
        blocks = (Missing(np.array([0])),)
    return BlockEncoder(blocks, _centre(blocks, sparse, sample), sparse)


def _sample_size(values: Matrix) -> int:
    n_rows, row_size = values.shape
    if not isinstance(values, np.ndarray) and row_size > MAX_DENSIFIED_COLUMNS:
        row_size = values.nnz // n_rows + 1
    return min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // row_size)


def _centre(
    blocks: tuple[Block, ...], sparse: SparseScaled, sample: Matrix
) -> np.ndarray:
    """Return the mean of each of the blocks' features."""
    uncentred = BlockEncoder(blocks, np.zeros(sum(b.width for b in blocks)), sparse)
    cells = uncentred.dense_cells(sample[:: sample.shape[0] // MAX_CENTRING_ROWS + 1])
    totals = [
        uncentred.block_features(NUMPY, cells[rows]).sum(axis=0)
        for rows in row_slices(len(cells), FEATURE_BUDGET)
    ]
    return np.sum(totals, axis=0) / len(cells)
