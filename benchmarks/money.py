"""The money that costs by row save, and whether their limits hold on new rows.

Run ``python -m benchmarks.money [part ...]``.
"""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks._common import DATA, folds, run_parts
from benchmarks.tables import split
from skimbal import (
    FisherDiscriminant,
    FocalMLPClassifier,
    ThresholdTuner,
    tune_threshold,
)

REVIEW = 4  # the cost of a false alarm


def scaled(model):
    return make_pipeline(StandardScaler(), model)


MODELS = {
    "Logistic": scaled(LogisticRegression()),
    "Logistic, class-weighted": scaled(LogisticRegression(class_weight="balanced")),
    "Fisher": FisherDiscriminant(),
    "Naive Bayes": GaussianNB(),
    "Perceptron": scaled(Perceptron()),
    "Perceptron, averaged": scaled(
        SGDClassifier(loss="perceptron", average=True, random_state=0)
    ),
    "Boosting, class-weighted": HistGradientBoostingClassifier(
        max_depth=3, class_weight="balanced", early_stopping=False, random_state=0
    ),
}
NETWORK = {"Network": FocalMLPClassifier(random_state=0)}


def payments(n_rows, rng):
    """Return rows, labels and the true posterior. About 3% are positive."""
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    posterior = expit(X.to_numpy() @ [1.8, -1.0, 0.6, 0.3] - 5.3)
    X["amount"] = rng.lognormal(4, 1.3, n_rows)
    return X, rng.random(n_rows) < posterior, posterior


def gains(p, amounts):
    """Return what flagging each row saves, given its label or its posterior."""
    return p * np.asarray(amounts) - (1 - p) * REVIEW


def best_single_threshold(scores, gain):
    """Return the most that any threshold saves, with hindsight."""
    by_score = pd.Series(gain).groupby(scores).sum()
    return max(by_score[::-1].cumsum().max(), 0)


def scores_of(tuner, X):
    scores = getattr(tuner.estimator_, tuner.response_method_)(X)
    if tuner.response_method_ == "predict_log_proba":
        return scores[:, 1] - scores[:, 0]
    return scores if scores.ndim == 1 else scores[:, 1]


def known(models=None):
    """The share of the ideal rule's expected saving, over five seeds."""
    forest = RandomForestClassifier(30, min_samples_leaf=5, random_state=0)
    for name, model in (models or MODELS | {"Forest": forest}).items():
        for n_rows in 2_000, 20_000:
            shares = []
            for seed in range(100, 105):
                rng = np.random.default_rng(seed)
                X, y, _ = payments(n_rows, rng)
                X_new, _, p = payments(50_000, rng)
                tuner = ThresholdTuner(model, costs={"fp": REVIEW, "fn": "amount"})
                gain = gains(p, X_new["amount"])
                scores = scores_of(tuner.fit(X, y), X_new)
                ranks = pd.Series(scores).rank()
                oracle = IsotonicRegression().fit_transform(ranks, p)
                saved = {
                    "By row": gain[tuner.predict(X_new)].sum(),
                    "Calibrated on the truth": gain[
                        gains(oracle, X_new["amount"]) > 0
                    ].sum(),
                    "Best single threshold": best_single_threshold(scores, gain),
                }
                shares.append(pd.Series(saved) / gain[gain > 0].sum())
            yield {"Model": name, "Rows": n_rows, **pd.DataFrame(shares).mean()}


def money_saved(y_true, y_pred, amounts):
    return gains(y_true, amounts)[y_pred == 1].sum()


@config_context(enable_metadata_routing=True)
def scikit_learn(model, X, y):
    """Tune one threshold for the money saved, as scikit-learn's guide does."""
    scorer = make_scorer(money_saved).set_score_request(amounts=True)
    tuner = TunedThresholdClassifierCV(model, scoring=scorer)
    return tuner.fit(X, y, amounts=X["Amount"].to_numpy())


