"""What the Displays share in drawing: axes, labels and a thinned curve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skimbal._threshold.curve import Curve, spread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RESOLUTION = 1000  # about the width of a plot in pixels
GUIDE: dict[str, Any] = {"color": "0.25", "linestyle": "--", "linewidth": 1}
RAISE, LOWER = "#d6402b", "#2b7bd6"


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


def label_lines(ax: "Axes", labels: Sequence[str], notes: Sequence[str]) -> None:
    """Write literal text left and right of the heights 0, 1 and so on, from the top."""
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    edge = ax.get_yaxis_transform()
    for line, note in enumerate(notes):
        ax.annotate(
            note,
            (1, line),
            (6, 0),
            edge,
            "offset points",
            va="center",
            parse_math=False,
        )


def threshold_label(threshold: float, scores: np.ndarray) -> str:
    """Write a threshold in as few digits as leave it on the same side of each score."""
    scores = np.append(scores, 1.0)  # so that no probability is rounded up to one
    for digits in range(3, 18):
        text = f"{threshold:.{digits}g}"
        if np.array_equal(np.sign(scores - float(text)), np.sign(scores - threshold)):
            break
    return f"threshold {text}"


def thin(curve: Curve) -> Curve:
    """Keep as many of a curve's points as can be seen, on linear and on log axes."""
    return curve[visible_points(curve, curve.threshold)]


def visible_points(curve: Curve, places: np.ndarray) -> np.ndarray:
    """Pick those points, given where the curve's thresholds fall on an axis."""
    if len(curve) <= RESOLUTION:
        return np.arange(len(curve))
    kept = [spread(len(curve), RESOLUTION)]
    for rising in [-places, curve.recall, curve.alert_rate]:
        steps = rising.searchsorted(np.linspace(rising[0], rising[-1], RESOLUTION))
        kept += [steps - 1, steps]
    return np.unique(np.concatenate(kept).clip(0, len(curve) - 1))
