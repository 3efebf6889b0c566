"""How the training rows depend on each other, and so which may validate which."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._columns.schema import Table
from skimbal._encoding.derived.derivation import Evidence
from skimbal._mlp.train.synthetic import Synthetic
from skimbal._utils.groups import (
    Groups,
    check_groups,
    find_duplicates,
    merge_groups,
)
from skimbal._utils.labels import Labels
from skimbal._utils.splits import hold_out

MIN_INEXACT_ROWS = 25
MIN_SHARED_BUNDLES = 5


@dataclass(frozen=True)
class Kinship:
    """The real rows, which come first, with their bundles; and any synthetic ones."""

    real: Labels
    copies: np.ndarray | None
    bundles: Groups
    synthetic: Synthetic | None

    @classmethod
    def find(cls, table: Table, labels: Labels, groups: ArrayLike | None) -> Self:
        """Find the copies, the user's groups and the rows that an oversampler made."""
        values = table.values
        n_grouped = len(labels) if groups is None else len(np.atleast_1d(groups))
        if n_grouped == len(labels):
            synthetic = Synthetic.find(values, labels)
        else:
            synthetic = _appended(table, labels, n_grouped)
        if synthetic is not None:
            values, real = values[: synthetic.n_real], labels[: synthetic.n_real]
        else:
            real = labels

        numbered = None
        if groups is not None:
            numbered = check_groups(groups, n_grouped)
            numbered = numbered[: len(real)] if numbered.any() else None
        copies = find_duplicates(values, real)
        return cls(real, copies.ids, merge_groups(copies, numbered), synthetic)

    @property
    def n_distinct(self) -> np.ndarray:
        """The real rows of each class, counting copies once."""
        return Groups(self.copies).per_class(self.real)

    @cached_property
    def fewest_bundles(self) -> int:
        """The number of bundles in the class that has the fewest."""
        return int(self.bundles.per_class(self.real).min())

    def can_share_out(self, n_members: int, fraction: float) -> bool:
        """Return whether the members, between them, hold out every real row."""
        least = max(self._least_bundles(fraction), MIN_SHARED_BUNDLES)
        return n_members * fraction >= 1 and self.fewest_bundles >= least

    def evidence(self, table: Table, labels: Labels) -> Evidence:
        """Describe all the rows to the encoder. Synthetic ones go with a parent."""
        if self.synthetic is None:
            return Evidence(table, labels, self.bundles.ids, self.copies)
        origins = np.append(np.arange(len(self.real)), self.synthetic.parents[:, 0])
        bundles, copies = (
            origins if ids is None else ids[origins]
            for ids in (self.bundles.ids, self.copies)
        )
        return Evidence(table, labels, bundles, copies)

    def hold_out(
        self, n_members: int, fraction: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Mark the rows that each member must not train on, as (rows, members).

        Each holds out other real rows, and the synthetic rows that were made from them.
        A class that has no row to spare and one to keep stays whole in training.
        """
        least = self._least_bundles(fraction)
        held = hold_out(self.real, self.bundles, fraction, n_members, rng, least)
        if self.synthetic is None:
            return held
        return np.concatenate([held, held[self.synthetic.parents].any(axis=1)])

    def _least_bundles(self, fraction: float) -> float:
        return 2 if self.bundles.given else 0.999 / min(fraction, 1 - fraction)


def _appended(table: Table, labels: Labels, n_grouped: int) -> Synthetic:
    """Require the rows beyond those that have groups to be an oversampler's."""
    given, added = labels[:n_grouped], labels[n_grouped:]
    if len(given) and len(added) and not added.sizes[given.sizes.argmax()]:
        found = Synthetic.after(n_grouped, table.values, labels)
        # Some samplers round or jitter their rows, which then only their number shows.
        if found and (found.is_exact.all() or len(added) >= MIN_INEXACT_ROWS):
            return found
    raise ValueError(
        f"groups has {n_grouped} values, but X has {len(labels)} rows; expected one "
        "group a row. Behind a sampler that drops rows, give the network no groups: "
        "with metadata routing, call its set_fit_request(groups=False)."
    )
