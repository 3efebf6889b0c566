"""`column_kinds`, columns that are named by numbers, and rows in other containers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skimbal import FisherDiscriminant, ThresholdTuner
from skimbal._columns.schema import Table

FRAME = pd.DataFrame(
    {
        "zip": [10115, 75001, 20095] * 10,
        "size": ["C1", "C2", "C30"] * 10,
        "day": ["2024-03-17", "2024-03-18", None] * 10,
        "note": ["late", "paid", "lost"] * 10,
        "tags": [["a"], ["b"], []] * 10,
    }
)
KINDS = ["category", "number", "date", "text", "unused"]
NUMBERS = np.random.default_rng(0).normal(size=(30, 3))
Y = np.arange(30) % 2


@pytest.mark.parametrize("keys", [FRAME.columns, range(5)], ids=["names", "positions"])
@pytest.mark.parametrize(
    "X", [FRAME, pl.from_pandas(FRAME), FRAME.to_dict("records")], ids=type
)
def test_the_user_has_the_last_word(X, keys):
    table = Table.from_training_data(
        X, column_kinds=dict(zip(keys, KINDS, strict=True))
    )
    assert list(table.schema.column_kinds().values()) == KINDS
    assert table.schema.without([3]).column_kinds()["note"] == "text"
    assert_array_equal(table.values[:3, 1], [1, 2, 30])
    assert_array_equal(table.schema.transform(X).values, table.values)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_the_columns_of_a_matrix_can_be_declared(convert):
    X, kinds = convert(NUMBERS), {0: "category", 1: "unused", 2: "number"}
    assert (
        Table.from_training_data(X, column_kinds=kinds).schema.column_kinds() == kinds
    )
    with pytest.raises(ValueError, match="column 0 'text'"):
        Table.from_training_data(X, column_kinds={0: "text"})


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_a_date_in_a_matrix_is_read_as_in_a_frame(convert):
    cells = np.c_[NUMBERS[:, 0], 20240301 + np.arange(30)]
    expected = Table.from_training_data(pd.DataFrame(cells), column_kinds={1: "date"})
    table = Table.from_training_data(convert(cells), column_kinds={1: "date"})
    for values in table.values, table.schema.transform(convert(cells)).values:
        assert_array_equal(sparse.csr_array(values).toarray(), expected.values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column_kinds": ["zip"]}, "must be a dict"),
        ({"column_kinds": {"zips": "text"}}, "key 'zips'.*'zip'"),
        ({"column_kinds": {4: "text"}}, "key 4.*from 0 to 3"),
        ({"column_kinds": {"zip": "id"}}, "'category'.*got 'id'"),
        ({"column_kinds": {"zip": "text", 0: "date"}}, "both 'text' and 'date'"),
        ({"column_kinds": {"note": "number"}}, "'note' .*'late'"),
        ({"column_kinds": {0: "date"}, "categorical_features": [0]}, "lists it too"),
        ({"column_kinds": {0: "unused"}, "raw": True}, "encoding='auto'"),
    ],
)
def test_a_bad_declaration_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Table.from_training_data(FRAME.iloc[:, :4], **options)


def test_a_category_dtype_does_not_hide_text():
    words = np.random.default_rng(0).choice([f"word{i}" for i in range(99)], (400, 5))
    notes = pd.DataFrame({"a": map(" ".join, words)}, dtype="category")
    assert Table.from_training_data(notes).schema.column_kinds() == {"a": "text"}


@pytest.mark.parametrize("names", [[2021, 2022, 2023], [0, 1, 2], [1, 2, 3]])
def test_numbers_name_columns_as_text_does(names):
    X = pd.DataFrame(NUMBERS, columns=names)
    schema = Table.from_training_data(X, column_kinds={names[1]: "unused"}).schema
    assert list(schema.column_kinds().values()) == ["number", "unused", "number"]
    for read in schema.transform, FisherDiscriminant().fit(X, Y).predict:
        read(X), read(NUMBERS), read(pd.DataFrame(NUMBERS))
        with pytest.raises(ValueError, match=f"{names[2]} where training had"):
            read(X.iloc[:, ::-1])


def test_rows_of_mixed_cells_are_read_as_their_frame():
    frame = FRAME.iloc[:, :4]
    expected = Table.from_training_data(frame).values
    tuples = list(frame.itertuples(index=False, name=None))
    for X in tuples, frame.to_numpy(), frame.to_records(index=False):
        table = Table.from_training_data(X)
        assert_array_equal(table.values, expected)
        assert_array_equal(table.schema.transform(X[:1]).values, expected[:1])
    with pytest.raises(ValueError, match="X is a Series"):
        table.schema.transform(frame.iloc[0])


@pytest.mark.parametrize("X", [FRAME.iloc[:, :2], pl.from_pandas(FRAME.iloc[:, :2])])
def test_fisher_points_to_the_encoder(X):
    with pytest.raises(ValueError, match=r"column 'size' .*skimbal\.TableEncoder"):
        FisherDiscriminant().fit(X, Y)


@pytest.mark.parametrize(
    ("groups", "message"), [("zip", r"X\['zip'\]"), (FRAME, "one column")]
)
def test_groups_must_be_one_column(groups, message):
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(FisherDiscriminant()).fit(NUMBERS, Y, groups=groups)
