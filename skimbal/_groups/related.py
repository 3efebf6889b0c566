"""The one answer to which rows are related, for every split that skimbal draws."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from skimbal._groups.cells import Cells
from skimbal._groups.duplicates import find_duplicates
from skimbal._groups.entities import link_entities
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
