"""The loop over epochs, with early stopping."""

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm.auto import tqdm

from skimbal._mlp.monitor import Outputs, Validation, measure
from skimbal._mlp.network import Layers
from skimbal._mlp.recipe import Recipe
from skimbal._mlp.rows import Rows
from skimbal._mlp.sampling import Schedule
from skimbal._mlp.stopping import Checkpoint, EarlyStopping
from skimbal._threads import single_threaded_blas
from skimbal._threshold.scores import default_positive

if TYPE_CHECKING:
    from skimbal._mlp.engine import Engine

# The training curves are read off the end of a longer epoch.
MAX_MEASURED_ROWS = 2**17


@dataclass(frozen=True)
class Training:
    """One run of an engine over a schedule.

    `held` marks the rows that each member must not train on. `totals` is each class's
    sample weight per row of data, which brings the mean weight in the loss to one.
    """

    recipe: Recipe
    engine: "Engine"
    data: Rows
    schedule: Schedule
    held: np.ndarray | None
    class_weight: np.ndarray
    totals: np.ndarray

    @single_threaded_blas()
    def run(
        self, validation: Validation | None, stop_early: bool
    ) -> tuple[Layers, Checkpoint | None, dict[str, np.ndarray]]:
        """Train, and return the layers to keep, any checkpoint and the history."""
        stopping = EarlyStopping(self.recipe, self.class_weight)
        records: list[dict[str, float]] = []
        total = self.schedule.n_epochs * self.schedule.rows_per_epoch
        quiet = not self.recipe.verbose
        with tqdm(total=total, unit="row", unit_scale=True, disable=quiet) as bar:
            for epoch, drawn in enumerate(self.schedule.epochs, start=1):
                record = self._measure(self._train_epoch(*drawn, bar))
                records.append(record)
                if validation is not None:
                    layers = self._layers()
                    outputs = validation.outputs(layers)
                    record |= self._measure(outputs, prefix="val_")
                bar.set_postfix({k: v for k, v in record.items() if "loss" in k})
                if stop_early and stopping.is_due(
                    epoch, layers, outputs, record["val_average_precision"]
                ):
                    break
        history = {key: np.array([r[key] for r in records]) for key in records[0]}
        best = stopping.best(validation) if validation and stop_early else None
        return self._layers() if best is None else best.layers, best, history

    def _train_epoch(self, rows: np.ndarray, factors: np.ndarray, bar: Any) -> Outputs:
        """Train on the rows in order, and return what the first member made of them."""
        size = self.engine.block_rows
        class_weight = self.class_weight / (self.class_weight @ self.totals)
        recent: deque[Any] = deque(maxlen=MAX_MEASURED_ROWS // size + 1)
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            codes = self.data.codes[block]
            weights = self.data.weights[block] * factors[start : start + size]
            in_loss = (weights * class_weight[codes])[:, None]
            if self.held is not None:
                in_loss = in_loss * ~self.held[block]
            logits = self.engine.train(self.data.features(block), codes, in_loss)
            mine = slice(None) if self.held is None else ~self.held[block, 0]
            recent.append((logits[None, :, mine], codes[mine], weights[mine]))
            bar.update(len(block))
        return Outputs(
            *(np.concatenate(part, axis=-1) for part in zip(*recent, strict=True))
        )

    def _measure(self, outputs: Outputs, prefix: str = "") -> dict[str, float]:
        self._check_finite(outputs.logits)
        watched = np.flatnonzero(self.totals).tolist()
        if len(self.totals) == 2:
            watched = [default_positive(self.totals[1] / self.totals.sum())]
        figures = measure(outputs, self.recipe.gamma, self.class_weight, watched)
        return {prefix + name: value for name, value in figures.items()}

    def _layers(self) -> Layers:
        layers = self.engine.layers()
        for kernel, _ in layers:
            self._check_finite(kernel)
        return layers

    def _check_finite(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise ValueError(
                f"Training diverged at learning_rate={self.recipe.learning_rate}. "
                "Lower it or weight_decay, or scale X."
            )
