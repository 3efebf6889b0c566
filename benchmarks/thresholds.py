"""How the tuner's rules do on new rows: their scores, limits, savings and intervals."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import _data
import numpy as np
import pandas as pd
from _common import cpu_seconds, fit, mean, mean_and_error, run
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    make_scorer,
    roc_auc_score,
)
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skimbal import (
    FisherDiscriminant,
    FocalMLPClassifier,
    ThresholdTuner,
    tune_threshold,
)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


SIMPLE_MODELS = {
    "Logistic regression": scaled(LogisticRegression(max_iter=1000)),
    "Logistic regression, balanced": scaled(
        LogisticRegression(max_iter=1000, class_weight="balanced")
    ),
    "LDA": scaled(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-4)),
    "Naive Bayes": scaled(GaussianNB()),
    "Perceptron": scaled(Perceptron(random_state=0)),
}
MODELS = SIMPLE_MODELS | {
    "Random forest": RandomForestClassifier(50, random_state=0),
    "Boosting": HistGradientBoostingClassifier(random_state=0),
}
COSTS = {"fp": 1, "fn": 10}


# scikit-learn's tuner calls its metric 500 times a fit, so these skip all checks.
def f1(y, flagged):
    return 2 * (y @ flagged) / (y.sum() + flagged.sum())


def recall(y, flagged):
    return flagged[y == 1].mean()


def fpr(y, flagged):
    return flagged[y == 0].mean()


def alert_rate(y, flagged):
    return flagged.mean()


def balanced_accuracy(y, flagged):
    return (recall(y, flagged) + 1 - fpr(y, flagged)) / 2


def cost(y, flagged):
    n_false_alerts, n_misses = (1 - y) @ flagged, y @ (1 - flagged)
    return (COSTS["fp"] * n_false_alerts + COSTS["fn"] * n_misses) / len(y)


# Against scikit-learn's tuner

# Each metric, with the options that tune for it.
OBJECTIVES = {
    "F1": (f1, {}),
    "Balanced accuracy": (balanced_accuracy, {"scoring": "balanced_accuracy"}),
    "Negated cost": (lambda y, flagged: -cost(y, flagged), {"costs": COSTS}),
}


def _memoised(model, data):
    """Return a model whose X is row numbers, and which fits the same rows only once."""

    @cache
    def scores_after(rows):
        fitted = clone(model).fit(data.X[list(rows)], data.y[list(rows)])
        if hasattr(fitted, "predict_proba"):
            return fitted.predict_proba(data.X)[:, 1]
        return fitted.decision_function(data.X)

    class Memoised(ClassifierMixin, BaseEstimator):
        def fit(self, rows, y):
            self.classes_ = np.array([0, 1])
            self.scores_ = scores_after(tuple(rows[:, 0].tolist()))
            return self

        def decision_function(self, rows):
            return self.scores_[rows[:, 0]]

    return Memoised()


def _both_tuners(model, data, seed, peers):
    """Yield each tuner's test score, for each fold and objective."""
    model, cv = _memoised(model, data), StratifiedKFold(5, shuffle=True, random_state=0)
    numbered = _data.DataSet(data.name, np.arange(len(data.y))[:, None], data.y)
    for split, name in product(numbered.folds(seed), OBJECTIVES):
        metric, options = OBJECTIVES[name]
        tuners = {"skimbal": ThresholdTuner(model, **options)}
        if peers:
            scorer = make_scorer(metric)
            tuners["scikit-learn"] = TunedThresholdClassifierCV(
                model, scoring=scorer, cv=cv
            )
        yield {"Data": data.name, "Seed": seed, "Objective": name} | {
            key: metric(split.y_test, fit(tuner, split).predict(split.X_test))
            for key, tuner in tuners.items()
        }


def _gains(scores):
    """Summarise scores, with the gain's standard error across sets and seeds."""
    row = {}
    for name, own in scores.groupby("Objective", sort=False):
        own = own.groupby(["Data", "Seed"]).mean(numeric_only=True)
        row |= {f"{name}, {tuner}": own[tuner].mean() for tuner in own}
        if "scikit-learn" in own:
            row[f"{name}, gain"] = mean_and_error(own["skimbal"] - own["scikit-learn"])
    return row


