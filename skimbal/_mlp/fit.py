"""Training a model: a whole fit, and one more chunk of `partial_fit`."""

import sys
from collections import deque
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from tqdm.auto import tqdm

from skimbal._encoding.encoded_data import EncodedData
from skimbal._encoding.fit import fit_encoder
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.config import Config
from skimbal._mlp.early_stopping import EarlyStopping, Validation, choose_validation
from skimbal._mlp.history import Metrics, Outputs, append_epoch
from skimbal._mlp.initialization import (
    initial_optimizer,
    initial_state,
    univariate_scales,
)
from skimbal._mlp.sampling import MIN_STEPS, Epoch, plan_epochs, shuffled_epochs
from skimbal._mlp.state import OptimizerState, TrainingState
from skimbal._utils.backend import start_tensorflow
from skimbal._utils.parallel import single_threaded_blas

if TYPE_CHECKING:
    from skimbal._mlp.engine import Engine

# The training metrics are read off the end of a longer epoch.
MAX_MEASURED_ROWS = 2**17


@dataclass(frozen=True)
class FitResult:
    """A trained model, and the rows behind it, which the estimator does not keep."""

    state: TrainingState
    encoded: EncodedData
    validation: Validation | None = None


@single_threaded_blas
def fit(
    config: Config, data: TrainingData, validation_data: TrainingData | None, seed: int
) -> FitResult:
    """Train a new model, and keep its best epoch if there is early stopping."""
    config, rng = config.for_rows(len(data)), np.random.default_rng(seed)

    # Fit the encoding, draw the members' weights, and set validation rows aside.
    encoded = _fit_encoder(config, data, rng).cached()
    state = initial_state(config, encoded, seed, rng).with_data(config, encoded)
    validation = choose_validation(config, encoded, validation_data, rng)

    # Plan the batches, and compile the training step.
    schedule = plan_epochs(config, encoded, rng)
    scales = univariate_scales(config, encoded, validation.is_held_out)
    engine = _engine_class()(
        config,
        state,
        initial_optimizer(state, scales),
        n_rows=schedule.n_rows,
        rng=rng,
        member_encodings=validation.member_encodings,
    )

    # Train. After each epoch, validate and calibrate the members.
    stopping, history = EarlyStopping(config, state.class_weight), state.history
    epochs = schedule.epochs
    bar = tqdm(epochs, "Epochs", schedule.n_epochs) if config.verbose else None
    for epoch in bar or epochs:
        seen = _train_epoch(state, engine, encoded, epoch, validation.is_held_out)
        metrics = _metrics(config, state, seen)
        if validation.has_rows:
            ensemble = engine.ensemble()
            outputs = validation.outputs(ensemble)
            metrics |= _metrics(config, state, outputs, prefix="val_")
            stopping.update(ensemble, outputs)
        history = append_epoch(history, metrics)
        if bar:
            bar.set_postfix({k: v for k, v in metrics.items() if "loss" in k})
        if stopping.should_stop:
            break

    if (best := stopping.best) is None:
        state = state.with_weights(config, engine.ensemble(), state.calibration)
    else:
        state = state.with_weights(config, best.ensemble, best.calibration, best.epoch)
        if validation_data is not None:  # whose classes may have other shares
            state = state.calibrated_on(validation_data.labels)
    return FitResult(replace(state, history=history), encoded, validation)


@single_threaded_blas
def fit_first_chunk(config: Config, data: TrainingData, seed: int) -> FitResult:
    """Choose the features from the first rows of a stream, and train on those."""
    rng = np.random.default_rng(seed)
    encoded = _fit_encoder(config, data, rng)
    state = initial_state(config.for_rows(len(data)), encoded, seed, rng)
    return _train_one_pass(config, state, encoded)


@single_threaded_blas
def fit_next_chunk(
    config: Config, data: TrainingData, state: TrainingState
) -> FitResult:
    """Add more rows to a model's target encodings, and train on them."""
    encoder, totals = state.model.encoder, state.class_totals + data.labels.totals
    mean_weight = totals.sum() / (state.n_rows + data.labels.sizes.sum())
    data = replace(data, time_folds=encoder.time_folds, mean_weight=mean_weight)
    return _train_one_pass(config, state, EncodedData.from_training_data(data, encoder))


