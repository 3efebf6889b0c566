"""Inferring what a column holds."""

from dataclasses import dataclass

import numpy as np

EPOCH_SECONDS = 1e9, 2.2e9
MIN_ID_ROWS = 500
MIN_SERIAL_UNIQUE_SHARE = 0.98
MAX_COUNTER_STEP = 10  # on average, from one serial number to the next


@dataclass(frozen=True)
class NumberRole:
    """What a numeric column may stand for. A plain quantity has none of these."""

    is_date: bool  # seconds since 1970
    is_counter: bool  # rises with time: finer timestamps, or serials with few skipped
    is_serial: bool  # whole numbers that hardly repeat, and are not dates
    may_be_id: bool  # whole numbers that repeat


def infer_number_role(values: np.ndarray) -> NumberRole:
    """Infer the role of a numeric column from its values, none of them missing."""
    low, high = values.min(), values.max()
    earliest, latest = EPOCH_SECONDS
    is_date = bool(earliest < low < high < latest)
    is_fine_timestamp = any(
        earliest * per_second < low < high < latest * per_second
        for per_second in (1e3, 1e6, 1e9)
    )
    may_be_id = is_serial = False
    if len(values) >= MIN_ID_ROWS and low < high and (values == np.floor(values)).all():
        may_be_id = len(np.unique(values)) < MIN_SERIAL_UNIQUE_SHARE * len(values)
        is_serial = not may_be_id and not is_date
    skips_few = is_serial and bool(high - low < MAX_COUNTER_STEP * len(values))
    return NumberRole(
        is_date=is_date,
        is_counter=is_fine_timestamp or skips_few,
        is_serial=is_serial,
        may_be_id=may_be_id,
    )