def _against_sklearn(sets, peers, seeds):
    scores = {}
    for name, model in MODELS.items():
        by_set = []
        for data in sets:
            runs = (_both_tuners(model, data, seed, peers) for seed in range(seeds))
            by_set.append(pd.concat(map(pd.DataFrame, runs)))
            yield {"Model": name, "Data": data.name} | _gains(by_set[-1])
        scores[name] = pd.concat(by_set)
    scores["The first five"] = pd.concat(scores[name] for name in SIMPLE_MODELS)
    for name, own in scores.items():
        yield {f"Mean of {len(sets)}": name} | _gains(own)


def tuners_binary(peers=True, seeds=3):
    """ThresholdTuner beside TunedThresholdClassifierCV, on the development sets."""
    return _against_sklearn(_data.numeric_sets(), peers, seeds)


def tuners_unseen(peers=True, seeds=3):
    """ThresholdTuner beside TunedThresholdClassifierCV, on the unseen sets."""
    return _against_sklearn(_data.unseen_sets(), peers, seeds)


def offsets(seeds=3):
    """Test macro F1 with several classes, of a model's own predict and the tuner's."""
    names = "Logistic regression", "Naive Bayes", "Perceptron", "Random forest"
    for data, name in product(_data.numeric_sets("multiclass"), names):
        scores = []
        for split in (split for seed in range(seeds) for split in data.folds(seed)):
            tuner = fit(ThresholdTuner(MODELS[name]), split)
            macro_f1 = partial(f1_score, split.y_test, average="macro")
            untuned, tuned = (
                m.predict(split.X_test) for m in (tuner.estimator_, tuner)
            )
            scores.append({"Untuned": macro_f1(untuned), "Tuned": macro_f1(tuned)})
        yield {"Data": data.name, "Model": name} | mean(scores)


# One fit against five folds

# Development sets whose classes the network all but separates.
EASY_SETS = "optical_digits", "wilt", "sick_euthyroid"
# Each limit, with the rate that it limits.
LIMITS = [
    ("min_recall", 0.8, recall),
    ("min_recall", 0.9, recall),
    ("max_fpr", 0.02, fpr),
    ("max_alert_rate", 0.05, alert_rate),
]


def _on_new_rows(tuner, X, y):
    """Judge a rule for each goal. All are tuned on the same held-out scores."""
    results = {
        "F1": f1(y, tuner.predict(X)),
        "Cost": cost(y, tuner.retune(costs=COSTS).predict(X)),
    }
    for option, limit, rate in LIMITS:
        try:
            flagged = tuner.retune(**{option: limit}).predict(X)
        except ValueError:  # too many rows tie at the top, so none can be flagged
            flagged = np.zeros_like(y)
        results[f"{option}={limit}"] = rate(y, flagged)
    return results


def three_rules(split, seed):
    """Yield the results of a network untuned, tuned in one fit, and with five folds."""
    X, y = split.X_test, split.y_test
    network = FocalMLPClassifier(random_state=seed)
    tuner = partial(ThresholdTuner, network, pos_label=1, random_state=seed)
    one_fit, five_folds = tuner(), tuner(cv=5)
    # The folds go first, and so pay for any compilation.
    five, one, alone = (
        cpu_seconds(partial(fit, model, split))
        for model in (five_folds, one_fit, network)
    )
    flagged = network.predict(X)
    yield {"Rule": "Untuned", "F1": f1(y, flagged), "Cost": cost(y, flagged)}
    yield {"Rule": "One fit", **_on_new_rows(one_fit, X, y), "CPU, fits": one / alone}
    yield {"Rule": "cv=5", **_on_new_rows(five_folds, X, y), "CPU, fits": five / alone}


def _one_fit_by_group(groups, splits_of, seeds):
    """Yield the rows of each group's sets, and then each group's means."""
    FocalMLPClassifier().fit(*_data.gaussians(500, 10))  # starts TensorFlow, untimed
    results = {}
    for group, names in groups.items():
        for name in names:
            if name in results:
                continue
            rows = [
                row
                for seed in range(seeds)
                for split in splits_of[name](seed)
                for row in three_rules(split, seed)
            ]
            results[name] = pd.DataFrame(rows).groupby("Rule", sort=False).mean()
            for rule, row in results[name].iterrows():
                yield {"Group": group, "Data": name, "Rule": rule, **row}

    for group, names in groups.items():
        if not names:
            continue
        by_set = pd.concat({name: results[name] for name in names})
        title = {"Mean of": f"{group} ({len(names)})"}
        for rule, row in by_set.groupby("Rule", sort=False).mean().iterrows():
            yield title | {"Rule": rule, **row}
        gains = by_set.xs("One fit", level="Rule") - by_set.xs("cv=5", level="Rule")
        yield title | {"Rule": "One fit less cv=5", **gains.apply(mean_and_error)}


