"""Frames of each library, records and matrices."""

import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skimbal._columns.schema import Table
from skimbal._persistence.codec import load, save

DAYS = [date(1970, 1, 2), date(1970, 1, 3)]
DATETIMES = [datetime(1970, 1, 2), datetime(1970, 1, 3)]
SECONDS = [86400, 172800]
ARROW = [
    ([1, 2], pa.uint8(), "number", [1, 2]),
    ([1, 2], pa.int64(), "number", [1, 2]),
    ([2**63, 2**63 + 1], pa.uint64(), "category", [0, 1]),
    ([1.5, 2], pa.float32(), "number", [1.5, 2]),
    (np.float16([1.5, 2]).tolist(), pa.float16(), "number", [1.5, 2]),
    ([True, False], pa.bool_(), "number", [1, 0]),
    ([Decimal("1.5"), Decimal(2)], pa.decimal128(5, 2), "number", [1.5, 2]),
    ([time(1), time(2)], pa.time64("us"), "number", [3600, 7200]),
    ([timedelta(1), timedelta(2)], pa.duration("ms"), "number", SECONDS),
    (DAYS, pa.date32(), "date", SECONDS),
    (DAYS, pa.date64(), "date", SECONDS),
    (DATETIMES, pa.timestamp("s"), "date", SECONDS),
    (DATETIMES, pa.timestamp("ns", "Asia/Tokyo"), "date", SECONDS),
    (["a", "b"], pa.large_string(), "category", [0, 1]),
    (["a", "b"], pa.string_view(), "category", [0, 1]),
    ([b"a", b"\xff"], pa.binary(), "category", [1, 0]),
    (["1", "2"], pa.dictionary(pa.int8(), pa.string()), "category", [0, 1]),
    ([None, None], pa.null(), "unused", [0, 0]),
]
LIBRARIES = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


def check(frame, kind, expected):
    table = Table.from_training_data(frame)
    assert table.schema.column_kinds() == {"a": kind}
    missing = 0 if kind == "unused" else np.nan
    assert_array_equal(table.values[:3, 0], [*expected, missing])
    assert_array_equal(table.schema.transform(frame[:3]).values, table.values[:3])


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize(("cells", "dtype", "kind", "expected"), ARROW, ids=str)
def test_every_scalar_type_of_arrow_is_read(convert, cells, dtype, kind, expected):
    frame = convert(pa.table({"a": pa.array([*cells, None] * 99, dtype)}))
    check(frame, kind, expected)


@pytest.mark.parametrize(
    ("cells", "dtype", "kind", "expected"),
    [
        ([1, 2], "Int8", "number", [1, 2]),
        ([2**60, 2**60 + 1], "Int64", "category", [0, 1]),
        ([True, False], "boolean", "number", [1, 0]),
        ([0, 2], "Sparse[float]", "number", [0, 2]),
        (["a", "b"], "Sparse[object]", "category", [0, 1]),
        (DATETIMES, "Sparse[datetime64[ns]]", "date", SECONDS),
        (DAYS, "period[D]", "date", SECONDS),
        (DATETIMES, "category", "category", [0, 1]),
        ([timedelta(1), timedelta(2)], "m8[s]", "number", SECONDS),
        ([pd.Interval(0, 1), pd.Interval(1, np.inf)], "interval", "number", [0.5, 1]),
        ([pd.Interval(0, 1), pd.Interval(1, 2)], "category", "category", [0, 1]),
        ([np.float32(1), np.int8(2)], object, "number", [1, 2]),
    ],
    ids=str,
)
def test_every_scalar_type_of_pandas_is_read(cells, dtype, kind, expected):
    check(pd.Series([*cells, None] * 99, dtype=dtype).to_frame("a"), kind, expected)


def test_the_types_of_one_library_are_read():
    def of(cells, dtype):
        return pl.DataFrame({"a": pl.Series([*cells, None] * 9, dtype=dtype)})

    check(of([1, 2], pl.Int128), "number", [1, 2])
    check(of(["a", "b"], pl.Enum(["b", "a"])), "category", [0, 1])
    check(of(["a", "b"], pl.Object), "category", [0, 1])
    intervals = pa.array([(0, 1, 0), (0, 2, 0), None], pa.month_day_nano_interval())
    check(pa.table({"a": intervals}), "number", SECONDS)


