"""Checkpoints, each calibrated on the validation rows and judged by its log loss."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.losses import one_hot, posterior_logits
from skimbal._mlp.model import Calibration
from skimbal._mlp.train.history import Outputs
from skimbal._utils.metrics import effective_sample_size
from skimbal._utils.namespace import NUMPY


@dataclass(frozen=True)
class Checkpoint:
    """The members after an epoch, counted from one."""

    epoch: int
    ensemble: Ensemble
    calibration: Calibration
    loss: float

    @classmethod
    def calibrated(
        cls,
        epoch: int,
        ensemble: Ensemble,
        outputs: Outputs,
        gamma: float,
        class_weight: np.ndarray,
    ) -> Self:
        """Fit the scale and offsets that minimise the weighted log loss of `outputs`.

        A weak prior holds them near the identity when there are few rows. Classes with
        no validation rows are left out, and keep an offset of zero.
        """
        logits = posterior_logits(NUMPY, outputs.logits, gamma)
        targets = one_hot(NUMPY, outputs.codes, len(logits))
        present = targets.any(axis=1) | (len(logits) == 1)
        weights = outputs.weights * class_weight[outputs.codes]
        objective = _LogLoss(logits[present], targets[present], weights / weights.max())

        bounds = [(0.05, None)] + [(None, None)] * np.count_nonzero(present)
        best = minimize(
            objective, objective.identity, jac=True, bounds=bounds, tol=1e-7
        )
        offsets = np.zeros(len(logits))
        offsets[present] = best.x[1:]
        calibration = Calibration(float(best.x[0]), offsets)
        return cls(epoch, ensemble, calibration, float(best.fun))


class _LogLoss:
    """The log loss and its gradient, as a function of the scale and the offsets."""

    def __init__(
        self, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> None:
        self._logits, self._targets = logits, targets
        self._n_effective = effective_sample_size(weights)
        self._weights = weights / weights.sum()
        self.identity = np.append(1.0, np.zeros(len(logits)))

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        z = Calibration(parameters[0], parameters[1:]).apply(self._logits)
        log_total = NUMPY.softplus(z[0]) if len(z) == 1 else NUMPY.logsumexp(z, axis=0)
        loss = (self._weights * (log_total - (z * self._targets).sum(axis=0))).sum()
        errors = (np.exp(z - log_total) - self._targets) * self._weights
        gradient = np.append((errors * self._logits).sum(), errors.sum(axis=1))

        shift = parameters - self.identity
        pull = shift / self._n_effective
        return loss + pull @ shift, gradient + 2 * pull
