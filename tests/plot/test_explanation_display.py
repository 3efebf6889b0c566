"""ExplanationDisplay, against the scores of the models that it draws."""

import warnings
from datetime import date

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logit
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PolynomialFeatures,
    StandardScaler,
)

from skimbal import FisherDiscriminant, FocalMLPClassifier, ThresholdTuner
from skimbal.plot import ExplanationDisplay

draw = ExplanationDisplay.from_estimator
SMALL = {"hidden_layer_sizes": (8,), "n_estimators": 2, "max_epochs": 3}

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(600, 4)), columns=["debt", "age", "a", "b"])
is_rare = (2 * X["debt"] - X["age"] + rng.normal(size=600) > 3).to_numpy()
y = np.where(is_rare, "fraud", "normal")
ROW = pd.DataFrame([{"debt": 3.0, "age": -1.5, "a": 0.25, "b": 0.0}])


@pytest.fixture(scope="module")
def claims():
    return X.assign(
        debt=[f"${1000 * (5 + debt):,.2f}" for debt in X["debt"]],
        a=np.where(X["a"] > 2, None, np.where(is_rare, "G_1", "G_2")),
        b=2**60 + np.arange(600) % 3,
    )


@pytest.fixture(scope="module")
def network(claims):
    return FocalMLPClassifier(random_state=0, **SMALL).fit(claims, y)


def labels(display):
    return [label.get_text() for label in display.ax_.get_yticklabels()]


def widths(display):
    return np.array([bar.get_width() for bar in display.bars_])


def total(display):
    return display.bars_[-1].get_x() + display.bars_[-1].get_width()


def explanation(values, data, names):
    base = np.zeros(np.shape(values)[0])
    return {"values": values, "base_values": base, "data": data, "feature_names": names}


@pytest.mark.parametrize("other", ["normal", "clean"])
@pytest.mark.parametrize("wrap", ["bare", "tuner", "frozen", "search"])
def test_one_row_leads_to_the_log_odds_of_the_rare_class(other, wrap):
    names = np.where(is_rare, "fraud", other)
    fisher = FisherDiscriminant().fit(X, names)
    model = {
        "bare": fisher,
        "tuner": ThresholdTuner(fisher),
        "frozen": ThresholdTuner(FrozenEstimator(fisher)),
        "search": GridSearchCV(ThresholdTuner(fisher), {"scoring": ["f1"]}, cv=2),
    }[wrap].fit(X, names)
    display = draw(model, ROW, max_columns=2)
    assert labels(display) == [
        *["base", "debt = 3", "age = -1.5", "2 other columns", "total"]
    ]
    assert (widths(display)[:2] > 0).all()
    fraud = model.predict_proba(ROW)[0, list(model.classes_).index("fraud")]
    assert_allclose(total(display), logit(fraud))
    assert (
        display.ax_.texts[-1].get_text() == f"{logit(fraud):.2f} ({100 * fraud:.3g}%)"
    )
    assert display.ax_.get_xlabel() == 'Log-odds of "fraud"'


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("flagged", ["fraud", "normal"])
def test_the_threshold_parts_the_flagged_rows_from_the_rest(method, flagged):
    tuner = ThresholdTuner(
        FisherDiscriminant(), pos_label=flagged, response_method=method
    ).fit(X, y)
    ax = plt.gca()
    for i in np.argsort(abs(tuner.decision_function(X)))[:6]:
        display = draw(tuner, X.iloc[i], ax=ax)
        is_beyond = total(display) >= ax.lines[-1].get_xdata()[0] - 1e-12
        assert is_beyond == (tuner.predict(X.iloc[[i]])[0] == flagged)


def test_a_threshold_that_is_not_in_log_odds_is_not_marked():
    def is_marked(model, rows):
        return draw(model.fit(rows, y), rows[:1]).ax_.get_legend() is not None

    tuner = ThresholdTuner(FisherDiscriminant(), cv=2)
    assert is_marked(tuner, X)
    nested = ThresholdTuner(tuner, response_method="decision_function", cv=2)
    assert not is_marked(nested, X)
    costs = [{"fp": 4, "fn": "amount"}]
    search = GridSearchCV(tuner, {"costs": costs}, cv=2)
    assert not is_marked(search, X.assign(amount=np.arange(600) % 90))


def test_pos_label_turns_a_bare_model_round():
    model = FisherDiscriminant().fit(X, y)
    normal = draw(model, ROW, pos_label="normal")
    assert_allclose(widths(normal), -widths(draw(model, ROW)))
    logged = ExplanationDisplay(model.explain(ROW), classes=model.classes_).plot()
    assert_allclose(widths(logged), widths(normal))


