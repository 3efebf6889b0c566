"""What a model keeps of its training rows in order to tell drift: a histogram a column.

The bins lie on and between quantiles, so a frequent value has one of its own, whether
it is a number or a category's code. Further bins take the cells that have no usual
value. A text stands for the number of common words in it.
"""

from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.stats import rankdata

from skimbal._columns.categorical import Categorical
from skimbal._columns.cells import EPOCH_SECONDS
from skimbal._columns.containers import FrameOrMatrix
from skimbal._columns.inference import infer_number_role
from skimbal._columns.schema import Schema, Table
from skimbal._columns.text import split_words
from skimbal._columns.words import Words
from skimbal._encoding.datetime import DAY
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.one_hot import OneHot
from skimbal._encoding.target import TargetEncoder
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.model import Model
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix, dense_columns, to_dense
from skimbal._utils.hashing import is_first
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import row_slices

N_EDGES = 16
MISSING, UNSEEN, OUT_OF_RANGE, UNREADABLE, N_BINS = range(
    2 * N_EDGES + 1, 2 * N_EDGES + 6
)
MAX_COLUMNS = 1024  # of more, the most important have histograms
# The size of the sample behind them, and the least from a later chunk.
MAX_ROWS, MAX_VALUES, MIN_CHUNK_ROWS = 4096, 2**19, 64
TEXT_SIZE = 200  # the values that a text counts for
# A word is common if it is near the start of so many sampled texts, and such a share.
MIN_WORD_ROWS, MIN_WORD_SHARE, MAX_CHARACTERS = 5, 0.01, 200
# A column tells the time if its ranks follow the date or the rows' order so closely.
MIN_TIME_CORRELATION, MIN_TIME_ROWS = 0.97, 30
# A time may pass the last of training by so many of its spans, or this share of itself.
MAX_SPANS, MAX_GROWTH = 30, 0.5
MIN_GROUP_SIZE = 1.1  # on average, for groups to matter
MIN_BIN_SHARE = 0.005  # for a bin to show how alike a cluster's rows are
PERIODS = np.array([1, 7, 30]) * DAY  # within which rows may be alike


