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
from skimbal._utils.parallel import single_threaded_blas

# The groups of each class that must be held out, if the members between them hold out
# every row, and if they do not.
MIN_GROUPS_OF_ALL, MIN_GROUPS_OF_PART = 5, 500
# More rows than this are sampled, as far as that leaves each class so many groups.
MAX_SCORED_ROWS, MIN_SAMPLED_GROUPS = 1_000_000, 2000


def holds_out_enough(config: Config, data: TrainingData) -> bool:
    """Return whether the members' rows will tune a rule as well as folds would."""
    fraction, n_groups = config.validation_fraction, _fewest_groups(data)
    if n_groups < min_groups_to_split(data.groups, fraction):
        return False
    share = config.n_members * fraction
    if share < 1:
        return share * n_groups >= MIN_GROUPS_OF_PART
    return n_groups >= MIN_GROUPS_OF_ALL


@single_threaded_blas
def score_out_of_fold(model: Model, validation: Validation) -> OutOfFold:
    """Score real rows, each by a member that held it out, in the units of the model.

    The whole ensemble's scores are less spread than a member's, and its target
    encodings rest on more rows. So each member's scores are matched to the ensemble's,
    on rows that the member trained on. On the rows that it held out, the ensemble's
    scores are optimistic, since the other members trained on them.
    """
    encoded, rng = validation.encoded, np.random.default_rng(0)
    data, is_held_out = encoded.data, cast(np.ndarray, validation.is_held_out)
    scored = _rows_to_score(data, rng)
    reference = balanced_sample([scored], MAX_REFERENCE_ROWS, rng).rows
    shared_logits = batch_logits(model.ensemble, encoded, encoded.matrix, reference)
    target = _scores(model, shared_logits)

    folds, scores = _folds(scored, is_held_out), []
    for index, rows in enumerate(folds):
        if not len(rows):
            continue
        member, matrix = model.ensemble.member(index), validation.matrix_for(index)
        trained = ~is_held_out[reference, index]
        if matrix is encoded.matrix:
            source_logits = shared_logits[[index]][..., trained]
        else:
            source_logits = batch_logits(member, encoded, matrix, reference[trained])
        unmatched = _scores(model, batch_logits(member, encoded, matrix, rows))
        source = _scores(model, source_logits)
        scores.append(match_quantiles(unmatched, source, target[trained]))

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


def _folds(rows: np.ndarray, is_held_out: np.ndarray) -> list[np.ndarray]:
    """Give each row that is held out to one of the members that hold it out."""
    held = is_held_out[rows]
    # Where shares overlap, neighbouring members hold out the same row. Giving it to
    # the last of them keeps the folds even.
    is_last = held & ~np.roll(held, -1, axis=1)
    owners = np.where(is_last.any(axis=1), is_last.argmax(axis=1), 0)
    return [rows[mask & (owners == index)] for index, mask in enumerate(held.T)]


def _scores(model: Model, logits: np.ndarray) -> np.ndarray:
    """Return log-odds with the rows first, or log-probabilities of several classes.

    Rounding hides the order of the sums, so that equal rows tie.
    """
    log_odds = model.combine(NUMPY, logits)
    scores = log_odds[0] if len(log_odds) == 1 else log_softmax(log_odds, axis=0).T
    return scores.astype(np.float32).astype(np.float64)
