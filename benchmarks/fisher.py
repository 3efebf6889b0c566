"""FisherDiscriminant beside scikit-learn's LDA: agreement, speed and memory.

Run ``python -m benchmarks.fisher [agreement] [speed] [memory]``.
"""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.metrics import roc_auc_score

from benchmarks._common import (
    data_sets,
    folds,
    load,
    peak_megabytes,
    run_parts,
    seconds,
)
from skimbal import FisherDiscriminant

SOLVERS = ["svd", "lsqr", "eigen"]


def gaussians(n_rows, n_features):
    """Return two shifted Gaussian classes, one of them with 5% of the rows."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, n_features)), rng.random(n_rows) < 0.05
    X[y] += 0.5
    return X, y.astype(int)


def splits():
    """Yield the name, X, y, training rows and test rows of each real set."""
    for folder in ["binary", "extreme", "multiclass"]:
        for name, X, y in data_sets(folder):
            yield name, X, y, *next(folds(X, y))
    X, y = load("mnist")
    yield "MNIST, five", X, y == 5, slice(60_000), slice(60_000, None)


def auc(y, probabilities):
    if probabilities.shape[1] == 2:
        return f"{roc_auc_score(y, probabilities[:, 1]):.5f}"
    return f"{roc_auc_score(y, probabilities, multi_class='ovr'):.5f}"


def agreement():
    """Compare test predictions with default LDA's, which is given float64."""
    for name, X, y, train, test in splits():
        ours = FisherDiscriminant().fit(X[train], y[train]).predict_proba(X[test])
        X = X.astype(np.float64)
        theirs = LDA().fit(X[train], y[train]).predict_proba(X[test])
        yield {
            "Data": name,
            "Largest gap in probability": abs(ours - theirs).max(),
            "Labels that differ": (ours.argmax(axis=1) != theirs.argmax(axis=1)).sum(),
            "ROC AUC": auc(y[test], ours),
            "LDA's ROC AUC": auc(y[test], theirs),
        }


def speed():
    """Time each job and its peers on the same arrays."""
    X, y = gaussians(2_000_000, 30)
    fits = {f"LDA {solver}": LDA(solver=solver).fit for solver in SOLVERS}
    yield from race("Fit", FisherDiscriminant().fit, fits, X, y)

    for rows, repeat in [(X, 5), (X.astype(np.float32), 5), (X[:1], 2000)]:
        sample = X[:1000].astype(rows.dtype), y[:1000]
        ours, lda = FisherDiscriminant().fit(*sample), LDA().fit(*sample)
        for method in ["predict", "predict_proba"]:
            peers = {"LDA": getattr(lda, method)}
            yield from race(method, getattr(ours, method), peers, rows, repeat=repeat)

    X, y = gaussians(500, 10)
    yield from race("Fit", FisherDiscriminant().fit, fits, X, y, repeat=200)

    for shape in [(200, 3000), (100, 50_000)]:
        X, y = gaussians(*shape)
        yield from race("Fit", FisherDiscriminant().fit, {"LDA svd": LDA().fit}, X, y)

    X, y = (array[:60_000] for array in load("mnist"))
    pixels = X.astype(np.float64)
    product = {"X'X in float64": lambda X, y: pixels.T @ pixels}
    for rows in [X, pixels]:
        yield from race("Fit MNIST", FisherDiscriminant().fit, product, rows, y == 5)


def race(job, ours, peers, X, *args, repeat=3):
    own = seconds(partial(ours, X, *args), repeat)
    for name, peer in peers.items():
        other = seconds(partial(peer, X, *args), repeat)
        yield {
            "Job": f"{job}, {len(X):,} x {X.shape[1]} {X.dtype}",
            "Peer": name,
            "Fisher, ms": 1000 * own,
            "Peer, ms": 1000 * other,
            "Peer / Fisher": other / own,
        }


def memory():
    """Trace what a fit allocates beyond its input."""
    X, y = gaussians(2_000_000, 30)
    pixels, digits = (array[:60_000] for array in load("mnist"))
    for name, rows, labels in [
        ("Gaussian, float64", X, y),
        ("Gaussian, float32", X.astype(np.float32), y),
        ("MNIST, uint8", pixels, digits),
        ("MNIST, sparse", sparse.csr_array(pixels), digits),
    ]:
        dense = not sparse.issparse(rows)
        yield {
            "Data": name,
            "X, MB": (rows.nbytes if dense else rows.data.nbytes + rows.indices.nbytes)
            / 1e6,
            "Fisher, MB": peak_megabytes(
                partial(FisherDiscriminant().fit, rows, labels)
            ),
            "LDA lsqr, MB": peak_megabytes(
                partial(LDA(solver="lsqr").fit, rows, labels)
            )
            if dense
            else "refused",
        }


if __name__ == "__main__":
    run_parts(__doc__, agreement, speed, memory)
