"""What the Displays share in drawing: axes, styles, labels and an axis of scores.

matplotlib is optional, so it is imported only when something is drawn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from skimbal._threshold.curve import Curve, spread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GUIDE_LINE: dict[str, Any] = {"color": "0.25", "linestyle": "--", "linewidth": 1}
RED, BLUE = "#d6402b", "#2b7bd6"
RESOLUTION = 1000  # about the width of a plot in pixels
# A threshold within this share of the axis from either end is hard to read.
EDGE = 0.1
# A logit axis reaches at most this far to either side of the threshold.
LOGIT_REACH = 10


def axes_or_new(ax: "Axes | None") -> "Axes":
    """Return `ax` or, when it is None, the axes of a new figure."""
    return new_axes(1)[0] if ax is None else ax


def new_axes(n_axes: int, size: tuple[float, float] | None = None) -> np.ndarray:
    """Return a row of axes in a new figure."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "skimbal.plot needs matplotlib. Run: pip install matplotlib"
        ) from error
    figure = plt.figure(figsize=size, layout="constrained")
    return figure.subplots(1, n_axes, squeeze=False)[0]


def styled(
    given: Mapping[str, object], *, scatter: bool = False, **defaults: object
) -> dict[str, Any]:
    """Put the user's style over the defaults, spelling out short names like `ls`."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.collections import Collection
    from matplotlib.lines import Line2D

    return defaults | normalize_kwargs(dict(given), Collection if scatter else Line2D)


def named(name: str | None, label: str) -> str:
    """Put a model's name, if it has one, before a legend's label."""
    return label if name is None else f"{name}: {label}"


def threshold_label(threshold: float, scores: np.ndarray) -> str:
    """Write a threshold in as few digits as leave it on the same side of each score."""
    scores = np.append(scores, 1.0)  # so that no probability is rounded up to one
    for digits in range(3, 18):
        text = f"{threshold:.{digits}g}"
        if np.array_equal(np.sign(scores - float(text)), np.sign(scores - threshold)):
            break
    return f"threshold {text}"


def visible_points(curve: Curve, positions: np.ndarray) -> np.ndarray:
    """Downsample a curve to the points that can be seen, on linear and on log axes.

    `positions` says where the curve's thresholds fall on their axis.
    """
    if len(curve) <= RESOLUTION:
        return np.arange(len(curve))
    kept = [spread(len(curve), RESOLUTION)]
    for rising in [-positions, curve.recall, curve.alert_rate]:
        steps = rising.searchsorted(np.linspace(rising[0], rising[-1], RESOLUTION))
        kept += [steps - 1, steps]
    return np.unique(np.concatenate(kept).clip(0, len(curve) - 1))


@dataclass(frozen=True)
class ScoreAxis:
    """A range of scores, and a scale for them, that keep the threshold in view.

    With a rare class, the threshold often lies at the very end of a linear axis. The
    axis is then stretched there: by a logit scale for probabilities, or else by a log.
    """

    low: float
    high: float
    scale: str = "linear"  # as matplotlib names it
    # "symlog" is linear this far from zero, and "function" as far from `origin`.
    linear_within: float = 1
    origin: float = 0

    @classmethod
    def from_curve(
        cls, curve: Curve, threshold: float | None, current_scale: str = "linear"
    ) -> Self:
        """Keep to a linear scale, unless another is in use or clearly reads better.

        With no threshold, the median score of the positives is kept in view.
        """
        scores = curve.threshold[1:]
        linear = cls(*_range_without_outliers(curve, threshold))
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
            if stretched._distance_to_edge(focus) < EDGE:
                stretched = linear._stretch_nearer_end(focus)
        is_cramped = linear._distance_to_edge(focus) < min(
            EDGE, stretched._distance_to_edge(focus)
        )
        return stretched if is_cramped or current_scale == stretched.scale else linear

    def forward(self, scores: ArrayLike) -> np.ndarray:
        """Return numbers that are about evenly spaced where scores are drawn so."""
        scores = np.asarray(scores, np.float64)
        if self.scale in ("linear", "logit"):
            return logit(scores) if self.scale == "logit" else scores
        signs = np.sign(scores - self.origin)
        sizes = np.abs(scores - self.origin) / self.linear_within
        return signs * (sizes.clip(max=1) + np.log10(sizes.clip(min=1)))

    def inverse(self, positions: np.ndarray) -> np.ndarray:
        """Undo `forward`."""
        if self.scale in ("linear", "logit"):
            return expit(positions) if self.scale == "logit" else positions
        sizes = np.abs(positions).clip(max=1) * 10 ** (np.abs(positions) - 1).clip(
            0, 300
        )
        return self.origin + np.sign(positions) * sizes * self.linear_within

    def _position(self, score: float) -> float:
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
            ax.set_xticks(self._round_ticks())
        else:
            ax.set_xscale("symlog", linthresh=self.linear_within, linscale=0.9)
            ax.locator_params(axis="x", numticks=8)
        ax.xaxis.set_major_formatter(lambda score, _: _format_tick(score))
        ax.xaxis.set_minor_locator(NullLocator())

    @property
    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _distance_to_edge(self, score: float) -> float:
        """Return the share of the axis that lies between a score and the nearer end."""
        return 0.5 - abs(self._position(score) - 0.5)

    def _round_ticks(self) -> list[float]:
        """Return evenly spread scores, each in as few digits as keep it near."""
        first, last = self.forward(self._ends)
        positions = np.linspace(first, last, 25)
        ticks = []
        for low, score, high in self.inverse(positions[:-1]).reshape(6, 4)[:, 1:]:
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

    def _stretch_nearer_end(self, focus: float) -> Self:
        """Stretch one end, as where savings pile up at the cost of a false alarm."""
        origin = self.low if self._position(focus) < 0.5 else self.high
        if origin == focus:
            return self
        within = abs(focus - origin) / 10
        return replace(self, scale="function", linear_within=within, origin=origin)


def _range_without_outliers(
    curve: Curve, threshold: float | None
) -> tuple[float, float]:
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


def _format_tick(score: float) -> str:
    return f"1-{1 - score:.0e}" if 0.99995 < score < 1 else f"{score:,.10g}"