@saved_as("Histograms")
@dataclass(frozen=True)
class Histograms:
    """The distributions of some of a table's columns, along each first axis."""

    columns: np.ndarray  # their positions, sorted
    kinds: np.ndarray  # the name of each one's kind
    is_time: np.ndarray  # whether it rises with time, as a date or a counter does
    words: np.ndarray  # a text's common words, joined by spaces
    low: np.ndarray
    high: np.ndarray
    edges: np.ndarray  # (columns, N_EDGES)
    shares: np.ndarray  # (columns, N_BINS)
    variance: np.ndarray  # of those shares: one over the effective sample size
    correlations: np.ndarray  # intraclass, in a group and then in each of the `PERIODS`

    def cells(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """Return the numbers to bin, in the shape (rows, columns)."""
        cells = dense_columns(table.values[rows], self.columns)
        for i in np.flatnonzero(self.kinds == "text"):
            common = set(self.words[i].split())
            texts = table.texts.get(self.columns[i], np.full(len(table), ""))[rows]
            cells[:, i] = [len(_words(t) & common) if t else np.nan for t in texts]
        return cells

    def is_out_of_range(self, cells: np.ndarray) -> np.ndarray:
        """Mark the numbers beyond training's, but for later times, and 1970's start."""
        with np.errstate(over="ignore", invalid="ignore"):
            room = np.maximum(
                MAX_SPANS * (self.high - self.low), MAX_GROWTH * self.high
            )
            high = np.where(self.is_time, self.high + room, self.high)
        cells, is_date = _single(cells), self.kinds == "date"
        is_beyond = (cells < _single(self.low)) | (cells > _single(high))
        is_epoch = (is_date & (self.high > 1e3 * DAY)) & (abs(cells) < DAY)
        return is_beyond & (is_date | (self.kinds == "number")) | is_epoch

    def is_unseen(self, cells: np.ndarray, model: Model) -> np.ndarray:
        """Mark the levels that a model lacks, and the texts with no common word."""
        is_unseen = (cells == 0) & (self.kinds == "text")
        is_coded = self.is_coded(model.schema)
        is_unseen |= is_coded & ((cells < 0) | (cells > self.high))
        for i, levels in self.numeric_levels(model).items():
            nearest = levels.take(levels.searchsorted(cells[:, i]), mode="clip")
            is_unseen[:, i] = (nearest != cells[:, i]) & ~np.isnan(cells[:, i])
        return is_unseen & ~self.is_time

    def is_coded(self, schema: Schema) -> np.ndarray:
        """Mark the columns whose cells are positions in a list of categories."""
        is_coded = self.kinds == "category"
        kinds = map(schema.kind, self.columns[is_coded].tolist())
        is_coded[is_coded] = [isinstance(kind, Categorical) for kind in kinds]
        return is_coded

    def numeric_levels(self, model: Model) -> dict[int, np.ndarray]:
        """Return the sorted numbers that the model knows as categories or ids."""
        if not isinstance(encoder := model.encoder, FeatureEncoder):
            return {}
        keys = {
            statistics.columns[0]: statistics.keys
            for extractor in encoder.extractors
            if isinstance(extractor, TargetEncoder)
            for statistics in extractor.statistics
            if len(statistics.columns) == 1
        }
        is_category, is_coded = self.kinds == "category", self.is_coded(model.schema)
        one_hots = [block for block in encoder.blocks if isinstance(block, OneHot)]
        for j in set(self.columns[is_category & ~is_coded].tolist()) - set(keys):
            keys[j] = np.sort([v for b in one_hots for v in b.values[b.columns == j]])
        own = zip(np.flatnonzero(~is_coded), self.columns[~is_coded], strict=True)
        return {int(i): keys[j] for i, j in own if len(keys.get(j, ()))}

    def bins(self, cells: np.ndarray, is_unseen: np.ndarray) -> np.ndarray:
        """Return each cell's bin. All the times within range share one."""
        bins, edges = np.empty(cells.shape, np.uint8), _single(self.edges.T[:, None])
        for rows in row_slices(len(cells), edges.size + 1):
            own = _single(cells[rows])
            n_below = (own > edges).sum(0, np.uint8)
            bins[rows] = n_below + (own >= edges).sum(0, np.uint8)
        bins[:, self.is_time] = 2 * N_EDGES
        bins[self.is_out_of_range(cells)] = OUT_OF_RANGE
        bins[np.isnan(cells)] = MISSING
        bins[is_unseen] = UNSEEN
        return bins

    def with_ranges_of(self, values: Matrix) -> Self:
        """Widen the ranges to those of a table's values."""
        if isinstance(values, np.ndarray):
            low, high = (f.reduce(values)[self.columns] for f in (np.fmin, np.fmax))
        else:
            own = values[:, self.columns].astype(np.float64)
            own.data[np.isnan(own.data)] = 0
            low, high = to_dense(own.min(axis=0)).ravel(), to_dense(own.max(0)).ravel()
        return replace(self, low=np.fmin(self.low, low), high=np.fmax(self.high, high))

    def updated(self, other: Self) -> Self:
        """Add another's columns, in place of any of these that it has too."""
        kept = np.unique(np.append(other.columns, self.columns), return_index=True)[1]
        pairs = ([getattr(h, f.name) for h in (other, self)] for f in fields(self))
        return type(self)(*(np.concatenate(pair)[kept] for pair in pairs))


@saved_as("Reference")
@dataclass(frozen=True)
class Reference:
    """The histograms of the training rows, and how those rows were clustered.

    Sample weights play no part, since new rows have none. Rows of weight zero, and any
    that an oversampler made, are left out.
    """

    histograms: Histograms
    n_rows: int
    group_size: float  # the mean, over rows
    period_overlaps: np.ndarray  # the chance that two rows share each of the `PERIODS`

    @classmethod
    def fit(cls, data: TrainingData, model: Model, columns: np.ndarray) -> Self:
        """Summarise some columns, and the words among their numbers or dates."""
        table, real, rng = data.table, _real_rows(data), np.random.default_rng(0)
        schema = table.schema
        words = (k for j in columns.tolist() for k in schema.extra_columns(j))
        extras = [k for k in words if isinstance(schema.kind(k), Words)]
        columns = np.union1d(columns, extras).astype(np.intp)
        size = _sample_size(table, columns)
        rows = sample_rows(real, size, rng)
        times = event_times(table, model)
        histograms, cells = _fit_bins(data, rows, columns, times)

        groups = np.arange(len(data)) if data.groups.ids is None else data.groups.ids
        is_unseen = histograms.is_unseen(cells, model)
        has_levels = histograms.is_coded(schema)
        has_levels[list(histograms.numeric_levels(model))] = True
        for i in np.flatnonzero(has_levels & ~histograms.is_time):
            is_lone = _is_in_one_group(data.column(columns[i])[real], groups[real])
            is_unseen[:, i] |= is_lone[real.searchsorted(rows)]
        bins = histograms.bins(cells, is_unseen)

        correlations = np.zeros((len(columns), 1 + len(PERIODS)))
        group_size = _overlap(groups[real]) * len(real)
        if group_size > MIN_GROUP_SIZE:  # the sample may have few rows of one group
            pairs = _pairs(groups, real, size // 4, rng)
            cells = histograms.cells(table, pairs)
            paired = histograms.bins(cells, np.zeros(cells.shape, bool))
            correlations[:, 0] = _intraclass_correlation(paired, groups[pairs])
        if times is not None:
            for k, periods in enumerate(times[rows] // PERIODS[:, None], 1):
                correlations[:, k] = _intraclass_correlation(bins, periods)
        histograms = replace(
            histograms,
            shares=bin_shares(bins).astype(np.float32),
            variance=1 / len(rows) + correlations[:, 0] * (group_size - 1) / len(real),
            correlations=correlations.astype(np.float32),
        )
        return cls(histograms, len(real), group_size, period_overlaps(times, rows))

    def partial_fit(self, data: TrainingData, earlier: Model) -> Self:
        """Count a sample of a later chunk, which the `earlier` model has not seen."""
        old, real = self.histograms, _real_rows(data)
        n_rows = self.n_rows + len(real)
        weight = len(real) / n_rows
        size = max(int(weight * _sample_size(data.table, old.columns)), MIN_CHUNK_ROWS)
        rows = sample_rows(real, size, np.random.default_rng(n_rows))
        cells, new = old.cells(data.table, rows), old.with_ranges_of(data.table.values)
        shares = bin_shares(new.bins(cells, old.is_unseen(cells, earlier)))
        in_groups = old.correlations[:, 0] * min((self.group_size - 1) / len(real), 1)
        variance = 1 / len(rows) + in_groups
        new = replace(
            new,
            shares=(old.shares + weight * (shares - old.shares)).astype(np.float32),
            variance=(1 - weight) ** 2 * old.variance + weight**2 * variance,
        )
        return replace(self, histograms=new, n_rows=n_rows)

    def with_columns(
        self, X: FrameOrMatrix, labels: Labels, model: Model, earlier: Schema
    ) -> Self:
        """Summarise afresh the columns that a stream has only now learned to read."""
        schema = model.schema
        own = range(schema.header.n_columns)
        new = [j for j in own if schema.kind(j) != earlier.kind(j)]
        others = {j for j in range(schema.width) if schema.source(j) not in new}
        data = TrainingData(schema.without(others).transform(X), labels)
        latest = self.fit(data, model, np.array(new, np.intp)).histograms
        return replace(self, histograms=self.histograms.updated(latest))


def watched_columns(schema: Schema, importances: np.ndarray) -> np.ndarray:
    """Return the columns that are read or, of very many, the most important."""
    columns = np.arange(schema.header.n_columns)
    if schema.unused is not None:
        columns = columns[~schema.unused]
    if len(columns) > MAX_COLUMNS:
        sizes = importances[:, columns].sum(axis=0)
        columns = columns[np.argpartition(-sizes, MAX_COLUMNS)[:MAX_COLUMNS]]
    return columns


def sample_rows(rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw at most `size` of some rows, in order."""
    return np.sort(rng.choice(rows, size, replace=False)) if len(rows) > size else rows


def bin_shares(bins: np.ndarray) -> np.ndarray:
    """Map bins of shape (rows, columns) to shares of shape (columns, N_BINS)."""
    n_rows, n_columns = bins.shape
    places = bins + np.arange(n_columns) * N_BINS
    counts = np.bincount(places.ravel(), minlength=n_columns * N_BINS)
    return counts.reshape(n_columns, N_BINS) / n_rows


def event_times(table: Table, model: Model) -> np.ndarray | None:
    """Return each row's own date, if the encoder found a column of them."""
    folds = model.encoder.time_folds
    return None if folds is None else dense_columns(table.values, [folds.column])[:, 0]


def period_overlaps(times: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Return the chance that two of some rows fall in one period, of each length."""
    if times is None:
        return np.zeros(len(PERIODS))
    return np.array([_overlap(times[rows] // period) for period in PERIODS])


def _fit_bins(
    data: TrainingData, rows: np.ndarray, columns: np.ndarray, times: np.ndarray | None
) -> tuple[Histograms, np.ndarray]:
    """Return histograms with nothing counted yet, and the cells of the sampled rows."""
    table = data.table
    kinds = np.array([table.schema.kind(j).name for j in columns.tolist()], str)
    cells, words = dense_columns(table.values[rows], columns), [""] * len(columns)
    for i in np.flatnonzero(kinds == "text"):
        words[i], cells[:, i] = _common_words(table.texts[columns[i]][rows])
    n_present = np.count_nonzero(~np.isnan(cells), axis=0)
    places = np.outer((np.arange(N_EDGES) + 0.5) / N_EDGES, n_present).astype(np.intp)
    edges = np.take_along_axis(np.sort(cells, axis=0), places, axis=0).T

    is_time, may_be_time = kinds == "date", edges[:, 0] < edges[:, -1]
    declared = [j for j, name in table.schema.declared if name == "number"]
    is_number = may_be_time & (kinds == "number") & ~np.isin(columns, declared)
    for i in np.flatnonzero(
        is_number & ((edges % 1 == 0).all(axis=1) | (edges[:, 0] > EPOCH_SECONDS[0]))
    ):
        role = infer_number_role(_present(cells[:, i]))
        if role.is_serial:  # only all the rows show how few numbers it skips
            role = infer_number_role(_present(data.column(columns[i])))
        is_time[i] = role.is_date or role.is_counter
    is_time |= is_number & _follows(cells, rows)
    if times is not None:
        is_category = may_be_time & (kinds == "category")
        is_time |= (is_number | is_category) & _follows(cells, times[rows])

    unset = np.full(len(columns), np.nan)
    histograms = Histograms(
        columns,
        kinds,
        is_time,
        np.array(words, object),
        low=unset,
        high=unset,
        edges=edges,
        shares=unset,
        variance=unset,
        correlations=unset,
    )
    return histograms.with_ranges_of(table.values), cells


def _follows(cells: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Mark the columns that rise or fall with a clock, by Spearman's correlation."""
    few = slice(None, None, len(cells) // (4 * MIN_TIME_ROWS) + 1)
    ranks = rankdata(np.nan_to_num(np.column_stack([clock[few], cells[few]])), axis=0)
    ranks -= ranks.mean(axis=0)
    ranks /= np.linalg.norm(ranks, axis=0).clip(1e-9)
    correlations = abs(ranks[:, 0] @ ranks[:, 1:])
    return (correlations > MIN_TIME_CORRELATION) & (len(cells) >= MIN_TIME_ROWS)


def _present(cells: np.ndarray) -> np.ndarray:
    return cells[~np.isnan(cells)]


def _common_words(texts: np.ndarray) -> tuple[str, list[float]]:
    """Return the common words, and each text's leave-one-out count of them."""
    documents = list(map(_words, texts))
    counts = Counter(word for words in documents for word in words)
    least = max(MIN_WORD_ROWS, MIN_WORD_SHARE * len(texts))
    in_others = {word for word, n in counts.items() if n - 1 >= least}
    pairs = zip(texts, documents, strict=True)
    return (
        " ".join(sorted(word for word, n in counts.items() if n >= least)),
        [len(words & in_others) if text else np.nan for text, words in pairs],
    )


def _words(text: str) -> set[str]:
    return set(split_words(text[:MAX_CHARACTERS]))


def _sample_size(table: Table, columns: np.ndarray) -> int:
    n_texts = sum(j in columns for j in table.texts)
    return min(MAX_ROWS, MAX_VALUES // (len(columns) + TEXT_SIZE * n_texts + 1))


def _real_rows(data: TrainingData) -> np.ndarray:
    """Return the rows that have weight, without any that an oversampler appended."""
    labels = data.real_labels
    if (ids := data.duplicates.ids) is not None:
        end = np.flatnonzero(is_first(ids))[-1] + 1  # only copies come after this
        sizes = labels[:end].sizes
        if sizes.any() and not labels[end:].sizes[sizes.argmax()]:
            labels = labels[:end]
    return np.flatnonzero(labels.row_weights)


def _is_in_one_group(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the values that no other group has.

    Their share is Good and Turing's estimate of the share of new rows that are unseen.
    """
    levels, codes = np.unique(cells, return_inverse=True)
    any_group = np.empty(len(levels), groups.dtype)
    any_group[codes] = groups
    is_shared = np.bincount(codes, groups != any_group[codes]) > 0
    return ~is_shared[codes] & ~np.isnan(cells)


def _pairs(
    clusters: np.ndarray, rows: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the rows of at most `size` random pairs, each from one cluster."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(clusters[rows])]
    firsts = np.flatnonzero(clusters[rows[:-1]] == clusters[rows[1:]])
    return np.unique(rows[sample_rows(firsts, size, rng) + np.array([[0], [1]])])


def _intraclass_correlation(bins: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return each column's correlation over the pairs of rows that share a cluster.

    It is the highest among the indicators of each bin, and of being above the median.
    """
    _, ids, sizes = np.unique(
        clusters, return_inverse=True, return_counts=True, equal_nan=False
    )
    bins, n_pairs = np.hstack([bins, bins > N_EDGES]), int(sizes @ (sizes - 1)) or 1
    n_places = bins.shape[1] * N_BINS
    keys = ids[:, None] * n_places + np.arange(0, n_places, N_BINS) + bins
    keys, counts = np.unique(keys, return_counts=True)
    ids, places = np.divmod(keys, n_places)
    one, both = (
        np.bincount(places, counts * (others - 1), n_places) / n_pairs
        for others in (sizes[ids], counts)
    )
    spread = one * (1 - one)
    found = (both - one**2) / np.where(spread > MIN_BIN_SHARE, spread, np.inf)
    found = found.reshape(2, -1, N_BINS).max(axis=(0, 2))
    return np.where(found > 3 * np.sqrt(2 / n_pairs), found, 0)  # else it is noise


def _overlap(clusters: np.ndarray) -> float:
    """Return the chance that two rows, drawn with replacement, share a cluster."""
    sizes = np.unique(clusters, return_counts=True, equal_nan=False)[1] / len(clusters)
    return float(np.square(sizes).sum())


def _single(values: np.ndarray) -> np.ndarray:
    """Round, so that a value keeps its bin if it later comes in single precision."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
