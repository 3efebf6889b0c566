"""Choosing the date by whose periods the encodings are cross-fitted.

Folds by date make only those effects seem useful that last from one period to another.
That takes the date of the event itself. A date that belongs to an id, as a card's
expiry does, would put all of that id's rows in one fold, and leave it no encoding.
"""

from collections.abc import Sequence

import numpy as np

from skimbal._encoding.training_data import N_FOLDS, TimeFolds, TrainingData
from skimbal._utils.hashing import factorize, is_first

MAX_MISSING_SHARE = 0.1
# A date belongs to an id if it is the same in this share of the id's repeated rows.
MIN_CONSTANT_SHARE = 0.9


def choose_time_folds(
    data: TrainingData, dates: Sequence[int], ids: Sequence[int]
) -> TimeFolds | None:
    """Cut the latest of the full columns of dates that belong to none of the `ids`."""
    candidates = []
    for j in dates:
        times = data.column(j)
        ends = np.nanquantile(times, np.arange(1, N_FOLDS + 1) / N_FOLDS)
        is_full = np.isnan(times).mean() < MAX_MISSING_SHARE
        if is_full and len(np.unique(ends)) > N_FOLDS / 2:
            candidates.append(TimeFolds(j, ends))
    for folds in sorted(candidates, key=lambda folds: -folds.ends.mean()):
        times = data.column(folds.column)
        owners = (j for j in ids if j != folds.column or _may_be_ids(times))
        if not any(_belongs_to(times, data.column(j)) for j in owners):
            return folds
    return None


def _may_be_ids(times: np.ndarray) -> bool:
    """Tell ten-digit ids from timestamps, which repeat only if round or crowded."""
    distinct = np.unique(times[~np.isnan(times)])
    return bool((distinct % 60).any() and np.ptp(distinct) > 4 * len(distinct))


def _belongs_to(times: np.ndarray, ids: np.ndarray) -> bool:
    """Return whether most rows repeat an id, and then nearly always its time too."""
    times, codes = times[~np.isnan(ids)], factorize(ids[~np.isnan(ids)])
    repeats = ~is_first(codes)
    is_same = (times == times[~repeats][codes])[repeats]
    return repeats.sum() > len(ids) / 2 and is_same.mean() > MIN_CONSTANT_SHARE
