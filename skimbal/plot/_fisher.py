"""The classes, direction and boundary of a Fisher discriminant."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from skimbal._fisher.products import WITHOUT_COPY, project
from skimbal._fisher.solution import centroid_intercepts
from skimbal._utils.labels import Labels
from skimbal._utils.validation import check_number
from skimbal.discriminant import FisherDiscriminant
from skimbal.plot._drawing import GUIDE_LINE, axes_or_new, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FisherDisplay:
    """The classes, direction and boundary of a :class:`~skimbal.FisherDiscriminant`.

    Two features are drawn as they are. Otherwise the rows are drawn on Fisher's first
    two directions, or in a band for each class where there is one direction. The
    boundary is the model's own if those are all its directions, and else that of the
    model reduced to them. Create it with :meth:`from_estimator`.

    Parameters
    ----------
    points : dict of ndarray of shape (n_points, 2)
        The points of each class, by its name in the legend.
    coef : ndarray of shape (n_classes, 2)
        The slopes of each class's score on the plane. The highest score wins.
    intercept : ndarray of shape (n_classes,)
        Each class's score at the origin.
    axis_labels : list of str of length 2
        The names of the axes. An axis with an empty name has no ticks.
    direction : ndarray of shape (2,), default=None
        A direction to draw as an arrow, on axes of equal scale.

    Attributes
    ----------
    scatters_ : list of matplotlib PathCollection
        The points of each class.
    boundaries_ : list of matplotlib ContourSet
        The boundary of each class that wins a part of the plot.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skimbal import FisherDiscriminant
    >>> from skimbal.plot import FisherDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> display = FisherDisplay.from_estimator(FisherDiscriminant().fit(X, y), X, y)
    >>> list(display.points)
    ['0 (n = 59)', '1 (n = 71)', '2 (n = 48)']
    """

    def __init__(
        self,
        points: dict[str, np.ndarray],
        *,
        coef: np.ndarray,
        intercept: np.ndarray,
        axis_labels: Sequence[str],
        direction: np.ndarray | None = None,
    ) -> None:
        self.points = points
        self.coef = coef
        self.intercept = intercept
        self.axis_labels = axis_labels
        self.direction = direction

    def plot(self, ax: "Axes | None" = None, **kwargs: object) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to matplotlib's `scatter`, for every class.

        Returns
        -------
        FisherDisplay
            The display, already drawn.
        """
        ax = axes_or_new(ax)
        self.ax_, self.figure_, self.scatters_ = ax, ax.figure, []
        # Markers such as "x" are all edge.
        edge = 1 if "marker" in kwargs else 0
        dots = styled(kwargs, scatter=True, s=12, alpha=0.6, linewidth=edge)
        for label, points in self.points.items():
            rarer_on_top = 1 + 1 / (1 + len(points))
            style = styled(dots, scatter=True, label=label, zorder=rarer_on_top)
            self.scatters_.append(ax.scatter(*points.T, **style))
        self._draw_boundaries()
        if self.direction is not None:
            self._draw_direction(self.direction)
        ax.set(xlabel=self.axis_labels[0], ylabel=self.axis_labels[1])
        if not self.axis_labels[1]:
            ax.set_yticks([])
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return self

    def _draw_boundaries(self) -> None:
        limits = self.ax_.get_xlim(), self.ax_.get_ylim()
        grid = np.meshgrid(*(np.linspace(low, high, 200) for low, high in limits))
        scores = np.dstack(grid) @ self.coef.T + self.intercept
        self.boundaries_ = []
        # The last winner's boundary is made of the others'.
        for code in np.unique(scores.argmax(axis=2))[:-1]:
            lead = scores[..., code] - np.delete(scores, code, axis=2).max(axis=2)
            self.boundaries_.append(
                self.ax_.contour(
                    *grid, lead, [0], colors=GUIDE_LINE["color"], linewidths=1
                )
            )
        self.ax_.plot([], [], label="boundary", **styled({"ls": "-"}, **GUIDE_LINE))

    def _draw_direction(self, direction: np.ndarray) -> None:
        limits = np.array([self.ax_.get_xlim(), self.ax_.get_ylim()])
        spans = np.ptp(limits, axis=1)
        # Equal scales show the right angle with the boundary, but would flatten a
        # plot of features in unlike units.
        if spans.max() < 3 * spans.min():
            self.ax_.set_aspect("equal")
        start = limits.mean(axis=1)
        end = start + 0.3 * direction / np.linalg.norm(direction / spans)
        arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 2}
        self.ax_.annotate("", end, start, arrowprops=arrow)
        self.ax_.plot([], [], color="black", linewidth=2, label="direction")

    @classmethod
    def from_estimator(
        cls,
        estimator: FisherDiscriminant,
        X: Any,
        y: ArrayLike,
        *,
        max_points: int = 2000,
        ax: "Axes | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted discriminant.

        Parameters
        ----------
        estimator : FisherDiscriminant
            A fitted discriminant.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to draw.
        y : array-like of shape (n_samples,)
            The labels of `X`.
        max_points : int, default=2000
            A class with more rows is drawn as a fixed random sample of this size.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        FisherDisplay
            The display, already drawn.
        """
        if not isinstance(estimator, FisherDiscriminant):
            raise TypeError(
                f"Expected a FisherDiscriminant; got {type(estimator).__name__}. Pass "
                "tuner.estimator_, or pipeline[-1] with pipeline[:-1].transform(X)."
            )
        check_is_fitted(estimator)
        check_number("max_points", max_points, "[1, inf)", integer=True)
        X = validate_data(estimator, X, reset=False, **WITHOUT_COPY)
        labels = Labels.read(y, classes=estimator.classes_)
        check_consistent_length(X, labels.codes)

        plane = (
            _feature_plane(estimator) if X.shape[1] == 2 else _fisher_plane(estimator)
        )
        rng, points = np.random.default_rng(0), {}
        for code, label in enumerate(labels.classes):
            rows = labels.class_rows[code]
            drawn = rng.choice(rows, min(len(rows), max_points), replace=False)
            placed = project(X[drawn], plane.basis) - plane.origin @ plane.basis
            if placed.shape[1] == 1:
                placed = np.c_[placed, code + rng.uniform(-0.4, 0.4, len(placed))]
            size = "n =" if len(drawn) == len(rows) else f"{len(drawn):,} of"
            points[f"{label} ({size} {len(rows):,})"] = placed
        display = cls(
            points,
            coef=plane.coef,
            intercept=plane.intercept,
            axis_labels=plane.axis_labels,
            direction=plane.direction,
        )
        return display.plot(ax, **kwargs)


@dataclass(frozen=True)
class _Plane:
    """Where rows are drawn, and the display's options for that view."""

    basis: np.ndarray
    origin: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    axis_labels: list[str]
    direction: np.ndarray | None = None


def _feature_plane(model: FisherDiscriminant) -> _Plane:
    """View two features as they are."""
    coef, intercept, direction = model.coef_, model.intercept_, model.directions_[0]
    if len(coef) == 1:
        coef, intercept = np.r_[-coef, coef], np.r_[-intercept, intercept]
    names = list(getattr(model, "feature_names_in_", ["Feature 0", "Feature 1"]))
    arrow = direction if direction.any() else None
    return _Plane(np.eye(2), np.zeros(2), coef, intercept, names, arrow)


def _fisher_plane(model: FisherDiscriminant) -> _Plane:
    """View the first two directions."""
    basis = model.scalings_[:, :2]
    centroids = np.zeros((len(model.classes_), 2))
    centroids[:, : basis.shape[1]] = (model.means_ - model.xbar_) @ basis
    intercept = centroid_intercepts(centroids, model.priors_)
    names = ["Fisher direction 1", "Fisher direction 2" if basis.shape[1] > 1 else ""]
    return _Plane(basis, model.xbar_, centroids, intercept, names)
