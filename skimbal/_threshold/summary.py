"""A rule and its held-out results, in plain words."""

from typing import Any

import numpy as np
from scipy.stats import beta

from skimbal._threshold.goal import Goal
from skimbal._threshold.limits import describe
from skimbal._threshold.rows import Scored
from skimbal._threshold.scores import decide


def summarise(goal: Goal, method: str, threshold: Any, scored: Scored | None) -> str:
    """Say what the rule is, what it promises and how it did on the held-out rows."""
    lines = [_rule(goal, method, threshold)]
    if scored is None:
        return f"{lines[0]}\nNo rows were held out. To measure it, call retune(X, y)."
    if goal.confidence is not None:
        lines.append(
            f"With {100 * goal.confidence:g}% confidence, it meets "
            f"{describe(goal.limits)} on new rows from the same source."
        )
    elif goal.limits:
        lines.append(
            f"It meets {describe(goal.limits)} on the held-out rows. For a guarantee "
            "on new rows, set confidence."
        )
    predicted = decide(scored["scores"], threshold, goal.positive)
    for code, label in enumerate(goal.classes.tolist()):
        if goal.positive in (code, None):
            lines += _results(scored, label, scored["codes"] == code, predicted == code)
    if scored["weights"] is not None:
        lines.append("Shares are weighted; counts are of rows.")
    lines.append(
        "Ranges are 95% intervals. Rows that chose a rule flatter it a little."
    )
    return "\n".join(lines)


def _rule(goal: Goal, method: str, threshold: Any) -> str:
    if goal.positive is None:
        score = "log-probability" if method == "predict_proba" else "score"
        pairs = zip(goal.classes.tolist(), threshold, strict=True)
        offsets = ", ".join(f"{label!r}: {offset:.3g}" for label, offset in pairs)
        return f"Predicts the class of highest {score} less its offset ({offsets})."
    score = "probability" if method == "predict_proba" else "score"
    return (
        f"Flags a row as {goal.pos_label!r} when its {score} is at least "
        f"{threshold:.4g}."
    )


def _results(
    scored: Scored, label: Any, actual: np.ndarray, flagged: np.ndarray
) -> list[str]:
    every = np.ones_like(actual)
    lines = [
        f"On {_count(scored, every):,} held-out rows, {_count(scored, actual):,} of "
        f"them in class {label!r}:",
        f"  It flags {_share(scored, flagged, every)} of all rows.",
        f"  It finds {_share(scored, flagged, actual)} of that class, and misses "
        f"{_count(scored, actual & ~flagged):,}.",
        f"  It wrongly flags {_share(scored, flagged, ~actual)} of the other rows.",
    ]
    if _count(scored, flagged):
        lines.append(f"  {_share(scored, actual, flagged)} of its flags are right.")
    return lines


def _row_weights(scored: Scored, among: np.ndarray) -> np.ndarray:
    """Total the weight of each row of X, which several folds may have held out."""
    rows = np.arange(len(among)) if scored["rows"] is None else scored["rows"]
    weights = among if scored["weights"] is None else among * scored["weights"]
    return np.bincount(rows, weights)


def _count(scored: Scored, among: np.ndarray) -> int:
    return int(np.count_nonzero(_row_weights(scored, among)))


def _share(scored: Scored, event: np.ndarray, among: np.ndarray) -> str:
    """Write a share with its Clopper-Pearson interval, at Kish's effective size."""
    weights = _row_weights(scored, among)
    share = _row_weights(scored, event & among).sum() / weights.sum()
    size = weights.sum() ** 2 / (weights @ weights)
    hits, misses = share * size, (1 - share) * size
    low = beta.ppf(0.025, hits, misses + 1) if hits > 0 else 0
    high = beta.ppf(0.975, hits + 1, misses) if misses > 0 else 1
    return f"{100 * share:.3g}% ({100 * low:.3g}% to {100 * high:.3g}%)"
