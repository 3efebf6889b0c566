"""A sample of rows in which a rare class is well represented."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    """Rows drawn from each class."""

    rows: np.ndarray  # sorted
    stands_for: np.ndarray  # for each class, its rows over those that were drawn


def sample_evenly(
    class_rows: Sequence[np.ndarray], size: int, rng: np.random.Generator
) -> Sample:
    """Draw at most `size` rows, as evenly from the classes as they allow."""
    counts = np.array([len(rows) for rows in class_rows])
    limit = size if counts.sum() <= size else max(size // len(counts), 1)
    drawn = [
        rng.choice(rows, limit, replace=False) if len(rows) > limit else rows
        for rows in class_rows
    ]
    return Sample(np.sort(np.concatenate(drawn)), np.maximum(counts / limit, 1))
