"""Limits on precision, recall, false-positive rate and alert rate.

By default a threshold meets a limit if its rate on the held-out rows does. With
`confidence` it must pass an exact binomial test, which *certifies* that the limit holds
on new rows. The `risk` of such a test is its significance level. Where rows come in
groups, the counts are first divided by the design effect, and the test is approximate.

References
----------
Tong, Feng and Li (2018), "Neyman-Pearson classification algorithms and NP receiver
operating characteristics", for the order statistic.

Angelopoulos, Bates, Candes, Jordan and Lei (2021), "Learn then Test", for testing
thresholds in a fixed sequence from several starts.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincc

from skimbal._threshold.curve import Curve, rate_terms
from skimbal._threshold.design_effect import Sums, design_effect
from skimbal._threshold.scores import HeldOut
from skimbal._utils.validation import check_number

LIMIT_NAMES = ("min_precision", "min_recall", "max_fpr", "max_alert_rate")


class OutOfReach(ValueError):
    """No threshold on a model's scores meets the limits."""


@dataclass(frozen=True)
class Limit:
    """A floor or a ceiling on one of a curve's rates."""

    name: str  # one of `LIMIT_NAMES`
    value: float

    def __str__(self) -> str:
        return f"{self.name}={self.value}"

    @property
    def is_floor(self) -> bool:
        return self.name.startswith("min_")

    @property
    def rate(self) -> str:
        """The name of the `Curve`'s rate that it is on."""
        return self.name.partition("_")[2]

    def met(self, curve: Curve) -> np.ndarray:
        """Mark the thresholds that meet the limit on the curve's own rows."""
        rates = getattr(curve, self.rate)
        return rates >= self.value if self.is_floor else rates <= self.value

    def certified(self, held_out: HeldOut, risk: float) -> np.ndarray:
        """Mark the thresholds that meet it on new rows, at significance `risk`.

        Duplicates may come less often among new rows, so it must hold without them too.
        """
        curve, groups, unit = held_out.curve, held_out.groups, self._unit(held_out)
        if groups.ids is None:
            return self._test(curve, unit, risk)
        factor = self._design_effect(held_out, groups.ids)
        certified = self._test(curve, factor * unit, risk)
        if groups.are_duplicates:
            certified &= self._test(held_out.distinct_curve, unit, risk)
        return certified

    def _unit(self, held_out: HeldOut) -> float:
        """Return the weight of the heaviest row in the rate, which is to count as one.

        Sums of lighter rows vary less than the binomial test assumes, so it errs safe.
        """
        if (class_weight := held_out.class_weight) is None:
            return 1
        is_positive = np.arange(2) == held_out.positive
        return class_weight[
            rate_terms(self.rate, is_positive, np.ones(2, bool))[1]
        ].max()

    def _test(self, curve: Curve, unit: float, risk: float) -> np.ndarray:
        """Mark the certified thresholds, counting a weight of `unit` as one row."""
        curve = Curve(curve.threshold, curve.tp / unit, curve.fp / unit)
        if self.name == "min_precision":
            return _certify_precision(curve.tp, curve.fp, self.value, risk)
        if self.name == "min_recall":
            return _certify_errors(curve.fn[::-1], 1 - self.value, risk)[::-1]
        errors = curve.fp if self.name == "max_fpr" else curve.alerts
        return _certify_errors(errors, self.value, risk)

    def _design_effect(self, held_out: HeldOut, ids: np.ndarray) -> float:
        """Return the design effect where the limit is just met, the null hypothesis.

        A stricter threshold may leave too few errors to show that they come in groups.
        """
        curve = held_out.curve
        points = np.flatnonzero(self.met(curve))
        if not len(points):
            return 1
        threshold = curve.threshold[points[0 if self.name == "min_recall" else -1]]
        is_positive = held_out.labels.codes == held_out.positive
        hits, among = rate_terms(self.rate, is_positive, held_out.scores >= threshold)
        by_group = Sums(np.bincount(ids, hits), np.bincount(ids, among))
        factor = design_effect(Sums(1.0 * hits, 1.0 * among), by_group)
        # Where sizes are skewed, a sample usually lacks the largest groups. So allow
        # one standard error more for their mean square, on which the factor rests.
        squares = by_group.whole[by_group.whole > 0] ** 2
        return 1 + (factor - 1) * (
            1 + squares.std() / squares.mean() / len(squares) ** 0.5
        )


