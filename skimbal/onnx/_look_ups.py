"""Looking values up in a graph's constant tables."""

from math import ceil

import numpy as np
from onnx import numpy_helper

from skimbal.onnx._graph import ML, Tensor

# A search compares a key with up to this many pivots at once, since for one row each
# node costs more than its arithmetic.
MAX_PIVOTS = 64


def take(values: Tensor | np.ndarray, at: Tensor | np.ndarray, axis: int = 0) -> Tensor:
    """Do as `numpy.take`, where either argument is a tensor."""
    if isinstance(at, Tensor):
        return at.graph.apply("Gather", values, at, axis=axis)
    assert isinstance(values, Tensor)
    if np.array_equal(at, np.arange(values.shape[axis])):
        return values
    return values.graph.apply("Gather", values, at.astype(np.int64), axis=axis)


def find(known: np.ndarray, keys: Tensor) -> Tensor:
    """Give each key its position in `known`, and any other the one after those."""
    table: dict[str, object]
    if keys.dtype == np.float64:
        table = {"keys_tensor": numpy_helper.from_array(known)}
    else:
        table = {"keys_strings" if keys.dtype == object else "keys_int64s": list(known)}
    return keys.graph.apply(
        "LabelEncoder",
        keys,
        domain=ML,
        values_int64s=range(len(known)),
        default_int64=len(known),
        **table,
    )


def searchsorted(known: np.ndarray, keys: Tensor) -> Tensor:
    """Count the sorted values below each key, by descending a wide tree of them."""
    depth = 1
    while len(known) >= MAX_PIVOTS**depth:
        depth += 1
    n_pivots = ceil(len(known) ** (1 / depth)) + 1
    padded = np.pad(known, (0, n_pivots**depth - len(known)), constant_values=np.inf)
    column = np.reshape(keys, (-1, 1))

    def count_below(pivots: Tensor | np.ndarray) -> Tensor:
        return np.sum((column > pivots).astype(np.int64), 1)

    top, *lower = (padded[n - 1 :: n] for n in n_pivots ** np.arange(depth)[::-1])
    at = count_below(top)
    for pivots in lower:
        at = at * n_pivots + count_below(take(pivots.reshape(-1, n_pivots), at))
    return at


def interp(x: Tensor, knots: np.ndarray, heights: np.ndarray) -> Tensor:
    """Do as `numpy.interp`."""
    x = np.minimum(np.maximum(x, knots[0]), knots[-1])
    slopes = np.append(np.diff(heights) / np.diff(knots), 0)
    at = searchsorted(np.nextafter(knots[1:], -np.inf), x)  # the last knot up to x
    return take(slopes, at) * (x - take(knots, at)) + take(heights, at)