def saved_on(model, X, y, X_new, y_new):
    """Return the money that each way of deciding saves on the new rows."""
    X, X_new = X.drop(columns="Time"), X_new.drop(columns="Time")
    gain = gains(y_new, X_new["Amount"])
    tuner = ThresholdTuner(model, costs={"fp": REVIEW, "fn": "Amount"}).fit(X, y)
    flat = tuner.retune(costs={"fp": REVIEW, "fn": X["Amount"][y == 1].mean()})
    saved = {
        "By row": gain[tuner.predict(X_new) == 1].sum(),
        "Mean amount as the cost": gain[flat.predict(X_new) == 1].sum(),
        "scikit-learn": gain[scikit_learn(model, X, y).predict(X_new) == 1].sum(),
        "Best single threshold, in hindsight": best_single_threshold(
            scores_of(tuner, X_new), gain
        ),
        "All fraud": gain[y_new == 1].sum(),
    }
    return pd.Series(saved)


def creditcard(models=MODELS | NETWORK):
    """Money saved on the last 30% of the full credit card set, by time."""
    rows = split("creditcard_full")
    for name, model in models.items():
        yield {"Model": name, **saved_on(model, *rows).map("{:,.0f}".format)}


def creditcard_folds(models=MODELS | NETWORK):
    """The same over three shuffled folds, in which every fraud is tested once."""
    X = pd.read_parquet(DATA / "tables/creditcard_full.parquet")
    y = X.pop("target").to_numpy()
    for name, model in models.items():
        saved = sum(
            saved_on(model, X.iloc[train], y[train], X.iloc[test], y[test])
            for train, test in folds(X, y)
        )
        yield {"Model": name, **saved.map("{:,.0f}".format)}


def guarantees():
    """How often a limit fails on new rows, at confidence=0.9, in 400 tunings."""
    rng = np.random.default_rng(0)
    X_new, _, p = payments(200_000, rng)
    limits = {
        "min_recall": (0.8, lambda flagged: p[flagged].sum() / p.sum()),
        "min_precision": (0.22, lambda flagged: p[flagged].mean()),
        "max_fpr": (0.02, lambda flagged: np.average(flagged, weights=1 - p)),
        "max_alert_rate": (0.03, np.mean),
    }
    for name, (limit, rate_of) in limits.items():
        rates = []
        for _ in range(400):
            X, y, scores = payments(6_000, rng)
            costs = {"fp": REVIEW, "fn": X["amount"]}
            try:
                rule = tune_threshold(
                    y, scores, costs=costs, confidence=0.9, **{name: limit}
                )
            except ValueError:  # no threshold could be certified
                continue
            rates.append(rate_of(rule.predict(p, fn=X_new["amount"])))
        excess = (np.array(rates) - limit) * (-1 if name.startswith("min") else 1)
        yield {
            "Limit": f"{name}={limit}",
            "Refused": 1 - len(rates) / 400,
            "Failed": np.sum(excess > 0) / 400,
            "Mean rate": np.mean(rates),
        }


def drift():
    """Alert rates under a budget of 2%, as one column drifts."""
    rng = np.random.default_rng(0)
    tuner = ThresholdTuner(MODELS["Logistic"], max_alert_rate=0.02)
    tuner.fit(*payments(20_000, rng)[:2])
    for shift in -0.5, 0.0, 0.5, 1.0:
        today, tomorrow = (payments(20_000, rng)[0] for _ in range(2))
        today["a"] += shift
        tomorrow["a"] += shift
        reset = tuner.retune(today)
        yield {
            "Shift": shift,
            "As fitted": tuner.predict(today).mean(),
            "After retune(X)": reset.predict(today).mean(),
            "On the next rows": reset.predict(tomorrow).mean(),
        }


if __name__ == "__main__":
    run_parts(__doc__, known, creditcard, creditcard_folds, guarantees, drift)
