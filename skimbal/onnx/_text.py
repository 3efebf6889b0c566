"""How a graph reads names, codes and ids by their substrings.

Python folds each character of a string, and then looks for the substrings. A graph
cannot fold, so each substring becomes a regular expression of all that folds to it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skimbal._columns.cells import AROUND_MARKS, GAP_MARKS, as_text, is_missing
from skimbal._columns.schema import Schema
from skimbal._encoding.base import DerivedColumn, Extractor, Texts
from skimbal._encoding.encoder import Encoder, FeatureEncoder
from skimbal._encoding.substrings import fold_character, to_string
from skimbal._encoding.text import SubstringEncoder
from skimbal._utils.namespace import Array, Namespace
from skimbal.onnx._columns import STRINGS, Columns
from skimbal.onnx._tracer import STRING_OPSET, Tensor, take

_LAST_FOLDED = 0x2FFFF  # every later character folds to itself


def read_texts(schema: Schema, j: int, X: Columns) -> Tensor:
    """Return the strings of a table's column, with "" for missing, between spaces."""
    source = schema.source(j)
    column, graph = X.columns[source], X.graph
    if schema.kind(source).name in ("number", "date"):
        column = column.extra("text", schema.name(j))
    if graph.opset < STRING_OPSET:
        raise ValueError(
            f"Column {schema.name(j)!r} is read by its substrings, which needs "
            f"target_opset={STRING_OPSET} or more; got {graph.opset}."
        )
    texts: list[str] = []

    def position(cell: object) -> int:
        texts.append("" if is_missing(cell) else as_text(cell))
        return len(texts) - 1

    # A word such as "None" stands for a gap, unless it is a category.
    at = column.map(
        position, getattr(schema.kind(source), "categories", ()), STRINGS, -1
    )
    x = np.where(at < 0, column.read(STRINGS), take(np.array(texts, object), at))
    space = np.array(" ", object)
    padded = graph.apply("StringConcat", graph.apply("StringConcat", space, x), space)
    return graph.matrix(padded.name, STRINGS, 1)


def is_blank(texts: Tensor) -> Tensor:
    """Mark the strings that have nothing but spaces."""
    spaces = [place.character for place in _places()[" "] if place.character.isspace()]
    return _matches(texts, f"{_any_of([' ', *spaces])}*")


def is_missing_marker(texts: Tensor) -> Tensor:
    """Mark the strings that only say that a value is missing, as "?" and "N/A" do."""

    def any_mark(marks: Iterable[str]) -> str:
        return "|".join("".join(_any_of([c]) for c in mark) for mark in sorted(marks))

    bare = (mark for mark in GAP_MARKS if mark == mark.strip(AROUND_MARKS))
    around = f"{_any_of(list(AROUND_MARKS))}*"
    forms = rf"\s*(?:{any_mark(GAP_MARKS)})\s*", f"{around}(?:{any_mark(bare)}){around}"
    return _matches(texts, f"(?i){'|'.join(forms)}")


def with_traced_texts(encoder: Encoder, schema: Schema, X: Columns) -> Encoder:
    """Return the encoder whose scores of substrings are computed from X."""
    if not isinstance(encoder, FeatureEncoder):
        return encoder
    extractors = tuple(
        _Traced(each, read_texts(schema, each.column, X))
        if isinstance(each, SubstringEncoder)
        else each
        for each in encoder.extractors
    )
    return replace(encoder, extractors=extractors)


@dataclass(frozen=True)
class _Traced(Extractor):
    encoder: SubstringEncoder
    texts: Tensor

    @property
    def outputs(self) -> list[DerivedColumn]:
        return self.encoder.outputs

    def transform(self, xp: Namespace, cells: Array, texts: Texts) -> Array:
        substrings = map(to_string, self.encoder.terms.tolist())
        has = [_matches(self.texts, f"(?s).*{_pattern(s)}.*") for s in substrings]
        return self.encoder.score(np.concatenate(has, 1))


def _matches(texts: Tensor, pattern: str) -> Tensor:
    matches = texts.graph.apply("RegexFullMatch", texts, pattern=pattern)
    return texts.graph.matrix(matches.name, bool, 1)


def _pattern(substring: str, start: int = 0) -> str:
    """Match the characters that fold to text with a substring's rest, from `start`.

    One character may fold to several, of which the first character of a match may have
    some before the substring, and the last some after it.
    """
    options = []
    for end in range(start + 1, len(substring) + 1):
        piece, is_last = substring[start:end], end == len(substring)
        characters = [piece] * (len(piece) == 1) + [
            place.character
            for place in _places().get(piece, ())
            if (place.is_prefix or start == 0) and (place.is_suffix or is_last)
        ]
        if characters:
            rest = "" if is_last else _pattern(substring, end)
            options.append(_any_of(characters) + rest)
    return f"(?:{'|'.join(options)})"


def _any_of(characters: list[str]) -> str:
    return "[" + "".join(rf"\x{{{ord(c):x}}}" for c in sorted(set(characters))) + "]"


class _Place(NamedTuple):
    """Where a piece of text lies in what a character folds to."""

    character: str
    is_prefix: bool
    is_suffix: bool


@cache
def _places() -> dict[str, list[_Place]]:
    """List every piece of the folded form of each character that folding changes."""
    places = defaultdict(list)
    for character in map(chr, range(_LAST_FOLDED + 1)):
        if (folded := fold_character(character)) != character:
            for start, end in combinations(range(len(folded) + 1), 2):
                place = _Place(character, start == 0, end == len(folded))
                places[folded[start:end]].append(place)
    return dict(places)
