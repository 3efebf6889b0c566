"""Where training starts: random weights, and the optimiser's first state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from skimbal._encoding.encoded_data import EncodedData
from skimbal._mlp.config import Config, class_weights
from skimbal._mlp.losses import best_constant
from skimbal._mlp.model import Calibration, Ensemble, Model
from skimbal._mlp.monotonic import feature_signs, make_monotonic
from skimbal._mlp.sparse_kernel import n_sparse_features
from skimbal._mlp.state import OptimizerState, Parameter, TrainingState

# A compilation takes as long as a thousand steps, so narrow encodings share one.
MIN_ENCODED_WIDTH = 128
# With more rows, equal feature scales do better, as they do not hide interactions.
MAX_UNIVARIATE_ROWS, MAX_UNIVARIATE_ROWS_PER_FEATURE = 5000, 8
# A fit is short if its steps, times the learning rate, add up to less than this.
SHORT_FIT_DISTANCE = 0.5


@dataclass(frozen=True)
class Gains:
    """The sizes of new kernels, where one keeps the variance of a layer's inputs."""

    first: float
    hidden: float
    last: float


# A small first kernel leaves less noise to unlearn from useless features.
DEFAULT_GAINS = Gains(0.25, 1.0, 0.1)
# A short fit cannot grow its weights. Large later kernels make each step count.
SHORT_FIT_GAINS = Gains(0.05, 1.5, 5.0)


def initial_state(
    config: Config,
    encoded: EncodedData,
    seed: int,
    rng: np.random.Generator,
) -> TrainingState:
    """Draw a model that has seen no rows, and predicts about the classes' shares."""
    labels, encoder = encoded.labels, encoded.encoder
    config.check_size(encoder.width)
    class_weight = class_weights(config.class_weight, labels.classes, labels.totals)
    # A class with no rows yet counts as having about one.
    one_row = labels.totals.sum() / (labels.sizes.sum() + 1)
    weighted = class_weight * np.maximum(labels.totals, one_row)
    logits = best_constant(weighted / weighted.sum(), config.gamma)

    sizes = encoder.width, *config.hidden_layer_sizes
    gains = SHORT_FIT_GAINS if _is_short(config, len(labels)) else DEFAULT_GAINS
    ensemble = random_ensemble(sizes, config.n_members, logits, rng, gains)
    ensemble = make_monotonic(ensemble, feature_signs(encoder, config.monotonic_cst))
    calibration = Calibration.identity(len(logits))
    return TrainingState(
        Model(encoded.data.table.schema, encoder, ensemble, config.gamma, calibration),
        labels.classes,
        class_totals=np.zeros(len(labels.classes)),
        n_rows=0,
        class_weight=class_weight,
        monotonic_cst=config.monotonic_cst,
        seed=seed,
        history={},
        calibration=calibration,
    )


def random_ensemble(
    sizes: Sequence[int],
    n_members: int,
    logits: np.ndarray,
    rng: np.random.Generator,
    gains: Gains = DEFAULT_GAINS,
) -> Ensemble:
    """Draw members of `sizes` features and hidden units, which start near `logits`."""
    kernels, biases = [], []
    for n_inputs, n_outputs in pairwise([*sizes, len(logits)]):
        shape = n_members, n_outputs, n_inputs
        kernels.append(rng.standard_normal(shape, np.float32) / n_inputs**0.5)
        biases.append(np.zeros((n_members, n_outputs, 1), np.float32))
    kernels[0] *= gains.first
    for kernel in kernels[1:-1]:
        kernel *= gains.hidden
    kernels[-1] *= gains.last
    biases[-1][:] = logits[:, None]
    kernels[0] = kernels[0].reshape(-1, sizes[0])
    return Ensemble(tuple(kernels), tuple(biases))


def initial_optimizer(
    state: TrainingState, scales: np.ndarray | None = None, n_steps: float = 0
) -> OptimizerState:
    """Start without momentum, from the model's weights and any feature `scales`.

    Encoded features are strongly correlated, which suits Muon (Jordan et al. 2024) for
    the hidden kernels. Everything else takes AdamW steps.
    """
    model, is_encoded = state.model, not state.model.schema.raw
    signs = feature_signs(model.encoder, state.monotonic_cst)
    n_features = model.encoder.width - n_sparse_features(model.encoder, signs)
    width = _padded(max(n_features, MIN_ENCODED_WIDTH if is_encoded else 1))

    first, *rest = model.ensemble.kernels
    first = np.pad(first[:, :n_features], ((0, 0), (0, width - n_features)))
    *hidden, last = first, *rest
    padded_scales = np.ones((model.ensemble.n_members, 1, width))
    if scales is not None:
        padded_scales[:, 0, :n_features] = scales
    return OptimizerState(
        kernels=(
            *(Parameter.from_value(kernel, muon=is_encoded) for kernel in hidden),
            Parameter.from_value(last),
        ),
        biases=tuple(map(Parameter.from_value, model.ensemble.biases)),
        scales=(Parameter.from_value(padded_scales),) if is_encoded else (),
        n_steps=np.array(n_steps, np.float32),
    )


def univariate_scales(
    config: Config, encoded: EncodedData, is_held_out: np.ndarray | None
) -> np.ndarray | None:
    """On small data, start each feature's scale from its univariate z-score.

    Returns an array of (members, features), each from rows that the member trains on.
    """
    labels, width = encoded.labels, encoded.encoder.width
    most = min(MAX_UNIVARIATE_ROWS, MAX_UNIVARIATE_ROWS_PER_FEATURE * width)
    if config.raw or len(labels) > most or encoded.is_sparse:
        return None
    features = encoded.features(np.arange(len(labels)))
    is_class = labels.codes == np.flatnonzero(labels.sizes)[:, None]
    if is_held_out is None:
        is_held_out = np.zeros((len(labels), config.n_members), bool)

    scales = []
    for trains in ~is_held_out.T & (labels.row_weights > 0):
        shares = is_class[:, trains].mean(axis=1, keepdims=True)
        residuals = trains * (is_class - shares)
        class_variances = (residuals**2).sum(axis=1) / trains.sum()
        variances = np.outer(class_variances, trains @ features**2)
        z_scores = np.abs(residuals @ features) / np.sqrt(variances + 1e-9)
        scale = 1 + z_scores.max(axis=0)
        scales.append(scale / np.sqrt(np.mean(scale**2)))
    return np.array(scales)


def _is_short(config: Config, n_rows: int) -> bool:
    """Return whether Adam's steps add up to less than the weights need to grow."""
    if not config.raw or config.max_epochs is None:
        return False
    n_steps = config.max_epochs * math.ceil(n_rows / config.batch_size)
    return n_steps * config.learning_rate < SHORT_FIT_DISTANCE


def _padded(n_features: int) -> int:
    """Round up to a power of two or, for wide input, to a few steps between two."""
    power = max(16, 2 ** math.ceil(math.log2(n_features)))
    unit = min(power, max(256, power // 8))
    return math.ceil(n_features / unit) * unit
