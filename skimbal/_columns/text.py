"""Columns of free text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Self
from zlib import crc32

import numpy as np

from skimbal._columns.cells import Column
from skimbal._columns.kinds import MIN_VARIED_VALUES, Kind
from skimbal._columns.scalars import as_text
from skimbal._persistence.codec import saved_as

SAMPLE_SIZE = 2000
# Phrases are text if most rows have their own, and sentences if there are many.
MIN_PHRASE_WORDS = 2
MIN_SENTENCE_WORDS = 7
MIN_SENTENCES = 100
MAX_COPIES = 12

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W_{UNSPACED}]+")
_PART_OF_ID = re.compile(r"[0-9a-f]+")


@saved_as("Text")
@dataclass(frozen=True)
class Text(Kind):
    """Free text. The table has a hash of each cell, and keeps the text beside it."""

    name = "text"
    takes_floats = False

    @classmethod
    def recognise(cls, column: Column) -> Self | None:
        """Take a column whose words repeat, where its whole cells seldom do."""
        counts, texts = column.distinct.counts, _texts(column)
        if len(counts) > MIN_VARIED_VALUES and np.sum(counts == counts.max()) == 1:
            del texts[counts.argmax()]  # a default, such as "none"
            counts = np.delete(counts, counts.argmax())
        # A join repeats all rows about alike, whereas some levels are far commoner.
        is_only_copied = len(counts) >= MIN_SENTENCES and counts.max() <= MAX_COPIES
        seldom_repeats = is_only_copied or np.sum(counts == 1) >= 0.4 * counts.sum()
        if not seldom_repeats and len(counts) < MIN_SENTENCES:
            return None
        cells = [_words(text) for text in _sample(texts)]
        n_words = sum(map(len, cells)) / max(len(cells), 1)
        least = MIN_PHRASE_WORDS if seldom_repeats else MIN_SENTENCE_WORDS
        if n_words < least and counts.max() > 1:
            return None
        uses = Counter(word for words in cells for word in set(words))
        return cls() if any(1 < n < len(cells) for n in uses.values()) else None

    def read(self, column: Column) -> np.ndarray:
        hashes = [_hash(text) if text else nan for text in _texts(column)]
        return column.distinct.spread(hashes)

    def texts(self, column: Column) -> np.ndarray:
        """Return each row's text, or "" if it is missing."""
        return np.array([*_texts(column), ""], object)[column.distinct.rows]


def _texts(column: Column) -> list[str]:
    cells = column.distinct.values
    return [(cell if type(cell) is str else as_text(cell)).strip() for cell in cells]


def _hash(text: str) -> int:
    return crc32(text.encode(errors="surrogatepass"))


def _sample(texts: Sequence[str]) -> list[str]:
    """Draw some of the texts, the same ones in whatever order they come."""
    most = 2**32 * SAMPLE_SIZE / len(texts)
    return [text for text in texts if text and _hash(text) <= most]


def _words(text: str) -> list[str]:
    words = _WORD.findall(text.casefold())
    if " " in text:
        return [word for word in words if not word.isdecimal()]
    return [word for word in words if not _PART_OF_ID.fullmatch(word)]
