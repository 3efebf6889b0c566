"""Where the members' gates start, when the rows are too few to learn them from."""

import numpy as np

from skimbal._mlp.train.examples import Examples

# With more rows, an even start does better, since it favours no feature over a pair.
MAX_GUIDED_ROWS, MAX_GUIDED_ROWS_PER_FEATURE = 5000, 8


def first_gates(
    examples: Examples, held: np.ndarray | None, n_members: int
) -> np.ndarray | None:
    """Scale each feature by how clearly it alone tells a class from the others.

    Returns an array of (members, features), each from rows that the member trains on.
    """
    labels = examples.labels
    most = min(MAX_GUIDED_ROWS, MAX_GUIDED_ROWS_PER_FEATURE * examples.encoder.width)
    if len(labels) > most or examples.is_sparse:
        return None
    features = examples.features(np.arange(len(labels)))
    is_class = labels.codes == np.flatnonzero(labels.sizes)[:, None]
    trains = np.ones((len(labels), n_members), bool) if held is None else ~held
    gates = []
    for own in trains.T & (labels.row_weights > 0):
        surprise = own * (is_class - is_class[:, own].mean(axis=1, keepdims=True))
        variances = np.outer((surprise**2).sum(axis=1) / own.sum(), own @ features**2)
        z = np.abs(surprise @ features) / np.sqrt(variances + 1e-9)
        gate = 1 + z.max(axis=0)
        gates.append(gate / np.sqrt(np.mean(gate**2)))
    return np.array(gates)
