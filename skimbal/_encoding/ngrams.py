"""The terms of many texts at once: their n-grams of UTF-8 bytes, and their words.

The texts are joined into one buffer, in which the eight bytes from each position are
read as one integer. An n-gram is some of its bits, so there is no tokeniser, and the
work is in NumPy calls that release the GIL.

Saved models hold these hashes, so no constant here can change without a migration.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self
from unicodedata import normalize

import numpy as np

HASH_BITS = 20
NGRAM_SIZES = 3, 5
# A word has many n-grams, which would drown it if they counted as much.
NGRAM_WEIGHT, WORD_WEIGHT, PAIR_WEIGHT = 0.25, 1.0, 0.5

# It comes before each text and after the last, so that no term reaches from one text
# into the next, and it holds a word, so that each text has one.
_SEPARATOR = b" \xff  "
_IS_IN_WORD = bytes(byte >= 128 or chr(byte).isalnum() for byte in range(256))
# Odd multipliers, whose products have well mixed high bits.
_FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
# One that ends in zeros shifts out the bytes that follow an n-gram.
_NGRAM_MULTIPLIERS = [_FIRST << np.uint64(64 - 8 * n) for n in NGRAM_SIZES]
_HALF, _UNUSED_BITS = np.uint64(32), np.uint64(64 - HASH_BITS)
LOW_BYTES = np.array([256**n - 1 for n in range(9)], np.uint64)  # masks, by size


@dataclass(frozen=True)
class Buffer:
    """Encoded texts, end to end."""

    data: bytes
    bounds: np.ndarray  # where each text's separator starts, and then the last one

    @classmethod
    def join(cls, texts: Iterable[str]) -> Self:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        sizes = [0, *(len(text) + len(_SEPARATOR) for text in encoded)]
        data = _SEPARATOR.join([b"", *encoded, b" " * 8])
        return cls(data, np.add.accumulate(sizes))

    @property
    def sizes(self) -> np.ndarray:
        """The number of bytes in each text and its separator."""
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def windows(self) -> np.ndarray:
        """The eight bytes from each position, with the first as the lowest."""
        return np.ndarray(len(self.data) - 8, "<u8", self.data, strides=(1,))


class Terms(NamedTuple):
    """The hashes of one sort of term, text after text."""

    hashes: np.ndarray
    bounds: np.ndarray  # where each text's begin, and then their number
    weight: float


def hash_terms(buffer: Buffer) -> Iterator[Terms]:
    """Yield the n-grams of each size, the words, and the pairs of words."""
    windows, bounds = buffer.windows, buffer.bounds
    for multiplier in _NGRAM_MULTIPLIERS:
        yield Terms(
            _high_bits(windows[: bounds[-1]] * multiplier), bounds, NGRAM_WEIGHT
        )

    is_in_word = np.frombuffer(buffer.data.translate(_IS_IN_WORD), bool)
    edges = (is_in_word[1:] != is_in_word[:-1]).nonzero()[0] + 1
    starts, ends = edges[::2], edges[1::2]
    # A word is known by its first eight bytes and its last eight.
    last = np.maximum(ends - 8, starts)
    to_end = LOW_BYTES.take(ends - last)
    words = (windows[starts] & to_end) * _FIRST
    words = (words ^ words >> _HALF ^ windows[last] & to_end) * _SECOND
    pairs = (words[:-1] >> _HALF ^ words[1:]) * _FIRST
    bounds = starts.searchsorted(bounds)
    yield Terms(_high_bits(words[:-1]), bounds, WORD_WEIGHT)
    yield Terms(_high_bits(pairs), bounds, PAIR_WEIGHT)


def fold(text: str) -> str:
    """Remove the differences of case, and between composed and decomposed letters."""
    return text.lower() if text.isascii() else normalize("NFKC", text).casefold()


def _high_bits(products: np.ndarray) -> np.ndarray:
    products >>= _UNUSED_BITS
    return products.view(np.int64)
