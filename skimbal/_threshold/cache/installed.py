"""Installed code, which is known by its name and the state of the installation."""

import hashlib
import os
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import (
    FunctionType,
    ModuleType,
)

from sklearn import get_config

_SITE_FOLDERS = {"site-packages", "dist-packages"}
_OWN_FOLDER = Path(__file__).parents[2]
_STANDARD_FOLDER = Path(sysconfig.get_path("stdlib"))
HEAP_TYPE = 1 << 9  # in the flags of every class that a `class` statement made


def installed_name(code: type | FunctionType | ModuleType) -> object:
    """Identify code that its name leads to in an installed module; else return None."""
    if isinstance(code, ModuleType):
        return module_stamp(code) if is_installed(code) else None
    module = sys.modules.get(code.__module__)
    if module is None or not is_installed(module):
        return None
    found: object = module
    for name in code.__qualname__.split("."):
        found = getattr(found, name, None)
    if isinstance(code, type):
        is_found = found is code or not code.__flags__ & HEAP_TYPE
    else:
        is_found = found is code
    return (module_stamp(module), code.__qualname__) if is_found else None


def is_installed(module: ModuleType) -> bool:
    if module.__name__ in ("__main__", "__mp_main__"):
        return False
    # Compiled and lazy submodules may have no file of their own.
    package = sys.modules.get(module.__name__.partition(".")[0], module)
    origin = vars(module).get("__file__") or vars(package).get("__file__")
    return is_installed_at(origin or getattr(package.__spec__, "origin", None))


@lru_cache(4096)
def is_installed_at(origin: str | None) -> bool:
    if origin is None:
        return False
    return (
        origin in ("built-in", "frozen")
        or not _SITE_FOLDERS.isdisjoint(Path(origin).parts)
        or any(map(Path(origin).is_relative_to, [_STANDARD_FOLDER, _OWN_FOLDER]))
    )


def module_stamp(module: ModuleType) -> object:
    """Identify a module by its file, and by the version of it that is running."""
    package = sys.modules.get(module.__name__.partition(".")[0], module)
    file = vars(module).get("__file__")
    digest = _file_digest(file) if file and os.path.isfile(file) else None
    return module.__name__, str(vars(package).get("__version__")), digest


def environment() -> object:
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
