"""The rows on which the members are validated: the user's, or a share held out."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np

from skimbal._encoding.members import MAX_KEPT_VALUES, MemberFeatures
from skimbal._encoding.widened import Values
from skimbal._mlp.ensemble import Ensemble
from skimbal._mlp.serve.projection import Projection
from skimbal._mlp.train.examples import Examples
from skimbal._mlp.train.history import Outputs
from skimbal._mlp.train.kinship import Kinship
from skimbal._mlp.train.recipe import Recipe
from skimbal._utils.arrays import Matrix
from skimbal._utils.labels import balanced_sample, check_classes
from skimbal._utils.namespace import NUMPY
from skimbal._utils.parallel import row_slices

MAX_VALIDATION_ROWS = 100_000


@dataclass(frozen=True)
class Validation:
    """Rows that the members which score them do not train on."""

    examples: Examples
    # For each training row and member, whether it is held out; None for other rows.
    held: np.ndarray | None
    rows: np.ndarray  # a sample of them, if they are many
    stands_for: np.ndarray  # for each class, how many rows each of those counts for
    member_features: MemberFeatures | None = None

    @classmethod
    def of(
        cls,
        examples: Examples,
        kinship: Kinship,
        own: Examples | None,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> Self | None:
        """Validate on the user's `own` rows, or else as early stopping needs."""
        if own is not None:
            if recipe.early_stopping:
                check_classes(own.labels.classes[own.labels.totals > 0], "y_val")
            return cls.on_own_rows(own, rng)
        if recipe.early_stopping:
            return cls.by_holding_out(examples, kinship, recipe, rng)
        return None

    @classmethod
    def on_own_rows(cls, examples: Examples, rng: np.random.Generator) -> Self:
        """Let all the members score rows that none trains on."""
        sample = balanced_sample(examples.labels.class_rows, MAX_VALIDATION_ROWS, rng)
        return cls(examples, None, sample.rows, sample.class_weight)

    @classmethod
    def by_holding_out(
        cls,
        examples: Examples,
        kinship: Kinship,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> Self | None:
        """Let each member score its own share of the real training rows.

        Returns None if fewer than two classes have rows to spare.
        """
        labels, real = examples.labels, kinship.real
        held = kinship.hold_out(recipe.n_members, recipe.validation_fraction, rng)
        class_rows = [rows[held[rows].any(axis=1)] for rows in real.class_rows]
        is_split = np.array([len(rows) > 0 for rows in class_rows])
        if recipe.early_stopping != "auto" and not is_split.all():
            code = is_split.argmin()
            count, noun = kinship.bundles.per_class(real)[code], kinship.bundles.noun
            raise ValueError(
                f"Class {labels.classes.tolist()[code]!r} has {count} {noun}, too few "
                f"to hold out {recipe.validation_fraction:.0%} of them. Use "
                "early_stopping='auto' or False, or pass X_val."
            )
        if is_split.sum() < 2:
            return None
        sample = balanced_sample(class_rows, MAX_VALIDATION_ROWS, rng)
        # A class keeps the weight that an oversampler gave it.
        oversampled = labels.sizes / np.maximum(real.sizes, 1)
        shared = examples.label_features
        own = None if shared is None else shared.for_members(held)
        return cls(examples, held, sample.rows, sample.class_weight * oversampled, own)

    def beside(self, training: Examples) -> Self:
        """Share the features that the training rows keep, or else keep its own."""
        is_own = self.held is None
        examples = self.examples.for_many_visits() if is_own else training
        return replace(self, examples=examples)

    def outputs(self, ensemble: Ensemble) -> Outputs:
        """Run the members on their validation rows."""
        if self.held is None:
            return self._run(ensemble, 0, self.rows)
        return Outputs.join(
            [
                self._run(ensemble.member(index), index, self.rows[is_own])
                for index, is_own in enumerate(self.held[self.rows].T)
                if is_own.any()
            ]
        )

    def folds(self, rows: np.ndarray) -> list[np.ndarray]:
        """Deal out those of `rows` that are held out, each to one member that does."""
        held = cast(np.ndarray, self.held)[rows]
        # A share overlaps those that follow it, so this keeps the folds even.
        claims = held.astype(np.int8) + (held & ~np.roll(held, -1, axis=1))
        owners = claims.argmax(axis=1)
        return [rows[own & (owners == index)] for index, own in enumerate(held.T)]

    def values_for(self, member: int) -> Values:
        """Return the values with no trace of the labels that a member holds out."""
        values, own = self.examples.values, self.member_features
        return values if own is None else own.as_seen_by(member, values)

    def _run(self, ensemble: Ensemble, member: int, rows: np.ndarray) -> Outputs:
        examples, labels = self.examples, self.examples.labels[rows]
        n_values = len(examples.labels) * examples.encoder.width
        if n_values > MAX_KEPT_VALUES or examples.is_sparse:
            projection = Projection.of(examples.encoder, ensemble.first_kernel)
            finish = partial(ensemble.logits_from_product, NUMPY)
            logits = projection.map(finish, self.values_for(member), rows)
        else:
            parts = (
                rows[part] for part in row_slices(len(rows), examples.encoder.width)
            )
            each = [
                ensemble.logits(NUMPY, self._features(member, own)) for own in parts
            ]
            logits = np.concatenate(each, axis=-1)
        weights = labels.row_weights * self.stands_for[labels.codes]
        return Outputs(logits.astype(np.float64), labels.codes, weights)

    def _features(self, member: int, rows: np.ndarray) -> Matrix:
        features, own = self.examples.features(rows), self.member_features
        if own is not None:
            features[:, : own.encoder.width] = own.features(member, rows)
        return features
