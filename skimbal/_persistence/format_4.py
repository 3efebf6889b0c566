"""From saved format 4 to format 5, one record at a time.

Each function takes a record's fields, in which inner records have been upgraded
already. A field that format 4 added may be absent, if the model was saved before that.
"""

from collections.abc import Callable

from skimbal._persistence import _columns, _fisher, _threshold
from skimbal._persistence.state import TAG, State, tagged, without


def from_format_4(state: State) -> State:
    """Upgrade every record in a fitted estimator's result."""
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
        extractors=(*extractors, *derived("TextEncoder")),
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
        "TextEncoder", rarity="idf", slopes="coef", intercepts="intercept"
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
    **_columns.UPGRADES,
    **_fisher.UPGRADES,
    **_threshold.UPGRADES,
}
