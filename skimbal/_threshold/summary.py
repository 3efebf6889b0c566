"""A rule and its held-out results, in plain words."""

import numpy as np
from scipy.stats import beta, norm, t

from skimbal._core.arrays import Label
from skimbal._core.held_out import HeldOut
from skimbal._threshold.rule import Offsets
from skimbal._threshold.tuning import TunedModel

_SCORE_NAMES = {
    "predict_proba": "probability",
    "predict_log_proba": "log-odds",
    "decision_function": "score",
}


def summarise(model: TunedModel) -> str:
    """Say what the rule is, what it promises and how it did on the held-out rows."""
    goal, held_out = model.goal, model.tuning.evidence
    lines = [_rule(model)]
    if held_out is None:
        return f"{lines[0]}\nNo rows were held out. To measure it, call retune(X, y)."
    if goal.confidence is not None:
        once = "" if held_out.bundles.ids is None else ", counting copies once"
        lines.append(
            f"With {100 * goal.confidence:g}% confidence, it meets "
            f"{goal.limits} on new rows from the same source{once}."
        )
    elif goal.limits:
        lines.append(
            f"It meets {goal.limits} on the held-out rows. For a guarantee "
            "on new rows, set confidence."
        )
    predicted = model.tuning.rule.decide(held_out.scores)
    for code, label in enumerate(goal.classes.tolist()):
        if goal.positive in (code, None):
            lines += _results(
                held_out, label, held_out.labels.codes == code, predicted == code
            )
    if held_out.labels.weights is not None:
        lines.append("Shares are weighted; counts are of rows.")
    if held_out.bundles.ids is not None:
        noun = "groups" if held_out.bundles.grouped else "copies"
        lines.append(f"Rows come in {noun}, which the ranges allow for.")
    lines.append(
        "Ranges are 95% intervals. Rows that chose a rule flatter it a little."
    )
    return "\n".join(lines)


def _rule(model: TunedModel) -> str:
    rule, of_probabilities = model.tuning.rule, model.method == "predict_proba"
    if isinstance(rule, Offsets):
        score = "log-probability" if of_probabilities else "score"
        pairs = zip(model.classes.tolist(), rule.value.tolist(), strict=True)
        offsets = ", ".join(f"{label!r}: {offset!r}" for label, offset in pairs)
        return f"Predicts the class of highest {score} less its offset ({offsets})."
    score = _SCORE_NAMES[model.method]
    return (
        f"Flags a row as {model.goal.pos_label!r} when its {score} is at least "
        f"{rule.value!r}."
    )


def _results(
    held_out: HeldOut, label: Label, actual: np.ndarray, flagged: np.ndarray
) -> list[str]:
    every = np.ones_like(actual)
    lines = [
        f"On {_count(held_out, every):,} held-out rows, {_count(held_out, actual):,} "
        f"of them in class {label!r}:",
        f"  It flags {_share(held_out, flagged, every)} of all rows.",
        f"  It finds {_share(held_out, flagged, actual)} of that class, and misses "
        f"{_count(held_out, actual & ~flagged):,}.",
        f"  It wrongly flags {_share(held_out, flagged, ~actual)} of the other rows.",
    ]
    if _count(held_out, flagged):
        lines.append(f"  {_share(held_out, actual, flagged)} of its flags are right.")
    return lines


def _row_weights(held_out: HeldOut, among: np.ndarray) -> np.ndarray:
    """Total the weight of each row of X, which several folds may have held out."""
    rows = np.arange(len(among)) if held_out.rows is None else held_out.rows
    return np.bincount(rows, among * held_out.labels.row_weights)


def _count(held_out: HeldOut, among: np.ndarray) -> int:
    return int(np.count_nonzero(_row_weights(held_out, among)))


def _share(held_out: HeldOut, event: np.ndarray, among: np.ndarray) -> str:
    """Write a share with its Clopper-Pearson interval, at an effective sample size."""
    weights = _row_weights(held_out, among)
    share = _row_weights(held_out, event & among).sum() / weights.sum()
    size = _kish_size(weights)
    if (ids := held_out.bundles.ids) is not None:
        counted = among * held_out.labels.row_weights
        by_bundle = np.bincount(ids, counted), np.bincount(ids, counted * event)
        size = min(size, _clustered_size(*by_bundle))
    hits, misses = share * size, (1 - share) * size
    low = beta.ppf(0.025, hits, misses + 1) if hits > 0 else 0
    high = beta.ppf(0.975, hits + 1, misses) if misses > 0 else 1
    return f"{_percent(share)} ({_percent(low)} to {_percent(high)})"


def _kish_size(weights: np.ndarray) -> float:
    return weights.sum() ** 2 / (weights @ weights)


def _clustered_size(totals: np.ndarray, hits: np.ndarray) -> float:
    """Return how many independent rows would give a share as steady as bundles do.

    This follows Korn and Graubard (1998). At the least, each bundle counts as one row.
    """
    share, n_bundles = hits.sum() / totals.sum(), np.count_nonzero(totals)
    if n_bundles < 2 or not 0 < share < 1:
        return _kish_size(totals)
    residuals = (hits - share * totals) / totals.sum()
    variance = residuals @ residuals * n_bundles / (n_bundles - 1)
    for_few_bundles = (norm.ppf(0.975) / t.ppf(0.975, n_bundles - 1)) ** 2
    size = share * (1 - share) * for_few_bundles / max(variance, 1e-30)
    return max(size, _kish_size(totals))


def _percent(share: float) -> str:
    """Write three digits, or more where those would round up to all."""
    text = f"{100 * share:.3g}"
    return f"{100 * share:.6g}%" if text == "100" else f"{text}%"
