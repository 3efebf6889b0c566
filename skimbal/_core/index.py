"""Finding keys among sorted floats."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skimbal._core.namespace import Array, Namespace

# With fewer keys to find than this, a binary search is quicker than hashing.
MIN_HASHED = 256
_SPARE_BITS = 3  # the hash table has 8 to 16 slots a key, up to 2**22
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CROWDED = -1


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
        if isinstance(keys, np.ndarray) and len(keys) >= MIN_HASHED:
            at = self._slots.take(self._hash(keys))
            crowded = np.flatnonzero(at == _CROWDED)
            at[crowded] = self.known.searchsorted(keys[crowded])
        else:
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

    @cached_property
    def _n_bits(self) -> int:
        return min(len(self.known).bit_length() + _SPARE_BITS, 22)

    @cached_property
    def _slots(self) -> np.ndarray:
        """The position of the only key that each slot can hold."""
        slots, hashes = np.zeros(2**self._n_bits, np.int32), self._hash(self.known)
        positions = np.arange(len(hashes))
        slots[hashes] = positions
        slots[hashes[slots[hashes] != positions]] = _CROWDED
        return slots

    def _hash(self, keys: np.ndarray) -> np.ndarray:
        bits = np.add(keys, 0, dtype=np.float64).view(np.uint64)  # -0 becomes 0
        bits ^= bits >> np.uint64(32)
        bits *= _MIXER
        bits >>= np.uint64(64 - self._n_bits)
        return bits.view(np.int64)
