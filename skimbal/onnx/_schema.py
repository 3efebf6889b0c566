"""How a graph reads the columns of a network.

`read_table` does the work of `Schema.transform`, but for parsed values: numbers and
dates pass through as floats, and categories are looked up. A string that is not a
category is looked up again without its case, spaces and padding zeros, as in Python.
The words among numbers, and the offsets of dates from UTC, have inputs of their own.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from math import isfinite, nan
from typing import TypeAlias

import numpy as np

from skimbal._columns.base import Unused
from skimbal._columns.categorical import UNKNOWN, Categorical, NumericCategorical
from skimbal._columns.cells import (
    BOOLEAN_DIGITS,
    GAP_MARKS,
    as_text,
    is_missing,
    to_number,
)
from skimbal._columns.datetime import UtcOffset
from skimbal._columns.schema import MAX_RAW, Schema
from skimbal._columns.text import ShortText, Text
from skimbal._columns.words import Words
from skimbal._encoding.encoder import Encoder
from skimbal._persistence.legacy import LegacyCategorical
from skimbal.onnx._columns import NUMBERS, STRINGS, Column, Columns, number_dtype
from skimbal.onnx._text import is_blank, is_missing_marker, read_texts
from skimbal.onnx._tracer import STRING_OPSET, Tensor, look_up, take

ListedCategorical: TypeAlias = Categorical | LegacyCategorical

_NUMERAL = r"-?0*[0-9]{1,15}(\.[0-9]{0,15}0*)?"
# A graph folds only the case of ASCII letters, so it lists the usual forms of others.
_CASES = str, str.lower, str.upper, str.title, str.capitalize, str.casefold
_NORMAL_FORMS = "NFC", "NFD", "NFKC"


def read_table(schema: Schema, encoder: Encoder, X: Columns) -> Tensor:
    """Return the values of the `Table` that a schema makes of X for an encoder."""
    _check_no_free_text(schema)
    values = _read_columns(schema, encoder, X)
    is_invalid = ~(np.abs(values) <= MAX_RAW) if schema.raw else np.isinf(values)
    X.graph.refuse(is_invalid)
    return np.where(is_invalid, 0.0, values)  # so that no lookup fails the whole batch


def free_text_error(columns: list[str | int]) -> ValueError:
    """Return the error for words that would have to be split in the graph."""
    return ValueError(
        f"The columns {columns} are free text, which ONNX cannot read as the model "
        "does. Fit without them or with them as categories, or serve with joblib."
    )


def _check_no_free_text(schema: Schema) -> None:
    if texts := [
        schema.name(j) for j in range(schema.width) if schema.kind(j) == Text()
    ]:
        raise free_text_error(texts)


def _read_columns(schema: Schema, encoder: Encoder, X: Columns) -> Tensor:
    had_strings = schema.had_strings is not None and schema.had_strings.any()
    takes_strings = had_strings or ShortText() in (schema.kinds or ())
    is_plain = not (takes_strings or schema.numeric_dates or schema.extras)
    if schema.header.names is None and schema.takes_matrix and is_plain:
        return X.join()
    columns: list[Tensor] = []
    for j in range(schema.width):
        kind, column = schema.kind(j), X.columns[schema.source(j)]
        if j >= len(X) and not encoder.reads(j):
            columns.append(columns[0] * nan)  # which spares the graph an input
        elif isinstance(kind, ShortText):  # whose checksum shows only if it is missing
            columns.append(np.where(is_blank(read_texts(schema, j, X)), nan, 0.0))
        elif isinstance(kind, Words):
            texts = column.extra("text", schema.name(j))
            columns.append(_read_words(kind, texts, columns[schema.source(j)]))
        elif isinstance(kind, UtcOffset):
            offsets = column.extra("utc_offset", schema.name(j)).read(NUMBERS)
            columns.append(np.where(np.isnan(offsets), kind.usual, offsets))
        else:
            columns.append(_read_column(schema, j, column))
    return np.concatenate(columns, 1)


def _read_words(kind: Words, texts: Column, numbers: Tensor) -> Tensor:
    """Return the codes of the cells for which `Words.is_word` holds, and else NaN."""
    x = texts.read(STRINGS)
    is_listed = look_up(np.array(kind.categories, object), x) < len(kind.categories)
    codes = _read_categories(kind, texts, as_strings=True)
    words = np.where(np.isnan(numbers), np.where(is_missing_marker(x), nan, codes), nan)
    return np.where(is_listed, codes, words)


def _read_column(schema: Schema, j: int, column: Column) -> Tensor:
    """Do as the `transform` of a column's kind, in the shape (rows, 1)."""
    kind, graph = schema.kind(j), column.graph
    dtype = column.declare(_input_dtype(schema, j))
    if isinstance(kind, ListedCategorical):
        return _read_categories(kind, column, as_strings=dtype == STRINGS)
    if isinstance(kind, Unused):
        zeros = graph.apply("Expand", 0.0, graph.apply("Shape", column.read(dtype)))
        return graph.matrix(zeros.name, NUMBERS, 1)
    numbers = Columns(graph, (column,)).join()
    if j not in schema.numeric_dates:
        return numbers
    dates = schema.numeric_dates[j]
    for sentinel in dates.sentinels:
        numbers = np.where(np.abs(numbers - float(sentinel)) <= 0, nan, numbers)
    seconds = dates.numbers_to_seconds(graph.namespace, numbers)
    graph.refuse(np.isnan(np.where(np.isnan(numbers), 0.0, seconds)))
    return seconds