def _sklearn_sets():
    X, digit = load_digits(return_X_y=True)
    sets = [
        _data.DataSet(f"digit {k}", X, (digit == k).astype(int)) for k in (1, 3, 8, 9)
    ]
    X, is_benign = load_breast_cancer(return_X_y=True)
    return [*sets, _data.DataSet("breast cancer", X, 1 - is_benign)]


def one_fit(seeds=1):
    """A network untuned, tuned in one fit, and tuned with cv=5, judged on new rows.

    A limit's column has the rate that it limits. Tables in time order are also split at
    random: a miss that goes away there comes from drift, and one that stays from bias.
    """
    development, bundled = _data.numeric_sets(), _sklearn_sets()
    numeric, tables = [data.name for data in development], _data.table_names()
    in_order = list(filter(_data.is_in_time_order, tables))

    splits_of = {data.name: data.folds for data in (*bundled, *development)}
    for name in tables:
        splits_of[name] = lambda seed, name=name: [_data.table_split(name)]
    for name in in_order:
        splits_of[f"{name}, shuffled"] = lambda seed, name=name: [
            _data.table(name).random_split(0.7, seed)
        ]
    easy = [name for name in numeric if name in EASY_SETS]
    groups = {
        "Easy sets": [data.name for data in bundled] + easy,
        "Hard sets": [name for name in numeric if name not in easy],
        "Development sets": numeric,
        "Raw tables": tables,
        "Tables in time order": in_order,
        "Tables shuffled": [f"{name}, shuffled" for name in in_order],
    }
    return _one_fit_by_group(groups, splits_of, seeds)


def one_fit_unseen(seeds=1):
    """The same three rules on the numeric sets that chose nothing."""
    splits_of = {data.name: data.folds for data in _data.unseen_sets()}
    return _one_fit_by_group({"Unseen sets": list(splits_of)}, splits_of, seeds)


# Costs by row

REVIEW_COST = 4  # of a false alert; a miss costs the payment's amount
LINEAR_MODELS = {
    "Logistic regression": scaled(LogisticRegression()),
    "Logistic regression, balanced": scaled(
        LogisticRegression(class_weight="balanced")
    ),
    "Naive Bayes": GaussianNB(),
    "Perceptron": scaled(Perceptron()),
}


def _payments(n_rows, rng):
    """Return rows, labels and each row's true risk. About 3% are positive."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    risk = expit(X.to_numpy() @ [1.8, -1.0, 0.6, 0.3] - 5.3)
    X["amount"] = rng.lognormal(4, 1.3, n_rows)
    return X, rng.random(n_rows) < risk, risk


def _savings(risk, amounts):
    """Return what flagging each row saves, given its label or its risk."""
    return risk * np.asarray(amounts) - (1 - risk) * REVIEW_COST


def _model_scores(tuner, X):
    scores = getattr(tuner.estimator_, tuner.response_method_)(X)
    if tuner.response_method_ == "predict_log_proba":
        return scores[:, 1] - scores[:, 0]
    return scores if scores.ndim == 1 else scores[:, 1]


def _shares_of_ideal_saving(tuner, n_rows, seed):
    rng = np.random.default_rng(100 + seed)
    (X, y, _), (X_new, _, risk) = _payments(n_rows, rng), _payments(50_000, rng)
    ranks = pd.Series(_model_scores(tuner.fit(X, y), X_new)).rank()
    calibrated = IsotonicRegression().fit_transform(ranks, risk)
    rules = {
        "By row": tuner.predict(X_new),
        "With a perfect calibration": _savings(calibrated, X_new["amount"]) > 0,
    }
    savings = _savings(risk, X_new["amount"])
    ideal = savings[savings > 0].sum()
    return {name: savings[flagged].sum() / ideal for name, flagged in rules.items()}


def simulated_costs(seeds=5):
    """The share of the ideal rule's saving, on payments whose true risk is known."""
    models = LINEAR_MODELS | {
        "Boosting, balanced": HistGradientBoostingClassifier(
            max_depth=3, class_weight="balanced", early_stopping=False, random_state=0
        ),
        "Random forest": RandomForestClassifier(30, min_samples_leaf=5, random_state=0),
    }
    make = partial(ThresholdTuner, costs={"fp": REVIEW_COST, "fn": "amount"})
    tuners = {name: make(model) for name, model in models.items()}
    tuners["Perceptron, cv=0.3"] = make(models["Perceptron"], cv=0.3)
    for name, n_rows in product(tuners, [2_000, 20_000]):
        shares = [
            _shares_of_ideal_saving(tuners[name], n_rows, s) for s in range(seeds)
        ]
        yield {"Model": name, "Rows": n_rows} | mean(shares)


