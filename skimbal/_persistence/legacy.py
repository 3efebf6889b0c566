"""Values that only older saved models hold, and that no fit creates.

Unlike the rest of this folder, they build on live classes. ``import skimbal`` imports
this module, so that their records can be loaded.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from skimbal._columns.base import Kind
from skimbal._columns.categorical import UNKNOWN, changed_type_error
from skimbal._columns.containers import Column
from skimbal._persistence.codec import saved_as


@saved_as("LegacyCategorical")
@dataclass(frozen=True)
class LegacyCategorical(Kind):
    """The categories of formats 1 and 2, which match only in type and in spelling."""

    name = "category"
    takes_floats = False

    categories: tuple[Hashable, ...]  # the values that were frequent enough to learn

    def transform(self, column: Column) -> np.ndarray:
        positions = {category: i for i, category in enumerate(self.categories)}
        cells = column.unique.values
        codes = [positions.get(cell, UNKNOWN) for cell in cells]
        if self.categories and UNKNOWN in codes:
            new, known = cells[codes.index(UNKNOWN)], self.categories[0]
            if isinstance(new, str) != isinstance(known, str):
                raise changed_type_error(column, new, known)
        return column.unique.to_rows(codes)
