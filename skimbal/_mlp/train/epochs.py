"""The loop over epochs, with early stopping."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from tqdm.auto import tqdm

from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.train.examples import Examples
from skimbal._mlp.train.history import Figures, History, Outputs, measure
from skimbal._mlp.train.recipe import Recipe
from skimbal._mlp.train.result import Tally
from skimbal._mlp.train.schedule import Epoch, Schedule
from skimbal._mlp.train.stopping import Checkpoint
from skimbal._mlp.train.validation import Validation
from skimbal._utils.parallel import single_threaded_blas

if TYPE_CHECKING:
    from skimbal._mlp.train.engine import Engine

# The training figures are read off the end of a longer epoch.
MAX_MEASURED_ROWS = 2**17


@dataclass(frozen=True)
class Outcome:
    """The members to keep, and the checkpoint that they are from if one was chosen."""

    ensemble: Ensemble
    history: History
    best: Checkpoint | None


@dataclass(frozen=True)
class Loop:
    """One run of an engine over a schedule."""

    recipe: Recipe
    engine: "Engine"
    examples: Examples
    tally: Tally
    class_weight: np.ndarray
    validation: Validation | None = None

    @single_threaded_blas()
    def run(self, schedule: Schedule, history: History) -> Outcome:
        """Train, and append each epoch's figures to `history`."""
        best: Checkpoint | None = None
        quiet = not self.recipe.verbose
        with tqdm(
            total=schedule.n_rows, unit="row", unit_scale=True, disable=quiet
        ) as bar:
            for number, epoch in enumerate(schedule.epochs, start=1):
                training = self._measure(self._train(epoch, bar))
                if self.validation is None:
                    history = history.then(training, None)
                    bar.set_postfix(loss=training.loss[0])
                    continue
                ensemble = self._ensemble()
                outputs = self.validation.outputs(ensemble)
                validation = self._measure(outputs)
                history = history.then(training, validation)
                bar.set_postfix(loss=training.loss[0], val_loss=validation.loss[0])
                if self.recipe.early_stopping:
                    latest = Checkpoint.calibrated(
                        number, ensemble, outputs, self.recipe.gamma, self.class_weight
                    )
                    if best is None or latest.loss < best.loss:
                        best = latest
                    if number - best.epoch >= self.recipe.n_iter_no_change:
                        break
        return Outcome(
            self._ensemble() if best is None else best.ensemble, history, best
        )

    def _train(self, epoch: Epoch, bar: tqdm) -> Outputs:
        """Train on the rows in order, and return what the first member made of them."""
        size = self.engine.rows_per_call
        recent: deque[Outputs] = deque(maxlen=MAX_MEASURED_ROWS // size + 1)
        for start in range(0, len(epoch.rows), size):
            rows = epoch.rows[start : start + size]
            recent.append(self._call(rows, epoch.factors[start : start + size]))
            bar.update(len(rows))
        return Outputs.join(recent)

    def _call(self, rows: np.ndarray, factors: np.ndarray) -> Outputs:
        labels = self.examples.labels[rows]
        weights = labels.row_weights * factors
        # This brings the mean weight in the loss to one.
        mean_weight = self.class_weight @ (self.tally.totals / self.tally.n_rows)
        in_loss = weights * (self.class_weight / mean_weight)[labels.codes]

        trains = np.ones((len(rows), 1), bool)  # for each row and member
        if self.validation is not None and self.validation.held is not None:
            trains = ~self.validation.held[rows]
        features = self.examples.features(rows)
        if self.validation is not None and (each := self.validation.member_features):
            for member in range(self.recipe.n_members):
                self.engine.set_own_features(member, each.features(member, rows))
        logits = self.engine.train(features, labels.codes, in_loss[:, None] * trains)
        own = trains[:, 0]
        return Outputs(logits[None, :, own], labels.codes[own], weights[own])

    def _measure(self, outputs: Outputs) -> Figures:
        self._check_finite(outputs.logits)
        return measure(outputs, self.recipe.gamma, self.class_weight, self.tally.totals)

    def _ensemble(self) -> Ensemble:
        ensemble = self.engine.ensemble()
        for layer in ensemble.layers:
            self._check_finite(layer.kernel)
        return ensemble

    def _check_finite(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise ValueError(
                f"Training diverged at learning_rate={self.recipe.learning_rate}. "
                "Lower it or weight_decay, or scale X."
            )
