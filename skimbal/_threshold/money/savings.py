"""Where to cut a curve of expected savings, and the rows that may decide that."""

import numpy as np

from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.search.limits import Limits
from skimbal._threshold.search.thresholds import threshold_at
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.splits import hold_out

# Under `confidence`, this share of the held-out rows calibrates, and the rest certify.
CALIBRATING_SHARE = 1 / 3


def least_saving(rows: HeldOut, limits: Limits) -> float | None:
    """Return the threshold that is expected to save most, if any meets the limits.

    That is zero wherever the limits allow. The rows' own costs are no guide to it,
    since a few large amounts decide where their total peaks.
    """
    curve, allowed = rows.curve, limits.allowed(rows)
    at_zero = curve.point_of(0)
    has_floor = any(limit.is_floor for limit in limits.each)
    if allowed[at_zero] or (at_zero == 0 and not has_floor):
        return 0.0
    if not allowed.any():
        return None
    expected = np.cumsum(curve.threshold * np.diff(curve.alerts, prepend=0))
    return threshold_at(curve, int(np.where(allowed, expected, -np.inf).argmax()))


def calibrating_rows(labels: Labels, row_groups: Groups) -> np.ndarray:
    """Mark the held-out rows that are set aside to calibrate, under `confidence`.

    The calibration decides how rows rank, and a guarantee is exact only on rows whose
    labels had no say in that.
    """
    rng = np.random.default_rng(0)
    return hold_out(labels, row_groups, CALIBRATING_SHARE, 1, rng)[:, 0]
