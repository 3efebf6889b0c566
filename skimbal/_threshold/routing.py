"""Passing weights, groups and other metadata to the estimator and the scorer.

With scikit-learn's metadata routing enabled, each gets what it requests. Without it,
the weights go to the classifier, bare or last in a pipeline, and the groups to the
steps that request them by default. Weights that cannot reach the classifier are an
error.
"""

from dataclasses import dataclass
from inspect import Parameter, signature

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from skimbal._threshold.objectives import Scoring, declines_weights
from skimbal._utils.arrays import Metadata
from skimbal._utils.unwrap import Step, unwrap

_WEIGHT_ONLY_THE_TUNING = (
    "To weight only the tuning, fit without sample_weight, then call "
    "retune(X, y, sample_weight=...) on other rows."
)


@dataclass(frozen=True)
class Routed:
    """The keyword arguments of the estimator's `fit`, and those of the scorer."""

    estimator: Metadata
    scorer: Metadata


@dataclass(frozen=True)
class Routes:
    """A tuner, and the two consumers of its metadata."""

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
        metadata, steps = dict(metadata), unwrap(self.estimator, fitted=False)
        declined = _is_routing() and declines_weights(steps[-1].estimator, "fit")
        if weighted and not declined:
            _check_no_sampler(steps)

        if not _is_routing():
            if frozen and metadata:
                raise TypeError(
                    f"A frozen estimator is not fitted, so {sorted(metadata)} would be "
                    "ignored. To reach a scorer, enable metadata routing."
                )
            if weighted:
                metadata.setdefault(_weight_argument(steps[-1]), weights)
            return Routed(groups_for(self.estimator, groups) | metadata, scorer={})

        if weighted:
            metadata["sample_weight"] = weights
        routed = process_routing(self.router(), "fit", **metadata)
        if weighted and not (
            declined or _requests(self.estimator, "fit", "sample_weight")
        ):
            raise _unweighted_error(self.estimator)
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
        if groups is None or not _requests(self.scoring, "score", "groups"):
            return {}
        return dict(process_routing(self.router(), "score", groups=groups).scorer.score)


def groups_for(estimator: BaseEstimator, groups: ArrayLike | None) -> dict[str, object]:
    """Return the argument that takes groups to an estimator's `fit`, if it wants them.

    With metadata routing off, that means one which requests them by default, bare or
    in a pipeline.
    """
    steps = unwrap(estimator, fitted=False)
    if groups is None or _drops_rows(steps):
        return {}
    if _is_routing():
        return {"groups": groups} if _requests(estimator, "fit", "groups") else {}
    return {
        f"{step.prefix}groups": groups
        for step in steps
        if hasattr(step.estimator, "fit")
        and "groups" in signature(step.estimator.fit).parameters
        and _requests(step.estimator, "fit", "groups")
    }


def _drops_rows(steps: list[Step]) -> bool:
    """Return whether a sampler leaves the rows out of line with their groups.

    An oversampler keeps the rows in order and only appends, which a network can follow.
    """
    if not (samplers := [step.estimator for step in steps if step.is_sampler]):
        return False
    # Imported here to keep `import skimbal` quick.
    from imblearn.over_sampling.base import BaseOverSampler

    return not all(isinstance(sampler, BaseOverSampler) for sampler in samplers)


def _check_no_sampler(steps: list[Step]) -> None:
    """Refuse weights for a classifier whose training rows are resampled."""
    *earlier, classifier = steps
    if sampler := next((step for step in earlier if step.is_sampler), None):
        raise ValueError(
            f"{type(sampler.estimator).__name__} resamples the rows but not their "
            f"sample_weight, so the weights cannot reach "
            f"{type(classifier.estimator).__name__}. Drop the sampler or the weights. "
            f"{_WEIGHT_ONLY_THE_TUNING}"
        )


def _weight_argument(classifier: Step) -> str:
    """Return the name that takes weights to the classifier, without routing."""
    parameters = signature(classifier.estimator.fit).parameters
    takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    if "sample_weight" not in parameters and not takes_any:
        raise _unweighted_error(classifier.estimator)
    return f"{classifier.prefix}sample_weight"


def _unweighted_error(estimator: BaseEstimator) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} does not take sample_weight in fit or, with "
        f"metadata routing, does not request it. {_WEIGHT_ONLY_THE_TUNING}"
    )


def _is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def _requests(consumer: object, method: str, name: str) -> bool:
    return bool(get_routing_for_object(consumer).consumes(method, [name]))
