"""Writing a cell for a person to read, in a reason or on a plot."""

import numpy as np

from skimbal._columns.cells import EXACT_INTEGERS, is_missing


def format_cell(cell: object, width: int = 32) -> str:
    """Write a cell or a name on one short line."""
    printable = (c if c.isprintable() else " " for c in _to_text(cell))
    text = " ".join("".join(printable).split()) or '""'
    if len(text) <= width:
        return text
    # The end is kept too, since long ids and names often differ only there.
    return f"{text[: width - 11]}…{text[-10:]}"


def _to_text(cell: object) -> str:
    """Keep every digit of a whole number, round a fraction, and drop a midnight."""
    if is_missing(cell):
        return "missing"
    if not isinstance(cell, float | np.floating):
        return str(cell).removesuffix(" 00:00:00")
    number = float(cell)
    if abs(number) <= EXACT_INTEGERS and number.is_integer():
        return str(int(number))
    return f"{number:.2f}" if 100 <= abs(number) < EXACT_INTEGERS else f"{number:.4g}"
