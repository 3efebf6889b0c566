"""The result of `explain`, gathered from slices of rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

import numpy as np
from scipy import sparse

from skimbal._utils.arrays import Matrix
from skimbal._utils.parallel import map_in_threads
from skimbal._utils.validation import Header

# For each output of a model, a matrix of rows by columns: sparse if X is.
Contributions = Sequence[Matrix]


class Explanation(TypedDict):
    """A plain dict, whose keys are arguments of `shap.Explanation`."""

    values: np.ndarray | sparse.csr_array | sparse.coo_array
    base_values: np.ndarray
    data: Matrix
    feature_names: list[str]


def gather(
    contributions: Callable[[slice], Contributions],
    slices: Sequence[slice],
    base: np.ndarray,
    data: Matrix,
    header: Header,
) -> Explanation:
    """Explain the rows of `data`, given each output's score for the baseline."""
    n_rows, n_columns = data.shape
    shape = n_rows, n_columns, len(base)
    parts = map_in_threads(contributions, slices)
    values = _sparse(parts) if sparse.issparse(data) else _dense(parts, slices, shape)
    base_values = np.tile(base, (n_rows, 1))
    names = (
        (f"x{j}" for j in range(n_columns)) if header.names is None else header.names
    )
    return Explanation(
        values=values,
        base_values=base_values[:, 0] if len(base) == 1 else base_values,
        data=data,
        feature_names=list(names),
    )


def as_shares(sizes: np.ndarray) -> np.ndarray:
    """Scale the columns' importances to sum to one. If none has any, all are equal."""
    total = sizes.sum()
    return sizes / total if total > 0 else np.full(len(sizes), 1 / len(sizes))


def _dense(
    parts: Iterable[Contributions], slices: Sequence[slice], shape: tuple[int, int, int]
) -> np.ndarray:
    values = np.empty(shape)
    for rows, part in zip(slices, parts, strict=True):
        np.stack(part, axis=-1, out=values[rows])
    return values[:, :, 0] if shape[-1] == 1 else values


def _sparse(parts: Iterable[Contributions]) -> sparse.csr_array | sparse.coo_array:
    """Return CSR for one output, and for more COO, which alone has three axes."""
    outputs = [sparse.vstack(own, format="csr") for own in zip(*parts, strict=True)]
    if len(outputs) == 1:
        return outputs[0]
    shape = *outputs[0].shape, len(outputs)
    entries = [output.tocoo() for output in outputs]
    coords = (
        np.concatenate([own.row for own in entries]),
        np.concatenate([own.col for own in entries]),
        np.arange(len(entries), dtype=np.int32).repeat([own.nnz for own in entries]),
    )
    return sparse.coo_array(
        (np.concatenate([own.data for own in entries]), coords), shape
    )
