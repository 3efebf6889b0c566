"""How much each column matters, measured on rows as they are trained on."""

from dataclasses import dataclass

import numpy as np

from skimbal._encoding.encoder import RawEncoder
from skimbal._encoding.widened import Values
from skimbal._mlp.model import Model
from skimbal._mlp.serve.explainer import Explainer
from skimbal._mlp.serve.origins import weight_sizes
from skimbal._mlp.serve.scorer import Scorer
from skimbal._persistence.codec import saved_as
from skimbal._utils.arrays import Matrix
from skimbal._utils.explanation import as_shares
from skimbal._utils.labels import Labels, balanced_sample

# A row costs a pass back through the networks for each output. There are this many.
MAX_PASSES = 512
MIN_CLASS_ROWS = 4
MAX_MEAN_ROWS = 1024
# Later chunks are passed over until they would renew this share of a class's figures.
MIN_RENEWAL = 0.1


@saved_as("Survey")
@dataclass(frozen=True)
class Survey:
    """Averages over samples of the training rows. It keeps none of the rows."""

    sizes: np.ndarray  # (classes, columns) the mean size of a column's contributions
    totals: np.ndarray  # each class's summed weight when it was last surveyed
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
    is_present = labels.totals > 0
    before = totals - labels.totals if earlier is None else earlier.totals
    # A row counts in proportion to how late it came, since the networks have changed.
    renewal = is_present * (
        1 - np.square(before / np.where(is_present, totals, np.inf))
    )
    if earlier is not None and renewal.max() < MIN_RENEWAL:
        return earlier

    means = None if earlier is None else earlier.raw_means
    if isinstance(model.encoder, RawEncoder) and isinstance(values, np.ndarray):
        if not before.any():
            means = _means(values, labels, rng)
        elif means is not None:
            share = 1 - before.sum() / totals.sum()
            means = means + share * (_means(values, labels, rng) - means)

    n_rows = int(renewal.max() * MAX_PASSES / model.ensemble.n_outputs)
    n_rows = max(n_rows, MIN_CLASS_ROWS * len(totals))
    rows = balanced_sample(labels.class_rows, n_rows, rng).rows
    sizes = _sizes(Explainer(Scorer(model), means), values[rows], labels[rows])
    if earlier is None:  # a class has earlier rows only in a model of an old format
        scales = (before > 0) * sizes.sum(axis=1).max()
        old = np.outer(scales, importances_from_weights(model))
    else:
        old = earlier.sizes
    sizes = old + renewal[:, np.newaxis] * (sizes - old)
    return Survey(sizes, np.where(is_present, totals, before), means)


def importances_from_weights(model: Model) -> np.ndarray:
    """Judge a model that was saved without a survey."""
    return as_shares(weight_sizes(model))


def _sizes(explainer: Explainer, values: Matrix, labels: Labels) -> np.ndarray:
    """Return each class's mean size of contributions, summed over the outputs."""
    weights = _class_averaging(labels)
    sizes = np.zeros((len(weights), explainer.scorer.model.schema.header.n_columns))
    for rows in explainer.slices(len(labels), values):
        for amounts in explainer.contributions(values[rows]):
            sizes += weights[:, rows] @ abs(amounts)
    return sizes


def _means(values: np.ndarray, labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """Estimate the weighted mean of each column."""
    rows = balanced_sample(labels.class_rows, MAX_MEAN_ROWS, rng).rows
    shares = labels.totals / labels.totals.sum() @ _class_averaging(labels[rows])
    return np.einsum("r,rc->c", shares, values[rows])


def _class_averaging(labels: Labels) -> np.ndarray:
    """Return the matrix, of classes by rows, that takes each class's weighted mean."""
    weights = np.zeros((len(labels.classes), len(labels)))
    shares = labels.row_weights / labels.totals[labels.codes]
    weights[labels.codes, np.arange(len(labels))] = shares
    return weights
