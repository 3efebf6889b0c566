"""From saved format 4 to format 5, one record at a time.

Each function takes a record's fields, in which inner records have been upgraded
already. A field that format 4 added may be absent, if the model was saved before that.
Each `get` then gives the value by which the model behaved.
"""

from collections.abc import Callable

import numpy as np

from skimbal._persistence.state import TAG, State, tagged, without


def from_format_4(state: State) -> State:
    """Upgrade every record in a fitted estimator's result."""
    if "hidden_layer_sizes" in state:
        state = state | {"column_kinds": None}
    if "_result" not in state:
        return state
    return state | {"_result": _upgraded(state["_result"])}


def _upgraded(plain: object) -> object:
    if type(plain) is tuple:
        return tuple(map(_upgraded, plain))
    if not (isinstance(plain, dict) and TAG in plain):
        return plain
    fields = {name: _upgraded(value) for name, value in without(plain, TAG).items()}
    if upgrade := UPGRADES.get(plain[TAG]):
        return upgrade(fields)
    return tagged(plain[TAG], **fields)


def _renamed(tag: str, **new_names: str) -> Callable[[State], State]:
    """Return the upgrade that gives a record another tag, and fields other names."""
    return lambda old: tagged(tag, **{new_names.get(k, k): v for k, v in old.items()})


# The encoder


def _feature_encoder(old: State) -> State:
    """Gather the calendar parts, the differences and the target statistics."""

    def derived(tag: str) -> list[State]:
        return [each for each in old.get("derivations", ()) if each[TAG] == tag]

    parts = tuple((each["column"], each["part"]) for each in derived("CalendarPart"))
    differences = tuple((each["start"], each["end"]) for each in derived("Gap"))
    extractors = []
    if parts or differences:
        extractors.append(tagged("DateFeatures", parts=parts, differences=differences))
    if statistics := tuple(derived("TargetStatistics")):
        extractors.append(tagged("TargetEncoder", statistics=statistics))
    return tagged(
        "FeatureEncoder",
        blocks=old["blocks"],
        means=old["centre"],
        sparse=old["sparse"],
        extractors=(*extractors, *derived("LegacyTextEncoder")),
        time_folds=old.get("periods"),
        directions=old.get("directions"),  # which `_fitted_mlp` takes out
    )


# The networks


def _ensemble(old: State) -> State:
    kernels = tuple(layer["kernel"] for layer in old["layers"])
    biases = tuple(layer["bias"] for layer in old["layers"])
    return tagged("Ensemble", kernels=kernels, biases=biases)


def _history(old: State) -> State:
    validation = without(old.get("validation") or {}, TAG)
    return without(old["training"], TAG) | {
        f"val_{k}": v for k, v in validation.items()
    }


def _fitted_mlp(old: State) -> State:
    encoder = old["model"]["encoder"]
    state = tagged(
        "TrainingState",
        **without(old, "model", "tally", "survey"),
        model=old["model"] | {"encoder": without(encoder, "directions")},
        class_totals=old["tally"]["totals"],
        n_rows=old["tally"]["n_rows"],
        monotonic_cst=encoder.get("directions"),
    )
    return tagged("FittedMLP", state=state, importances=old.get("survey"))


# The columns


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
        unit=old["unit"] or "",
        had_other_units=old["unit"] is None,
        takes_plain="" in dict(old.get("factors") or [("", 1)]),
        takes_durations=True,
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


# The discriminant


def _discriminant(old: State) -> State:
    """Drop the directions, which follow from the scalings."""
    return tagged("Discriminant", **without(old, "directions"))


def _deferred_covariance(old: State) -> State:
    """Drop the amount of shrinkage, which the discriminant has too."""
    to_mean = old["shrinkage"]["to_mean"]
    return tagged("DeferredCovariance", pooled=old["pooled"], shrinks_to_mean=to_mean)


# The tuner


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
    changed = {"columns": columns, "tuning": tuning}
    return tagged("TunedModel", **old | changed, trained_on=None)


UPGRADES: dict[str, Callable[[State], object]] = {
    "Bundles": _renamed("Groups", grouped="given"),
    "Scaled": _renamed("RobustScaler", spread="scale"),
    "Ramps": _renamed("PiecewiseLinear"),
    "Flags": _renamed("OneHot"),
    "Missing": _renamed("MissingIndicator"),
    "SparseScaled": _renamed("SparseScaler", unit="scale"),
    "Periods": _renamed("TimeFolds"),
    "LevelStatistics": _renamed(
        "TargetStatistics", strength="smoothing", clock="time_column", tallies="sums"
    ),
    "TextScore": _renamed(
        "LegacyTextEncoder", rarity="idf", slopes="coef", intercepts="intercept"
    ),
    "BlockEncoder": _feature_encoder,
    "RawEncoder": _renamed("IdentityEncoder"),
    "Ensemble": _ensemble,
    "Adam": lambda old: (old["mean"], old["square"]),
    "Muon": lambda old: (old["mean"],),
    "OptimizerState": _renamed("OptimizerState", gates="scales"),
    "History": _history,
    "Survey": _renamed(
        "Importances", sizes="by_class", totals="class_totals", raw_means="column_means"
    ),
    "TrainedModel": _fitted_mlp,
    "Schema": _schema,
    "Quantity": _numeric,
    "Date": _datetime,
    "LevelList": _renamed("Categorical", levels="categories"),
    "NumericCode": _renamed("NumericCategorical"),
    # The kinds of formats 1 and 2, which parsed nothing.
    "Number": _renamed("RawNumeric"),
    "Category": _renamed("LegacyCategorical", levels="categories"),
    "Discriminant": _discriminant,
    "DeferredCovariance": _deferred_covariance,
    "SparseRows": lambda old: (old["data"], old["indices"], old["indptr"]),
    "Threshold": _renamed("Rule", value="threshold"),
    "Offsets": lambda old: tagged("Rule", threshold=old["value"], positive=None),
    "Posterior": _renamed("Calibrator"),
    "CostColumns": _cost_columns,
    "HeldOut": _held_out,
    "Tuning": _tuning,
    "TunedModel": _tuned_model,
}
