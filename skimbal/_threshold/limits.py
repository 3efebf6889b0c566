"""Limits on a rule's rates: which thresholds meet them, and why none does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skimbal._threshold.curve import Curve
from skimbal._threshold.guarantees import certify_precision, most_errors, rows_needed
from skimbal._validation import check_number

LIMITS = ("min_precision", "min_recall", "max_fpr", "max_alert_rate")


def check_limits(options: Mapping[str, Any], n_classes: int) -> dict[str, float]:
    """Return the limits that are set, after checking them and `confidence`."""
    confidence = options["confidence"]
    check_number("confidence", confidence, "[0.5, 1)", also=[None])
    limits = {name: options[name] for name in LIMITS if options[name] is not None}
    for name, limit in limits.items():
        # No sample can show that a rate of errors is exactly zero.
        interval = "[0, 1]" if confidence is None else "(0, 1)"
        check_number(name, limit, interval)
    if confidence is not None and not limits:
        raise ValueError(
            f"confidence={confidence} needs a limit to guarantee. Set one of "
            f"{', '.join(LIMITS)}."
        )
    if limits and n_classes > 2:
        raise ValueError(
            f"{describe(limits)} needs two classes, but y has {n_classes}. Use scoring "
            "or a matrix of costs, or fit one class against the rest."
        )
    return limits


def describe(limits: Mapping[str, float], confidence: float | None = None) -> str:
    """Write limits as the user typed them."""
    text = " and ".join(f"{name}={limit}" for name, limit in limits.items())
    return text if confidence is None else f"{text} with confidence={confidence}"


def check_certifiable(
    limits: Mapping[str, float], confidence: float, is_positive: np.ndarray
) -> None:
    """Require enough held-out rows for a faultless rule to earn the guarantee."""
    n_rows, n_positives = len(is_positive), int(np.count_nonzero(is_positive))
    evidence = {
        "min_precision": (n_positives, "positives"),
        "min_recall": (n_positives, "positives"),
        "max_fpr": (n_rows - n_positives, "negatives"),
        "max_alert_rate": (n_rows, "rows"),
    }
    for name, limit in limits.items():
        error_rate = 1 - limit if name.startswith("min") else limit
        needed = rows_needed(error_rate, _risk(limits, confidence))
        available, kind = evidence[name]
        if available < needed:
            raise ValueError(
                f"{describe({name: limit}, confidence)} needs at least {needed} "
                f"held-out {kind}, but there are {available}. Add rows, hold more out "
                "(such as cv=0.5), or lower the limit's strictness or the confidence."
            )


def meets_limits(
    curve: Curve, limits: Mapping[str, float], confidence: float | None
) -> np.ndarray:
    """Mark the thresholds that meet every limit, and under a limit flag some row."""
    met = np.ones(len(curve["tp"]), dtype=bool)
    met[0] = not limits
    for name, limit in limits.items():
        if confidence is not None:
            met &= _certified(curve, name, limit, _risk(limits, confidence))
        elif name.startswith("min"):
            met &= curve[name[4:]] >= limit
        else:
            met &= curve[name[4:]] <= limit
    return met


def _risk(limits: Mapping[str, float], confidence: float) -> float:
    """Share the chance of failure among the limits, so that all hold together."""
    return (1 - confidence) / len(limits)


def _certified(curve: Curve, name: str, limit: float, risk: float) -> np.ndarray:
    tp, fp = curve["tp"], curve["fp"]
    if name == "min_precision":
        return certify_precision(tp, fp, limit, risk)
    if name == "min_recall":
        return curve["fn"] <= most_errors(tp[-1], 1 - limit, risk)
    errors = fp if name == "max_fpr" else tp + fp
    return errors <= most_errors(errors[-1], limit, risk)


def explain_unmet(
    curve: Curve, limits: Mapping[str, float], confidence: float | None
) -> str:
    """Say how far each limit must give way for some threshold to meet them all."""
    attainable = [
        f"{name}={value:.4g}"
        for name in limits
        if (value := _best_attainable(curve, limits, confidence, name)) is not None
    ]
    return (
        f"No threshold meets {describe(limits, confidence)} on the "
        f"{curve['tp'][-1]:g} positives and {curve['fp'][-1]:g} negatives held out. "
        + (f"The best attainable is {' or '.join(attainable)}. " if attainable else "")
        + "Relax the goal, or improve the model."
    )


def _best_attainable(
    curve: Curve, limits: Mapping[str, float], confidence: float | None, name: str
) -> float | None:
    """Bisect for one limit's strictest workable value, the others staying as set."""
    n_steps = 10_000
    loose, strict = (0, n_steps) if name.startswith("min") else (n_steps, 0)
    workable = None
    while abs(strict - loose) > 1:
        step = (loose + strict) // 2
        if meets_limits(curve, {**limits, name: step / n_steps}, confidence).any():
            loose, workable = step, step / n_steps
        else:
            strict = step
    return workable
