"""A model's first rows: read and checked, before anything is learned from them."""

import sys
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.schema import Table
from skimbal._encoding.directions import Constraints, read_directions
from skimbal._encoding.learning import learn_encoder
from skimbal._encoding.listing import report
from skimbal._mlp.train.examples import Examples
from skimbal._mlp.train.kinship import Kinship
from skimbal._mlp.train.recipe import Recipe
from skimbal._utils.labels import Labels


@dataclass(frozen=True)
class Intake:
    """Labelled rows, how they depend on each other, and any columns' directions."""

    table: Table
    labels: Labels
    directions: np.ndarray | None
    kinship: Kinship
    is_as_given: bool  # false if counts were expanded into other rows than X's

    @classmethod
    def of(
        cls,
        table: Table,
        labels: Labels,
        groups: ArrayLike | None,
        constraints: Constraints,
        is_as_given: bool = True,
    ) -> Self:
        """Check the constraints, and find the rows' kinship."""
        directions = read_directions(constraints, table.schema, len(labels.classes))
        kinship = Kinship.find(table, labels, groups)
        return cls(table, labels, directions, kinship, is_as_given)

    def encode(self, recipe: Recipe, rng: np.random.Generator) -> Examples:
        """Learn the encoder."""
        schema, labels = self.table.schema, self.labels
        evidence = self.kinship.evidence(self.table, labels)
        encoded = learn_encoder(evidence, self.kinship.real, rng, self.directions)
        if recipe.verbose:
            print(report(schema, encoded.encoder), file=sys.stderr)
        return Examples(
            schema, labels, encoded.encoder, encoded.values, encoded.label_features
        )
