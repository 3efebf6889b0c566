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

from skimbal._threshold.search.scoring import Scoring, declines_weights
from skimbal._utils.arrays import Metadata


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
        weighted = weights is not None and not frozen
        metadata = dict(metadata)
        if not _is_routing():
            if frozen and metadata:
                raise TypeError(
                    f"A frozen estimator is not fitted, so {sorted(metadata)} would be "
                    "ignored. To reach a scorer, enable metadata routing."
                )
            if weighted:
                metadata.setdefault(_weight_name(self.estimator), weights)
            return Routed(groups_for(self.estimator, groups) | metadata, scorer={})

        if weighted:
            metadata["sample_weight"] = weights
        routed = process_routing(self.router(), "fit", **metadata)
        if weighted and not (
            _asks(self.estimator, "fit", "sample_weight")
            or declines_weights(_last_step(self.estimator), "fit")
        ):
            raise _unweighted(self.estimator)
        return Routed(
            estimator=groups_for(self.estimator, groups) | dict(routed.estimator.fit),
            scorer=self._scorer_groups(groups) | dict(routed.scorer.score),
        )

    def in_score(self, metadata: Metadata, groups: ArrayLike | None = None) -> Metadata:
        """Return the scorer's share of the arguments of `score` or of `retune`."""
        if _is_routing():
            routed = process_routing(self.router(), "score", **metadata)
            return self._scorer_groups(groups) | dict(routed.scorer.score)
        if metadata:
            raise TypeError(
                f"Passing {sorted(metadata)} to a scorer needs "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return {}

    def _scorer_groups(self, groups: ArrayLike | None) -> dict[str, object]:
        if groups is None or not _asks(self.scoring, "score", "groups"):
            return {}
        return dict(process_routing(self.router(), "score", groups=groups).scorer.score)


def groups_for(estimator: BaseEstimator, groups: ArrayLike | None) -> dict[str, object]:
    """Return the argument that takes groups to an estimator's `fit`, if it wants them.

    With metadata routing off, that means one which requests them by default, bare or
    in a pipeline.
    """
    if groups is None or _drops_rows(estimator):
        return {}
    if _is_routing():
        return {"groups": groups} if _asks(estimator, "fit", "groups") else {}
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{argument}": groups
            for name, step in estimator.steps
            if hasattr(step, "fit")
            for argument in groups_for(step, groups)
        }
    takes_them = "groups" in signature(estimator.fit).parameters
    return (
        {"groups": groups} if takes_them and _asks(estimator, "fit", "groups") else {}
    )


def _drops_rows(estimator: BaseEstimator) -> bool:
    """Return whether a sampler parts the rows from their groups.

    An oversampler keeps the rows in order and only appends, which a network can follow.
    """
    if not isinstance(estimator, Pipeline):
        return False
    steps = [step for _, step in estimator.steps]
    if samplers := [step for step in steps if hasattr(step, "fit_resample")]:
        # Imported here to keep `import skimbal` quick.
        from imblearn.over_sampling.base import BaseOverSampler

        return not all(isinstance(sampler, BaseOverSampler) for sampler in samplers)
    return _drops_rows(steps[-1])


def _is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def _asks(consumer: object, method: str, name: str) -> bool:
    return bool(get_routing_for_object(consumer).consumes(method, [name]))


def _last_step(estimator: BaseEstimator) -> BaseEstimator:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _prefix(estimator: BaseEstimator) -> str:
    """Return what takes an argument to a pipeline's last step, without routing."""
    if not isinstance(estimator, Pipeline):
        return ""
    name, last = estimator.steps[-1]
    return f"{name}__{_prefix(last)}"


def _weight_name(estimator: BaseEstimator) -> str:
    last = _last_step(estimator)
    parameters = signature(last.fit).parameters
    open_ended = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    if "sample_weight" not in parameters and not open_ended:
        raise _unweighted(last)
    return f"{_prefix(estimator)}sample_weight"


def _unweighted(estimator: BaseEstimator) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} does not take sample_weight in fit or, with "
        "metadata routing, does not request it. To weight only the tuning, fit without "
        "it, then call retune(X, y, sample_weight=...) on other rows."
    )
