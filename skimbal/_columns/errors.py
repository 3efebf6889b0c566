"""The error of a column that more rows may yet make readable."""

from collections.abc import Hashable


class AmbiguousColumnError(ValueError):
    """The cells so far leave two readings open, as 01/02/2024 does."""

    def __init__(self, message: str, column: Hashable = None) -> None:
        super().__init__(message)
        self.column = column  # its name
