"""The substrings of short texts, as n-grams that are kept exactly and not hashed.

Each is a few whole characters from one word, perhaps with the space before or after
it. Its bytes, read as one integer, are its key. An exported graph can then look for
each with a regular expression.
"""

from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

import numpy as np
from scipy import sparse

from skimbal._encoding.ngrams import LOW_BYTES, Buffer

SIZES = np.arange(2, 7)  # in bytes


@lru_cache(maxsize=2**14)
def fold_character(character: str) -> str:
    """Decompose a character and fold its case. Every kind of space becomes one."""
    if character.isspace():
        return " "
    return normalize("NFKD", normalize("NFKD", character).casefold())


def to_string(key: int) -> str:
    """Return the substring that has this key."""
    return key.to_bytes(8, "little").rstrip(b"\0").decode(errors="surrogatepass")


def list_substrings(texts: Iterable[str]) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the sorted keys of those in two texts or more, and which texts have each.

    Of several that are in just the same texts, only the longest is listed.
    """
    buffer = _join(texts)
    starts, sizes = _may_be_substring(buffer).nonzero()
    keys = buffer.windows[starts] & LOW_BYTES[SIZES[sizes]]
    keys, columns = np.unique(keys, return_inverse=True)
    rows = buffer.bounds.searchsorted(starts, "right") - 1
    shape = len(buffer.bounds) - 1, len(keys)
    has = sparse.csc_array((np.ones(len(rows), bool), (rows, columns)), shape)

    shared = np.flatnonzero(np.diff(has.indptr) > 1)[::-1]
    signatures = np.random.default_rng(0).random(shape[0]) @ has[:, shared]
    kept = np.sort(shared[np.unique(signatures, return_index=True)[1]])
    return keys[kept], has[:, kept].tocsr().astype(np.float32)


def find_substrings(texts: Iterable[str], keys: np.ndarray) -> np.ndarray:
    """Return a mask of shape (texts, keys) of the substrings that each text has."""
    buffer = _join(texts)
    ngrams = buffer.windows[: buffer.bounds[-1], None] & LOW_BYTES[SIZES]
    places = keys.searchsorted(ngrams)
    is_found = keys.take(places, mode="clip") == ngrams
    rows = buffer.bounds.searchsorted(is_found.nonzero()[0], "right") - 1
    has = np.zeros((len(buffer.bounds) - 1, len(keys)), bool)
    has[rows, places[is_found]] = True
    return has


def _join(texts: Iterable[str]) -> Buffer:
    # Folded one character at a time, which a regular expression can undo exactly.
    return Buffer.join(
        text.lower()
        if text.isascii() and text.isprintable()
        else "".join(map(fold_character, text))
        for text in texts
    )


def _may_be_substring(buffer: Buffer) -> np.ndarray:
    """Mark the n-grams that qualify, in the shape (positions, sizes)."""
    data, n = np.frombuffer(buffer.data, np.uint8), buffer.bounds[-1]
    starts_character = data & 0xC0 != 0x80
    is_text = (data != 0) & (data != 0xFF)
    in_word = is_text & (data != ord(" "))
    masks, so_far = [], starts_character[:n] & is_text[:n]
    for size in SIZES:
        last, after = slice(size - 1, n + size - 1), slice(size, n + size)
        is_blank = ~in_word[:n] & ~in_word[1 : n + 1]
        masks.append(so_far & is_text[last] & starts_character[after] & ~is_blank)
        so_far = so_far & in_word[last]
    return np.column_stack(masks)
