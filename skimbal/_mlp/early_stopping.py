"""Early stopping: the validation rows, and the calibrated checkpoint of each epoch.

Unless the user gives `X_val`, each member holds out another share of the training rows,
as in cross-validation. So every row trains most members, and validates the rest.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import minimize

from skimbal._encoding.base import AugmentedMatrix
from skimbal._encoding.encoded_data import EncodedData, MemberEncodings
from skimbal._encoding.product import FastProduct
from skimbal._encoding.training_data import TrainingData
from skimbal._mlp.config import Config
from skimbal._mlp.history import Outputs
from skimbal._mlp.losses import one_hot
from skimbal._mlp.model import Calibration, Ensemble, mean_log_odds
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Sample, balanced_sample, check_classes
from skimbal._utils.metrics import effective_sample_size
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import row_slices
from skimbal._utils.splits import hold_out

# Validation takes a sample of so many rows, or fewer if each has many logits.
MAX_VALIDATION_ROWS, MAX_VALIDATION_LOGITS = 100_000, 2**23


@dataclass(frozen=True)
class Validation:
    """Rows that the members which score them do not train on."""

    encoded: EncodedData  # the user's validation rows, or else all the training rows
    sample: Sample  # those that are scored after each epoch
    is_held_out: np.ndarray | None = None  # (training rows, members)
    member_encodings: MemberEncodings | None = None

    @classmethod
    def empty(cls, encoded: EncodedData) -> Self:
        return cls(encoded, Sample(np.arange(0), np.empty(0)))

    @property
    def has_rows(self) -> bool:
        return len(self.sample.rows) > 0

    def outputs(self, ensemble: Ensemble) -> Outputs:
        """Run the members on their validation rows."""
        rows = self.sample.rows
        if self.is_held_out is None:
            return self._outputs(ensemble, 0, rows)
        by_member = [
            self._outputs(ensemble.member(member), member, rows[is_own])
            for member, is_own in enumerate(self.is_held_out[rows].T)
            if is_own.any()
        ]
        return Outputs.concatenate(by_member)

    def matrix_for(self, member: int) -> AugmentedMatrix:
        """Return the rows with one member's own target encodings."""
        if self.member_encodings is None:
            return self.encoded.matrix
        return self.member_encodings.matrix(member, self.encoded.matrix)

    def _outputs(self, ensemble: Ensemble, member: int, rows: np.ndarray) -> Outputs:
        encoded, labels = self.encoded, self.encoded.labels[rows]
        if encoded.cache is None:
            logits = batch_logits(ensemble, encoded, self.matrix_for(member), rows)
        else:
            parts = [
                ensemble.logits(NUMPY, self._cached_features(member, rows[part]))
                for part in row_slices(len(rows), encoded.encoder.width)
            ]
            logits = np.concatenate(parts, axis=-1)
        weights = labels.row_weights * self.sample.class_weight[labels.codes]
        return Outputs(logits.astype(np.float64), labels.codes, weights)

    def _cached_features(self, member: int, rows: np.ndarray) -> np.ndarray:
        features, encodings = self.encoded.features(rows), self.member_encodings
        if encodings is not None:
            features[:, : encodings.encoder.width] = encodings.features(member, rows)
        return features


def batch_logits(
    ensemble: Ensemble, encoded: EncodedData, matrix: AugmentedMatrix, rows: np.ndarray
) -> np.ndarray:
    """Return the members' logits for some rows, without forming their features."""
    product = FastProduct.from_kernel(encoded.encoder, ensemble.first_kernel)
    return product.map(partial(ensemble.logits_from_product, NUMPY), matrix, rows)


def choose_validation(
    config: Config,
    encoded: EncodedData,
    given: TrainingData | None,
    rng: np.random.Generator,
) -> Validation:
    """Validate on the user's rows if any are `given`, or as early stopping needs."""
    if given is None and config.early_stopping:
        return _hold_rows_out(config, encoded, rng)
    if given is None:
        return Validation.empty(encoded)
    labels = given.labels
    if config.early_stopping:
        check_classes(labels.classes[labels.totals > 0], "y_val")
    return Validation(
        EncodedData.from_new_data(given, encoded.encoder).cached(),
        _sample(labels.class_rows, rng),
    )


