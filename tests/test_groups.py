"""Which rows count as related, and how groups are dealt into folds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit

from skimbal._groups.cells import Cells
from skimbal._groups.related import find_related_rows
from skimbal._utils.groups import Groups
from skimbal._utils.labels import Labels
from skimbal._utils.splits import hold_out


def find(X, y, groups=None):
    return find_related_rows(Cells.from_data(X), Labels.read(y), groups).groups


def assert_same_groups(ids, expected):
    assert ids is not None
    assert (
        len(set(ids)) == len(set(expected)) == len(set(zip(ids, expected, strict=True)))
    )


def with_text(X):
    frame = pd.DataFrame({"x": X[:, 0], "text": [f"t{x}" for x in X[:, 1]]})
    return frame.assign(took=pd.to_timedelta(X[:, 2], unit="D"), gap=None)


FORMS = {
    "array": np.asarray,
    "columns first": np.asfortranarray,
    "float32": np.float32,
    "objects": lambda X: X.astype(object),
    "images": lambda X: X[:, :, None],
    "sparse": sparse.coo_array,
    "lists": np.ndarray.tolist,
    "lists in cells": lambda X: pd.DataFrame({"cell": X.tolist()}),
    "strings": lambda X: X.astype(str),
    "uneven records": lambda X: [{j: x for j, x in enumerate(row) if x} for row in X],
    "texts": lambda X: [str(row) for row in X],
    "records": lambda X: [dict(enumerate(row)) for row in X],
    "series": lambda X: pd.Series(map(str, X)),
    "pandas": with_text,
    "polars": lambda X: pl.from_pandas(with_text(X)),
    "arrow": lambda X: pa.Table.from_pandas(with_text(X)),
}


@pytest.mark.parametrize("form", FORMS)
def test_duplicates_equal_those_found_by_brute_force(form):
    rng = np.random.default_rng(0)
    cells = rng.integers(-3, 4, (300, 3))
    X = np.where(cells == 3, np.nan, cells)
    ids = find(FORMS[form](X), rng.random(300) < 0.1).ids
    assert_array_equal(ids[:, None] == ids, (cells[:, None] == cells).all(axis=2))


def draw_cells(n_cells, n_rows):
    rng = np.random.default_rng(0)
    return rng.integers(n_cells, size=(n_rows, 1)), rng.random(n_rows) < 0.1


def test_a_table_of_few_distinct_rows_has_no_duplicates_to_keep_together():
    X, y = draw_cells(8, 200)
    assert find(X, X[:, 0] == 3).ids is None
    X, y = draw_cells(300, 6000)
    assert find(X, y).ids is None


@pytest.mark.parametrize("repeats", [2, 30, "rare class"])
def test_repeated_and_oversampled_rows_are_duplicates(rare, repeats):
    X, y = rare[0][:300], rare[1][:300]
    rows = np.arange(300).repeat(1 + 9 * y if repeats == "rare class" else repeats)
    assert_array_equal(find(X[rows], y[rows]).ids, rows)


def test_one_very_common_row_is_split_like_any_others(rare):
    X, y = rare[0].copy(), rare[1]
    X[::2] = 0
    assert find(X, y).ids is None


def test_duplicates_link_groups_unless_that_chains_them_all():
    groups, y = np.arange(100) // 2, np.zeros(100)
    linked = find(np.append(np.arange(99), 0)[:, None] + 0.5, y, groups).ids
    assert linked[0] == linked[1] == linked[98] == linked[99]
    assert len(set(linked)) == 49
    chain = (np.arange(100)[:, None] + 1) // 2
    assert_array_equal(find(chain, y, groups).ids, groups)


def patients(seed, visits=4, kept=1.0, n=600):
    """Return each visit's traits, its label and its patient, in no order."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(n, 8))
    risk, who = expit(traits[:, 0] - 2.7), rng.permutation(np.arange(n).repeat(visits))
    shared, own = rng.random(n) < risk, rng.random(len(who)) < risk[who]
    return traits[who], np.where(rng.random(len(who)) < kept, shared[who], own), who


def frame(X, **columns):
    return pd.DataFrame(X).add_prefix("x").assign(**columns)