def _input_dtype(schema: Schema, column: int) -> np.dtype:
    kind = schema.kind(column)
    if schema.had_strings is not None and schema.had_strings[column]:
        return NUMBERS if isinstance(kind, NumericCategorical) else STRINGS
    return _key_dtype(kind) if isinstance(kind, ListedCategorical) else NUMBERS


def _key_dtype(kind: ListedCategorical) -> np.dtype:
    """Key by number if all the categories are numbers or dates, else by string."""
    categories = kind.categories
    if isinstance(kind, LegacyCategorical) and any(
        isinstance(category, str) for category in categories
    ):
        return STRINGS
    numbers = [_as_number(as_text(category)) for category in categories]
    return (
        STRINGS if not numbers or None in numbers else number_dtype(numbers) or STRINGS
    )


def _read_categories(
    kind: ListedCategorical, column: Column, as_strings: bool
) -> Tensor:
    """Map a column to its codes, with NaN if missing and `UNKNOWN` if unseen."""
    dtype = STRINGS if as_strings else _key_dtype(kind)
    texts = [as_text(category) for category in kind.categories]
    keys = texts if dtype == STRINGS else map(_as_number, texts)
    codes = {key: float(code) for code, key in enumerate(keys) if key != ""}

    def code_of(cell: object) -> float:
        if isinstance(kind, Categorical) and (
            isinstance(cell, str) or is_missing(cell)
        ):
            return kind.read_cell(cell if isinstance(cell, str) else None)
        return nan if is_missing(cell) else codes.get(cell, UNKNOWN)

    if dtype == STRINGS and isinstance(kind, Categorical):
        return column.map(code_of, codes, dtype, _read_folded(kind, column.read(dtype)))
    return column.map(code_of, codes, dtype, float(UNKNOWN))


def _read_folded(kind: Categorical, x: Tensor) -> Tensor:
    """Return the codes of strings that are not spelt as any category is."""

    def code_of(text: object) -> float:
        return kind.read_cell(f"\t{text}\t")  # which hides it from an exact match

    texts = {*GAP_MARKS, *kind.categories, *BOOLEAN_DIGITS, *BOOLEAN_DIGITS.values()}
    keys = sorted({form for text in texts for form in _folded_forms(text)})
    folded = _fold(x)
    table = np.array([*map(code_of, keys), UNKNOWN], NUMBERS)
    codes = take(table, look_up(np.array(keys, object), folded))

    numerals = {
        float(key): code_of(key + "." * ("." not in key) + "0" * 30)
        for key, code in zip(keys, table, strict=False)
        if code != UNKNOWN and re.fullmatch(_NUMERAL, key)
    }
    if not numerals or x.graph.opset < STRING_OPSET:
        return codes
    is_numeral = x.graph.apply("RegexFullMatch", folded, pattern=_NUMERAL)
    numbers = np.where(is_numeral, folded, np.array("nan", object)).astype(NUMBERS)
    by_value = Column(numbers).map(
        lambda number: numerals.get(number, UNKNOWN), numerals, NUMBERS, float(UNKNOWN)
    )
    return np.where(codes == UNKNOWN, by_value, codes)


def _folded_forms(text: str) -> set[str]:
    """Return what `_fold` makes of the usual spellings of a category."""
    text = text.strip()
    if text.isascii():
        return {text.lower()}
    forms = (
        unicodedata.normalize(form, case(text))
        for case in _CASES
        for form in _NORMAL_FORMS
    )
    return {form.encode().lower().decode() for form in forms}


def _fold(x: Tensor) -> Tensor:
    """Put a column's ASCII letters in lower case, and strip the spaces around it."""
    graph = x.graph
    # These operators change the shape of an empty or a blank batch, so add a word.
    words = graph.apply("Concat", np.array(["a"], object), np.reshape(x, (-1,)), axis=0)
    # Any other locale may be missing from the server.
    options = {"case_change_action": "LOWER", "is_case_sensitive": 1, "locale": "C"}
    words = graph.apply("StringNormalizer", words, **options)
    if graph.opset >= STRING_OPSET:
        words = graph.apply("StringSplit", words, maxsplit=0)
    start, end = np.array([1]), np.array([np.iinfo(np.int64).max])
    rows = np.reshape(graph.apply("Slice", words, start, end), (-1, 1))
    return graph.matrix(rows.name, STRINGS, 1)


def _as_number(text: str) -> float | None:
    """Return the number, boolean or date in seconds that `as_text` writes like this."""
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