def test_every_form_of_one_row_gives_one_picture(network, claims):
    for model, rows in [(network, claims), (FisherDiscriminant().fit(X, y), X)]:
        (record,) = rows[:1].to_dict("records")
        expected = draw(model, rows[:1])
        shuffled = {"extra": 1} | dict(reversed(record.items()))
        for row in [[record], shuffled, rows.iloc[0], pl.DataFrame([record])]:
            display = draw(model, row)
            assert labels(display) == labels(expected)
            assert_allclose(widths(display), widths(expected))
    model = FisherDiscriminant().fit(X.to_numpy(), y)
    assert labels(draw(model, ROW.to_numpy()[0]))[1] == "x0 = 3"


def test_cells_and_names_stay_as_they_were_written():
    cells = {
        "$5 to $\\oops_": "$5 to $\\oops_",
        "two\nlines\x00": "two lines",
        "start " + "x" * 500 + " the end": "start xxxxxxxxxxxxxxx…xx the end",
        "": '""',
        None: "missing",
        np.nan: "missing",
        pd.NaT: "missing",
        2**60 + 1: "1152921504606846977",
        123456789012.0: "123456789012",
        12345.678: "12345.68",
        1e300: "1e+300",
        True: "True",
        date(2025, 3, 1): "2025-03-01",
        "2025-03-02 00:00:00": "2025-03-02",
        pd.Timestamp("2025-03-01 09:30+01:00"): "2025-03-01 09:30:00+01:00",
    }
    n, name = len(cells), "_$\\cost$"
    data = np.array([list(cells)] * 2, object)
    one = explanation(np.ones((1, n)), data[:1], [name] * n)
    display = ExplanationDisplay(one, classes=["a", "$\\b$"]).plot(max_columns=n)
    assert labels(display)[1:-1] == [f"{name} = {text}" for text in cells.values()]
    many = explanation(np.ones((2, n)), data, [name] * n)
    display = ExplanationDisplay(many, classes=["a", "$\\b$"]).plot(max_columns=n)
    assert display.ax_.texts[0].get_text().endswith("↑ $5 to $\\oops_")


def test_many_rows_rank_the_columns_and_colour_their_cells():
    model = FisherDiscriminant().fit(X, y)
    display = draw(model, X, max_columns=2, s=4)
    assert labels(display) == ["debt", "age"]
    dots = display.scatter_.get_offsets().data[:, 0].reshape(2, -1)
    expected = -(X - X.mean()) * model.coef_[0]
    assert_allclose(np.sort(dots), np.sort(expected[["debt", "age"]].T))
    assert display.ax_.texts[0].get_text() == f"{expected['debt'].abs().mean():.3f}"
    shades = display.scatter_.get_array().reshape(2, -1)
    assert_array_equal(shades[0].argsort(), dots[0].argsort())
    assert_array_equal(shades[1].argsort(), (-dots[1]).argsort())


def test_written_numbers_have_an_order_and_categories_none():
    data = np.array([["$900", 1, "a"], ["$1,200", 2, "b"], ["$80", 2, "b"]], object)
    values = np.array([[9, 1, 0], [12, 2, 0], [1, 2, 0]])
    given = explanation(values, data, ["amount", "zip", "unused"])
    display = ExplanationDisplay(given, is_categorical=[False, True, False]).plot()
    assert labels(display) == ["amount", "zip"]
    shades = display.scatter_.get_array().reshape(2, -1)
    dots = display.scatter_.get_offsets().data[:3, 0]
    assert_allclose(shades[0][dots.argsort()], [0, 0.5, 1])
    assert shades.mask[1].all()
    assert display.ax_.texts[1].get_text() == "1.667  ↑ 2"


@pytest.mark.parametrize("n_rows", [1, 3])
def test_an_explanation_of_nothing_but_zeros(n_rows):
    zeros = np.zeros((n_rows, 2))
    ExplanationDisplay(explanation(zeros, zeros, ["a", "b"])).plot()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_several_classes(form):
    rows, kind = load_wine(return_X_y=True)
    rows = form(rows)
    model = FisherDiscriminant().fit(rows, kind)
    scores = model.decision_function(rows[:1])[0]
    assert_allclose(total(draw(model, rows[:1])), scores.max())
    assert_allclose(total(draw(model, rows[:1], pos_label=1)), scores[1])
    tuner = ThresholdTuner(FisherDiscriminant()).fit(rows, kind)
    assert draw(tuner, rows).ax_.get_xlabel().endswith("class 2")  # the rarest


