"""A hash of values, and of the code that they reach."""

import copyreg
import hashlib
import pickle
import sys
from collections.abc import Iterator
from functools import cached_property
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MethodType,
    ModuleType,
)

import numpy as np

from skimbal._threshold.cache.definitions import definition
from skimbal._threshold.cache.installed import installed_name

_PLAIN = {type(None), bool, int, float, complex, str}


class Fingerprint:
    """A hash of values and of the code that they reach. It raises if it cannot tell."""

    def __init__(self, *values: object) -> None:
        self.code: list[object] = []  # the user's functions, classes and modules
        self._places: dict[int, int] = {}  # in `code`, by id
        self._open: dict[int, int] = {}  # the depth of each value being read, by id
        self._hash = hashlib.sha256()
        self._add(values)

    def digest(self) -> str:
        return self._hash.hexdigest()

    def _note(self, *plain: object) -> None:
        self._hash.update(ascii(plain).encode())

    def _add(self, value: object) -> None:
        if type(value) in _PLAIN:
            self._note(value)
        elif isinstance(value, type | FunctionType | ModuleType):
            self._add_code(value)
        elif isinstance(value, np.memmap):  # as joblib hands X to its workers
            self._add(np.asarray(value))
        elif id(value) in self._open:
            self._note("cycle", self._open[id(value)])
        else:
            self._open[id(value)] = len(self._open)
            self._note(type(value).__name__)
            self._add_data(value)
            del self._open[id(value)]

    def _add_data(self, value: object) -> None:
        if type(value) is list or type(value) is tuple:
            self._note(len(value))
            if _PLAIN.issuperset(map(type, value)):
                self._note(value)
            else:
                for item in value:
                    self._add(item)
        elif type(value) is bytes or type(value) is bytearray:
            self._note(len(value))
            self._hash.update(value)
        elif type(value) is np.ndarray:
            self._add_array(value)
        else:
            self._add(_parts(value))

    def _add_array(self, array: np.ndarray) -> None:
        self._note(array.dtype, array.shape)
        if array.dtype.hasobject:
            self._add(array.ravel().tolist())
            return
        # In C order and a piece at a time, so that X is not copied whole.
        flags: list = ["external_loop", "buffered", "zerosize_ok"]
        for piece in np.nditer(array, flags, order="C", buffersize=2**16):
            for start in range(0, len(piece), 2**16):
                self._hash.update(np.asarray(piece[start : start + 2**16]).tobytes())

    def _add_code(self, code: type | FunctionType | ModuleType) -> None:
        if id(code) in self._places:
            self._note("again", self._places[id(code)])
        elif name := installed_name(code):
            self._note(name)
        else:
            self._places[id(code)] = len(self.code)
            self.code.append(code)
            self._add(definition(code))


def _parts(value: object) -> object:
    """Take a value apart as pickle does, but with what pickle would only name."""
    if type(value) is dict or isinstance(value, MappingProxyType):
        return list(value), list(value.values())
    if isinstance(value, set | frozenset):
        members = sorted(value, key=lambda member: Fingerprint(member).digest())
        return type(value), members, getattr(value, "__dict__", None)
    if isinstance(value, CodeType):  # without its file and line numbers
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        body = value.co_code, value.co_exceptiontable, value.co_consts
        return names, counts, value.co_flags, body
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, staticmethod | classmethod):
        return type(value), value.__func__
    if isinstance(value, property):
        return type(value), value.fget, value.fset, value.fdel
    if isinstance(value, cached_property):
        return type(value), value.func
    if isinstance(value, GetSetDescriptorType):
        return value.__name__

    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return _named_parts(value, reduced)
    parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
    if not installed_name(type(value)):  # whose state may leave something out
        parts.append(getattr(value, "__dict__", None))
    return type(value), parts


def _named_parts(value: object, name: str) -> object:
    """Describe what pickle stores by name: compiled functions, wrappers, constants."""
    if hasattr(value, "__wrapped__"):
        return name, value.__wrapped__
    pickle.dumps(value)  # which requires the name to lead back to the value
    module = getattr(value, "__module__", None)
    return name, module and sys.modules[module]
