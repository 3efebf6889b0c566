"""What the Displays share in drawing: axes, labels and a thinned curve."""

from typing import Any

import numpy as np

from skimbal._threshold.curve import Curve, spread

RESOLUTION = 1000  # about the width of a plot in pixels
GUIDE = {"color": "0.25", "linestyle": "--", "linewidth": 1}


def axes_or_new(ax: Any, n_axes: int = 1, **figure_options: Any) -> Any:
    """Return `ax`, or when it is None, a row of axes in a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "skimbal.plot needs matplotlib. Run: pip install matplotlib"
        ) from error
    return plt.subplots(1, n_axes, layout="constrained", **figure_options)[1]


def unaliased(kwargs: dict[str, Any], *, scatter: bool = False) -> dict[str, Any]:
    """Spell out short names such as `ls`, which would clash with a default style."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.collections import Collection
    from matplotlib.lines import Line2D

    return normalize_kwargs(kwargs, Collection if scatter else Line2D)


def named(name: str | None, label: str) -> str:
    """Put a model's name, if it has one, before a legend's label."""
    return label if name is None else f"{name}: {label}"


def thin(curve: Curve) -> Curve:
    """Keep as many of a curve's points as can be seen, on linear and on log axes."""
    n_points = len(curve["threshold"])
    if n_points <= RESOLUTION:
        return curve
    kept = [spread(n_points, RESOLUTION)]
    for rising in [-curve["threshold"], curve["recall"], curve["alert_rate"]]:
        steps = rising.searchsorted(np.linspace(rising[0], rising[-1], RESOLUTION))
        kept += [steps - 1, steps]
    points = np.unique(np.concatenate(kept).clip(0, n_points - 1))
    return {name: values[points] for name, values in curve.items()}


def point_at(curve: Curve, threshold: float) -> dict[str, float]:
    """Return the counts and rates of the rule ``score >= threshold``."""
    position = np.count_nonzero(curve["threshold"][1:] >= threshold)
    return {name: values[position] for name, values in curve.items()}


def score_range(curve: Curve, threshold: float | None) -> tuple[float, float]:
    """Return the range of scores to show: all but the far outliers of each class."""
    scores = curve["threshold"][1:]
    bulk = np.concatenate(
        [curve[rate][1:].searchsorted([0.01, 0.99]) for rate in ["recall", "fpr"]]
    )
    shown = scores[bulk.clip(max=len(scores) - 1)]
    shown = shown if threshold is None else np.append(shown, threshold)
    margin = np.ptp(shown) / 2 or np.inf
    low, high = shown.min() - margin, shown.max() + margin
    return np.clip(low, scores[-1], scores[0]), np.clip(high, scores[-1], scores[0])
