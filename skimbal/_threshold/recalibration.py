"""A tuned model for another base rate: the classifier's offsets, and then its rule.

With new labelled rows, the rule is tuned on those. With only a prevalence, the stored
held-out rows stand for the new population: their scores take the classifier's offsets,
and each class is weighted to its new share.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.special import logit

from skimbal._groups.related import LabelledRows
from skimbal._threshold.model import TunedModel
from skimbal._threshold.objectives import Objective
from skimbal._threshold.scores import HeldOut, Response
from skimbal._threshold.tuning import Tuning
from skimbal._utils.priors import (
    HasPriors,
    Prevalence,
    as_output_offsets,
    bayes_offsets,
    class_shares,
    fit_offsets,
    read_prevalence,
)
from skimbal._utils.unwrap import unwrap, with_last_step


def recalibrate_on_labelled(
    model: TunedModel, objective: Objective, rows: LabelledRows
) -> TunedModel:
    """Fit the offsets and the rule on new labelled rows."""
    priors = class_shares(rows.labels)
    scored = model.response.score_rows(model.estimator, rows.X, rows.labels)
    shifted = _with_priors(model, priors, _fit_offsets(model, scored))
    return shifted.retune_on_labelled(model.goal, objective, rows)


def recalibrate_to_prevalence(
    model: TunedModel, objective: Objective, prevalence: Prevalence
) -> TunedModel:
    """Fit the offsets and the rule on the held-out rows, reweighted by class."""
    goal, tuning, old = model.goal, model.tuning, _classifier(model)._priors()
    if (held_out := tuning.held_out) is None:
        priors = read_prevalence(prevalence, goal.classes, old, goal.positive)
        offsets = bayes_offsets(old, priors)
    else:
        shares = class_shares(held_out.labels)
        priors = read_prevalence(prevalence, goal.classes, shares, goal.positive)
        # Fitted at the new shares, the offsets would rest on a few heavy rows.
        sampled = held_out.as_sampled()
        offsets = _fit_offsets(model, sampled)
        offsets += bayes_offsets(class_shares(sampled.labels), priors)
        held_out = _shifted(model.response, held_out, offsets).reweighted(priors)
    if (unlabelled := tuning.unlabelled) is not None:
        unlabelled = _shifted(model.response, unlabelled, offsets)
    tuning = Tuning(tuning.rule, held_out, unlabelled=unlabelled)
    shifted = replace(_with_priors(model, priors, offsets), tuning=tuning)
    return shifted.retune(goal, objective)


def _classifier(model: TunedModel) -> HasPriors:
    return cast(HasPriors, unwrap(model.estimator, fitted=True)[-1].estimator)


def _with_priors(
    model: TunedModel, priors: np.ndarray, offsets: np.ndarray
) -> TunedModel:
    classifier = _classifier(model)._with_priors(priors, offsets)
    return replace(model, estimator=with_last_step(model.estimator, classifier))


def _fit_offsets(model: TunedModel, rows: HeldOut) -> np.ndarray:
    log_odds = _log_odds(model.response, rows)
    return fit_offsets(_classifier(model)._priors(), log_odds, rows.labels)


def _shifted(response: Response, rows: HeldOut, offsets: np.ndarray) -> HeldOut:
    """Return the rows with the scores that the recalibrated classifier would give."""
    log_odds = _log_odds(response, rows) + as_output_offsets(offsets)
    scored = response.score_log_odds(log_odds, rows.labels)
    return replace(
        rows, scores=scored.scores, margins=scored.margins, saturation=scored.saturation
    )


def _log_odds(response: Response, rows: HeldOut) -> np.ndarray:
    """Recover the classifier's decision function from the rows' scores."""
    if rows.positive is None:
        return rows.scores
    scores = rows.on_margins().scores
    if response.method == "predict_proba" and rows.margins is None:
        limits = np.finfo(np.float64)
        scores = logit(scores.clip(limits.tiny, 1 - limits.eps))
    return scores if rows.positive == 1 else -scores
