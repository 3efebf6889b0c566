"""From the user's `scoring` or `costs` to an objective."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from skimbal._threshold.search.objectives import (
    CountObjective,
    Objective,
    RowCostObjective,
    ScorerInput,
    ScorerObjective,
)
from skimbal._utils.metrics import (
    ALL_CLASS_METRICS,
    POSITIVE_CLASS_METRICS,
    negated_mean_cost,
)
from skimbal._utils.validation import check_number

Scoring: TypeAlias = str | Callable[..., float]
Costs: TypeAlias = Mapping[str, float | str | ArrayLike] | ArrayLike


def objective_of(
    scoring: Scoring,
    costs: Costs | None,
    n_classes: int,
    positive: int | None,
    scorer_input: ScorerInput,
) -> Objective:
    """Judge by counts wherever they suffice, since that is exact and fast."""
    if costs is not None and cost_columns(costs):
        if n_classes > 2:
            raise ValueError(
                f"Costs by row need two classes, but y has {n_classes}. Use a matrix "
                "of costs, or fit one class against the rest."
            )
        cost_matrix(costs, n_classes, positive)
        return RowCostObjective()
    if costs is not None:
        matrix = cost_matrix(costs, n_classes, positive)
        return CountObjective(partial(negated_mean_cost, matrix))
    if isinstance(scoring, str) and scoring in ALL_CLASS_METRICS:
        return CountObjective(ALL_CLASS_METRICS[scoring])
    if isinstance(scoring, str) and scoring in POSITIVE_CLASS_METRICS:
        if positive is None:
            raise ValueError(
                f"scoring={scoring!r} needs two classes. With more, use an average "
                "such as 'f1_macro' or 'balanced_accuracy'."
            )
        return CountObjective(partial(POSITIVE_CLASS_METRICS[scoring], k=positive))
    scorer = _scorer(scoring)
    return ScorerObjective(scorer, scorer_input, not declines_weights(scorer, "score"))


def cost_columns(costs: Costs | None) -> tuple[str, ...]:
    """Return the names of the columns of X that hold costs."""
    values = costs.values() if isinstance(costs, Mapping) else ()
    return tuple(dict.fromkeys(cost for cost in values if isinstance(cost, str)))


def nominal(costs: Mapping[str, float | str | ArrayLike]) -> dict[str, ArrayLike]:
    """Return the costs of a row that has 1 in any column that they name."""
    return {error: 1 if isinstance(c, str) else c for error, c in costs.items()}


def declines_weights(consumer: object, method: str) -> bool:
    """Return whether the user has asked for a method to get no weights, or others."""
    routing = get_routing_for_object(consumer)
    if not isinstance(routing, MetadataRequest):
        return False
    request = getattr(routing, method).requests.get("sample_weight")
    return request not in (True, None, "sample_weight")


def _scorer(scoring: Scoring) -> Callable[..., float]:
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


def cost_matrix(costs: Costs, n_classes: int, positive: int | None) -> np.ndarray:
    """Return the cost of each true by each predicted class."""
    if isinstance(costs, Mapping) and set(costs) == {"fp", "fn"} and n_classes == 2:
        numbers = nominal(costs)
        for error, cost in numbers.items():
            if np.ndim(cost):
                raise ValueError(
                    f"costs[{error!r}] must be a number or the name of a column of X, "
                    "since new rows need costs too. Only tune_threshold takes an array."
                )
            check_number(f"costs[{error!r}]", cost, "[0, inf)")
        matrix = np.array([[0, numbers["fp"]], [numbers["fn"], 0]])
        matrix = matrix if positive == 1 else matrix.T
    else:
        matrix = np.asarray(costs)
    if matrix.shape != (n_classes, n_classes):
        raise ValueError(
            f"costs must be a {n_classes} x {n_classes} matrix of true by predicted "
            f"class or, for two classes, a dict of 'fp' and 'fn'; got {costs!r}."
        )
    matrix = matrix.astype(np.float64)
    excess = matrix - np.diag(matrix)[:, None]
    if not np.isfinite(matrix).all() or excess.min() < 0 or not excess.any():
        raise ValueError(
            "costs must be finite, and higher for errors than for right answers; got "
            f"{costs!r}. Write a gain as a negative cost."
        )
    return matrix
