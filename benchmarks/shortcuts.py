"""What each shortcut in the source is worth, through a call that users make.

Run ``python -m benchmarks.shortcuts``. One that gains under about a tenth should go.
"""

from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import special

from benchmarks._common import run_parts, seconds
from benchmarks.tables import payments
from skimbal import FisherDiscriminant, FocalMLPClassifier, tune_threshold
from skimbal._columns import schema
from skimbal._fisher import statistics
from skimbal._mlp.serve import projection, scorer
from skimbal._mlp.train import examples
from skimbal._utils import curve, labels, namespace
from skimbal._utils.base import LogOddsClassifier
from skimbal._utils.validation import Header


def data(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows) > 2.7).astype(int)


def count_by_argsort(is_positive, scores):
    return curve._sum_weights(is_positive, scores, np.ones(len(scores)))


def log_proba_by_scipy(self, X):
    scores = self.decision_function(X)
    return special.log_expit(np.column_stack([-scores, scores]))


def cases():
    """Yield each shortcut, a call that takes it, and a patch that takes it out."""
    (X, y), (tall, tall_y) = data(10_000, 20), data(1_000_000, 8)
    network, fisher = FocalMLPClassifier(random_state=0), FisherDiscriminant()
    fit, fit_fisher = partial(network.fit, X, y), partial(fisher.fit, tall, tall_y)
    three = FocalMLPClassifier(random_state=0).fit(X, y + (X[:, 3] > 1))

    def first_batch():
        vars(network._fitted).pop("scorer", None)
        network.predict(X)

    payments_X, payments_y = payments(50_000)
    raw = FocalMLPClassifier(random_state=0).fit(payments_X, payments_y)
    record = payments_X[:1].to_dict("records")

    yield "Features kept", fit, patch.object(examples, "MAX_KEPT_VALUES", 0)
    yield (
        "Ramps and flags looked up",
        first_batch,
        patch.object(projection, "MIN_LOOKUP_FEATURES", 99),
    )
    yield (
        "Lookups in single precision",
        partial(network.predict, X),
        patch.object(scorer, "MAX_FEW_ROWS", np.inf),
    )
    yield (
        "A record read cell by cell",
        partial(raw.predict, record),
        patch.object(schema, "only_row", lambda *_: None),
    )
    yield (
        "One row scored in floats",
        partial(raw.predict, record),
        patch.object(scorer.Scorer, "_row", property(lambda _: None)),
    )
    yield (
        "Arrays of floats unchecked",
        partial(network.predict, X[:1]),
        patch.object(Header, "matches_array", lambda *_: False),
    )
    yield (
        "A numeric frame read at once",
        partial(network.predict, pd.DataFrame(X[:10])),
        patch.object(schema, "is_pandas_dataframe", lambda _: False),
    )
    yield (
        "NumPy's logsumexp",
        partial(three.predict, X[:1]),
        patch.dict(vars(namespace.NUMPY), logsumexp=special.logsumexp),
    )
    yield (
        "Two labels unsorted",
        fit_fisher,
        patch.object(labels, "_distinct", np.unique),
    )
    yield (
        "Rows copied by take",
        fit_fisher,
        patch.object(statistics, "copy_rows", lambda X, rows: X[rows]),
    )
    yield (
        "Log-probabilities in NumPy",
        lambda: fisher.predict_log_proba(tall),
        patch.object(LogOddsClassifier, "predict_log_proba", log_proba_by_scipy),
    )
    yield (
        "A curve with no argsort",
        partial(tune_threshold, tall_y, tall[:, 0]),
        patch.object(curve, "_count_rows", count_by_argsort),
    )


def shortcuts():
    """The time of a call without each shortcut, over its time with it."""
    for name, call, without in cases():
        repeat = int(np.clip(0.5 / seconds(call, 2), 3, 500))
        with without:
            plain = seconds(call, repeat)
        own = seconds(call, repeat)
        yield {"Shortcut": name, "ms": 1000 * own, "Without / with": plain / own}


if __name__ == "__main__":
    run_parts(__doc__, shortcuts)
