"""Out-of-fold scores from one fit, on which a tuner can choose its threshold.

Each member holds out other rows for early stopping, so the members serve as the folds.
"""

from typing import cast

import numpy as np
from scipy.special import log_softmax

from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.config import Config
from skimbal._mlp.early_stopping import Validation, batch_logits, min_groups_to_split
from skimbal._mlp.model import Model
from skimbal._utils.labels import balanced_sample
from skimbal._utils.namespace import NUMPY
from skimbal._utils.out_of_fold import MAX_REFERENCE_ROWS, OutOfFold, match_quantiles

# The groups of each class that must be held out, if the members between them hold out
# every row, and if they do not.
MIN_GROUPS_OF_ALL, MIN_GROUPS_OF_PART = 5, 500
# More rows than this are sampled, as far as that leaves each class so many groups.
MAX_SCORED_ROWS, MIN_SAMPLED_GROUPS = 1_000_000, 2000


def holds_out_enough(config: Config, data: TrainingData) -> bool:
    """Return whether the members' rows will tune a rule as well as folds would."""
    fraction, n_groups = config.validation_fraction, _fewest_groups(data)
    if (share := config.n_members * fraction) < 1:
        return share * n_groups >= MIN_GROUPS_OF_PART
    return n_groups >= max(
        min_groups_to_split(data.groups, fraction), MIN_GROUPS_OF_ALL
    )


def score_out_of_fold(model: Model, validation: Validation) -> OutOfFold:
    """Score real rows, each by a member that held it out, in the units of the model.

    The whole ensemble's scores are less spread than a member's, and its target
    encodings rest on more rows. So each member's scores are matched to the ensemble's,
    on rows that the member trained on. One that it held out is known to the others, who
    move it away from the boundary as they move no new row.
    """
    encoded, rng = validation.encoded, np.random.default_rng(0)
    data, held_out = encoded.data, cast(np.ndarray, validation.held_out)
    scored = _rows_to_score(data, rng)
    reference = balanced_sample([scored], MAX_REFERENCE_ROWS, rng).rows
    shared_logits = batch_logits(model.ensemble, encoded, encoded.matrix, reference)
    target = _scores(model, shared_logits)

    folds, scores = _folds(scored, held_out), []
    for index, rows in enumerate(folds):
        if not len(rows):
            continue
        member, matrix = model.ensemble.member(index), validation.matrix_for(index)
        trained = ~held_out[reference, index]
        if matrix is encoded.matrix:
            source_logits = shared_logits[[index]][..., trained]
        else:
            source_logits = batch_logits(member, encoded, matrix, reference[trained])
        own = _scores(model, batch_logits(member, encoded, matrix, rows))
        source = _scores(model, source_logits)
        scores.append(match_quantiles(own, source, target[trained]))

    rows, sizes = np.concatenate(folds), tuple(map(len, folds))
    return OutOfFold(rows, np.concatenate(scores), sizes, data.groups[rows])


def _fewest_groups(data: TrainingData) -> int:
    return int(data.groups.per_class(data.real_labels).min())


def _rows_to_score(data: TrainingData, rng: np.random.Generator) -> np.ndarray:
    """Take the same share of each class, so that the rows need no weights."""
    real = data.real_labels
    share = max(
        MAX_SCORED_ROWS / real.sizes.sum(), MIN_SAMPLED_GROUPS / _fewest_groups(data)
    )
    by_class = [
        balanced_sample([rows], round(share * len(rows)), rng).rows
        for rows in real.class_rows
    ]
    return np.sort(np.concatenate(by_class))


def _folds(rows: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
    """Give each row that is held out to one of the members that hold it out."""
    held = held_out[rows]
    # Members' shares may overlap. The last of a run of members keeps the folds even.
    owners = (held.astype(np.int8) + (held & ~np.roll(held, -1, axis=1))).argmax(axis=1)
    return [rows[own & (owners == index)] for index, own in enumerate(held.T)]


def _scores(model: Model, logits: np.ndarray) -> np.ndarray:
    """Return log-odds with the rows first, or log-probabilities of several classes.

    Rounding hides the order of the sums, so that equal rows tie.
    """
    log_odds = model.combine(NUMPY, logits)
    scores = log_odds[0] if len(log_odds) == 1 else log_softmax(log_odds, axis=0).T
    return scores.astype(np.float32).astype(np.float64)
