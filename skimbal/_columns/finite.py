"""The check that a table holds no value that would ruin the networks."""

import numpy as np

from skimbal._columns.forms import FrameOrMatrix, columns_of
from skimbal._utils.arrays import Matrix
from skimbal._utils.validation import Header

# Raw values beyond this overflow the squared gradients in single precision.
MAX_RAW = 1e15


def check_values(values: Matrix, X: FrameOrMatrix, header: Header, raw: bool) -> None:
    """Refuse infinity and, among raw values, those that are missing or huge."""
    cells = values if isinstance(values, np.ndarray) else values.data
    if cells.dtype.kind != "f" or not cells.size:
        return
    # The extremes show whether any cell is bad, with no array of the size of X.
    least, most = (np.minimum, np.maximum) if raw else (np.fmin, np.fmax)
    extremes = np.array([least.reduce(cells, None), most.reduce(cells, None)])
    if not _is_bad(extremes, raw).any():
        return
    at = np.unravel_index(_is_bad(cells, raw).argmax(), cells.shape)
    j = int(at[1] if isinstance(values, np.ndarray) else values.indices[at])
    name = j if isinstance(X, Matrix) else columns_of(X, header)[j].name
    remedy = "Replace it with a number, or with NaN if it is unknown."
    if raw:
        remedy = (
            f"With encoding=None, X may hold no NaN or size above {MAX_RAW:g}. "
            "Use encoding='auto', or impute and scale X first."
        )
    raise ValueError(f"Column {name!r} of X holds {cells[at]}. {remedy}")


def _is_bad(cells: np.ndarray, raw: bool) -> np.ndarray:
    if raw:
        return np.isnan(cells) | (np.abs(cells, dtype=np.float64) > MAX_RAW)
    return np.isinf(cells)
