"""An explanation's contributions to one class, and its cells as short text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit

from skimbal._columns.cells import EXACT_INTEGERS, is_missing
from skimbal._utils.arrays import Label, Matrix
from skimbal._utils.explanation import Explanation

KEYS = ("values", "base_values", "data", "feature_names")
MAX_CHARACTERS = 32


@dataclass(frozen=True)
class Reasons:
    """What each cell adds to the score of one class."""

    values: Matrix  # (n_rows, n_columns)
    base: np.ndarray  # (n_rows,)
    data: Matrix
    names: list[str]
    label: Label
    are_log_odds: bool  # as with two classes

    @classmethod
    def of(
        cls,
        explanation: Explanation,
        classes: ArrayLike | None,
        pos_label: Label | None,
    ) -> Self:
        """Take the part of `explain`'s result that is about `pos_label`."""
        if not (isinstance(explanation, Mapping) and explanation.keys() >= set(KEYS)):
            raise ValueError(
                f"explanation must be a dict with the keys {KEYS}, as model.explain(X) "
                "returns. To start from a model, call from_estimator."
            )
        values, base = explanation["values"], np.asarray(explanation["base_values"])
        n_classes = 2 if base.ndim == 1 else base.shape[1]
        labels = (
            list(range(n_classes)) if classes is None else np.array(classes).tolist()
        )
        if len(labels) != n_classes:
            raise ValueError(
                f"classes is {labels}, but the explanation is of {n_classes} classes. "
                "Pass the model's classes_."
            )
        if pos_label is not None and pos_label not in labels:
            raise ValueError(
                f"pos_label={pos_label!r} is not among the classes {labels}. Pass one "
                "of them, and with an explanation, classes=model.classes_ too."
            )
        code = n_classes - 1 if pos_label is None else labels.index(pos_label)
        if n_classes > 2:
            own, base = _of_class(values, code), base[:, code]
        elif code == 0:
            own, base = -_matrix(values), -base
        else:
            own = _matrix(values)
        names = [
            short(name) for name in np.asarray(explanation["feature_names"], object)
        ]
        data = _matrix(explanation["data"])
        return cls(own, base, data, names, labels[code], are_log_odds=n_classes == 2)

    def __len__(self) -> int:
        return len(self.base)

    @property
    def score_name(self) -> str:
        label = short(self.label)
        label = f'"{label}"' if isinstance(self.label, str) else f"class {label}"
        return f"{'log-odds' if self.are_log_odds else 'score'} of {label}"

    def written(self, score: float) -> str:
        """Write a score and, if it has one of its own, its probability."""
        chance = f" ({100 * expit(score):.3g}%)" if self.are_log_odds else ""
        return f"{score:z.2f}{chance}"

    @property
    def sizes(self) -> np.ndarray:
        """The mean absolute contribution of each column."""
        return np.asarray(abs(self.values).sum(axis=0)) / len(self)

    def largest(self, max_columns: int) -> np.ndarray:
        """Return the columns that matter most, in order, and none that adds nothing."""
        sizes = self.sizes
        order = np.argsort(-sizes, kind="stable")[:max_columns]
        return order[sizes[order] > 0]

    def contributions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _block(self.values, rows, columns)

    def cells(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return _block(self.data, rows, columns)


def short(cell: object) -> str:
    """Write a cell or a name on one short line."""
    printable = (c if c.isprintable() else " " for c in _spelled(cell))
    text = " ".join("".join(printable).split()) or '""'
    if len(text) <= MAX_CHARACTERS:
        return text
    # The end is kept too, since long ids and names often differ only there.
    return f"{text[: MAX_CHARACTERS - 11]}…{text[-10:]}"


def _spelled(cell: object) -> str:
    """Keep every digit of a whole number, round a fraction, and drop a midnight."""
    if is_missing(cell):
        return "missing"
    if not isinstance(cell, float | np.floating):
        return str(cell).removesuffix(" 00:00:00")
    number = float(cell)
    if abs(number) <= EXACT_INTEGERS and number.is_integer():
        return str(int(number))
    return f"{number:.2f}" if 100 <= abs(number) < EXACT_INTEGERS else f"{number:.4g}"


def _matrix(values: ArrayLike) -> Matrix:
    return sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values)


def _of_class(values: ArrayLike, code: int) -> Matrix:
    if not isinstance(values, sparse.coo_array):
        return np.asarray(values)[:, :, code]
    rows, columns, codes = values.coords
    own = codes == code
    entries = values.data[own], (rows[own], columns[own])
    return sparse.csr_array(entries, values.shape[:2])


def _block(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    block = matrix[np.ix_(rows, columns)]
    return block if isinstance(block, np.ndarray) else block.toarray()
