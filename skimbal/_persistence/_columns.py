"""Format 4's records of columns.

Each `get` gives the value by which a model read its columns before that field existed.
"""

from collections.abc import Callable

from skimbal._persistence.state import State, tagged


def _schema(old: State) -> State:
    return tagged(
        "Schema",
        header=old["header"],
        kinds=old["kinds"],
        default_kind=old.get("usual", tagged("RawNumeric")),
        raw=old["raw"],
        unused=old.get("unused"),
        had_strings=old.get("written"),
    )


def _numeric(old: State) -> State:
    return tagged(
        "Numeric",
        decimal_comma=old["decimal_comma"],
        unit=old["unit"],
        had_unparseable=old["had_strays"],
        multipliers=old.get("factors", ()),
        guessed_thousands=old.get("guessed_thousands", False),
    )


def _datetime(old: State) -> State:
    return tagged(
        "Datetime",
        order=old["order"],
        had_unparseable=old["had_strays"],
        sentinels=old.get("sentinels", ()),
        last_year=old.get("last_year", 2068),
        ignored_zone=old.get("ignored_zone", ""),
    )


UPGRADES: dict[str, Callable[[State], object]] = {
    "Schema": _schema,
    "Quantity": _numeric,
    "Date": _datetime,
    "LevelList": lambda old: tagged("Categorical", categories=old["levels"]),
    "NumericCode": lambda old: tagged("NumericCategorical"),
    # The kinds of formats 1 and 2, which parsed nothing.
    "Number": lambda old: tagged("RawNumeric"),
    "Category": lambda old: tagged("LegacyCategorical", categories=old["levels"]),
}
