"""A time is read on its local clock, and alike in any batch, container or form."""

from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skimbal import FocalMLPClassifier
from skimbal._columns.containers import Column
from skimbal._columns.date_numbers import DIGITS, to_seconds
from skimbal._columns.date_strings import parse_digits
from skimbal._columns.datetime import Datetime
from skimbal._columns.schema import Table
from skimbal._encoding.datetime import LocalClock
from skimbal._utils.namespace import NUMPY

SECONDS = 1.6e9 + np.random.default_rng(0).integers(10**8, size=300)
NAIVE = pd.to_datetime(SECONDS, unit="s")
NEW_YORK = NAIVE.tz_localize("UTC").tz_convert("America/New_York")
SMALL = {"hidden_layer_sizes": (8,), "n_estimators": 1, "max_epochs": 1}


def frame(cells):
    return pd.DataFrame({"a": cells})


def objects(cells):
    return frame(pd.Series(list(cells), dtype=object))


def wall_seconds(times):
    return (times.tz_localize(None) - pd.Timestamp(0)).total_seconds()


def local_seconds(table):
    clock = LocalClock.from_schema(table.schema, 0)
    cells = dict(enumerate(table.values.T))
    return clock.transform(NUMPY, cells) if clock else cells[0]


@pytest.mark.parametrize(
    "zone", ["America/New_York", "Australia/Lord_Howe", "Africa/Casablanca", "+05:30"]
)
def test_hours_are_those_of_the_local_clock(zone):
    times = NEW_YORK.tz_convert(zone)
    forms = [
        frame(times),
        objects(times),
        objects(times.to_pydatetime()),
        frame(times.astype(str)),
        frame(times.strftime("%d %b %Y %I:%M:%S %p %z")),
        frame(times.strftime(f"%Y-%m-%d %H:%M:%S {zone}")),
        frame(pd.array(times, pd.ArrowDtype(pa.timestamp("us", zone)))),
        pa.table({"a": pa.array(times)}),
    ]
    if "/" in zone:
        forms += [pl.from_pandas(frame(times))]
        forms += [frame(times.tz_convert(f"dateutil/{zone}"))]
    for training in forms:
        table = Table.from_training_data(training)
        assert_array_equal(table.values[:, 0], SECONDS)
        for later in forms:
            read = table.schema.transform(later)
            assert_array_equal(local_seconds(read), wall_seconds(times))


def test_later_times_are_taken_in_the_one_zone_or_converted_to_it():
    schema = Table.from_training_data(frame(NEW_YORK)).schema
    around_changes = pd.date_range("2024-03-10", periods=12, freq="30min", tz="UTC")
    around_changes += pd.Timedelta(hours=4)
    for times in NEW_YORK, around_changes, around_changes + pd.Timedelta(days=238):
        times = times.tz_convert(NEW_YORK.tz)
        naive, tokyo = times.tz_localize(None), times.tz_convert("Asia/Tokyo")
        for later in naive, naive.astype(str), tokyo, tokyo.astype(str):
            read = schema.transform(frame(later))
            assert_array_equal(local_seconds(read), wall_seconds(times))


def test_a_zone_that_comes_or_goes_is_refused(fitted):
    for later in NEW_YORK, NEW_YORK.astype(str), NEW_YORK[:1]:
        with pytest.raises(ValueError, match="Column 'a' of X has a time zone"):
            fitted(NAIVE).read(later)
    for later in NAIVE, NAIVE.astype(str), NAIVE[:1]:
        with pytest.raises(ValueError, match="Column 'a' of X has times with no off"):
            fitted(NEW_YORK.astype(str)).read(later)


def test_older_models_keep_utc_and_take_any_zone():
    for times in NAIVE, NEW_YORK, NEW_YORK.astype(str):
        assert_array_equal(Datetime().transform(Column("a", list(times))), SECONDS)


TRAINING = [
    *(NAIVE, NEW_YORK, NEW_YORK.astype(str), NAIVE.strftime("%Y%m%d").astype(int)),
    *map(NAIVE.strftime, ["%d/%m/%Y", "[%m/%d/%y %H:%M]", "%y-%b-%d", "%F %R IST"]),
    ["0", "soon", *NAIVE.astype(str)],
]
INSTANT = datetime.fromisoformat("2024-11-03T05:30Z")
REPEATED_HOUR = INSTANT.astimezone(NEW_YORK.tz)
CELLS = [
    *(None, "", "?", "0", 0, 45000.5, 20240317, 20240317.0, "20240317134500", 20241317),
    *("2024-03-17", "01/02/2024", "13/02/2024", "02/13/24", "21-Feb-10", "20240317"),
    *("2024-03-10 02:30", "2024-03-17T10:00Z", "2024-03-17 12:00+02:00"),
    *("2024-03-17 10:00 IST", "2024-03-17 10:00 XYZ"),
    *(INSTANT, REPEATED_HOUR, REPEATED_HOUR.replace(fold=1), datetime(2024, 3, 17)),
    *(pd.Timestamp("2024-03-17 10:00Z"), pd.Timestamp("2024-03-17 12:00+02:00")),
]


