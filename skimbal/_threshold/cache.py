"""Cached fits, under a key that changes whenever the fit might.

Pickle, and so joblib's own key, knows a function or a class only by its name. Here the
user's code is read whole, with all that it refers to. Installed code is known by its
name and by the state of the installation.
"""

import copyreg
import dis
import hashlib
import os
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MethodType,
    ModuleType,
)

import numpy as np
from joblib import Memory
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_memory

from skimbal._core.arrays import Metadata

_PLAIN = {type(None), bool, int, float, complex, str}
_SITE_FOLDERS = {"site-packages", "dist-packages"}
_OWN_FOLDER = Path(__file__).parents[1]
_STANDARD_FOLDER = Path(sysconfig.get_path("stdlib"))
# Code that uses these may reach other code by a name that it builds as it runs.
_DYNAMIC = {"eval", "exec", "globals", "__import__"}
# What Python notes on a class, some of it only once the class has been used.
_CLASS_NOTES = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__"),
    *("__slotnames__", "__annotations__", "__abstractmethods__", "_abc_impl"),
}
_HEAP_TYPE = 1 << 9  # in the flags of every class that a `class` statement made


def fit_cached(
    memory: str | os.PathLike[str] | Memory | None,
    model: BaseEstimator,
    X: object,
    y: np.ndarray,
    metadata: Metadata,
) -> BaseEstimator:
    """Fit a model, or load the same fit. What cannot be cached is simply fitted."""
    entry = _find_entry(memory, model, X, y, metadata)
    if entry is None:
        return model.fit(X, y, **metadata)
    # Pickling runs the user's code, which may raise anything.
    with suppress(Exception):
        return entry.load()
    fitted = model.fit(X, y, **metadata)
    with suppress(Exception):
        entry.store(fitted)
    return fitted


def _find_entry(
    memory: str | os.PathLike[str] | Memory | None, *inputs: object
) -> "_Entry | None":
    if isinstance(memory, os.PathLike):
        memory = os.fspath(memory)
    with suppress(OSError):
        store = check_memory(memory)
        with suppress(Exception):
            if store.location is not None:
                return _Entry(store, _Fingerprint(_environment(), *inputs))
    return None


class _Entry:
    """One fit's place in the cache.

    The user's functions and classes are stored as their places in the fingerprint, and
    come back as the live objects. So a lambda works, and a class stays itself.
    """

    def __init__(self, memory: Memory, fingerprint: "_Fingerprint") -> None:
        self.cached = memory.cache(_pickled_fit, ignore=["make"])
        self.key, self.code = fingerprint.digest(), fingerprint.code

    def load(self) -> BaseEstimator:
        if not self.cached.check_call_in_cache(self.key, None):
            raise KeyError(self.key)
        code = self.code

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> object:
                return code[place]

        return Unpickler(BytesIO(self.cached(self.key, None))).load()

    def store(self, fitted: BaseEstimator) -> None:
        places = {id(code): place for place, code in enumerate(self.code)}

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                return places.get(id(value))

        file = BytesIO()
        Pickler(file, pickle.HIGHEST_PROTOCOL).dump(fitted)
        self.cached.call(self.key, file.getvalue)


def _pickled_fit(key: str, make: Callable[[], bytes]) -> bytes:
    return make()


class _Fingerprint:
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
        elif name := _installed_name(code):
            self._note(name)
        else:
            self._places[id(code)] = len(self.code)
            self.code.append(code)
            self._add(_definition(code))


def _parts(value: object) -> object:
    """Take a value apart as pickle does, but with what pickle would only name."""
    if type(value) is dict or isinstance(value, MappingProxyType):
        return list(value), list(value.values())
    if isinstance(value, set | frozenset):
        members = sorted(value, key=lambda member: _Fingerprint(member).digest())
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
    if not _installed_name(type(value)):  # whose state may leave something out
        parts.append(getattr(value, "__dict__", None))
    return type(value), parts


def _named_parts(value: object, name: str) -> object:
    """Describe what pickle stores by name: compiled functions, wrappers, constants."""
    if hasattr(value, "__wrapped__"):
        return name, value.__wrapped__
    pickle.dumps(value)  # which requires the name to lead back to the value
    module = getattr(value, "__module__", None)
    return name, module and sys.modules[module]


def _definition(code: type | FunctionType | ModuleType) -> object:
    """Return all that decides what a function, a class or a module does."""
    if isinstance(code, ModuleType):
        members = {k: v for k, v in vars(code).items() if not k.startswith("__")}
        hook = vars(code).get("__getattr__")
        return _module_stamp(code), sorted(members.items()), hook
    if isinstance(code, type):
        members = {k: v for k, v in vars(code).items() if k not in _CLASS_NOTES}
        module = sys.modules.get(code.__module__)
        compiled = module if not code.__flags__ & _HEAP_TYPE else None
        bases = type(code), code.__bases__
        return code.__name__, bases, sorted(members.items()), compiled
    closure = [cell.cell_contents for cell in code.__closure__ or ()]
    defaults = code.__defaults__, code.__kwdefaults__
    used = _library_of(code) or list(_used_by(code.__code__, code.__globals__))
    return code.__name__, code.__code__, defaults, closure, vars(code), used


