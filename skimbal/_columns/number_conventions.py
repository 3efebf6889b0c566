"""What a training column shows of how its numbers are written, and whether they are.

Each function looks at the column's different cells, as `parse_number` gave them.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import isnan
from string import digits
from typing import TypeAlias

import numpy as np

from skimbal._columns.base import MAX_ERROR_SHARE, MIN_VARIED_VALUES, ParseResult
from skimbal._columns.categorical import floats_merge_ids
from skimbal._columns.cells import EXACT_INTEGERS
from skimbal._columns.number_parser import NO_NUMBER, ParsedNumber

Numbers: TypeAlias = Sequence[ParsedNumber]
Multipliers: TypeAlias = tuple[tuple[str, float], ...]  # each suffix and its factor

MAX_UNITS = 8
# So many whole numbers such as "987" show that the mark in "1.234" is for thousands.
MIN_HUNDREDS = 10
# One different cell in so many may be a typo, such as "2,5" among the likes of "1.234".
CELLS_PER_TYPO = 200

MAGNITUDES = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6}
MAGNITUDES |= {"b": 1e9, "bn": 1e9, "billion": 1e9}
CREDIT_DEBIT = {"cr", "dr"}
PERCENTAGES = {"%", "‰"}
# The suffixes without which a number is another number.
SCALING_SUFFIXES = {*MAGNITUDES, *CREDIT_DEBIT, *PERCENTAGES}
# "5 m" may be metres, and "12B" a seat.
DOUBTFUL_MAGNITUDES = {"m", "b"}
# These follow the number of a label, as do capital letters.
_LABEL_SUFFIXES = {"", *"abcdef", "st", "nd", "rd", "th"}


# Decimal marks


def has_decimal_comma(numbers: Numbers) -> bool:
    """Decide by the values that allow only one mark, and else by their sizes."""
    n_points, n_commas = _count_decimal_marks(numbers)
    if n_points:
        return n_commas > n_points
    if not _commas_are_typos(numbers, n_commas):
        return True
    is_small = all(abs(n.with_point) < 1000 for n in numbers if n.is_ambiguous)
    return _n_ambiguous_points(numbers) > 0 and is_small and _has_many_hundreds(numbers)


def guesses_thousands(numbers: Numbers, comma: bool) -> bool:
    """Return whether a mark is taken for thousands, with no decimals to confirm it."""
    if not any(n.is_ambiguous and abs(n.value(comma)) >= 1000 for n in numbers):
        return False
    n_points, n_commas = _count_decimal_marks(numbers)
    if n_points or any(n.value(comma) % 1 > 0 for n in numbers):
        return False
    # pandas reads "1.234" as a fraction, whatever the other cells show.
    return comma or not (n_commas or _has_many_hundreds(numbers))


def mixes_decimal_marks(numbers: Numbers, comma: bool) -> bool:
    """Return whether more cells than typos would explain have the other mark."""
    n_points, n_commas = _count_decimal_marks(numbers)
    if (n_points if comma else n_commas) <= MAX_ERROR_SHARE * (n_points + n_commas):
        return False
    return comma or not _commas_are_typos(numbers, n_commas)


def has_only_small_fractions(values: np.ndarray) -> bool:
    """Return whether 1.234 would be at home among some values, and 1234 would not."""
    if np.fmax.reduce(np.abs(values), initial=0) >= 1000:
        return False
    return bool((np.abs(values - values.round(2)) > 0).any())


def _count_decimal_marks(numbers: Numbers) -> tuple[int, int]:
    """Count the values that can only have a decimal point, and a decimal comma."""
    counts = Counter((isnan(n.with_point), isnan(n.with_comma)) for n in numbers)
    return counts[False, True], counts[True, False]


def _n_ambiguous_points(numbers: Numbers) -> int:
    """Count the values such as "1.234"."""
    return sum(abs(n.with_comma) > abs(n.with_point) for n in numbers)


def _commas_are_typos(numbers: Numbers, n_commas: int) -> bool:
    return n_commas * CELLS_PER_TYPO <= _n_ambiguous_points(numbers)


def _has_many_hundreds(numbers: Numbers) -> bool:
    count = sum(100 <= abs(n.with_point) == abs(n.with_comma) < 1000 for n in numbers)
    return count >= max(MIN_HUNDREDS, MAX_ERROR_SHARE * len(numbers))


# Prefixes and suffixes


def without_labels(numbers: Numbers, cells: Sequence[object]) -> list[ParsedNumber]:
    """Take the numbers out of cells such as "C17", but leave those such as "RM5.20"."""
    positions = defaultdict(list)
    for i, n in enumerate(numbers):
        # Even a currency begins an id, if only a whole number follows it directly.
        if not n.has_usual_unit or (n.prefix.isalpha() and str(cells[i]).isalnum()):
            positions[n.unit].append(i)
    kept = list(numbers)
    for own in positions.values():
        if not _are_quantities([numbers[i] for i in own], [str(cells[i]) for i in own]):
            for i in own:
                kept[i] = NO_NUMBER
    return kept


def _are_quantities(numbers: Numbers, texts: Sequence[str]) -> bool:
    """Tell amounts from ids, among cells with the same text around their digits."""
    if len(numbers) < MIN_VARIED_VALUES:
        return False
    if any(n.with_point != n.with_comma for n in numbers):  # fractions or thousands
        return True
    if any(map(_is_padded, texts)):
        return False
    values, first = np.array([n.with_point for n in numbers]), numbers[0]
    low, middle, high = np.quantile(values, [0, 0.5, 1], method="lower").tolist()
    if " " not in texts[0].strip():
        # Ids are spread evenly over their range, and amounts crowd at its low end.
        is_like_currency = 1 < len(first.unit) <= len("USD")
        return is_like_currency and middle - low < (high - low) / 4 and low >= 0
    # Ids are counted off one by one, or all have as many digits.
    are_ids = high - low < 2 * len(values) or len(set(map(len, texts))) == 1
    return bool(first.suffix) or not are_ids


def infer_multipliers(numbers: Numbers, cells: Sequence[object]) -> Multipliers:
    """Find the suffixes that give a sign, as "CR" does, or a magnitude, as "K" does."""
    found = {n.suffix for n in numbers if n.suffix or abs(n.value()) > 0}
    if found & CREDIT_DEBIT and found <= {"", *CREDIT_DEBIT}:
        # Of two forms, the last is negative. A third is refused.
        return tuple(zip(sorted(found)[-2:], (1.0, -1.0), strict=False))
    if len(found & {"", *MAGNITUDES}) < 2:
        return ()
    are_millions = (  # as "1.2M" is
        n.suffix in MAGNITUDES and n.with_point != n.with_comma and str(cell).isupper()
        for n, cell in zip(numbers, cells, strict=True)
    )
    if found & ({*MAGNITUDES} - DOUBTFUL_MAGNITUDES) or any(are_millions):
        # Among many other suffixes, as of the seats "12A" to "12K", these are labels.
        n_others = sum(n.suffix not in ("", *MAGNITUDES) for n in numbers)
        if n_others <= MAX_ERROR_SHARE * len(numbers):
            return (("", 1.0), *MAGNITUDES.items())
    return ()


def infer_unit(numbers: Numbers) -> tuple[str, int]:
    """Return the column's unit, and how many cells cannot be read in it."""
    units = Counter(n.unit for n in numbers if n.prefix or n.suffix)
    if not units:
        return "", 0
    n_plain = sum(not n.unit and abs(n.value()) > 0 for n in numbers)
    unit = max(sorted(units), key=units.__getitem__)
    suffix, n_others = unit.split()[-1], units.total() - units[unit]
    is_doubtful = n_others > 0 or suffix in SCALING_SUFFIXES
    if is_doubtful and units.total() <= MAX_ERROR_SHARE * n_plain:
        return "", units.total()
    return unit, n_others + n_plain * (suffix in MAGNITUDES)


