"""Values that only older saved models hold, and that no fit creates.

Unlike the rest of this folder, they build on live classes. ``import skimbal`` imports
this module, so that their records can be loaded.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from sklearn.utils import murmurhash3_32

from skimbal._columns.base import Kind
from skimbal._columns.categorical import UNKNOWN, changed_type_error
from skimbal._columns.containers import Column
from skimbal._encoding.text import TextEncoder
from skimbal._persistence.codec import saved_as

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}!?]|[^\W{_UNSPACED}]+")


@saved_as("LegacyCategorical")
@dataclass(frozen=True)
class LegacyCategorical(Kind):
    """The categories of formats 1 and 2, which match only in type and in spelling."""

    name = "category"
    takes_floats = False

    categories: tuple[Hashable, ...]  # the values that were frequent enough to learn

    def transform(self, column: Column) -> np.ndarray:
        positions = {category: i for i, category in enumerate(self.categories)}
        cells = column.unique.values
        codes = [positions.get(cell, UNKNOWN) for cell in cells]
        if self.categories and UNKNOWN in codes:
            new, known = cells[codes.index(UNKNOWN)], self.categories[0]
            if isinstance(new, str) != isinstance(known, str):
                raise changed_type_error(column, new, known)
        return column.unique.to_rows(codes)


@saved_as("LegacyTextEncoder")
@dataclass(frozen=True)
class LegacyTextEncoder(TextEncoder):
    """The text models of formats 3 and 4, on the TF-IDF of words and their pairs."""

    idf: np.ndarray

    def _encode(self, texts: np.ndarray, model: int) -> np.ndarray:
        coef, intercept = self._models[model]
        words = (_WORD.findall(text.lower()) for text in texts)
        terms = [[*own, *map(" ".join, pairwise(own))] for own in words]
        hashes = np.fromiter(map(murmurhash3_32, chain.from_iterable(terms)), np.int64)
        rows = np.arange(len(texts)).repeat(list(map(len, terms)))
        places = self._places[abs(hashes) % 2**20]
        keys = (rows * len(coef) + places)[places < len(self.terms)]
        keys, counts = np.unique(keys, return_counts=True)
        rows, places = np.divmod(keys, len(coef))
        tf_idf = (1 + np.log(counts)) * self.idf[places]
        tf_idf /= np.sqrt(np.bincount(rows, tf_idf**2))[rows]
        scores = [np.bincount(rows, c, len(texts)) for c in coef[places].T * tf_idf]
        return np.transpose([list(map(len, texts)), *(scores + intercept[:, None])])
