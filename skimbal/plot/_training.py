"""A network's learning curves."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skimbal._utils.validation import check_choice
from skimbal.plot._drawing import named, new_axes, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


class TrainingDisplay:
    """A network's loss and metrics by epoch, one panel each.

    Create it with :meth:`from_estimator`, or from the history of a Keras fit.

    Parameters
    ----------
    history : dict of array-like of shape (n_epochs,)
        Each metric by epoch. Those of the validation rows have the prefix "val\\_".
    best_epoch : int, default=None
        The epoch to mark, counted from 1.

    Attributes
    ----------
    lines_ : dict of matplotlib Line2D
        The lines, by their keys in `history`.
    ax_ : ndarray of matplotlib Axes of shape (n_metrics,)
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skimbal.plot import TrainingDisplay
    >>> history = {"loss": [0.6, 0.4, 0.3], "val_loss": [0.6, 0.5, 0.55]}
    >>> list(TrainingDisplay(history, best_epoch=2).plot().lines_)
    ['loss', 'val_loss']
    """

    def __init__(
        self,
        history: Mapping[str, Sequence[float] | np.ndarray],
        *,
        best_epoch: int | None = None,
    ) -> None:
        self.history = history
        self.best_epoch = best_epoch

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | np.ndarray | None" = None,
        *,
        metrics: str | Sequence[str] | None = None,
        name: str | None = None,
        **kwargs: object,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of them, default=None
            Where to draw, one for each metric; by default in a new figure.
        metrics : str or list of str, default=None
            Among "loss", "precision", "recall" and "average_precision"; by default all.
        name : str, default=None
            The model's name in the legend.
        **kwargs : dict
            Passed to matplotlib's `plot`, for every line.

        Returns
        -------
        TrainingDisplay
            The display, already drawn.
        """
        known = [key for key in self.history if not key.startswith("val_")]
        metrics = [metrics] if isinstance(metrics, str) else metrics or known
        for metric in metrics:
            check_choice("Each of metrics", metric, known)
        size = (3.2 * len(metrics), 3.2)
        axes = new_axes(len(metrics), size) if ax is None else np.array(ax).ravel()
        if len(axes) != len(metrics):
            raise ValueError(
                f"ax holds {len(axes)} axes; expected one for each of {metrics}. Pass "
                "that many, or choose metrics."
            )
        self.ax_, self.figure_ = axes, axes[0].figure
        self.lines_: dict[str, Line2D] = {}
        for panel, metric in zip(axes, metrics, strict=True):
            self._draw(panel, metric, name, kwargs)
        axes[0].legend(loc="best", fontsize="small")
        return self

    def _draw(
        self, ax: "Axes", metric: str, name: str | None, kwargs: Mapping[str, object]
    ) -> None:
        epochs = np.arange(1, len(self.history[metric]) + 1)
        marker, color = "." if len(epochs) == 1 else None, None
        for key, rows, dashes in [
            (metric, "training", "-"),
            (f"val_{metric}", "validation", "--"),
        ]:
            if key in self.history:
                label = named(name, rows)
                style = styled(
                    kwargs, marker=marker, color=color, label=label, linestyle=dashes
                )
                (line,) = ax.plot(epochs, self.history[key], **style)
                self.lines_[key], color = line, line.get_color()
        if self.best_epoch is not None:
            label = named(name, f"epoch {self.best_epoch}, kept")
            ax.axvline(self.best_epoch, color=color, ls=":", label=label)
        ax.set(xlabel="Epoch", title=metric.replace("_", " ").capitalize())
        ax.locator_params(axis="x", integer=True)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        ax: "Axes | Sequence[Axes] | np.ndarray | None" = None,
        **kwargs: Any,
    ) -> Self:
        """Draw a fitted network's history.

        Parameters
        ----------
        estimator : FocalMLPClassifier or WeightedMLPClassifier
            A fitted network.
        ax : matplotlib Axes or array-like of them, default=None
            Where to draw, one for each metric; by default in a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        TrainingDisplay
            The display, already drawn.
        """
        check_is_fitted(estimator)
        if not hasattr(estimator, "history_"):
            raise TypeError(
                f"{type(estimator).__name__} has no history_. Pass the network itself, "
                "such as tuner.estimator_ or pipeline[-1]."
            )
        display = cls(estimator.history_, best_epoch=estimator.best_epoch_)
        return display.plot(ax, **kwargs)