def test_a_wide_sparse_explanation_is_never_dense():
    n = 200_000  # 320 GB if dense
    values = sparse.diags_array(np.arange(n, dtype=float)).tocsr()
    given = explanation(values, values, [f"w{j}" for j in range(n)])
    display = ExplanationDisplay(given).plot(max_columns=2)
    assert labels(display) == ["w199999", "w199998"]
    assert len(display.scatter_.get_offsets()) == 2000


def test_a_pipeline_is_explained_in_the_columns_that_reach_its_last_step():
    steps = [StandardScaler(), "passthrough", PolynomialFeatures(include_bias=False)]
    sampler = RandomUnderSampler(sampling_strategy=0.3, random_state=0)
    model = make_sampling_pipeline(*steps, sampler, FisherDiscriminant()).fit(X, y)
    display = draw(model, ROW.iloc[0].to_dict(), max_columns=20)
    assert_allclose(total(display), -model.decision_function(ROW)[0])
    assert "debt age" in [label.split(" = ")[0] for label in labels(display)]

    nameless = make_pipeline(FunctionTransformer(np.asarray), FisherDiscriminant())
    assert labels(draw(nameless.fit(X, y), X))[0] == "x0"


def test_a_series_of_documents_is_many_rows():
    notes = pd.Series(np.where(is_rare, "car stolen", "car dent")) + np.where(
        X["a"] > 0, " night", ""
    )
    notes[::7] = "car"
    model = make_pipeline(CountVectorizer(), FisherDiscriminant(shrinkage=0.1))
    assert draw(model.fit(notes, y), notes).bars_ is None
    assert labels(draw(model, ["stolen"]))[1] == "stolen = 1"


def test_errors_name_the_cause():
    model = FisherDiscriminant().fit(X, y)
    with pytest.raises(TypeError, match="LogisticRegression has no explain"):
        draw(ThresholdTuner(LogisticRegression()).fit(X, y), X)
    for unfitted in [
        make_pipeline(StandardScaler(), FisherDiscriminant()),
        ThresholdTuner(model),
        GridSearchCV(model, {}),
    ]:
        with pytest.raises(NotFittedError):
            draw(unfitted, X)
    with pytest.raises(ValueError, match="The tuner flags 'fraud'"):
        draw(ThresholdTuner(model).fit(X, y), X, pos_label="normal")
    with pytest.raises(ValueError, match="not among the classes"):
        draw(model, X, pos_label=1)
    with pytest.raises(ValueError, match="max_columns must be"):
        draw(model, X, max_columns=0)
    with pytest.raises(ValueError, match=r"lack the keys \['age', 'a', 'b'\]"):
        draw(model, {"debt": 1})
    with pytest.raises(ValueError, match="call from_estimator"):
        ExplanationDisplay(model).plot()
    with pytest.raises(ValueError, match="is of 2 classes"):
        ExplanationDisplay(model.explain(X), classes=[0, 1, 2]).plot()
    assert not plt.get_fignums()


@pytest.mark.parametrize("table", ["raw", "numbers"])
def test_shap_draws_the_explanation(table, network, claims):
    with warnings.catch_warnings(action="ignore"):  # shap's own, about matplotlib
        import shap

    model, rows = network, claims
    if table == "numbers":
        model, rows = FisherDiscriminant().fit(X, y), X
    result = shap.Explanation(**model.explain(rows[:100]))
    for plot, part in [
        (shap.plots.bar, result),
        (shap.plots.beeswarm, result),
        (shap.plots.waterfall, result[0]),
        (shap.plots.scatter, result[:, "age"]),
    ]:
        plt.figure()
        with warnings.catch_warnings(action="ignore"):
            ax = plot(part, show=False)
        texts = [*ax.figure.axes[0].get_yticklabels(), ax.xaxis.label]
        assert any("age" in text.get_text() for text in texts)


def test_shap_draws_a_sparse_explanation_once_it_is_made_dense():
    with warnings.catch_warnings(action="ignore"):
        import shap

    rows = sparse.csr_array(X.clip(lower=0).to_numpy())
    model = FisherDiscriminant().fit(rows, y)
    result = model.explain(rows[:20])
    dense = {key: result[key].toarray() for key in ("values", "data")}
    with warnings.catch_warnings(action="ignore"):
        ax = shap.plots.bar(shap.Explanation(**result | dense), show=False)
    assert ax.get_yticklabels()[0].get_text() == "x0"
