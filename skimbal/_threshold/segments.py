"""The segments of `report(by=...)`, read from a column of X or from an array.

Each value is a segment if there are few. Otherwise numbers and dates are cut into
quantile bands, and the smallest categories are merged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_into_series, is_pandas_series
from numpy.typing import ArrayLike

from skimbal._columns.categorical import Categorical, seldom_repeats
from skimbal._columns.cells import as_text, to_number, to_scalar
from skimbal._columns.containers import Column, named_column
from skimbal._columns.formatting import format_segment

MAX_SEGMENTS = 30
N_BANDS = 5


@dataclass(frozen=True)
class Segments:
    """Values, and each row's position among them, which is NaN if it has none."""

    title: str
    values: list[object]  # the user's own, or the name of a band or of merged segments
    codes: np.ndarray

    @classmethod
    def read(cls, by: str | ArrayLike, X: Any, n_rows: int) -> Self:
        """Take a segment for each value or, if those are many, bands or the largest."""
        column = (
            named_column(X, by, "by") if isinstance(by, str) else _as_column(by, n_rows)
        )
        cells = column.unique.values
        are_quantities = not column.has_categorical_dtype and all(
            isinstance(cell, Real | Decimal | date | timedelta) for cell in cells
        )
        if are_quantities and len(cells) > MAX_SEGMENTS:
            return cls._bands(column)
        segments = cls._categories(column)
        if len(segments.values) <= MAX_SEGMENTS:
            return segments
        if seldom_repeats(column):
            raise ValueError(
                f"by has {len(segments.values):,} different values in {n_rows:,} rows, "
                "so most segments are too small to measure. Merge them into fewer, or "
                "pass numbers or dates, which are cut into bands."
            )
        return segments._largest()

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])

    def __iter__(self) -> Iterator[tuple[object, np.ndarray]]:
        """Yield each segment's value and rows."""
        for code, value in enumerate(self.values):
            yield value, np.flatnonzero(self.codes == code)
        yield self._unused_name("missing"), np.flatnonzero(np.isnan(self.codes))

    def _unused_name(self, words: str) -> str:
        """Put words in as many brackets as set them apart from the user's values."""
        name = f"({words})"
        return self._unused_name(name) if name in map(as_text, self.values) else name

    @classmethod
    def _categories(cls, column: Column) -> Self:
        """Read the values as categories are read, in any declared or numeric order."""
        category = Categorical.fit(column)
        cells = {as_text(cell): cell for cell in column.unique.values}
        scalars = {name: to_scalar(cell) for name, cell in cells.items()}
        declared = list(map(as_text, _ordered_categories(column)))
        if declared and set(category.categories) <= set(declared):
            category = Categorical(
                tuple(sorted(category.categories, key=declared.index))
            )
        elif all(isinstance(scalars.get(name), float) for name in category.categories):
            category = Categorical(
                tuple(sorted(category.categories, key=scalars.__getitem__))
            )
        values = [cells.get(name, name) for name in category.categories]
        return cls(str(column.name), values, category.transform(column))

    @classmethod
    def _bands(cls, column: Column) -> Self:
        """Cut numbers or dates into bands of about equally many rows."""
        unique = column.unique
        values = np.array([to_number(to_scalar(cell)) for cell in unique.values])
        cuts = np.quantile(
            values,
            np.arange(1, N_BANDS) / N_BANDS,
            weights=unique.counts,
            method="inverted_cdf",
        )
        bands = np.unique(cuts.searchsorted(values), return_inverse=True)[1]
        ends = []
        for band in range(bands.max() + 1):
            own = np.flatnonzero(bands == band)
            ends += [own[values[own].argmin()], own[values[own].argmax()]]
        for digits in range(3, 18):  # as few as tell the ends apart
            texts = [format_segment(unique.values[end], digits) for end in ends]
            if len(set(texts)) == len(set(ends)):
                break
        pairs = zip(texts[::2], texts[1::2], strict=True)
        names: list[object] = [" to ".join(dict.fromkeys(pair)) for pair in pairs]
        return cls(str(column.name), names, unique.to_rows(bands))

    def _largest(self) -> Self:
        """Keep the segments with the most rows, and merge the rest."""
        has_value = ~np.isnan(self.codes)
        old = self.codes[has_value].astype(np.intp)
        kept = np.sort(np.argsort(-np.bincount(old), stable=True)[: MAX_SEGMENTS - 1])
        new, codes = np.full(len(self.values), len(kept)), self.codes.copy()
        new[kept] = np.arange(len(kept))
        codes[has_value] = new[old]
        others = self._unused_name(f"{len(self.values) - len(kept):,} others")
        return type(self)(self.title, [*(self.values[i] for i in kept), others], codes)


def _ordered_categories(column: Column) -> list[object]:
    """Return the categories of an ordered dtype, such as risk grades, or else none."""
    if isinstance(column.source, list):
        return []
    series = nw.from_native(column.source, series_only=True)
    return (
        series.cat.get_categories().to_list()
        if nw.is_ordered_categorical(series)
        else []
    )


def _as_column(by: ArrayLike, n_rows: int) -> Column:
    """Return the segments that the user gives apart from X."""
    if (shape := np.shape(by)) != (n_rows,):
        raise ValueError(
            f"by must be one column's name, or a value for each of the {n_rows} rows; "
            f"got {type(by).__name__} of shape {shape}. To cross two columns, join "
            "their values into one."
        )
    name = getattr(by, "name", None) or "Segment"
    if is_pandas_series(by):
        return Column(name, by)
    if is_into_series(by):
        return Column(name, nw.from_native(by, series_only=True))
    if isinstance(by, np.ndarray) and by.dtype.kind in "mM":
        by = by.astype(f"{by.dtype.kind}8[us]")  # finer ones are listed as integers
    return Column(name, np.asarray(by, object).tolist())
