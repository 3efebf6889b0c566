"""How much each column matters, measured on rows as they are trained on."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skimbal._core.explanation import as_shares
from skimbal._core.labels import Labels
from skimbal._core.sampling import sample_evenly
from skimbal._core.saving import saved_as
from skimbal._features.encoder import RawEncoder
from skimbal._features.mostly_zero import MAX_SPARSE_SHARE
from skimbal._features.numbers import Scaled
from skimbal._features.widened import Values
from skimbal._mlp.model import Model
from skimbal._mlp.serve.explainer import Explainer
from skimbal._mlp.serve.origins import Origins
from skimbal._mlp.serve.scorer import Scorer

# A row costs a pass back through the networks for each output. There are this many.
MAX_PASSES = 1024
MIN_CLASS_ROWS = 4


@saved_as("Survey")
@dataclass(frozen=True)
class Survey:
    """Averages over a sample of the training rows. It keeps none of the rows."""

    sizes: np.ndarray  # (classes, columns) the mean size of a column's contributions
    raw_means: np.ndarray | None  # the columns' means, if raw and dense

    @property
    def importances(self) -> np.ndarray:
        return as_shares(self.sizes.sum(axis=0))


def survey(
    model: Model,
    values: Values,
    labels: Labels,
    totals: np.ndarray,
    earlier: Survey | None,
    rng: np.random.Generator,
) -> Survey:
    """Take in rows that bring the summed weight of each class so far to `totals`.

    Their `values` are those of training, so no row's features know its own label, and
    an id cannot seem to matter by recalling it.
    """
    n_classes = len(labels.classes)
    size = max(MAX_PASSES // model.ensemble.n_outputs, MIN_CLASS_ROWS * n_classes)
    rows = sample_evenly(labels.class_rows, size, rng).rows
    weights = _class_averaging(labels[rows])
    is_first = np.array_equal(totals, labels.totals)

    means = None if earlier is None else earlier.raw_means
    if isinstance(model.encoder, RawEncoder) and not sparse.issparse(values):
        if is_first:
            means = np.zeros(model.encoder.width)
        if means is not None:
            shares = labels.totals @ weights / totals.sum()
            means = means + shares @ (values[rows] - means)

    explainer = Explainer(Scorer.of(model), means)
    sizes = np.zeros((n_classes, model.schema.header.n_columns))
    for part in explainer.slices(len(rows), values):
        for amounts in explainer.contributions(values[rows[part]]):
            sizes += weights[:, part] @ abs(amounts)
    if is_first:
        return Survey(sizes, means)

    if earlier is None:
        before = importances_from_weights(model) * sizes.sum(axis=1).max()
    else:
        before = earlier.sizes
    # A row counts in proportion to how late it came, since the networks have changed.
    kept = np.square(1 - labels.totals / np.where(totals > 0, totals, 1))[:, np.newaxis]
    return Survey(kept * before + (1 - kept) * sizes, means)


def importances_from_weights(model: Model) -> np.ndarray:
    """Judge a model that was saved without a survey by the sizes of its weights."""
    encoder, kernel = model.encoder, model.ensemble.first_kernel
    squares = np.einsum("uf,uf->f", kernel, kernel, dtype=np.float64)
    if isinstance(encoder, RawEncoder):
        return as_shares(np.sqrt(squares))
    dense, rest = np.split(squares, [len(encoder.centre)])
    # A scaled value has about unit variance, and all others are mostly 0 or 1.
    is_scaled = [isinstance(b, Scaled) for b in encoder.blocks for _ in range(b.width)]
    variances = np.where(is_scaled, 1, np.abs(encoder.centre * (1 - encoder.centre)))
    origins = Origins.of(encoder, model.schema.header.n_columns)
    by_column = origins.share((dense * variances)[np.newaxis])[0]
    by_column[encoder.sparse.columns] += rest * MAX_SPARSE_SHARE
    return as_shares(np.sqrt(by_column))


def _class_averaging(labels: Labels) -> np.ndarray:
    """Return the matrix, of classes by rows, that takes each class's weighted mean."""
    weights = np.zeros((len(labels.classes), len(labels)))
    shares = labels.row_weights / labels.totals[labels.codes]
    weights[labels.codes, np.arange(len(labels))] = shares
    return weights
