"""The one answer to which rows are related, for every split that skimbal draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._groups.cells import Cells
from skimbal._groups.duplicates import Expanded, expand_counts, find_duplicates
from skimbal._groups.entities import link_entities
from skimbal._utils.arrays import take
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels


@dataclass(frozen=True)
class RelatedRows:
    """The groups that splits keep whole, and the sets of duplicates within them."""

    groups: Groups
    duplicates: Groups


def find_related_rows(
    cells: Cells, labels: Labels, groups: ArrayLike | None
) -> RelatedRows:
    """Group duplicates, together with the user's `groups` or else any entities."""
    duplicates = find_duplicates(cells, labels)
    if groups is None:
        return RelatedRows(link_entities(cells, labels, duplicates), duplicates)
    given = Groups.read(groups, len(labels))
    return RelatedRows(given.join(duplicates, labels), duplicates)


@dataclass(frozen=True)
class LabelledRows:
    """The user's X and `groups`, in the forms that they came in, and their labels."""

    X: Any
    labels: Labels
    groups: ArrayLike | None
    # If they were a table of counts, the source of each of the repeated rows.
    sources: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Self:
        X, groups = take(self.X, rows), take(self.groups, rows)
        return type(self)(X, self.labels[rows], groups)

    @cached_property
    def cells(self) -> Cells:
        return Cells.from_data(self.X)

    def find_groups(self) -> Groups:
        """Return the groups that splits keep whole, and that intervals allow for."""
        return find_related_rows(self.cells, self.labels, self.groups).groups

    def repeat(self, expanded: Expanded) -> Self:
        """Return the rows that `expand_counts` found these to stand for."""
        sources = expanded.rows
        return replace(self[sources], labels=expanded.labels, sources=sources)

    def expand_if_counts(self) -> Self:
        """Repeat the rows, if they are a table of counts and not a weighted sample.

        Only a sample would list a row twice with the same label.
        """
        labels = self.labels
        if labels.counts is None:
            return self
        hashes = self.cells.hashes
        if any(len(np.unique(hashes[rows])) < len(rows) for rows in labels.class_rows):
            return self
        expanded = expand_counts(self.X, labels)
        return self if expanded is None else self.repeat(expanded)
