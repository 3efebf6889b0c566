"""How well the models rank and calibrate on real data, beside their peers.

skimbal's scores are means over the seeds, and the peers have one seed. Times are those
of the first seed. In a part that is run alone, they include starting TensorFlow.
"""

import sys
import time
from dataclasses import replace
from functools import partial

import _data
import numpy as np
import pandas as pd
from _common import CatBoost, LightGBM, fit, mean, run, score
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

import skimbal
from skimbal import FisherDiscriminant, FocalMLPClassifier, WeightedMLPClassifier

FOCAL = {"FocalMLPClassifier": FocalMLPClassifier}
WEIGHTED = {"WeightedMLPClassifier": WeightedMLPClassifier}
CATBOOST = {"CatBoost": CatBoost}
TREES = {"LightGBM": LightGBM} | CATBOOST
BOOSTING = {
    "Balanced boosting": partial(
        HistGradientBoostingClassifier, class_weight="balanced"
    )
}
FOREST = {"Balanced forest": partial(BalancedRandomForestClassifier, n_jobs=-1)}


def evaluate(make, splits, seed):
    """Return a model's mean scores on one set's splits, and the time they all took."""
    scores, fit_seconds, cpu_seconds = [], 0.0, 0.0
    for split in splits:
        start, cpu_start = time.perf_counter(), time.process_time()
        model = fit(make(random_state=seed), split)
        fit_seconds += time.perf_counter() - start
        p = model.predict_proba(split.X_test)
        cpu_seconds += time.process_time() - cpu_start
        balanced = metrics.balanced_accuracy_score(split.y_test, p.argmax(axis=1))
        scores.append(score(split.y_test, p) | {"Balanced accuracy": balanced})
    return mean(scores) | {
        "Fits, s": fit_seconds,
        "Fit and predict, CPU s": cpu_seconds,
    }


def side_by_side(sets, ours, peers, seeds, *, summary=True):
    """Yield each model's row for each set, a list of splits, and then the means."""
    summaries = []
    for name, make in (ours | peers).items():
        rows, precisions = [], []
        for splits in sets:
            runs = [
                evaluate(make, splits, s) for s in range(seeds if name in ours else 1)
            ]
            times = {key: runs[0][key] for key in ("Fits, s", "Fit and predict, CPU s")}
            rows.append({"Model": name, "Data": splits[0].name} | mean(runs) | times)
            precisions.append([each["Average precision"] for each in runs])
            yield rows[-1]
        by_seed = ", ".join(f"{value:.4f}" for value in np.mean(precisions, axis=0))
        summaries.append(
            {f"Mean of {len(sets)}": name}
            | mean(rows)
            | {"All fits, s": sum(row["Fits, s"] for row in rows)}
            | {"Average precision by seed": by_seed}
        )
    if summary:
        yield from summaries


def _on_numeric_sets(sets, peers, seeds):
    others = CATBOOST | BOOSTING | FOREST if peers else {}
    return side_by_side(
        [data.folds() for data in sets], FOCAL | WEIGHTED, others, seeds
    )


def binary(peers=True, seeds=2):
    """The development sets, over three folds."""
    return _on_numeric_sets(_data.numeric_sets(), peers, seeds)


def unseen(peers=True, seeds=1):
    """The numeric sets that played no part in choosing the defaults."""
    return _on_numeric_sets(_data.unseen_sets(), peers, seeds)


def multiclass(peers=True, seeds=1):
    """Macro averages on the sets with several classes, and on MNIST."""
    sets = [data.folds() for data in _data.numeric_sets("multiclass", np.inf)]
    others = BOOSTING if peers else {}
    yield from side_by_side(sets, WEIGHTED, others, seeds, summary=False)
    yield from side_by_side([[_data.mnist()]], FOCAL, {}, seeds, summary=False)


def edge_cases(peers=True, seeds=1):
    """200 training rows of each set; then a very rare class, wide data and frames."""
    others = CATBOOST if peers else {}
    few_rows = [[data.random_split(200)] for data in _data.numeric_sets()]
    yield from side_by_side(few_rows, FOCAL, others, seeds)
    sets = (
        *_data.numeric_sets("extreme", np.inf),
        _data.stroke(),
        _data.bank_marketing(),
    )
    folds = [data.folds() for data in sets]
    yield from side_by_side(folds, FOCAL, others, seeds, summary=False)


def raw_tables(peers=True, seeds=3):
    """The development tables, as read_csv gives them."""
    sets = [[_data.table_split(name)] for name in _data.table_names()]
    return side_by_side(sets, FOCAL, TREES if peers else {}, seeds)


def _behind_encoder(make, random_state):
    encoder = skimbal.TableEncoder(random_state=random_state)
    return make_pipeline(encoder, make(random_state=random_state))


def _skrub(random_state):
    from skrub import tabular_pipeline

    return tabular_pipeline(HistGradientBoostingClassifier(random_state=random_state))


def table_encoder(peers=True, seeds=1):
    """Boosted trees on the development tables, behind TableEncoder and skrub."""
    sets = [[_data.table_split(name)] for name in _data.table_names()]
    ours = {"TableEncoder": partial(_behind_encoder, HistGradientBoostingClassifier)}
    return side_by_side(sets, ours, {"skrub": _skrub} if peers else {}, seeds)


def _stream(split, n_rows, seed):
    model, start = FocalMLPClassifier(random_state=seed), time.process_time()
    for rows in gen_batches(len(split.y), n_rows):
        model.partial_fit(split.X[rows], split.y[rows], classes=[0, 1])
    seconds = time.process_time() - start
    precision = score(split.y_test, model.predict_proba(split.X_test))
    return {"Average precision": precision["Average precision"], "CPU s": seconds}


