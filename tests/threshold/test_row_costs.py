"""Costs that differ by row, against the ideal rule and against brute force."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skimbal import FisherDiscriminant, ThresholdTuner, tune_threshold

COSTS = {"fp": 4, "fn": "amount"}


def payments(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows)})
    X["amount"] = rng.lognormal(4, 1.3, n_rows).round(2)
    posterior = expit(2 * X["x"].to_numpy() - 4.5)
    return X, (rng.random(n_rows) < posterior).astype(int), posterior


X, y, p = payments(4000, 0)
X_new, y_new, p_new = payments(10_000, 1)
GAINS = p_new * X_new["amount"].to_numpy() - (1 - p_new) * 4


class ByX(ClassifierMixin, BaseEstimator):
    """Scores a row by its column x, whatever the others hold."""

    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return np.array([row["x"] for row in X] if isinstance(X, list) else X["x"])


class Untrainable(ByX):
    def fit(self, X, y):
        raise AssertionError("trained")


def tuned(X=X, y=y, **options):
    return ThresholdTuner(ByX(), **{"costs": COSTS} | options).fit(X, y)


def share_of_ideal(flagged):
    return GAINS[flagged == 1].sum() / GAINS[GAINS > 0].sum()


def mean_cost(y, flagged, fp, fn, weights=None):
    return np.average(np.where(y == 1, fn * ~flagged, fp * flagged), weights=weights)


@pytest.mark.parametrize(
    ("model", "n_copies"),
    [
        (LogisticRegression(class_weight="balanced"), 1),
        (RidgeClassifier(), 1),
        (GaussianNB(), 300),  # its probabilities round to 0 and 1
    ],
)
def test_any_model_saves_nearly_what_the_ideal_rule_does(model, n_copies):
    columns = FunctionTransformer(lambda X: np.tile(X[["x"]], n_copies))
    tuner = ThresholdTuner(make_pipeline(columns, model), costs=COSTS, cv=2).fit(X, y)
    assert tuner.threshold_ == 0
    assert share_of_ideal(tuner.predict(X_new)) > 0.98
    assert (tuner.response_method_ == "predict_log_proba") == (n_copies > 1)
    # The calibration's units hold for unlabelled rows, saturated or not.
    mild = X_new[X_new["x"].between(0.6, 1.0)]
    reset = tuner.retune(mild, max_alert_rate=1.0)
    assert_array_equal(reset.decision_function(mild), tuner.decision_function(mild))


@pytest.mark.parametrize(
    "distort",
    [lambda p: p**60, lambda p: -1 / p, lambda p: p.round(2), np.float32],
)
def test_the_units_of_logged_scores_do_not_matter(distort):
    result = tune_threshold(y, distort(p), costs={"fp": 4, "fn": X["amount"]})
    result = pickle.loads(pickle.dumps(result))
    assert share_of_ideal(result.predict(distort(p_new), fn=X_new["amount"])) > 0.98


@pytest.mark.parametrize(
    "scores",
    [np.zeros(4000), y, p > 0.1, p * 1e-320, p * 1e300],
    ids=["constant", "perfect", "two values", "subnormal", "huge"],
)
@pytest.mark.parametrize("weight", [1, 1e-9, 1e9])
def test_the_calibration_is_monotone_and_right_on_average(scores, weight):
    costs = {"fp": 0, "fn": np.ones(4000)}  # so the saving is the probability
    result = tune_threshold(
        y, scores, costs=costs, max_fpr=1.0, sample_weight=np.full(4000, weight)
    )
    found = result.decision_function(np.sort(scores), fn=costs["fn"])
    assert np.diff(found).min() >= 0
    assert found.min() > 0
    assert found.mean() == pytest.approx(y.mean(), rel=0.03)


def test_the_curve_and_scores_are_mean_costs():
    rows = X[:300].assign(fee=np.arange(300) % 7)
    weights = np.arange(300) % 3 / 2
    frozen = FrozenEstimator(ByX().fit(X, y))
    tuner = ThresholdTuner(frozen, costs={"fp": "fee", "fn": "amount"})
    tuner.fit(rows, y[:300], weights)
    savings = tuner.decision_function(rows)
    costs = [
        mean_cost(y[:300], savings >= cut, rows["fee"], rows["amount"], weights)
        for cut in (*tuner.curve_["threshold"], 0)
    ]
    assert_allclose(-tuner.curve_["score"], costs[:-1])
    assert -tuner.best_score_ == pytest.approx(costs[-1])
    assert -tuner.score(rows, y[:300], weights) == pytest.approx(costs[-1])


def test_whole_weights_act_as_repeated_rows():
    counts, amounts = np.arange(4000) % 3, X["amount"].to_numpy()
    options = {"sample_weight": counts, "costs": {"fp": 4, "fn": amounts}}
    weighted = tune_threshold(y, p, **options)
    costs = {"fp": 4, "fn": amounts.repeat(counts)}
    repeated = tune_threshold(y.repeat(counts), p.repeat(counts), costs=costs)
    assert_allclose(*(r.decision_function(p, fn=amounts) for r in (weighted, repeated)))


def test_a_budget_goes_to_the_largest_savings_and_never_to_a_loss():
    free = tuned()
    savings, tight = free.decision_function(X), free.retune(max_alert_rate=0.02)
    assert_array_equal(tight.predict(X), savings >= np.sort(savings)[-80])
    assert_array_equal(free.retune(max_alert_rate=0.9).predict(X), savings > 0)
    worthless = tuned(X.assign(amount=0), max_alert_rate=0.5)
    assert (worthless.threshold_, worthless.predict(X.assign(amount=0)).sum()) == (0, 0)
    both = tuned(costs={"fp": "amount", "fn": "amount"})
    assert not both.predict(X.assign(amount=0)).any()


@pytest.mark.parametrize(
    ("limit", "value"),
    [("min_recall", 0.97), ("min_precision", 0.4), ("max_fpr", 0.01)],
)
def test_a_limit_moves_the_threshold_no_further_than_it_must(limit, value):
    tuner = tuned(**{limit: value})
    rates = tuner.curve_[limit[4:]]
    met = rates <= value if limit == "max_fpr" else rates >= value
    distance = np.abs(tuner.curve_["threshold"])
    point = tuner.predict(X).sum()
    assert distance[point] == distance[met].min()
    assert (tuner.threshold_ < 0) == (limit == "min_recall")


def test_a_guarantee_rests_on_rows_that_did_not_calibrate():
    tuner = tuned(min_recall=0.8, confidence=0.9, cv=0.75)
    tuning = tuner._fitted.tuning
    assert tuner.curve_["tp"][-1] + tuner.curve_["fp"][-1] == pytest.approx(2000, abs=2)
    others = X.copy()
    others.loc[tuning.evaluated.rows, "x"] += 0.3
    moved = tuned(others, min_recall=0.8, confidence=0.9, cv=0.75)._fitted.tuning
    assert_array_equal(moved.calibrator.log_odds, tuning.calibrator.log_odds)
    with pytest.raises(ValueError, match="beside the third that calibrates"):
        tuned(min_recall=0.99, confidence=0.9)


def test_retune_goes_to_and_from_costs_by_row():
    dearer = {"fp": 9, "fn": "amount"}
    plain = pickle.loads(pickle.dumps(tuned().retune(costs=None)))
    assert plain.threshold_ == tuned(costs=None).threshold_
    plain.predict(X[["x"]])
    assert_allclose(
        plain.retune(costs=dearer).decision_function(X_new),
        tuned(costs=dearer).decision_function(X_new),
    )
    for unkept in tuned(costs=None), plain.retune(X_new, y_new):
        with pytest.raises(ValueError, match="'amount', which was not kept"):
            unkept.retune(costs=COSTS)
        retuned = unkept.retune(*payments(4000, 2)[:2], costs=COSTS)
        assert share_of_ideal(retuned.predict(X_new)) > 0.98


def test_the_positive_class_may_sort_first():
    names = np.array(["ok", "fraud"])
    model = LogisticRegression()
    first = ThresholdTuner(model, costs=COSTS).fit(X, names[y])
    assert share_of_ideal(first.predict(X_new) == "fraud") > 0.98
    flagged = first.predict(X) == "fraud"
    assert_array_equal(first.decision_function(X) <= 0, flagged)
    cost = mean_cost(y, flagged, 4, X["amount"])
    assert first.score(X, names[y]) == pytest.approx(-cost)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: pl.DataFrame(X.to_dict("list")),
        lambda X: X.to_dict("records"),
        lambda X: X.assign(amount=[f"${a:,.2f}" for a in X["amount"]]),
        lambda X: X.set_axis(X.index[::-1]),
    ],
)
def test_every_form_of_table_decides_alike(form):
    found = tuned(form(X)).decision_function(form(X_new[:50]))
    assert_allclose(found, tuned().decision_function(X_new[:50]))


def test_amounts_are_read_by_the_convention_of_the_fit():
    tuner = tuned(X.assign(amount=[f"{a:.2f}".replace(".", ",") for a in X["amount"]]))
    rows = [{"x": 0.0, "amount": amount} for amount in ("1.234", 1234)]
    assert np.ptp([tuner.decision_function([row]) for row in rows]) == 0


def test_the_costs_follow_their_rows_through_groups_and_tables_of_counts():
    tuner = ThresholdTuner(ByX(), costs=COSTS).fit(X, y, groups=np.arange(4000) % 50)
    assert tuner.best_score_ == pytest.approx(tuner.score(X, y))
    table = pd.DataFrame({"x": [0.0, 0, 1, 1, 1, 1], "amount": [9, 9, 1, 1, 50, 50]})
    labels, counts = [0, 1] * 3, [900, 10, 80, 20, 80, 20]
    tuner.fit(table, labels, counts)
    assert tuner.predict(table).tolist() == [0, 0, 0, 0, 1, 1]
    assert tuner.best_score_ == pytest.approx(tuner.score(table, labels, counts))


def test_searches_and_memory(tmp_path):
    model = make_pipeline(DictVectorizer(sparse=False), FisherDiscriminant())
    tuner, records = ThresholdTuner(model, costs=COSTS, cv=2), X.to_dict("records")
    flagged = cross_val_predict(tuner, records, y, cv=2) == 1
    assert mean_cost(y, flagged, 4, X["amount"]) < (y * X["amount"]).mean() / 2
    tuner.set_params(memory=tmp_path)
    search = GridSearchCV(tuner, {"max_alert_rate": [0.01, None]}, cv=2).fit(records, y)
    assert search.best_params_ == {"max_alert_rate": None}
    assert -search.best_score_ == pytest.approx(mean_cost(y, flagged, 4, X["amount"]))


@pytest.mark.parametrize(
    ("cell", "fault"),
    [(None, "missing"), ("soon", "missing"), (-1, "negative"), (np.inf, "infinite")],
)
def test_a_bad_cost_is_an_error_that_names_its_column(cell, fault):
    amounts = [*X["amount"][:7], cell, *X["amount"][8:]]
    message = f"Column 'amount' of X holds costs, but is {fault}.* such as row 7"
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(Untrainable(), costs=COSTS).fit(X.assign(amount=amounts), y)
    with pytest.raises(ValueError, match=message):
        tuned().predict(X.assign(amount=amounts))
    with pytest.raises(ValueError, match=f"array for 'fn' .*{fault}"):
        tune_threshold(y, p, costs={"fp": 4, "fn": amounts})


@pytest.mark.parametrize(
    ("options", "rows", "labels", "message"),
    [
        ({"threshold": 0.5}, X, y, "own expected saving"),
        ({"scoring": "f1"}, X, y, "takes the place of scoring"),
        ({}, X, np.arange(4000) % 3, "need two classes"),
        ({}, X.to_numpy(), y, "no column names"),
        ({}, X[["x"]], y, "'amount', but X has none"),
        ({}, X.assign(amount=pd.Timestamp("2024")), y, "'amount' of X holds costs"),
        ({"costs": {"fp": -1, "fn": "amount"}}, X, y, r"costs\['fp'\]"),
        ({"costs": {"fp": 0, "fn": "amount"}}, X, y, "Flagging every row"),
        ({"costs": {"fn": "amount"}}, X, y, "dict of 'fp' and 'fn'"),
        ({"costs": {"fp": 4, "fn": X["amount"]}}, X, y, "Only tune_threshold"),
    ],
)
def test_what_cannot_work_is_refused_before_training(options, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(Untrainable(), **{"costs": COSTS} | options).fit(rows, labels)


def test_logged_costs_must_be_arrays_that_match():
    with pytest.raises(ValueError, match="has no X"):
        tune_threshold(y, p, costs=COSTS)
    with pytest.raises(ValueError, match=r"one cost a row, \(4000,\)"):
        tune_threshold(y, p, costs={"fp": 4, "fn": [1, 2]})
    with pytest.raises(ValueError, match=r"\['fn'\], by name"):
        tune_threshold(y, p, costs={"fp": 4, "fn": X["amount"]}).predict(p)
    plain = tune_threshold(y, p)
    assert_array_equal(plain.predict(p_new), p_new >= plain.threshold)
