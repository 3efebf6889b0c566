"""What tuning maximises: a metric of counts, example-dependent costs, or a scorer.

Each objective has two methods. `score` evaluates one rule from its predictions, and
`score_rules` evaluates a whole sequence of rules, such as every threshold of a curve.
The first two kinds do that exactly, in one pass. A scorer must be called once for each
rule, so it sees only some of them.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Any, ClassVar, TypeAlias, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from skimbal._threshold.costs import Costs, RowCosts, cost_columns, cost_matrix
from skimbal._threshold.curve import spread
from skimbal._threshold.scores import HeldOut
from skimbal._utils.arrays import Metadata, take, take_metadata
from skimbal._utils.metrics import (
    ALL_CLASS_METRICS,
    POSITIVE_CLASS_METRICS,
    Confusion,
    Counts,
    Metric,
)

Scoring: TypeAlias = str | Callable[..., float]
# Gives the class codes that the i-th of a sequence of rules predicts.
Predict: TypeAlias = Callable[[int], np.ndarray]

_CALLS_PER_PASS = 50


@dataclass(frozen=True)
class ScorerInput:
    """What a custom scorer may read beside the labels, for all the rows of X."""

    X: Any = None
    metadata: Metadata = field(default_factory=dict)
    n_rows: int = 0


@dataclass(frozen=True)
class CountObjective:
    """A named metric or a cost matrix, which depend only on the confusion counts."""

    metric: Metric
    is_exact_along_curve: ClassVar = True

    def score(self, held_out: HeldOut, predicted: np.ndarray) -> float:
        """Evaluate one rule, given the class codes that it predicts."""
        labels, n = held_out.labels, len(held_out.labels.classes)
        counts = np.bincount(labels.codes * n + predicted, labels.weights, n * n)
        return float(self.metric(Confusion(counts.reshape(n, n, 1)))[0])

    def score_rules(
        self, held_out: HeldOut, counts: Counts, predict: Predict
    ) -> np.ndarray:
        """Evaluate a sequence of rules, given their counts."""
        return self.metric(counts)


@dataclass(frozen=True)
class RowCostObjective:
    """The negated mean cost, where costs are example-dependent."""

    is_exact_along_curve: ClassVar = True

    def score(self, held_out: HeldOut, predicted: np.ndarray) -> float:
        """Evaluate one rule, given the class codes that it predicts."""
        return 0.0 - float(self._costs(held_out, predicted == held_out.positive).sum())

    def score_rules(
        self, held_out: HeldOut, counts: Counts, predict: Predict
    ) -> np.ndarray:
        """Evaluate the thresholds of the held-out curve."""
        n_bins = len(held_out.curve) + 1
        # Each row is flagged from this point on.
        first = 1 + np.searchsorted(-held_out.curve.threshold[1:], -held_out.scores)
        flagged = np.bincount(first, self._costs(held_out, True), n_bins)
        passed = np.bincount(first, self._costs(held_out, False), n_bins)
        return 0.0 - flagged.cumsum()[:-1] - passed[::-1].cumsum()[::-1][1:]

    def _costs(self, held_out: HeldOut, is_flagged: np.ndarray | bool) -> np.ndarray:
        """Return what each row adds to the mean cost."""
        labels, costs = held_out.labels, cast(RowCosts, held_out.costs)
        incurred = costs.incurred(labels.codes == held_out.positive, is_flagged)
        return incurred * labels.row_weights / labels.totals.sum()


@dataclass(frozen=True)
class ScorerObjective:
    """A scikit-learn scorer, which may read X and metadata as well as the labels."""

    scorer: Callable[..., float]
    scorer_input: ScorerInput
    takes_weights: bool
    is_exact_along_curve: ClassVar = False

    def score(self, held_out: HeldOut, predicted: np.ndarray) -> float:
        """Evaluate one rule, given the class codes that it predicts."""
        return self._bind(held_out)(predicted)

    def score_rules(
        self, held_out: HeldOut, counts: Counts, predict: Predict
    ) -> np.ndarray:
        """Evaluate a coarse grid of rules, refine it near the best, and interpolate."""
        evaluate, n_rules = self._bind(held_out), len(counts)
        coarse = spread(n_rules, _CALLS_PER_PASS)
        known = {rule: evaluate(predict(rule)) for rule in coarse}
        best = max(known, key=known.__getitem__)
        start = coarse[coarse < best].max(initial=0)
        stop = coarse[coarse > best].min(initial=n_rules - 1)
        fine = np.linspace(start, stop, _CALLS_PER_PASS).round().astype(int)
        known |= {rule: evaluate(predict(rule)) for rule in np.setdiff1d(fine, coarse)}

        rules, values = np.array(sorted(known.items())).T
        if not np.isfinite(values.max()):
            raise ValueError(
                f"The best value of scoring={self.scorer!r} is {values.max()}. Make it "
                "return a finite number."
            )
        values = np.maximum(values, values[np.isfinite(values)].min())
        return np.interp(np.arange(n_rules), rules, values)

    def _bind(self, held_out: HeldOut) -> Callable[[np.ndarray], float]:
        """Return the scorer as a function of the predictions for these rows."""
        labels, rows, given = held_out.labels, held_out.rows, self.scorer_input
        X, y = take(given.X, rows), labels.y
        metadata = take_metadata(given.metadata, rows, given.n_rows)
        if labels.weights is not None and self.takes_weights:
            metadata.setdefault("sample_weight", labels.weights)

        def evaluate(predicted: np.ndarray) -> float:
            model = _FixedPredictions(labels.classes, predicted)
            with warnings.catch_warnings():
                # Rules that never predict some class are among the candidates.
                warnings.simplefilter("ignore", UndefinedMetricWarning)
                try:
                    value = self.scorer(model, X, y, **metadata)
                except TypeError as error:
                    if "sample_weight" not in str(error):
                        raise
                    raise TypeError(
                        f"scoring={self.scorer!r} does not take sample_weight, but the "
                        "rows have weights: your own, or those of a new prevalence. "
                        "Give its function that argument."
                    ) from error
            return -np.inf if np.isnan(value) else float(value)

        return evaluate


class _FixedPredictions(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier, to hand one rule's labels to a scorer."""

    def __init__(self, classes: np.ndarray, codes: np.ndarray) -> None:
        self.classes_ = self.classes = classes
        self.codes = codes

    def predict(self, X: object) -> np.ndarray:
        return self.classes.take(self.codes)

    def predict_proba(self, X: object) -> np.ndarray:
        raise ValueError(
            "scoring judges the ranking or the probabilities, which no threshold "
            "changes. Use a metric of labels, such as 'f1' or 'balanced_accuracy'."
        )

    decision_function = predict_proba


