"""A network estimator's options, checked and resolved for training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from skimbal._utils.arrays import Label
from skimbal._utils.validation import check_choice, check_number, check_size

ClassWeight: TypeAlias = Mapping[Label, float] | str | None

# A batch of up to this size is never clipped, so that small fits share a compilation.
USUAL_BATCH_SIZE = 256


@dataclass(frozen=True)
class Config:
    """How to train. In `weight_decay` and `max_epochs`, None stands for "auto"."""

    gamma: float
    class_weight: ClassWeight
    hidden_layer_sizes: tuple[int, ...]
    dropout: tuple[float, ...]
    learning_rate: float
    weight_decay: float | None
    batch_size: int
    max_epochs: int | None
    n_members: int
    raw: bool  # whether X is used as it is, with no encoding
    early_stopping: str | bool
    validation_fraction: float
    n_iter_no_change: int
    prior_correction: bool
    verbose: bool
    monotonic_cst: np.ndarray | None = None  # a sign for each column, once X is read

    @classmethod
    def from_params(cls, options: Mapping[str, Any]) -> Self:
        """Check an estimator's options. One without `gamma` trains on cross-entropy."""
        options = {"gamma": 0.0, **options}
        _check_options(options)
        sizes = _layer_sizes(options["hidden_layer_sizes"])
        decay, epochs = options["weight_decay"], options["max_epochs"]
        return cls(
            gamma=float(options["gamma"]),
            class_weight=options["class_weight"],
            hidden_layer_sizes=sizes,
            dropout=_dropout_rates(options["dropout"], len(sizes)),
            learning_rate=float(options["learning_rate"]),
            weight_decay=None if decay == "auto" else float(decay),
            batch_size=int(options["batch_size"]),
            max_epochs=None if epochs == "auto" else int(epochs),
            n_members=int(options["n_estimators"]),
            raw=options["encoding"] is None,
            early_stopping=options["early_stopping"],
            validation_fraction=float(options["validation_fraction"]),
            n_iter_no_change=int(options["n_iter_no_change"]),
            prior_correction=bool(options["prior_correction"]),
            verbose=bool(options["verbose"]),
        )

    @property
    def monotonic_columns(self) -> list[int]:
        signs = self.monotonic_cst
        return [] if signs is None else np.flatnonzero(signs).tolist()

    def decay(self, n_steps: float) -> float:
        """Return the weight decay. Long training on many rows needs less of it."""
        if self.weight_decay is None:
            return min(400 / n_steps, 1.5)
        return self.weight_decay

    def for_rows(self, n_rows: int) -> Self:
        """Clip a large batch to the rows, rounded up to a power of two."""
        most = max(2 ** math.ceil(math.log2(n_rows)), USUAL_BATCH_SIZE)
        return replace(self, batch_size=min(self.batch_size, most))

    def check_size(self, n_features: int) -> None:
        """Refuse networks whose training would need too much memory."""
        sizes = n_features, *self.hidden_layer_sizes, 1
        n_weights = sum(n_in * n_out for n_in, n_out in pairwise(sizes))
        # The optimiser, the gradients and the checkpoints each hold all the weights.
        # Each unit has dropout masks for about 2,048 rows, and a batch's activations.
        per_unit = 2 * 2048 + 6 * self.batch_size
        n_floats = self.n_members * (12 * n_weights + sum(sizes[1:]) * per_unit)
        check_size(
            4 * (n_floats + 3 * self.batch_size * n_features),
            f"Training with hidden_layer_sizes={self.hidden_layer_sizes}, "
            f"n_estimators={self.n_members} and batch_size={self.batch_size} on "
            f"{n_features:,} features",
            "Lower one of them.",
        )

    def check_converged(self, values: np.ndarray) -> None:
        """Require weights or logits to be finite."""
        if not np.isfinite(values).all():
            raise ValueError(
                f"Training diverged at learning_rate={self.learning_rate}. "
                "Lower it or weight_decay, or scale X."
            )


def class_weights(
    option: ClassWeight, classes: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Return each class's weight, given the summed sample weight of each."""
    if option is None:
        return np.ones(len(classes))
    if isinstance(option, str) and option == "balanced":
        even_share = totals.sum() / np.count_nonzero(totals)
        return even_share / np.where(totals > 0, totals, even_share)
    if not isinstance(option, Mapping):
        raise ValueError(
            f"class_weight must be 'balanced', a dict by label or None; got {option!r}."
        )
    labels = classes.tolist()
    for label, weight in option.items():
        if label not in labels:
            raise ValueError(
                f"class_weight has the key {label!r}, which is not among the classes "
                f"{labels}. Note that cross_val_predict re-encodes labels as 0, 1, ... "
                "for predict_proba and decision_function; 'balanced' works there too."
            )
        check_number(f"class_weight[{label!r}]", weight, "(0, inf)")
    return np.array([option.get(label, 1) for label in labels], np.float64)


def _check_options(options: Mapping[str, object]) -> None:
    check_number("gamma", options["gamma"], "[0, inf)")
    check_number("weight_decay", options["weight_decay"], "[0, inf)", also=["auto"])
    for name in "batch_size", "n_estimators", "n_iter_no_change":
        check_number(name, options[name], "[1, inf)", integer=True)
    check_number("learning_rate", options["learning_rate"], "(0, inf)")
    check_number("validation_fraction", options["validation_fraction"], "(0, 1)")
    epochs = options["max_epochs"]
    check_number("max_epochs", epochs, "[1, inf)", integer=True, also=["auto"])
    check_choice("encoding", options["encoding"], ["auto", None])
    check_choice("early_stopping", options["early_stopping"], ["auto", True, False])
    check_choice("prior_correction", options["prior_correction"], [True, False])


def _layer_sizes(option: int | Sequence[int]) -> tuple[int, ...]:
    sizes = np.array(option, object, ndmin=1)
    for size in sizes:
        check_number("Each of hidden_layer_sizes", size, "[1, inf)", integer=True)
    return tuple(map(int, sizes))


def _dropout_rates(option: float | Sequence[float], n_layers: int) -> tuple[float, ...]:
    rates = np.array(option if np.ndim(option) else [option] * n_layers, object)
    if len(rates) != n_layers:
        raise ValueError(
            f"dropout must be one rate, or one for each of the {n_layers} hidden "
            f"layers; got {option!r}."
        )
    for rate in rates:
        check_number("dropout", rate, "[0, 1)")
    return tuple(map(float, rates))
