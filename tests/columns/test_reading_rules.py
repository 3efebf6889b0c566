"""The rules of reading, as properties of generated columns."""

import csv
import io
import json
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skimbal import FocalMLPClassifier
from skimbal._columns.schema import Table

N_ROWS = 600


def amounts(rng):
    return rng.lognormal(6, 1, N_ROWS)


def spelt(form, draw=amounts):
    return lambda rng: [form.format(value) for value in draw(rng)]


def drawn(*cells):
    return lambda rng: rng.choice(np.array(cells, object), N_ROWS).tolist()


def integers(high):
    return lambda rng: rng.integers(high, size=N_ROWS).tolist()


def days(rng):
    return np.datetime64("2024-01-01") + rng.integers(400, size=N_ROWS)


COLUMNS = {
    "floats": lambda rng: amounts(rng).round(2).tolist(),
    "small floats": lambda rng: rng.normal(size=N_ROWS).round(3).tolist(),
    "response codes": drawn("0", "5", "51", "54"),
    "booleans": drawn(True, False),
    "dollars": spelt("${:,.2f}"),
    "ringgit": spelt("RM{:,.2f}"),
    "thousands": spelt("{:,.0f}"),
    "weights": spelt("{:.1f} kg"),
    "percentages": spelt("{}%", integers(101)),
    "clock": spelt("{}:30", integers(24)),
    "dates": spelt("{}", days),
    "versions": drawn("4.1", "4.2", "4.9"),
    "many versions": spelt("4.{}", integers(10**2)),
    "ids": spelt("1_{}", integers(300)),
    "padded ids": spelt("{:05}", integers(10**4)),
    "labels": drawn("web", "agent", "None"),
}
ODD_CELLS = [
    *("STOLEN", "t", "yes", "?", "None", "", None, "REF", "ERR 7", "4.10", "007", "7"),
    *("1,234", "2,5", "1.234", "12%", "0.5", "5 kg", "5 lb", "€5", "5k", "5 CR", "<5"),
    *("PT5M", "13:45", "2024-03-17", 0.5, 3, True, 2.0**62, timedelta(1)),
]


def fit(cells, **options):
    return Table.from_training_data([{"a": cell} for cell in cells], **options)


def read(schema, X):
    """Return the values, or None if an error names the column."""
    try:
        return schema.transform(X).values
    except ValueError as error:
        assert "Column 'a'" in str(error)  # noqa: PT017
        return None


def records(cells):
    return [{"a": cell} for cell in cells]


@pytest.mark.parametrize("declared", [None, {"a": "category"}], ids=str)
@pytest.mark.parametrize("n_words", [1, 40])
@pytest.mark.parametrize("share", [0, 0.03, 0.7])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_rare_word_is_told_from_every_other_cell(name, share, n_words, declared):
    rng = np.random.default_rng(0)
    cells = np.array(COLUMNS[name](rng), object)
    others = [f"LATE{chr(65 + i % 26) * (1 + i // 26)}" for i in range(n_words)]
    is_other = rng.random(N_ROWS) < share
    cells[is_other] = rng.choice(np.array(others, object), is_other.sum())
    cells[:5], cells[5:10] = "STOLEN", None
    table = fit(cells, column_kinds=declared)
    rows = np.nan_to_num(table.values, nan=-9)
    assert_array_equal((rows == rows[0]).all(axis=1), cells == "STOLEN")
    assert_array_equal(read(table.schema, records(cells)), table.values)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("form", ["W{}", "LATE"])
def test_words_do_not_hide_the_numbers(share, form):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random(N_ROWS) < share, np.nan, amounts(rng).round(2))
    words = map(form.format, rng.integers(30, size=N_ROWS))
    table = fit(
        w if np.isnan(v) else str(v) for v, w in zip(numbers, words, strict=True)
    )
    assert table.schema.column_kinds() == {"a": "number"}
    assert_array_equal(table.values[:, 0], numbers)
    new_word, gap = read(table.schema, records(["NEW", "N/A"]))[:, 1]
    assert new_word == -1
    assert np.isnan(gap)


@pytest.mark.parametrize("declared", [None, {"a": "category"}], ids=str)
@pytest.mark.parametrize("name", ["versions", "many versions", "ids", "padded ids"])
@pytest.mark.parametrize(
    ("usual", "rare"), [("4.1", "4.10"), ("1_23", "12_3"), ("7", "007"), ("90", "90+")]
)
def test_cells_that_differ_stay_apart(name, usual, rare, declared):
    cells = [rare] * 3 + [usual] * 50 + COLUMNS[name](np.random.default_rng(0))
    rows = pd.DataFrame(fit(cells, column_kinds=declared).values)
    assert len(rows.drop_duplicates()) == len(set(cells))


@pytest.mark.parametrize("words", [[], ["LATE"] * 9], ids=["clean", "with words"])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_cell_is_read_alike_in_any_batch(name, words):
    cells = COLUMNS[name](np.random.default_rng(0)) + words
    schema = fit(cells).schema
    readable, expected = [], []
    for cell in ODD_CELLS:
        alone = read(schema, records([cell]))
        batches = [records([cell] * 25), records([cell, *cells[:40]])]
        batches += [pd.DataFrame({"a": [cell] * 2}), pl.DataFrame({"a": [cell] * 2})]
        for batch in batches:
            together = read(schema, batch)
            assert_array_equal(together if alone is None else together[:1], alone, cell)
        if alone is not None:
            readable.append(cell)
            expected.append(alone[0])
    assert_array_equal(read(schema, records(readable)), expected)


