"""Writing a cell for a person to read: in a reason, on a plot or as a segment."""

import numpy as np

from skimbal._columns.cells import EXACT_INTEGERS, as_text, is_missing
from skimbal._utils.display import format_number


def format_cell(cell: object, width: int = 32) -> str:
    """Write a cell or a name on one short line."""
    printable = (c if c.isprintable() else " " for c in _to_text(cell))
    text = " ".join("".join(printable).split()) or '""'
    if len(text) <= width:
        return text
    # The end is kept too, since long ids and names often differ only there.
    return f"{text[: width - 11]}…{text[-10:]}"


def format_segment(cell: object, digits: int = 7) -> str:
    """Write a segment's value, which is never cut short, but round any fraction."""
    if isinstance(cell, float) and not cell.is_integer():
        return format_number(cell, digits)
    return as_text(cell)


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
