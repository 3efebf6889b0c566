"""Entities: rows that look like one patient or customer, seen several times.

As in record linkage, rows are linked by a *key*: a column, or a few, in which they
share a value that few rows have. But a key may be signal, as a merchant or a postcode
is, and grouping by it would hide that from the model. So it must pass two tests on the
rare class:

- *Similarity.* Rows that share the key agree in other columns, far more than those with
  neighbouring keys do. A fraudulent merchant's payments are otherwise unalike.
- *Label agreement.* Those rows also share their class. The pumps of one village are
  much alike, but they break down one by one.

The stronger the one, the less is needed of the other. Rows that are alike in most of
their measurements are all but duplicates, and need the least agreement.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from skimbal._groups.cells import Cells
from skimbal._utils.arrays import dense_columns, to_dense
from skimbal._utils.groups import Groups
from skimbal._utils.hashing import (
    count_matches,
    factorize,
    hash_rows,
    hash_stored_values,
    is_first,
)
from skimbal._utils.labels import Labels

Key: TypeAlias = list[int]  # positions among a sample's columns

# The least similarity, as a log-likelihood ratio. Entities of more rows than are usual
# need more in proportion.
MIN_SIMILARITY, USUAL_ENTITY_ROWS = 4, 20
# A value of fewer rows is worth little as signal, and needs less label agreement.
SMALL_ENTITY_ROWS = 10
MIN_LABEL_AGREEMENT = 0.5  # unless rows are alike in mostly measurements
MIN_MEASUREMENTS = 3
MIN_Z_SCORE = 3  # for a column to count as similar
MIN_LINKED_SHARE = 0.1  # of the rare rows
MAX_VALUE_SHARE = 0.05  # of all the rows; a commoner value links none
MAX_RARE_SHARE = 2 / 3
MIN_GROUPS = 5  # that linking must leave each class

# These bound the work.
MAX_KEYS, MAX_COLUMNS, N_MIN_HASHES = 6, 64, 16
MIN_SAMPLE_ROWS, MIN_PAIRS, MAX_PAIRS, N_QUERIES = 2000, 8, 400, 48


def link_entities(cells: Cells, labels: Labels, groups: Groups) -> Groups:
    """Merge any of the groups that are one entity's.

    After each key, one row stands for its group, and the search starts again. So a
    second key is taken only for what it adds, as when some rows lack the id.
    """
    if sparse.issparse(cells.values) and cells.values.shape[1] > MAX_COLUMNS:
        cells = _sketch(cells)
    for _ in range(MAX_KEYS):
        links = _links(cells, labels, _one_row_a_group(labels, groups))
        if (link := max(links, key=lambda link: link.strength, default=None)) is None:
            break
        joined = groups.join(link.groups(), labels)
        fewest = np.minimum(groups.per_class(labels), MIN_GROUPS)
        if joined is groups or (joined.per_class(labels) < fewest).any():
            break
        groups = replace(joined, shared=(*groups.shared, link.description))
    return groups


@dataclass(frozen=True)
class _Link:
    """A key that passes both tests."""

    description: str
    values: np.ndarray  # a hash of each row's value of the key
    strength: float  # the share of the rare rows that it links, times their agreement

    def groups(self) -> Groups:
        """Group the rows that share a value, unless too many do."""
        ids = factorize(self.values)
        return Groups(ids).dissolve(np.bincount(ids) > _most_rows(len(ids)))


def _links(cells: Cells, labels: Labels, rows: np.ndarray) -> Iterator[_Link]:
    """Test each likely key on these rows, and yield those that pass."""
    if (sample := _RareSample.draw(cells, labels, rows)) is None:
        return
    most_rows, codes = _most_rows(len(rows)), labels.codes[rows]
    passed: set[bytes] = set()
    for key in sample.likely_keys():
        if passed and sample.partition(key) in passed:
            continue  # as each of an entity's exact measurements would be
        # This test needs only the sample, and spares most keys a pass over all rows.
        similarities = sample.similarities(key, most_rows)
        if (similarity := similarities.sum()) < MIN_SIMILARITY:
            continue
        columns = np.sort(sample.columns[key])
        values = _key_values(cells, columns)
        offered = values[rows]
        sizes = count_matches(offered[sample.rows], offered)
        is_linked = (sizes > 1) & (sizes <= most_rows)
        if is_linked.mean() < MIN_LINKED_SHARE:
            continue
        agreement = _label_agreement(offered, codes, sample.rows[is_linked])
        size = float(np.median(sizes[is_linked]))
        is_measured = sample.are_mostly_measurements(similarities > 0)
        if _is_entity(similarity, agreement, size, is_measured):
            passed.add(sample.partition(key))
            yield _Link(cells.describe(columns), values, agreement * is_linked.mean())


def _is_entity(
    similarity: float, agreement: float, size: float, is_measured: bool
) -> bool:
    """Weigh the two tests together, for a key whose usual value has `size` rows."""
    needed = MIN_SIMILARITY * max(size / USUAL_ENTITY_ROWS, 1)
    if is_measured and agreement * similarity >= needed:
        return True
    needed *= min(size / SMALL_ENTITY_ROWS, 1)
    return agreement >= MIN_LABEL_AGREEMENT and agreement**2 * similarity >= needed


def _most_rows(n_rows: int) -> float:
    """Return how many rows may share a value that links them."""
    return max(MAX_VALUE_SHARE * n_rows, USUAL_ENTITY_ROWS)


def _key_values(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """Hash each row's cells in some columns. A row that lacks all equals no other."""
    key = dense_columns(cells.values, columns)
    own_number = np.isnan(key).all(axis=1) * np.arange(1, len(key) + 1)
    return hash_rows(np.column_stack([key, own_number]))


