"""A classifier's scores, and the held-out rows that a rule is tuned on.

With two classes a row has one score, which is higher for the positive class. With more
it has one for each class. Probabilities are preferred, but a confident model rounds
many of them to exactly 0 or 1. Its *margins*, from `decision_function` or
`predict_log_proba`, still rank such saturated rows, and are then kept as well.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._persistence.codec import saved_as
from skimbal._threshold.costs import RowCosts
from skimbal._threshold.curve import Curve
from skimbal._utils.arrays import take
from skimbal._utils.base import LogOddsClassifier
from skimbal._utils.groups import UNGROUPED, Groups
from skimbal._utils.labels import Labels
from skimbal._utils.unwrap import unwrap
from skimbal._utils.validation import check_choice

_METHODS = ("predict_proba", "decision_function")
_MARGIN_METHODS = ("decision_function", "predict_log_proba")


@saved_as("HeldOut")
@dataclass(frozen=True)
class HeldOut:
    """Rows scored by a model that did not train on them, fold after fold."""

    labels: Labels
    scores: np.ndarray  # of the class `positive` or, if that is None, of each class
    positive: int | None
    fold_sizes: tuple[int, ...]
    rows: np.ndarray | None = None  # positions in X; None is all of X, in order
    groups: Groups = UNGROUPED
    costs: RowCosts | None = None  # only if they are example-dependent
    # Only if some probabilities are saturated: the margins, and `find_saturation`.
    margins: np.ndarray | None = None
    saturation: np.ndarray | None = None
    leaks: bool = False  # whether the user's split repeats them, or trains on them
    by_members: bool = False  # whether a fold is an ensemble member's validation rows
    # The factor of each class in the weights, if they were `reweighted`.
    class_weight: np.ndarray | None = None

    @classmethod
    def from_scores(
        cls, labels: Labels, scores: np.ndarray, positive: int | None
    ) -> Self:
        """Describe every row of X as one fold."""
        if len(scores) != len(labels):
            raise ValueError(
                f"Got {len(scores)} rows but {len(labels)} labels; expected one label "
                "a row."
            )
        # The weights may be the user's own array, which a model must not keep.
        labels = replace(labels, weights=deepcopy(labels.weights))
        return cls(labels, scores, positive, fold_sizes=(len(labels),))

    @cached_property
    def curve(self) -> Curve:
        """The counts at every threshold, if there are two classes."""
        is_positive = self.labels.codes == self.positive
        return Curve.from_scores(is_positive, self.scores, self.labels.weights)

    @cached_property
    def distinct_curve(self) -> Curve:
        """The curve on which duplicates with the same label count once."""
        if self.groups.ids is None:
            return self.curve
        is_positive = self.labels.codes == self.positive
        keys = 2 * self.groups.ids + is_positive
        weights = self.labels.row_weights / np.bincount(keys)[keys]
        return Curve.from_scores(is_positive, self.scores, weights)

    def reweighted(self, shares: np.ndarray) -> Self:
        """Weight each class so that it has another share of the same total."""
        labels = self.as_sampled().labels
        class_weight = shares * labels.totals.sum() / labels.totals
        weights = labels.row_weights * class_weight[labels.codes]
        labels = replace(labels, weights=weights)
        return replace(self, labels=labels, class_weight=class_weight)

    def as_sampled(self) -> Self:
        """Undo `reweighted`, which leaves the user's own weights, if there were any."""
        if self.class_weight is None:
            return self
        weights = self.labels.row_weights / self.class_weight[self.labels.codes]
        labels = replace(self.labels, weights=None if (weights == 1).all() else weights)
        return replace(self, labels=labels, class_weight=None)

    def on_margins(self) -> Self:
        """Return the same rows, with any margins in place of their scores."""
        if self.margins is None:
            return self
        return replace(self, scores=self.margins, margins=None, saturation=None)

    def needs_margins(self, threshold: float) -> bool:
        """Return whether a threshold on the margins splits rows that tie at 0 or 1."""
        flagged = self.on_margins().scores >= threshold
        ties = (flagged[self.saturation == end] for end in (-1, 1))
        return any(tie.any() and not tie.all() for tie in ties)

    def folds(self) -> Iterator[Self]:
        """Yield the rows of each fold."""
        for start, stop in pairwise(accumulate(self.fold_sizes, initial=0)):
            yield self[start:stop]

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        """Return some of the rows as one fold, without margins."""
        labels = self.labels[which]
        return replace(
            self,
            labels=labels,
            scores=self.scores[which],
            fold_sizes=(len(labels),),
            rows=take(self.rows, which),
            groups=self.groups[which],
            costs=None if self.costs is None else self.costs[which],
            margins=None,
            saturation=None,
        )

    def check_direction(self) -> None:
        """Refuse a user's scores if they clearly rank the positive class last."""
        labels = self.labels
        sizes = labels.sizes if labels.counts is None else labels.totals
        standard_error = np.sqrt((sizes.sum() + 1.0) / 12 / sizes[0] / sizes[1])
        if (auc := self.curve.roc_auc) < 0.5 - max(3.3 * standard_error, 0.05):
            other, own = labels.classes.tolist()[:: 1 if self.positive else -1]
            raise ValueError(
                f"y_score ranks the positive class, {own!r}, last (ROC AUC {auc:.2f}), "
                f"so it seems to score {other!r}. Pass the column of predict_proba for "
                f"{own!r} or the negated scores, or set pos_label={other!r}."
            )


