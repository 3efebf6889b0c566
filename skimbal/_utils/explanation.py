"""The result of `explain`: gathering it from slices of rows, and taking one class.

The protocols here are what a tuner's `reasons` asks of its estimator's steps.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypedDict, cast, runtime_checkable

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


class FlaggedExplanation(dict):
    """A tuner's `Explanation`, which knows the one of two classes that it points to."""

    classes: np.ndarray
    positive: int

    @classmethod
    def from_explanation(
        cls, explanation: Explanation, classes: np.ndarray, positive: int
    ) -> Explanation:
        """Turn a classifier's explanation towards the class of code `positive`."""
        flagged = cls(explanation if positive else _negated(explanation))
        flagged.classes, flagged.positive = classes, positive
        return cast(Explanation, flagged)

    def for_second_class(self) -> Explanation:
        """Return the classifier's own explanation."""
        explanation = cast(Explanation, self)
        return explanation if self.positive else _negated(explanation)


@runtime_checkable
class GivesReasons(Protocol):
    """A classifier of dates and text, whose reasons need more than `explain` gives."""

    def _explain_without_trends(self, X: Any) -> Explanation:
        """Explain, but leave out what rows get only for being later than training."""

    def _key_words(
        self, column: int, cells: Sequence[object], codes: np.ndarray
    ) -> Sequence[object]:
        """Cut any free text down to the words that speak most for each row's class."""


@runtime_checkable
class EncodesColumns(Protocol):
    """A transformer that makes several features of a column."""

    def _sum_by_column(self, X: Any, contributions: Matrix) -> Matrix:
        """Sum the features' contributions by column of X, less any trend in time."""


def column_names(header: Header) -> list[str]:
    """Return the columns' names, or "x0", "x1" and so on."""
    if header.names is None:
        return [f"x{j}" for j in range(header.n_columns)]
    return header.names.tolist()


def explain_no_rows(header: Header, n_classes: int) -> Explanation:
    """Return the explanation of an empty batch."""
    base = np.zeros(1 if n_classes == 2 else n_classes)
    return gather(lambda rows: [], [], base, np.empty((0, header.n_columns)), header)


def select_classes(values: Any, codes: np.ndarray) -> Matrix:
    """Return what an explanation's `values` add to one class of each row."""
    if not sparse.issparse(values):
        values = np.asarray(values)
    if values.ndim == 2:
        signed = np.where(codes, 1, -1)[:, np.newaxis]
        return (
            sparse.csr_array(values.multiply(signed))
            if sparse.issparse(values)
            else values * signed
        )
    if isinstance(values, np.ndarray):
        return values[np.arange(len(codes)), :, codes]
    rows, columns, outputs = values.coords
    own = outputs == codes[rows]
    entries = values.data[own], (rows[own], columns[own])
    return sparse.csr_array(entries, values.shape[:2])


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
    return Explanation(
        values=values,
        base_values=base_values[:, 0] if len(base) == 1 else base_values,
        data=data,
        feature_names=column_names(header),
    )


def as_shares(sizes: np.ndarray) -> np.ndarray:
    """Scale the columns' importances to sum to one. If none has any, all are equal."""
    total = sizes.sum()
    return sizes / total if total > 0 else np.full(len(sizes), 1 / len(sizes))


def _negated(explanation: Explanation) -> Explanation:
    values, base = explanation["values"], explanation["base_values"]
    return {**explanation, "values": -values, "base_values": -base}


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
