"""Getting weights and other metadata to the inner estimator and the scorer."""

from inspect import Parameter, signature
from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

Params = dict[str, Any]


def make_router(tuner: Any) -> MetadataRouter:
    """Describe who takes metadata: the tuner, its estimator and its scorer."""
    to_fit = MethodMapping().add(caller="fit", callee="fit")
    to_score = MethodMapping().add(caller="fit", callee="score")
    to_score.add(caller="score", callee="score")
    return (
        MetadataRouter(owner=tuner)
        .add_self_request(tuner)
        .add(estimator=tuner.estimator, method_mapping=to_fit)
        .add(scorer=tuner.scoring, method_mapping=to_score)
    )


def route_fit(
    tuner: Any, weights: Any, groups: Any, params: Params
) -> tuple[Params, Params]:
    """Return the keyword arguments of the estimator's `fit` and of the scorer."""
    estimator = tuner.estimator
    frozen = isinstance(estimator, FrozenEstimator)
    weighted = weights is not None and not frozen
    if not get_config()["enable_metadata_routing"]:
        if frozen and params:
            raise TypeError(
                f"A frozen estimator is not fitted, so {sorted(params)} would be "
                "ignored. To reach a scorer, enable metadata routing."
            )
        return (
            {_weight_name(estimator): weights, **params} if weighted else params
        ), {}

    if weighted:
        params = {**params, "sample_weight": weights}
    if groups is not None and (
        _asks(estimator, "fit", "groups") or _asks(tuner.scoring, "score", "groups")
    ):
        params = {**params, "groups": groups}
    routed = process_routing(tuner, "fit", **params)
    if weighted and not _asks(estimator, "fit", "sample_weight"):
        raise _unweighted(estimator)
    return dict(routed.estimator.fit), dict(routed.scorer.score)


def route_score(tuner: Any, params: Params) -> Params:
    """Return the scorer's keyword arguments."""
    if get_config()["enable_metadata_routing"]:
        return dict(process_routing(tuner, "score", **params).scorer.score)
    if params:
        raise TypeError(
            f"Passing {sorted(params)} to score needs "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return {}


def _asks(consumer: Any, method: str, name: str) -> bool:
    return bool(get_routing_for_object(consumer).consumes(method, [name]))


def _weight_name(estimator: Any) -> str:
    """Return the argument that takes weights to the classifier, without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_name(last)}"
    parameters = signature(estimator.fit).parameters
    open_ended = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    if "sample_weight" not in parameters and not open_ended:
        raise _unweighted(estimator)
    return "sample_weight"


def _unweighted(estimator: Any) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} does not take sample_weight in fit or, with "
        "metadata routing, does not request it. To weight only the tuning, fit without "
        "it, then call retune(X, y, sample_weight=...) on other rows."
    )