@saved_as("Response")
@dataclass(frozen=True)
class Response:
    """Which of a classifier's methods gives the scores, and for which class."""

    method: str
    positive: int | None
    may_use_margins: bool  # in place of saturated probabilities

    @classmethod
    def from_option(
        cls, model: BaseEstimator, response_method: str, positive: int | None
    ) -> Self:
        """Resolve the tuner's `response_method`."""
        method = response_method_of(model, response_method)
        response = cls(method, positive, may_use_margins=response_method == "auto")
        response.check(model, fitted=False)
        return response

    def check(self, model: BaseEstimator, *, fitted: bool) -> None:
        """Require one score a class. Only once fitted does a search show its choice."""
        if self.positive is None and self.method == "decision_function":
            _check_one_score_a_class(unwrap(model, fitted=fitted)[-1].estimator)

    def scores(self, model: BaseEstimator, X: Any) -> np.ndarray:
        """Return the model's scores of X."""
        return model_scores(model, X, self.method, self.positive)

    def margins(self, model: BaseEstimator, X: Any) -> np.ndarray | None:
        """Return the model's margins of X, if it has any and all are finite."""
        if (method := margin_method_of(model)) is None:
            return None
        margins = _unchecked_scores(model, X, method, self.positive)
        return margins if np.isfinite(margins).all() else None

    def is_saturated(self, scores: np.ndarray) -> bool:
        """Return whether margins might tell rows apart that these scores do not."""
        return (
            self.may_use_margins
            and self.method == "predict_proba"
            and self.positive is not None
            and bool(find_saturation(scores).any())
        )

    def score_rows(self, model: BaseEstimator, X: Any, labels: Labels) -> HeldOut:
        """Score rows that the model did not train on, with margins if they saturate."""
        rows = HeldOut.from_scores(labels, self.scores(model, X), self.positive)
        return self.add_margins(rows, model, X)

    def score_log_odds(self, log_odds: np.ndarray, labels: Labels) -> HeldOut:
        """Do the same for a model whose decision function gave these log-odds."""
        return self.score_rows(_Identity(labels), log_odds, labels)

    def add_margins(
        self, rows: HeldOut, model: BaseEstimator, X: Any, *, always: bool = False
    ) -> HeldOut:
        """Add any margins to the scored rows of X, if they saturate or `always`."""
        is_wanted = always or self.is_saturated(rows.scores)
        if not is_wanted or (margins := self.margins(model, X)) is None:
            return rows
        return replace(rows, margins=margins, saturation=find_saturation(rows.scores))


