"""The levels of a category, as the values that a graph's input holds."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from math import isfinite
from typing import Self

import numpy as np

from skimbal._columns.categorical import Categorical
from skimbal._columns.cells import EXACT_INTEGERS, as_text, to_number
from skimbal._persistence.legacy import LegacyCategorical
from skimbal._utils.namespace import KeyIndex
from skimbal.onnx._graph import Tensor
from skimbal.onnx._look_ups import find, take
from skimbal.onnx._operations import namespace

MISSING_ID = -(2**63)
_RESPELLINGS = str.strip, str.lower, str.upper, str.title, str.capitalize


@dataclass(frozen=True)
class LevelTable:
    """Values of one type, and the number that each is read as. Others are -1."""

    keys: np.ndarray  # sorted: float64, int64, or text as objects
    codes: np.ndarray

    @classmethod
    def of(
        cls, kind: Categorical | LegacyCategorical, as_strings: bool = False
    ) -> Self:
        """Take levels for numbers if they are all spelled as numbers or dates are."""
        texts = [as_text(level) for level in kind.categories]
        values = [_value(text) for text in texts]
        if isinstance(kind, LegacyCategorical):
            as_strings |= any(isinstance(level, str) for level in kind.categories)
        if as_strings or not values or None in values:
            return cls._of_texts(kind, texts)
        codes = {value: float(i) for i, value in enumerate(values)}
        ids = [value for value in values if isinstance(value, int)]
        if len(ids) == len(values) and EXACT_INTEGERS <= max(map(abs, ids)) < 2**63:
            return cls._sorted(codes | {MISSING_ID: np.nan}, np.int64)
        if all(float(value) == value for value in ids):
            return cls._sorted(codes, np.float64)
        return cls._of_texts(kind, texts)

    def read(self, column: Tensor) -> Tensor:
        """Map a column of shape (rows, 1) to its codes, with NaN where missing."""
        codes = np.append(self.codes, -1.0)
        column = column.astype(self.keys.dtype)
        if self.keys.dtype != np.float64:
            return take(codes, find(self.keys, column))
        at = KeyIndex((self.keys,)).find(namespace(column.graph), np.transpose(column))[
            0
        ]
        return np.where(np.isnan(column), column, take(codes[:, None], at))

    @classmethod
    def _of_texts(cls, kind: Categorical | LegacyCategorical, texts: list[str]) -> Self:
        """List each level, and the usual other spellings that the kind accepts."""
        codes = {text: float(i) for i, text in enumerate(texts)}
        if isinstance(kind, Categorical):
            others = {spell(text) for text in texts for spell in _RESPELLINGS}
            codes |= {text: kind.read_cell(text) or 0.0 for text in others}
        return cls._sorted(codes | {"": np.nan}, object)

    @classmethod
    def _sorted(cls, codes: dict, dtype: type) -> Self:
        keys = sorted(codes)
        return cls(np.array(keys, dtype), np.array([codes[k] for k in keys], float))


def _value(text: str) -> float | None:
    """Return the number, truth or date in seconds that `as_text` spells like this."""
    if text in ("False", "True"):
        return float(text == "True")
    for parse in int, float:
        with suppress(ValueError, OverflowError):
            if as_text(number := parse(text)) == text and isfinite(number):
                return number
    with suppress(ValueError):
        if as_text(moment := datetime.fromisoformat(text)) == text:
            return to_number(moment)
    return None
