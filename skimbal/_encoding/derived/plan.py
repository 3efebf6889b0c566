"""Which columns to derive from a table, and which of its own to leave out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skimbal._encoding.derived.calendar import learn_calendar
from skimbal._encoding.derived.derivation import (
    N_FOLDS,
    Cells,
    Derivation,
    Evidence,
    Periods,
)
from skimbal._encoding.derived.selection import learn_statistics
from skimbal._encoding.derived.significance import PatternTest
from skimbal._encoding.derived.words import TextScore

# Numbers that all lie in this range are taken for seconds since 1970: 2001 to 2039.
EPOCH_SECONDS = 1e9, 2.2e9
MAX_TREND_CHANCE = 0.005
MAX_CLOCKS = 4
# Derivations are chosen on a sample of this size, and from at most so many cells.
MAX_CHOOSING_ROWS, MAX_CHOOSING_CELLS = 300_000, 2**23
MIN_ID_ROWS = 500


@dataclass(frozen=True)
class Plan:
    """What to derive and from which evidence, and how to encode columns of time."""

    derivations: tuple[Derivation, ...]
    evidence: Evidence
    times: tuple[int, ...]  # dates and counters, whose new values lie beyond the old
    trendless: tuple[int, ...]  # those of them in which the label shows no pattern


@dataclass(frozen=True)
class _Roles:
    """The positions of the columns that are of each sort."""

    categories: list[int]
    texts: list[int]
    dates: list[int]
    integers: list[int]  # whole numbers that repeat
    serials: list[int]  # whole numbers that hardly ever do
    counters: list[int]  # serials with few gaps, and timestamps in other units


def make_plan(
    evidence: Evidence,
    columns: Sequence[int],
    constrained: set[int],
    n_flags: int,
    rng: np.random.Generator,
) -> Plan:
    """Consider some of a table's columns, each of which gets up to `n_flags` flags.

    Nothing is derived from a `constrained` one, and its trend is taken on trust.
    """
    size = min(MAX_CHOOSING_ROWS, MAX_CHOOSING_CELLS // max(len(columns), 1))
    rows = np.flatnonzero(evidence.labels.row_weights)
    if len(rows) > size:
        rows = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    roles = _roles(evidence, columns, rows)
    if roles.texts and np.count_nonzero(evidence.labels.sizes) < 2:
        name = list(evidence.table.schema.column_kinds())[roles.texts[0]]
        raise ValueError(
            f"Column {name!r} of X is free text, whose words are learned from the "
            "first chunk, but that has only one class. Start with several classes."
        )
    evidence = replace(evidence, periods=_periods(evidence, roles.dates))
    sample = evidence[rows]

    # Noise in the last period would be carried forward to every later row.
    times = (*roles.dates, *roles.counters)
    others = [j for j in columns if j not in (*times, *roles.texts)]
    test = PatternTest.of(sample, others if times else [])
    trendless = tuple(
        j
        for j in times
        if j not in constrained and test.chance(sample.column(j)) > MAX_TREND_CHANCE
    )
    clocks = (roles.dates + roles.serials)[:MAX_CLOCKS]
    dates = [j for j in roles.dates if j not in constrained]
    integers = [j for j in roles.integers if j not in constrained]
    derivations = (
        *learn_calendar(sample, dates, test),
        *learn_statistics(sample, roles.categories, integers, clocks, n_flags),
        *(TextScore.learn(evidence, j, rng) for j in roles.texts),
    )
    return Plan(derivations, evidence, times, trendless)


def _roles(evidence: Evidence, columns: Sequence[int], rows: np.ndarray) -> _Roles:
    table, roles = evidence.table, _Roles([], [], [], [], [], [])
    for j, cells in Cells.of(table, columns, rows).numbers.items():
        kind, cells = table.schema.kind(j).name, cells[~np.isnan(cells)]
        if kind == "category":
            roles.categories.append(j)
        elif kind == "text":
            roles.texts.append(j)
        elif kind == "unused" or not len(cells):
            continue
        elif kind == "date":
            roles.dates.append(j)
        else:
            _add_number(roles, j, cells)
    return roles


def _add_number(roles: _Roles, j: int, cells: np.ndarray) -> None:
    low, high = cells.min(), cells.max()
    earliest, latest = EPOCH_SECONDS
    if earliest < low < high < latest:
        roles.dates.append(j)
    elif any(earliest * unit < low < high < latest * unit for unit in (1e3, 1e6, 1e9)):
        roles.counters.append(j)
    if len(cells) < MIN_ID_ROWS or low == high or (cells != np.floor(cells)).any():
        return
    if len(np.unique(cells)) < 0.98 * len(cells):
        roles.integers.append(j)
    elif j not in roles.dates:
        roles.serials.append(j)
        if high - low < 10 * len(cells):
            roles.counters.append(j)


def _periods(evidence: Evidence, dates: Sequence[int]) -> Periods | None:
    """Cut the latest of the full columns of dates, which is likely the event's own."""
    candidates = []
    for j in dates:
        times = evidence.column(j)
        ends = np.nanquantile(times, np.arange(1, N_FOLDS + 1) / N_FOLDS)
        if np.isnan(times).mean() < 0.1 and len(np.unique(ends)) > N_FOLDS / 2:
            candidates.append(Periods(j, ends))
    return max(candidates, key=lambda periods: periods.ends.mean(), default=None)
