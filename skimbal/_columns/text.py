"""Columns of strings that are read by their parts, and not only as whole values.

Free text, such as notes and reviews, shares words where its whole cells seldom repeat.
Any other column of many strings is offered to the encoder as `ShortText`, and is read
so only if that helps. A wrong guess between the two costs a little accuracy at most.

The table holds a checksum of each cell, by which duplicate rows can be found, and keeps
the strings beside it for the encoder.
"""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from heapq import nsmallest
from math import nan
from string import hexdigits

import numpy as np

from skimbal._columns.base import MIN_VARIED_VALUES, Kind
from skimbal._columns.categorical import Categorical
from skimbal._columns.cells import as_text, checksum, is_missing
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


@saved_as("Text")
@dataclass(frozen=True)
class Text(Kind):
    """Free text, read as a checksum of each cell."""

    name = "text"
    takes_floats = False

    @staticmethod
    def infer(column: Column) -> "Text | None":
        """Take free text, and strings that could not be categories as none repeats."""
        cells = column.unique.values
        if not any(isinstance(cell, str | bytes) for cell in cells):
            return None
        if _is_free_text(column):
            return Text()
        never_repeats = len(cells) == len(column.source) > MIN_VARIED_VALUES
        return (
            ShortText() if never_repeats and not column.has_categorical_dtype else None
        )

    def transform(self, column: Column) -> np.ndarray:
        return column.unique.to_rows(list(map(_checksum, _unique_texts(column))))

    def read_cell(self, cell: object) -> float | None:
        if cell is None or isinstance(cell, str | float):
            return _checksum(cell_text(cell))
        return None

    def texts(self, column: Column) -> np.ndarray:
        """Return each row's text, or "" if it is missing."""
        return np.array([*_unique_texts(column), ""], object)[column.unique.inverse]


@saved_as("ShortText")
@dataclass(frozen=True)
class ShortText(Text):
    """Names, codes or ids, of which some substrings may say more than the whole."""

    takes_floats = True  # in a matrix, these strings are missing


def extra_text_kinds(kind: Kind, column: Column) -> tuple[Text, ...]:
    """Return a reading as text for a column of another kind, if it may be of use."""
    if not isinstance(kind, Categorical):
        return ()
    n_strings = sum(isinstance(cell, str) for cell in column.unique.values)
    return (ShortText(),) if n_strings > MIN_VARIED_VALUES else ()


def cell_text(cell: object) -> str:
    """Return one cell's text, as `Text.texts` does."""
    return "" if is_missing(cell) else _present_text(cell)


def _present_text(cell: object) -> str:
    # pandas and Python write the same duration differently.
    return as_text(
        cell.total_seconds() if isinstance(cell, timedelta) else cell
    ).strip()


def _unique_texts(column: Column) -> list[str]:
    return list(map(_present_text, column.unique.values))


def _checksum(text: str) -> float:
    return checksum(text) if text else nan


def _is_free_text(column: Column) -> bool:
    counts, texts = column.unique.counts, _unique_texts(column)
    if len(counts) > MIN_VARIED_VALUES and np.sum(counts == counts.max()) == 1:
        del texts[counts.argmax()]  # a default, such as "none"
        counts = np.delete(counts, counts.argmax())
    has_many = len(counts) >= MIN_SENTENCES
    is_duplicated = has_many and counts.max() <= MAX_DUPLICATES
    seldom_repeats = is_duplicated or np.sum(counts == 1) >= 0.4 * counts.sum()
    if not (seldom_repeats or has_many):
        return False
    # Drawn by checksum, so that the order of the rows plays no part.
    documents = list(map(split_words, nsmallest(SAMPLE_SIZE, texts, key=checksum)))
    min_words = MIN_PHRASE_WORDS if seldom_repeats else MIN_SENTENCE_WORDS
    if sum(map(len, documents)) < min_words * len(documents):
        return False
    frequencies = Counter(word for words in documents for word in set(words))
    return any(1 < n < len(documents) for n in frequencies.values())


def split_words(text: str) -> list[str]:
    """Split text into words, without numbers or the hexadecimal parts of an id."""
    words = _WORD.findall(text.casefold())
    return [word for word in words if word.strip(hexdigits) and not word.isdecimal()]
