"""Caching fits in a `joblib.Memory`.

joblib's own key knows a function only by its name, and cannot take a lambda. Here the
key is the cloudpickled estimator, which includes any code that the user's script or
notebook defines. Imported code is known by name, so after editing or upgrading it the
user clears the cache, as with ``Pipeline(memory=...)``.
"""

import os
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import cloudpickle
import numpy as np
from joblib import Memory
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_memory

from skimbal._utils.arrays import Metadata

MemoryOption: TypeAlias = str | os.PathLike[str] | Memory | None
Fitted = TypeVar("Fitted")


def fit_cached(
    memory: MemoryOption,
    fit: Callable[[BaseEstimator, Any, np.ndarray, Metadata], Fitted],
    model: BaseEstimator,
    X: Any,
    y: np.ndarray,
    metadata: Metadata,
) -> Fitted:
    """Call `fit`, or load its result."""
    if memory is None:
        return fit(model, X, y, metadata)
    store = check_memory(
        os.fspath(memory) if isinstance(memory, os.PathLike) else memory
    )
    key = cloudpickle.dumps((fit, model, metadata)), X, y
    cached = store.cache(_pickled_result, ignore=["call"])
    return pickle.loads(cached(key, lambda: fit(model, X, y, metadata)))


def _pickled_result(key: object, call: Callable[[], object]) -> bytes:
    result = call()
    try:
        # By name, a script's function loads as itself. A copy could not be saved again.
        return pickle.dumps(result)
    except (pickle.PicklingError, AttributeError):  # such as a lambda
        return cloudpickle.dumps(result)