def _library_of(function: FunctionType) -> ModuleType | None:
    """Return the installed module that made a function, such as a method's wrapper."""
    home = sys.modules.get(function.__globals__.get("__name__", ""))
    if home is None or not _is_installed(home):
        return None
    # A worker's copy of the function has globals of its own, which name the same file.
    same_file = vars(home).get("__file__") == function.__globals__.get("__file__", "")
    return home if same_file else None


def _used_by(code: CodeType, namespace: dict[str, object]) -> Iterator[object]:
    """Yield the globals that some code reads, and the modules that it imports."""
    steps = [s for s in dis.get_instructions(code) if s.opname != "EXTENDED_ARG"]
    if "import_module" in code.co_names or {"sys", "modules"} <= {*code.co_names}:
        raise TypeError(f"{code.co_name} looks modules up as it runs.")
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = steps[at - 2].argval, steps[at - 1].argval
            yield _imported(step.argval, namespace, names, level)
        elif step.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
            continue
        elif step.argval in namespace:
            yield step.argval, _narrowed(namespace[step.argval], steps[at + 1 :])
        elif step.argval in _DYNAMIC:
            raise TypeError(f"{code.co_name} calls {step.argval}.")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _used_by(constant, namespace)


def _narrowed(value: object, next_steps: list[dis.Instruction]) -> object:
    """Follow `module.name`, so that the rest of a user's module does not count."""
    for step in next_steps:
        is_lookup = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if not (is_lookup and isinstance(value, ModuleType)) or _is_installed(value):
            break
        value = getattr(value, step.argval)
    return value


def _imported(
    name: str, namespace: dict[str, object], names: tuple[str, ...] | None, level: int
) -> object:
    """Return what an import inside a function gives, but import no library for it."""
    if not level:
        spec = find_spec(name.partition(".")[0])
        if spec is None or _is_installed_at(spec.origin):
            return name, spec is None
    module = __import__(name, namespace, None, names or (), level)
    return [getattr(module, each) for each in names] if names else module


def _installed_name(code: type | FunctionType | ModuleType) -> object:
    """Identify code that its name leads to in an installed module; else return None."""
    if isinstance(code, ModuleType):
        return _module_stamp(code) if _is_installed(code) else None
    module = sys.modules.get(code.__module__)
    if module is None or not _is_installed(module):
        return None
    found: object = module
    for name in code.__qualname__.split("."):
        found = getattr(found, name, None)
    if isinstance(code, type):
        is_installed = found is code or not code.__flags__ & _HEAP_TYPE
    else:
        is_installed = found is code
    return (_module_stamp(module), code.__qualname__) if is_installed else None


def _is_installed(module: ModuleType) -> bool:
    if module.__name__ in ("__main__", "__mp_main__"):
        return False
    # Compiled and lazy submodules may have no file of their own.
    package = sys.modules.get(module.__name__.partition(".")[0], module)
    origin = vars(module).get("__file__") or vars(package).get("__file__")
    return _is_installed_at(origin or getattr(package.__spec__, "origin", None))


@lru_cache(4096)
def _is_installed_at(origin: str | None) -> bool:
    if origin is None:
        return False
    return (
        origin in ("built-in", "frozen")
        or not _SITE_FOLDERS.isdisjoint(Path(origin).parts)
        or any(map(Path(origin).is_relative_to, [_STANDARD_FOLDER, _OWN_FOLDER]))
    )


def _module_stamp(module: ModuleType) -> object:
    """Identify a module by its file, and by the version of it that is running."""
    package = sys.modules.get(module.__name__.partition(".")[0], module)
    file = vars(module).get("__file__")
    digest = _file_digest(file) if file and os.path.isfile(file) else None
    return module.__name__, str(vars(package).get("__version__")), digest


def _environment() -> object:
    """Describe all that is installed, since a library may call on any other."""
    folders = [Path(entry) for entry in sys.path if Path(entry).name in _SITE_FOLDERS]
    packages = {path for folder in folders for path in folder.glob("*.*-info")}
    # A package's record holds a hash of each of its files.
    files = [*(package / "RECORD" for package in packages), *_OWN_FOLDER.rglob("*.py")]
    digests = sorted({_file_digest(file) for file in files if file.is_file()})
    running = [sys.modules[name] for name in ("numpy", "scipy", "sklearn", "skimbal")]
    names = sorted({package.name for package in packages})
    return sys.version, names, digests, running, get_config()


def _file_digest(path: str | Path) -> str:
    status = os.stat(path)
    return _read_digest(path, status.st_mtime_ns, status.st_size)


@lru_cache(4096)
def _read_digest(path: str | Path, modified: int, size: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