def streams(seeds=1):
    """The development tables through partial_fit, in one call and in chunks."""
    splits = [_data.table_split(name) for name in _data.table_names()]
    for label, n_rows in ("All", sys.maxsize), (2000, 2000), (400, 400):
        rows = []
        for split in splits:
            rows.append(mean([_stream(split, n_rows, s) for s in range(seeds)]))
            yield {"Rows a call": label, "Data": split.name} | rows[-1]
        yield {"Rows a call": label, "Data": "Mean"} | mean(rows)


def creditcard(peers=True, seeds=3):
    """The whole credit card fraud table."""
    sets = [[_data.table_split(_data.CREDITCARD)]]
    return side_by_side(sets, FOCAL, TREES if peers else {}, seeds, summary=False)


def row_order(seeds=1):
    """One table, with its training rows in three orders."""
    split = _data.table_split("diabetes_readmission")
    orders = {
        "In time order": slice(None),
        "Shuffled": np.random.default_rng(0).permutation(len(split.y)),
        "Sorted by label": split.y.argsort(),
    }
    sets = [
        [replace(split, name=order, X=split.X.iloc[rows], y=split.y[rows])]
        for order, rows in orders.items()
    ]
    return side_by_side(sets, FOCAL, {}, seeds, summary=False)


def _behind_sampler(make_sampler, split, seed):
    sampler = make_sampler(random_state=seed) if make_sampler else None
    network = FocalMLPClassifier(random_state=seed)
    model = make_pipeline(SimpleImputer(), StandardScaler(), sampler, network)
    log_odds = fit(model, split).decision_function(split.X_test)
    shift = logit(split.y.mean()) if make_sampler else 0
    return {
        "Average precision": metrics.average_precision_score(split.y_test, log_odds),
        "Log loss": metrics.log_loss(split.y_test, expit(log_odds + shift)),
    }


def resampling(seeds=1):
    """The network behind a sampler, on each development set's first fold.

    The log loss is measured after undoing the sampler's shift of the class shares.
    """
    splits = [data.folds()[0] for data in _data.numeric_sets()]
    samplers = {"None": None, "RandomOverSampler": RandomOverSampler, "SMOTE": SMOTE}
    for name, sampler in samplers.items():
        rows = []
        for split in splits:
            rows.append(
                mean([_behind_sampler(sampler, split, s) for s in range(seeds)])
            )
            yield {"Sampler": name, "Data": split.name} | rows[-1]
        yield {"Sampler": name, "Data": "Mean"} | mean(rows)


def _monotonic_cases():
    """Yield numeric data, with each column's direction as common sense has it."""

    def encoded(name, X, y, signs):
        X = pd.get_dummies(X, dtype=float)
        return _data.DataSet(name, X.to_numpy(float), y), [signs.get(c, 0) for c in X]

    # Use of credit, debt and late payments raise the risk. Age and income lower it.
    yield _data.numeric_set("give_me_some_credit"), [1, -1, 1, 1, -1, 0, 1, 0, 1, 0]

    stroke = _data.stroke()
    risks = "age", "hypertension", "heart_disease", "avg_glucose_level"
    X = stroke.X.drop(columns="id")
    yield encoded(stroke.name, X, stroke.y, dict.fromkeys(risks, 1))

    # Pregnancies, glucose, body mass and family history raise the risk of diabetes.
    yield _data.unseen_sets(["pima"])[0], [1, 1, 0, 0, 0, 1, 1, 0]

    bank = _data.bank_marketing()
    X = bank.X.sample(_data.MAX_SET_ROWS, random_state=0)
    signs = {"balance": 1, "campaign": -1, "previous": 1}
    yield encoded(bank.name, X, bank.y[X.index], signs)


def monotonic(peers=True, seeds=3):
    """The network with and without constraints, and trees with the same constraints."""
    for data, signs in _monotonic_cases():
        ours = {
            "Free": FocalMLPClassifier,
            "Constrained": partial(FocalMLPClassifier, monotonic_cst=signs),
        }
        trees = {k: partial(v, monotone_constraints=signs) for k, v in TREES.items()}
        others = trees if peers else {}
        yield from side_by_side([data.folds()], ours, others, seeds, summary=False)


def lda_agreement():
    """FisherDiscriminant's test predictions beside default LDA's, given float64."""
    folders = "binary", "extreme", "multiclass"
    splits = [data.folds()[0] for each in folders for data in _data.numeric_sets(each)]
    digits = _data.mnist()
    y, y_test = (digits.y == 5).astype(int), (digits.y_test == 5).astype(int)
    for split in *splits, replace(digits, name="MNIST, five", y=y, y_test=y_test):
        ours = fit(FisherDiscriminant(), split).predict_proba(split.X_test)
        lda = LinearDiscriminantAnalysis().fit(split.X.astype(float), split.y)
        theirs = lda.predict_proba(split.X_test.astype(float))
        yield {
            "Data": split.name,
            "Largest difference in probability": abs(ours - theirs).max(),
            "Labels that differ": (ours.argmax(axis=1) != theirs.argmax(axis=1)).sum(),
            "ROC AUC": f"{score(split.y_test, ours)['ROC AUC']:.5f}",
            "LDA's ROC AUC": f"{score(split.y_test, theirs)['ROC AUC']:.5f}",
        }


PARTS = [
    binary,
    unseen,
    multiclass,
    edge_cases,
    raw_tables,
    table_encoder,
    streams,
    creditcard,
    row_order,
    resampling,
    monotonic,
    lda_agreement,
]

if __name__ == "__main__":
    run(__doc__, PARTS)
