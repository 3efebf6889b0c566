"""How close `explain` is to exact Shapley values, and what it costs beside CatBoost.

Run ``python -m benchmarks.explanations [accuracy] [speed] [memory] [importances]``.
"""

from math import comb

import numpy as np
from scipy import sparse

from benchmarks._common import peak_megabytes, run_parts, seconds, unseen_sets
from benchmarks.tables import about, prepared, split
from skimbal import FisherDiscriminant, FocalMLPClassifier
from skimbal._utils.namespace import NUMPY

MAX_EXACT_COLUMNS = 11


def shapley(worth, n_columns):
    """Return Shapley values, from the worth of every coalition, which is a mask."""
    masks = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns)) % 2 == 1
    worths, values = [worth(mask) for mask in masks], [0] * n_columns
    for i, j in zip(*np.nonzero(~masks), strict=True):
        weight = 1 / (n_columns * comb(n_columns - 1, masks[i].sum()))
        values[j] += weight * (worths[i + 2**j] - worths[i])
    return np.stack(values, axis=1)


def against_mean_features(estimator, rows):
    """An absent column's features, and those derived from it, are at their means."""
    model = estimator._result.model
    encoder, n_columns = model.encoder, rows.shape[1]
    sources = [[j] for j in range(n_columns)]
    sources += [list(d.sources) for d in encoder.derivations for _ in range(d.width)]
    columns = np.concatenate([block.feature_columns for block in encoder.blocks])
    features = encoder.features(NUMPY, rows)

    def worth(mask):
        is_present = np.array([mask[own].all() for own in sources])[columns]
        logits = model.ensemble.logits(NUMPY, features * is_present)
        return model.combine(NUMPY, logits)[0]

    return shapley(worth, n_columns)


def against_rows(estimator, rows, background):
    """An absent column takes its values in other rows, and the scores are averaged."""

    def worth(mask):
        mixed = np.where(mask, rows[:, None], background).reshape(-1, len(mask))
        return estimator.decision_function(mixed).reshape(len(rows), -1).mean(axis=1)

    return shapley(worth, rows.shape[1])


def accuracy():
    """Agreement with exact Shapley values, on 15 rows of each class of small sets."""
    for name, X, y in unseen_sets():
        if X.shape[1] > MAX_EXACT_COLUMNS:
            continue
        rng = np.random.default_rng(0)
        model = FocalMLPClassifier(random_state=0).fit(X, y)
        rows = np.vstack([rng.permutation(X[y == k])[:15] for k in (0, 1)])
        values = model.explain(rows)["values"]
        exact = against_mean_features(model, rows)
        averaged = against_rows(model, rows, rng.permutation(X)[:100])
        yield {
            "Set": name,
            "Columns": X.shape[1],
            "Correlation": np.corrcoef(values.ravel(), exact.ravel())[0, 1],
            "Same top reason": np.mean(abs(values).argmax(1) == abs(exact).argmax(1)),
            "With 100 rows as the background": np.corrcoef(
                values.ravel(), averaged.ravel()
            )[0, 1],
        }


def speed():
    """Explaining up to 10,000 test rows, and one, with both models at defaults."""
    from catboost import CatBoostClassifier, Pool

    for name in about():
        X, y, X_test, _ = split(name)
        X, y, rows, told = X[-35_000:], y[-35_000:], X_test[:10_000], about()[name]
        network = FocalMLPClassifier(random_state=0).fit(X, y)
        ready, categories = prepared(X, told)
        kinds = {"cat_features": categories, "text_features": told["text"] or None}
        trees = CatBoostClassifier(random_state=0, verbose=0, allow_writing_files=False)
        trees.fit(ready, y, **kinds)

        def of_trees(rows, trees=trees, told=told, kinds=kinds):
            pool = Pool(prepared(rows, told)[0], **kinds)
            return seconds(lambda: trees.get_feature_importance(pool, "ShapValues"), 1)

        def of_network(rows, network=network):
            return seconds(lambda: network.explain(rows))

        ours, theirs = of_network(rows), of_trees(rows)
        yield {
            "Table": name,
            "Rows": len(rows),
            "Columns": rows.shape[1],
            "skimbal, s": ours,
            "CatBoost, s": theirs,
            "Times faster": theirs / ours,
            "One row, skimbal, ms": 1e3 * of_network(rows[:1]),
            "One row, CatBoost, ms": 1e3 * of_trees(rows[:1]),
        }


def memory():
    """The peak while explaining 200,000 rows, beside the size of the result."""
    rng, n_rows = np.random.default_rng(0), 200_000
    wide = sparse.random_array((n_rows, 50_000), density=6e-4, format="csr", rng=rng)
    for name, X in ("Dense", rng.normal(size=(n_rows, 30))), ("Sparse", wide):
        y = rng.random(2000) < 0.1
        for model in FocalMLPClassifier(max_epochs=1), FisherDiscriminant():
            explain = model.fit(X[:2000], y).explain
            result = explain(X)
            arrays = [result["base_values"], result["values"], result["data"]]
            if sparse.issparse(X):
                arrays[1:] = [a for m in arrays[1:] for a in (m.data, m.indices)]
            yield {
                "X": f"{name}, {X.shape[1]:,} columns",
                "Model": type(model).__name__,
                "Result, MB": sum(array.nbytes for array in arrays) / 1e6,
                "Peak, MB": peak_megabytes(lambda X=X, explain=explain: explain(X)),
            }


def importances():
    """The ranks, from the top, of noise and a shuffled row id added to each set."""
    for name, X, y in unseen_sets():
        rng = np.random.default_rng(0)
        X = np.column_stack([X, rng.normal(size=len(X)), rng.permutation(len(X))])
        model = FocalMLPClassifier(random_state=0).fit(X, y)
        shares = model.feature_importances_
        ranks = np.argsort(np.argsort(-shares)) + 1
        yield {
            "Set": name,
            "Columns": X.shape[1],
            "Rank of noise": ranks[-2],
            "Rank of the id": ranks[-1],
            "Their larger share": shares[-2:].max(),
            "The largest share": shares.max(),
        }


if __name__ == "__main__":
    run_parts(__doc__, accuracy, speed, memory, importances)
