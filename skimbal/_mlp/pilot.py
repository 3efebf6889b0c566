"""A quick linear model that finds the common rows which look like a rare class."""

import numpy as np
from sklearn.linear_model import Ridge

from skimbal._mlp.projection import make_projection, map_products
from skimbal._mlp.rows import Rows
from skimbal._mlp.sampling import sample
from skimbal._threads import single_threaded_blas

MAX_PILOT_ROWS = 4096


def likeness(data: Rows, rng: np.random.Generator, common: np.ndarray) -> np.ndarray:
    """Score rows of one class by how much they look like the other classes."""
    rows, _ = sample(data.groups, MAX_PILOT_ROWS, rng)
    codes = data.codes[rows]
    is_other = codes != data.codes[common[0]]
    weights = 1 / np.bincount(codes)[codes]
    weights[is_other] /= weights[is_other].sum()
    pilot = Ridge(alpha=0.5, solver="lsqr", tol=1e-3, max_iter=20, copy_X=False)
    with single_threaded_blas():
        pilot.fit(data.features(rows), is_other, weights)
    projection = make_projection(data.encoding, pilot.coef_[None])
    scores = map_products(np.ravel, projection, data.X, common)
    # Rounding hides the order of the sums, which varies with the form of X.
    return scores.astype(np.float32)
