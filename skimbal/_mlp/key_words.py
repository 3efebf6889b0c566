"""The words of a free text that weigh most for a class, to show as a reason.

A text reaches the networks as the scores of linear models, so each word adds its own
terms' coefficients to those, and half of those of the pairs that it is in.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from skimbal._columns.text import UNSPACED, Text, cell_text
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.text import TextEncoder
from skimbal._mlp.model import Model
from skimbal._utils.namespace import NUMPY
from skimbal._utils.priors import as_class_scores

MAX_WORDS = 5
MIN_SHARE = 1 / 3  # of the weight of a text's strongest word

# As in the encoder, all that is not ASCII counts as a letter, so that marks do too.
_LETTER = rf"[^\s\x00-/:-@\[-`{{-\x7f\u2000-\u206f\u3000-\u303f{UNSPACED}]"
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|{_LETTER}+(?:['\u2019]{_LETTER}+)?")


def key_words(
    model: Model, column: int, cells: Sequence[object], codes: np.ndarray
) -> Sequence[object]:
    """Cut a column's cells down to the words for each row's class, if it is free text.

    A text none of whose words speaks for the class stays whole.
    """
    if model.schema.kind(column) != Text():
        return cells
    encoder = cast(FeatureEncoder, model.encoder)
    stop = model.schema.width
    for extractor in encoder.extractors:
        stop += len(extractor.outputs)
        if isinstance(extractor, TextEncoder) and extractor.column == column:
            break
    else:
        return cells
    scores = np.arange(stop - extractor.intercept.shape[1], stop)  # the last outputs
    slopes = _slopes(model, encoder, scores)

    matches = [list(_WORD.finditer(cell_text(cell))) for cell in cells]
    terms = [_words_and_pairs(own) for own in matches]
    places = {term: i for i, term in enumerate({term for own in terms for term in own})}
    if not places:
        return cells
    by_class = extractor.term_sums(np.array(list(places), object)) @ slopes

    shown = []
    for cell, words, own, code in zip(cells, matches, terms, codes, strict=True):
        sums = by_class[[places[term] for term in own], code]
        weights, pairs = sums[: len(words)], sums[len(words) :]
        halves = (pairs - weights[:-1] - weights[1:]) / 2
        weights[:-1] += halves
        weights[1:] += halves
        shown.append(_excerpt(words, weights) or cell)
    return shown


def _slopes(model: Model, encoder: FeatureEncoder, columns: np.ndarray) -> np.ndarray:
    """Return how each class's log-odds rise with some columns, about the mean row."""
    steps = np.zeros((len(columns), encoder.width))
    steps[:, : len(encoder.means)] = columns[:, None] == encoder.feature_columns
    up, down = (
        model.combine(NUMPY, model.ensemble.logits(NUMPY, sign * steps / 2)).T
        for sign in (1, -1)
    )
    rises = as_class_scores(np.squeeze(up - down, 1) if up.shape[1] == 1 else up - down)
    return rises - rises.mean(axis=1, keepdims=True)


def _words_and_pairs(words: list[re.Match[str]]) -> list[str]:
    pairs = (a.string[a.start() : b.end()] for a, b in pairwise(words))
    return [*(word[0] for word in words), *pairs]


def _excerpt(words: list[re.Match[str]], weights: np.ndarray) -> str:
    """Quote the strongest words in their order, with an ellipsis for those between."""
    least = max(MIN_SHARE * weights.max(initial=0), np.finfo(float).tiny)
    strongest: dict[str, int] = {}
    for i in np.argsort(-weights, stable=True)[: np.count_nonzero(weights >= least)]:
        strongest.setdefault(words[i][0].casefold(), i)
    kept = sorted(list(strongest.values())[:MAX_WORDS])
    starts = [words[i] for i in kept if i - 1 not in kept]
    ends = [words[i] for i in kept if i + 1 not in kept]
    return " … ".join(
        a.string[a.start() : b.end()] for a, b in zip(starts, ends, strict=True)
    )
