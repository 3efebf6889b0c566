"""Related rows, which every split keeps on one side: duplicates and the user's groups.

Duplicates are rows with the same X, whatever their labels. A model is flattered by a
held-out row whose duplicate it trained on. The exception is a table of few distinct
rows: new rows will repeat those too, so such *common* rows are split freely.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import _safe_indexing, assert_all_finite, column_or_1d, indexable

from skimbal._persistence.codec import saved_as
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import map_in_threads, row_slices

# Duplicates link groups, unless that chains more than this share of the rows together.
MAX_CHAINED_SHARE = 0.1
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


@saved_as("Groups")
@dataclass(frozen=True)
class Groups:
    """Each row's group, numbered from zero."""

    ids: np.ndarray | None  # None if every row is a group of its own
    given: bool = False  # whether the user passed `groups`

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(None if self.ids is None else self.ids[rows], self.given)

    @property
    def noun(self) -> str:
        """What to call the groups in a message."""
        if self.given:
            return "groups"
        return "rows" if self.ids is None else "distinct rows"

    def per_class(self, labels: Labels) -> np.ndarray:
        """Return the number of groups that have a row of each class."""
        if self.ids is None:
            return labels.sizes
        by_class = (np.bincount(self.ids[rows]) for rows in labels.class_rows)
        return np.array([np.count_nonzero(sizes) for sizes in by_class])


UNGROUPED = Groups(None)


def find_groups(X: Any, labels: Labels, groups: ArrayLike | None) -> Groups:
    """Group the rows of X that are duplicates, or that share one of `groups`."""
    given = None if groups is None else check_groups(groups, len(labels))
    return merge_groups(find_duplicates(X, labels), given)


def check_groups(groups: ArrayLike, n_rows: int) -> np.ndarray:
    """Check the user's groups, and number them from zero."""
    names = np.asarray(column_or_1d(groups, input_name="groups"))
    if len(names) != n_rows:
        raise ValueError(
            f"groups has {len(names)} values, but X has {n_rows} rows; expected one "
            "group a row."
        )
    try:
        assert_all_finite(names, input_name="groups")
        return factorize(names)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "groups has missing values or values of mixed types. Give every row a "
            "group, if only one of its own."
        ) from error


def merge_groups(duplicates: Groups, given: np.ndarray | None) -> Groups:
    """Join any of the user's groups that share a duplicated row."""
    if given is None:
        return duplicates
    if duplicates.ids is None:
        return Groups(given, given=True)
    n_given = given.max() + 1
    n_nodes = n_given + duplicates.ids.max() + 1
    links = np.ones(len(given), bool), (given, n_given + duplicates.ids)
    graph = sparse.coo_array(links, (n_nodes, n_nodes))
    linked = connected_components(graph, directed=False)[1][given]
    largest = max(np.bincount(given).max(), MAX_CHAINED_SHARE * len(given))
    return Groups(given if np.bincount(linked).max() > largest else linked, given=True)


def find_duplicates(X: Any, labels: Labels) -> Groups:
    """Group equal rows, unless they are common."""
    ids = _ids_if_repeated(hash_rows(X))
    if ids is None or _all_are_common(X, ids, labels, np.ones(len(ids))):
        return UNGROUPED

    sizes = np.bincount(ids)
    is_common = sizes >= max(MIN_COMMON_REPEATS, len(sizes) / DISTINCT_ROWS_PER_REPEAT)
    if not is_common.any():
        return Groups(ids)
    own_id = len(sizes) + np.arange(len(ids))
    return Groups(_ids_if_repeated(np.where(is_common[ids], own_id, ids)))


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
    ids = _ids_if_repeated(hash_rows(X))
    if ids is None or not _all_are_common(X, ids, labels, counts):
        return None
    repeats = np.ceil(counts / max(counts.sum() / MAX_EXPANDED_ROWS, 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(labels)), repeats)
    return Expanded(rows, replace(labels[rows], weights=counts[rows] / repeats[rows]))


