"""Which rows count as copies, and how copies and groups are dealt into folds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skimbal._core.bundles import Bundles
from skimbal._core.copies import find_copies
from skimbal._core.labels import Labels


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
def test_copies_equal_those_found_by_brute_force(form):
    rng = np.random.default_rng(0)
    cells = rng.integers(-3, 4, (300, 3))
    X = np.where(cells == 3, np.nan, cells)
    ids = find_copies(FORMS[form](X), Labels.read(rng.random(300) < 0.1))
    assert_array_equal(ids[:, None] == ids, (cells[:, None] == cells).all(axis=2))


def draw_cells(n_cells, n_rows):
    rng = np.random.default_rng(0)
    return rng.integers(n_cells, size=(n_rows, 1)), rng.random(n_rows) < 0.1


def test_a_table_of_few_distinct_rows_has_no_copies_to_keep_together():
    X, y = draw_cells(8, 200)
    assert find_copies(X, Labels.read(X[:, 0] == 3)) is None
    X, y = draw_cells(300, 6000)
    assert find_copies(X, Labels.read(y)) is None


@pytest.mark.parametrize("repeats", [2, 30, "rare class"])
def test_repeated_and_oversampled_rows_are_copies(rare, repeats):
    X, y = rare[0][:300], rare[1][:300]
    rows = np.arange(300).repeat(1 + 9 * y if repeats == "rare class" else repeats)
    assert_array_equal(find_copies(X[rows], Labels.read(y[rows])), rows)


def test_one_very_common_row_is_split_like_any_others(rare):
    X, y = rare[0].copy(), rare[1]
    X[::2] = 0
    assert find_copies(X, Labels.read(y)) is None


def test_copies_link_groups_unless_that_chains_them_all():
    groups = np.arange(100) // 2
    linked = Bundles.join(np.append(np.arange(99), 0), groups).ids
    assert linked[0] == linked[1] == linked[98] == linked[99]
    assert len(set(linked)) == 49
    assert_array_equal(Bundles.join((np.arange(100) + 1) // 2, groups).ids, groups)


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_bundles_whole_and_share_out_the_rare_class(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(60).repeat(rng.integers(1, 9, 60)))
    labels = Labels.read(groups % 6 == 0)
    folds = Bundles(groups).deal(labels, 5, rng)
    assert len(set(zip(groups, folds, strict=True))) == 60
    for fold in range(5):
        assert len(set(groups[(folds == fold) & (labels.codes == 1)])) == 2
    assert np.ptp(np.bincount(folds)) <= 14


@pytest.mark.parametrize("groups", [[1.0, np.nan], ["a", None], [1]])
def test_unusable_groups_are_named(groups):
    with pytest.raises(ValueError, match="groups has"):
        Bundles.find(np.eye(2), Labels.read([0, 1]), groups)