@dataclass(frozen=True)
class Limits:
    """Limits that must all hold: on the held-out rows or, with `confidence`, on new."""

    each: tuple[Limit, ...]
    confidence: float | None

    def __bool__(self) -> bool:
        return bool(self.each)

    def __str__(self) -> str:
        return " and ".join(map(str, self.each))

    @property
    def has_budget(self) -> bool:
        """Whether there is a ceiling on the alerts, or on the false ones."""
        return not all(limit.is_floor for limit in self.each)

    def check(self, n_classes: int) -> None:
        """Check the user's options."""
        check_number("confidence", self.confidence, "[0.5, 1)", also=[None])
        # No sample can show that a rate of errors is exactly zero.
        interval = "[0, 1]" if self.confidence is None else "(0, 1)"
        for limit in self.each:
            check_number(limit.name, limit.value, interval)
        if self.confidence is not None and not self:
            raise ValueError(
                f"confidence={self.confidence} needs a limit to guarantee. Set one of "
                f"{', '.join(LIMIT_NAMES)}."
            )
        if self and n_classes > 2:
            raise ValueError(
                f"{self} needs two classes, but y has {n_classes}. Use scoring or a "
                "matrix of costs or, to keep the limit, fit one tuner on y == label "
                "for the class that matters, and use its alerts as they are."
            )

    def check_certifiable(self, n_positives: int, n_rows: int, aside: str = "") -> None:
        """Require enough independent rows for a perfect rule to pass the tests."""
        sample_sizes = {
            "min_precision": (n_positives, "positives"),
            "min_recall": (n_positives, "positives"),
            "max_fpr": (n_rows - n_positives, "negatives"),
            "max_alert_rate": (n_rows, "rows"),
        }
        for limit in self.each:
            error_rate = 1 - limit.value if limit.is_floor else limit.value
            needed = _rows_needed(error_rate, self._risk)
            available, noun = sample_sizes[limit.name]
            if available < needed:
                raise ValueError(
                    f"{limit} with confidence={self.confidence} needs at least "
                    f"{needed} held-out {noun}, but there are {available} distinct "
                    f"ones{aside}. Add rows, hold more out (such as cv=0.5), or lower "
                    "the limit's strictness or the confidence."
                )

    def allowed(self, held_out: HeldOut) -> np.ndarray:
        """Mark the thresholds that meet every limit. Flagging nothing meets none."""
        curve = held_out.curve
        allowed = np.ones(len(curve), dtype=bool)
        allowed[0] = not self
        for limit in self.each:
            if self.confidence is None:
                allowed &= limit.met(curve)
            else:
                allowed &= limit.certified(held_out, self._risk)
        return allowed

    def explain_unmet(self, held_out: HeldOut) -> str:
        """Say how far each limit must give way for some threshold to meet them all."""
        curve = held_out.curve
        sure = "" if self.confidence is None else f" with confidence={self.confidence}"
        attainable = " or ".join(
            f"{limit.name}={value:.4g}"
            for limit in self.each
            if (value := self._best_attainable(held_out, limit)) is not None
        )
        return (
            f"No threshold meets {self}{sure} on the {curve.n_positives:g} positives "
            f"and {curve.n_negatives:g} negatives held out. "
            + (f"The best attainable is {attainable}. " if attainable else "")
            + "Relax the goal, or improve the model."
        )

    @property
    def _risk(self) -> float:
        """Each limit's significance level, with a Bonferroni correction."""
        return (1 - (self.confidence or 0)) / len(self.each)

    def _best_attainable(self, held_out: HeldOut, limit: Limit) -> float | None:
        """Bisect for one limit's strictest workable value, with the others as set."""
        others = [other for other in self.each if other is not limit]
        n_steps = 10_000
        loose, strict = (0, n_steps) if limit.is_floor else (n_steps, 0)
        workable = None
        while abs(strict - loose) > 1:
            step = (loose + strict) // 2
            trial = replace(limit, value=step / n_steps)
            if replace(self, each=(*others, trial)).allowed(held_out).any():
                loose, workable = step, trial.value
            else:
                strict = step
        return workable


def _rows_needed(error_rate: float, risk: float) -> int:
    """Return the fewest rows that, with no error, show the rate of errors is lower."""
    return math.ceil(math.log(risk) / math.log1p(-error_rate))


def _p_value(errors: np.ndarray, n_rows: np.ndarray, error_rate: float) -> np.ndarray:
    """Return the binomial chance of so few errors. The counts need not be whole."""
    return betaincc(errors + 1, np.maximum(n_rows - errors, 1e-300), error_rate)


def _certify_errors(errors: np.ndarray, error_rate: float, risk: float) -> np.ndarray:
    """Mark the counts that show the true rate is lower. They rise to that of all rows.

    The rule that stops at the last of those is an order statistic, so its true rate is
    too high with probability at most `risk`.
    """
    n_passed = bisect_right(
        errors, risk, key=lambda count: float(_p_value(count, errors[-1], error_rate))
    )
    return np.arange(len(errors)) < n_passed


def _certify_precision(
    tp: np.ndarray, fp: np.ndarray, limit: float, risk: float
) -> np.ndarray:
    """Mark thresholds whose precision reaches `limit`, at family-wise error `risk`.

    Precision may rise or fall along the curve, so thresholds are tested in order, and
    a run of tests ends at its first failure. The top thresholds flag too few rows to
    pass, so runs start at several depths, each with a share of the risk. A run that
    reaches the next start unbroken hands its share on.
    """
    alerts = tp + fp
    p_values = np.ones(len(tp))
    is_above = tp > limit * alerts
    p_values[is_above] = _p_value(fp[is_above], alerts[is_above], 1 - limit)

    n_starts = 1 + int(math.log2(max(tp[-1] / _rows_needed(1 - limit, risk), 1)))
    starts = alerts.searchsorted(tp[-1] / 2.0 ** np.arange(n_starts)[::-1])
    certified = np.zeros(len(tp), dtype=bool)
    level = 0.0
    for start, stop in zip(starts, [*starts[1:], len(tp)], strict=True):
        level += risk / n_starts
        certified[start:stop] = np.logical_and.accumulate(p_values[start:stop] <= level)
        if not certified[start:stop].all():
            level = 0.0
    return certified
