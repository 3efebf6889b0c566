"""A goal's objective and limits, drawn along the thresholds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from skimbal._columns.forms import FrameOrMatrix
from skimbal._threshold.curve import Curve
from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import Limit
from skimbal._threshold.objectives import ScorerInput
from skimbal._threshold.report import format_amount
from skimbal._threshold.scores import HeldOut
from skimbal._threshold.search import along_curve
from skimbal.plot._drawing import RAISE, named, visible_points
from skimbal.plot._score_axis import ScoreAxis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
    from matplotlib.transforms import Transform

_ON_THE_RIGHT = "objective on the right axis"  # the id of such a line


@dataclass(frozen=True)
class Steps:
    """The points of a curve that are drawn, and their thresholds on the axis."""

    points: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, curve: Curve, axis: ScoreAxis) -> Self:
        """Go one step past each end of the axis, but not to the curve's first point.

        That one flags nothing, and so has no precision.
        """
        clipped = curve.threshold.astype(np.float64).clip(axis.low, axis.high)
        points = visible_points(curve, axis.forward(clipped))
        thresholds = curve.threshold[points]
        first = max(np.count_nonzero(thresholds >= axis.high) - 1, 1)
        points = points[first : np.count_nonzero(thresholds > axis.low) + 1]
        return cls(points, clipped[points])

    def along(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the x and y of a line, given a value for each point of the curve."""
        return self.thresholds, values[self.points]


def curve_with_objective(
    goal: Goal, X: FrameOrMatrix, rows: HeldOut
) -> dict[str, np.ndarray]:
    """Return new rows' curve, with "score" unless a scorer would need metadata."""
    curve = rows.curve.to_dict()
    routing = get_routing_for_object(goal.scoring)
    requests = routing.score.requests if isinstance(routing, MetadataRequest) else {}
    if any(asked for name, asked in requests.items() if name != "sample_weight"):
        return curve
    objective = goal.objective(ScorerInput(X))
    return curve | {"score": along_curve(objective, rows)}


def draw_objective(
    ax: "Axes",
    steps: Steps,
    scores: np.ndarray,
    objective: str,
    point: int | None,
    name: str | None,
) -> "Line2D":
    """Draw an objective: on an axis of its own, unless it is a share like the rates."""
    is_cost = objective == "cost"
    title, values = ("cost a row", -scores) if is_cost else (objective, scores)
    label = title if point is None else f"{title} {format_amount(values[point])}"
    (line,) = ax.plot(
        *steps.along(values),
        drawstyle="steps-post",
        linewidth=2.25,
        label=named(name, label),
    )
    if is_cost or values.max() > 1 or values.min() < -1 or values.max() <= 0:
        worst, best = _worth_seeing(scores, point)
        low, high = (-best, -worst) if is_cost else (worst, best)
        line.set(transform=_right_axis(ax, low, high, title), gid=_ON_THE_RIGHT)
    return line


def _worth_seeing(scores: np.ndarray, point: int | None) -> tuple[float, float]:
    """Return a range from the best score to past that of flagging nothing or all.

    The worse of those two is often so bad that it would flatten all the rest.
    """
    best = scores.max()
    trivial = [score for score in scores[[0, -1]] if score < best]
    worst = min(max(trivial, default=best), best if point is None else scores[point])
    span = best - worst or abs(best) or 1
    return max(worst - span / 4, scores.min() - span / 20), best + span / 10


def _right_axis(ax: "Axes", low: float, high: float, title: str) -> "Transform":
    """Return a transform that draws `low` at 0 and `high` at 1, and add its axis.

    A second model shares the first one's. Twin axes would hide lines from the legend.
    """
    from matplotlib.transforms import Affine2D

    for line in ax.lines:
        if line.get_gid() == _ON_THE_RIGHT:
            return line.get_transform()
    span = high - low
    functions = (lambda y: low + y * span), (lambda value: (value - low) / span)
    ax.secondary_yaxis("right", functions).set_ylabel(title.capitalize())
    return Affine2D().translate(0, -low).scale(1, 1 / span) + ax.transData


def draw_limits(
    ax: "Axes",
    steps: Steps,
    curve: Curve,
    limits: Sequence[Limit],
    colours: Mapping[str, object],
    name: str | None,
) -> None:
    """Shade the thresholds that miss a limit, and rule a line at each floor."""
    if not limits:
        return
    for limit in limits:
        if limit.is_floor:
            ax.axhline(limit.value, color=colours[limit.rate], linestyle=":")
    x, met = steps.along(np.all([limit.met(curve) for limit in limits], axis=0))
    ax.fill_between(
        x,
        0,
        ~met,
        step="post",
        transform=ax.get_xaxis_transform(),
        color=RAISE,
        alpha=0.1,
        linewidth=0,
        label=named(name, "misses " + "\nor ".join(map(str, limits))),
    )
