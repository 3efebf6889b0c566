"""Categories, free text, and the columns that are not used."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skimbal._columns.text import ShortText, Text

rng = np.random.default_rng(0)
IDS = rng.integers(300, size=1000).tolist()
WORDS = [f"word{i}" for i in range(200)]


def phrases(n_words, n=400, words=WORDS, space=" "):
    rng = np.random.default_rng(0)
    return [space.join(rng.choice(words, n_words)) for _ in range(n)]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"M{i}" for i in IDS], "category"),
        ([f"{i:05}" for i in IDS], "category"),
        ([f"V{i}" if i < 9 else f"{i}.8" for i in IDS], "category"),
        ([f"{i // 6}{'ABCDEF'[i % 6]}" for i in IDS], "category"),
        ([f"{i % 5}{'AB'[i % 2]}" for i in IDS], "category"),
        ([2**60 + i for i in IDS], "category"),
        ([str(10**20 + i) for i in IDS], "category"),
        (pd.Categorical(IDS), "category"),
        (["1", "2", "3 or more"] * 50, "category"),
        (["2 door", "4 door", "pickup"] * 50, "category"),
        (["a", None] * 50, "category"),
        (phrases(3, 50) * 6, "category"),
        ([f"{i % 29} {'days' if i % 2 else 'months'}" for i in IDS], "category"),
        ([f"{'$€'[i % 2]}{i % 29}.50" for i in IDS], "category"),
        ([f"{i // 2}{'B' * (i % 2)}" for i in IDS], "category"),
        (["<=50K", ">50K"] * 50, "category"),
        (["none"] * 600 + phrases(5), "text"),
        (IDS, "number"),
        ([f"{i}.5" for i in range(99)] + ["O12", "l13"], "number"),
        ([1.0, None] * 50, "number"),
        (phrases(3), "text"),
        (phrases(12) * 3, "text"),
        (phrases(9, words=list("这件衣服很好看质量差退货了"), space=""), "text"),
        ([f"user{i}@{WORDS[i % 5]}.org" for i in range(99)], "text"),
        ([f"id{i}" for i in range(19)], "unused"),
        (["a"] * 99 + ["A"], "unused"),
        ([7] * 9, "unused"),
        (["01/02/2024"] * 9, "unused"),
        ([None, " "], "unused"),
        ([np.nan] * 9, "unused"),
    ],
)
def test_a_kind_is_inferred_in_any_row_order(fitted, cells, kind):
    column = fitted(cells)
    assert column.schema.column_kinds() == {"a": kind}
    assert_array_equal(fitted(cells[::-1]).values[::-1], column.values)
    assert_array_equal(column.read_singly(cells[:9]), column.values[:9])
    if kind == "unused":
        assert_array_equal(column.read([[1], np.inf, "text"]), 0)
    else:
        rows = pd.DataFrame(column.table.values[pd.notna(cells)])
        assert len(rows.drop_duplicates()) == pd.Series(cells).nunique()


@pytest.mark.parametrize(
    "cells",
    [
        [f"id{i}" for i in range(99)],
        [f"row {i}" for i in range(99)],
        [rng.bytes(8).hex("-", 2) for _ in range(999)],
    ],
)
def test_unique_ids_are_not_free_text(fitted, cells):
    assert fitted(cells).schema.kind(0) == ShortText()


def test_free_text_may_have_a_category_dtype(fitted):
    assert fitted(pd.Categorical(phrases(5))).schema.kind(0) == Text()


def test_categories_are_read_as_positions(fitted):
    column = fitted(["b", "a", "c", "a", None, ""])
    assert_array_equal(column.values, [1, 0, 2, 0, np.nan, np.nan])
    assert_array_equal(column.read(["new", " C ", pd.NA]), [-1, 2, np.nan])
    assert not column.schema.takes_matrix


def test_only_a_frequent_variant_of_case_is_its_own_category(fitted):
    column = fitted(["aB", "Ab", "agent"] * 50 + ["AGENT "])
    assert_array_equal(column.read(["Ab", "aB", "agent", "AGENT "]), [0, 1, 2, 2])


def test_a_code_is_one_category_in_any_type(fitted):
    forms = [1, 2, 10], [1.0, 2.0, 10.0], ["1", "2", "10"], ["001", "002", "010"]
    for training in forms:
        column = fitted(pd.Categorical(training * 9))
        for later in forms:
            assert_array_equal(column.read(later), [0, 1, 2])
    assert_array_equal(fitted([1, "1", "1.0", "x", "y"]).values, [0, 0, 0, 1, 2])
    with pytest.raises(ValueError, match="Column 'a' of X holds int"):
        fitted(["a", "b"] * 9).read([0, 1])


def test_numeric_strings_that_seldom_repeat_are_their_own_codes(fitted):
    column = fitted(pd.Categorical([f"{i:05}" for i in range(500)] * 2))
    assert column.kind == "category"
    assert column.schema.takes_matrix
    assert_array_equal(column.read(["00123", 123, "A1", None]), [123, 123, -1, np.nan])


def test_a_later_chunk_appends_its_categories(fitted):
    column = fitted(["b", "d"] * 9)
    chunk = column.frame(["c", "D ", "a", None, "b"])
    longer = column.schema.partial_fit(chunk)
    assert_array_equal(longer.transform(chunk).values[:, 0], [3, 1, 2, np.nan, 0])
    assert_array_equal(column.read(["a"]), [-1])
    assert longer.partial_fit(chunk).kinds == longer.kinds


def test_text_is_kept_beside_its_hash(fitted):
    cells = [*phrases(5), None, " "]
    column = fitted(cells)
    assert column.table.texts[0].tolist() == [*cells[:-2], "", ""]
    assert np.isnan(column.values[-2:]).all()
    later = column.schema.transform([{"a": 5}, {"a": np.nan}])
    assert later.texts[0].tolist() == ["5", ""]


def test_text_survives_repeated_rows(fitted):
    rng, notes = np.random.default_rng(0), phrases(4)
    joined = np.repeat(notes, rng.integers(2, 6, len(notes))).tolist()
    oversampled = notes + rng.choice(notes[:20], 360).tolist()
    for cells in joined, oversampled, joined + ["none"] * 2000:
        assert fitted(cells).kind == "text"


def test_names_of_products_stay_a_category(fitted):
    names = phrases(4)
    counts = np.maximum(400 // np.arange(1, 401), 1)
    assert fitted(np.repeat(names, counts).tolist()).kind == "category"


@pytest.mark.parametrize(
    "cells",
    [
        ["nan", *(f"{i:03}" for i in range(500))] * 2,
        pd.Categorical([2**60 + i for i in range(999)]),
        pd.Categorical(pd.date_range("2024", periods=99)),
    ],
)
def test_a_matrix_can_stand_for_values_that_seldom_repeat(fitted, cells):
    column = fitted(cells)
    assert column.kind != "unused"
    assert column.schema.takes_matrix
