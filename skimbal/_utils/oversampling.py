"""Rows that an oversampler made, and the real rows that it made them from.

SMOTE and its variants append rows that each lie between two neighbours of one class. A
member that trained on such a row has in effect seen both neighbours.
"""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import Labels
from skimbal._utils.parallel import row_slices

N_NEIGHBOURS = 12  # a row's parents are sought among this many of the nearest
MAX_DIMENSIONS = 128
N_PROBED = 8
MIN_INEXACT_ROWS = 25
# A row is between two others if the cosine of its angle to them is this close to -1.
MAX_BEND = 1e-6


def find_parents(values: Matrix, labels: Labels, n_grouped: int) -> np.ndarray | None:
    """Return the two parents of each of the last rows, if an oversampler made those.

    The user's groups cover `n_grouped` rows. Any further rows must be synthetic.
    """
    if n_grouped == len(labels):
        n_real = _first_synthetic_row(values, labels)
        traced = None if n_real is None else _trace(values, labels, n_real)
        return None if traced is None else traced.ends

    given, added = labels[:n_grouped], labels[n_grouped:]
    if len(given) and len(added) and not added.sizes[given.sizes.argmax()]:
        traced = _trace(values, labels, n_grouped)
        # Some samplers round or jitter their rows, which then only their number shows.
        if traced and (
            (traced.is_between | traced.is_duplicate).all()
            or len(added) >= MIN_INEXACT_ROWS
        ):
            return traced.ends
    raise ValueError(
        f"groups has {n_grouped} values, but X has {len(labels)} rows; expected one "
        "group a row. Behind a sampler that drops rows, give the network no groups: "
        "with metadata routing, call its set_fit_request(groups=False)."
    )


def _first_synthetic_row(values: Matrix, labels: Labels) -> int | None:
    """Look for appended rows, if the table ends in too long a run of one class."""
    is_other = labels.codes != labels.codes[-1]
    run = is_other[::-1].argmax()
    if run < 2 * N_PROBED or (1 - is_other.mean()) ** run > 1e-6:
        return None

    # The class that ends first had nothing appended. If its rows too lie between each
    # other, as on a line or a grid, then that shows nothing.
    control, *others = sorted(
        (rows for rows in labels.class_rows if len(rows)), key=lambda rows: rows[-1]
    )
    starts = []
    for rows in others:
        n_real = _n_real(values, rows)
        if n_real == len(rows) or n_real >= len(control):
            continue
        own, by_chance = (
            _share_between(values, each[:n_real], each[n_real:][-4 * N_PROBED :])
            for each in (rows, control)
        )
        if own > 0.5 and by_chance < 0.2:
            starts.append(int(rows[n_real]))
    return min(starts) if starts and min(starts) > control[-1] else None


def _trace(values: Matrix, labels: Labels, n_real: int) -> "_Segments | None":
    """Find the parents of the rows from `n_real` on, unless they can have none."""
    n_made = len(labels) - n_real
    ends = np.zeros((n_made, 2), np.intp)
    is_between, is_duplicate = np.zeros((2, n_made), bool)
    for rows in labels.class_rows:
        real, made = rows[rows < n_real], rows[rows >= n_real]
        if not len(made):
            continue
        if not len(real):
            return None
        segments = _Segments.nearest(values, real, made)
        ends[made - n_real] = segments.ends
        is_between[made - n_real] = segments.is_between
        is_duplicate[made - n_real] = segments.is_duplicate
    return _Segments(ends, is_between, is_duplicate)


