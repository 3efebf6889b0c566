"""One column of a data frame, read as numbers or as positions among known values."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.preprocessing import OneHotEncoder

MIN_LEVEL_ROWS = 5
MAX_LEVELS = 256


def frequent_values(column: nw.Series[Any]) -> list[Any] | None:
    """Return the values to learn from, or None if the column is to be read as numbers.

    Text counts as numbers if it all spells them, and most rows have a rare value.
    """
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum, nw.Object):
        return None
    values = np.fromiter(column.drop_nulls().to_list(), object)
    if not len(values):
        return []
    is_text = any(isinstance(value, str) for value in values)
    if column.dtype == nw.Object and not is_text and _are_numbers(values):
        return None
    encoder = OneHotEncoder(min_frequency=MIN_LEVEL_ROWS, max_categories=MAX_LEVELS)
    encoder.set_output(transform="default")
    try:
        counts = np.ravel(encoder.fit_transform(values[:, None]).sum(axis=0))
    except TypeError as error:
        kinds = sorted({type(value).__name__ for value in values})
        raise ValueError(
            f"Column {column.name!r} of X holds values of type {' and '.join(kinds)}. "
            "Convert it to text or to numbers, or drop it."
        ) from error
    (rare,) = encoder.infrequent_categories_
    if rare is None:
        return encoder.categories_[0].tolist()
    if counts[-1] > len(values) / 2 and _are_numbers(values):
        return None
    return sorted(set(encoder.categories_[0]) - set(rare))


def positions(column: nw.Series[Any], known: list[Any]) -> np.ndarray:
    """Return each value's position in `known`: -1 if it has none, NaN if missing."""
    position, values = {value: i for i, value in enumerate(known)}, column.to_list()
    found = np.array([position.get(value, -1) for value in values], np.float64)
    found[column.is_null().to_numpy()] = np.nan
    if known and (found == -1).any():
        new = values[(found == -1).argmax()]
        if isinstance(new, str) != isinstance(known[0], str):
            raise ValueError(
                f"Column {column.name!r} of X holds {type(new).__name__} values such "
                f"as {new!r}, but in training had values such as {known[0]!r}. Give it "
                "the type that it had then."
            )
    return found


def numbers(column: nw.Series[Any]) -> np.ndarray:
    """Return the column as numbers, with times in seconds and NaN where missing."""
    dtype = column.dtype
    if dtype.is_float():
        return column.to_numpy()
    if dtype.is_integer() or dtype == nw.Boolean:
        return column.cast(nw.Float64).to_numpy()
    result = np.full(len(column), np.nan)
    present, column = ~column.is_null().to_numpy(), column.drop_nulls()
    if dtype in (nw.Datetime, nw.Date):
        result[present] = column.dt.timestamp("us").to_numpy() / 1e6
    elif dtype == nw.Duration:
        result[present] = column.dt.total_microseconds().to_numpy() / 1e6
    else:
        try:
            result[present] = [_number(value) for value in column.to_list()]
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Column {column.name!r} of X has type {column.to_native().dtype}, "
                f"where numbers were expected ({error}). Convert or drop it. A text "
                "column needs encoding='auto', and must have been text in training."
            ) from error
    return result


def _number(value: Any) -> float:
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if isinstance(value, date):
        return datetime.combine(value, time(), UTC).timestamp()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return np.nan if isinstance(value, str) and not value.strip() else float(value)


def _are_numbers(values: np.ndarray) -> bool:
    try:
        for value in values:
            _number(value)
    except (TypeError, ValueError):
        return False
    return True
