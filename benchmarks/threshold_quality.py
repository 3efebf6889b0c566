"""ThresholdTuner's results on new rows: beside scikit-learn's tuner, and in simulation.

python -m benchmarks.threshold_quality binary [--models NAME ...] [--seeds N]
python -m benchmarks.threshold_quality unseen [--models NAME ...] [--seeds N]
python -m benchmarks.threshold_quality multiclass [--models NAME ...] [--seeds N]
python -m benchmarks.threshold_quality coverage
"""

import argparse
from functools import cache
from itertools import chain, product

import numpy as np
from scipy.stats import norm, sem
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skimbal
from benchmarks._common import data_sets, print_table, unseen_sets
from skimbal import ThresholdTuner, tune_threshold


def scaled(model):
    return make_pipeline(StandardScaler(), model)


MODELS = {
    "logistic": lambda: scaled(LogisticRegression(max_iter=1000)),
    "balanced_logistic": lambda: scaled(
        LogisticRegression(max_iter=1000, class_weight="balanced")
    ),
    "lda": lambda: scaled(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-4)),
    "naive_bayes": lambda: scaled(GaussianNB()),
    "perceptron": lambda: scaled(Perceptron(random_state=0)),
    "forest": lambda: RandomForestClassifier(50, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(random_state=0),
    "focal_mlp": lambda: skimbal.FocalMLPClassifier(random_state=0),
    "weighted_mlp": lambda: skimbal.WeightedMLPClassifier(random_state=0),
}


# scikit-learn's tuner calls its metric 500 times a fit, so these skip all checks.
def f1(y, flagged):
    return 2 * (y @ flagged) / (y.sum() + flagged.sum())


def balanced_accuracy(y, flagged):
    return (flagged[y == 1].mean() + 1 - flagged[y == 0].mean()) / 2


def negated_cost(y, flagged):
    return -((1 - y) @ flagged + 10 * (y @ (1 - flagged))) / len(y)


GOALS = {
    f1: {},
    balanced_accuracy: {"scoring": "balanced_accuracy"},
    negated_cost: {"costs": {"fp": 1, "fn": 10}},
}


def replayed(name, X, y):
    """Return a model whose X is row numbers, and which trains once on the same rows."""

    @cache
    def scores_after(train):
        model = MODELS[name]().fit(X[list(train)], y[list(train)])
        if hasattr(model, "predict_proba"):
            return model.predict_proba(X)[:, 1]
        return model.decision_function(X)

    return replay(scores_after)


def replay(scores_after):
    class Replay(ClassifierMixin, BaseEstimator):
        def fit(self, rows, y):
            self.classes_ = np.array([0, 1])
            self.scores_ = scores_after(tuple(rows[:, 0].tolist()))
            return self

        def decision_function(self, rows):
            return self.scores_[rows[:, 0]]

    return Replay()


def outer_folds(X, y, seed):
    return StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y)


def scores_of_both(model, y, seed):
    """Score both tuners for each goal, as the mean over three test folds."""
    rows, scores = np.arange(len(y))[:, None], np.zeros((len(GOALS), 2))
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    for train, test in outer_folds(rows, y, seed):
        for i, (metric, goal) in enumerate(GOALS.items()):
            peer = TunedThresholdClassifierCV(model, scoring=make_scorer(metric), cv=cv)
            for j, tuner in enumerate([peer, ThresholdTuner(model, **goal)]):
                flagged = tuner.fit(rows[train], y[train]).predict(rows[test])
                scores[i, j] += metric(y[test], flagged) / 3
    return scores


def binary(models, seeds, sets):
    results = {
        name: np.array(
            [
                scores_of_both(replayed(name, X, y), y, seed)
                for _, X, y in sets
                for seed in range(seeds)
            ]
        )
        for name in models
    }
    results["mean"] = np.mean(list(results.values()), axis=0)
    for i, metric in enumerate(GOALS):
        print_table(
            [
                {
                    metric.__name__: name,
                    "scikit-learn": f"{scores[:, i, 0].mean():.3f}",
                    "skimbal": f"{scores[:, i, 1].mean():.3f}",
                    "gain": f"{np.diff(scores[:, i]).mean():+.4f}",
                    "standard error": f"{sem(np.diff(scores[:, i]), axis=None):.4f}",
                }
                for name, scores in results.items()
            ]
        )


def multiclass(models, seeds):
    table = []
    for (data, X, y), name in product(data_sets("multiclass"), models):
        results = []
        for train, test in chain(*(outer_folds(X, y, seed) for seed in range(seeds))):
            tuner = ThresholdTuner(MODELS[name]()).fit(X[train], y[train])
            predictions = tuner.estimator_.predict(X[test]), tuner.predict(X[test])
            results.append([f1_score(y[test], p, average="macro") for p in predictions])
        plain, tuned = np.mean(results, axis=0).round(3)
        table.append({"data": data, "model": name, "argmax": plain, "tuned": tuned})
    print_table(table)


def true_rates(threshold, prevalence=0.1):
    """Return a threshold's rates for negatives from N(0, 1), positives from N(2, 1)."""
    recall, fpr = norm.sf([threshold - 2, threshold])
    alert_rate = prevalence * recall + (1 - prevalence) * fpr
    return {
        "min_precision": prevalence * recall / alert_rate,
        "min_recall": recall,
        "max_fpr": fpr,
        "max_alert_rate": alert_rate,
    }


def simulate(name, limit, confidence, n_rows, n_trials=2000):
    """Return the true rate of each rule that was tuned and not refused."""
    rng, rates = np.random.default_rng(0), []
    for _ in range(n_trials):
        y = rng.random(n_rows) < 0.1
        goal = {name: limit, "confidence": confidence}
        try:
            rule = tune_threshold(y, rng.normal(2.0 * y), **goal)
        except ValueError:
            continue
        rates.append(true_rates(rule.threshold)[name])
    rates = np.array(rates)
    held = rates >= limit if name.startswith("min") else rates <= limit
    return (
        f"{held.mean():.1%}",
        f"{rates.mean():.3f}",
        f"{1 - len(rates) / n_trials:.1%}",
    )


def coverage():
    limits = {"min_recall": 0.9, "max_fpr": 0.05, "max_alert_rate": 0.1}
    table = []
    for (name, limit), n_rows in product(
        {**limits, "min_precision": 0.6}.items(), [1000, 10_000]
    ):
        held, mean, refused = simulate(name, limit, 0.9, n_rows)
        table.append(
            {
                "limit": f"{name}={limit}",
                "rows": n_rows,
                "holds without confidence": simulate(name, limit, None, n_rows)[0],
                "holds with 0.9": held,
                "mean true rate": mean,
                "refused": refused,
            }
        )
    print_table(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["binary", "unseen", "multiclass", "coverage"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    if args.part == "coverage":
        coverage()
    elif args.part == "multiclass":
        multiclass(args.models, args.seeds)
    else:
        sets = unseen_sets() if args.part == "unseen" else data_sets("binary")
        binary(args.models, args.seeds, list(sets))
