"""Duplicates: rows that are equal but for dates and row ids, whatever their labels.

A model is flattered by a held-out row whose duplicate it trained on. The exception is a
table of few distinct rows: new rows will repeat those too, so such *common* rows are
split freely.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skimbal._groups.cells import Cells
from skimbal._utils.arrays import dense_columns
from skimbal._utils.groups import UNGROUPED, Groups
from skimbal._utils.hashing import hash_rows
from skimbal._utils.labels import Labels

# A row is common if it comes this often, and once for every so many distinct rows.
MIN_COMMON_REPEATS = 5
DISTINCT_ROWS_PER_REPEAT = 4
# Duplicates whose labels vary are independent draws if they come this often on average,
# or if the columns' values can form no more than so many different rows for each row.
MIN_MEAN_REPEATS = 10
MAX_COMBINATIONS_PER_ROW = 2
MAX_COMBINED_COLUMNS = 64
# A table that lists each row about once with each label is a summary, not a sample.
MIN_SAMPLE_REPEATS = 1.25
# A table of counts is expanded to about this many rows at most.
MAX_EXPANDED_ROWS = 100_000
MAX_UNCOPIED_SHARE = 0.01


def find_duplicates(cells: Cells, labels: Labels) -> Groups:
    """Group equal rows, unless they are common."""
    columns, aside = np.arange(cells.values.shape[1]), cells.dates_and_row_ids
    exact = _group_uncommon(cells, columns, cells.hashes, labels)
    if len(aside) in (0, len(columns)):
        return exact
    # Rows may be common without their dates, and still have been copied with them.
    others, hashes = np.delete(columns, aside), hash_rows(cells.values, aside)
    return exact.join(_group_uncommon(cells, others, hashes, labels), labels)


def is_wholly_duplicated(cells: Cells, labels: Labels) -> bool:
    """Return whether nearly every row has an exact copy, as after a join."""
    columns = np.arange(cells.values.shape[1])
    ids = _group_uncommon(cells, columns, cells.hashes, labels).ids
    return (
        ids is not None
        and np.mean(np.bincount(ids)[ids] == 1) < MAX_UNCOPIED_SHARE
        and not _has_few_combinations(
            cells, columns, MAX_COMBINATIONS_PER_ROW * len(ids)
        )
    )


@dataclass(frozen=True)
class Expanded:
    """A table of counts, as the rows that it stands for."""

    rows: np.ndarray  # positions in X
    labels: Labels


def expand_counts(X: Any, labels: Labels) -> Expanded | None:
    """Repeat the rows, if the weights are frequencies of a few distinct rows.

    Such a table can be split only by dividing each count. Very large counts are
    repeated in proportion, and keep the rest as weights.
    """
    counts = labels.counts
    if counts is None or counts.max() == 1:
        return None
    if not any(np.ptp(counts[rows]) for rows in labels.class_rows if len(rows)):
        return None  # these are weights by class, as of a case-control sample
    cells = Cells.from_data(X)
    ids, columns = Groups.from_keys(cells.hashes).ids, np.arange(cells.values.shape[1])
    if ids is None or not _all_are_common(cells, columns, ids, labels, counts):
        return None
    repeats = np.ceil(counts / max(counts.sum() / MAX_EXPANDED_ROWS, 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(labels)), repeats)
    return Expanded(rows, replace(labels[rows], weights=counts[rows] / repeats[rows]))


def _group_uncommon(
    cells: Cells, columns: np.ndarray, hashes: np.ndarray, labels: Labels
) -> Groups:
    """Group the rows by the `hashes` of some columns, leaving out common rows."""
    ids = Groups.from_keys(hashes).ids
    if ids is None or _all_are_common(cells, columns, ids, labels, np.ones(len(ids))):
        return UNGROUPED

    sizes = np.bincount(ids)
    common_size = max(MIN_COMMON_REPEATS, len(sizes) / DISTINCT_ROWS_PER_REPEAT)
    return Groups(ids).dissolve(sizes >= common_size)


def _all_are_common(
    cells: Cells,
    columns: np.ndarray,
    ids: np.ndarray,
    labels: Labels,
    counts: np.ndarray,
) -> bool:
    """Return whether the duplicates look like independent draws of a few rows.

    A join or a sampler copies a row's label with it, but independent draws disagree:
    most rows of the rarest class then have a duplicate in another class.
    """
    sizes = np.bincount(labels.codes, counts)
    is_rare = labels.codes == np.where(sizes > 0, sizes, np.inf).argmin()
    has_others = np.bincount(ids, counts * ~is_rare) > 0
    if counts[is_rare & has_others[ids]].sum() <= counts[is_rare].sum() / 2:
        return False

    n_rows = counts.sum()
    if n_rows >= MIN_MEAN_REPEATS * (ids.max() + 1):
        return True
    is_sample = n_rows >= MIN_SAMPLE_REPEATS * Groups(ids).per_class(labels).sum()
    most = MAX_COMBINATIONS_PER_ROW * n_rows
    return is_sample and _has_few_combinations(cells, columns, most)


def _has_few_combinations(cells: Cells, columns: np.ndarray, most: float) -> bool:
    if len(columns) > MAX_COMBINED_COLUMNS:
        return False
    n_combinations = 1
    for j in columns.tolist():
        n_combinations *= len(np.unique(dense_columns(cells.values, [j])))
        if n_combinations > most:
            return False
    return True
