"""A quick linear model that finds the common rows which look like a rare class."""

import numpy as np
from sklearn.linear_model import Ridge

from skimbal._mlp.serve.projection import Projection
from skimbal._mlp.train.examples import Examples
from skimbal._utils.labels import balanced_sample
from skimbal._utils.parallel import single_threaded_blas

MAX_PILOT_ROWS = 4096


def likeness(
    examples: Examples, rng: np.random.Generator, common: np.ndarray
) -> np.ndarray:
    """Score the rows `common`, all of one class, by how much they look like others."""
    labels = examples.labels
    rows = balanced_sample(labels.class_rows, MAX_PILOT_ROWS, rng).rows
    codes = labels.codes[rows]
    is_other = codes != labels.codes[common[0]]
    weights = 1 / np.bincount(codes)[codes]
    weights[is_other] /= weights[is_other].sum()
    pilot = Ridge(alpha=0.5, solver="lsqr", tol=1e-3, max_iter=20, copy_X=False)
    with single_threaded_blas():
        pilot.fit(examples.features(rows), is_other, weights)
    projection = Projection.of(examples.encoder, pilot.coef_[None])
    scores = projection.map(np.ravel, examples.values, common)
    # Rounding hides the order of the sums, which varies with the form of X.
    return scores.astype(np.float32)
