"""An axis of scores, with a range and a scale that keep the threshold in view."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from skimbal._threshold.curve import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A threshold within this share of the axis from either end is hard to read.
EDGE = 0.1
# A logit axis reaches at most this far to either side of the threshold.
LOGIT_REACH = 10


@dataclass(frozen=True)
class ScoreAxis:
    """The range of scores to show, and matplotlib's name for their scale."""

    low: float
    high: float
    scale: str = "linear"
    # "symlog" is linear this far from zero, and "function" as far from `origin`.
    linear_within: float = 1
    origin: float = 0

    @classmethod
    def of(cls, curve: Curve, threshold: float | None, present: str = "linear") -> Self:
        """Keep to a linear scale unless another is `present` or clearly reads better.

        With no threshold, the median score of the positives is kept in view.
        """
        scores = curve.threshold[1:]
        linear = cls(*_bulk(curve, threshold))
        median = scores[curve.recall[1:].searchsorted(0.5)]
        focus = float(
            np.clip(median if threshold is None else threshold, *linear._ends)
        )
        if linear.low == linear.high:
            return linear
        if scores[-1] >= 0 and scores[0] <= 1:
            stretched = linear._as_logit(scores, focus)
        else:
            stretched = linear._as_symlog(curve)
            if stretched._room(focus) < EDGE:
                stretched = linear._from_the_end_near(focus)
        is_cramped = linear._room(focus) < min(EDGE, stretched._room(focus))
        return stretched if is_cramped or present == stretched.scale else linear

    def forward(self, scores: ArrayLike) -> np.ndarray:
        """Return numbers that are about evenly spaced where scores are drawn so."""
        scores = np.asarray(scores, np.float64)
        if self.scale in ("linear", "logit"):
            return logit(scores) if self.scale == "logit" else scores
        signs = np.sign(scores - self.origin)
        sizes = np.abs(scores - self.origin) / self.linear_within
        return signs * (sizes.clip(max=1) + np.log10(sizes.clip(min=1)))

    def inverse(self, places: np.ndarray) -> np.ndarray:
        """Undo `forward`."""
        if self.scale in ("linear", "logit"):
            return expit(places) if self.scale == "logit" else places
        sizes = np.abs(places).clip(max=1) * 10 ** (np.abs(places) - 1).clip(0, 300)
        return self.origin + np.sign(places) * sizes * self.linear_within

    def _place(self, score: float) -> float:
        """Return how far along the axis a score lies, from 0 to 1."""
        low, high, own = self.forward([*self._ends, np.clip(score, *self._ends)])
        return (own - low) / (high - low)

    def apply(self, ax: "Axes") -> None:
        """Give the x axis this scale, with ticks in plain numbers."""
        from matplotlib.ticker import NullLocator

        if self.scale in ("linear", ax.get_xscale()):
            return
        if self.scale == "logit":
            ax.set_xscale("logit", nonpositive="clip")
            ax.locator_params(axis="x", nbins=6)
        elif self.scale == "function":
            ax.set_xscale("function", functions=(self.forward, self.inverse))
            ax.set_xticks(self._round_scores())
        else:
            ax.set_xscale("symlog", linthresh=self.linear_within, linscale=0.9)
            ax.locator_params(axis="x", numticks=8)
        ax.xaxis.set_major_formatter(lambda score, _: _tick(score))
        ax.xaxis.set_minor_locator(NullLocator())

    @property
    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _room(self, score: float) -> float:
        """Return the share of the axis that lies between a score and the nearer end."""
        return 0.5 - abs(self._place(score) - 0.5)

    def _round_scores(self) -> list[float]:
        """Return evenly spread scores, each in as few digits as keep it near."""
        first, last = self.forward(self._ends)
        places = np.linspace(first, last, 25)
        ticks = []
        for low, score, high in self.inverse(places[:-1]).reshape(6, 4)[:, 1:]:
            rounded = (float(f"{score:.{digits}g}") for digits in range(1, 18))
            ticks.append(next(tick for tick in rounded if low <= tick <= high))
        return ticks

    def _as_logit(self, scores: np.ndarray, focus: float) -> Self:
        """Stretch both ends. Scores of exactly 0 and 1 go a step beyond the others."""
        inner = logit(scores[(scores > 0) & (scores < 1)].astype(np.float64))
        if not (len(inner) and 0 < focus < 1):
            return self
        centre = logit(focus)
        ends = np.clip(
            logit(self._ends), min(inner[-1], centre) - 1, max(inner[0], centre) + 1
        )
        low, high = expit(ends.clip(centre - LOGIT_REACH, centre + LOGIT_REACH))
        high = min(high, np.nextafter(1, 0))
        return type(self)(low, high, "logit") if 0 < low < high else self

    def _as_symlog(self, curve: Curve) -> Self:
        """Stay linear up to about the size of the median score, and then compress."""
        median = abs(curve.threshold[1:][curve.alert_rate[1:].searchsorted(0.5)])
        size = max(median, max(map(abs, self._ends)) / 1e6)
        return replace(self, scale="symlog", linear_within=10 ** (np.log10(size) // 1))

    def _from_the_end_near(self, focus: float) -> Self:
        """Stretch one end, as where savings pile up at the cost of a false alarm."""
        origin = self.low if self._place(focus) < 0.5 else self.high
        if origin == focus:
            return self
        within = abs(focus - origin) / 10
        return replace(self, scale="function", linear_within=within, origin=origin)


def _bulk(curve: Curve, threshold: float | None) -> tuple[float, float]:
    """Return the range of all scores but the far outliers of each class."""
    scores = curve.threshold[1:]
    bulk = [rate[1:].searchsorted([0.01, 0.99]) for rate in (curve.recall, curve.fpr)]
    shown = scores[np.concatenate(bulk).clip(max=len(scores) - 1)]
    if threshold is not None:
        shown = np.append(shown, threshold)
    margin = np.ptp(shown) / 2 or np.inf
    wanted = [shown.min() - margin, shown.max() + margin]
    low, high = np.clip(wanted, scores[-1], scores[0]).tolist()
    return low, high


def _tick(score: float) -> str:
    return f"1-{1 - score:.0e}" if 0.99995 < score < 1 else f"{score:,.10g}"
