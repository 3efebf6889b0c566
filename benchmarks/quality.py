"""How well the models rank and calibrate on real data, beside their peers.

skimbal's scores are means over the seeds, and the peers have one seed. Times are those
of the first seed. In a part that is run alone, they include starting TensorFlow.
"""

import sys
import time
from dataclasses import asdict, replace
from functools import partial
from tempfile import TemporaryDirectory

import _data
import numpy as np
import pandas as pd
from _common import CatBoost, LightGBM, fit, mean, run, score
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

import skimbal
from skimbal import FisherDiscriminant, FocalMLPClassifier, WeightedMLPClassifier
from skimbal._compare.strategies import default_strategies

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


def _unseen_splits():
    return [[_data.table_split(name, "unseen")] for name in _data.table_names("unseen")]


def unseen_tables(peers=True, seeds=3):
    """The raw tables that are kept for one measurement a release."""
    others = TREES | {"skrub": _skrub} if peers else {}
    return side_by_side(_unseen_splits(), FOCAL, others, seeds)


class AutoGluon:
    """AutoGluon's tree models and their ensemble, with one core and 60 seconds."""

    def __init__(self, random_state):
        self.folder = TemporaryDirectory()

    def fit(self, X, y):
        from autogluon.tabular import TabularPredictor

        self.model = TabularPredictor(
            "target",
            eval_metric="average_precision",
            path=self.folder.name,
            verbosity=0,
        )
        neural = ["NN_TORCH", "FASTAI"]
        rows = X.assign(target=y)
        self.model.fit(rows, time_limit=60, num_cpus=1, excluded_model_types=neural)
        return self

    def predict_proba(self, X):
        return self.model.predict_proba(X).to_numpy()


def autogluon():
    """The same tables. Install AutoGluon first, which needs an older pandas."""
    return side_by_side(_unseen_splits(), {}, {"AutoGluon": AutoGluon}, 1)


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


def baselines():
    """Average precision of `compare`'s baselines, and of scikit-learn's defaults."""
    ours = default_strategies(0, is_sparse=False)
    plain = {
        "Logistic regression": LogisticRegression(max_iter=1000),
        "Boosted trees": HistGradientBoostingClassifier(random_state=0),
    }
    models = {name: ours[name] for name in plain} | {
        f"{name}, default options": make_pipeline(ours[name][0], model)
        for name, model in plain.items()
    }
    rows = []
    for data in *_data.numeric_sets(max_rows=5000), _data.stroke():
        scores = skimbal.compare(data.X, data.y, models, tune=False).scores
        rows.append(
            {"Data": data.name}
            | {name: row["average_precision"].mean() for name, row in scores.items()}
        )
        yield rows[-1]
    yield {"Data": "Mean"} | mean(rows)


def small_gain():
    """A gain in average precision that is no larger than the folds' deviations."""
    data, ours = (
        _data.numeric_set("bank_marketing"),
        default_strategies(0, is_sparse=False),
    )
    models = {name: ours[name] for name in ("Boosted trees", "Logistic regression")}
    result = skimbal.compare(data.X, data.y, models, tune=False)
    gain = result.difference(*models).estimates["average_precision"]
    yield asdict(gain) | {
        f"Deviation of {name}": row["average_precision"].std()
        for name, row in result.scores.items()
    }


def _shifted_classes(rng, n_rows, shares=(0.95, 0.05), repeats=1):
    """Return six equally useful columns, labels, and groups of similar rows."""
    y = rng.choice(len(shares), n_rows // repeats, p=shares)
    shifts = 0.9 * np.array([[0] * 6, [1] * 6, [1, -1] * 3])
    X = (rng.normal(size=(len(y), 6)) + shifts[y]).repeat(repeats, axis=0)
    X += 0.3 * rng.normal(size=X.shape)
    return X, y.repeat(repeats), np.arange(len(y)).repeat(repeats)


def _on_columns(columns, model):
    return make_pipeline(FunctionTransformer(lambda X: X[:, columns]), model)


def _estimates(X, y, models, **options):
    costs = 1 - np.eye(3) if y.max() > 1 else {"fp": 1, "fn": 10}
    result = skimbal.compare(X, y, models, costs=costs, tune=False, **options)
    frame = result.difference("a", "b").to_frame().set_index("metric")
    return frame.loc[["average_precision", "roc_auc", "f1", "recall", "brier", "cost"]]


def _coverage(found, truths):
    covers = [
        (each["low"] <= truth) & (truth <= each["high"])
        for each, truth in zip(found, truths, strict=True)
    ]
    return pd.DataFrame(covers).mean().to_dict()


def frozen_differences(seeds=300):
    """How often the 95% interval of two frozen models covers their true difference."""
    cases = {
        "100 positives": {"n_rows": 2000},
        "15 positives": {"n_rows": 300},
        "Groups of 5": {"n_rows": 5000, "repeats": 5},
        "Case-control weights": {"n_rows": 600, "shares": (0.8, 0.2)},
        "Three classes": {"n_rows": 1000, "shares": (0.85, 0.1, 0.05)},
    }
    for name, case in cases.items():
        rng = np.random.default_rng(0)
        shares = case["shares"] if name == "Three classes" else (0.95, 0.05)
        weights = np.divide(shares, case.get("shares", shares))
        X, y, ids = _shifted_classes(rng, 1_000_000, shares)
        for pair, columns in {"alike": [0, 1, 2], "apart": [4, 5]}.items():
            models = {
                key: FrozenEstimator(
                    _on_columns(own, FisherDiscriminant()).fit(X[:5000], y[:5000])
                )
                for key, own in {"a": [0, 1, 2, 3], "b": columns}.items()
            }
            truth = _estimates(X, y, models, groups=ids)["value"]
            samples = (_shifted_classes(rng, **case) for _ in range(seeds))
            found = [
                _estimates(X, y, models, groups=groups, sample_weight=weights[y])
                for X, y, groups in samples
            ]
            yield {"Rows": name, "Models": pair} | _coverage(found, [truth] * seeds)


def fold_differences(seeds=200):
    """The same over folds, for equally good strategies: they read different columns."""
    learners = {
        "Fisher": FisherDiscriminant(),
        "Tree": DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
    }
    rng = np.random.default_rng(0)
    X_new, y_new, ids = _shifted_classes(rng, 30_000)
    for name, learner in learners.items():
        models = {
            key: _on_columns(columns, clone(learner))
            for key, columns in {"a": [0, 1, 2], "b": [3, 4, 5]}.items()
        }
        found, truths = [], []
        for _ in range(seeds):
            X, y, _ = _shifted_classes(rng, 2000)
            cv = list(StratifiedKFold(3).split(X, y))
            found.append(_estimates(X, y, models, cv=cv))
            fitted = [
                {
                    key: FrozenEstimator(clone(model).fit(X[train], y[train]))
                    for key, model in models.items()
                }
                for train, _ in cv
            ]
            by_fold = [_estimates(X_new, y_new, f, groups=ids)["value"] for f in fitted]
            truths.append(sum(by_fold) / len(cv))
        yield {"Learner": name, "Truth": "Folds' models"} | _coverage(found, truths)
        yield {"Learner": name, "Truth": "Strategies"} | _coverage(found, [0] * seeds)


PARTS = [
    binary,
    unseen,
    multiclass,
    edge_cases,
    raw_tables,
    unseen_tables,
    autogluon,
    table_encoder,
    streams,
    creditcard,
    row_order,
    resampling,
    monotonic,
    lda_agreement,
    baselines,
    small_gain,
    frozen_differences,
    fold_differences,
]

if __name__ == "__main__":
    run(__doc__, PARTS)
