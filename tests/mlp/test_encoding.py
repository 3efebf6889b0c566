"""Ids, dates and text: what is learned from them, and that no label leaks."""

import pickle
from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from skimbal import FocalMLPClassifier, TableEncoder, ThresholdTuner, compare
from skimbal._columns.schema import Table
from skimbal._encoding.base import ColumnSummary
from skimbal._encoding.datetime import calendar_part
from skimbal._encoding.fit import fit_encoder
from skimbal._encoding.one_hot import OneHot
from skimbal._encoding.selection import select_target_encodings
from skimbal._encoding.target import TargetEncoder, TargetStatistics, earlier_sums
from skimbal._encoding.text import TextEncoder
from skimbal._encoding.training_data import TrainingData
from skimbal._utils.labels import Labels
from skimbal._utils.namespace import NUMPY


def fit(X, y, sample_weight=None, **options):
    return FocalMLPClassifier(random_state=0, **options).fit(X, y, sample_weight)


def training_data(X, y):
    return TrainingData(Table.from_training_data(X), Labels.read(y))


def payments(n, seed=0):
    """A raw frame, its labels, and the four separate causes of those."""
    rng = np.random.default_rng(seed)
    merchant, word = rng.integers(300, size=n), rng.integers(200, size=(n, 5))
    paid = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(10**7, size=n), "s")
    age = rng.integers(1, 400, n)
    frame = pd.DataFrame(
        {
            "id": [f"{seed}-{i}" for i in range(n)],
            "merchant": 1000 + merchant * 7919 % 10007,
            "paid": paid.strftime("%Y-%m-%d %H:%M"),
            "opened": (paid - pd.to_timedelta(age, "D")).strftime("%d %b %Y"),
            "note": [" ".join(f"w{w}" for w in row) for row in word],
        }
    )
    causes = [merchant % 30 == 0, paid.hour == 3, age < 15, (word == 0).any(axis=1)]
    chance = np.where(np.any(causes, axis=0), 0.7, 0.01)
    return frame, rng.random(n) < chance, causes


@pytest.fixture(scope="module")
def model():
    return fit(*payments(6000)[:2])


def assert_finds_every_cause(chances, causes):
    assert chances[~np.any(causes, axis=0)].mean() < 0.04
    for cause in causes:
        assert chances[cause].mean() > 0.4


def test_ids_hours_gaps_and_words_are_learned_from(model):
    X, _, causes = payments(3000, seed=1)
    assert_finds_every_cause(model.predict_proba(X)[:, 1], causes)
    kinds = ["unused", "number", "date", "date", "text"]
    assert model.column_kinds_ == dict(zip(X, kinds, strict=True))


def test_a_record_a_saved_model_and_a_large_batch_agree(model):
    X = payments(50, seed=1)[0].assign(merchant=np.arange(1000, 1050))
    X.loc[3, ["note", "paid"]] = None
    scores = model.decision_function(X)
    records = X.to_dict("records")
    assert_array_equal([model.decision_function([r])[0] for r in records], scores)
    saved = pickle.dumps(model)
    assert b"skimbal._" not in saved
    assert_array_equal(pickle.loads(saved).decision_function(X), scores)
    large = model.decision_function(pd.concat([X, X]))
    assert_allclose(large[:50], scores, atol=1e-4)


def test_a_stream_learns_levels_that_its_first_chunk_lacked():
    rng = np.random.default_rng(0)
    model, level = FocalMLPClassifier(random_state=0), None
    for start in range(0, 1000, 100):
        level = rng.integers(start, start + 100, 2000)
        X = pd.DataFrame({"merchant": [f"M{m}" for m in level], "x": rng.random(2000)})
        y = rng.random(2000) < np.where(level % 10 == 0, 0.6, 0.02)
        model.partial_fit(X, y, classes=[False, True])
    assert roc_auc_score(level % 10 == 0, model.decision_function(X)) > 0.99


