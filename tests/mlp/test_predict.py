"""Every quick route to a score gives what the plain one does."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skimbal import FocalMLPClassifier
from skimbal._columns.base import Unused
from skimbal._columns.categorical import Categorical, NumericCategorical
from skimbal._columns.containers import Column
from skimbal._columns.date_strings import MONTH_FIRST
from skimbal._columns.datetime import Datetime
from skimbal._columns.numeric import Numeric, RawNumeric
from skimbal._columns.schema import Table
from skimbal._utils.namespace import NUMPY, KeyIndex


@pytest.fixture(scope="module", params=[2, 3])
def fitted(request):
    """A model with every sort of feature, and new rows with new levels and gaps."""
    rng, n = np.random.default_rng(0), 3300
    shop, till, hours = (rng.integers(most, size=n) for most in (40, 30, 9000))
    paid = pd.Timestamp("2024") + pd.to_timedelta(hours, "h")
    X = pd.DataFrame(
        {
            "shop": [f"S{i}" for i in shop],
            "till": till,
            "paid": paid.strftime("%d/%m/%Y %H:%M"),
            "due": paid + pd.to_timedelta(rng.integers(9, size=n), "D"),
            "amount": [f"${a:,.2f}" for a in rng.lognormal(6, size=n)],
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "note": [f"about item w{i % 31} and w{i % 47}" for i in range(n)],
            "flag": rng.random(n) < 0.5,
        }
    )
    risk = (shop % 5 == 0) * 1 + (till % 4 == 0) + ((shop + till) % 3 == 0)
    risk += (paid.hour < 6) * 1 + (paid.day < 8)
    y = np.digitize(risk, [2, 3][3 - request.param :])
    model = FocalMLPClassifier(random_state=0).fit(X[:3000], y[:3000])
    new = X[3000:].reset_index(drop=True)
    new.loc[:9, ["shop", "till"]] = "new", 99
    new.loc[10:19, ["shop", "paid", "due", "amount", "note"]] = None
    return model, new


def test_a_large_batch_equals_the_forward_pass_of_small_ones(fitted):
    model, X = fitted
    sorts = {type(each).__name__ for each in model._fitted.model.encoder.extractors}
    assert sorts == {"DateFeatures", "TargetEncoder", "TextEncoder"}
    small = [model.decision_function(X[i : i + 50]) for i in range(0, len(X), 50)]
    assert_allclose(model.decision_function(X), np.concatenate(small), atol=2e-5)


def test_one_row_in_any_form_scores_as_it_does_among_a_few(fitted):
    model, X = fitted
    expected, records = model.decision_function(X[:40]), X.to_dict("records")
    frame = pl.from_pandas(X)
    for i in range(40):
        for row in [records[i]], X[i : i + 1], frame[i : i + 1]:
            assert_array_equal(model.decision_function(row)[0], expected[i])


def test_one_row_is_checked_as_many_are(fitted):
    model, X = fitted
    record = X[50:51].to_dict("records")[0]
    with pytest.raises(ValueError, match="'age' of X holds inf"):
        model.predict([record | {"age": np.inf}])
    with pytest.raises(ValueError, match="no key 'shop'"):
        model.predict([{"age": 1}])
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:1, ::-1])


KINDS = [
    *(Numeric(), Numeric(decimal_comma=True), Numeric(unit="$"), Numeric(unit="%")),
    *(Numeric(unit=None, had_unparseable=True), Numeric(guessed_thousands=True)),
    *(Numeric(multipliers=(("cr", 1.0), ("dr", -1.0))), RawNumeric(), Unused()),
    *(
        Datetime(),
        Datetime(MONTH_FIRST),
        Datetime(ignored_zone="XYZ"),
        NumericCategorical(),
    ),
    *(Categorical(("a", "b")), Categorical(("1", "2", "yes"))),
]
CELLS = [
    *(None, np.nan, pd.NA, pd.NaT, 0, 2, 0.5, True, np.float32(0.1), Decimal("1.5")),
    *("", " ", "?", "a", " B", "yes", "2", "0.5", "1,234", "1.234", "2,5", "$5", "5%"),
    *("5 kg", "5k", "7 DR", "01/02/2024", "13/02/2024", "2024-02-01", "2024-13-45"),
    *("2024-02-01 10:00 XYZ", date(2024, 2, 1), datetime(2024, 2, 1, tzinfo=UTC)),
]


@pytest.mark.parametrize("kind", KINDS)
def test_a_cell_that_is_read_alone_is_read_as_in_a_column(kind):
    for cell in CELLS:
        if (quick := kind.read_cell(cell)) is not None:
            assert_array_equal(kind.transform(Column("x", [cell])), [quick], repr(cell))


@pytest.mark.parametrize("n_known", [1, 7, 5000])
def test_an_index_finds_what_a_dict_does(n_known):
    rng = np.random.default_rng(0)
    pool = np.r_[0.0, -0.0, np.arange(1, 4000), rng.normal(size=4000) * 1e15]
    known = np.unique(np.r_[0.0, rng.choice(pool, n_known - 1)])
    positions = {key: i for i, key in enumerate(known)}
    expected = [positions.get(key, len(known)) for key in pool]
    found = KeyIndex((known, known[:1])).find(NUMPY, np.array([pool, pool]))
    assert_array_equal(found[0], expected)
    assert_array_equal(found[1], len(known) + 1 + (pool != known[0]))


def test_equal_rows_tie_wherever_they_stand_in_a_batch(fitted):
    model, X = fitted
    expected = model.decision_function(X)
    for n_rows in 65, 203, 1001:
        rows = np.random.default_rng(n_rows).integers(12, size=n_rows)
        assert_array_equal(model.decision_function(X.iloc[rows]), expected[rows])


def test_one_row_of_a_frame_keeps_levels_of_any_type():
    row = np.arange(60)
    X = pd.DataFrame(
        {
            "text": np.where(row % 2, "a", "b"),
            "single": pd.Categorical(np.float32([0.1, 0.2, 0.3])[row % 3]),
            "wait": pd.to_timedelta(row % 4 * 1_000_001_001, "ns"),
        }
    )
    table = Table.from_training_data(X, categorical_features=["wait"])
    for i in range(12):
        assert_array_equal(
            table.schema.transform(X[i : i + 1]).values, table.values[[i]]
        )