def _label_agreement(values: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> float:
    """Return Cohen's kappa between some rows' classes and their relatives'."""
    with_class = values + codes.astype(np.uint64)
    n_relatives = count_matches(values[rows], values) - 1
    observed = np.mean((count_matches(with_class[rows], with_class) - 1) / n_relatives)
    by_chance = np.bincount(codes)[codes[rows]].mean() / len(codes)
    return float((observed - by_chance) / (1 - by_chance))


@dataclass(frozen=True)
class _RareSample:
    """Rows of the rare classes, with each cell as its rank within its column."""

    rows: np.ndarray  # positions among those that were offered
    columns: np.ndarray  # positions in X
    codes: np.ndarray
    ranks: np.ndarray
    is_present: np.ndarray
    is_measurement: np.ndarray  # marks the columns that hold fractions
    entropies: np.ndarray  # of the columns, which is the most that agreeing can show

    @classmethod
    def draw(cls, cells: Cells, labels: Labels, rows: np.ndarray) -> Self | None:
        """Sample some of `rows`, by their hashes, unless they share no values."""
        codes, hashes = labels.codes[rows], cells.hashes[rows]
        is_rare = np.bincount(codes) <= MAX_RARE_SHARE * len(codes)
        rare = np.flatnonzero(is_rare[codes])
        if len(rare) <= MIN_PAIRS:
            return None
        # The pairs of relatives in a sample grow as the square of its size.
        size = max(MIN_SAMPLE_ROWS, math.isqrt(MAX_PAIRS * len(rare)))
        rare = rare[np.argsort(hashes[rare])[:size]]
        values = to_dense(cells.values[rows[rare]]).astype(np.float64)
        if not (n_shared := _n_shared_values(values)).any():
            return None

        columns = np.sort(np.argsort(-n_shared, stable=True)[:MAX_COLUMNS])
        values = values[:, columns]
        is_present = ~np.isnan(values)
        is_measurement = np.count_nonzero(values > np.floor(values), axis=0) > 0
        # A burst of events is close in time and in row ids, but is not one entity.
        for j in np.flatnonzero(np.isin(columns, cells.dates_and_row_ids)):
            values[:, j] = hash_rows(values[:, [j]])
        others = rows[hashes.argpartition(min(MAX_PAIRS, len(rows) - 1))[:MAX_PAIRS]]
        typical = _ranks(dense_columns(cells.values[others], columns))
        entropies = _surprisals(typical).mean(axis=0)
        return cls(
            rare,
            columns,
            codes[rare],
            _ranks(values),
            is_present,
            is_measurement,
            entropies,
        )

    def likely_keys(self) -> Iterator[Key]:
        """Yield each column, and then all in which rows equal their best matches.

        An entity with no id may be known by a combination, such as its age and height.
        """
        yield from ([j] for j in np.argsort(-self.entropies, stable=True).tolist())
        ranks, queries = self.ranks, np.arange(min(N_QUERIES, len(self.rows)))
        scores = np.zeros((len(queries), len(ranks)), np.float32)
        for own, surprisals in zip(ranks.T, _surprisals(ranks).T, strict=True):
            scores += (own[queries, None] == own) * surprisals[queries, None]
        scores[queries, queries] = -1
        # Not every row has a relative, so only the better half of the matches count.
        queries = np.argsort(-scores.max(axis=1), stable=True)[: len(queries) // 2]
        is_equal = ranks[queries] == ranks[scores[queries].argmax(axis=1)]
        if len(columns := np.flatnonzero(is_equal.mean(axis=0) > 0.9)) > 1:
            yield columns[np.argsort(-self.entropies[columns], stable=True)].tolist()

    def partition(self, key: Key) -> bytes:
        """Return a value that is the same for keys which divide the sample alike."""
        return factorize(hash_rows(self.ranks[:, key])).tobytes()

    def are_mostly_measurements(self, is_similar: np.ndarray) -> bool:
        """Return whether the marked measurements make up half of all the columns."""
        n_similar = np.count_nonzero(is_similar & self.is_measurement)
        return bool(n_similar >= max(MIN_MEASUREMENTS, len(self.columns) / 2))

    def similarities(self, key: Key, most_rows: float) -> np.ndarray:
        """Measure, in each other column, how alike the rows that share a key are.

        Each pair is set against a control: one of its rows with one of the same class
        and the next key. So columns that merely vary with the key do not count.
        """
        key = self._identifying_part(key)
        order, runs = self._sort_by(key)
        sizes = np.bincount(runs)[runs]
        places = np.flatnonzero((np.diff(runs, prepend=-1) == 0) & (sizes <= most_rows))
        places = places[:: len(places) // MAX_PAIRS + 1]
        trios = order[[places, places - 1, (places + sizes[places]) % len(order)]]
        trios = trios[:, self.codes[trios[0]] == self.codes[trios[2]]]
        if (n_pairs := trios.shape[1]) < MIN_PAIRS:
            return np.zeros(len(self.columns))

        own, relative, control = self.ranks[trios] * self.is_present[trios].all(axis=0)
        near, far = np.abs(own - relative), np.abs(own - control)
        gains = far - near
        counts = gains.mean(axis=0) > MIN_Z_SCORE * gains.std(axis=0) / n_pairs**0.5
        counts[key] = False
        ratios = (far.sum(axis=0) + 1e-9) / (near.sum(axis=0) + 1e-9)
        return counts * np.minimum(2 * np.log(ratios), self.entropies)

    def _identifying_part(self, key: Key) -> Key:
        """Return the first columns of a key, as many as tell most of its values apart.

        Rows that agree in those need not agree in the rest, unless they are related.
        """

        def n_values(size: int) -> int:
            return self._sort_by(key[:size])[1][-1] + 1

        if len(key) == 1:
            return key
        wanted = 0.8 * n_values(len(key))
        return key[: bisect_left(range(len(key)), wanted, 1, key=n_values)]

    def _sort_by(self, key: Key) -> tuple[np.ndarray, np.ndarray]:
        """Sort the rows by class and key, and number the runs of equal ones."""
        keys = np.vstack([self.ranks[:, key[::-1]].T, self.codes])
        order = np.lexsort(keys)
        return order, np.append(0, np.diff(keys[:, order]).any(axis=0).cumsum())


def _ranks(values: np.ndarray) -> np.ndarray:
    """Rank each column's cells, with the missing ones last."""
    filled = np.where(np.isnan(values), np.inf, values)
    return rankdata(filled, axis=0).astype(np.float32)


def _surprisals(ranks: np.ndarray) -> np.ndarray:
    """Return, for each cell, the negative log of the share of rows with its value."""
    doubled = (2 * ranks.T).astype(np.intp)  # tied ranks may end in a half
    counts = np.column_stack([np.bincount(own)[own] for own in doubled])
    return np.log(len(ranks) / counts, dtype=np.float32)


def _n_shared_values(values: np.ndarray) -> np.ndarray:
    """Count the values that repeat in each column."""
    ascending = np.sort(values, axis=0)
    repeats = ascending[1:] == ascending[:-1]
    return repeats[0] + np.count_nonzero(repeats[1:] & ~repeats[:-1], axis=0)


def _one_row_a_group(labels: Labels, groups: Groups) -> np.ndarray:
    rows = np.flatnonzero(labels.row_weights)
    if groups.ids is None:
        return rows
    return rows[is_first(groups.ids[rows])]


def _sketch(cells: Cells) -> Cells:
    """Narrow a sparse matrix to its fullest columns, and MinHashes of all the others.

    Two rows tend to share a MinHash if they share most of their non-zero values.
    """
    values = sparse.coo_array(cells.values)
    n_nonzero = np.bincount(values.col, values.data != 0, values.shape[1])
    fullest = np.sort(np.argsort(-n_nonzero, stable=True)[: MAX_COLUMNS - N_MIN_HASHES])
    is_other = (values.data != 0) & ~np.isin(values.col, fullest)
    hashes = np.full((len(cells), N_MIN_HASHES), np.inf)
    places = values.row[is_other], values.col[is_other] % N_MIN_HASHES
    np.minimum.at(hashes, places, hash_stored_values(values)[is_other] >> np.uint64(12))
    parts = cells.values[:, fullest], sparse.csr_array(np.nan_to_num(hashes, posinf=0))
    names = (*fullest.tolist(), *[None] * N_MIN_HASHES)
    return Cells(sparse.hstack(parts, "csr"), names)