def times(n):
    return pd.Timestamp("2024") + pd.to_timedelta(np.arange(n) * 37 // 2, "min")


ASIDE = {
    "datetimes": times,
    "dates as text": lambda n: times(n).strftime("%d %b %Y"),
    "seconds": lambda n: 1.7e9 + np.arange(n) // 2 * 0.75,
    "milliseconds": lambda n: 1.7e12 + np.arange(n) // 2,
    "row numbers": np.arange,
    "long integers": lambda n: 2**60 + np.arange(n),
    "strings": lambda n: [f"L-{i}" for i in range(n)],
}


@pytest.mark.parametrize("aside", ASIDE)
@pytest.mark.parametrize(
    "form",
    [pd.DataFrame, pl.from_pandas, "records"],
    ids=["pandas", "polars", "records"],
)
def test_rows_are_duplicates_whatever_their_dates_ids_and_labels(aside, form):
    traits, y, who = patients(0, kept=0)
    X = frame(traits, other=ASIDE[aside](len(y)))
    found = find(X.to_dict("records") if form == "records" else form(X), y)
    assert_same_groups(found.ids, who)
    assert found.are_duplicates


def test_rows_that_are_common_without_their_dates_stay_apart_unless_copied():
    X, y = draw_cells(8, 500)
    X = frame(X, when=times(500))
    assert find(X, y).ids is None
    rows = np.arange(500).repeat(2)
    assert_same_groups(find(X.iloc[rows], y[rows]).ids, rows)


def noise(like, n_columns):
    return np.random.default_rng(99).normal(size=(len(like), n_columns))


ENTITIES = {
    "exact traits": lambda T, who: np.c_[T, noise(T, 1)],
    "two exact traits": lambda T, who: np.c_[T[:, :2], noise(T, 6)],
    "among many columns": lambda T, who: np.c_[noise(T, 200), T],
    "rounded traits": lambda T, who: np.c_[T.round(1), noise(T, 2)],
    "yes or no traits": lambda T, who: np.c_[T @ noise(T.T, 40) > 0, noise(T, 2)],
    "sparse": lambda T, who: sparse.csr_array(
        np.c_[T, noise(T, 100).clip(2) - 2, noise(T, 1)]
    ),
    "id and noisy traits": lambda T, who: frame(T + 0.4 * noise(T, 8), id=who),
    "id, age and sex": lambda T, who: frame(
        noise(T, 5),
        id=[f"P{i}" for i in who],
        age=np.round(15 * T[:, 0]),
        sex=T[:, 1] > 0,
    ),
    "id often missing": lambda T, who: frame(
        np.c_[T, noise(T, 1)], id=np.where(np.arange(len(who)) % 3, who, np.nan)
    ),
}


@pytest.mark.parametrize("sort", ENTITIES)
@pytest.mark.parametrize("seed", range(3))
def test_visits_are_grouped_by_patient(sort, seed):
    traits, y, who = patients(seed)
    ids = find(ENTITIES[sort](traits, who), y).ids
    assert len(set(zip(ids, who, strict=True))) == 600  # so no patient is divided
    assert len(set(ids)) > 570


@pytest.mark.parametrize(("visits", "kept"), [(2, 1), (40, 1), (4, 0.8), (4, 0.5)])
def test_visits_may_be_many_and_their_labels_may_differ(visits, kept):
    traits, y, who = patients(0, visits, kept)
    assert_same_groups(find(np.c_[traits, noise(y, 1)], y).ids, who)


def test_an_id_with_age_and_sex_is_found_where_labels_agree_only_mostly():
    traits, y, who = patients(0, kept=0.8)
    assert_same_groups(find(ENTITIES["id, age and sex"](traits, who), y).ids, who)


def test_patients_are_found_among_several_classes_in_any_row_order():
    traits, _, who = patients(0)
    X, y = np.c_[traits, noise(who, 1)], np.digitize(traits[:, 0], [1, 1.6])
    for rows in np.arange(len(y)), np.argsort(y), np.argsort(who):
        assert_same_groups(find(X[rows], y[rows]).ids, who[rows])


def test_rows_that_share_their_non_zero_values_are_grouped():
    _, y, who = patients(0)
    rng = np.random.default_rng(0)
    shared = sparse.random_array((600, 5000), density=0.004, rng=rng).tocsr()
    own = sparse.random_array((len(y), 5000), density=0.0005, rng=rng)
    ids = find(shared[who] + own, y).ids
    assert len(set(zip(ids, who, strict=True))) == len(set(ids)) < 750
    assert find(own + sparse.eye_array(*own.shape), y).ids is None


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_rows", [3000, 12_000])
def test_an_id_that_is_signal_is_no_group(seed, n_rows):
    rng = np.random.default_rng(seed)
    shop = np.sort(rng.integers(600, size=n_rows))
    always = (rng.random(600) < 0.06)[shop]
    often = rng.random(n_rows) < expit(rng.normal(-3.5, 2, 600))[shop]
    X = frame(noise(shop, 3), shop=shop)
    in_bursts = X.assign(when=times(n_rows), line=np.arange(n_rows))
    with_category = X.assign(category=rng.integers(10, size=600)[shop])
    with_place = X.assign(east=rng.random(600)[shop], north=rng.random(600)[shop])
    for table, y in (in_bursts, always), (with_category, always), (with_place, often):
        assert find(table, y).ids is None


def test_a_rounded_column_that_decides_the_label_is_no_group():
    X = (noise(range(4000), 1) + 0.1 * noise(range(4000), 12)).round(2)
    assert find(X, X[:, 0] > 1.5).ids is None


def test_found_groups_leave_a_class_at_least_five():
    traits, _, who = patients(0, visits=10)
    X = np.c_[traits, noise(who, 1)]
    assert find(X, who < 4).ids is None
    assert_same_groups(find(X, who < 5).ids, who)


def test_given_groups_replace_the_entities_but_not_the_duplicates():
    traits, y, who = patients(0)
    own = np.arange(len(y))
    assert_same_groups(find(np.c_[traits, noise(y, 1)], y, own).ids, own)
    assert_same_groups(find(traits, y, own).ids, who)


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_and_share_out_the_rare_class(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(60).repeat(rng.integers(1, 9, 60)))
    labels = Labels.read(groups % 6 == 0)
    folds = hold_out(labels, Groups(groups), 1 / 5, 5, rng).argmax(axis=1)
    assert len(set(zip(groups, folds, strict=True))) == 60
    for fold in range(5):
        assert len(set(groups[(folds == fold) & (labels.codes == 1)])) == 2
    assert np.ptp(np.bincount(folds)) <= 14


@pytest.mark.parametrize("groups", [[1.0, np.nan], ["a", None], [1]])
def test_unusable_groups_are_named(groups):
    with pytest.raises(ValueError, match="groups has"):
        find(np.eye(2), [0, 1], groups)


@pytest.mark.parametrize("n_splits", [2, 3, 5, 7])
def test_folds_hold_each_row_out_once_and_are_stratified(n_splits):
    rng = np.random.default_rng(n_splits)
    y = rng.permutation(np.repeat([0, 1, 2, 3], [200, 23, 8, 2]))
    held = hold_out(Labels.read(y), Groups(None), 1 / n_splits, n_splits, rng)
    assert_array_equal(held.sum(axis=1), 1)
    for code in range(4):
        assert np.ptp(held[y == code].sum(axis=0)) <= 1


@pytest.mark.parametrize("n_splits", [1, 2, 5, 10])
@pytest.mark.parametrize("fraction", [0.05, 0.2, 0.3, 0.9])
def test_each_split_holds_out_its_fraction_and_leaves_some(fraction, n_splits):
    y = np.repeat([0, 1, 2], [1000, 100, 2])
    rng = np.random.default_rng(0)
    held = hold_out(Labels.read(y), Groups(None), fraction, n_splits, rng)
    for code in 0, 1:
        assert_array_equal(held[y == code].mean(axis=0), fraction)
    assert held[y == 2].any()
    assert not held[y == 2].all(axis=0).any()
    if fraction * n_splits <= 1:
        assert held.sum(axis=1).max() == 1
    else:
        assert held.any(axis=1).all()
