"""Learning an encoder from a sample of the training rows."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from skimbal._columns.schema import Schema
from skimbal._encoding.block import Block
from skimbal._encoding.derived.derivation import Derivation, Evidence
from skimbal._encoding.derived.plan import Plan, make_plan
from skimbal._encoding.encoder import BlockEncoder, Encoder, RawEncoder
from skimbal._encoding.flags import Flags, Missing
from skimbal._encoding.members import LabelFeatures
from skimbal._encoding.mostly_zero import MAX_DENSIFIED_COLUMNS, SparseScaled
from skimbal._encoding.numbers import FEATURE_BUDGET, Ramps, Scaled, bins_within_budget
from skimbal._encoding.profile import Profile
from skimbal._encoding.widened import Values, dense_cells
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels, balanced_sample
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import row_slices

MAX_SAMPLE_ROWS = 100_000
MAX_SAMPLE_VALUES = 2**23
MAX_CENTRING_ROWS = 2000
MAX_FLAGS = 24
TALLY_BUDGET = 320  # these features cost more, being encoded for each member

# Each of these is offered every column that does not stay sparse.
BLOCKS: tuple[type[Block], ...] = (Scaled, Ramps, Flags, Missing)


@dataclass(frozen=True)
class Learned:
    """A new encoder, and what it is to read for the rows that it was learned from."""

    encoder: Encoder
    values: Values
    label_features: LabelFeatures | None


def learn_encoder(
    evidence: Evidence,
    real: Labels,
    rng: np.random.Generator,
    directions: np.ndarray | None = None,
) -> Learned:
    """Choose the features of a table's columns, from a sample of its `real` rows."""
    table = evidence.table
    schema, n_columns = table.schema, table.values.shape[1]
    if schema.raw:
        return Learned(RawEncoder(n_columns, directions), table.values, None)
    rows = balanced_sample(real.class_rows, _sample_size(table.values), rng).rows
    sparse = SparseScaled.learn(schema, table.values[rows])
    own_columns = np.setdiff1d(np.arange(n_columns), sparse.columns).tolist()

    n_flags = _flags_within_budget(schema)
    constrained = set(() if directions is None else np.flatnonzero(directions).tolist())
    plan = make_plan(evidence, own_columns, constrained, n_flags, rng)
    blank = BlockEncoder(
        (), np.empty(0), sparse, plan.derivations, plan.evidence.periods, directions
    )
    derived = blank.including(plan.evidence)
    values = derived.values

    kinds = _kinds(schema, own_columns, plan, derived.encoder.derivations)
    rows = rows[:: max(math.ceil(len(rows) * len(kinds) / MAX_SAMPLE_VALUES), 1)]
    sample, codes = values[rows], real.codes[rows]
    cells = dense_cells(sample, np.array(list(kinds), np.intp))
    # A spike in a tally is not where members and new rows have theirs.
    tallied = _tallied_columns(plan.derivations, n_columns)
    unflagged = constrained | tallied
    profiles = [
        Profile.of(
            column, kind, n_flags * (column not in unflagged), cells[:, place], codes
        )
        for place, (column, kind) in enumerate(kinds.items())
    ]

    # The features of tallied labels come first, since each member needs its own.
    leading = _learn_blocks([p for p in profiles if p.column in tallied], TALLY_BUDGET)
    blocks = leading + _learn_blocks([p for p in profiles if p.column not in tallied])
    if not blocks and not sparse.width:
        # With nothing to learn from, one feature that is constant stands in.
        blocks = (Missing(np.array([0])),)
    centre = _centre(blocks, sparse, sample)
    encoder = replace(derived.encoder, blocks=blocks, centre=centre)
    if not leading:
        return Learned(encoder, values, None)
    own_centre = centre[: sum(block.width for block in leading)]
    own = BlockEncoder(leading, own_centre, SparseScaled(np.arange(0), np.empty(0)))
    return Learned(encoder, values, LabelFeatures(own, plan.derivations, plan.evidence))


def _kinds(
    schema: Schema,
    own_columns: list[int],
    plan: Plan,
    derivations: tuple[Derivation, ...],
) -> dict[int, str]:
    """Return as what to encode each of the table's columns, and each derived one."""
    kinds = {j: schema.kind(j).name for j in own_columns}
    kinds |= dict.fromkeys(plan.times, "date") | dict.fromkeys(plan.trendless, "unused")
    derived = (
        "faint" if derivation.is_faint else "number"
        for derivation in derivations
        for _ in range(derivation.width)
    )
    return kinds | dict(enumerate(derived, start=schema.header.n_columns))


def _learn_blocks(
    profiles: list[Profile], budget: int = FEATURE_BUDGET
) -> tuple[Block, ...]:
    """Offer columns to every block, with bins that keep within `budget` features."""
    n_bins = bins_within_budget(profiles, budget)
    profiles = [replace(profile, max_bins=n_bins) for profile in profiles]
    with np.errstate(over="ignore"):
        learned = [block.learn(profiles) for block in BLOCKS]
    return tuple(block for block in learned if block.width)


def _tallied_columns(derivations: tuple[Derivation, ...], first: int) -> set[int]:
    starts = accumulate((derivation.width for derivation in derivations), initial=first)
    return {
        start + j
        for d, start in zip(derivations, starts, strict=False)
        for j in d.tallied
    }


def _flags_within_budget(schema: Schema) -> int:
    """Return the most flags a category may have. Together they get half the budget."""
    n_categories = sum(kind.name == "category" for kind in schema.kinds or ())
    return int(np.clip(FEATURE_BUDGET // 2 // max(n_categories, 1), 2, MAX_FLAGS))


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