@config_context(enable_metadata_routing=True)
def _tuned_by_sklearn(model, X, y):
    """Tune one threshold for the money saved, as scikit-learn's guide does."""

    def money_saved(y_true, y_pred, amounts):
        return _savings(y_true, amounts)[y_pred == 1].sum()

    scorer = make_scorer(money_saved).set_score_request(amounts=True)
    tuner = TunedThresholdClassifierCV(model, scoring=scorer)
    return tuner.fit(X, y, amounts=X["Amount"].to_numpy())


def _money_saved(model, split, peers):
    X, X_test = split.X.drop(columns="Time"), split.X_test.drop(columns="Time")
    savings = _savings(split.y_test, X_test["Amount"])
    tuner = ThresholdTuner(model, costs={"fp": REVIEW_COST, "fn": "Amount"})
    rules = {"By row": tuner.fit(X, split.y)}
    if peers:
        rules["scikit-learn"] = _tuned_by_sklearn(model, X, split.y)
    saved = {k: savings[rule.predict(X_test) == 1].sum() for k, rule in rules.items()}
    by_score = pd.Series(savings).groupby(_model_scores(tuner, X_test)).sum()
    hindsight = max(by_score.iloc[::-1].cumsum().max(), 0)
    return pd.Series(saved | {"Best threshold in hindsight": hindsight})


def creditcard_costs(peers=True):
    """The money saved on the credit card table, tested by time and over folds."""
    models = {
        "FocalMLPClassifier": FocalMLPClassifier(random_state=0),
        "FisherDiscriminant": FisherDiscriminant(),
    } | LINEAR_MODELS
    tests = {
        "The latest 30%": [_data.table_split(_data.CREDITCARD)],
        "Three shuffled folds": _data.table(_data.CREDITCARD).folds(),
    }
    for test, name in product(tests, models):
        saved = sum(_money_saved(models[name], split, peers) for split in tests[test])
        yield {"Tested on": test, "Model": name, **saved}


# Guarantees

PREVALENCE = 0.1


def _true_rates(option, limit, confidence, n_rows, n_samples):
    """Return the limited rate of each sample's rule, unless tuning was refused."""
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(n_samples):
        y = rng.random(n_rows) < PREVALENCE
        goal = {option: limit, "confidence": confidence}
        try:
            thresholds.append(tune_threshold(y, rng.normal(2.0 * y), **goal).threshold)
        except ValueError:
            continue
    true_recall, true_fpr = norm.sf(thresholds, loc=2), norm.sf(thresholds)
    alerts = PREVALENCE * true_recall + (1 - PREVALENCE) * true_fpr
    return {
        "min_recall": true_recall,
        "max_fpr": true_fpr,
        "max_alert_rate": alerts,
        "min_precision": PREVALENCE * true_recall / alerts,
    }[option]


def coverage(n_samples=2000):
    """How often a limit truly holds, for scores from N(0, 1) and N(2, 1)."""
    limits = {
        "min_recall": 0.9,
        "max_fpr": 0.05,
        "max_alert_rate": 0.1,
        "min_precision": 0.6,
    }
    for (option, limit), n_rows in product(limits.items(), [1000, 10_000]):
        plain, confident = (
            _true_rates(option, limit, confidence, n_rows, n_samples)
            for confidence in (None, 0.9)
        )
        holds = np.greater_equal if option.startswith("min") else np.less_equal
        yield {
            "Limit": f"{option}={limit}",
            "Rows": n_rows,
            "Holds without confidence": holds(plain, limit).mean(),
            "Holds with confidence=0.9": holds(confident, limit).mean(),
            "Mean true rate": confident.mean(),
            "Refused": 1 - len(confident) / n_samples,
        }


