"""A readable name for each of an encoder's features."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from skimbal._columns.base import Kind
from skimbal._columns.cells import as_text
from skimbal._columns.schema import Schema
from skimbal._columns.words import Words
from skimbal._encoding.base import Block, Extractor
from skimbal._encoding.datetime import DateFeatures
from skimbal._encoding.encoder import FeatureEncoder
from skimbal._encoding.numeric import PiecewiseLinear
from skimbal._encoding.one_hot import MissingIndicator, OneHot
from skimbal._encoding.target import TargetEncoder
from skimbal._encoding.text import TextEncoder

# LightGBM and XGBoost refuse a frame with one of these in a name.
_REFUSED = str.maketrans(dict.fromkeys('",:<[]{}\n\r', "_"))


def feature_names(
    encoder: FeatureEncoder, schema: Schema, columns: Sequence[str], classes: np.ndarray
) -> list[str]:
    """Name the features in order, given a name for each column of X."""
    own = [columns[schema.source(j)] for j in range(schema.width)]
    derived = [n for e in encoder.extractors for n in _derived_names(e, own, classes)]
    augmented = own + derived
    names = [n for b in encoder.blocks for n in _block_names(b, augmented, schema)]
    return _unique(names + [own[j] for j in encoder.sparse.columns])


def _derived_names(
    extractor: Extractor, names: list[str], classes: np.ndarray
) -> Iterator[str]:
    if isinstance(extractor, DateFeatures):
        for j, part in extractor.parts:
            yield f"{names[j]}_{part.replace(' ', '_')}"
        for start, end in extractor.differences:
            yield f"{names[start]}_to_{names[end]}"
    elif isinstance(extractor, TargetEncoder):
        for statistics in extractor.statistics:
            name = "_and_".join(names[j] for j in statistics.columns)
            yield f"{name}_count"
            for label in classes[statistics.targets]:
                suffix = f"_{_spell(label)}" if len(classes) > 2 else ""
                yield f"{name}_target{suffix}"
    elif isinstance(extractor, TextEncoder):
        name, n_scores = names[extractor.column], extractor.intercept.shape[1]
        if len(extractor.outputs) > n_scores:
            yield f"{name}_length"
        for k in range(1, n_scores + 1):
            yield f"{name}_score{k if n_scores > 1 else ''}"
    else:
        for output in extractor.outputs:
            yield "_and_".join(names[j] for j in output.sources)


def _block_names(block: Block, names: list[str], schema: Schema) -> Iterator[str]:
    if isinstance(block, PiecewiseLinear):
        for j, n_bins in zip(block.columns, block.n_bins, strict=True):
            for k in range(1, n_bins + 1):
                yield f"{names[j]}_bin{k}"
    elif isinstance(block, OneHot):
        for j, value in zip(block.columns, block.values, strict=True):
            kind = schema.kind(j) if j < schema.width else None
            yield f"{names[j]}={_spell(_level(kind, value))}"
    elif isinstance(block, MissingIndicator):
        for j in block.columns:
            is_words = j < schema.width and isinstance(schema.kind(j), Words)
            yield names[j] + ("_no_word" if is_words else "_missing")
    else:
        yield from (names[j] for j in block.feature_columns)


def _level(kind: Kind | None, value: float) -> object:
    """Return the category that a value is the code of, if its kind lists any."""
    categories = getattr(kind, "categories", ())
    return categories[int(value)] if 0 <= value < len(categories) else value


def _spell(value: object) -> str:
    return as_text(value).translate(_REFUSED)


def _unique(names: list[str]) -> list[str]:
    """Number the repeats of a name, as "a", "a_2" and "a_3"."""
    taken, counts, unique = set(names), Counter[str](), []
    for name in names:
        counts[name] += 1
        free = name
        while counts[name] > 1 and (free := f"{name}_{counts[name]}") in taken:
            counts[name] += 1
        taken.add(free)
        unique.append(free)
    return unique
