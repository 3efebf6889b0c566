"""Dates in any usual spelling are read as the parsed column is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

SECONDS = 1.6e9 + np.random.default_rng(0).integers(10**8, size=200)
WHEN = pd.to_datetime(SECONDS, unit="s")
DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
    *("%d-%m-%y", "%m/%d/%y", "%y/%m/%d", "%d-%b-%y", "%d%b%Y", "%B %d, %Y"),
    *("%A, %d %B %Y", "%Y年%m月%d日"),
]
FORMATS = {
    **dict.fromkeys(DAYS, "D"),
    **dict.fromkeys(["%Y-%m", "%b %Y", "%m/%Y", "%b-%y"], "M"),
    **dict.fromkeys(["01/%m/%Y", "%m/01/%Y", "01/%m/%y"], "M"),
    **dict.fromkeys(["%d/%m/%Y %H:%M", "%b %d, %Y at %I:%M %p"], "min"),
    **dict.fromkeys(["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%c"], "s"),
    **dict.fromkeys(["%m/%d/%Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT"], "s"),
    **dict.fromkeys(["%d/%b/%Y:%H:%M:%S +0000", "%Y%m%dT%H%M%S"], "s"),
    **dict.fromkeys(["%d%b%Y:%H:%M:%S", "%d%b%y:%H:%M:%S"], "s"),
    **dict.fromkeys(["%Y-%m-%d %H:%M:%S IST", "%d/%m/%Y %H:%M:%S AEST"], "s"),
}


@pytest.mark.parametrize(("spelling", "unit"), FORMATS.items())
def test_a_spelling_equals_the_parsed_column(fitted, spelling, unit):
    parsed = WHEN.to_period(unit).to_timestamp()
    cells = ["?", None, "soon", *WHEN.strftime(spelling)]
    expected = np.r_[[np.nan] * 3, fitted(parsed).values]
    column = fitted(cells)
    assert column.kind == "date"
    assert_array_equal(column.values, expected)
    assert_array_equal(column.read_singly(cells[:30]), expected[:30])
    assert_array_equal(column.read(parsed), expected[3:])


def test_other_forms_of_an_instant_are_equal(fitted):
    column, zoned = fitted(WHEN), WHEN.tz_localize("UTC").tz_convert("America/New_York")
    for same in (
        WHEN.as_unit("ns"),
        WHEN.astype(str),
        pd.Series(WHEN.to_pydatetime(), dtype=object),
        zoned,
        zoned.astype(str),
        zoned.strftime("%d %b %Y %H:%M:%S %z"),
        zoned.strftime("%Y-%m-%d %H:%M:%S %Z"),
    ):
        assert_array_equal(column.read(same), SECONDS)
        assert_array_equal(fitted(same).values, SECONDS)
    assert_array_equal(column.read(WHEN.date), SECONDS // 86400 * 86400)
    assert_array_equal(column.read_singly(WHEN.to_numpy()[:3]), SECONDS[:3])
    assert np.isnan(column.read([np.nan])).all()


def test_an_order_that_no_cell_shows_is_refused(fitted):
    message = r"Column 'a' of X .*'01/02/2024'.*to_datetime"
    with pytest.raises(ValueError, match=message):
        fitted(["01/02/2024", "03/04/2024"])
    with pytest.raises(ValueError, match=message):
        fitted(WHEN).read(["01/02/2024"])


def test_mixed_orders_are_refused(fitted):
    day, month = WHEN.strftime("%d/%m/%Y"), WHEN.strftime("%m/%d/%Y")
    with pytest.raises(ValueError, match=r"Column 'a' of X .*order"):
        fitted([*day, *month[:50]])
    with pytest.raises(ValueError, match=r"Column 'a' of X .*order"):
        fitted(day).read(month)


@pytest.mark.parametrize("unparseable", [[], ["soon"]])
@pytest.mark.parametrize("cells", [[1_700_000_000], [45000.5], ["1700000000"]])
def test_numbers_in_a_date_column_are_refused(fitted, cells, unparseable):
    with pytest.raises(ValueError, match="Column 'a' of X holds numbers"):
        fitted([*WHEN.astype(str), *unparseable]).read(cells)


def test_an_unknown_zone_beside_another_is_named(fitted):
    unknown = WHEN.strftime("%Y-%m-%d %H:%M XYZ")
    with pytest.raises(ValueError, match=r"Column 'a' of X .*'XYZ'"):
        fitted([*unknown, "2024-01-01 10:00 UTC"])
    for later in ["2024-01-01T10:00Z"], WHEN.tz_localize("UTC"):
        with pytest.raises(ValueError, match=r"Column 'a' of X .*'XYZ'"):
            fitted(unknown).read(later)


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d-%b-%y", "%d%b%y"])
@pytest.mark.parametrize(
    "years",
    [range(1925, 2006), range(1940, 1966), range(2024, 2056), [1955, 1970, 2023]],
)
def test_the_century_is_fixed_at_fit(fitted, spelling, years):
    days = pd.to_datetime([f"{year}-03-25" for year in years])
    cells = days.strftime(spelling).str.upper()
    assert_array_equal(fitted(cells).read_singly(cells), fitted(days).values)


@pytest.mark.parametrize(
    "cells",
    [["May", "June"], ["1.2.10", "1.3.11"], ["10-19", "20-29"], ["2010-11", "2015-16"]],
)
def test_labels_are_not_taken_for_dates(fitted, cells):
    assert fitted(cells * 20).kind == "category"
