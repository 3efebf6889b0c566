"""Parsing one cell as a number, such as "$1,200.50", "approx. 5 units" or "PT5M".

A cell may not say what it means: "1,234" is 1234 in one country and 1.234 in another,
and the "C" of "C17" may or may not be a currency. So the parser decides nothing. It
gives the value with each decimal mark, and whatever text stood around the digits.
"""

import re
from datetime import datetime, time, timedelta
from functools import lru_cache
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from skimbal._columns.cells import BOOLEAN_DIGITS, to_number, to_scalar
from skimbal._columns.date_strings import DURATION

MAX_LENGTH = 60  # which also bounds the time that a pattern may take

_NUMBER = re.compile(
    r"""'?(?P<before>[-+(]?)\ ?(?P<prefix>\D*?)\ ?(?P<sign>[-+(]?)\ ?
    (?P<digits>(?:(?<![^\W\d])[.,])?\d+(?:[.,'_\ ]\d+)*\.?)(?P<exponent>[eE][-+]?\d+|)
    (?P<close>\)?)\ ?(?P<suffix>\D*?(?:(?<=m)[23])?)(?P<after>[-)]?)""",
    re.VERBOSE,
)
# Digits are grouped in threes or, in India, in twos before the last three.
_DECIMAL = re.compile(
    r"(?:\d*|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?"
)
# These make a comma of every mark between groups, and a point of the decimal mark.
_FROM_POINT = str.maketrans("'_ ", ",,,")
_FROM_COMMA = str.maketrans("'_ .,", ",,,,.")
_TO_ASCII = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
_TO_ASCII |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # full-width forms
# The marks of "<100" and "90+".
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥]) ?|(?<=[\w%])\+(?= ?[^\W\d]|$)")

# What is plainly a currency or a unit, even in one cell. A column may teach others.
_SYMBOLS = "$¢£¤¥\u20a0-\u20bf฿"
_CURRENCY = re.compile(
    rf"[a-z]{{0,3}}[{_SYMBOLS}]|(?:rs|kr|fr)\.?"
    "|usd|eur|gbp|jpy|cny|chf|cad|aud|nzd|inr|brl|mxn|sek|nok|dkk|pln|czk|zar"
)
_UNIT = re.compile(
    rf"(?:(?:sq|fl|per)\.? )?(?:[^\W\d_]|[%‰°{_SYMBOLS}])"
    rf"(?:[^\W\d_]|[/.{_SYMBOLS}]){{0,15}}[23]?"
)

# ISO 8601, without years and months, whose lengths vary.
_ISO_DURATION = re.compile(
    r"-?P(?=.*\d)(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace(
        "#", r"(-?\d+(?:\.\d+)?)"
    )
)
_ISO_SECONDS = 7 * 86400, 86400, 3600, 60, 1


class ParsedNumber(NamedTuple):
    """A cell's value with each decimal mark, or NaN if it cannot have that mark."""

    with_point: float
    with_comma: float
    prefix: str = ""  # in lower case; also a currency that follows the number
    suffix: str = ""  # in lower case and in the singular
    is_duration: bool = False  # or a time of day, in seconds

    @property
    def is_ambiguous(self) -> bool:
        return abs(self.with_point - self.with_comma) > 0

    @property
    def unit(self) -> str:
        """All the text around the number."""
        return f"{self.prefix} {self.suffix}".strip()

    @property
    def has_usual_unit(self) -> bool:
        """Whether that text, if any, is plainly a currency or a unit."""
        return _is_usual(self.prefix, self.suffix)

    def value(self, decimal_comma: bool = False) -> float:
        """Return the value with one decimal mark, unless only the other is possible."""
        if isnan(self.with_point) or (decimal_comma and not isnan(self.with_comma)):
            return self.with_comma
        return self.with_point

    def multiplied(self, factor: float) -> "ParsedNumber":
        """Replace the suffix by the factor that it stands for."""
        point, comma = (float(f"{value * factor:.15g}") for value in self[:2])
        return ParsedNumber(point, comma, self.prefix)