@dataclass(frozen=True)
class _Segments:
    """For each of some rows, the two candidates that it most nearly lies between."""

    ends: np.ndarray
    is_between: np.ndarray  # whether it does so exactly, and equals neither
    is_duplicate: np.ndarray

    @classmethod
    def nearest(cls, values: Matrix, candidates: np.ndarray, rows: np.ndarray) -> Self:
        projection = _Projection.fit(values[candidates])
        n_near = min(N_NEIGHBOURS, len(candidates))
        index = NearestNeighbors(n_neighbors=n_near, algorithm="brute")
        index.fit(projection.as_given(values[candidates]))
        points = projection.standardised(values[candidates])
        ends, is_between, duplicates = [], [], []
        for part in row_slices(len(rows), n_near * MAX_DIMENSIONS):
            cells = values[rows[part]]
            near = index.kneighbors(projection.as_given(cells), return_distance=False)
            steps = points[near] - projection.standardised(cells)[:, None]
            lengths = np.linalg.norm(steps, axis=2)
            steps /= np.maximum(lengths, 1e-300)[..., None]
            # The steps to two ends point opposite ways: their cosine is -1.
            cosines = (steps @ steps.swapaxes(1, 2)).reshape(len(near), -1)
            pairs = np.column_stack(np.divmod(cosines.argmin(axis=1), n_near))
            is_duplicate = lengths.min(axis=1) < 1e-9
            pairs[is_duplicate] = lengths[is_duplicate].argmin(axis=1)[:, None]
            duplicates.append(is_duplicate)
            ends.append(candidates[np.take_along_axis(near, pairs, axis=1)])
            is_between.append((cosines.min(axis=1) < MAX_BEND - 1) & ~is_duplicate)
        return cls(
            np.concatenate(ends), np.concatenate(is_between), np.concatenate(duplicates)
        )


@dataclass(frozen=True)
class _Projection:
    """A map to a few dimensions, which keeps lines straight and neighbours near."""

    matrix: np.ndarray
    scales: np.ndarray
    origin: np.ndarray  # near the rows, so that a large offset costs no digits

    @classmethod
    def fit(cls, sample: Matrix) -> Self:
        n_columns = sample.shape[1]
        matrix = np.eye(min(n_columns, MAX_DIMENSIONS))
        if n_columns > MAX_DIMENSIONS:
            shape = n_columns, MAX_DIMENSIONS
            matrix = np.random.default_rng(0).standard_normal(shape)
        scaler = StandardScaler(with_mean=False).fit(_filled(sample))
        return cls(matrix, scaler.scale_, scaler.mean_)

    def as_given(self, cells: Matrix) -> np.ndarray:
        """Map rows in the units in which the sampler chose neighbours."""
        return self._centred(cells) @ self.matrix

    def standardised(self, cells: Matrix) -> np.ndarray:
        """Map rows so that every column counts."""
        return self._centred(cells) @ (self.matrix / self.scales[:, None])

    def _centred(self, cells: Matrix) -> Matrix:
        filled = _filled(cells)
        return filled - self.origin if isinstance(filled, np.ndarray) else filled


def _filled(cells: Matrix) -> Matrix:
    """Return a copy with zero for NaN, and no value whose square would overflow."""
    cells = cells.astype(np.float64)
    numbers = cells if isinstance(cells, np.ndarray) else cells.data
    numbers[:] = np.nan_to_num(numbers).clip(-1e100, 1e100)
    return cells


def _share_between(values: Matrix, candidates: np.ndarray, rows: np.ndarray) -> float:
    return _Segments.nearest(values, candidates, rows).is_between.mean()


def _n_real(values: Matrix, rows: np.ndarray) -> int:
    """Return how many of a class's rows come before any that lie between others."""

    def are_often_between(start: int) -> bool:
        probed = rows[start : start + N_PROBED]
        return _share_between(values, rows[:start], probed) > 0.3

    beyond, last = 2, len(rows) - N_PROBED
    while beyond < last and not are_often_between(beyond):
        beyond = min(2 * beyond, last)
    if beyond > last or not are_often_between(beyond):
        return len(rows)
    near = bisect_left(range(beyond), True, beyond // 2, key=are_often_between)
    segments = _Segments.nearest(values, rows[:near], rows[near : near + N_PROBED])
    return near + int(segments.is_between.argmax())
