"""Columns of free text, such as notes and reviews.

A column of strings is free text if its words repeat where its whole cells seldom do.
The table holds a hash of each cell, by which duplicate rows can be found, and keeps
the strings beside it for the encoder.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Self

import numpy as np

from skimbal._columns.base import MIN_VARIED_VALUES, Kind
from skimbal._columns.cells import as_text, checksum
from skimbal._columns.containers import Column
from skimbal._persistence.codec import saved_as

SAMPLE_SIZE = 2000
# Short phrases are text if they seldom repeat, and sentences if there are many.
MIN_PHRASE_WORDS = 2
MIN_SENTENCE_WORDS = 7
MIN_SENTENCES = 100
# A join duplicates every row a few times, whereas some categories are far commoner.
MAX_DUPLICATES = 12

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W_{UNSPACED}]+")
_HEXADECIMAL = re.compile(r"[0-9a-f]+")


@saved_as("Text")
@dataclass(frozen=True)
class Text(Kind):
    """Free text, read as a hash of each cell."""

    name = "text"
    takes_floats = False

    @classmethod
    def infer(cls, column: Column) -> Self | None:
        """Take a column of varied cells that share words."""
        counts, texts = column.unique.counts, _unique_texts(column)
        if len(counts) > MIN_VARIED_VALUES and np.sum(counts == counts.max()) == 1:
            del texts[counts.argmax()]  # a default, such as "none"
            counts = np.delete(counts, counts.argmax())
        is_duplicated = len(counts) >= MIN_SENTENCES and counts.max() <= MAX_DUPLICATES
        seldom_repeats = is_duplicated or np.sum(counts == 1) >= 0.4 * counts.sum()
        if not seldom_repeats and len(counts) < MIN_SENTENCES:
            return None
        documents = [_words(text) for text in _sample(texts)]
        mean_words = sum(map(len, documents)) / max(len(documents), 1)
        min_words = MIN_PHRASE_WORDS if seldom_repeats else MIN_SENTENCE_WORDS
        if mean_words < min_words and counts.max() > 1:
            return None
        frequencies = Counter(word for words in documents for word in set(words))
        shares_words = any(1 < n < len(documents) for n in frequencies.values())
        return cls() if shares_words else None

    def transform(self, column: Column) -> np.ndarray:
        hashes = [checksum(text) if text else nan for text in _unique_texts(column)]
        return column.unique.to_rows(hashes)

    def texts(self, column: Column) -> np.ndarray:
        """Return each row's text, or "" if it is missing."""
        return np.array([*_unique_texts(column), ""], object)[column.unique.inverse]


def extra_text_kinds(kind: Kind, column: Column) -> tuple[Text, ...]:
    """Return a reading as text for a column of another kind, if it may be of use."""
    return ()


def _unique_texts(column: Column) -> list[str]:
    return [as_text(cell).strip() for cell in column.unique.values]


def _sample(texts: Sequence[str]) -> list[str]:
    """Draw some of the texts, the same ones in whatever order they come."""
    max_hash = 2**32 * SAMPLE_SIZE / len(texts)
    return [text for text in texts if text and checksum(text) <= max_hash]


def _words(text: str) -> list[str]:
    """Split text into words, without numbers or the hexadecimal parts of an id."""
    words = _WORD.findall(text.casefold())
    if " " in text:
        return [word for word in words if not word.isdecimal()]
    return [word for word in words if not _HEXADECIMAL.fullmatch(word)]
