"""Exact binomial tests that a rate seen on held-out rows holds on new ones.

References
----------
Tong, Feng and Li (2018), "Neyman-Pearson classification algorithms and NP receiver
operating characteristics", for the order statistic.

Angelopoulos, Bates, Candes, Jordan and Lei (2021), "Learn then Test", for testing
thresholds in a fixed sequence from several starts.
"""

import math

import numpy as np
from scipy.stats import binom


def rows_needed(error_rate: float, risk: float) -> int:
    """Return the fewest rows that, with no error, show the rate of errors is lower."""
    return math.ceil(math.log(risk) / math.log1p(-error_rate))


def most_errors(n_rows: float, error_rate: float, risk: float) -> int:
    """Return the most errors in `n_rows` that still show the true rate is lower.

    Errors grow steadily along the curve, so the rule that stops at this count is an
    order statistic, and its true rate is too high with probability at most `risk`.
    """
    count = int(binom.ppf(risk, n_rows, error_rate))
    return count if binom.cdf(count, n_rows, error_rate) <= risk else count - 1


def certify_precision(
    tp: np.ndarray, fp: np.ndarray, limit: float, risk: float
) -> np.ndarray:
    """Mark thresholds whose precisions all reach `limit`, but with chance `risk`.

    Precision may rise or fall along the curve, so thresholds are tested in order, and
    a run of tests ends at its first failure. The top thresholds flag too few rows to
    pass, so runs start at several depths, each with a share of the risk. A run that
    reaches the next start unbroken hands its share on.
    """
    alerts = tp + fp
    p_values = np.ones(len(tp))
    hopeful = tp > limit * alerts
    p_values[hopeful] = binom.sf(tp[hopeful] - 1, alerts[hopeful], limit)

    n_starts = 1 + int(math.log2(max(tp[-1] / rows_needed(1 - limit, risk), 1)))
    starts = alerts.searchsorted(tp[-1] / 2.0 ** np.arange(n_starts)[::-1])
    certified = np.zeros(len(tp), dtype=bool)
    level = 0.0
    for start, stop in zip(starts, [*starts[1:], len(tp)], strict=True):
        level += risk / n_starts
        certified[start:stop] = np.logical_and.accumulate(p_values[start:stop] <= level)
        if not certified[start:stop].all():
            level = 0.0
    return certified
