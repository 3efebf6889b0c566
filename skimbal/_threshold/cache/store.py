"""Loading a fit from the cache, or fitting and storing it."""

import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import TypeVar, cast

import numpy as np
from joblib import Memory
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_memory

from skimbal._threshold.cache.fingerprint import Fingerprint
from skimbal._threshold.cache.installed import environment
from skimbal._utils.arrays import Metadata

Fitted = TypeVar("Fitted")


def fit_cached(
    memory: str | os.PathLike[str] | Memory | None,
    model: BaseEstimator,
    X: object,
    y: np.ndarray,
    metadata: Metadata,
) -> BaseEstimator:
    """Fit a model, or load the same fit."""
    return run_cached(memory, _fit, model, X, y, metadata)


def run_cached(
    memory: str | os.PathLike[str] | Memory | None,
    fit: Callable[[BaseEstimator, object, np.ndarray, Metadata], Fitted],
    model: BaseEstimator,
    X: object,
    y: np.ndarray,
    metadata: Metadata,
) -> Fitted:
    """Call `fit`, or load its result. What cannot be cached is simply fitted."""
    entry = _find_entry(memory, fit.__name__, model, X, y, metadata)
    if entry is None:
        return fit(model, X, y, metadata)
    # Pickling runs the user's code, which may raise anything.
    with suppress(Exception):
        return cast(Fitted, entry.load())
    fitted = fit(model, X, y, metadata)
    with suppress(Exception):
        entry.store(fitted)
    return fitted


def _fit(
    model: BaseEstimator, X: object, y: np.ndarray, metadata: Metadata
) -> BaseEstimator:
    return model.fit(X, y, **metadata)


def _find_entry(
    memory: str | os.PathLike[str] | Memory | None, *inputs: object
) -> "_Entry | None":
    if isinstance(memory, os.PathLike):
        memory = os.fspath(memory)
    with suppress(OSError):
        store = check_memory(memory)
        with suppress(Exception):
            if store.location is not None:
                return _Entry(store, Fingerprint(environment(), *inputs))
    return None


class _Entry:
    """One fit's place in the cache.

    The user's functions and classes are stored as their places in the fingerprint, and
    come back as the live objects. So a lambda works, and a class stays itself.
    """

    def __init__(self, memory: Memory, fingerprint: "Fingerprint") -> None:
        self.cached = memory.cache(_pickled_fit, ignore=["make"])
        self.key, self.code = fingerprint.digest(), fingerprint.code

    def load(self) -> object:
        if not self.cached.check_call_in_cache(self.key, None):
            raise KeyError(self.key)
        code = self.code

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> object:
                return code[place]

        return Unpickler(BytesIO(self.cached(self.key, None))).load()

    def store(self, fitted: object) -> None:
        places = {id(code): place for place, code in enumerate(self.code)}

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                return places.get(id(value))

        file = BytesIO()
        Pickler(file, pickle.HIGHEST_PROTOCOL).dump(fitted)
        self.cached.call(self.key, file.getvalue)


def _pickled_fit(key: str, make: Callable[[], bytes]) -> bytes:
    return make()
