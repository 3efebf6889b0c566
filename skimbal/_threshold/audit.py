"""A rule's results on new rows, in all and by segment."""

from numpy.typing import ArrayLike

from skimbal._core.labels import Labels
from skimbal._table.forms import FrameOrMatrix
from skimbal._threshold.tuning import TunedModel


def audit(
    model: TunedModel,
    X: FrameOrMatrix,
    labels: Labels,
    by: str | ArrayLike | None,
    groups: ArrayLike | None,
) -> str:
    """Say how the rule does on these rows."""
    raise NotImplementedError
