"""Plain state: the dicts, tuples, arrays and text of which a saved file consists."""

from typing import Any, TypeAlias

# What is read from a file has no type until it has been loaded.
State: TypeAlias = dict[str, Any]

TAG = "saved_as"


def tagged(tag: str, **fields: object) -> State:
    """Return a record: the plain state of a typed value."""
    return {TAG: tag, **fields}


def without(state: State, *names: str) -> State:
    return {name: value for name, value in state.items() if name not in names}