def _sample(class_rows: list[np.ndarray], rng: np.random.Generator) -> Sample:
    size = min(MAX_VALIDATION_ROWS, MAX_VALIDATION_LOGITS // len(class_rows))
    return balanced_sample(class_rows, size, rng)


def min_groups_to_split(groups: Groups, fraction: float) -> float:
    """Return the size below which a class stays whole in training.

    That is where `fraction` leaves under one row on a side, give or take its rounding.
    The user's groups are few but large, so two of those are worth splitting.
    """
    return 2 if groups.given else 0.999 / min(fraction, 1 - fraction)


def _hold_rows_out(
    config: Config, encoded: EncodedData, rng: np.random.Generator
) -> Validation:
    """Give each member its share of the real rows, if two classes have any to spare."""
    data, fraction = encoded.data, config.validation_fraction
    real, min_groups = data.real_labels, min_groups_to_split(data.groups, fraction)
    is_held_out = hold_out(
        real, data.groups, fraction, config.n_members, rng, min_groups
    )
    if data.parents is not None:  # nor may it train on rows that were made from those
        is_held_out = np.concatenate(
            [is_held_out, is_held_out[data.parents].any(axis=1)]
        )

    class_rows = [rows[is_held_out[rows].any(axis=1)] for rows in real.class_rows]
    is_split = np.array([len(rows) > 0 for rows in class_rows])
    if config.early_stopping != "auto" and not is_split.all():
        code = is_split.argmin()
        raise ValueError(
            f"Class {real.classes.tolist()[code]!r} has "
            f"{data.groups.per_class(real)[code]} {data.groups.noun}, too few to hold "
            f"out {fraction:.0%} of them. Use early_stopping='auto' or False, or pass "
            "X_val."
        )
    if is_split.sum() < 2:
        return Validation.empty(encoded)

    sample = _sample(class_rows, rng)
    # A class keeps the weight that an oversampler gave it.
    oversampled = data.labels.sizes / np.maximum(real.sizes, 1)
    sample = Sample(sample.rows, sample.class_weight * oversampled)
    return Validation(
        encoded, sample, is_held_out, encoded.member_encodings(is_held_out)
    )


@dataclass(frozen=True)
class Checkpoint:
    """The members after an epoch, calibrated on the validation rows."""

    epoch: int  # counted from one
    ensemble: Ensemble
    calibration: Calibration
    loss: float


class EarlyStopping:
    """Keeps the best checkpoint, and says when it has stopped improving.

    Checkpoints compete on their log loss after calibration, so that growing
    overconfidence does not stop a model whose ranking still improves.
    """

    def __init__(self, config: Config, class_weight: np.ndarray) -> None:
        self._config, self._class_weight, self._epoch = config, class_weight, 0
        self.best: Checkpoint | None = None

    def update(self, ensemble: Ensemble, outputs: Outputs) -> None:
        """Take the members after one more epoch, and their validation outputs."""
        self._epoch += 1
        if self._config.early_stopping:
            latest = self._calibrate(ensemble, outputs)
            if self.best is None or latest.loss < self.best.loss:
                self.best = latest

    @property
    def should_stop(self) -> bool:
        patience = self._config.n_iter_no_change
        return self.best is not None and self._epoch - self.best.epoch >= patience

    def _calibrate(self, ensemble: Ensemble, outputs: Outputs) -> Checkpoint:
        """Fit the scale and offsets that minimise the weighted log loss of `outputs`.

        A weak prior holds them near the identity when there are few rows. Classes with
        no validation rows are left out, and keep an offset of zero.
        """
        logits = mean_log_odds(NUMPY, outputs.logits, self._config.gamma)
        targets = one_hot(NUMPY, outputs.codes, len(logits))
        present = targets.any(axis=1) | (len(logits) == 1)
        weights = outputs.weights * self._class_weight[outputs.codes]
        loss = _LogLoss(logits[present], targets[present], weights / weights.max())

        bounds = [(0.05 - 1, None)] + [(None, None)] * np.count_nonzero(present)
        best = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-7)
        found, offsets = loss.calibration(best.x), np.zeros(len(logits))
        offsets[present] = found.offsets
        calibration = replace(found, offsets=offsets)
        return Checkpoint(self._epoch, ensemble, calibration, float(best.fun))


class _LogLoss:
    """The penalised log loss and its gradient, in steps from the identity.

    The first is that of the scale. Each offset's is in units of its class's curvature,
    without which hundreds of classes would take hundreds of iterations.
    """

    def __init__(
        self, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> None:
        self._n_effective = effective_sample_size(weights)
        self._logits, self._weights = logits, weights / weights.sum()
        # The labels enter the loss only through these sums.
        self._shares = targets @ self._weights
        self._own_logit = np.einsum("kr,kr,r", logits, targets, self._weights)
        self._units = np.append(1, (self._shares + 2 / self._n_effective) ** -0.5)

    def calibration(self, steps: np.ndarray) -> Calibration:
        shift = steps * self._units
        return Calibration(float(1 + shift[0]), shift[1:])

    def __call__(self, steps: np.ndarray) -> tuple[float, np.ndarray]:
        found, weights = self.calibration(steps), self._weights
        z = found.transform(self._logits)
        top = z.max(axis=0, initial=0 if len(z) == 1 else -np.inf)
        odds = np.exp(np.subtract(z, top, out=z), out=z)
        totals = odds.sum(axis=0) + (np.exp(-top) if len(z) == 1 else 0)
        loss = weights @ (np.log(totals) + top)
        loss -= found.scale * self._own_logit + found.offsets @ self._shares

        by_row = weights / totals
        in_scale = np.einsum("kr,kr->r", odds, self._logits) @ by_row - self._own_logit
        gradient = np.append(in_scale, odds @ by_row - self._shares)
        shift = steps * self._units
        pull = shift / self._n_effective
        return loss + pull @ shift, (gradient + 2 * pull) * self._units