@pytest.mark.parametrize("training", TRAINING, ids=lambda cells: str(cells[0]))
def test_a_cell_is_read_or_refused_alike_in_any_batch(training):
    schema = Table.from_training_data(frame(training)).schema

    def read(X):
        try:
            return schema.transform(X).values
        except ValueError as error:
            if "Column 'a' of X" not in str(error):
                raise
            return None

    alone = [read([{"a": cell}]) for cell in CELLS]
    for cell, expected in zip(CELLS, alone, strict=True):
        for X in (
            objects([cell, *training]),
            [{"a": cell}] * 30,
            frame([cell, None]),
            pl.DataFrame({"a": [cell, cell]}),
        ):
            if isinstance(X, pl.DataFrame) and getattr(cell, "tzinfo", None):
                continue  # polars turns an offset into UTC
            values = read(X)
            assert (values is None) == (expected is None), cell
            assert values is None or np.array_equal(values[:1], expected, True), cell
    good = [i for i, values in enumerate(alone) if values is not None]
    together = read([{"a": CELLS[i]} for i in good])
    assert_array_equal(together, np.vstack([alone[i] for i in good]))


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_digits_are_dates_where_every_value_is_one(fitted, spelling):
    digits = NAIVE.strftime(spelling)
    dates = pd.to_datetime(digits, format=spelling)
    expected, numbers = wall_seconds(dates), digits.astype(int)
    for training in digits, numbers, [*numbers, np.nan], [*digits, "N/A"]:
        column = fitted(training)
        assert column.kind == "date"
        for later in digits, numbers, numbers.astype(float), dates, dates.astype(str):
            assert_array_equal(column.read(later), expected)
        with pytest.raises(ValueError, match="Column 'a' of X holds numbers"):
            column.read([20240230])
    assert fitted([*numbers, 20240230]).kind == "number"


def test_the_arithmetic_on_digits_agrees_with_the_calendar():
    rng = np.random.default_rng(0)
    fields = rng.integers([1000, 0, 0, 0, 0, 0], [3000, 14, 33, 25, 61, 61], (3000, 6))
    texts = ["".join(f"{n:02}" for n in row)[: rng.integers(7, 15)] for row in fields]
    expected = np.array(list(map(parse_digits, texts)), "M8[s]")
    seconds = to_seconds(NUMPY, np.array(texts, float), DIGITS)
    assert_array_equal(seconds.astype("M8[s]"), expected)


def test_a_declared_number_is_a_time():
    days = NAIVE.strftime("%Y%m%d").astype(int).to_numpy(float)
    for numbers, expected in (
        (SECONDS, SECONDS),
        (SECONDS * 1000, SECONDS),
        (np.r_[0, days], np.r_[np.nan, SECONDS // 86400 * 86400]),
        (SECONDS // 86400, SECONDS // 86400),
    ):
        for cells in pd.Series(numbers), list(map(str, numbers)):
            column = Column("a", cells)
            assert_array_equal(Datetime.fit(column).transform(column), expected)
        kind = Datetime.fit_numbers(numbers)
        assert_array_equal(kind.transform_numbers(numbers, 0), expected)
    for later in pd.Series(NAIVE), ["2024-03-17"]:
        with pytest.raises(ValueError, match="Column 'a' of X holds dates"):
            kind.transform(Column("a", later))
    with pytest.raises(ValueError, match=r"Column 'a' of X .*'soon'.*to_datetime"):
        Datetime.fit(Column("a", ["soon", "tomorrow"]))


def test_a_later_chunk_settles_the_order():
    first, second = (
        Column("a", ["01/02/2024", "03/04/2024"]),
        Column("a", ["13/4/2024"]),
    )
    kind = Datetime.infer(first).partial_fit(first)
    with pytest.raises(ValueError, match="day or the month"):
        kind.transform(first)
    expected = wall_seconds(pd.to_datetime(["2024-02-01", "2024-04-03"]))
    assert_array_equal(kind.partial_fit(second).transform(first), expected)


def test_only_value_errors_come_out():
    rng = np.random.default_rng(0)
    pieces = [
        *"-/.:, T_+()[]Zh年٣²\0",
        *("2024", "03", "17", "1", "0", "24", "9999", "0001", "12-31", "20240317"),
        *("Mar", "Sun", "PM", "Q", "UTC", "America/", "Etc/GMT+5", "../", "inf", "e9"),
        *("9" * 30, "13:45", " 24:59", "2024-03-17", "9999-12-31", "\ud800"),
    ]
    kinds = Datetime(), Datetime("%y %b %d", zone="Asia/Tokyo", unit=DIGITS, prefix="[")
    for _ in range(1500):
        text = "".join(
            pieces[i] for i in rng.integers(len(pieces), size=rng.integers(8))
        )
        column = Column("a", [text, text + "1"])
        for step in Datetime.infer, Datetime.fit, *(k.transform for k in kinds):
            with suppress(ValueError):
                step(column)
        for kind in kinds:
            if (quick := kind.read_cell(text)) is not None:
                assert kind.transform(Column("a", [text])) == [quick], text


@pytest.fixture(scope="module")
def night():
    return np.asarray(NEW_YORK.hour < 5)


def test_the_same_times_give_the_same_model(night):
    naive = NEW_YORK.tz_localize(None)
    digits = naive.strftime("%Y%m%d%H%M%S").astype(int)
    scores = []
    for times in naive, digits, NEW_YORK, NEW_YORK.astype(str):
        model = FocalMLPClassifier(**SMALL, random_state=0).fit(frame(times), night)
        (dates,) = model._fitted.model.encoder.extractors
        table = model._fitted.model.schema.transform(frame(times))
        assert_array_equal(dates.transform_table(table)[:, 0], NEW_YORK.hour)
        assert model.explain(frame(times[:3]))["values"].shape == (3, 1)
        scores.append(model.decision_function(frame(times)))
    assert_allclose(scores[0], scores[1])
