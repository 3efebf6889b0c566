"""Scored rows, and taking a subset of them or of the user's data."""

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
from sklearn.utils import _safe_indexing, indexable


class Scored(TypedDict):
    """Rows with their scores from models that did not train on them, fold by fold."""

    scores: np.ndarray
    codes: np.ndarray
    weights: np.ndarray | None
    rows: np.ndarray | None  # Positions in X, or None for all of X in order.
    fold_sizes: list[int]
    grouped: bool


def all_rows(scores: np.ndarray, codes: np.ndarray, weights: Any) -> Scored:
    """Describe every row of X as one fold."""
    if len(scores) != len(codes):
        raise ValueError(
            f"Got {len(scores)} rows but {len(codes)} labels; expected one label a row."
        )
    weights = None if weights is None else weights.copy()
    return Scored(
        scores=scores,
        codes=codes,
        weights=weights,
        rows=None,
        fold_sizes=[len(codes)],
        grouped=False,
    )


def each_fold(scored: Scored) -> Iterator[Scored]:
    """Yield each fold's rows."""
    sizes = scored["fold_sizes"]
    for size, end in zip(sizes, np.cumsum(sizes), strict=True):
        fold = slice(end - size, end)
        yield Scored(
            scores=scored["scores"][fold],
            codes=scored["codes"][fold],
            weights=take(scored["weights"], fold),
            rows=take(scored["rows"], fold),
            fold_sizes=[size],
            grouped=scored["grouped"],
        )


def take(data: Any, rows: np.ndarray | slice | None) -> Any:
    """Return some rows of an array, frame, sparse matrix or list, in the same form."""
    if data is None or rows is None:
        return data
    return _safe_indexing(*indexable(data), rows)


def take_params(
    params: dict[str, Any], rows: np.ndarray | None, n_rows: int
) -> dict[str, Any]:
    """Subset the parameters that hold one value a row, and keep the others whole."""
    return {
        name: take(value, rows) if _length(value) == n_rows else value
        for name, value in params.items()
    }


def _length(value: Any) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def check_class_sizes(
    classes: np.ndarray, codes: np.ndarray, weights: Any, where: str, n_folds: int = 1
) -> None:
    """Require each class to have a row for each fold, not counting zero weights."""
    codes = codes if weights is None else codes[weights > 0]
    for code, label in enumerate(classes.tolist()):
        size = np.count_nonzero(codes == code)
        if size < n_folds:
            remedy = f"pass cv={size}" if size > 1 else "split the rows another way"
            raise ValueError(
                f"Class {label!r} has {size} of the {len(codes)} {where} rows, but "
                f"needs at least {n_folds}. Add rows of that class, or {remedy}."
            )
