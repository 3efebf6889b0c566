"""What an encoder reads: a table's values, with any derived columns after them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from skimbal._utils.arrays import Matrix


@dataclass(frozen=True)
class Widened:
    """Joins the two only for the rows that are asked for, so that X is not copied."""

    own: Matrix
    derived: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.derived), self.own.shape[1] + self.derived.shape[1]

    def __getitem__(self, rows: np.ndarray | slice) -> Matrix:
        if isinstance(self.own, np.ndarray):
            return np.hstack([self.own[rows], self.derived[rows]], dtype=np.float64)
        return sparse.hstack([self.own[rows], self.derived[rows]], "csr", np.float64)


Values: TypeAlias = Matrix | Widened


def widen(own: Matrix, derived: Sequence[np.ndarray]) -> Values:
    """Put each derivation's columns after a table's own."""
    return Widened(own, np.hstack(derived)) if derived else own


def dense_cells(values: Matrix, columns: np.ndarray) -> np.ndarray:
    """Return the columns at rising positions, as an array in double precision."""
    if len(columns) < values.shape[1]:
        values = values[:, columns]
    cells = values if isinstance(values, np.ndarray) else values.toarray()
    return np.asarray(cells, np.float64)
