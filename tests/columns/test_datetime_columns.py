"""Dates in any usual spelling are read as the parsed column is."""

from contextlib import suppress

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
    **dict.fromkeys(["%y-%b-%d", "%Y%m%d", "%Y_%m_%d", "%a %d/%m/%Y"], "D"),
    **{"%A %Y-%m-%d": "D", "%Y%m%d %H%M": "min", "%Y%m%d%H%M%S+0000": "s"},
    **dict.fromkeys(["due %d/%m/%y", "dump_%Y%m%d.csv", "'%d %B %Y'"], "D"),
    **dict.fromkeys(["%d/%m/%Y - %H:%M", "%Y%m%d%H%M", "%d.%m.%Y %H.%M Uhr"], "min"),
    **dict.fromkeys(["%Y-%m-%d %H.%M", "%Y-%m-%d-%H-%M", "%d/%m/%Y %Hh%M"], "min"),
    **dict.fromkeys(["%Y-%m-%d %H:%M:%S +0000 UTC", "%Y%m%d %H:%M:%S"], "s"),
    **dict.fromkeys(["%Y-%m-%d-%H.%M.%S.%f", "%Y%m%d%H%M%S", "%Y%m%d_%H%M%S"], "s"),
    **dict.fromkeys(["%Y:%m:%d %H:%M:%S", "%Y-%m-%dT%H-%M-%S"], "s"),
    **dict.fromkeys(["%d-%b-%y %I.%M.%S.%f %p", "%b %d %Y %I:%M:%S:000%p"], "s"),
    **dict.fromkeys(["[%d/%b/%Y:%H:%M:%S +0000]", "logged at %Y-%m-%d %H:%M:%S"], "s"),
    **dict.fromkeys(["%a %b %d %Y %H:%M:%S GMT+0000 (Greenwich Mean Time)"], "s"),
    **dict.fromkeys(["%Y-%m-%dT%H:%M:%S+00:00[Etc/UTC]", "IMG_%Y%m%d%H%M%S"], "s"),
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
    column = fitted(WHEN.tz_localize("UTC"))
    zoned = WHEN.tz_localize("UTC").tz_convert("America/New_York")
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
    with pytest.raises(ValueError, match=r"Column 'a' of X .* XYZ'.*unknown"):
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
    [
        *(["May", "June"], ["10-19", "20-29"], ["2010-11", "2015-16"]),
        *(["1.2.10", "1.3.11"], ["10.11.12", "12.10.11"], ["v2024.1.3", "v2024.2.1"]),
    ],
)
def test_labels_are_not_taken_for_dates(fitted, cells):
    assert fitted(cells * 20).kind == "category"


@pytest.mark.parametrize(
    "spelling",
    [
        *("10.{a}.{b}.{c}", "10.0.{a}.{b}:80{c:02}", "{a}.{b}.{c}", "2024.{c}.{b}-rc1"),
        *("555-{c:03}-20{b:02}", "+1 ({c:03}) {b:03} 20{a:02}", "06 {a} {b} {c} 11"),
        *("INV-2024-{b:02}", "2024-{c:05}", "202403{b:02}-{c:06}", "A-{a:02}-{a}-11"),
        *("{c} Main St 20{a:02}", "Week {c} 2024", "{a}:00-{a}:{b:02}", "2024{c:04}"),
        *("2024-{a:02}-01 to 2024-{a:02}-{b:02}", "00:1a:{a:02}:{b:02}:{c:02}:4f"),
        *("{b} days {a:02}:00:00", "{a}-{b}-{c}-2024", "SEP-{c}{b}"),
        *("2{a:03}/{b:02}", "{b} yrs {a:02} mos", "S{a}E{b} 10:{b:02}", "{b} out {c}"),
        *("{c:02}-{a:02}-{c:02}", "1{a}.1{a}.{b}"),
    ],
)
def test_versions_addresses_and_ids_are_not_dates(fitted, spelling):
    fields = np.random.default_rng(0).integers(1, [13, 29, 99], size=(300, 3))
    cells = [spelling.format(a=a, b=b, c=c) for a, b, c in fields]
    assert fitted(cells * 3).kind != "date"


GERMAN = [
    "Jan",
    "Feb",
    "März",
    "Apr",
    "Mai",
    "Juni",
    "Juli",
    "Aug",
    "Sept",
    "Okt",
    "Nov",
    "Dez",
]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{t.day}. {GERMAN[t.month - 1]} {t.year}" for t in WHEN],
        [f"{t.day}-{GERMAN[t.month - 1]}-{t:%y %H:%M}" for t in WHEN],
        *map(WHEN.strftime, ["%b %d %H:%M:%S", "%Y-%j %H:%M", "%H:%M %d/%m/%Y"]),
        *map(WHEN.strftime, ["%Y/%d/%m", "%d%m%Y %H:%M", "%Y年%m月%d日 %H時%M分"]),
    ],
    ids=lambda cells: cells[0],
)
def test_dates_that_cannot_be_parsed_are_refused(fitted, cells):
    with pytest.raises(ValueError, match=r"Column 'a' of X .*to_datetime"):
        fitted(cells)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"])
@pytest.mark.parametrize(("start", "step"), [("2024-01", "5h"), ("2024-03", "D")])
def test_the_first_twelve_days_are_not_taken_for_months(fitted, spelling, start, step):
    days = pd.date_range(start, f"{start}-12", freq=step)
    with pytest.raises(ValueError, match=r"Column 'a' of X .*day or the month"):
        fitted(days.strftime(spelling + " %H:%M"))


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d-%b-%y"])
@pytest.mark.parametrize(("day", "n"), [(1, 12), (1, 40), (5, 30), (15, 12), (15, 240)])
def test_monthly_dates_have_a_constant_day(fitted, spelling, day, n):
    days = pd.date_range("2004", periods=n, freq="MS") + pd.Timedelta(days=day - 1)
    assert_array_equal(fitted(days.strftime(spelling)).values, fitted(days).values)


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%b-%y", "%y-%b-%d"]
)
def test_a_year_of_two_digits_is_found_or_refused(fitted, spelling):
    rng, n_read = np.random.default_rng(0), 0
    for n_days in rng.choice([20, 60, 365, 1500, 5000], 15):
        days = rng.integers(12_000, 20_000) + rng.integers(n_days, size=100)
        with suppress(ValueError):
            values = fitted(pd.to_datetime(days, unit="D").strftime(spelling)).values
            assert_array_equal(values, days * 86400)
            n_read += 1
    assert n_read >= 10