@pytest.mark.parametrize("convert", [*LIBRARIES.values(), pa.Table.to_pandas])
@pytest.mark.parametrize("cell", [["x", "y"], {"x": 1}])
def test_a_nested_column_is_named(convert, cell):
    with pytest.raises(ValueError, match="Column 'a' of X holds values of type"):
        Table.from_training_data(convert(pa.table({"a": [cell] * 300})))


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "amount": ["$1,200.50", "?", "$3"] * 10,
            "shop": [7, 8, 9] * 10,
            "channel": ["web", None, "agent"] * 10,
            "day": ["13/01/2024", "01/02/2024", None] * 10,
            "note": [f"call {'back' if i % 2 else 'off'} x{i}" for i in range(30)],
            "same": 1,
        }
    )


def test_records_are_read_as_their_frame(frame):
    table, records = Table.from_training_data(frame), frame.to_dict("records")
    assert_array_equal(Table.from_training_data(records).values, table.values)
    shuffled = {"extra": [], **dict(reversed(records[1].items()))}
    assert_array_equal(table.schema.transform([shuffled]).values, table.values[1:2])
    del records[3]["shop"]
    for read in Table.from_training_data, table.schema.transform:
        with pytest.raises(ValueError, match="Record 3 of X has no key 'shop'"):
            read(records)


FRAME_TYPES = {
    "numpy": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
}
LONG_IDS = 2**60 + np.arange(3)
FAR_DAYS = np.array(["9999-01-01", "2024-01-01", "NaT"], "M8[us]")


@pytest.mark.parametrize("convert", FRAME_TYPES.values(), ids=FRAME_TYPES)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LONG_IDS, [0.1, 0.2, np.nan]),
        (LONG_IDS, LONG_IDS.astype(np.uint64)),
        (LONG_IDS, ["a", "b", None]),
        (np.int32([2**24 + 1, 2, 3]), np.float32([0.1, 0.2, 0.3])),
        (FAR_DAYS, np.array([0, 10**9, 10**18], "M8[ns]")),
    ],
    ids=["floats", "unsigned", "strings", "single precision", "dates"],
)
def test_one_row_is_read_as_in_a_batch(convert, first, second):
    """No common dtype can hold both columns exactly."""
    X = convert(pd.DataFrame({"a": np.tile(first, 9), "b": list(second) * 9}))
    table = Table.from_training_data(X)
    assert len(set(table.values[:3, 0])) == 3
    for i in range(3):
        row = table.schema.transform(X[i : i + 1])
        assert_array_equal(row.values, table.values[[i]])


def test_records_need_no_library_of_frames():
    code = """import sys
sys.modules.update(pandas=None, polars=None, pyarrow=None)
from skimbal._columns.schema import Table
Table.from_training_data([{"a": "5 Jan 2024", "b": "x"}, {"a": None, "b": "x"}])"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_saved_schema_reads_alike(frame):
    table = Table.from_training_data(frame, categorical_features=["shop"])
    schema = load(save({"_result": table.schema}), "")["_result"]
    kinds = ["number", "category", "category", "date", "text", "unused"]
    assert list(schema.column_kinds().values()) == kinds
    assert_array_equal(schema.transform(frame).values, table.values)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize("declared", [[1], [False, True, False, False, False]])
def test_a_matrix_is_not_copied(convert, declared):
    X = convert([[1.0, 5, 0, 2, np.nan], [2, 6, 0, 2, 1]])
    table = Table.from_training_data(X, categorical_features=declared)
    assert table.values is X
    assert table.schema.takes_matrix
    kinds = ["number", "category", "unused", "unused", "number"]
    assert table.schema.column_kinds() == dict(enumerate(kinds))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical_features": ["shops"]}, r"names \['shops'\]"),
        ({"categorical_features": [6]}, r"positions \[6\]"),
        ({"categorical_features": [True]}, "mask of length 1"),
        ({"categorical_features": "shop"}, "must be a list"),
        ({"categorical_features": ["shop", 1]}, "must be a list"),
        ({"categorical_features": ["shop"], "raw": True}, "encoding='auto'"),
    ],
)
def test_bad_categorical_features_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        Table.from_training_data(frame, **options)