NO_NUMBER = ParsedNumber(nan, nan)


def parse_number(cell: object) -> ParsedNumber:
    """Parse a cell of any type. One that holds no number gives `NO_NUMBER`."""
    scalar = cell if type(cell) is str else to_scalar(cell)
    if isinstance(scalar, str):
        return _parse_text(scalar)
    if isinstance(scalar, datetime):
        return NO_NUMBER
    # Arrow's intervals are the only tuples that are taken for cells.
    is_duration = isinstance(cell, timedelta | time | np.timedelta64 | tuple)
    return ParsedNumber(scalar, scalar, is_duration=is_duration)


def _parse_text(text: str) -> ParsedNumber:
    text = (text if text.isascii() else text.translate(_TO_ASCII)).strip()
    if text[-4:-3] != "." and "_" not in text:  # or it might have thousands
        try:
            value = float(text)
        except ValueError:
            pass
        else:
            return ParsedNumber(value, nan if "." in text else value)
    text = " ".join(text.split())
    if len(text) >= MAX_LENGTH:
        return NO_NUMBER
    text = _BOUND.sub("", text)
    if not isnan(seconds := _parse_duration(text)):
        return ParsedNumber(seconds, seconds, is_duration=True)
    if found := _NUMBER.fullmatch(text):
        return _from_match(found)
    value = to_number(BOOLEAN_DIGITS.get(text.lower()))
    return ParsedNumber(value, value)


def _from_match(found: re.Match[str]) -> ParsedNumber:
    before, prefix, sign, digits, exponent, close, suffix, after = found.groups()
    if suffix and "(" not in before + sign and not _is_usual("", suffix):
        suffix, after = suffix + after, ""  # as in "5/-" and "5 (net)"
    signs = before + sign + close + after
    if signs not in ("", "+", "-", "()"):
        return NO_NUMBER
    minus = "-" if signs in ("-", "()") else ""
    point, comma = digits.translate(_FROM_POINT), digits.translate(_FROM_COMMA)
    with_point = with_comma = nan
    if _DECIMAL.fullmatch(point):
        with_point = float(minus + point.replace(",", "") + exponent)
    if _DECIMAL.fullmatch(comma):
        with_comma = float(minus + comma.replace(",", "") + exponent)
    if isnan(with_point) and isnan(with_comma):
        return NO_NUMBER
    return ParsedNumber(with_point, with_comma, *_fold_affixes(prefix, suffix))


@lru_cache(maxsize=1024)
def _fold_affixes(prefix: str, suffix: str) -> tuple[str, str]:
    """Spell alike the text of "$5" and "5 $", or of "1 day" and "2 Days"."""
    prefix, suffix = prefix.lower(), suffix.lower().rstrip(".")
    suffix = suffix.removesuffix("s") if len(suffix) > 2 else suffix
    if prefix == "%" and not suffix:
        return "", prefix
    if not prefix and _CURRENCY.fullmatch(suffix):
        return suffix, ""
    return prefix, suffix


@lru_cache(maxsize=1024)
def _is_usual(prefix: str, suffix: str) -> bool:
    return bool(
        (not prefix or _CURRENCY.fullmatch(prefix))
        and (not suffix or _UNIT.fullmatch(suffix))
    )


def _parse_duration(text: str) -> float:
    """Return the seconds in "1:45 PM", "2 days 03:00:00" or "P2DT3H", or NaN."""
    if ":" in text and (found := DURATION.fullmatch(text)):
        days, hour, minute, second, half = found.groups("")
        hours = float(hour) % 12 + 12 * (half in "Pp") if half else float(hour)
        seconds = float(second.replace(",", ".") or 0)
        return 86400 * float(days or 0) + (3600 * hours + 60 * int(minute) + seconds)
    if "P" in text and (found := _ISO_DURATION.fullmatch(text)):
        parts = zip(found.groups("0"), _ISO_SECONDS, strict=True)
        seconds = round(sum(float(part) * size for part, size in parts), 6)
        return -seconds if text.startswith("-") else seconds
    return nan
