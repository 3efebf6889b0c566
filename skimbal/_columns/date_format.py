"""Inferring from a training column what its single strings leave open.

"01/02/24" does not say whether the day, the month or the year comes first, nor in which
century it lies. The order that parses the most days wins, and two conventions break a
tie: monthly dates have a constant day, and a year comes last unless the days then lie
far apart. A tie that remains is left open, and such cells are refused when read.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import pairwise, product

import numpy as np

from skimbal._columns.base import MAX_ERROR_SHARE, MIN_VARIED_VALUES
from skimbal._columns.date_strings import (
    DAY_FIRST,
    DURATION,
    MAX_LENGTH,
    MONTH_FIRST,
    NAMES,
    POSIX_LAST_YEAR,
    TOKEN,
    YEAR_BEFORE_NAME,
    YEAR_FIRST,
    DateFormat,
    Timestamp,
    is_year,
    numbers_and_words,
    parse_date,
    parse_day,
    split,
)
from skimbal._columns.time_zones import find_zone

# Years of two digits up to this are in the 2000s, unless the others show otherwise.
USUAL_LAST_YEAR = 30
MAX_YEARS_APART = 5  # within one run of years
# The months and weekdays of one language, and a few words such as "de" and "Uhr".
MAX_DATE_WORDS = 12 + 7 + 3


class UnknownYearError(ValueError):
    """The year may come first or last in every day of a column."""


def infer_affixes(sample: Sequence[str]) -> DateFormat | None:
    """Return the least to strip from most strings for dates to remain, if any do."""
    bare = DateFormat()
    texts = [text.strip() for text in sample if len(text) <= 2 * MAX_LENGTH]
    texts = [text for text in texts if any(map(str.isdecimal, text))]

    def n_dates(form: DateFormat) -> int:
        return sum(parse_date(text, form) is not None for text in texts)

    n_bare = n_dates(bare)
    if texts and n_bare <= len(texts) / 2:
        typical = sorted(texts, key=len)[len(texts) // 2]
        tokens = list(TOKEN.finditer(typical))
        prefixes = _shared([typical[: t.start()] for t in tokens], texts, at_end=False)
        suffixes = _shared([typical[t.end() :] for t in tokens], texts, at_end=True)
        for prefix, suffix in product(prefixes, suffixes):
            form = DateFormat(prefix=prefix, suffix=suffix)
            if parse_date(typical, form) and n_dates(form) > len(texts) / 2:
                return form
    return bare if n_bare else None


def infer_format(cells: Sequence[object], affixes: DateFormat) -> DateFormat:
    """Add the order, the century and any zone to ignore."""
    parts = [split(cell, affixes) if isinstance(cell, str) else cell for cell in cells]
    stamps = [each for each in parts if isinstance(each, Timestamp)]
    whole = [each for each in parts if isinstance(each, datetime)]
    has_times = len({stamp.time for stamp in stamps}) > 1
    order, days = _infer_order(list({stamp.day for stamp in stamps}), has_times)
    years = {day.year for day in (*whole, *days.values())}

    zones = {stamp.zone for stamp in stamps if stamp.day in days} - {""}
    zone = zones.pop() if len(zones) == 1 else ""
    return affixes._replace(
        order=order,
        last_year=_infer_last_year(years) if years else POSIX_LAST_YEAR,
        ignored_zone=zone if zone.isalpha() and not find_zone(zone) else "",
    )


def are_labels(texts: Sequence[str], form: DateFormat) -> bool:
    """Tell versions and ids from dates, where some of them parse as dates.

    A version is numbers between points, none with a leading zero. An id has a serial
    number in place of a month or a time, which sooner or later is out of range.
    """
    bare = {t: t.removeprefix(form.prefix).removesuffix(form.suffix) for t in texts}
    codes = {t: code for t, code in bare.items() if _is_code(code)}
    if len(codes) <= len(texts) / 2:
        return False
    has_affix = any(map(str.isalpha, form.prefix + form.suffix))
    is_short = max(map(len, codes.values())) <= len("10.11.12")
    is_open = form.order is None and not all(is_year(c[:4]) for c in codes.values())
    if has_affix and is_short and is_open:  # as "A-10-11-12" is
        return True
    is_unusual = has_affix or (is_short and form.order != DAY_FIRST)
    if is_unusual and all(map(_is_version, codes.values())):
        return True

    failed = [code for text, code in codes.items() if parse_date(text, form) is None]
    if has_affix or all(code[:8].isdecimal() for code in codes.values()):
        return bool(failed)
    return sum(not code.isdecimal() for code in failed) > 1 + MAX_ERROR_SHARE * len(
        codes
    )


def find_unparsed_date(sample: Sequence[str], form: DateFormat) -> str | None:
    """Return a string that does not parse, if the column is plainly of such dates."""
    few = MAX_ERROR_SHARE * len(sample)
    if len(sample) < MIN_VARIED_VALUES:
        return None
    failed, n_others = [], 0
    for text in sample:
        if parse_date(text, form) is not None:
            continue
        if _looks_like_date(text):
            failed.append(text)
        elif (n_others := n_others + 1) > few:
            return None
    words = {word.lower() for text in failed for word in numbers_and_words(text)[1]}
    if len(failed) <= few or len(words) > MAX_DATE_WORDS:
        return None
    # One word throughout, as in "3 of 12", is not the name of a month.
    is_count = len(words) == 1 and len(numbers_and_words(failed[0])[0]) == 2
    return None if is_count and len(failed) + n_others == len(sample) else failed[0]


def _is_code(text: str) -> bool:
    return text[:1].isdecimal() and ":" not in text


def _is_version(text: str) -> bool:
    fields = text[:MAX_LENGTH].split(".")
    return len(fields) > 1 and all(f.isdecimal() and f == str(int(f)) for f in fields)


def _shared(affixes: list[str], texts: Sequence[str], at_end: bool) -> list[str]:
    """Keep those that most texts have, shortest first, but not a part of a number."""
    has = str.endswith if at_end else str.startswith
    return [
        affix
        for affix in sorted({"", *affixes}, key=len)
        if (any(map(str.isalpha, affix)) or not any(map(str.isdecimal, affix)))
        and sum(has(text, affix) for text in texts) > len(texts) / 2
    ]


def _looks_like_date(text: str) -> bool:
    """Look for the numbers of a day, with a clock or in the usual shape of a date."""
    if len(text) > MAX_LENGTH:
        return False
    day = DURATION.sub(" ", text)
    numbers, words = numbers_and_words(day)
    n_words = sum(len(word) > 2 for word in words)  # a weekday and a month at most
    if n_words > 2 or ":" in day.strip(": "):
        return False
    years = list(filter(is_year, numbers))
    if day != text:
        if years or any(map(NAMES.month, words)):
            return len(years) < 2 and 0 < len(numbers) <= 3
        lengths = [len(number) for number in numbers]
        if len(numbers) == 3 or lengths in ([6], [8], [2, 2]):
            return True
    others = [number for number in numbers[:3] if number not in years]
    if len(numbers) == 2:  # a day before the name of a month
        name, year, after = day.partition(numbers[0])[2].rpartition(numbers[1])
        is_named = sum(map(str.isalpha, name)) > 2 and not after.strip()
        return (
            is_named and 0 < int(numbers[0]) < 32 and (len(year) == 2 or is_year(year))
        )
    if len(years) != 1 or len(others) != 2 or not all(0 < int(n) < 32 for n in others):
        return False
    if len(numbers) == 3:
        return not words and all(len(number) == 2 for number in others)
    has_clock = len(numbers) > 4 or any(NAMES.ampm(w) is not None for w in words)
    return (
        has_clock and int(numbers[3]) <= 24 and all(int(n) < 60 for n in numbers[4:5])
    )


def _infer_order(
    texts: Sequence[str], has_times: bool
) -> tuple[str | None, dict[str, datetime]]:
    """Return the order, if the days show it, and those that parse in it."""
    readings = {
        order: {t: day for t in texts if (day := parse_day(t, order, POSIX_LAST_YEAR))}
        for order in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST, YEAR_BEFORE_NAME)
    }
    most = max(map(len, readings.values()))
    best: dict[str, dict[str, datetime]] = {}
    for order, days in readings.items():
        if len(days) == most and days not in best.values():
            best[order] = days
    chosen = _break_tie(best, has_times) if len(best) > 1 else next(iter(best))
    days = best[chosen or next(iter(best))]
    shows_order = not days == readings[DAY_FIRST] == readings[MONTH_FIRST]
    return chosen if shows_order else None, days


def _break_tie(readings: dict[str, dict[str, datetime]], has_times: bool) -> str | None:
    days = {o: np.unique(np.array([*d.values()], "M8[D]")) for o, d in readings.items()}
    year_last = [order for order in days if order in (DAY_FIRST, MONTH_FIRST)]
    year_first = [order for order in days if order not in year_last]
    if not year_last:
        return year_first[0]

    monthly = [order for order in year_last if len(_days_of_month(days[order])) == 1]
    if len(monthly) == 1:
        own = days[monthly[0]]
        steps = np.unique(np.diff(own.astype("M8[M]")))
        is_usual_day = not has_times and _days_of_month(own) <= {1, 30, 31}
        # The days of a single month have a constant field too, and so have a year's.
        may_be_month = any(
            len(np.unique(d.astype("M8[M]"))) == 1 for d in days.values()
        )
        may_be_year = bool(year_first) and len(steps) > 1
        if is_usual_day or not (may_be_month or may_be_year):
            return monthly[0]

    usual_span = min(np.ptp(days[order]) for order in year_last)
    if year_first and (span := np.ptp(days[year_first[0]])) < usual_span:
        if 2 * span < usual_span:
            return year_first[0]
        if len(year_last) == 1 and not monthly:
            raise UnknownYearError(min(readings[year_first[0]]))
    if len(year_last) == 1:
        return year_last[0]
    return monthly[0] if len(monthly) == 1 and not may_be_month else None


def _days_of_month(days: np.ndarray) -> set[int]:
    return set(((days - days.astype("M8[M]")).astype(int) + 1).tolist())


def _infer_last_year(years: Collection[int]) -> int:
    """Put the turn of the century, for years of two digits, between the years seen."""
    seen = sorted({year % 100 for year in years})
    spans = list(pairwise([seen[-1] - 100, *seen, seen[0] + 100]))
    # A run of years that goes on into the seventies is of the last century.
    for low, high in spans:
        if high > USUAL_LAST_YEAR and low < 69 and high - low > MAX_YEARS_APART:
            return 2000 + (low + high) // 2
    _, low, high = max((b - a, a, b) for a, b in spans if a <= USUAL_LAST_YEAR)
    return 2000 + (low + high) // 2