def response_method_of(model: BaseEstimator, response_method: str = "auto") -> str:
    """Return the name of the method that scores rows, preferring probabilities."""
    check_choice("response_method", response_method, ("auto", *_METHODS))
    wanted = _METHODS if response_method == "auto" else (response_method,)
    for name in wanted:
        if hasattr(model, name):
            return name
    raise ValueError(
        f"{type(model).__name__} has no {' or '.join(wanted)}. Pass a classifier that "
        "has, or change response_method. A StackingClassifier has neither until its "
        "final_estimator is set."
    )


def margin_method_of(model: BaseEstimator) -> str | None:
    """Return the name of the method that gives margins, if there is one."""
    return next((name for name in _MARGIN_METHODS if hasattr(model, name)), None)


def model_scores(
    model: BaseEstimator, X: Any, method: str, positive: int | None
) -> np.ndarray:
    """Return a fitted model's scores for the class whose code is `positive`.

    With more than two classes, where `positive` is None, return one column a class:
    log-probabilities, or the decision function as it is.
    """
    scores = _unchecked_scores(model, X, method, positive)
    return finite_scores(scores, f"The estimator's {method}")


def by_sorted_class(model: BaseEstimator, outputs: ArrayLike) -> np.ndarray:
    """Put a model's outputs in the order of the sorted labels, as its own may not be.

    A single score a row is then higher for the second of those.
    """
    outputs, classes = np.asarray(outputs), np.asarray(getattr(model, "classes_", ()))
    if classes.tolist() == sorted(classes.tolist()):
        return outputs
    return -outputs if outputs.ndim == 1 else outputs[:, classes.argsort()]


def find_saturation(probabilities: np.ndarray) -> np.ndarray:
    """Return -1 for a probability of 0, 1 for one within rounding of 1, else 0."""
    is_one = probabilities > 1 - 16 * np.finfo(probabilities.dtype).eps
    return is_one.astype(np.int8) - (probabilities == 0)


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Take logarithms, with a floor that keeps those of zero finite."""
    return np.log(np.maximum(probabilities, np.finfo(np.float64).eps))


def finite_scores(scores: np.ndarray, source: str) -> np.ndarray:
    """Return the scores as floats, refusing NaN and infinity."""
    scores = scores if scores.dtype.kind == "f" else scores.astype(np.float64)
    if not np.isfinite(scores).all():
        rows = np.unique(np.nonzero(~np.isfinite(scores))[0])
        raise ValueError(
            f"{source} is NaN or infinite in {len(rows)} of {len(scores)} rows, such "
            f"as row {rows[0]}. Scores must be finite: check the model and its input."
        )
    return scores


@np.errstate(divide="ignore", invalid="ignore")
def _unchecked_scores(
    model: BaseEstimator, X: Any, method: str, positive: int | None
) -> np.ndarray:
    outputs = by_sorted_class(model, getattr(model, method)(X))
    if positive is None:
        return log_probabilities(outputs) if method == "predict_proba" else outputs
    if outputs.ndim == 1:
        return outputs if positive == 1 else -outputs
    if method == "predict_log_proba":
        return outputs[:, positive] - outputs[:, 1 - positive]
    return outputs[:, positive].copy()


def _check_one_score_a_class(classifier: BaseEstimator) -> None:
    """Refuse one-vs-one scores, whose shape does not give them away."""
    if getattr(classifier, "decision_function_shape", None) == "ovo":
        raise ValueError(
            "decision_function_shape='ovo' scores pairs of classes, but offsets need "
            "one score a class. Use decision_function_shape='ovr'."
        )


class _Identity(LogOddsClassifier[Labels]):
    """A classifier whose input is already log-odds, which gives any `Response`."""

    def __init__(self, labels: Labels) -> None:
        self._result = labels

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X