def factorize(keys: np.ndarray) -> np.ndarray:
    """Number the distinct keys from zero, in the order in which they first come."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), bool)
    is_first[first] = True
    return (np.cumsum(is_first) - 1)[first][inverse]


def _ids_if_repeated(keys: np.ndarray) -> np.ndarray | None:
    ordered = np.sort(keys)
    return factorize(keys) if (ordered[1:] == ordered[:-1]).any() else None


def _all_are_common(
    X: Any, ids: np.ndarray, labels: Labels, counts: np.ndarray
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
    return is_sample and _has_few_combinations(X, MAX_COMBINATIONS_PER_ROW * n_rows)


def _has_few_combinations(X: Any, most: float) -> bool:
    if len(getattr(X, "shape", ())) != 2 or X.shape[1] > MAX_COMBINED_COLUMNS:
        return False
    (X,), n_combinations = indexable(X), 1
    for j in range(X.shape[1]):
        n_combinations *= len(np.unique(hash_rows(_safe_indexing(X, [j], axis=1))))
        if n_combinations > most:
            return False
    return True


def hash_rows(X: Any) -> np.ndarray:
    """Hash the rows of an array, a sparse matrix, a frame or a list.

    Unequal rows may very rarely share a hash, so use it only where that does no harm.
    """
    if sparse.issparse(X):
        return _hash_sparse(sparse.csr_array(X))
    if is_into_dataframe(X):
        n_rows, n_columns = np.shape(X)
        hashes = np.zeros(n_rows, np.uint64)
        for j, key in enumerate(_keys(n_columns)):
            hashes += _mix(_bits(np.asarray(_safe_indexing(X, j, axis=1))), key)
        return hashes
    cells = np.asarray(X) if hasattr(X, "__array__") else np.fromiter(X, object)
    row_size = cells[:1].size
    keys = _keys(row_size)

    def of_slice(rows: slice) -> np.ndarray:
        bits = _bits(cells[rows])
        return _mix(bits.reshape(len(bits), row_size), keys).sum(axis=1)

    slices = row_slices(len(cells), 8 * max(row_size, 1))
    return np.concatenate(list(map_in_threads(of_slice, slices)))


def _hash_sparse(X: sparse.csr_array) -> np.ndarray:
    keys, parts = _keys(X.shape[1]), []
    for rows in row_slices(X.shape[0], X.nnz // X.shape[0] + 1):
        part = X[rows].copy()
        part.sum_duplicates()
        running = np.zeros(part.nnz + 1, np.uint64)
        np.cumsum(_mix(_bits(part.data), keys[part.indices]), out=running[1:])
        parts.append(np.diff(running[part.indptr]))
    return np.concatenate(parts)


def _keys(n_columns: int) -> np.ndarray:
    """Return a fixed odd number for each column."""
    keys = np.random.default_rng(0).integers(2**64, size=n_columns, dtype=np.uint64)
    return keys | np.uint64(1)


def _mix(bits: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Scramble cells in place, so that a row's can be summed. Zero stays zero."""
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= keys
    return bits


def _bits(cells: np.ndarray) -> np.ndarray:
    """Return a new array with 64 bits for each cell."""
    if cells.dtype.kind in "biumM":
        return cells.astype(np.int64).view(np.uint64)
    if cells.dtype.kind == "f":
        floats = np.add(cells, 0.0, dtype=np.float64)  # which turns -0.0 into 0.0
        floats[np.isnan(floats)] = np.nan
        return floats.view(np.uint64)
    hashes = np.fromiter(map(_hash_cell, cells.flat), np.int64, cells.size)
    return hashes.view(np.uint64).reshape(cells.shape)


def _hash_cell(cell: object) -> int:
    # Python hashes each NaN by its identity, and a list or a dict not at all.
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    return hash(cell if isinstance(cell, str) else repr(cell))
