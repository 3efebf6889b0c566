"""One offset per class, found as a threshold on each class's lead in turn."""

import numpy as np

from skimbal._core.curve import Curve, spread
from skimbal._core.held_out import HeldOut
from skimbal._core.labels import Labels
from skimbal._threshold.rule import Offsets
from skimbal._threshold.search.objectives import Objective
from skimbal._threshold.search.smoothing import steady_best

_SWEEPS = 3
_MAX_CANDIDATES = 1000


def search_offsets(objective: Objective, held_out: HeldOut) -> Offsets:
    """Return offsets of mean zero that do no worse on these rows than none at all."""
    offsets = np.zeros(len(held_out.labels.classes))
    tried = [Offsets(offsets.copy())]
    rarest_first = held_out.labels.totals.argsort(stable=True).tolist()
    for _ in range(_SWEEPS):
        for code in rarest_first:
            offsets[code] = _best_offset(objective, held_out, offsets, code)
        tried.append(Offsets(offsets - offsets.mean()))
    return max(
        tried, key=lambda r: objective.of_rule(held_out, r.decide(held_out.scores))
    )


def _best_offset(
    objective: Objective, held_out: HeldOut, offsets: np.ndarray, code: int
) -> float:
    """Tune one class's offset, holding the others still."""
    labels, others = held_out.labels, held_out.scores - offsets
    others[:, code] = -np.inf
    rivals = others.argmax(axis=1)
    leads = held_out.scores[:, code] - others.max(axis=1)

    full = Curve.of(labels.codes == code, leads, labels.weights)
    points = spread(len(full), _MAX_CANDIDATES)
    curve = full[points]
    first_wins = (-curve.threshold).searchsorted(-leads)
    objectives = objective.of_rules(
        held_out,
        _counts(labels, code, rivals, first_wins, len(curve)),
        lambda point: np.where(leads >= curve.threshold[point], code, rivals),
    )
    # Halfway between two leads, so that no row is left tied; one beyond either end.
    distinct = full.threshold[1:]
    bounds = np.concatenate([[distinct[0] + 2], distinct, [distinct[-1] - 2]])
    best = points[steady_best(curve, objectives)]
    return bounds[best : best + 2].mean()


def _counts(
    labels: Labels, code: int, rivals: np.ndarray, first_wins: np.ndarray, n_rules: int
) -> np.ndarray:
    """Count true by predicted class, as rows pass from their rivals to class `code`."""
    n_classes = len(labels.classes)
    moved = np.zeros((n_classes, n_classes, n_rules + 1))
    np.add.at(moved, (labels.codes, rivals, first_wins), labels.row_weights)
    moved = moved.cumsum(axis=2)
    counts = moved[..., -1:] - moved[..., :-1]
    counts[:, code] = moved[..., :-1].sum(axis=1)
    return counts