@dataclass(frozen=True)
class Study:
    """A way to sample rows whose scores are normal, and higher for the positives."""

    n_positives: int  # as expected, before any sampling by weight
    prevalence: float = 0.05
    separation: float = 2.0
    hidden: float = 0.0  # the share of positives that score as negatives do
    group_size: float = 1  # the mean; a group shares its label and 70% of the noise
    weights: str = "none"

    def tuner(self):
        """Return the right model, but for hidden positives, with a midway threshold."""
        model, d = LogisticRegression(), self.separation
        model.classes_, model.coef_ = np.arange(2), np.array([[d]])
        model.intercept_ = logit([self.prevalence]) - d**2 / 2
        tuner = ThresholdTuner(FrozenEstimator(model), threshold=0.2, costs=COSTS)
        return tuner.fit([[0], [1]], [0, 1])

    def draw(self, rng):
        n = round(self.n_positives / self.prevalence)
        y = (rng.random(n) < self.prevalence).astype(int)
        weights = {
            "none": np.ones(n),
            "case-control": np.where(y, 1, 0.5 / self.prevalence),
            "skewed": 1 + 3 * rng.lognormal(size=n),
        }[self.weights]
        shift = self.separation * y * (rng.random(n) >= self.hidden)
        shared = rng.normal(shift, np.sqrt(0.7))
        kept = np.flatnonzero(rng.random(n) < 1 / weights)
        rows = kept.repeat(rng.geometric(1 / self.group_size, len(kept)))
        X = rng.normal(shared[rows], np.sqrt(0.3))[:, None]
        return {"X": X, "y": y[rows], "sample_weight": weights[rows], "groups": rows}

    def truth(self):
        """Return scikit-learn's metrics of the population, as a fine weighted grid."""
        x = np.linspace(-7, 13, 40_001)
        of_negative, shifted = norm.pdf(x), norm.pdf(x - self.separation)
        of_positive = self.hidden * of_negative + (1 - self.hidden) * shifted
        w = np.r_[(1 - self.prevalence) * of_negative, self.prevalence * of_positive]
        X, y, tuner = np.r_[x, x][:, None], np.arange(2).repeat(len(x)), self.tuner()
        flagged, p = tuner.predict(X), tuner.predict_proba(X)[:, 1]
        return pd.Series(
            {
                "recall": np.average(flagged, weights=w * y),
                "precision": np.average(y, weights=w * flagged),
                "npv": np.average(1 - y, weights=w * (1 - flagged)),
                "f1": f1_score(y, flagged, sample_weight=w),
                "cost": -tuner.score(X, y, w),
                "average_precision": average_precision_score(y, X, sample_weight=w),
                "roc_auc": roc_auc_score(y, X, sample_weight=w),
                "brier": np.average((p - y) ** 2, weights=w),
                "prevalence": self.prevalence,
                "mean_probability": np.average(p, weights=w),
            }
        )


STUDIES = {
    "200 positives": Study(200),
    "30 positives": Study(30),
    "12 positives": Study(12),
    "12 positives, weak model": Study(12, separation=1),
    "25 positives, near-perfect model": Study(25, separation=5),
    "The same, but 8% are hidden": Study(25, separation=5, hidden=0.08),
    "20 positive groups of about 4": Study(20, group_size=4),
    "100 positive groups of about 4": Study(100, group_size=4),
    "Case-control, 100 cases": Study(100, 0.02, weights="case-control"),
    "Case-control, 20 cases": Study(20, 0.02, weights="case-control"),
    "Case-control, strong model": Study(100, 0.02, 3.5, weights="case-control"),
    "Skewed weights, 35 positives": Study(120, weights="skewed"),
    "Skewed weights and groups": Study(120, group_size=4, weights="skewed"),
}


def intervals(n_samples=1000):
    """How often `report`'s 95% intervals cover the truth, and how wide they are.

    In brackets is the median width, over that of the middle 95% of the estimates.
    """
    for name, study in STUDIES.items():
        rng, tuner, truth = np.random.default_rng(0), study.tuner(), study.truth()
        reports = (tuner.report(**study.draw(rng)) for _ in range(n_samples))
        found = pd.concat(report.to_frame() for report in reports)
        row = {"Study": name}
        for metric, true in truth.items():
            own = found[(found.metric == metric) & found.value.notna()]
            covers = (own.low <= true) & (true <= own.high)
            spread = np.ptp(own.value.quantile([0.025, 0.975]))
            width = (own.high - own.low).median() / spread
            row[metric] = f"{covers.mean():.3f} ({width:.1f})"
        yield row


PARTS = [
    tuners_binary,
    tuners_unseen,
    offsets,
    one_fit,
    one_fit_unseen,
    simulated_costs,
    creditcard_costs,
    coverage,
    intervals,
]

if __name__ == "__main__":
    run(__doc__, PARTS)
