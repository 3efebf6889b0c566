"""Bundles: rows that are held out together, being of one group or copies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils import assert_all_finite, column_or_1d

from skimbal._core.copies import find_copies, n_distinct, number_in_order
from skimbal._core.labels import Labels
from skimbal._core.saving import saved_as

# Copies link groups, unless that chains more than this share of the rows together.
MAX_CHAINED_SHARE = 0.1


@saved_as("Bundles")
@dataclass(frozen=True)
class Bundles:
    """Each row's bundle, numbered from zero."""

    ids: np.ndarray | None  # None if every row is alone
    grouped: bool = False  # whether the user gave groups

    @classmethod
    def find(cls, X: Any, labels: Labels, groups: ArrayLike | None) -> Self:
        """Bundle the rows of X."""
        numbered = None if groups is None else read_groups(groups, len(labels))
        return cls.join(find_copies(X, labels), numbered)

    @classmethod
    def join(cls, copies: np.ndarray | None, groups: np.ndarray | None) -> Self:
        """Bundle rows by their numbers as copies and as members of groups."""
        if groups is None or copies is None:
            return cls(copies if groups is None else groups, groups is not None)
        n_groups = groups.max() + 1
        n_nodes = n_groups + copies.max() + 1
        links = np.ones(len(groups), bool), (groups, n_groups + copies)
        graph = sparse.coo_array(links, (n_nodes, n_nodes))
        linked = connected_components(graph, directed=False)[1][groups]
        most = max(np.bincount(groups).max(), MAX_CHAINED_SHARE * len(groups))
        return cls(groups if np.bincount(linked).max() > most else linked, True)

    @property
    def noun(self) -> str:
        """What to call the bundles in a message."""
        if self.grouped:
            return "groups"
        return "rows" if self.ids is None else "distinct rows"

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(None if self.ids is None else self.ids[rows], self.grouped)

    def per_class(self, labels: Labels) -> np.ndarray:
        """Return the number of bundles that have a row of each class."""
        return n_distinct(self.ids, labels)

    def deal(
        self, labels: Labels, n_folds: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Deal the bundles out, rarest class first, and return each row's fold."""
        ids, order = self._numbers(labels), []
        for code, stratum in self._strata(labels).items():
            sizes = np.bincount(ids[labels.class_rows[code]], minlength=len(ids))
            shuffled = rng.permutation(stratum)
            order.append(shuffled[np.argsort(-sizes[shuffled], stable=True)])
        dealt = np.concatenate(order)
        # Every other round goes backwards, so that no fold always gets the largest.
        rounds, places = np.divmod(np.arange(len(dealt)), n_folds)
        folds = np.zeros(ids.max() + 1, np.intp)
        folds[dealt] = np.where(rounds % 2, n_folds - 1 - places, places)
        return folds[ids]

    def hold_out(
        self,
        labels: Labels,
        fraction: float,
        n_times: int,
        least: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Mark `fraction` of each class's bundles, in an array of (rows, `n_times`).

        Each time takes another stretch of the shuffled bundles. A class with fewer than
        `least` bundles is never held out.
        """
        ids = self._numbers(labels)
        held = np.zeros((ids.max() + 1, n_times), bool)
        for _, stratum in sorted(self._strata(labels).items()):
            if len(stratum) >= least:
                shuffled = rng.permutation(stratum)
                size = np.clip(round(len(stratum) * fraction), 1, len(stratum) - 1)
                for time in range(n_times):
                    start = time * len(stratum) // n_times
                    held[np.roll(shuffled, -start)[:size], time] = True
        return held if self.ids is None else held[ids]

    def _numbers(self, labels: Labels) -> np.ndarray:
        return np.arange(len(labels)) if self.ids is None else self.ids

    def _strata(self, labels: Labels) -> dict[int, np.ndarray]:
        """Return the bundles in which each class is the rarest, rarest class first."""
        rarest_first = np.argsort(self.per_class(labels), stable=True).tolist()
        if self.ids is None:
            return {code: labels.class_rows[code] for code in rarest_first}
        owners = np.full(self.ids.max() + 1, -1)
        for code in reversed(rarest_first):
            owners[self.ids[labels.class_rows[code]]] = code
        return {code: np.flatnonzero(owners == code) for code in rarest_first}


def read_groups(groups: ArrayLike, n_rows: int) -> np.ndarray:
    """Check the user's groups, and number them from zero."""
    names = np.asarray(column_or_1d(groups, input_name="groups"))
    if len(names) != n_rows:
        raise ValueError(
            f"groups has {len(names)} values, but X has {n_rows} rows; expected one "
            "group a row."
        )
    try:
        assert_all_finite(names, input_name="groups")
        return number_in_order(names)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "groups has missing values or values of mixed types. Give every row a "
            "group, if only one of its own."
        ) from error