Objective: TypeAlias = CountObjective | RowCostObjective | ScorerObjective


def make_objective(
    scoring: Scoring,
    costs: Costs | None,
    n_classes: int,
    positive: int | None,
    scorer_input: ScorerInput,
) -> Objective:
    """Resolve `scoring` or `costs`, to a metric of counts wherever that is enough."""
    if costs is not None and cost_columns(costs):
        if n_classes > 2:
            raise ValueError(
                f"Costs by row need two classes, but y has {n_classes}. Use a matrix "
                "of costs, or fit one tuner on y == label for the class that matters."
            )
        cost_matrix(costs, n_classes, positive)
        return RowCostObjective()
    if costs is not None:
        matrix = cost_matrix(costs, n_classes, positive)
        return CountObjective(lambda counts: counts.mean(-matrix))
    if isinstance(scoring, str) and scoring in ALL_CLASS_METRICS:
        return CountObjective(ALL_CLASS_METRICS[scoring])
    if isinstance(scoring, str) and scoring in POSITIVE_CLASS_METRICS:
        if positive is None:
            raise ValueError(
                f"scoring={scoring!r} needs two classes. With more, use an average "
                "such as 'f1_macro' or 'balanced_accuracy'."
            )
        return CountObjective(partial(POSITIVE_CLASS_METRICS[scoring], k=positive))
    scorer = _get_scorer(scoring)
    return ScorerObjective(scorer, scorer_input, not declines_weights(scorer, "score"))


def declines_weights(consumer: object, method: str) -> bool:
    """Return whether the user has asked for a method to get no weights, or an alias."""
    routing = get_routing_for_object(consumer)
    if not isinstance(routing, MetadataRequest):
        return False
    request = getattr(routing, method).requests.get("sample_weight")
    return request not in (True, None, "sample_weight")


def _get_scorer(scoring: Scoring) -> Callable[..., float]:
    if callable(scoring) and {"y_pred", "y_score"} & {*signature(scoring).parameters}:
        raise ValueError(
            f"scoring={scoring!r} is a metric, not a scorer. Wrap it in "
            "sklearn.metrics.make_scorer."
        )
    if not (callable(scoring) or scoring in get_scorer_names()):
        raise ValueError(
            "scoring must be 'auto', a scorer or the name of a label metric, such as "
            f"'f1', 'balanced_accuracy', 'matthews_corrcoef' or 'g_mean'; got "
            f"{scoring!r}."
        )
    return get_scorer(scoring)
