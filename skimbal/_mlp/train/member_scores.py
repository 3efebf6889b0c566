"""The scores that the members gave to the rows they held out, for tuning a rule."""

from functools import partial
from typing import cast

import numpy as np
from scipy.special import log_softmax

from skimbal._encoding.widened import Values
from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.losses import undo_focal
from skimbal._mlp.model import Model
from skimbal._mlp.serve.projection import Projection
from skimbal._mlp.train.kinship import Kinship
from skimbal._mlp.train.recipe import Recipe
from skimbal._mlp.train.validation import Validation
from skimbal._utils.labels import balanced_sample
from skimbal._utils.namespace import NUMPY
from skimbal._utils.out_of_fold import MAX_REFERENCE_ROWS, OutOfFold, match_quantiles

# Members that leave some rows out must hold out this many bundles of each class.
MIN_PARTIAL_EVIDENCE = 500
# More rows than this are sampled, as far as that leaves each class so many bundles.
MAX_SCORED_ROWS, MIN_SAMPLED_EVIDENCE = 1_000_000, 2000


def holds_out_enough(recipe: Recipe, kinship: Kinship) -> bool:
    """Return whether the held-out rows will tune a rule as well as folds would."""
    n_members, fraction = recipe.n_members, recipe.validation_fraction
    return (
        kinship.can_share_out(n_members, fraction)
        or min(n_members * fraction, 1) * kinship.fewest_bundles >= MIN_PARTIAL_EVIDENCE
    )


def score_held_out(model: Model, validation: Validation, kinship: Kinship) -> OutOfFold:
    """Score real rows, each by a member that held it out, in the units of the model.

    Each member's scores are aligned to the members' average, which is less spread, and
    whose statistics of the labels rest on more rows. The rows that set that map keep
    their cross-fitted features: as they are served, they would carry their own labels.
    They are rows that the member trained on. One that it held out is known to the other
    members, whose average moves it away from the boundary, as it moves no new row.
    """
    rng = np.random.default_rng(0)
    real = _rows_to_score(kinship, rng)
    reference = balanced_sample([real], MAX_REFERENCE_ROWS, rng).rows
    shared = validation.examples.values
    by_member = _log_odds(model, model.ensemble, shared, reference)
    average = _comparable(by_member.mean(axis=0))

    folds, scores = validation.folds(real), []
    for index, rows in enumerate(folds):
        if not len(rows):
            continue
        member, values = model.ensemble.member(index), validation.values_for(index)
        (own,) = _log_odds(model, member, values, rows)
        if values is shared:
            source = by_member[index]
        else:
            (source,) = _log_odds(model, member, values, reference)
        trained = ~cast(np.ndarray, validation.held)[reference, index]
        source = _comparable(source)[trained]
        scores.append(match_quantiles(_comparable(own), source, average[trained]))
    rows = np.concatenate(folds)
    return OutOfFold(
        rows, np.concatenate(scores), tuple(map(len, folds)), kinship.bundles[rows]
    )


def _rows_to_score(kinship: Kinship, rng: np.random.Generator) -> np.ndarray:
    """Take the same share of each class, so that the rows need no weights."""
    share = max(
        MAX_SCORED_ROWS / kinship.real.sizes.sum(),
        MIN_SAMPLED_EVIDENCE / kinship.fewest_bundles,
    )
    by_class = [
        balanced_sample([rows], round(share * len(rows)), rng).rows
        for rows in kinship.real.class_rows
    ]
    return np.sort(np.concatenate(by_class))


def _log_odds(
    model: Model, members: Ensemble, values: Values, rows: np.ndarray
) -> np.ndarray:
    """Return each member's calibrated log-odds, as (members, outputs, rows)."""
    projection = Projection.of(model.encoder, members.first_kernel, np.float64)
    logits = projection.map(partial(members.logits_from_product, NUMPY), values, rows)
    return model.calibration.apply(undo_focal(NUMPY, logits, model.gamma, axis=1))


def _comparable(log_odds: np.ndarray) -> np.ndarray:
    """Put the rows first, and take away what does not tell rows or classes apart.

    Rounding hides the order of the sums, so that equal rows tie.
    """
    scores = log_odds[0] if len(log_odds) == 1 else log_softmax(log_odds, axis=0).T
    return scores.astype(np.float32).astype(np.float64)
