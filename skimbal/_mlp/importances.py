"""Feature importances: the mean size of each column's contributions in training.

They are measured on a sample of the rows as those were trained on. So no row's target
encoding knows its own label, and an id cannot seem to matter by recalling it.
"""

from dataclasses import dataclass

import numpy as np

from skimbal._encoding.encoded_data import EncodedData
from skimbal._mlp.explain import Explainer, weight_norms
from skimbal._mlp.state import TrainingState
from skimbal._persistence.codec import saved_as
from skimbal._utils.explanation import as_shares
from skimbal._utils.labels import Labels, balanced_sample

# The size of the sample, which has at least one row of each class.
MAX_ROWS, MIN_CLASS_ROWS = 512, 4
# A row is explained for its own class, and for so many others that stand for the rest.
MAX_OTHER_CLASSES = 3
MAX_MEAN_ROWS = 1024
# Later chunks are passed over until they would have this weight in a class's means.
MIN_CHUNK_WEIGHT = 0.1


@saved_as("Importances")
@dataclass(frozen=True)
class Importances:
    """Running means over samples of the training rows. It keeps none of the rows."""

    by_class: np.ndarray  # (classes, columns) the mean size of the contributions
    class_totals: np.ndarray  # each class's summed weight when it was last measured
    column_means: np.ndarray | None  # of dense input without an encoding


def measure_importances(
    state: TrainingState, encoded: EncodedData, earlier: Importances | None = None
) -> Importances:
    """Measure the rows that were last trained on, and update any earlier means."""
    model, labels, totals = state.model, encoded.labels, state.class_totals
    is_present = labels.totals > 0
    before = totals - labels.totals if earlier is None else earlier.class_totals
    # A row counts in proportion to how late it came, since the networks have changed.
    share_before = before / np.where(is_present, totals, np.inf)
    weights = is_present * (1 - np.square(share_before))
    if earlier is not None and weights.max() < MIN_CHUNK_WEIGHT:
        return earlier

    rng = np.random.default_rng([state.seed, state.n_rows])
    means = None if earlier is None else earlier.column_means
    if model.schema.raw and not encoded.is_sparse:
        if not before.any():
            means = _column_means(encoded, rng)
        elif means is not None:
            share = 1 - before.sum() / totals.sum()
            means = means + share * (_column_means(encoded, rng) - means)

    n_passes = min(model.ensemble.n_outputs, 1 + MAX_OTHER_CLASSES)
    n_rows = int(weights.max() * MAX_ROWS / n_passes)
    n_rows = max(n_rows, min(MIN_CLASS_ROWS * len(totals), MAX_ROWS))
    rows = balanced_sample(labels.class_rows, n_rows, rng).rows
    latest = _mean_contributions(Explainer(model, means), encoded, rows, rng)
    if earlier is None:  # the weights speak for any rows that were never measured
        sizes = (before > 0) * latest.sum(axis=1).max()
        old = np.outer(sizes, as_shares(weight_norms(model)))
    else:
        old = earlier.by_class
    by_class = old + weights[:, np.newaxis] * (latest - old)
    return Importances(by_class, np.where(is_present, totals, before), means)


def _mean_contributions(
    explainer: Explainer,
    encoded: EncodedData,
    rows: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each class's mean size of contributions, summed over the outputs."""
    averaging = _class_averaging(encoded.labels[rows])
    sizes = np.zeros((len(averaging), explainer.model.schema.header.n_columns))
    n_outputs = explainer.model.ensemble.n_outputs
    n_others = min(n_outputs - 1, MAX_OTHER_CLASSES)
    others = rng.random((n_outputs - 1, len(rows))).argsort(axis=0)[:n_others] + 1
    outputs = (encoded.labels.codes[rows] + np.insert(others, 0, 0, axis=0)) % n_outputs
    counts = np.append(1, np.full(n_others, (n_outputs - 1) / max(n_others, 1)))
    for part in explainer.slices(len(rows), encoded.matrix):
        found = explainer.contributions(encoded.matrix[rows[part]], outputs[:, part])
        for count, contributions in zip(counts, found, strict=True):
            sizes += count * averaging[:, part] @ abs(contributions)
    return sizes


def _column_means(encoded: EncodedData, rng: np.random.Generator) -> np.ndarray:
    """Estimate the weighted mean of each column."""
    labels = encoded.labels
    rows = balanced_sample(labels.class_rows, MAX_MEAN_ROWS, rng).rows
    shares = labels.totals / labels.totals.sum() @ _class_averaging(labels[rows])
    return np.einsum("r,rc->c", shares, encoded.matrix[rows])


def _class_averaging(labels: Labels) -> np.ndarray:
    """Return the matrix, of classes by rows, that takes each class's weighted mean."""
    weights = np.zeros((len(labels.classes), len(labels)))
    shares = labels.row_weights / labels.totals[labels.codes]
    weights[labels.codes, np.arange(len(labels))] = shares
    return weights
