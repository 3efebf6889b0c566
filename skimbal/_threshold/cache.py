"""Caching fits in a `joblib.Memory`.

joblib's own key knows a function only by its name, and cannot take a lambda. Here the
key is the cloudpickled estimator, which includes any code that the user's script or
notebook defines. Imported code is known by name, so after editing or upgrading it the
user clears the cache, as with ``Pipeline(memory=...)``.
"""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import cloudpickle
import joblib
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
    """Call `fit`, or load its result. What cannot be cached is simply fitted."""
    try:
        store = check_memory(
            os.fspath(memory) if isinstance(memory, os.PathLike) else memory
        )
    except OSError:
        return fit(model, X, y, metadata)
    if store.location is None:
        return fit(model, X, y, metadata)

    # Pickling runs the user's code, which may raise anything.
    key, pickler = None, _KeyPickler(buffer := BytesIO())
    with suppress(Exception):
        entry = store.cache(_entry, ignore=["pickled"])
        pickler.dump((fit, model, metadata))
        key = joblib.hash((buffer.getvalue(), X, y), coerce_mmap=True)
        if entry.check_call_in_cache(key):
            return cast(Fitted, _loads(entry(key), pickler.code))
    fitted = fit(model, X, y, metadata)
    if key is not None:
        with suppress(Exception):
            entry.call(key, _dumps(fitted, pickler.code))
    return fitted


def _entry(key: str, pickled: bytes = b"") -> bytes:
    """The function that joblib caches, to store `pickled` under `key`."""
    return pickled


class _KeyPickler(cloudpickle.Pickler):
    """Writes the same bytes for equal values in any process. They are never loaded."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.code: list[object] = []  # the functions and classes met, in order

    def persistent_id(self, value: Any) -> object:
        """Stand in for the values whose pickles change on the way to a worker."""
        if isinstance(value, type | FunctionType):
            self.code.append(value)
        elif type(value) is str:  # equal strings may or may not be one object
            return ascii(value).encode()
        elif isinstance(value, set | frozenset) and all(type(v) is str for v in value):
            return ascii((type(value), sorted(value))).encode()
        elif type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            return joblib.hash(value, coerce_mmap=True).encode()
        elif type(value) is dict:
            # cloudpickle lists a class's module only if its base's is another object.
            return {name: v for name, v in value.items() if name != "__module__"}
        return None


def _dumps(fitted: object, code: list[object]) -> bytes:
    """Pickle a fit, with its functions and classes as their positions in `code`.

    They then load as the user's own objects. Copies of them could not be pickled again.
    """
    positions = {id(each): position for position, each in enumerate(code)}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return positions.get(id(value))

    Pickler(buffer := BytesIO(), pickle.HIGHEST_PROTOCOL).dump(fitted)
    return buffer.getvalue()


def _loads(pickled: bytes, code: list[object]) -> object:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return code[position]

    return Unpickler(BytesIO(pickled)).load()
