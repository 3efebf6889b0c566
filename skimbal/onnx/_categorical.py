"""scikit-learn's encoders and its imputer, which take text as well as numbers.

An encoder has one answer for each category, and one for any other cell. So its own
`transform` lists those answers, whatever its options are, and the graph looks them up.
"""

from copy import deepcopy
from itertools import combinations, cycle, islice
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from skimbal._columns.cells import is_missing
from skimbal._utils.arrays import Matrix
from skimbal.onnx._columns import (
    NUMBERS,
    STRINGS,
    Column,
    Columns,
    Imputation,
    Number,
    cell_key,
    find_markers,
    number_dtype,
)
from skimbal.onnx._numeric import probe, unsupported
from skimbal.onnx._tracer import Tensor, take

Encoder: TypeAlias = OneHotEncoder | OrdinalEncoder | TargetEncoder


def one_hot_encode(encoder: OneHotEncoder, X: Columns) -> Columns:
    positions = _find_categories(encoder, X)
    # Dense answers would take the square of the number of categories.
    as_sparse = deepcopy(encoder).set_params(sparse_output=True)
    answers = sparse.csc_array(_answers(as_sparse.set_output(transform="default")))
    parts, start = [], 0
    for at, width in zip(positions, _one_hot_widths(encoder), strict=True):
        slots = np.arange(1, width + 1)
        hot = (answers[:, start : start + width] @ slots).astype(np.int64)  # 0 if none
        if width:
            parts.append((take(hot, at) == slots).astype(NUMBERS))
        start += width
    return Columns.from_matrices(X.graph, parts)


def encode(encoder: OrdinalEncoder | TargetEncoder, X: Columns) -> Columns:
    positions = _find_categories(encoder, X)
    tables = np.hsplit(np.asarray(_answers(encoder), NUMBERS), len(X))
    parts = [
        take(table[: len(categories) + 1], at[:, 0])
        for table, categories, at in zip(
            tables, encoder.categories_, positions, strict=True
        )
    ]
    return Columns.from_matrices(X.graph, parts)


def impute(imputer: SimpleImputer, X: Columns) -> Columns:
    marker, statistics = imputer.missing_values, imputer.statistics_
    if not all(isinstance(s, str | Number | None) for s in statistics):
        raise unsupported(imputer, "fills with values that are not numbers or text")
    has_value = np.array([s is None or not is_missing(s) for s in statistics])
    kept = np.flatnonzero(has_value | imputer.keep_empty_features)
    indicated = imputer.indicator_.features_ if imputer.add_indicator else []

    if all(isinstance(s, Number) for s in statistics) and not isinstance(marker, str):
        x = X.join_finite(allow_nan=True)
        is_marked = find_markers(x, marker)
        filled = np.where(is_marked, _numeric_fills(imputer, kept), x)
        imputed = Columns.from_matrices(X.graph, [filled])
        indicators = Columns.from_matrices(X.graph, [is_marked]).take(indicated)
    else:
        imputations = [Imputation(marker, fill) for fill in statistics]
        imputed = Columns(X.graph, tuple(map(Column.imputed, X.columns, imputations)))
        marks = (_indicator(X.columns[j], imputations[j]) for j in indicated)
        indicators = Columns.from_matrices(X.graph, marks)
    return Columns(X.graph, imputed.take(kept).columns + indicators.columns)


def _numeric_fills(imputer: SimpleImputer, kept: np.ndarray) -> np.ndarray:
    """Return the statistics as the imputer rounds them, to the type of its fit."""
    marker, fills = imputer.missing_values, np.zeros(imputer.n_features_in_)
    if marker is not None:
        marker = np.nan if is_missing(marker) else float(marker)
    answer = probe(imputer, np.full((1, len(fills)), marker))
    fills[kept] = np.asarray(answer)[0, : len(kept)]
    return fills


