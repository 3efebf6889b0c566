"""Finding keys among sorted floats."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skimbal._utils.namespace import Array, Namespace


@dataclass(frozen=True)
class Index:
    """Gives a key its position in `known`, and any other key the one after those."""

    known: np.ndarray

    def find(self, xp: Namespace, keys: Array) -> Array:
        """Return the positions of a column of keys, none of which is NaN."""
        if isinstance(keys, float):
            place = bisect_left(self._floats, keys, hi=len(self.known))
            return place if self._floats[place] == keys else len(self.known)
        if xp.find is not None:
            return xp.find(self.known, keys)
        at = xp.searchsorted(self.known, keys)
        is_known = xp.abs(xp.take(self._padded, at) - keys) <= 0  # Keras has no ==
        return xp.where(is_known, at, len(self.known))

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.append(self.known, self.known[-1])

    @cached_property
    def _floats(self) -> Sequence[float]:
        """The same, in a form that Python searches for one key sooner than NumPy."""
        return array("d", self._padded.astype(np.float64).tobytes())
