"""What decides how the user's own functions, classes and modules behave."""

import dis
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from types import (
    CodeType,
    FunctionType,
    ModuleType,
)

from skimbal._threshold.cache.installed import (
    HEAP_TYPE,
    is_installed,
    is_installed_at,
    module_stamp,
)

# Code that uses these may reach other code by a name that it builds as it runs.
_DYNAMIC = {"eval", "exec", "globals", "__import__"}
# What Python notes on a class, some of it only once the class has been used.
_CLASS_NOTES = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__"),
    *("__slotnames__", "__annotations__", "__abstractmethods__", "_abc_impl"),
}


def definition(code: type | FunctionType | ModuleType) -> object:
    """Return all that decides what a function, a class or a module does."""
    if isinstance(code, ModuleType):
        members = {k: v for k, v in vars(code).items() if not k.startswith("__")}
        hook = vars(code).get("__getattr__")
        return module_stamp(code), sorted(members.items()), hook
    if isinstance(code, type):
        members = {k: v for k, v in vars(code).items() if k not in _CLASS_NOTES}
        module = sys.modules.get(code.__module__)
        compiled = module if not code.__flags__ & HEAP_TYPE else None
        bases = type(code), code.__bases__
        return code.__name__, bases, sorted(members.items()), compiled
    closure = [cell.cell_contents for cell in code.__closure__ or ()]
    defaults = code.__defaults__, code.__kwdefaults__
    used = _library_of(code) or list(_used_by(code.__code__, code.__globals__))
    return code.__name__, code.__code__, defaults, closure, vars(code), used


def _library_of(function: FunctionType) -> ModuleType | None:
    """Return the installed module that made a function, such as a method's wrapper."""
    home = sys.modules.get(function.__globals__.get("__name__", ""))
    if home is None or not is_installed(home):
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
        if not (is_lookup and isinstance(value, ModuleType)) or is_installed(value):
            break
        value = getattr(value, step.argval)
    return value


def _imported(
    name: str, namespace: dict[str, object], names: tuple[str, ...] | None, level: int
) -> object:
    """Return what an import inside a function gives, but import no library for it."""
    if not level:
        spec = find_spec(name.partition(".")[0])
        if spec is None or is_installed_at(spec.origin):
            return name, spec is None
    module = __import__(name, namespace, None, names or (), level)
    return [getattr(module, each) for each in names] if names else module