def resumed_optimizer(config: Config, state: TrainingState) -> OptimizerState:
    """Return the optimiser's state or, as `fit` keeps none, one of as many steps."""
    if state.optimizer is not None:
        return state.optimizer
    n_steps = max(state.n_rows / config.batch_size, MIN_STEPS) if state.n_rows else 0
    return initial_optimizer(state, n_steps=n_steps)


def check_same_networks(config: Config, state: TrainingState) -> None:
    """Refuse options that the networks so far cannot be trained further with."""
    ensemble = state.model.ensemble
    if (
        config.hidden_layer_sizes != ensemble.hidden_sizes
        or config.n_members != ensemble.n_members
        or config.raw != state.model.schema.raw
        or not np.array_equal(
            np.array(config.monotonic_cst), np.array(state.monotonic_cst)
        )
    ):
        raise ValueError(
            "monotonic_cst, hidden_layer_sizes, n_estimators and encoding cannot "
            "change between calls to partial_fit. Set them back, or call fit to "
            "start again."
        )


def _fit_encoder(
    config: Config, data: TrainingData, rng: np.random.Generator
) -> EncodedData:
    encoded = fit_encoder(data, rng, config.monotonic_columns)
    if config.verbose:
        print(encoded.encoder.describe(encoded.data.table.schema), file=sys.stderr)
    return encoded


def _train_one_pass(
    config: Config, state: TrainingState, encoded: EncodedData
) -> FitResult:
    """Visit each row of a chunk once, and keep the calibration and the optimiser."""
    optimizer = resumed_optimizer(config, state)
    state = state.with_data(config, encoded)
    # A batch under half full takes that share of a step, so a few rows count little.
    rows_per_step = min(config.batch_size / 2, state.n_rows)
    config = config.for_rows(len(encoded.data))

    rng = np.random.default_rng([state.seed, state.n_rows])
    schedule = shuffled_epochs(encoded.labels.class_rows, 1, rng)
    engine = _engine_class()(
        config, state, optimizer, schedule.n_rows, rng, rows_per_step=rows_per_step
    )
    seen = _train_epoch(state, engine, encoded, next(schedule.epochs))
    metrics = _metrics(config, state, seen)
    state = replace(
        state.with_weights(config, engine.ensemble(), state.calibration),
        history=append_epoch(state.history, metrics),
        optimizer=engine.optimizer_state(),
    )
    return FitResult(state, encoded)


def _train_epoch(
    state: TrainingState,
    engine: "Engine",
    encoded: EncodedData,
    epoch: Epoch,
    is_held_out: np.ndarray | None = None,
) -> Outputs:
    """Train each member on the rows that it does not hold out.

    Returns the first member's outputs, as it met the rows.
    """
    # This brings the mean weight in the loss to one.
    mean_weight = state.class_weight @ (state.class_totals / state.n_rows)
    class_weight, size = state.class_weight / mean_weight, engine.rows_per_call

    recent: deque[Outputs] = deque(maxlen=MAX_MEASURED_ROWS // size + 1)
    for start in range(0, len(epoch.rows), size):
        rows = epoch.rows[start : start + size]
        labels = encoded.labels[rows]
        weights = labels.row_weights * epoch.importance_weights[start : start + size]
        trains = (
            np.ones((len(rows), 1), bool) if is_held_out is None else ~is_held_out[rows]
        )
        by_member = (weights * class_weight[labels.codes])[:, None] * trains
        logits = engine.train(rows, encoded.features(rows), labels.codes, by_member)
        first = trains[:, 0]
        recent.append(
            Outputs(logits[None, :, first], labels.codes[first], weights[first])
        )
    return Outputs.concatenate(recent)


def _metrics(
    config: Config, state: TrainingState, outputs: Outputs, prefix: str = ""
) -> Metrics:
    config.check_converged(outputs.logits)
    metrics = outputs.metrics(config.gamma, state.class_weight, state.class_totals)
    return {prefix + name: value for name, value in metrics.items()}


def _engine_class() -> "type[Engine]":
    """Import the engine, and with it TensorFlow, only now that there is work for it."""
    start_tensorflow()
    from skimbal._mlp.engine import Engine

    return Engine
