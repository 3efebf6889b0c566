"""Getting weights and other metadata to the inner estimator and the scorer."""

from dataclasses import dataclass
from inspect import Parameter, signature

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from skimbal._core.arrays import Metadata
from skimbal._threshold.search.scoring import Scoring


@dataclass(frozen=True)
class Routed:
    """The keyword arguments of the estimator's `fit`, and those of the scorer."""

    estimator: Metadata
    scorer: Metadata


@dataclass(frozen=True)
class Routes:
    """Those who may take metadata: a tuner, its estimator and its scorer."""

    tuner: BaseEstimator
    estimator: BaseEstimator
    scoring: Scoring

    def router(self) -> MetadataRouter:
        """Describe the routes to scikit-learn."""
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        to_score = MethodMapping().add(caller="fit", callee="score")
        to_score.add(caller="score", callee="score")
        return (
            MetadataRouter(owner=self.tuner)
            .add_self_request(self.tuner)
            .add(estimator=self.estimator, method_mapping=to_fit)
            .add(scorer=self.scoring, method_mapping=to_score)
        )

    def in_fit(
        self, weights: np.ndarray | None, groups: ArrayLike | None, metadata: Metadata
    ) -> Routed:
        """Divide the arguments of the tuner's `fit`."""
        frozen = isinstance(self.estimator, FrozenEstimator)
        weighted, metadata = weights is not None and not frozen, dict(metadata)
        if not get_config()["enable_metadata_routing"]:
            if frozen and metadata:
                raise TypeError(
                    f"A frozen estimator is not fitted, so {sorted(metadata)} would be "
                    "ignored. To reach a scorer, enable metadata routing."
                )
            if weighted:
                metadata.setdefault(_weight_name(self.estimator), weights)
            return Routed(estimator=metadata, scorer={})

        if weighted:
            metadata["sample_weight"] = weights
        if groups is not None and (
            _asks(self.estimator, "fit", "groups")
            or _asks(self.scoring, "score", "groups")
        ):
            metadata["groups"] = groups
        routed = process_routing(self.router(), "fit", **metadata)
        if weighted and not _asks(self.estimator, "fit", "sample_weight"):
            raise _unweighted(self.estimator)
        return Routed(dict(routed.estimator.fit), dict(routed.scorer.score))

    def in_score(self, metadata: Metadata) -> Metadata:
        """Return the scorer's share of the arguments of the tuner's `score`."""
        if get_config()["enable_metadata_routing"]:
            return dict(
                process_routing(self.router(), "score", **metadata).scorer.score
            )
        if metadata:
            raise TypeError(
                f"Passing {sorted(metadata)} to score needs "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return {}


def _asks(consumer: object, method: str, name: str) -> bool:
    return bool(get_routing_for_object(consumer).consumes(method, [name]))


def _weight_name(estimator: BaseEstimator) -> str:
    """Return the argument that takes weights to the classifier, without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_name(last)}"
    parameters = signature(estimator.fit).parameters
    open_ended = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    if "sample_weight" not in parameters and not open_ended:
        raise _unweighted(estimator)
    return "sample_weight"


def _unweighted(estimator: BaseEstimator) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} does not take sample_weight in fit or, with "
        "metadata routing, does not request it. To weight only the tuning, fit without "
        "it, then call retune(X, y, sample_weight=...) on other rows."
    )
