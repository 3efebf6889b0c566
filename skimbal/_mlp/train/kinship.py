"""How the training rows depend on each other, and so which may validate which."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skimbal._core.bundles import Bundles, read_groups
from skimbal._core.copies import find_copies, n_distinct
from skimbal._core.labels import Labels
from skimbal._features.derived.derivation import Evidence
from skimbal._mlp.train.synthetic import Synthetic
from skimbal._table.schema import Table

MIN_INEXACT_ROWS = 25
MIN_SHARED_BUNDLES = 5


@dataclass(frozen=True)
class Kinship:
    """The real rows, which come first, with their bundles; and any synthetic ones."""

    real: Labels
    copies: np.ndarray | None
    bundles: Bundles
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
            numbered = read_groups(groups, n_grouped)
            numbered = numbered[: len(real)] if numbered.any() else None
        copies = find_copies(values, real)
        return cls(real, copies, Bundles.join(copies, numbered), synthetic)

    @property
    def n_distinct(self) -> np.ndarray:
        """The real rows of each class, counting copies once."""
        return n_distinct(self.copies, self.real)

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
        held = self.bundles.hold_out(self.real, fraction, n_members, least, rng)
        if self.can_share_out(n_members, fraction):
            # Deal out the few bundles that rounding the members' shares left over.
            left = np.flatnonzero(~held.any(axis=1) & (self.real.row_weights > 0))
            ids = left if self.bundles.ids is None else self.bundles.ids[left]
            held[left, np.unique(ids, return_inverse=True)[1] % n_members] = True
        if self.synthetic is None:
            return held
        return np.concatenate([held, held[self.synthetic.parents].any(axis=1)])

    def _least_bundles(self, fraction: float) -> float:
        return 2 if self.bundles.grouped else 0.999 / min(fraction, 1 - fraction)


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
