"""The user's labels and weights: checked, coded and sampled by class."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import type_of_target

from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Label
from skimbal._utils.validation import check_weights


@saved_as("Labels")
@dataclass(frozen=True)
class Labels:
    """The class and the weight of each row."""

    classes: np.ndarray  # sorted
    codes: np.ndarray  # each row's position in `classes`
    weights: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Check the user's arrays. With `classes`, `y` may hold only those labels."""
        if y is None:
            raise ValueError(
                "This call requires y to be passed, but the target y is None."
            )
        if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind != "c"):
            y = column_or_1d(y, warn=True)
        y = np.asarray(y)
        found = _find_classes(y)
        classes = found if classes is None else np.unique(classes)
        if unknown := set(found.tolist()) - set(classes.tolist()):
            raise ValueError(
                f"y has the labels {sorted(unknown)}, which are not among the classes "
                f"{classes.tolist()}."
            )
        if len(classes) == 2:
            codes = (y == classes[1]).astype(np.intp)
        else:
            codes = np.searchsorted(classes, y)
        return cls(classes, codes, check_weights(sample_weight, len(codes)))

    @classmethod
    def read_chunk(
        cls,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
        known: np.ndarray | None,
    ) -> Self:
        """Check the arguments of `partial_fit`, given an earlier call's classes."""
        if known is None and classes is None:
            raise ValueError(
                "classes must be passed on the first call to partial_fit: list all the "
                "labels that will occur."
            )
        labels = cls.read(y, sample_weight, known if classes is None else classes)
        if known is not None and not np.array_equal(labels.classes, known):
            raise ValueError(
                f"classes is {labels.classes.tolist()}, but was {known.tolist()} "
                "before. Leave it out, or call fit to start again."
            )
        check_classes(labels.classes, "classes")
        return labels

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.classes, self.codes[rows], weights)

    @property
    def y(self) -> np.ndarray:
        """Each row's label."""
        return self.classes[self.codes]

    @property
    def row_weights(self) -> np.ndarray:
        """Each row's weight, which is one if the user gave none."""
        return np.broadcast_to(1.0, len(self)) if self.weights is None else self.weights

    @property
    def counts(self) -> np.ndarray | None:
        """The weights, if they are whole numbers and so may be counts of rows."""
        is_whole = self.weights is not None and not (self.weights % 1).any()
        return self.weights if is_whole else None

    @cached_property
    def totals(self) -> np.ndarray:
        """The summed weight of each class."""
        totals = np.bincount(self.codes, self.weights, len(self.classes))
        return totals.astype(np.float64)

    @cached_property
    def class_rows(self) -> list[np.ndarray]:
        """The rows of each class, without those of weight zero."""
        return [np.flatnonzero(is_own) for is_own in self._class_masks()]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows of each class, without those of weight zero."""
        return np.array([np.count_nonzero(is_own) for is_own in self._class_masks()])

    def check_length(self, n_rows: int) -> None:
        """Require one label for each row of X."""
        if n_rows != len(self):
            raise ValueError(f"X has {n_rows} rows, but y has {len(self)} labels.")

    def _class_masks(self) -> Iterator[np.ndarray]:
        codes = self.codes
        if self.weights is not None:
            codes = np.where(self.weights > 0, codes, -1)
        return (codes == code for code in range(len(self.classes)))


def check_classes(classes: np.ndarray, name: str) -> None:
    """Require two or more classes."""
    if len(classes) < 2:
        raise ValueError(
            f"{name} has {len(classes)} class, {classes.tolist()}; a classifier needs "
            "two or more."
        )


def _find_classes(y: np.ndarray) -> np.ndarray:
    """Return the sorted labels, which must be those of classes."""
    try:
        if y.dtype == object:
            found = np.array(sorted(set(y)), object)
        else:
            assert_all_finite(y, input_name="y")
            found = _distinct(y)
    except TypeError as error:
        raise ValueError(
            "y has missing labels or labels of mixed types. Drop or relabel those rows."
        ) from error
    if found.dtype == object and not isinstance(found[0], str):
        found = np.array(found.tolist())
    if found.dtype.kind in "biuU":  # which spares a small chunk a slow check
        return found
    kind = type_of_target(found, input_name="y", raise_unknown=True)
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"Unknown label type: {kind}. y must hold class labels.")
    return found


def _distinct(y: np.ndarray) -> np.ndarray:
    """Return `np.unique(y)`, in a few linear passes when there are just two labels."""
    head = np.unique(y[:10_000])
    if len(head) == 2 and ((y == head[0]) | (y == head[1])).all():
        return head
    return np.unique(y)


def positive_class(labels: Labels, pos_label: Label | None) -> int | None:
    """Return the positive class's code, or None if there are more than two classes.

    By default it is the second class, unless that holds over two thirds of the rows.
    Resting on shares, not on names, the choice survives a re-encoding of the labels.
    """
    classes = labels.classes.tolist()
    if len(classes) < 2:
        raise ValueError(
            f"y holds no more than one class: {classes}, and 0 rows of any other. A "
            "threshold needs rows of both classes; add some."
        )
    if pos_label is None:
        return _guess_positive(labels) if len(classes) == 2 else None
    if len(classes) > 2:
        raise ValueError(
            f"pos_label={pos_label!r} needs two classes, but y has {len(classes)}. "
            "Leave it unset, or fit on y == pos_label."
        )
    if pos_label not in classes:
        raise ValueError(
            f"pos_label={pos_label!r} is not among the classes {classes}. Note that "
            "cross_val_predict and VotingClassifier re-encode labels as 0 and 1; "
            "pos_label=None finds the rare class either way."
        )
    return classes.index(pos_label)


def default_positive(share: float) -> int:
    """Return which of two classes is positive, given the second one's share of rows."""
    return 1 if share <= 2 / 3 else 0


def has_no_rare_class(classes: np.ndarray, share: float) -> bool:
    """Return whether neither the share nor, as 1 would, a label marks the positive."""
    return isinstance(classes.tolist()[1], str) and 1 / 3 <= share <= 2 / 3


def _guess_positive(labels: Labels) -> int:
    classes = labels.classes.tolist()
    share = np.count_nonzero(labels.codes) / len(labels)
    if 1 / 3 <= share <= 2 / 3:  # as in a table of counts, where the weights tell
        share = labels.totals[1] / labels.totals.sum()
    positive = default_positive(share)
    # Re-encoded text gives a common 1 too, so a plainly rare class raises no doubt.
    one_is_passed_over = classes[1] == 1 and 2 / 3 < share <= 4 / 5
    if has_no_rare_class(labels.classes, share) or one_is_passed_over:
        warnings.warn(
            f"Taking {classes[positive]!r} as the positive class, where {classes[1]!r} "
            f"holds {share:.0%} of the rows. Set pos_label to confirm or change that.",
            stacklevel=4,
        )
    return positive


@dataclass(frozen=True)
class Sample:
    """Rows drawn from each class."""

    rows: np.ndarray  # sorted
    class_weight: np.ndarray  # for each class, the inverse of the share that was drawn


def balanced_sample(
    class_rows: Sequence[np.ndarray], size: int, rng: np.random.Generator
) -> Sample:
    """Draw at most `size` rows, with the same cap on every class."""
    counts = np.array([len(rows) for rows in class_rows])
    limit = size if counts.sum() <= size else max(size // len(counts), 1)
    drawn = [
        rng.choice(rows, limit, replace=False) if len(rows) > limit else rows
        for rows in class_rows
    ]
    return Sample(np.sort(np.concatenate(drawn)), np.maximum(counts / limit, 1))
