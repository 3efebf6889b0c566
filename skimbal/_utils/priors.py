"""Moving a classifier's probabilities to other class priors, as `recalibrate` does.

If only the classes' shares change, Bayes' rule adds a constant offset to each class's
log-probability: the log of its new share over its old one. That is exact for perfectly
calibrated probabilities. So where there are held-out rows, the offsets are first fitted
to those.
"""

from collections.abc import Mapping
from typing import Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
from scipy.special import softmax

from skimbal._utils.arrays import Label
from skimbal._utils.labels import Labels, default_positive, has_no_rare_class
from skimbal._utils.validation import check_number

Prevalence: TypeAlias = float | Mapping[Label, float]

# Rows of classes that separate say nothing about the offsets. A Gaussian prior of this
# variance then keeps to those of Bayes' rule.
_OFFSET_VARIANCE = 10
_MAX_STEPS, _TOLERANCE = 100, 1e-8


@runtime_checkable
class HasPriors(Protocol):
    """A classifier whose log-odds can take offsets, without training."""

    def _priors(self) -> np.ndarray:
        """Return the classes' shares that its probabilities are for."""

    def _with_priors(self, priors: np.ndarray, offsets: np.ndarray) -> Self:
        """Return a copy for other shares, with an offset added for each class."""


def check_one_source(
    X: object, y: object, prevalence: object, *of_rows: object
) -> None:
    """Require either labelled rows, with any metadata `of_rows`, or a prevalence."""
    if prevalence is None and (X is None or y is None):
        raise ValueError(
            "recalibrate needs the new base rate. Pass both X and y, or prevalence."
        )
    if prevalence is not None and any(own is not None for own in (X, y, *of_rows)):
        raise ValueError(
            "recalibrate takes labelled rows or prevalence, not both. For a "
            "case-control sample, call recalibrate(X, y).recalibrate(prevalence=...)."
        )


def read_prevalence(
    prevalence: Prevalence,
    classes: np.ndarray,
    old: np.ndarray,
    positive: int | None = None,
) -> np.ndarray:
    """Return each class's share. Those left out keep the ratios of their `old` totals.

    A number is the share of the class `positive`, by default the one that a tuner
    would flag among those totals.
    """
    labels = classes.tolist()
    if not hasattr(prevalence, "items"):
        check_number("prevalence", prevalence, "(0, 1)")
        if len(labels) > 2:
            raise ValueError(
                f"prevalence={prevalence} does not say which of the {len(labels)} "
                f"classes it is of. Pass a dict by class, such as "
                f"{{{labels[old.argmin()]!r}: {prevalence}}}."
            )
        if positive is None:
            positive = _rare_class(classes, old[1] / old.sum())
        prevalence = {labels[positive]: prevalence}

    shares = np.zeros(len(labels))
    for label, share in prevalence.items():
        if label not in labels:
            raise ValueError(
                f"prevalence has the key {label!r}, which is not among the classes "
                f"{labels}."
            )
        check_number(f"prevalence[{label!r}]", share, "(0, 1)")
        shares[labels.index(label)] = share
    rest, left_out = 1 - shares.sum(), old * (shares == 0)
    if not shares.any() or (abs(rest) > 0.01 if shares.all() else rest <= 0):
        raise ValueError(
            f"The shares in prevalence sum to {shares.sum():g}. Give one for each "
            "class that sum to 1, or give some that sum to less."
        )
    if left_out.any():
        shares += rest * left_out / left_out.sum()
    return shares / shares.sum()


def _rare_class(classes: np.ndarray, share: float) -> int:
    if has_no_rare_class(classes, share):
        raise ValueError(
            f"Neither of the classes {classes.tolist()} was rare in training, so "
            "prevalence could be the share of either. Pass a dict by class."
        )
    return default_positive(share)


def class_shares(labels: Labels) -> np.ndarray:
    """Return each class's share of some rows, which must hold every class."""
    if not labels.totals.all():
        raise ValueError(
            f"y has no row of class {labels.classes.tolist()[labels.totals.argmin()]!r}"
            ", so its base rate is unknown. Pass more rows, or prevalence."
        )
    return labels.totals / labels.totals.sum()


def bayes_offsets(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the offsets that take calibrated log-probabilities to `new` shares."""
    return np.log(new / old)


def fit_offsets(old: np.ndarray, log_odds: np.ndarray, labels: Labels) -> np.ndarray:
    """Return the offsets that match each class's mean probability to its share.

    This is logistic regression with only intercepts, by Newton's method.
    """
    new, weights = class_shares(labels), labels.row_weights / labels.totals.sum()
    ridge = np.full(len(new), (new / labels.sizes).min() / _OFFSET_VARIANCE)
    start, scores = bayes_offsets(old, new), as_class_scores(log_odds)
    offsets = start
    for _ in range(_MAX_STEPS):
        p = softmax(scores + offsets, axis=1)
        gradient = weights @ p - new + ridge * (offsets - start)
        hessian = np.diag(weights @ p + ridge) - p.T * weights @ p
        step = np.linalg.solve(hessian, gradient)
        offsets = offsets - step / max(np.ptp(step), 1)
        if np.ptp(step) < _TOLERANCE:
            break
    return offsets


def as_class_scores(log_odds: np.ndarray) -> np.ndarray:
    """Give the rows of a decision function a score for each class, even of two."""
    if log_odds.ndim == 2:
        return log_odds
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


def as_output_offsets(offsets: np.ndarray) -> np.ndarray:
    """Turn the classes' offsets into those of a decision function: one, if of two."""
    return np.diff(offsets) if len(offsets) == 2 else offsets
