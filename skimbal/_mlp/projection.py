"""Features times a kernel, without forming most of the features.

A column's ramps times their weights are a piecewise linear function of its value. That
is read off a table, from the two knots around the value, whatever the number of bins.

Dense products are in double precision, because the order of their sums varies with the
number of rows. Sparse ones sum each row in one order, so single precision will do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skimbal._mlp.encoding import (
    Encoding,
    dense_columns,
    dense_width,
    expand,
    sparse_features,
)
from skimbal._mlp.namespace import NUMPY
from skimbal._threads import map_blocks, row_blocks

Projection = dict[str, Any]

# With fewer ramps than this, a column's dense product is the quicker.
MIN_TABLE_RAMPS = 5


def make_projection(encoding: Encoding | None, kernel: np.ndarray) -> Projection:
    """Divide a kernel among the table, the other dense features and the sparse ones."""
    weights = kernel.T
    projection: Projection = {"encoding": encoding, "table": None}
    if encoding is not None:
        centre, columns = encoding["centre"], encoding["ramps"][0]
        weights, projection["sparse"] = np.split(weights, [len(centre)])
        long = np.bincount(columns)[columns] >= MIN_TABLE_RAMPS
        tabled = len(encoding["scaled"][0]) + np.flatnonzero(long)
        if long.any():
            ramps = [field[long] for field in encoding["ramps"]]
            projection["table"] = _tabulate(ramps, centre[tabled], weights[tabled])
        projection["rest"] = encoding | {
            "ramps": [field[~long] for field in encoding["ramps"]],
            "centre": np.delete(centre, tabled),
        }
        weights = np.delete(weights, tabled, axis=0)
    return projection | {"dense": weights.astype(np.float64, order="C")}


def map_products(
    function: Callable[[np.ndarray], np.ndarray],
    projection: Projection,
    X: Any,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """Return ``function(kernel @ features.T)`` for some rows of X, or for all.

    It works on blocks of rows, and joins the results along their last axis.
    """

    def of_block(block: slice) -> np.ndarray:
        part = X[block if rows is None else rows[block]]
        return function(_product(projection, part).T)

    width = dense_width(projection["encoding"], X) + projection["dense"].shape[1]
    blocks = row_blocks(X.shape[0] if rows is None else len(rows), width)
    return np.concatenate(list(map_blocks(of_block, blocks)), axis=-1)


def _product(projection: Projection, X: Any) -> np.ndarray:
    encoding = projection["encoding"]
    if encoding is None:
        return X.astype(np.float64, copy=False) @ projection["dense"]
    dense = dense_columns(encoding, X)
    product = expand(NUMPY, projection["rest"], dense) @ projection["dense"]
    if projection["table"] is not None:
        filled = np.where(np.isnan(dense), encoding["fill"], dense)
        product += _look_up(projection["table"], filled)
    if len(encoding["sparse"]):
        product += sparse_features(encoding, X) @ projection["sparse"]
    return product


def _tabulate(
    ramps: list[np.ndarray], centre: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    """Sum each column's weighted ramps at each of its knots."""
    of_column, low, high, *_ = ramps
    columns, starts, sizes = np.unique(of_column, return_index=True, return_counts=True)
    inner, sums = np.full((sizes.max() - 1, 1, len(columns)), np.inf), []
    for j, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        span = slice(start, start + size)
        inner[: size - 1, 0, j] = low[span][1:]
        sums.append((np.tri(size + 1, size, -1) - centre[span]) @ weights[span])
    return {
        "columns": columns,
        "bounds": (low[starts], high[starts + sizes - 1]),
        "inner": inner,
        "first": starts + np.arange(len(columns)),
        "knots": np.insert(high, starts, low[starts]),
        "sums": np.concatenate(sums, dtype=np.float32),
    }


def _look_up(table: dict[str, Any], X: np.ndarray) -> np.ndarray:
    """Interpolate in each column's sums, and add up the columns."""
    x = X.take(table["columns"], axis=1).clip(*table["bounds"])
    below = table["first"] + (x >= table["inner"]).sum(axis=0, dtype=np.uint8)
    low, high = table["knots"].take(below), table["knots"].take(below + 1)
    share = (x - low) / (high - low)
    shares = np.concatenate([1 - share, share], axis=1, dtype=np.float32)
    knots = np.concatenate([below, below + 1], axis=1)
    starts = np.arange(0, knots.size + 1, knots.shape[1])
    mixture = sparse.csr_array(
        (shares.ravel(), knots.ravel(), starts), (len(x), len(table["sums"]))
    )
    mixture.eliminate_zeros()
    return mixture @ table["sums"]
