"""The columns that matter most over many rows, or the reasons for one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._utils.arrays import Label
from skimbal._utils.explanation import Explanation
from skimbal._utils.validation import check_number
from skimbal.plot._drawing import new_axes
from skimbal.plot._reasons import Reasons
from skimbal.plot._swarm import draw_swarm
from skimbal.plot._unwrapped import Unwrapped
from skimbal.plot._waterfall import draw_waterfall

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ExplanationDisplay:
    """The columns that matter most over many rows, or the reasons for one.

    One row is drawn as bars that lead from the base to its score. Many are drawn as a
    band of dots for each column, coloured by the cell's rank if it is a number or a
    date. Beside a band stand its mean absolute contribution and, for a category or
    text, the value that adds most on average. All the rows rank the columns, and up
    to 1,000 are drawn.
    Create it with :meth:`from_estimator`, or from the result of a model's `explain`.

    Parameters
    ----------
    explanation : dict
        What `explain` returned.
    classes : array-like of shape (n_classes,), default=None
        The model's `classes_`; by default their positions.
    pos_label : int, float, bool or str, default=None
        The class to give reasons for; by default the last.
    threshold : float, default=None
        A threshold to mark for one row, in log-odds of `pos_label`.
    is_categorical : list of bool of shape (n_features,), default=None
        The columns whose cells have no order, even if they are numbers.

    Attributes
    ----------
    bars_ : matplotlib BarContainer or None
        One row's bars, from the top. None for many rows.
    scatter_ : matplotlib PathCollection or None
        Many rows' dots. None for one row.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skimbal import FisherDiscriminant
    >>> from skimbal.plot import ExplanationDisplay
    >>> X = [[0, 0], [2, 1], [1, 2], [3, 3], [1, 5], [2, 7]]
    >>> model = FisherDiscriminant().fit(X, [0, 0, 0, 0, 1, 1])
    >>> display = ExplanationDisplay.from_estimator(model, [[2, 7]])
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['base', 'x1 = 7', 'x0 = 2', 'total']
    """

    def __init__(
        self,
        explanation: Explanation,
        *,
        classes: ArrayLike | None = None,
        pos_label: Label | None = None,
        threshold: float | None = None,
        is_categorical: Sequence[bool] | None = None,
    ) -> None:
        self.explanation = explanation
        self.classes = classes
        self.pos_label = pos_label
        self.threshold = threshold
        self.is_categorical = is_categorical

    def plot(
        self, ax: "Axes | None" = None, *, max_columns: int = 10, **kwargs: object
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        max_columns : int, default=10
            The most columns to name. For one row, the others are summed in one bar.
        **kwargs : dict
            Passed to matplotlib's `barh` for one row, and to `scatter` for many,
            whose colours `cmap` sets.

        Returns
        -------
        ExplanationDisplay
            The display, already drawn.
        """
        check_number("max_columns", max_columns, "[1, inf)", integer=True)
        reasons = Reasons.of(self.explanation, self.classes, self.pos_label)
        columns = reasons.largest(max_columns)
        if ax is None:
            longest = max((len(reasons.names[j]) for j in columns), default=0)
            ax = new_axes(1, (7.5 + 0.1 * longest, 1.8 + 0.32 * len(columns)))[0]
        self.ax_, self.figure_ = ax, ax.figure
        self.bars_, self.scatter_ = None, None
        if len(reasons) == 1:
            self.bars_ = draw_waterfall(ax, reasons, columns, self.threshold, kwargs)
        else:
            self.scatter_ = draw_swarm(
                ax, reasons, columns, self.is_categorical, kwargs
            )
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: ArrayLike,
        *,
        pos_label: Label | None = None,
        max_columns: int = 10,
        ax: "Axes | None" = None,
        **kwargs: object,
    ) -> Self:
        """Explain rows, and draw the result.

        Parameters
        ----------
        estimator : estimator
            A fitted network or `FisherDiscriminant`, bare or inside a
            `ThresholdTuner`, a search or a pipeline. A pipeline is explained in the
            columns that reach its last step.
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows in the form that `fit` took. One row may also be a dict, a pandas
            Series or an array of shape (n_features,).
        pos_label : int, float, bool or str, default=None
            The class to give reasons for. Of two, it is the one that the tuner flags,
            or that a tuner would choose from the training labels. Of more, it is by
            default the predicted class for one row, and the rarest for many.
        max_columns : int, default=10
            The most columns to name. For one row, the others are summed in one bar.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        **kwargs : dict
            Passed to :meth:`plot`.

        Returns
        -------
        ExplanationDisplay
            The display, already drawn.
        """
        parts = Unwrapped.inside(estimator)
        X, classes = parts.as_rows(X), parts.model.classes_
        explanation = parts.explain(X)
        is_one_row = len(explanation["base_values"]) == 1
        if pos_label is None and len(classes) > 2 and is_one_row:
            pos_label = estimator.predict(X).item()
        display = cls(
            explanation,
            classes=classes,
            pos_label=parts.positive(pos_label),
            threshold=parts.threshold,
            is_categorical=parts.is_categorical,
        )
        return display.plot(ax, max_columns=max_columns, **kwargs)
