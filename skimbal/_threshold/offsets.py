"""One offset per class, found as a threshold on each class's lead in turn."""

import numpy as np

from skimbal._threshold.choice import steady_best
from skimbal._threshold.curve import spread, threshold_curve
from skimbal._threshold.goal import Goal
from skimbal._threshold.rows import Scored

_SWEEPS = 3
_MAX_CANDIDATES = 1000


def search_offsets(goal: Goal, scored: Scored) -> np.ndarray:
    """Return offsets of mean zero that do no worse on these rows than none at all."""

    def score(offsets: np.ndarray) -> float:
        predicted = (scored["scores"] - offsets).argmax(axis=1)
        return goal.objective.of_rule(scored, predicted)

    offsets = np.zeros(len(goal.classes))
    tried = [offsets.copy()]
    rarest_first = np.bincount(scored["codes"], scored["weights"]).argsort(stable=True)
    for _ in range(_SWEEPS):
        for code in rarest_first.tolist():
            offsets[code] = _best_offset(goal, scored, offsets, code)
        tried.append(offsets - offsets.mean())
    return max(tried, key=score)


def _best_offset(goal: Goal, scored: Scored, offsets: np.ndarray, code: int) -> float:
    """Tune one class's offset, holding the others still."""
    others = scored["scores"] - offsets
    others[:, code] = -np.inf
    rivals = others.argmax(axis=1)
    leads = scored["scores"][:, code] - others.max(axis=1)

    full = threshold_curve(scored["codes"] == code, leads, scored["weights"])
    kept = spread(len(full["threshold"]), _MAX_CANDIDATES)
    curve = {name: values[kept] for name, values in full.items()}
    thresholds = curve["threshold"]
    counts = _counts(
        scored, code, rivals, (-thresholds).searchsorted(-leads), len(kept)
    )
    curve["score"] = goal.objective.of_rules(
        scored, counts, lambda i: np.where(leads >= thresholds[i], code, rivals)
    )
    # Halfway between two leads, so that no row is left tied; one beyond either end.
    distinct = full["threshold"][1:]
    bounds = np.concatenate([[distinct[0] + 2], distinct, [distinct[-1] - 2]])
    index = kept[steady_best(curve)]
    return bounds[index : index + 2].mean()


def _counts(
    scored: Scored, code: int, rivals: np.ndarray, first_wins: np.ndarray, n_rules: int
) -> np.ndarray:
    """Count true by predicted class, as rows pass from their rivals to class `code`."""
    n_classes = scored["scores"].shape[1]
    moved = np.zeros((n_classes, n_classes, n_rules + 1))
    weights = 1.0 if scored["weights"] is None else scored["weights"]
    np.add.at(moved, (scored["codes"], rivals, first_wins), weights)
    moved = moved.cumsum(axis=2)
    counts = moved[..., -1:] - moved[..., :-1]
    counts[:, code] = moved[..., :-1].sum(axis=1)
    return counts
