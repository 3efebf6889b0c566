"""Positives found against rows flagged."""

from typing import TYPE_CHECKING, Self

import numpy as np

from skimbal._threshold.curve import Curve
from skimbal.plot._curve_display import CurveDisplay
from skimbal.plot._drawing import GUIDE, axes_or_new, styled, thin

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class GainsDisplay(CurveDisplay):
    """The share of positives found against the share of rows flagged.

    The rows are on a log axis, since a rare class is found among the first few. Rows
    with equal scores count as taken in random order.
    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    curve : dict of ndarray of shape (n_thresholds,)
        The rates at falling thresholds, as in a tuner's `curve_`.
    threshold : float, default=None
        A threshold to mark.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The model's line.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skimbal.plot import GainsDisplay
    >>> display = GainsDisplay.from_predictions([0, 0, 0, 1], [0.1, 0.2, 0.9, 0.6])
    >>> display.curve["alert_rate"][:3], display.curve["recall"][:3]
    (array([0.  , 0.25, 0.5 ]), array([0., 0., 1.]))
    """

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        name: str | None = None,
        plot_bounds: bool = True,
        **kwargs: object,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        name : str, default=None
            The model's name in the legend.
        plot_bounds : bool, default=True
            Whether to draw a perfect ranking and a random one too.
        **kwargs : dict
            Passed to matplotlib's `plot`, for the model's line.

        Returns
        -------
        GainsDisplay
            The display, already drawn.
        """
        ax = axes_or_new(ax)
        self.ax_, self.figure_ = ax, ax.figure
        full = Curve.from_dict(self.curve)
        curve = thin(full)
        prevalence = curve.precision[-1]
        # Further left, even a perfect ranking has found next to nothing.
        shares = np.geomspace(prevalence / 30, 1, 200)
        # Gains across tied scores are linear in the rows, so they bend on a log axis.
        flagged = np.union1d(curve.alert_rate[1:], shares)
        found = np.interp(flagged, curve.alert_rate, curve.recall)
        (self.line_,) = ax.plot(flagged, found, **styled(kwargs, label=name or "model"))
        if self.threshold is not None:
            point = full.point_of(self.threshold)
            self._mark(full.alert_rate[point], full.recall[point])
        if plot_bounds:
            self._draw_bounds(prevalence, shares)
        ax.set(xlabel="Rows flagged", ylabel="Positives found", xscale="log")
        ax.set_xlim(shares[0] / 1.2, 1.2)
        for axis in [ax.xaxis, ax.yaxis]:
            axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.legend(loc="best", fontsize="small")
        return self

    def _mark(self, flagged: float, found: float) -> None:
        label = f"flags {100 * flagged:.3g}%, finds {found:.0%}"
        self.ax_.plot(flagged, found, "o", color=self.line_.get_color(), label=label)

    def _draw_bounds(self, prevalence: float, shares: np.ndarray) -> None:
        flagged = np.union1d(shares, prevalence)
        perfect = np.minimum(flagged / prevalence, 1)
        self.ax_.plot(flagged, perfect, label="perfect", **GUIDE)
        self.ax_.plot(flagged, flagged, label="random", **styled({"ls": ":"}, **GUIDE))
