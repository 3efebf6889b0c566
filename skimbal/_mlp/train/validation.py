"""The rows on which the members are validated: the user's, or a share held out."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from skimbal._core.labels import Labels, check_classes
from skimbal._core.namespace import NUMPY
from skimbal._core.sampling import sample_evenly
from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.serve.projection import Projection
from skimbal._mlp.train.examples import Examples
from skimbal._mlp.train.history import Outputs
from skimbal._mlp.train.recipe import Recipe

MAX_VALIDATION_ROWS = 100_000


@dataclass(frozen=True)
class Validation:
    """Rows that the members which score them do not train on."""

    examples: Examples
    # For each training row and member, whether it is held out; None for other rows.
    held: np.ndarray | None
    rows: np.ndarray  # a sample of them, if they are many
    stands_for: np.ndarray  # for each class, its rows over those in the sample

    @classmethod
    def on_own_rows(cls, examples: Examples, rng: np.random.Generator) -> Self:
        """Let all the members score rows that none trains on."""
        sample = sample_evenly(examples.labels.class_rows, MAX_VALIDATION_ROWS, rng)
        return cls(examples, None, sample.rows, sample.stands_for)

    @classmethod
    def by_holding_out(
        cls, examples: Examples, recipe: Recipe, rng: np.random.Generator
    ) -> Self:
        """Let each member score its own share of the training rows."""
        labels = examples.labels
        held = hold_out(labels, recipe.n_members, recipe.validation_fraction, rng)
        class_rows = [rows[held[rows].any(axis=1)] for rows in labels.class_rows]
        sample = sample_evenly(class_rows, MAX_VALIDATION_ROWS, rng)
        return cls(examples, held, sample.rows, sample.stands_for)

    def outputs(self, ensemble: Ensemble) -> Outputs:
        """Run the members on their validation rows."""
        if self.held is None:
            return self._run(ensemble, self.rows)
        return Outputs.join(
            [
                self._run(ensemble.member(index), self.rows[is_own])
                for index, is_own in enumerate(self.held[self.rows].T)
            ]
        )

    def _run(self, ensemble: Ensemble, rows: np.ndarray) -> Outputs:
        examples, labels = self.examples, self.examples.labels[rows]
        projection = Projection.of(examples.encoder, ensemble.first_kernel)
        finish = partial(ensemble.logits_from_product, NUMPY)
        logits = projection.map(finish, examples.table.values, rows)
        weights = labels.row_weights * self.stands_for[labels.codes]
        return Outputs(logits, labels.codes, weights)


def stops_early(recipe: Recipe, labels: Labels, own: Examples | None) -> bool:
    """Return whether to stop early, which needs two classes to validate on."""
    if not recipe.early_stopping:
        return False
    if own is not None:
        check_classes(labels.classes[own.labels.totals > 0], "y_val")
        return True
    splits = _can_split(labels, recipe.validation_fraction)
    if recipe.early_stopping != "auto" and not splits.all():
        code = splits.argmin()
        raise ValueError(
            f"Class {labels.classes.tolist()[code]!r} has {labels.sizes[code]} rows, "
            f"too few to hold out {recipe.validation_fraction:.0%} of them. "
            "Use early_stopping='auto' or False, or pass X_val."
        )
    return splits.sum() >= 2


def hold_out(
    labels: Labels, n_members: int, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return which rows each member validates on, of shape (rows, members).

    Each takes another stretch of every shuffled class. A class too small to split stays
    whole in training.
    """
    held = np.zeros((len(labels), n_members), bool)
    for code in np.flatnonzero(_can_split(labels, fraction)):
        rows = rng.permutation(labels.class_rows[code])
        size = round(len(rows) * fraction)
        for member in range(n_members):
            start = member * len(rows) // n_members
            held[np.roll(rows, -start)[:size], member] = True
    return held


def _can_split(labels: Labels, fraction: float) -> np.ndarray:
    """Return whether each class has a row to spare for validation and one to keep."""
    return labels.sizes * min(fraction, 1 - fraction) > 0.999
