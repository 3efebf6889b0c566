"""From examples to a trained model: in one fit, or a chunk at a time."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from skimbal._encoding.directions import feature_signs
from skimbal._mlp.ensemble import SHORT_GAINS, USUAL_GAINS, Ensemble
from skimbal._mlp.losses import best_constant
from skimbal._mlp.model import Calibration, Model
from skimbal._mlp.train.epochs import Loop, Outcome
from skimbal._mlp.train.examples import Examples
from skimbal._mlp.train.gates import first_gates
from skimbal._mlp.train.history import Figures, History
from skimbal._mlp.train.kinship import Kinship
from skimbal._mlp.train.monotone import within_bounds
from skimbal._mlp.train.pilot import likeness
from skimbal._mlp.train.recipe import Recipe, class_weights
from skimbal._mlp.train.result import Tally, TrainedModel
from skimbal._mlp.train.schedule import MIN_STEPS, Schedule, budget, passes
from skimbal._mlp.train.state import Setup
from skimbal._mlp.train.validation import Validation
from skimbal._mlp.train.wide_kernel import n_wide_features
from skimbal._utils.backend import start_tensorflow

if TYPE_CHECKING:
    from skimbal._mlp.train.engine import Engine


def untrained(
    recipe: Recipe, examples: Examples, seed: int, rng: np.random.Generator
) -> TrainedModel:
    """Draw a model that has seen no rows, and predicts about the classes' shares."""
    labels = examples.labels
    class_weight = class_weights(recipe.class_weight, labels.classes, labels.totals)
    # A class with no rows yet counts as having about one.
    least = labels.totals.sum() / (labels.sizes.sum() + 1)
    weighted = class_weight * np.maximum(labels.totals, least)
    logits = best_constant(weighted / weighted.sum(), recipe.gamma)
    sizes = examples.encoder.width, *recipe.hidden_layer_sizes
    recipe.for_rows(len(labels)).check_memory(examples.encoder.width)
    gains = SHORT_GAINS if recipe.is_short(len(labels)) else USUAL_GAINS
    drawn = Ensemble.draw(sizes, recipe.n_members, logits, rng, gains)
    model = Model(
        examples.schema,
        examples.encoder,
        within_bounds(drawn, feature_signs(examples.encoder)),
        recipe.gamma,
        Calibration.identity(len(logits)),
    )
    return TrainedModel(
        labels.classes,
        model,
        model.calibration,
        class_weight,
        History(Figures.unmeasured(0)),
        best_epoch=None,
        seed=seed,
        tally=Tally(np.zeros(len(labels.classes)), n_rows=0),
        optimizer=None,
    )


def train(
    recipe: Recipe,
    start: TrainedModel,
    examples: Examples,
    kinship: Kinship,
    validation: Validation | None,
    rng: np.random.Generator,
) -> TrainedModel:
    """Train for the recipe's epochs, or until the validation rows say to stop."""
    start = _taking_in(recipe, start, examples)
    recipe = recipe.for_rows(len(examples.labels))
    examples = examples.for_many_visits()
    validation = validation and validation.beside(examples)
    schedule = _schedule(recipe, examples, kinship, rng)
    held = None if validation is None else validation.held
    own = None if validation is None else validation.member_features
    setup = Setup(
        gates=None if recipe.raw else first_gates(examples, held, recipe.n_members),
        n_own_features=0 if own is None else own.encoder.width,
    )
    engine = _engine(recipe, start, schedule, rng, setup)
    loop = Loop(recipe, engine, examples, start.tally, start.class_weight, validation)
    return _after(recipe, start, loop.run(schedule, start.history))


def train_further(
    recipe: Recipe, start: TrainedModel, examples: Examples
) -> TrainedModel:
    """Train for one pass over a chunk of rows, and keep the calibration.

    A batch under half full takes that share of a step, so a few rows count little.
    """
    steps_before = 0.0
    if start.tally.n_rows:  # a fit keeps no optimiser, but took about this many steps
        steps_before = max(start.tally.n_rows / recipe.batch_size, MIN_STEPS)
    start = _taking_in(recipe, start, examples)
    setup = Setup(min(recipe.batch_size / 2, start.tally.n_rows), steps_before)
    recipe = recipe.for_rows(len(examples.labels))

    rng = np.random.default_rng([start.seed, start.tally.n_rows])
    schedule = passes(examples.labels.class_rows, 1, rng)
    engine = _engine(recipe, start, schedule, rng, setup)
    loop = Loop(recipe, engine, examples, start.tally, start.class_weight)
    trained = _after(recipe, start, loop.run(schedule, start.history))
    return replace(trained, optimizer=engine.state())


def _taking_in(recipe: Recipe, start: TrainedModel, examples: Examples) -> TrainedModel:
    """Take in the examples: their levels, and their share in the classes' weights."""
    model = replace(start.model, schema=examples.schema, encoder=examples.encoder)
    tally = start.tally.plus(examples.labels)
    class_weight = class_weights(recipe.class_weight, start.classes, tally.totals)
    return replace(start, model=model, tally=tally, class_weight=class_weight)


def _schedule(
    recipe: Recipe, examples: Examples, kinship: Kinship, rng: np.random.Generator
) -> Schedule:
    class_rows = examples.labels.class_rows
    if recipe.max_epochs is not None:
        return passes(class_rows, recipe.max_epochs, rng)
    pilot = None if recipe.raw else partial(likeness, examples, rng)
    return budget(class_rows, kinship.n_distinct, recipe.batch_size, pilot, rng)


def _engine(
    recipe: Recipe,
    start: TrainedModel,
    schedule: Schedule,
    rng: np.random.Generator,
    setup: Setup,
) -> "Engine":
    start_tensorflow()
    from skimbal._mlp.train.engine import Engine  # imports TensorFlow

    encoder = start.model.encoder
    setup = setup._replace(
        signs=feature_signs(encoder),
        n_wide_features=n_wide_features(encoder, start.optimizer),
    )
    return Engine(
        recipe, start.model.ensemble, schedule.n_rows, rng, start.optimizer, setup
    )


def _after(recipe: Recipe, start: TrainedModel, outcome: Outcome) -> TrainedModel:
    """Return the model that a run of the loop has made of `start`."""
    best = outcome.best
    calibration = start.calibration if best is None else best.calibration
    corrected = calibration.divided_by(start.class_weight)
    model = replace(
        start.model,
        ensemble=outcome.ensemble,
        gamma=recipe.gamma,
        calibration=corrected if recipe.prior_correction else calibration,
    )
    return replace(
        start,
        model=model,
        calibration=calibration,
        history=outcome.history,
        best_epoch=None if best is None else best.epoch,
    )
