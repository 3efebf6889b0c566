"""What a rule is tuned for: the user's options, as they were at the fit."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from skimbal._persistence.codec import saved_as
from skimbal._threshold.held_out import RowCosts
from skimbal._threshold.money.amounts import CostColumns
from skimbal._threshold.search.limits import LIMIT_NAMES, Limit, Limits
from skimbal._threshold.search.objectives import (
    NO_INPUT,
    Objective,
    ScorerInput,
)
from skimbal._threshold.search.scoring import (
    Costs,
    Scoring,
    cost_columns,
    objective_of,
)
from skimbal._utils.arrays import Label
from skimbal._utils.validation import check_number

OPTION_NAMES = ("threshold", "scoring", "costs", *LIMIT_NAMES, "confidence")


@saved_as("Goal")
@dataclass(frozen=True)
class Goal:
    """Maximise an objective among the rules that meet some limits, or fix the rule.

    `ThresholdTuner` documents the options.
    """

    classes: np.ndarray
    positive: int | None  # the code of the class to flag; None among more than two
    threshold: float | str = "auto"
    scoring: Scoring = "auto"
    costs: Costs | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    max_fpr: float | None = None
    max_alert_rate: float | None = None
    confidence: float | None = None

    @classmethod
    def of(
        cls, options: Mapping[str, Any], classes: np.ndarray, positive: int | None
    ) -> Self:
        """Take a goal from among an estimator's options, and check it."""
        own = {name: options[name] for name in OPTION_NAMES if name in options}
        own["costs"] = deepcopy(own["costs"])  # the user may go on to change theirs
        goal = cls(classes, positive, **own)
        goal.limits.check(len(classes))
        goal.objective()
        return goal

    def options(self) -> dict[str, object]:
        """Return the estimator's options that stand for this goal."""
        return deepcopy({"costs": self.costs}) | {
            name: getattr(self, name) for name in OPTION_NAMES if name != "costs"
        }

    @property
    def pos_label(self) -> Label | None:
        """The positive class's label, if there is one."""
        return None if self.positive is None else self.classes.tolist()[self.positive]

    @property
    def flagged(self) -> int:
        """The code of the positive class, for a goal that is known to have one."""
        return cast(int, self.positive)

    @property
    def cost_columns(self) -> tuple[str, ...]:
        """The names of the columns of X that hold costs, if those differ by row."""
        return cost_columns(self.costs)

    def row_costs(self, columns: CostColumns) -> RowCosts | None:
        """Return the costs of the rows that `columns` holds, if they differ by row."""
        return columns.row_costs(cast(dict, self.costs)) if self.cost_columns else None

    @property
    def fixed_threshold(self) -> float | None:
        """The threshold, unless it is to be tuned."""
        return None if isinstance(self.threshold, str) else float(self.threshold)

    @property
    def limits(self) -> Limits:
        values = {name: getattr(self, name) for name in LIMIT_NAMES}
        each = (
            Limit(name, value) for name, value in values.items() if value is not None
        )
        return Limits(tuple(each), self.confidence)

    def objective(self, scorer_input: ScorerInput = NO_INPUT) -> Objective:
        """Return what to maximise. Only a custom scorer reads `scorer_input`."""
        if self.costs is not None and self.scoring != "auto":
            raise ValueError(
                f"costs takes the place of scoring, but scoring={self.scoring!r}. Set "
                "only one."
            )
        scoring, n_classes = self.resolved_scoring, len(self.classes)
        return objective_of(scoring, self.costs, n_classes, self.positive, scorer_input)

    def check_threshold(self, method: str) -> None:
        """Require any fixed threshold to suit this goal, and the scores of `method`."""
        interval = "[0, 1]" if method == "predict_proba" else "(-inf, inf)"
        check_number("threshold", self.threshold, interval, also=["auto"])
        if self.fixed_threshold is None:
            return
        if self.positive is None:
            raise ValueError(
                f"threshold={self.threshold} needs two classes, but y has "
                f"{len(self.classes)}. Use threshold='auto', which tunes one offset a "
                "class."
            )
        if self.cost_columns:
            raise ValueError(
                f"threshold={self.threshold} is fixed, but with costs by row each row "
                "is flagged by its own expected saving. Use threshold='auto', or "
                "numbers for costs."
            )
        if self.limits:
            raise ValueError(
                f"threshold={self.threshold} is fixed, so it cannot be tuned to meet "
                f"{self.limits}. Use threshold='auto', or drop the limit."
            )

    @property
    def resolved_scoring(self) -> Scoring:
        """The `scoring`, where "auto" is the metric that opposes the limits."""
        if self.scoring != "auto":
            return self.scoring
        if self.limits:
            return "recall" if self.min_recall is None else "precision"
        return "f1_macro" if self.positive is None else "f1"
