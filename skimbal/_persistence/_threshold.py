"""Format 4's records of the tuner.

Format 5 has one `Rule` for `Threshold` and `Offsets`, and renames `Posterior` to
`Calibrator`. `Margins` and `CostColumn` become fields of the records that held them,
and `Budget` is computed when it is needed.
"""

from collections.abc import Callable

import numpy as np

from skimbal._persistence.state import State, tagged, without


def _threshold(old: State) -> State:
    return tagged("Rule", threshold=old["value"], positive=old["positive"])


def _offsets(old: State) -> State:
    return tagged("Rule", threshold=old["value"], positive=None)


def _calibrator(old: State) -> State:
    return tagged("Calibrator", **old)


def _cost_columns(old: State) -> State:
    return tagged(
        "CostColumns",
        names=tuple(column["name"] for column in old["each"]),
        kinds=tuple(column["kind"] for column in old["each"]),
        amounts=tuple(column["amounts"] for column in old["each"]),
    )


def _held_out(old: State) -> State:
    margins = old.get("margins") or {"values": None, "ends": None}
    return tagged(
        "HeldOut",
        **{"costs": None, "by_members": False} | without(old, "bundles", "margins"),
        groups=old["bundles"],
        margins=margins["values"],
        saturation=margins["ends"],
    )


def _tuning(old: State) -> State:
    return tagged(
        "Tuning",
        rule=old["rule"],
        held_out=old["held_out"],
        score=old["objective"],
        curve_scores=old["curve_objectives"],
        fold_thresholds=old["fold_thresholds"],
        on_margins=old.get("on_margins", False),
        calibrator=old.get("calibration"),
        is_calibration=old.get("calibrating"),
        unlabelled=old.get("unlabelled"),
    )


def _tuned_model(old: State) -> State:
    """Give any unlabelled rows their costs, which format 4 kept only as columns."""
    columns = old.get("columns") or _cost_columns({"each": ()})
    tuning = old["tuning"]
    if tuning["unlabelled"] is not None and tuning["calibrator"] is not None:
        amounts = dict(zip(columns["names"], columns["amounts"], strict=True))
        given = (old["goal"]["costs"][error] for error in ("fp", "fn"))
        shape = tuning["unlabelled"]["scores"].shape
        fp, fn = (np.full(shape, amounts.get(cost, cost), np.float64) for cost in given)
        costs = tagged("RowCosts", fp=fp, fn=fn)
        tuning = tuning | {"unlabelled": tuning["unlabelled"] | {"costs": costs}}
    return tagged("TunedModel", **old | {"columns": columns, "tuning": tuning})


UPGRADES: dict[str, Callable[[State], object]] = {
    "Threshold": _threshold,
    "Offsets": _offsets,
    "Posterior": _calibrator,
    "CostColumns": _cost_columns,
    "HeldOut": _held_out,
    "Tuning": _tuning,
    "TunedModel": _tuned_model,
}
