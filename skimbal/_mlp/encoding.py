"""The features that the networks read.

A numeric column gives its robustly scaled value, one ramp from 0 to 1 for each quantile
bin (Gorishniy et al. 2022, arXiv:2203.05556), and a flag for each spike: a value such
as a sentinel that is far more frequent than its neighbours. A category gives a flag for
each level, and any column with missing values a flag for those. Where many columns are
mostly zero, those are only scaled, so that they stay sparse. Their features come last.

An encoding is a dict of arrays. "dense" and "sparse" list the columns of each sort, and
"unit" scales the sparse ones. The rest count among the dense columns, with an entry for
each feature of one kind: "scaled" and "ramps" hold (column, low, high, origin, unit),
"flags" holds (column, value) and "missing" a column.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skimbal._mlp.namespace import NUMPY

Encoding = dict[str, Any]

# Scaled values are clipped here, where squashing has long since flattened them.
FAR = 1e4


def dense_width(encoding: Encoding | None, X: Any) -> int:
    """Return about how many values a row of X takes up while it is encoded."""
    n_features = 0 if encoding is None else len(encoding["centre"])
    return max(n_features, 1 if sparse.issparse(X) else X.shape[1])


def encode(encoding: Encoding | None, X: Any) -> Any:
    """Return the features of a block of rows in single precision, sparse if any are."""
    if encoding is None:
        return X.astype(np.float32, copy=False)
    features = expand(NUMPY, encoding, dense_columns(encoding, X)).astype(np.float32)
    if not len(encoding["sparse"]):
        return features
    parts = sparse.csr_array(features), sparse_features(encoding, X)
    return sparse.hstack(parts, format="csr")


def dense_columns(encoding: Encoding, X: Any) -> np.ndarray:
    """Return the columns that `expand` takes."""
    X = X[:, encoding["dense"]] if len(encoding["sparse"]) else X
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)


def sparse_features(encoding: Encoding, X: Any) -> sparse.csr_array:
    """Return the features of the sparse columns."""
    X = sparse.csr_array(X[:, encoding["sparse"]], dtype=np.float64)
    X.sum_duplicates()
    values = scale_sparse(NUMPY, X.data, encoding["unit"][X.indices])
    X.data = values.astype(np.float32)
    return X


def expand(xp: Any, encoding: Encoding, X: Any) -> Any:
    """Return the features of the dense columns, in double precision."""
    is_missing, (flagged, values) = xp.isnan(X), encoding["flags"]
    filled = xp.where(is_missing, encoding["fill"], X)
    parts = [X[:, :0]]
    for kind in "scaled", "ramps":
        columns, *bounds = encoding[kind]
        if len(columns):
            z = _rescale(xp, xp.take(filled, columns, axis=1), *bounds)
            parts.append(_squash(xp, z) if kind == "scaled" else z)
    if len(flagged):
        # The tolerance lets a value match its own rounding to single precision.
        distances = xp.abs(xp.take(X, flagged, axis=1) - values)
        parts.append(xp.cast(distances <= 1e-7 * np.abs(values), "float64"))
    if len(columns := encoding["missing"]):
        parts.append(xp.cast(xp.take(is_missing, columns, axis=1), "float64"))
    features = xp.concatenate(parts, axis=1)
    features -= encoding["centre"]
    return features


def scale_sparse(xp: Any, values: Any, unit: np.ndarray) -> Any:
    """Return scaled and squashed values, with zero for zero and for NaN."""
    values = xp.where(xp.isnan(values), 0.0, values)
    return _squash(xp, _rescale(xp, values, -FAR * unit, FAR * unit, 0.0, unit))


def _rescale(xp: Any, values: Any, low: Any, high: Any, origin: Any, unit: Any) -> Any:
    values = xp.minimum(xp.maximum(values, low), high)
    values -= origin
    values /= unit
    return values


def _squash(xp: Any, z: Any) -> Any:
    """Double small values, and bend large ones smoothly towards 6, in place."""
    z /= xp.sqrt(z * z / 36 + 0.25)
    return z