# Codes


def are_labels(numbers: Numbers, cells: Sequence[object]) -> bool:
    """Tell "12A", "2nd" or "5 Mill Lane" from quantities in several units."""
    if len({n.unit for n in numbers} - {""}) > MAX_UNITS:
        return True
    pairs = zip(numbers, map(str, cells), strict=True)
    marks = [_is_label(n, text) for n, text in pairs if not isnan(n.value())]
    return sum(marks) >= 0.9 * len(marks)


def _is_label(number: ParsedNumber, text: str) -> bool:
    if not number.has_usual_unit:
        return not (number.value() % 1 and " " in text)
    rest = text.lstrip(digits)
    return rest in _LABEL_SUFFIXES or (rest.isalpha() and rest.isupper())


def are_codes(parsed: ParseResult) -> bool:
    """Look for leading zeros, codes such as "V57", and very long ids."""
    column, is_number = parsed.column, ~np.isnan(parsed.numbers)
    cells, n_values = column.unique.values, is_number.sum()
    n_typos = len(cells) / CELLS_PER_TYPO
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    if sum(t.startswith("0") and t.isdecimal() and t != "0" for t in texts) > n_typos:
        return True
    if n_values <= column.unique.counts[is_number].sum() / 2:
        codes = [word for word in parsed.unparseable if any(map(str.isdigit, word))]
        n_lettered = sum(code.lstrip()[0].isalpha() for code in codes)
        # References such as "VOID-123" do not repeat, whereas a list's codes do.
        repeat = sum(map(parsed.unparseable.__getitem__, codes)) >= 2 * len(codes)
        if (repeat and n_lettered > max(1, n_typos)) or len(codes) > max(
            1, n_values / 4
        ):
            return True
    is_long = (np.abs(parsed.numbers) >= EXACT_INTEGERS).any()
    return bool(is_long) and floats_merge_ids(column)


def _is_padded(text: str) -> bool:
    number = "".join(filter(str.isdecimal, text))
    return number.startswith("0") and number != "0"