def test_several_classes_and_weights():
    X, y, causes = payments(6000)
    classes = np.where(causes[0], 2, 1) * y
    # Rows of no weight with misleading labels change nothing that matters.
    weights = np.repeat([3, 0], 6000)
    model = fit(pd.concat([X, X]), np.r_[classes, 2 - classes], weights)
    X, _, causes = payments(3000, seed=1)
    chances = model.predict_proba(X)
    assert_finds_every_cause(1 - chances[:, 0], causes)
    assert chances[causes[0], 2].mean() > 0.4 > 0.05 > chances[~causes[0], 2].mean()


def test_the_other_strategies_of_compare_get_the_same_columns():
    X, y, _ = payments(3000)
    scores = compare(X, y, tune=False, cv=2).scores
    assert scores["Balanced forest"]["roc_auc"].min() > 0.8
    assert scores["Fisher"]["roc_auc"].min() > 0.8


def test_a_pair_of_ids_is_learned_where_neither_says_much():
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(30_000, 2))
    is_risky = (rng.random((40, 40)) < 0.08)[*X.T]
    y = rng.random(30_000) < np.where(is_risky, 0.6, 0.01)
    frame = pd.DataFrame(X).astype(str).radd("c")
    scores = fit(frame[:20_000], y[:20_000]).decision_function(frame[20_000:])
    assert roc_auc_score(is_risky[20_000:], scores) > 0.97


@pytest.mark.parametrize("order", ["time", "shuffled", "label"])
def test_later_rows_of_an_id_are_not_read_where_they_give_the_label_away(order):
    rng, n = np.random.default_rng(0), 8000
    risk, patient, came_back = rng.normal(size=n), np.arange(n), np.zeros(n, bool)
    for stay in range(n - 60):
        if rng.random() < 0.25 * (risk[stay] > 0) + 0.02:
            came_back[stay], patient[stay + rng.integers(1, 60)] = True, patient[stay]
    X = np.c_[np.arange(n) * 97, rng.permutation(n)[patient], risk]
    rows = {"time": np.arange(6000), "shuffled": rng.permutation(6000)}.get(
        order, came_back[:6000].argsort()
    )
    model = fit(X[rows], came_back[rows])
    best = log_loss(came_back[6000:], 0.25 * (risk[6000:] > 0) + 0.02)
    assert log_loss(came_back[6000:], model.predict_proba(X[6000:])) < best + 0.02


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_noise_labels_with_many_ids_leave_held_out_scores_at_chance(seed, repeats):
    def draw(n):
        frame = pd.DataFrame({f"of {k}": rng.integers(k, size=n) for k in sizes})
        words = rng.integers(500, size=(n, 6))
        text = [" ".join(f"w{w}" for w in row) for row in words]
        return frame.astype(str).radd("c").assign(text=text, number=frame["of 800"])

    rng, sizes = np.random.default_rng(seed), (30, 60, 200, 800, 2000, 5000)
    X, y, rows = draw(5000), rng.random(5000) < 0.1, np.arange(5000).repeat(repeats)
    model = fit(X.iloc[rows], y[rows], n_iter_no_change=8)
    assert model.history_["val_average_precision"].max() < y.mean() + 0.025
    chances = model.predict_proba(draw(2000))[:, 1]
    assert_allclose(np.quantile(chances, [0.01, 0.99]), y.mean(), atol=0.035)


def test_no_training_rows_columns_depend_on_its_own_label():
    X, y, _ = payments(400)
    X["merchant"] %= 40
    flipped = y ^ (np.arange(400) == 7)

    def columns(y):
        data = training_data(X, y)
        target = TargetEncoder((TargetStatistics.empty((1,), data.targets, 2.0),))
        text = TextEncoder.fit(data, 4, np.random.default_rng(0))
        met_before = target.partial_fit(data)
        return np.hstack([each.cross_fit(data) for each in (target, met_before, text)])

    # Only the overall share of the class, which is the prior, moves a little.
    assert_allclose(columns(y)[7], columns(flipped)[7], atol=0.03)
    assert np.abs(columns(y) - columns(flipped)).max() > 0.2