def through_csv(reader):
    return lambda frame: reader(io.StringIO(frame.to_csv(index=False)))


def through_json(**options):
    return lambda frame: json.loads(frame.to_json(orient="records", **options))


ROUTES = {
    "pandas": through_csv(pd.read_csv),
    "polars": through_csv(lambda file: pl.read_csv(file, infer_schema_length=None)),
    "csv": through_csv(lambda file: list(csv.DictReader(file))),
    "json": through_json(date_format="iso"),
}
TYPED_COLUMNS = {
    "durations": lambda rng: pd.to_timedelta(rng.normal(0, 1e5, N_ROWS).round(), "s"),
    "whole days": lambda rng: pd.to_timedelta(integers(99)(rng), "D"),
    "gaps": drawn("web", "agent", None),
    "long ids": lambda rng: [4 * 10**18 + i for i in integers(50)(rng)],
}


@pytest.mark.parametrize("training", ROUTES)
@pytest.mark.parametrize(
    "name", sorted({*COLUMNS, *TYPED_COLUMNS} - {"many versions", "ids", "padded ids"})
)
def test_a_table_is_read_alike_through_any_reader(name, training):
    cells = (COLUMNS | TYPED_COLUMNS)[name](np.random.default_rng(0))
    frame = pd.DataFrame({"a": cells, "b": np.arange(N_ROWS)})
    table = Table.from_training_data(ROUTES[training](frame))
    for later in frame, *(route(frame) for route in ROUTES.values()):
        values = read(table.schema, later)
        # To a model that was fitted on "5 days", that is a number with a unit.
        if values is not None or name != "whole days":
            assert_array_equal(values, table.values)


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["5%", "50%"], 0.5),
        (["5%", "50%"], 1),
        (["5k", "7k"], 5000),
        ([timedelta(1), timedelta(2)], 86400000),
        (["PT5M", "PT1H"], 300),
        ([5, 60], "PT5M"),
        ([0.125, 2.5], "1,234"),
        ([True, False], "t"),
        ([2**62 + 1, 2**62 + 2], 2.0**62),
        ([2**62 + 1, 2**62 + 2], "4.61169E+18"),
    ],
    ids=str,
)
def test_a_form_that_leaves_the_meaning_open_is_refused(training, later):
    schema = Table.from_training_data(pd.DataFrame({"a": training * 9})).schema
    assert read(schema, records([later])) is None
    assert read(schema, pd.DataFrame({"a": [later] * 30})) is None


@pytest.mark.parametrize(
    "form", ["HKD {:,.2f}", "R {:.0f}", "RM{:.0f}", "approx. {:.0f} units", "{:.2f}/-"]
)
def test_constant_text_does_not_hide_a_number(form):
    clean = amounts(np.random.default_rng(0)).round(2 * ("2f" in form))
    table = fit(map(form.format, clean))
    assert_array_equal(table.values, clean[:, None])
    assert read(table.schema, records([form.format(5)])) == 5


@pytest.mark.parametrize("high", [30, 300, 10**5])
@pytest.mark.parametrize("form", ["P-{:05}", "P-{}", "C{}", "ID{}", "user{}", "#{}"])
def test_ids_are_not_numbers(form, high):
    cells = spelt(form, integers(high))(np.random.default_rng(0))
    assert fit(cells * 3).schema.column_kinds() == {"a": "category"}


def test_several_currencies_are_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"Column 'a' .*'hkd' and 'sgd'"):
        fit(spelt("HKD {:.2f}")(rng) + spelt("SGD {:.2f}")(rng))


@pytest.mark.parametrize("words", [[], ["LATE"] * 9], ids=["clean", "with words"])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_later_chunk_may_hold_any_word_or_form(name, words):
    cells = COLUMNS[name](np.random.default_rng(0)) + words
    first = fit(cells)
    chunk = first.schema.partial_fit_transform(records([*cells[:9], *ODD_CELLS]))
    assert_array_equal(chunk.values[:9], first.values[:9])
    later = read(chunk.schema, records(["STOLEN", "NEW"]))
    assert_array_equal(later[0], chunk.values[9])
    if words:
        assert np.nanmax(later[0] - later[1]) > 0


def test_only_value_errors_come_of_random_cells():
    rng = np.random.default_rng(0)
    parts = [*"0159.,_ -+()%$:'eEkMPTDS<²٣\0\ud800", "000", "9" * 20, "9" * 400, "CR"]
    parts += ["RM", " days ", "inf", "nan"]
    schemas = [fit(make(rng)).schema for make in COLUMNS.values()]
    for _ in range(150):
        cells = ["".join(parts[i] for i in rng.choice(len(parts), n)) for n in range(7)]
        for kind in None, "number", "category":
            with suppress(ValueError):
                fit([*cells, *map(str, range(30))], column_kinds=kind and {"a": kind})
        for cell in *cells, 10**400:
            with suppress(ValueError):
                schemas[rng.integers(len(schemas))].transform(records([cell]))


def test_a_model_learns_from_a_word_among_numbers():
    rng = np.random.default_rng(0)
    X = np.array([amounts(rng), rng.normal(size=N_ROWS)], object).T
    X[:30, 0], X[30:60, 0], X[60:90, 0] = "STOLEN", "TIMEOUT", None
    model = FocalMLPClassifier(random_state=0).fit(X, X[:, 0] == "STOLEN")
    scores = model.decision_function(X)
    assert scores[:30].min() > scores[30:].max()
    assert_allclose(model.decision_function([tuple(X[0])]), scores[:1], atol=1e-4)
