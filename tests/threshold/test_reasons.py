"""A tuner's explanations and reasons point to the class that it flags."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from skimbal import FisherDiscriminant, FocalMLPClassifier, TableEncoder, ThresholdTuner
from skimbal.datasets import make_claims
from skimbal.plot import ExplanationDisplay


def tuned_network(X, y):
    return ThresholdTuner(FocalMLPClassifier(random_state=0)).fit(X, y)


def as_tuples(reasons):
    return [
        [(r.column, r.value, round(r.contribution, 4)) for r in own] for own in reasons
    ]


@pytest.fixture(scope="module")
def claims():
    """A tuner for "fraud", which sorts first, and its alerts among later claims."""
    X, y = make_claims()
    tuner = tuned_network(X[:4500], y[:4500])
    return tuner, X[4500:][tuner.predict(X[4500:]) == "fraud"]


def test_contributions_sum_to_the_log_odds_of_the_flagged_class(claims):
    tuner, alerts = claims
    explanation = tuner.explain(alerts)
    total = explanation["base_values"] + explanation["values"].sum(axis=1)
    assert_allclose(total, logit(tuner.predict_proba(alerts)[:, 0]), atol=1e-6)
    assert explanation.keys() == tuner.estimator_.explain(alerts).keys()
    assert_array_equal(
        tuner.feature_importances_, tuner.estimator_.feature_importances_
    )


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ({}, 1),
        ({"classes": ["fraud", "normal"]}, 1),
        ({"classes": ["fraud", "normal"], "pos_label": "fraud"}, 1),
        ({"pos_label": "normal"}, -1),
    ],
)
def test_the_display_does_not_turn_the_sign_again(claims, options, sign):
    tuner, alerts = claims
    plt.switch_backend("agg")
    explanation = pickle.loads(pickle.dumps(tuner.explain(alerts[:1])))
    display = ExplanationDisplay(explanation, **options).plot()
    drawn = ExplanationDisplay.from_estimator(tuner, alerts[:1])
    widths = [[bar.get_width() for bar in d.bars_] for d in (display, drawn)]
    assert widths[1][0] == pytest.approx(explanation["values"].max())
    assert_allclose(widths[0], sign * np.array(widths[1]))
    assert ("fraud" in display.ax_.get_xlabel()) == (sign == 1)
    plt.close("all")


@pytest.mark.parametrize("k", [1, 3, 50])
def test_reasons_are_the_largest_positive_contributions(claims, k):
    tuner, alerts = claims
    values = tuner.explain(alerts)["values"]
    rows = zip(tuner.reasons(alerts, k), values, alerts.to_dict("records"), strict=True)
    for reasons, own, record in rows:
        expected = [j for j in np.argsort(-own)[:k] if own[j] > 0]
        assert [r.column for r in reasons] == alerts.columns[expected].tolist()
        assert_allclose([r.contribution for r in reasons], own[expected], rtol=1e-6)
        for r in reasons:
            assert r.column == "note" or pd.Series([r.value]).equals(
                pd.Series([record[r.column]])
            )


def test_reasons_do_not_depend_on_the_batch_or_its_container(claims):
    tuner, alerts = claims
    alerts = alerts.dropna()[:5]
    expected = as_tuples(tuner.reasons(alerts))
    assert as_tuples(tuner.reasons(pl.from_pandas(alerts))) == expected
    alone = [as_tuples(tuner.reasons([r]))[0] for r in alerts.to_dict("records")]
    assert alone == expected


def test_a_text_gives_the_words_that_weighed_most(claims):
    tuner, alerts = claims
    reasons = tuner.reasons(alerts[alerts["note"].str.contains("no witness")], k=8)
    words = [r.value for own in reasons for r in own if r.column == "note"]
    assert len(words) == len(reasons) > 10
    assert set(words) == {"no witness"}


def test_each_class_gets_its_own_words_in_any_script():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 1500, p=[0.1, 0.7, 0.2])
    telling = np.array(["धोखाधड़ी", "routine", "überfällig"])
    filler = rng.choice([f"w{c}{d}x" for c in "ghijk" for d in "lmnop"], (1500, 6))
    texts = [
        " ".join([*f[:3], t, *f[3:]]) for f, t in zip(filler, telling[y], strict=True)
    ]
    X = pd.DataFrame({"note": texts})
    reasons = tuned_network(X, y).reasons(X[y != 1][:40])
    assert [own[0].value for own in reasons] == telling[y[y != 1][:40]].tolist()


def test_being_later_is_no_reason_but_a_weekday_or_a_date_of_birth_is():
    rng, n = np.random.default_rng(0), 6000
    day, age = np.sort(rng.integers(700, size=n)), rng.uniform(18, 80, n)
    start = pd.Timestamp("2024-01-01")  # a Monday
    X = pd.DataFrame(
        {
            "sold": start + pd.to_timedelta(day, "D"),
            "born": start - pd.to_timedelta((365 * age).round(), "D"),
            "price": rng.normal(size=n),
        }
    )
    X.loc[[7, 900], "sold"] = pd.Timestamp("2042-01-01")  # mistyped
    is_sunday, is_young = day % 7 == 6, (age > 20) & (age < 28)
    log_odds = -7 + day / 100 + 3 * is_sunday + 3 * (age < 30) + X["price"]
    tuner = tuned_network(X[:4500], (rng.random(n) < expit(log_odds))[:4500])

    def share_led_by(column, rows):
        reasons = tuner.reasons(X[rows & (day > day[4500])])
        return np.mean([bool(own) and own[0].column == column for own in reasons])

    is_dear = X["price"].to_numpy() > 1
    later = tuner.explain(X[4500:][is_dear[4500:] & ~is_sunday[4500:]])
    assert np.mean(later["values"].argmax(axis=1) == 0) > 0.4
    assert share_led_by("sold", is_dear & ~is_sunday) < 0.02
    assert share_led_by("sold", is_sunday & ~is_dear & (age > 40)) > 0.9
    assert share_led_by("born", is_young & ~is_sunday & ~is_dear) > 0.9


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_reasons_of_several_classes_are_for_the_predicted_one(three_classes, container):
    X, y = three_classes
    tuner = ThresholdTuner(FisherDiscriminant()).fit(X, y)
    rows, fisher = X[:50], tuner.estimator_
    distances = rows - fisher.xbar_ if container is np.array else rows
    terms = distances * fisher.coef_[tuner.predict(rows)]
    firsts = [own[0] for own in tuner.reasons(container(rows))]
    assert [r.column for r in firsts] == [f"x{j}" for j in terms.argmax(axis=1)]
    assert_allclose([r.contribution for r in firsts], terms.max(axis=1))
    assert_allclose([r.value for r in firsts], rows[range(50), terms.argmax(axis=1)])


@pytest.mark.parametrize("wrap", ["pipeline", "frozen", "search"])
def test_a_pipelines_reasons_have_the_users_names_and_cells(data, wrap):
    X, y = pd.DataFrame(100 * data[0], columns=["a", "b", "c"]), 1 - data[1]
    sampler = RandomUnderSampler(random_state=0)
    model = make_pipeline(StandardScaler(), sampler, FisherDiscriminant())
    if wrap == "frozen":
        model = FrozenEstimator(model.fit(X, y))
    elif wrap == "search":
        model = GridSearchCV(model, {"fisherdiscriminant__shrinkage": [0, 0.1]})
    tuner = ThresholdTuner(model).fit(X, y)
    row = X.nlargest(1, "a")
    (reason,) = tuner.reasons(row, k=1)[0]
    assert (reason.column, reason.value) == ("a", row["a"].item())
    assert reason.contribution == pytest.approx(tuner.explain(row)["values"][0, 0])
    assert tuner.feature_importances_.argmax() == 0
    assert tuner.explain(X[:0])["feature_names"] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "between", ["passthrough", StandardScaler()], ids=["bare", "scaled"]
)
def test_a_columns_features_count_together_behind_a_table_encoder(between):
    X, y = make_claims()
    y = y.where((X.index > 3000) | (X.index % 4 == 0), "normal")  # fraud is rising
    model = make_pipeline(TableEncoder(), between, FisherDiscriminant(shrinkage="auto"))
    tuner = ThresholdTuner(model, threshold=0.3).fit(X[:5000], y[:5000])
    rows = X[5100:5200].dropna()
    explanation = tuner.explain(rows)
    features = pd.DataFrame(explanation["values"], columns=explanation["feature_names"])
    assert features.filter(regex="^filed(_bin|$)").sum(axis=1).min() > 0.1
    frame = tuner.reasons(rows, k=8).to_frame()
    assert set(frame["column"]) <= set(X)
    assert frame.query("column == 'filed'")["contribution"].lt(0.1).all()
    amounts = frame.query("column == 'amount'")
    totals = features.filter(regex="^amount").sum(axis=1)
    assert_allclose(amounts["contribution"], totals[totals > 0])
    assert_allclose(
        amounts["value"].astype(float), rows["amount"].iloc[amounts["row"]], 1e-3
    )


@pytest.mark.parametrize("step", ["scaler", "columns"])
def test_an_arrays_own_cells_are_shown_behind_a_scaler(data, step):
    X, y = 100 * data[0], data[1]
    scaler = StandardScaler()
    if step == "columns":
        scaler = make_column_transformer((scaler, [1, 0]))
    tuner = ThresholdTuner(make_pipeline(scaler, FisherDiscriminant())).fit(X, y)
    assert tuner.reasons([[784.0, 0, 0]])[0][0].value == 784


def test_the_tuner_has_only_what_its_estimator_can_serve(data):
    names = "explain", "reasons", "recalibrate", "drift", "feature_importances_"

    def has(estimator):
        tuner = ThresholdTuner(estimator).fit(*data)
        return [hasattr(tuner, name) for name in names]

    assert has(LogisticRegression()) == [False] * 5
    assert has(RandomForestClassifier(5)) == [False] * 4 + [True]
    assert has(FisherDiscriminant()) == [True, True, False, False, True]


def test_an_empty_batch_has_no_reasons(claims):
    tuner, alerts = claims
    for empty in alerts[:0], [], pl.from_pandas(alerts[:0]):
        assert tuner.reasons(empty) == []
        assert tuner.reasons(empty).to_frame().shape == (0, 5)
        assert tuner.explain(empty)["values"].shape == (0, 8)


def test_reasons_print_as_text_and_become_a_frame(data):
    X = pd.DataFrame(data[0], columns=["<b>a</b>", "b", "c"])
    row = pd.DataFrame([[1234.5, -9.0, 0.0]], columns=X.columns)
    reasons = ThresholdTuner(FisherDiscriminant()).fit(X, data[1]).reasons(row, k=1)
    size = reasons[0][0].contribution
    assert str(reasons[0]) == f"[<b>a</b> = 1234.50 (+{size:.2f})]"
    assert str(reasons[0][0]) in str(reasons)
    assert "<b>" not in reasons._repr_html_()
    for backend in "pandas", "polars", "pyarrow":
        frame = pl.DataFrame(reasons.to_frame(backend))
        assert frame.rows() == [(0, 1, "<b>a</b>", "1234.50", size)]
    assert pickle.loads(pickle.dumps(reasons)) == reasons


@pytest.mark.parametrize("k", [0, 1.5, None])
def test_k_is_a_positive_integer(claims, k):
    with pytest.raises(ValueError, match="k must be an integer"):
        claims[0].reasons(claims[1], k=k)


def test_drift_reaches_the_network_in_a_pipeline(data):
    X, y = pd.DataFrame(data[0], columns=["a", "b", "c"]), data[1]
    model = make_pipeline(StandardScaler(), FocalMLPClassifier(random_state=0))
    tuner = ThresholdTuner(model, threshold=0.3).fit(X[:700], y[:700])
    for rows in X[700:], X[:0]:
        assert not tuner.drift(rows).drifted.any()
    frame = tuner.drift(X[700:].assign(b=100 * X["b"])).to_frame()
    assert frame.query("drifted")["column"].tolist() == ["b"]
