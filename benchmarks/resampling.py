"""The default network behind an oversampler, on the binary sets.

Run ``python -m benchmarks.resampling``.
"""

import numpy as np
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from scipy.special import expit, logit
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score, log_loss
from sklearn.preprocessing import StandardScaler

from benchmarks._common import data_sets, folds, run_parts
from skimbal import FocalMLPClassifier

SAMPLERS = {
    "None": None,
    "RandomOverSampler": RandomOverSampler(random_state=0),
    "SMOTE": SMOTE(random_state=0),
}


def scores(sampler, X, y):
    train, test = next(folds(X, y))
    network = FocalMLPClassifier(random_state=0)
    model = make_pipeline(SimpleImputer(), StandardScaler(), sampler, network)
    log_odds = model.fit(X[train], y[train]).decision_function(X[test])
    shift = 0 if sampler is None else logit(y[train].mean())
    precision = average_precision_score(y[test], log_odds)
    return precision, log_loss(y[test], expit(log_odds + shift))


def resampling():
    """The first fold of each set. The log loss has the sampler's shift undone."""
    sets = list(data_sets("binary"))
    for name, sampler in SAMPLERS.items():
        precision, loss = np.mean([scores(sampler, X, y) for _, X, y in sets], axis=0)
        yield {"Sampler": name, "Average precision": precision, "Log loss": loss}


if __name__ == "__main__":
    run_parts(__doc__, resampling)
