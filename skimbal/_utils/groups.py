"""Groups of related rows, which every split keeps on one side."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import assert_all_finite, column_or_1d

from skimbal._persistence.codec import saved_as
from skimbal._utils.hashing import factorize
from skimbal._utils.labels import Labels

# Groups are not joined if that would chain more than this share of a class together.
MAX_CHAINED_SHARE = 0.1


def check_groups(groups: ArrayLike | None) -> None:
    """Refuse a column's name, or several columns, in place of a group for each row."""
    if isinstance(groups, str):
        raise ValueError(
            f"groups must have a value for each row; got the name {groups!r}. Pass the "
            f"column itself, as in groups=X[{groups!r}]."
        )
    shape: tuple[int, ...] = getattr(groups, "shape", ())
    if len(shape) > 1 and shape[1] > 1:
        raise ValueError(
            f"groups must be one column, but has {shape[1]}. Pass one of them, or "
            "number their combinations, as with frame.groupby(columns).ngroup()."
        )


@saved_as("Groups")
@dataclass(frozen=True)
class Groups:
    """Each row's group, numbered from zero."""

    ids: np.ndarray | None  # None if every row is a group of its own
    given: bool = False  # whether the user passed `groups`
    shared: tuple[str, ...] = ()  # the columns by which any entities were found

    @classmethod
    def read(cls, groups: ArrayLike, n_rows: int) -> Self:
        """Check the user's groups."""
        check_groups(groups)
        names = np.asarray(column_or_1d(groups, input_name="groups"))
        if len(names) != n_rows:
            raise ValueError(
                f"groups has {len(names)} values, but X has {n_rows} rows; expected "
                "one group a row."
            )
        try:
            assert_all_finite(names, input_name="groups")
            return cls(factorize(names), given=True)
        except (TypeError, ValueError) as error:
            raise ValueError(
                "groups has missing values or values of mixed types. Give every row a "
                "group, if only one of its own."
            ) from error

    @classmethod
    def from_keys(cls, keys: np.ndarray) -> Self:
        """Group the rows whose keys are equal."""
        ascending = np.sort(keys)
        return cls(factorize(keys) if (ascending[1:] == ascending[:-1]).any() else None)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return self if self.ids is None else replace(self, ids=self.ids[rows])

    @property
    def are_duplicates(self) -> bool:
        """Whether any groups are only sets of duplicates."""
        return not (self.given or self.shared)

    @property
    def noun(self) -> str:
        """What to call the groups in a message."""
        if not self.are_duplicates:
            return "groups"
        return "rows" if self.ids is None else "distinct rows"

    def per_class(self, labels: Labels) -> np.ndarray:
        """Return the number of groups that have a row of each class."""
        if self.ids is None:
            return labels.sizes
        by_class = (np.bincount(self.ids[rows]) for rows in labels.class_rows)
        return np.array([np.count_nonzero(sizes) for sizes in by_class])

    def dissolve(self, marked: np.ndarray) -> Self:
        """Make each row of the marked groups a group of its own."""
        if self.ids is None or not marked.any():
            return self
        own_ids = len(marked) + np.arange(len(self.ids))
        return self.from_keys(np.where(marked[self.ids], own_ids, self.ids))

    def join(self, other: "Groups", labels: Labels) -> Self:
        """Merge the groups that `other` links, unless that makes too long a chain."""
        if other.ids is None:
            return self
        if self.ids is None:
            return replace(self, ids=other.ids)
        n_own = self.ids.max() + 1
        n_nodes = n_own + other.ids.max() + 1
        links = np.ones(len(labels), bool), (self.ids, n_own + other.ids)
        graph = sparse.coo_array(links, (n_nodes, n_nodes))
        joined = connected_components(graph, directed=False)[1][self.ids]
        for rows in filter(len, labels.class_rows):
            *before, after = (
                np.bincount(ids[rows]).max() for ids in (self.ids, other.ids, joined)
            )
            if after > max(*before, MAX_CHAINED_SHARE * len(rows)):
                return self
        return replace(self, ids=joined)


UNGROUPED = Groups(None)
