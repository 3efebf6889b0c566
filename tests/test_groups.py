"""Which rows count as duplicates, and how groups are dealt into folds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skimbal._utils.groups import Groups, find_duplicates, find_groups, merge_groups
from skimbal._utils.labels import Labels
from skimbal._utils.splits import hold_out


def with_text(X):
    frame = pd.DataFrame({"x": X[:, 0], "text": [f"{x}" for x in X[:, 1]]})
    return frame.assign(when=pd.to_datetime(X[:, 2], unit="D"), gap=None)


FORMS = {
    "array": np.asarray,
    "columns first": np.asfortranarray,
    "float32": np.float32,
    "objects": lambda X: X.astype(object),
    "images": lambda X: X[:, :, None],
    "sparse": sparse.coo_array,
    "lists": np.ndarray.tolist,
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
    ids = find_duplicates(FORMS[form](X), Labels.read(rng.random(300) < 0.1)).ids
    assert_array_equal(ids[:, None] == ids, (cells[:, None] == cells).all(axis=2))


def draw_cells(n_cells, n_rows):
    rng = np.random.default_rng(0)
    return rng.integers(n_cells, size=(n_rows, 1)), rng.random(n_rows) < 0.1


def test_a_table_of_few_distinct_rows_has_no_duplicates_to_keep_together():
    X, y = draw_cells(8, 200)
    assert find_duplicates(X, Labels.read(X[:, 0] == 3)).ids is None
    X, y = draw_cells(300, 6000)
    assert find_duplicates(X, Labels.read(y)).ids is None


@pytest.mark.parametrize("repeats", [2, 30, "rare class"])
def test_repeated_and_oversampled_rows_are_duplicates(rare, repeats):
    X, y = rare[0][:300], rare[1][:300]
    rows = np.arange(300).repeat(1 + 9 * y if repeats == "rare class" else repeats)
    assert_array_equal(find_duplicates(X[rows], Labels.read(y[rows])).ids, rows)


def test_one_very_common_row_is_split_like_any_others(rare):
    X, y = rare[0].copy(), rare[1]
    X[::2] = 0
    assert find_duplicates(X, Labels.read(y)).ids is None


def test_duplicates_link_groups_unless_that_chains_them_all():
    groups = np.arange(100) // 2
    linked = merge_groups(Groups(np.append(np.arange(99), 0)), groups).ids
    assert linked[0] == linked[1] == linked[98] == linked[99]
    assert len(set(linked)) == 49
    chain = Groups((np.arange(100) + 1) // 2)
    assert_array_equal(merge_groups(chain, groups).ids, groups)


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
        find_groups(np.eye(2), Labels.read([0, 1]), groups)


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
