"""What a numeric column may stand for besides a quantity."""

from dataclasses import asdict

import numpy as np
import pytest

from skimbal._columns.inference import infer_number_role

ROWS = np.arange(1000.0)
SECONDS = 1.7e9 + 3600 * ROWS
CASES = {
    "fractions": (ROWS + 0.5, set()),
    "one value": (SECONDS[:1], set()),
    "constant": (np.full(1000, 7.0), set()),
    "too few rows": (ROWS[:499], set()),
    "row numbers": (ROWS, {"is_serial", "is_counter"}),
    "scattered serial numbers": (ROWS * 11, {"is_serial"}),
    "repeated integers": (ROWS % 900, {"may_be_id"}),
    "repeated fractions": (ROWS % 900 + 0.5, set()),
    "seconds": (SECONDS, {"is_date"}),
    "a few seconds": (SECONDS[:2], {"is_date"}),
    "repeated seconds": (SECONDS.repeat(2), {"is_date", "may_be_id"}),
    "milliseconds": (SECONDS * 1e3, {"is_counter", "is_serial"}),
    "a few nanoseconds": (SECONDS[:9] * 1e9, {"is_counter"}),
}


@pytest.mark.parametrize(("values", "expected"), CASES.values(), ids=CASES)
def test_a_role_is_inferred(values, expected):
    role = asdict(infer_number_role(values))
    assert {name for name, holds in role.items() if holds is True} == expected
