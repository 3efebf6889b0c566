"""Numbers in any usual spelling are read as the clean column is."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

rng = np.random.default_rng(0)
AMOUNTS = (rng.lognormal(7, 3, 300) * rng.choice([1, 1, -1], 300)).round(2).tolist()
FEW = [5.0, 1200.0, 2500.5, -30.0] * 30


def european(value, thousands="."):
    return f"{value:_.2f}".replace(".", ",").replace("_", thousands)


SPELLINGS = {
    "plain": str,
    "padded": lambda v: f" {v:+} ",
    "scientific": lambda v: f"{v:.15E}",
    "decimal": lambda v: Decimal(str(v)),
    "thousands": lambda v: f"{v:,.2f}",
    "apostrophes": lambda v: f"CHF {v:,.2f}".replace(",", "\u2019"),
    "dollars": lambda v: f"${v:,.2f}",
    "sign first": lambda v: f"{'-' * (v < 0)}US${abs(v):,.2f}",
    "code": lambda v: f"EUR{v:.2f}",
    "accounting": lambda v: f"$ ({-v:,.2f})" if v < 0 else f"$ {v:,.2f} ",
    "trailing minus": lambda v: f"{abs(v)}{'-' * (v < 0)}",
    "unicode minus": lambda v: str(v).replace("-", "\u2212"),
    "full width": lambda v: "".join(chr(ord(c) + 0xFEE0) for c in str(v)),
    "unit": lambda v: f"{v} kg",
    "joined unit": lambda v: f"{v}m²",
    "long unit": lambda v: f"{v} sq ft",
    "decimal comma": lambda v: european(v, ""),
    "german": lambda v: european(v) + " €",
    "french": lambda v: european(v, "\u202f"),
    "brazilian": lambda v: "R$ " + european(v),
    "mixed objects": lambda v: v if v < 100 else f"{v:,}",
    "kept as text": lambda v: f"'{v}",
}


@pytest.mark.parametrize("clean", [AMOUNTS, FEW], ids=["many", "few"])
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_spelling_equals_the_clean_column(fitted, spell, clean):
    cells = ["?", None, "oops", *map(spell, clean)]
    expected = [np.nan] * 3 + clean
    column = fitted(cells)
    assert column.kind == "number"
    assert column.schema.takes_matrix
    assert_array_equal(column.values, expected)
    assert_array_equal(column.read_singly(cells[:20]), expected[:20])
    assert_array_equal(column.read(clean), clean)
    assert_array_equal(fitted(clean).read(cells[3:]), clean)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "12,345"], [1234, 12345]),
        (["1,234", 2.5], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "12.345"], [1.234, 12.345]),
        (["1.234", "987"], [1.234, 987]),
        (["1.234", *map(str, range(980, 990))], [1234, *range(980, 990)]),
        (["1.1K", "950", "3M", "2.5b", "10k+"], [1100, 950, 3e6, 2.5e9, 1e4]),
        (["1.234K", *map(str, range(980, 990))], [1234, *range(980, 990)]),
        (["$1.2M", "$950,000"], [1.2e6, 950000]),
        (["5 m", "7 m"], [5, 7]),
        (["18", "90+", "<10", "> 300", "≥1,000.5"], [18, 90, 10, 300, 1000.5]),
        (["2 years", "10+ years", "< 1 year"], [2, 10, 1]),
        (["5.00", "5.00 CR"], [5, -5]),
        (["$5.00", "$5.00 Dr"], [5, -5]),
        (["5.00 CR", "5.00 DR", "0.00"], [5, -5, 0]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["12,34,567", "1,000"], [1234567, 1000]),
        (["12.5%", "3 %", "0"], [12.5, 3, 0]),
        (["1 day", "2 days"], [1, 2]),
        (["TRUE", "false", "N/A"], [1, 0, np.nan]),
        (["9:30", "1:00:05 PM", "1 days 00:00:01"], [34200, 46805, 86401]),
        (["1", "2", "?", "?", "#N/A", " "], [1, 2] + [np.nan] * 4),
    ],
)
def test_the_convention_is_fixed_at_fit(fitted, cells, expected):
    column = fitted(cells * 10)
    assert column.kind == "number"
    assert_array_equal(column.read_singly(cells), expected)


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("{} kg", "{} lb", "different units"),
        ("{}kg", "{}g", "different units"),
        ("${}", "€{}", "different units"),
        ("{}", "{}.5 m", "different units"),
        ("{}.5", "{},5", "two ways"),
    ],
)
def test_what_cannot_be_reconciled_is_refused(fitted, one, other, message):
    first = [one.format(i) for i in range(1, 60)]
    second = [other.format(i) for i in range(1, 60)]
    if message == "two ways":
        second.append("1,234")
    with pytest.raises(ValueError, match=f"Column 'a' of X .*{message}"):
        fitted(first + second)
    if message == "two ways":
        first.append("0.125")
    with pytest.raises(ValueError, match=f"Column 'a' of X .*{message}"):
        fitted(first).read(second)


def test_a_few_typos_are_unparseable_and_not_units(fitted):
    column = fitted(["12x", "3o", *AMOUNTS])
    assert_array_equal(column.values, [np.nan, np.nan, *AMOUNTS])


def test_shares_and_percentages_are_not_confused(fitted):
    with pytest.raises(ValueError, match=r"Column 'a' of X .*'%'"):
        fitted([0.1, 0.2]).read(["10%"])
    with pytest.raises(ValueError, match=r"Column 'a' of X .*shares"):
        fitted(["10%", "20%"]).read([0.1])


def test_booleans_may_come_later_as_words(fitted):
    assert_array_equal(fitted([True, False]).read(["Yes", "no", "TRUE"]), [1, 0, 1])
    assert_array_equal(fitted(["Yes", "No"] * 2).read([True, False]), [1, 0])


def test_a_column_of_something_else_is_refused(fitted):
    column = fitted(AMOUNTS)
    for cells in ["many"] * 50, pd.date_range("2024", periods=2):
        with pytest.raises(ValueError, match="Column 'a' of X"):
            column.read(cells)
    assert np.isnan(column.read(["?"] * 50)).all()


def test_raw_columns_are_not_interpreted(fitted):
    with pytest.raises(ValueError, match="Column 'a' of X has type"):
        fitted(["$1", "$2"], raw=True)
    assert_array_equal(fitted([3, 3], raw=True).values, [3, 3])


@pytest.mark.parametrize(("odd", "value"), [("150", 150), ("12,5", 12.5)])
def test_one_cell_does_not_turn_decimals_into_thousands(fitted, odd, value):
    clean = np.random.default_rng(0).uniform(1, 200, 500).round(3)
    column = fitted(["?", odd, *(f"{v:.3f}" for v in clean)])
    assert_array_equal(column.values, [np.nan, value, *clean])
    assert_array_equal(column.read(clean), clean)


def test_a_guess_of_thousands_is_not_contradicted_in_silence(fitted):
    column = fitted(["1,234", "12,345"])
    assert_array_equal(column.read([1234, 5, "1,234.5"]), [1234, 5, 1234.5])
    for later in [1.234], ["2,5"], [1.234, "?"]:
        with pytest.raises(ValueError, match=r"Column 'a' of X .*parsed numbers"):
            column.read(later)
    with pytest.raises(ValueError, match=r"Column 'a' of X .*parsed numbers"):
        fitted(["1.234", "1.234.567"]).read([1.234])


@pytest.mark.parametrize(
    ("training", "later"),
    [
        (["5.00", "6.00"], ["5.00 CR"]),
        (["5.00", "6.00 CR"], ["5.00 DR"]),
        (["5.00 CR", "6.00 DR"], ["5.00"]),
        (["5.00 CR", "6.00 DR"], [5.0]),
        (["5", "6"], ["5k"]),
    ],
)
def test_a_sign_or_size_that_training_lacked_is_refused(fitted, training, later):
    column = fitted(training)
    with pytest.raises(ValueError, match="Column 'a' of X"):
        column.read(later)


@pytest.mark.parametrize(
    "cells",
    [
        [(19000 + day) * 86400 * 10**9 for day in range(99)] * 9,
        [17 * 10**17 + i // 2 * 10**9 + i for i in range(99)] * 9,
        [2**62 + 1000003 * i for i in range(99)] * 9,
        [2**60 + i for i in range(999)],
    ],
    ids=["days", "close instants", "ids apart", "ids that do not repeat"],
)
def test_large_integers_are_numbers(fitted, cells):
    for form in cells, list(map(str, cells)):
        column = fitted(form)
        assert column.kind == "number"
        assert column.schema.takes_matrix
        assert_array_equal(column.values, np.array(cells, float))
