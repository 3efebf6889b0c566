"""Numbers as people and spreadsheets write them."""

import re
from math import isnan, nan
from typing import NamedTuple

from skimbal._columns.moments import clock_seconds

_SYMBOLS = "$¢£¤¥\u20a0-\u20bf฿"
_CODES = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR"
_WORD = rf"(?:[^\W\d_]|[%‰°{_SYMBOLS}])(?:[^\W\d_]|[/.{_SYMBOLS}]){{0,15}}"
_NUMERAL = re.compile(
    rf"""'?(?P<before>[-+(]?)\ ?
    (?P<currency>[A-Z]{{0,3}}[{_SYMBOLS}]|%
        |(?:{_CODES}|Rs\.?|kr\.?|Fr\.)(?=[-\ ]|[\d,]+[.,]\d)|)\ ?
    (?P<sign>[-+(]?)\ ?
    (?P<digits>[.,]?\d+(?:[.,'_\ ]\d+)*\.?)(?P<exponent>[eE][-+]?\d+|)(?P<close>\)?)\ ?
    (?P<unit>(?:sq\.?\ |fl\.?\ |per\ )?{_WORD}(?:(?<=m)[23])?|)
    (?P<after>[-)]?)""",
    re.VERBOSE,
)
# Thousands come in threes or, in India, in twos before the last three.
_WHOLE = r"\d*|[1-9]\d{0,2}(?:[G]\d{3})+|[1-9]\d?(?:[G]\d\d)+[G]\d{3}"
_WITH_POINT = re.compile(rf"(?:{_WHOLE})(?:\.\d*)?".replace("G", ",'_ "))
_WITH_COMMA = re.compile(rf"(?:{_WHOLE})(?:,\d*)?".replace("G", ".'_ "))
_FROM_POINT = str.maketrans("", "", ",'_ ")
_FROM_COMMA = str.maketrans(",", ".", ".'_ ")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
_TYPOGRAPHY |= {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # full-width forms
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥]) ?|(?<=[\w%])\+(?= ?[^\W\d]|$)")
_CURRENCY = re.compile(rf"^(?:\S+ |\S*[{_SYMBOLS}]$|(?:{_CODES}|rs|kr|fr)\.?$)", re.I)
_TRUTHS = {"true": 1.0, "false": 0.0}


class Numeral(NamedTuple):
    """A cell's value by each convention, or NaN by one that cannot have written it."""

    with_point: float
    with_comma: float
    unit: str = ""  # or a currency, in lower case and in the singular

    @property
    def is_ambiguous(self) -> bool:
        return abs(self.with_point - self.with_comma) > 0

    @property
    def suffix(self) -> str:
        """The unit without its currency, as in "$1.2K"."""
        return _CURRENCY.sub("", self.unit) if self.unit else ""

    def times(self, factor: float) -> "Numeral":
        """Replace the suffix by the factor that it stands for."""
        point, comma = (float(f"{value * factor:.15g}") for value in self[:2])
        return Numeral(point, comma, self.unit.removesuffix(self.suffix).strip())

    def value(self, decimal_comma: bool) -> float:
        """Read the cell by a convention, unless it can only be of the other."""
        if isnan(self.with_point) or (decimal_comma and not isnan(self.with_comma)):
            return self.with_comma
        return self.with_point


NO_NUMERAL = Numeral(nan, nan)


def is_bound(text: str) -> bool:
    """Return whether text is marked as "<100" and "90+" are."""
    return bool(_BOUND.search(text.strip()))


def parse_numeral(text: str) -> Numeral:
    """Read text such as "1,234.50", "(12 €)", "5 kg", "90+", "TRUE" or "13:45"."""
    text = (text if text.isascii() else text.translate(_TYPOGRAPHY)).strip()
    text = _BOUND.sub("", text)
    if text[-4:-3] != "." and "_" not in text:  # or it might be thousands
        try:
            value = float(text)
        except ValueError:
            pass
        else:
            return Numeral(value, nan if "." in text else value)
    found = _NUMERAL.fullmatch(" ".join(text.split())) if len(text) < 60 else None
    if found is None:
        value = clock_seconds(text) if ":" in text else _TRUTHS.get(text.lower(), nan)
        return Numeral(value, value)
    before, currency, sign, digits, exponent, close, unit, after = found.groups()
    marks = before + sign + close + after
    if marks not in ("", "+", "-", "()"):
        return NO_NUMERAL
    minus = "-" if marks in ("-", "()") else ""
    with_point = with_comma = nan
    if _WITH_POINT.fullmatch(digits):
        with_point = float(minus + digits.translate(_FROM_POINT) + exponent)
    if _WITH_COMMA.fullmatch(digits):
        with_comma = float(minus + digits.translate(_FROM_COMMA) + exponent)
    if isnan(with_point) and isnan(with_comma):
        return NO_NUMERAL
    unit = unit.lower().rstrip(".")
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    return Numeral(with_point, with_comma, f"{currency.lower()} {unit}".strip())
