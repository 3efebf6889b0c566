"""Which of a classifier's methods gives the scores that a rule is tuned on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skimbal._persistence.codec import saved_as
from skimbal._threshold.held_out import HeldOut
from skimbal._threshold.scores import (
    Margins,
    check_one_score_a_class,
    margin_method_of,
    model_margins,
    model_scores,
    response_method_of,
    saturation,
)
from skimbal._utils.groups import Groups, find_groups
from skimbal._utils.labels import Labels


@saved_as("Response")
@dataclass(frozen=True)
class Response:
    """A method, and the class whose scores are taken from it."""

    method: str
    positive: int | None
    # Whether margins may stand in where the method's probabilities saturate.
    may_use_margins: bool

    @classmethod
    def of(cls, model: BaseEstimator, option: str, positive: int | None) -> Self:
        """Resolve the option `response_method`."""
        method = response_method_of(model, option)
        if positive is None and method == "decision_function":
            check_one_score_a_class(model)
        return cls(method, positive, may_use_margins=option == "auto")

    def scores(self, model: BaseEstimator, X: Any) -> np.ndarray:
        return model_scores(model, X, self.method, self.positive)

    def is_saturated(self, scores: np.ndarray) -> bool:
        """Return whether margins might tell rows apart that these scores do not."""
        of_probabilities = self.method == "predict_proba" and self.positive is not None
        return (
            self.may_use_margins and of_probabilities and bool(saturation(scores).any())
        )

    def margins(self, model: BaseEstimator, X: Any) -> np.ndarray | None:
        """Return the model's margins, if it has any that are finite."""
        method = margin_method_of(model)
        return (
            None if method is None else model_margins(model, X, method, self.positive)
        )

    def on_new_rows(
        self, model: BaseEstimator, X: Any, labels: Labels, groups: ArrayLike | None
    ) -> HeldOut:
        """Score all of X with a model that was fitted on other rows, and bundle it."""
        alone = self.held_out(model, X, labels, Groups(None))
        # Copies score alike, so scores that all differ spare the search for them.
        if (
            groups is None
            and self.positive is not None
            and len(alone.curve) > len(labels)
        ):
            return alone
        return replace(alone, row_groups=find_groups(X, labels, groups))

    def held_out(
        self, model: BaseEstimator, X: Any, labels: Labels, row_groups: Groups
    ) -> HeldOut:
        """Score rows that are new to one model."""
        scores = self.scores(model, X)
        held_out = replace(
            HeldOut.whole(labels, scores, self.positive), row_groups=row_groups
        )
        if self.is_saturated(scores):
            return self.with_margins(held_out, model, X)
        return held_out

    def with_margins(self, rows: HeldOut, model: BaseEstimator, X: object) -> HeldOut:
        """Add the model's margins to the scored rows of X, if it has finite ones."""
        if (margins := self.margins(model, X)) is None:
            return rows
        return replace(rows, margins=Margins(margins, saturation(rows.scores)))
