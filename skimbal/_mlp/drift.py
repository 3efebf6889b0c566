"""Finding the columns of a batch that differ from the training rows, and at what cost.

The share of a column's cells in each bin, and that up to each bin, is compared with
training's by a G-test. A column has drifted if one of them differs significantly, after
Bonferroni's correction, and by a material effect size. Its impact is how far the scores
move when the cells that are in excess are replaced by those that are lacking.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import issparse
from scipy.special import rel_entr
from scipy.stats import chi2

from skimbal._columns.base import Kind
from skimbal._columns.categorical import Categorical
from skimbal._columns.lenient import LenientTable
from skimbal._columns.schema import Table, with_columns
from skimbal._mlp.importances import Importances
from skimbal._mlp.predict import Predictor
from skimbal._mlp.reference import (
    MISSING,
    N_BINS,
    N_EDGES,
    OUT_OF_RANGE,
    UNREADABLE,
    UNSEEN,
    Reference,
    bin_shares,
    event_times,
    period_overlaps,
    sample_rows,
)
from skimbal._utils.arrays import Matrix, dense_columns
from skimbal._utils.display import format_percent
from skimbal._utils.drift import MIN_UNREADABLE, Drift

ALPHA = 0.01  # the chance of a false alarm in a call, whatever the number of columns
MIN_EFFECT_SIZE = 0.2  # Cohen's h: from 50% to 60%, or from none to 1%
MAX_VALUES = 2**22  # a larger batch is sampled
# Impact is measured on so many rows of so many columns, and estimated for any more.
N_REPLACED_ROWS, MAX_REPLACED_COLUMNS = 128, 32

# An event is a set of bins whose share is tested: one bin, or the values up to one.
_EVENTS = np.vstack([np.eye(N_BINS), np.tri(MISSING, N_BINS)]).T
_IS_NOVEL = _EVENTS[UNSEEN:].any(axis=0)
_IS_VALUE = _EVENTS[:MISSING].any(axis=0)
_STATES = {
    MISSING: "missing",
    UNSEEN: "unseen",
    OUT_OF_RANGE: "out of range",
    UNREADABLE: "unreadable",
}


def find_drift(
    batch: LenientTable,
    reference: Reference,
    predictor: Predictor,
    importances: Importances,
) -> Drift:
    """Compare a batch with the training rows of a model."""
    header, n_rows = batch.table.schema.header, len(batch.table)
    missing, unreadable = _mean(batch.missing), _mean(batch.unreadable)
    impact, unseen, out_of_range = np.zeros((3, header.n_columns))
    changes: dict[int, str] = {}

    if n_rows and (n_watched := len(reference.histograms.columns)):
        rng = np.random.default_rng(0)
        rows = sample_rows(np.arange(n_rows), MAX_VALUES // n_watched, rng)
        test = _Comparison(batch, rows, reference, predictor)
        is_beyond = reference.histograms.is_out_of_range(test.cells)
        np.add.at(unseen, test.sources, test.is_unseen.mean(axis=0))
        np.add.at(out_of_range, test.sources, is_beyond.mean(axis=0))
        impacts = test.impacts(importances, rng)
        for i in sorted(impacts, key=impacts.__getitem__):  # a column's worst is last
            j = int(test.sources[i])
            impact[j], changes[j] = impacts[i], test.describe(i)
    for j in np.flatnonzero(unreadable >= MIN_UNREADABLE).tolist():
        changes.setdefault(j, f"{format_percent(unreadable[j])} unreadable")

    names = range(header.n_columns) if header.names is None else header.names
    drifted = np.isin(np.arange(header.n_columns), list(changes))
    shares = missing, unseen, out_of_range, unreadable
    return Drift(n_rows, names, drifted, impact, *shares, changes)


@dataclass(frozen=True)
class _Comparison:
    """Some rows of a batch, beside each of the reference's histograms."""

    batch: LenientTable
    rows: np.ndarray
    reference: Reference
    predictor: Predictor

    @cached_property
    def sources(self) -> np.ndarray:
        """For each histogram, the position in X of its column."""
        columns = self.reference.histograms.columns.tolist()
        return np.array(list(map(self.batch.table.schema.source, columns)))

    @cached_property
    def cells(self) -> np.ndarray:
        return self.reference.histograms.cells(self.batch.table, self.rows)

    @cached_property
    def is_unseen(self) -> np.ndarray:
        is_new = self.reference.histograms.is_unseen(self.cells, self.predictor.model)
        return is_new | self._watched(self.batch.respelt)

    @cached_property
    def bins(self) -> np.ndarray:
        bins = self.reference.histograms.bins(self.cells, self.is_unseen)
        bins[self._watched(self.batch.unreadable)] = UNREADABLE
        return bins

    @cached_property
    def observed(self) -> np.ndarray:
        """The batch's shares, as (histograms, events). The bins' own come first."""
        return bin_shares(self.bins) @ _EVENTS

    @cached_property
    def expected(self) -> np.ndarray:
        """Training's shares, or the nearest to the batch's that they allow.

        Fewer unseen cells are no drift, and the others may have any known value.
        """
        shares = self.reference.histograms.shares @ _EVENTS
        spare = (shares - self.observed)[:, [UNSEEN]].clip(0)
        shares[:, [UNSEEN]] -= spare
        return np.clip(self.observed, shares, shares + spare * _IS_VALUE)

    @cached_property
    def statistics(self) -> np.ndarray:
        variance = self.reference.histograms.variance[:, None]
        return _g_statistics(self.observed, self._variance(), self.expected, variance)

    @cached_property
    def effect_sizes(self) -> np.ndarray:
        """Cohen's h of each event, or zero unless it is significant and material."""
        now, then = np.arcsin(np.sqrt(np.clip([self.observed, self.expected], 0, 1)))
        sizes = 2 * abs(now - then)
        is_significant = self.statistics > chi2.isf(ALPHA / sizes.size, 1)
        is_significant[:, UNREADABLE] = self.observed[:, UNREADABLE] >= MIN_UNREADABLE
        return sizes * (is_significant & (sizes >= MIN_EFFECT_SIZE))

    @cached_property
    def excess(self) -> np.ndarray:
        """Each bin's share less that expected, and shrunk as far as it may be noise."""
        shrinkage = self.statistics / (self.statistics + 4)
        return ((self.observed - self.expected) * shrinkage)[:, :N_BINS]

    def impacts(
        self, importances: Importances, rng: np.random.Generator
    ) -> dict[int, float]:
        """Return the impact of each histogram that has drifted, by its position.

        No text is kept to put back, so the column's importance stands in for that.
        """
        table, excess = self.batch.table, self.excess
        moved = np.maximum(excess.clip(0).sum(axis=1), (-excess).clip(0).sum(axis=1))
        sizes = importances.by_class[:, self.sources].mean(axis=0)
        sizes /= self.predictor.model.ensemble.n_outputs
        drifted = np.flatnonzero(self.effect_sizes.any(axis=1))
        drifted = drifted[np.argsort(-(moved * sizes)[drifted], stable=True)]
        with_text = set(map(table.schema.source, table.texts))
        for i in drifted[:MAX_REPLACED_COLUMNS]:
            if self.reference.histograms.kinds[i] != "text":
                least = sizes[i] * (self.sources[i] in with_text)
                sizes[i] = max(self._score_change(i, rng), least)
        return {i: moved[i] * sizes[i] for i in drifted.tolist()}

    def describe(self, i: int) -> str:
        """Put a histogram's clearest change in words, preferring the `_STATES`."""
        histograms = self.reference.histograms
        event = int(np.argmax(self.effect_sizes[i] * (1 + ~_IS_VALUE + _IS_NOVEL)))
        kind = self.batch.table.schema.kind(histograms.columns[i])
        if event in _STATES or histograms.is_time[i]:
            what = _STATES.get(event, "within range")
        else:
            what = _name_values(kind, histograms.edges[i], event)
        shares = self.observed[i, event], histograms.shares[i] @ _EVENTS[:, event]
        now, then = (format_percent(round(share, 4)) for share in shares)
        return f"{now} {what}, against {then} in training"

    def _watched(self, mask: Matrix) -> np.ndarray:
        """Narrow a mask of X to (rows, histograms). An extra column's is all false."""
        own = self.sources[self.sources == self.reference.histograms.columns]
        cells = dense_columns(mask[self.rows], own) > 0
        return np.pad(cells, ((0, 0), (0, len(self.sources) - len(own))))

    def _variance(self) -> np.ndarray:
        """Return one over the batch's effective sample size, for each event.

        Rows are taken to come in groups as in training, and to be as alike within a
        day, a week or a month. A short period does not excuse what training never had.
        """
        reference, n_rows = self.reference, len(self.rows)
        in_group, in_periods = np.split(reference.histograms.correlations, [1], axis=1)
        # Rows that differ in a column which is constant within groups are not of one.
        constant = self.observed[in_group[:, 0] > 0.95, :N_BINS]
        agreement = np.square(constant).sum(axis=1).min(initial=1)
        by_groups = in_group * min((reference.group_size - 1) / n_rows, agreement)

        times = event_times(self.batch.table, self.predictor.model)
        overlaps = period_overlaps(times, self.rows) - reference.period_overlaps
        by_periods = np.max(in_periods * overlaps.clip(0), axis=1, keepdims=True)
        is_usual = ~_IS_NOVEL & (self.expected * (1 - self.expected) > 1e-6)
        by_clusters = np.minimum(by_groups + by_periods * is_usual, 1)
        return 1 / n_rows + (1 - 1 / n_rows) * by_clusters

    def _score_change(self, i: int, rng: np.random.Generator) -> float:
        """Return how far the log-odds move, if lacking cells replace those in excess.

        Of several classes, they are the log-odds of the two that move furthest apart.
        """
        table, histograms = self.batch.table, self.reference.histograms

        def draw(choices: np.ndarray, weights: np.ndarray) -> np.ndarray:
            weights = weights.clip(1e-12)
            return rng.choice(choices, N_REPLACED_ROWS, p=weights / weights.sum())

        bins, column = self.bins[:, i], [histograms.columns[i]]
        rows = np.tile(
            draw(self.rows, self.excess[i, bins] / self.observed[i, bins]), 2
        )
        edges = histograms.edges[i].take(np.arange(MISSING) // 2, mode="clip")
        lacking = draw(np.append(edges, np.nan), -self.excess[i, : MISSING + 1])

        values = table.values[rows]
        cells = np.append(dense_columns(values, column)[: len(lacking)], lacking)
        values = with_columns(values, column, cells[:, None])
        if table.schema.raw:  # which has no reading of a gap
            np.nan_to_num(values.data if issparse(values) else values, copy=False)
        texts = {j: own[rows] for j, own in table.texts.items()}
        scores = self.predictor.decision_function(Table(table.schema, values, texts))
        changes = np.subtract(*np.split(scores, 2))
        return np.mean(abs(changes) if changes.ndim == 1 else np.ptp(changes, axis=1))


def _mean(mask: Matrix) -> np.ndarray:
    return np.ravel(mask.sum(axis=0)) / max(mask.shape[0], 1)


def _g_statistics(
    first: np.ndarray,
    first_variance: np.ndarray,
    second: np.ndarray,
    second_variance: np.ndarray,
) -> np.ndarray:
    """Return the likelihood-ratio statistics of two samples' proportions."""
    first, second = (np.clip(p, 1e-12, 1 - 1e-12) for p in (first, second))
    weight = second_variance / (first_variance + second_variance)
    pooled = weight * first + (1 - weight) * second

    def divergence(share: np.ndarray) -> np.ndarray:
        return (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled)).clip(0)

    return 2 * (
        divergence(first) / first_variance + divergence(second) / second_variance
    )


def _name_values(kind: Kind, edges: np.ndarray, event: int) -> str:
    """Name the values in one bin, or those up to it."""
    is_cumulative, last = divmod(event, N_BINS)
    lower, upper = edges.take([(last - 1) // 2, last // 2], mode="clip")
    is_edge = lower == upper and 0 < last < 2 * N_EDGES
    if kind.name == "category":
        if is_cumulative or not is_edge or upper < 0:
            return "in one set of categories"
        if isinstance(kind, Categorical):
            return f"are {kind.categories[int(upper)]!r}"
        return f"are {upper:.15g}"
    unit = " common words" * (kind.name == "text")
    if last == 2 * N_EDGES:
        return "with a usual value" if is_cumulative else f"above {lower:g}{unit}"
    if is_edge:
        return f"{'up to' if is_cumulative else 'at'} {upper:g}{unit}"
    if is_cumulative or not last:
        return f"below {upper:g}{unit}"
    return f"between {lower:g} and {upper:g}{unit}"