def _indicator(column: Column, imputation: Imputation) -> Tensor:
    dtype = NUMBERS if isinstance(imputation.fill, Number) else STRINGS
    return column.map(imputation.marks, [imputation.marker], dtype, 0)


def _answers(encoder: Encoder) -> Matrix:
    """Transform each column's categories in turn, and then an unseen value."""
    unseen = [] if _refuses_unseen(encoder) else [object()]
    n_rows = max(map(len, encoder.categories_)) + 1
    cells = np.empty((n_rows, len(encoder.categories_)), object)
    for j, categories in enumerate(encoder.categories_):
        cells[:, j] = list(islice(cycle([*categories.tolist(), *unseen]), n_rows))
    return probe(encoder, cells)


def _refuses_unseen(encoder: Encoder) -> bool:
    return getattr(encoder, "handle_unknown", None) == "error"


def _one_hot_widths(encoder: OneHotEncoder) -> list[int]:
    """Count each column's indicators, of which infrequent categories share one."""
    absent = [None] * len(encoder.categories_)
    infrequent = getattr(encoder, "infrequent_categories_", absent)
    dropped = absent if encoder.drop_idx_ is None else encoder.drop_idx_
    return [
        len(categories) - (0 if rare is None else len(rare) - 1) - (drop is not None)
        for categories, rare, drop in zip(
            encoder.categories_, infrequent, dropped, strict=True
        )
    ]


def _find_categories(encoder: Encoder, X: Columns) -> list[Tensor]:
    """Return each cell's position among its column's categories, or the next one."""
    if np.dtype(getattr(encoder, "dtype", NUMBERS)) == np.float16:
        raise unsupported(encoder, "has dtype=float16")
    return [_find(encoder, X, j) for j in range(len(X))]


def _find(encoder: Encoder, X: Columns, j: int) -> Tensor:
    column, categories = X.columns[j], encoder.categories_[j]
    name = X.names[j] if X.names else j
    if (dtype := _category_dtype(categories)) is None:
        raise unsupported(
            encoder,
            f"has categories in column {name!r} that are not all text or all numbers "
            f"that fit in 64 bits, such as {categories[0]!r}",
        )
    cells = categories.tolist()
    positions = {cell_key(cell): i for i, cell in enumerate(cells)}

    def position(cell: object) -> int:
        return positions.get(cell_key(cell), len(cells))

    for gap, twin in _fed_alike(cells, column, dtype):
        if position(column.impute(gap)) != position(column.impute(twin)):
            raise unsupported(
                encoder,
                f"tells a missing {gap} from {twin!r} in column {name!r}, though a "
                "graph is fed both alike",
                remedy="Replace one of them and fit again",
            )
    # NaN is listed last, and is the gap that "" stands for if there are two.
    at = column.map(position, cells[::-1], dtype, len(cells))
    if dtype == NUMBERS:
        X.graph.refuse(np.isinf(column.read(dtype)))
    if _refuses_unseen(encoder):
        X.graph.refuse(at == len(cells))
    return at


def _fed_alike(
    categories: list[object], column: Column, dtype: np.dtype
) -> list[tuple[object, object]]:
    """Pair each kind of gap that the steps know with the cells that look like it."""
    if dtype != STRINGS:
        return list(combinations(filter(is_missing, categories), 2))
    markers = [imputation.marker for imputation in column.imputations]
    gaps = filter(is_missing, [*categories, *markers])
    return [
        (gap, twin) for gap in gaps for twin in ("", str(gap)) if twin in categories
    ]


def _category_dtype(categories: np.ndarray) -> np.dtype | None:
    """Return the type of input that holds these categories, if there is one."""
    cells = [cell for cell in categories if not is_missing(cell)]
    if categories.dtype.kind in "OU" and all(isinstance(c, str) for c in cells):
        return STRINGS
    if categories.dtype.kind in "Obiuf" and all(isinstance(c, Number) for c in cells):
        return number_dtype([np.asarray(cell).item() for cell in cells])
    return None
