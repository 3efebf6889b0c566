"""How close `explain` comes to Shapley values, and what it costs beside CatBoost."""

from functools import partial
from math import comb

import _data
import numpy as np
from _common import CatBoost, fit, mean, run, seconds

from skimbal import FocalMLPClassifier

MAX_EXACT_COLUMNS = 11
N_PERMUTATIONS = 150  # for more columns; each is also taken in reverse


def shapley_values(worth, n_columns):
    """Return values of shape (rows, columns), from the `worth` of a mask of columns."""
    values = np.zeros((n_columns, len(worth(np.ones(n_columns, bool)))))
    if n_columns <= MAX_EXACT_COLUMNS:
        masks = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns)) % 2 == 1
        worths = [worth(mask) for mask in masks]
        for i, j in np.argwhere(~masks):
            weight = 1 / (n_columns * comb(n_columns - 1, masks[i].sum()))
            values[j] += weight * (worths[i + 2**j] - worths[i])
        return values.T

    rng = np.random.default_rng(0)
    for _ in range(N_PERMUTATIONS):
        permutation = rng.permutation(n_columns)
        for ranks in permutation, n_columns - 1 - permutation:
            worths = [worth(ranks < k) for k in range(n_columns + 1)]
            values += np.diff(worths, axis=0)[ranks]
    return values.T / (2 * N_PERMUTATIONS)


def against_mean_features(network, rows):
    """Return the Shapley values that `explain` approximates.

    An absent column's features, and those derived from it, are at their means. No row
    has those features, so this alone must reach inside the network.
    """
    from skimbal._utils.namespace import NUMPY

    model, n_columns = network._fitted.model, rows.shape[1]
    features = model.encoder.transform(NUMPY, rows.astype(float), {})
    sources = [(j,) for j in range(n_columns)]
    sources += [derived.sources for derived in model.encoder.derived_columns]
    columns = np.concatenate([block.feature_columns for block in model.encoder.blocks])
    reads = np.array([np.isin(range(n_columns), own) for own in sources])[columns]

    def worth(mask):
        logits = model.ensemble.logits(NUMPY, features * ~(reads @ ~mask))
        return model.combine(NUMPY, logits)[0]

    return shapley_values(worth, n_columns)


def against_background(network, rows, background):
    """Return Shapley values where an absent column takes other rows' values."""

    def worth(mask):
        mixed = np.where(mask, rows[:, None], background).reshape(-1, len(mask))
        return network.decision_function(mixed).reshape(len(rows), -1).mean(axis=1)

    return shapley_values(worth, rows.shape[1])


def agreement(values, shapley):
    """Return the metrics of how well contributions match Shapley values."""
    return {
        "Correlation": np.corrcoef(values.ravel(), shapley.ravel())[0, 1],
        "Relative L1 error": abs(values - shapley).sum() / abs(shapley).sum(),
        "Same top column": np.mean(abs(values).argmax(1) == abs(shapley).argmax(1)),
    }


def rows_of_each_class(X, y, size, rng):
    return np.vstack([rng.permutation(X[y == k])[:size] for k in (0, 1)])


def _on_narrow_sets(reference, seeds):
    for data in _data.unseen_sets():
        if data.X.shape[1] > MAX_EXACT_COLUMNS:
            continue
        results = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            network = fit(FocalMLPClassifier(random_state=seed), data)
            rows = rows_of_each_class(data.X, data.y, 15, rng)
            shapley = reference(network, rows, rng.permutation(data.X)[:100])
            results.append(agreement(network.explain(rows)["values"], shapley))
        yield {"Data": data.name, "Columns": data.X.shape[1]} | mean(results)


def exact_shapley(seeds=1):
    """Agreement with the exact Shapley values, on 15 rows of each class."""
    return _on_narrow_sets(lambda net, rows, _: against_mean_features(net, rows), seeds)


def background_shapley(seeds=1):
    """Agreement with Shapley values that have 100 training rows as the background."""
    return _on_narrow_sets(against_background, seeds)


def _catboost_shap_values(trees, rows):
    from catboost import Pool

    pool = Pool(trees.prepare(rows), **trees.kinds)
    return trees.model.get_feature_importance(pool, "ShapValues")


def speed(peers=True):
    """The time to explain up to 10,000 test rows, and one alone."""
    for name in "appointment_noshow", _data.CREDITCARD:
        split = _data.table_split(name)
        # Both models train on as many rows as the other tables have.
        latest = _data.DataSet(
            name, split.X[-35_000:], split.y[-35_000:], split.columns
        )
        explainers = {
            "skimbal": fit(FocalMLPClassifier(random_state=0), latest).explain
        }
        if peers:
            trees = fit(CatBoost(), latest)
            explainers["CatBoost"] = partial(_catboost_shap_values, trees)
        rows = split.X_test[:10_000]
        for model, explain in explainers.items():
            yield {
                "Table": name,
                "Model": model,
                "Batch, µs a row": 1e6 * seconds(partial(explain, rows)) / len(rows),
                "One row, ms": 1e3 * seconds(partial(explain, rows[:1])),
            }


PARTS = [exact_shapley, background_shapley, speed]

if __name__ == "__main__":
    run(__doc__, PARTS)