def test_a_members_features_do_not_depend_on_the_labels_that_it_holds_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"id": rng.integers(50, size=600).astype(str), "x": rng.random(600)}
    )
    X["id"], y, held = "c" + X["id"], rng.random(600) < 0.2, rng.random((600, 2)) < 0.2
    encoded = fit_encoder(training_data(X, y), rng)
    flipped = replace(encoded, data=training_data(X, y ^ held[:, 0]))
    before, after = (each.member_encodings(held).cells for each in (encoded, flipped))
    assert_array_equal(before[0], after[0])
    assert not np.allclose(before[1], after[1])


def test_target_encodings_equal_those_by_brute_force():
    rng = np.random.default_rng(0)
    X = np.c_[
        rng.choice([1, 5, 9, np.nan], 300), rng.integers(9, size=300), rng.random(300)
    ]
    y = rng.random(300) < 0.2
    data = training_data(X, y)
    empty = TargetEncoder((TargetStatistics.empty((0, 1), data.targets, 2.0),))
    pair = np.nan_to_num(X[:, :2])
    same, prior = (pair[:, None] == pair).all(axis=2), (y.sum() + 0.5) / 301

    def expected(counted):
        share = (counted @ (1.0 * y) + 2) / (counted.sum(axis=1) + 2 / prior)
        return np.c_[np.log1p(counted.sum(axis=1)), np.log(share / (1 - share))]

    apart = data.folds[:, None] != data.folds
    assert_allclose(empty.cross_fit(data), expected(same & apart))
    first, second = data.sample(np.arange(100)), data.sample(np.arange(100, 300))
    served = empty.partial_fit(first).partial_fit(second).transform_table(data.table)
    assert_allclose(served[:, 1], expected(same)[:, 1])
    assert_allclose(served[:, 0], np.log1p(0.9 * same.sum(axis=1)))

    levels, times = rng.integers(9, size=(2, 300))
    before = (levels[:, None] == levels) & (times[:, None] > times)
    assert_allclose(earlier_sums(levels, times, X[:, 1:]), before @ X[:, 1:], atol=1e-9)


def test_calendar_parts_equal_those_of_pandas():
    seconds = np.append(
        np.random.default_rng(0).integers(-(10**9), 4 * 10**9, 999), np.nan
    )
    dates = pd.to_datetime(seconds, unit="s")
    names = {
        "hour": "hour",
        "weekday": "day_of_week",
        "day of month": "day",
        "month": "month",
    }
    for part, name in names.items():
        assert_array_equal(calendar_part(NUMPY, seconds, part), getattr(dates, name))


@pytest.mark.parametrize("spell", [str, pd.Timestamp.timestamp, lambda t: t.value])
def test_a_timestamp_without_signal_does_not_move_the_alert_rate(spell):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(16_000, 3))).add_prefix("x")
    y = rng.random(16_000) < 1 / (1 + np.exp(4 - X["x0"]))
    X["at"] = [spell(t) for t in pd.date_range("2025", periods=16_000, freq="10min")]
    tuner = ThresholdTuner(
        FocalMLPClassifier(random_state=0), max_alert_rate=0.04, cv=2
    )
    tuner.fit(X[:8000], y[:8000])
    before, after = tuner.predict(X).reshape(2, -1).mean(axis=1)
    assert 0.02 < before < 0.045
    assert after == pytest.approx(before, abs=0.006)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_keras_gets_ids_and_dates_too(tmp_path):
    X, y, _ = payments(3000)
    X = X[["merchant"]].assign(
        **{name: pd.to_datetime(X[name]) for name in ("paid", "opened")}
    )
    model = fit(X, y, hidden_layer_sizes=(8,))
    assert len(model._fitted.model.encoder.derived_columns) >= 4
    X.loc[:9, "merchant"], X.loc[5:15, "paid"] = 5, None
    seconds = (X[["paid", "opened"]] - pd.Timestamp(0)) / pd.Timedelta("1s")
    model.to_keras().save(tmp_path / "model.keras")
    exported = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(
        exported(np.c_[X["merchant"], seconds]), model.predict_proba(X), atol=1e-5
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_declared_category_is_one_in_any_container(form):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(200, size=4000) / 4, rng.normal(size=4000)]
    y = X[:, 0] % 2 == 0.25
    model = fit(form(X[:3000]), y[:3000], categorical_features=[0])
    assert model.column_kinds_ == {0: "category", 1: "number"}
    assert (
        average_precision_score(y[3000:], model.decision_function(form(X[3000:])))
        > 0.99
    )


