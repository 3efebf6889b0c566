"""`drift` finds a broken column, and stays quiet on rows like those of training."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from imblearn.over_sampling import SMOTE, RandomOverSampler
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.stats import chi2_contingency

from skimbal import FocalMLPClassifier
from skimbal._mlp import buffer, reference
from skimbal._mlp.drift import _g_statistics
from skimbal.datasets import make_claims

SHARES = ["missing", "unseen", "out_of_range", "unreadable"]


def network(**options):
    small = {"hidden_layer_sizes": (16,), "n_estimators": 2, "random_state": 0}
    return FocalMLPClassifier(**small | options)


def drifted(model, X):
    return model.drift(X).to_frame().query("drifted")["column"].tolist()


def by_column(model, X):
    return model.drift(X).to_frame().set_index("column")


@pytest.fixture(scope="module")
def claims():
    """A saved and opened model, its training rows, and others of the same period."""
    X, y = make_claims(12_000)
    X = X.assign(serial=np.arange(len(X)), branch="north")
    is_training = np.random.default_rng(0).random(len(X)) < 0.3
    model = network().fit(X[is_training], y[is_training])
    return pickle.loads(pickle.dumps(model)), X[is_training], X[~is_training]


@pytest.fixture
def model(claims):
    return claims[0]


@pytest.fixture
def rows(claims):
    return claims[2].sample(600, random_state=0)


@pytest.mark.parametrize(
    ("column", "broken", "share"),
    [
        ("amount", lambda c: c * 100, "out_of_range"),
        ("amount", lambda c: -c, "out_of_range"),
        ("amount", lambda c: np.nan, "missing"),
        ("amount", lambda c: 1000.0, None),
        ("amount", lambda c: "refused", "unreadable"),
        ("years_insured", lambda c: c.fillna(-999), "out_of_range"),
        ("years_insured", lambda c: c.fillna(0), None),
        ("years_insured", lambda c: c.astype(object).fillna("NULL"), "unseen"),
        ("garage", lambda c: "new " + c, "unseen"),
        ("channel", lambda c: "web", None),
        ("note", lambda c: "", "missing"),
        ("note", lambda c: "pare-brise fissuré sur le périphérique", "unseen"),
        ("filed", lambda c: None, "missing"),
        ("filed", lambda c: "1970-01-01", "out_of_range"),
    ],
)
def test_a_broken_column_alone_has_drifted(model, rows, column, broken, share):
    batch = rows.assign(**{column: broken(rows[column])})
    assert drifted(model, batch) == [column]
    if share:
        assert by_column(model, batch).loc[column, share] > 0.03


def test_impact_is_near_the_true_change_and_sets_the_order(model, rows):
    breaks = {"amount": rows["amount"] * 100, "channel": "fax", "vehicle_age": np.nan}
    frame = by_column(model, rows.assign(**breaks))
    assert frame.index[0] == "amount"
    assert frame["impact"].is_monotonic_decreasing
    for name, cells in breaks.items():
        scores = model.decision_function(rows.assign(**{name: cells}))
        change = abs(scores - model.decision_function(rows)).mean()
        impact = by_column(model, rows.assign(**{name: cells})).loc[name, "impact"]
        assert impact == pytest.approx(change, rel=0.3, abs=0.02)


def test_the_shares_are_those_that_pandas_counts(claims):
    model, training, rows = claims
    rows = rows.assign(amount=rows["amount"] * 3, branch=None)
    frame = by_column(model, rows)
    assert list(frame) == ["drifted", "impact", *SHARES]
    assert_allclose(frame["missing"][rows.columns], rows.isna().mean())
    is_known = rows["policyholder"].isin(training["policyholder"])
    assert frame["unseen"]["policyholder"] == pytest.approx(1 - is_known.mean())
    is_within = rows["amount"].between(*training["amount"].agg(["min", "max"]))
    assert frame["out_of_range"]["amount"] == pytest.approx(1 - is_within.mean())


def test_rows_of_the_same_source_have_not_drifted(claims):
    model, _, rows = claims
    batches = [rows.sample(n, random_state=s) for n in (200, 1000) for s in range(10)]
    assert not any(drifted(model, batch) for batch in [*batches, rows])


@pytest.mark.parametrize("n_days", [1, 7, 900])
def test_time_passing_is_not_drift(model, rows, n_days):
    days = np.datetime64("2027-03-01") + np.arange(len(rows)) % n_days
    later = rows.assign(filed=days.astype(str), serial=rows["serial"] + 30_000)
    assert not drifted(model, later)
    assert not by_column(model, later)["out_of_range"][["filed", "serial"]].any()


def test_groups_and_periods_count_for_fewer_rows():
    def visits(seed, days):
        rng = np.random.default_rng(seed)
        patient = np.arange(len(days)).repeat(10)
        dates = pd.Timestamp("2024") + pd.to_timedelta(
            rng.permutation(days.repeat(10)), "D"
        )
        X = pd.DataFrame(rng.normal(size=(len(days), 3))[patient]).add_prefix("x")
        X = X.assign(
            id=[f"P{seed}-{i}" for i in patient], at=dates, day=dates.day_name()
        )
        return X, X["x0"] + rng.normal(size=len(X)) > 1.5, patient

    X, y, groups = visits(0, np.arange(100))
    model = network().fit(X, y, groups=groups)
    for seed in range(1, 11):
        assert not drifted(model, visits(seed, np.full(20, 200 + seed))[0])
    X = visits(1, np.arange(100))[0]
    assert drifted(model, X.assign(x1=X["x1"] + 2)) == ["x1"]


def test_unreadable_cells_are_counted(model, rows):
    rows = rows[:100].astype(object)
    cells = {"amount": ["n0ne", np.inf, "5%"], "filed": ["soon", 7], "garage": [[1]]}
    cells |= {"note": [{"a": 1}], "vehicle_age": [-np.inf]}
    for name, own in cells.items():
        rows[name] = [*own, *rows[name][len(own) :]]
    frame = by_column(model, rows)
    assert frame["unreadable"].to_dict() == {
        name: len(cells.get(name, ())) / 100 for name in rows
    }
    assert frame["missing"]["amount"] == 0
    assert set(drifted(model, rows)) == set(cells)
    worse = rows.assign(years_insured=-999)
    assert drifted(model, worse)[-1] == "years_insured"
    assert "predict would refuse" in str(model.drift(rows[:1]))


def test_no_rows_and_one_row(model, rows):
    for batch in rows[:0], [], pl.from_pandas(rows[:0]), rows[:1]:
        frame = model.drift(batch).to_frame()
        assert frame["column"].tolist() == list(rows)
        assert frame["drifted"].dtype == bool
        assert not frame["drifted"].any()


@pytest.mark.parametrize("n_rows", [0, 5])
def test_the_wrong_columns_raise(model, rows, n_rows):
    with pytest.raises(ValueError, match="amount"):
        model.drift(rows[:n_rows].drop(columns="amount"))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda X: X.to_dict("records")]
)
def test_every_container_gives_the_same(model, rows, convert):
    rows = rows.assign(amount=rows["amount"] * 100).reset_index(drop=True)
    assert_frame_equal(by_column(model, convert(rows)), by_column(model, rows))


def test_it_prints_in_words_and_keeps_names_as_text(model, rows):
    assert str(model.drift(rows)) == "No drift in 600 rows."
    drift = model.drift(rows.assign(amount=np.nan))
    assert "amount: 100% missing, against 0% in training" in str(drift)
    renamed = replace(drift, columns=[f"<b>{name}" for name in rows])
    assert "<td>&lt;b&gt;amount</td>" in renamed._repr_html_()


def test_it_needs_no_tensorflow(model, rows, tmp_path, run_python):
    (tmp_path / "saved").write_bytes(pickle.dumps((model, rows.assign(amount=1.0))))
    program = """
        import pickle, sys
        model, rows = pickle.load(open("saved", "rb"))
        print(model.drift(rows).drifted.sum(), "tensorflow" in sys.modules)
    """
    assert run_python(program) == "1 False\n"


@pytest.mark.parametrize("encoding", ["auto", None])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_matrices_of_several_classes_with_weights(encoding, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_300, 4)) * (rng.random((20_300, 4)) < 0.7)
    y = np.digitize(X[:300, 0], [-0.5, 1])
    model = network(encoding=encoding).fit(container(X[:300]), y, 1 + 9.5 * (y == 2))
    assert not drifted(model, container(X[300:]))
    assert not drifted(model, container(X[:0]))
    X[:, 0], X[::2, 2], X[::4, 3] = 100 * X[:, 0], np.nan, np.inf
    frame = by_column(model, container(X))
    assert frame.index[:2].tolist() == [3, 0]
    assert frame["drifted"].sort_index().tolist() == [True, False, True, True]
    assert (frame["missing"][2], frame["unreadable"][3]) == (0.5, 0.25)


@pytest.mark.parametrize("sampler", [SMOTE, RandomOverSampler])
def test_an_oversamplers_rows_are_left_out(rare, sampler):
    X, y = rare
    model = network().fit(*sampler(random_state=0).fit_resample(X[:700], y[:700]))
    assert not drifted(model, X[700:])


def test_a_wide_table_keeps_histograms_of_its_most_important_columns(rare, monkeypatch):
    monkeypatch.setattr(reference, "MAX_COLUMNS", 3)
    X, y = rare
    model = network().fit(X, y)
    assert set(drifted(model, X + 10)) == set(
        np.argsort(model.feature_importances_)[-3:]
    )


def test_a_stream_follows_its_later_chunks_and_columns(monkeypatch):
    monkeypatch.setattr(buffer, "MAX_ROWS", 300)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "late": rng.normal(size=3000)})
    X["shop"] = [f"S{i}" for i in rng.integers(1500, size=3000)]
    X.loc[:299, "late"], X.loc[:299, "x"] = np.nan, X["x"][:300] + 0.7
    model = network()
    for start in range(0, 2400, 300):
        chunk = X[start : start + 300]
        model.partial_fit(chunk, chunk["x"] > 0.1, classes=[False, True])
    rows = X[2400:]
    assert not drifted(model, rows)
    for name, cells in ("x", rows["x"] * 100), ("late", np.nan), ("shop", "other"):
        assert drifted(model, rows.assign(**{name: cells})) == [name]


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_an_older_model_must_be_refitted(version):
    saved = Path(__file__).with_name("saved") / f"format_{version}.pkl"
    model = pickle.loads(pickle.loads(saved.read_bytes())["weighted"][0])
    if version == 4:
        model.partial_fit(np.eye(3), [0, 1, 2])
    with pytest.raises(ValueError, match="must be refitted"):
        model.drift(np.eye(3))


def test_the_statistic_is_scipys():
    table = [[30, 170], [90, 910]]
    expected = chi2_contingency(table, correction=False, lambda_="log-likelihood")
    assert _g_statistics(0.15, 1 / 200, 0.09, 1 / 1000) == pytest.approx(expected[0])