def test_a_spike_among_large_ids_matches_only_itself():
    cells = np.r_[np.full(50, 1e9), 1e9 + np.arange(1, 51)]
    summary = ColumnSummary.from_cells(0, "number", cells, np.zeros(100, int), 24)
    features = OneHot.fit([summary]).transform(NUMPY, cells[:, None])
    assert_array_equal(features.ravel(), cells == 1e9)


def test_many_categories_stay_near_the_budget_of_features():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(20, size=(1500, 100))).astype("category")
    y = X[0].astype(int) % 7 == 3
    model = fit(X[:1000], y[:1000], hidden_layer_sizes=(8,))
    assert model._fitted.model.encoder.width < 1200
    assert roc_auc_score(y[1000:], model.decision_function(X[1000:])) > 0.99


def test_verbose_says_what_each_column_became(capfd):
    fit(*payments(3000)[:2], verbose=True, max_epochs=1)
    lines = capfd.readouterr().err.splitlines()
    assert lines[0] == "'id' (unused): no features"
    assert "target encoding" in lines[1]
    assert "hour" in lines[2]
    assert "time from 'paid' to 'opened'" in lines[3]
    assert lines[4].startswith("'note' (text): length, and a score of")


@pytest.mark.parametrize("n_rows", [1200, 2500])
def test_a_table_of_one_category_does_as_well_as_its_target_encoding(n_rows):
    rng = np.random.default_rng(0)
    effects, level = rng.normal(size=300), rng.integers(300, size=n_rows + 20_000)
    y = rng.random(len(level)) < 1 / (1 + np.exp(3 - 1.5 * effects[level]))
    X = pd.DataFrame({"merchant": [f"M{m}" for m in level]})
    ours = fit(X[:n_rows], y[:n_rows]).decision_function(X[n_rows:])
    hits, counts = (np.bincount(level[:n_rows], w, 300) for w in (y[:n_rows], None))
    peer = ((hits + 0.5) / (counts + 5))[level[n_rows:]]
    assert roc_auc_score(y[n_rows:], ours) > roc_auc_score(y[n_rows:], peer) - 0.025


@pytest.mark.parametrize("case", ["mostly missing", "flips an effect"])
def test_a_date_that_matters_only_in_part_is_kept(case):
    rng = np.random.default_rng(0)
    day, x = rng.integers(600, size=8000), rng.normal(size=8000)
    dates = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(day, "D"))
    present = rng.random(8000) < (0.04 if case == "mostly missing" else 1)
    y = (day > 300) ^ (x > 0) if present.all() else np.where(present, day > 300, x > 0)
    X, new = pd.DataFrame({"at": dates.where(present), "x": x}), np.arange(8000) >= 6000
    scores = fit(X[~new], y[~new]).decision_function(X[new & present])
    assert roc_auc_score(y[new & present], scores) > 0.95


def test_whole_numbers_with_steep_tails_are_not_taken_for_ids():
    rng, n = np.random.default_rng(0), 60_000
    X = np.column_stack([np.rint(rng.laplace(0, 3, n)), rng.integers(40, size=n)])
    risk = np.abs(X[:, 0]) - 14 + 4 * (X[:, 1] % 3 == 0)
    data = training_data(X, risk + rng.logistic(size=n) > 0)
    chosen = select_target_encodings(data, [], [0, 1], [], max_one_hot=99)
    assert [statistics.columns for statistics in chosen] == [(1,)]


def test_the_one_time_between_many_dates_that_matters_is_found():
    rng = np.random.default_rng(0)
    days = rng.integers(1000, size=(3000, 1)) + rng.integers(60, size=(3000, 30))
    y = rng.random(3000) < 0.02 + 0.3 * (abs(days[:, 23] - days[:, 7]) < 6)
    X = pd.DataFrame(np.datetime64("2020-01-01") + days.astype("m8[D]")).add_prefix("d")
    assert "d7_to_d23" in TableEncoder().fit(X, y).get_feature_names_out()
