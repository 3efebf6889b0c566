"""The saved form of an estimator, and the migrations from older forms.

An estimator's result is saved as plain state: dicts, tuples, arrays and text. A typed
value becomes a dict of its fields, under a tag that `saved_as` gave its class. So a
file names no private class or module, and those may move.

To change the fields of a saved value, add a migration to `_MIGRATIONS` and a fixture to
``tests/saved``. A migration takes one format's state and returns the next one's.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

# What is read from a file has no type until `load` has given it one.
State: TypeAlias = dict[str, Any]
Value = TypeVar("Value", bound=type)

_TAG = "saved_as"
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def saved_as(tag: str) -> Callable[[Value], Value]:
    """Let a dataclass or a named tuple be saved, under a tag that never changes."""

    def register(cls: Value) -> Value:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def save(attributes: State) -> State:
    """Return an estimator's attributes as plain state, in the current format."""
    state = {**attributes, "_format_version": FORMAT_VERSION}
    if "_result" in state:
        state["_result"] = _to_plain(state["_result"])
    return state


def load(state: State, estimator_name: str) -> State:
    """Return an estimator's attributes from its state, in any format so far."""
    version = state["_format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {estimator_name} was saved in format {version}, but this release "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skimbal."
        )
    state = _without(state, "_format_version")
    for migrate in _MIGRATIONS[version - 1 :]:
        state = migrate(state)
    if "_result" in state:
        state["_result"] = _from_plain(state["_result"])
    return state


def _to_plain(value: object) -> object:
    if tag := _TAGS.get(type(value)):
        names = getattr(value, "__match_args__", ())  # those of its fields
        return _value(tag, **{name: _to_plain(getattr(value, name)) for name in names})
    if type(value) is tuple:
        return tuple(map(_to_plain, value))
    return value


def _from_plain(plain: object) -> object:
    if isinstance(plain, dict) and _TAG in plain:
        fields = _without(plain, _TAG).items()
        return _CLASSES[plain[_TAG]](**{name: _from_plain(v) for name, v in fields})
    if type(plain) is tuple:
        return tuple(map(_from_plain, plain))
    return plain


def _value(tag: str, **fields: object) -> State:
    """Return the plain state of a typed value."""
    return {_TAG: tag, **fields}


def _without(state: State, *names: str) -> State:
    return {name: value for name, value in state.items() if name not in names}


# Format 1 to format 2


def _from_format_1(state: State) -> State:
    """Let an encoding mix dense and sparse columns, and drop a tuner's curve."""
    if old := state.get("_encoding"):
        every, none = np.arange(state["n_features_in_"]), np.arange(0)
        blank: State = dict.fromkeys(["fill", "missing", "centre", "unit"], none)
        blank |= {"scaled": (none,) * 5, "ramps": (none,) * 5, "flags": (none,) * 2}
        dense, sparse = (none, every) if old["sparse"] else (every, none)
        return state | {"_encoding": blank | old | {"dense": dense, "sparse": sparse}}
    if "curve_" in state:
        curve = state["curve_"]
        scores = None if curve is None else curve["score"]
        return _without(state, "curve_") | {"_curve_scores": scores}
    return state


# Format 2 to format 3

_FISHER_FIELDS = (
    *("priors", "xbar", "covariance", "shrinkage", "coef", "intercept"),
    *("scalings", "directions", "explained_variance_ratio"),
)
_GOAL_OPTIONS = (
    *("threshold", "scoring", "costs", "confidence"),
    *("min_precision", "min_recall", "max_fpr", "max_alert_rate"),
)
_FIGURES = ("loss", "precision", "recall", "average_precision")
_FITTED_IN_FORMAT_2 = (
    *("classes_", "n_features_in_", "feature_names_in_"),
    *("_encoded", "_levels", "_encoding", "_layers", "_output", "_optimizer", "_seed"),
    *("_totals", "_n_rows", "class_weight_", "history_", "best_epoch_", "n_iter_"),
    *("_statistics", "means_", *(f"{name}_" for name in _FISHER_FIELDS)),
    *("estimator_", "response_method_", "pos_label_", "threshold_", "best_score_"),
    *("fold_thresholds_", "_positive", "_scored", "_curve_scores"),
)


def _from_format_2(state: State) -> State:
    """Gather a fitted estimator's attributes into one result, and add a new option."""
    if "hidden_layer_sizes" in state:
        state = state | {"categorical_features": None}
    if "_layers" in state:
        result = _trained_model(state)
    elif "_statistics" in state:
        result = _discriminant(state)
    elif "_scored" in state:
        result = _tuned_model(state)
    else:
        return state
    return _without(state, *_FITTED_IN_FORMAT_2) | {"_result": result}


def _header(state: State) -> State:
    names = state.get("feature_names_in_")
    return _value("Header", n_columns=state["n_features_in_"], names=names)


def _trained_model(state: State) -> State:
    gamma, scale, offsets = state["_output"]
    layers = tuple(_value("Layer", kernel=k, bias=b) for k, b in state["_layers"])
    model = _value(
        "Model",
        schema=_schema(state),
        encoder=_encoder(state["_encoding"], state["n_features_in_"]),
        ensemble=_value("Ensemble", layers=layers),
        gamma=gamma,
        calibration=_value("Calibration", scale=scale, offsets=offsets),
    )
    shift = np.log(state["class_weight_"]) * bool(state["prior_correction"])
    uncorrected = offsets + (np.diff(shift) if len(offsets) == 1 else shift)
    tally = _value("Tally", totals=state["_totals"], n_rows=state["_n_rows"])
    return _value(
        "TrainedModel",
        classes=state["classes_"],
        model=model,
        calibration=_value("Calibration", scale=scale, offsets=uncorrected),
        class_weight=state["class_weight_"],
        history=_history(state["history_"]),
        best_epoch=state["best_epoch_"],
        seed=state["_seed"],
        tally=tally,
        optimizer=state["_optimizer"] and _optimizer(*state["_optimizer"]),
    )


def _schema(state: State) -> State:
    kinds = None
    if state["_levels"] is not None:
        kinds = tuple(
            _value("Number") if found is None else _value("Category", levels=(*found,))
            for found in state["_levels"]
        )
    return _value(
        "Schema", header=_header(state), kinds=kinds, raw=not state["_encoded"]
    )


def _encoder(encoding: State | None, n_columns: int) -> State:
    if encoding is None:
        return _value("RawEncoder", width=n_columns)
    dense, fill = encoding["dense"], encoding["fill"]
    at, low, high, median, spread = encoding["scaled"]
    scaled = _value(
        "Scaled", columns=dense[at], low=low, high=high, median=median, spread=spread
    )
    at, low, high, _, _ = encoding["ramps"]
    at, n_bins = np.unique(at, return_counts=True)
    ramps = _value(
        "Ramps", columns=dense[at], fill=fill[at], n_bins=n_bins, low=low, high=high
    )
    at, values = encoding["flags"]
    flags = _value(
        "Flags", columns=dense[at], values=values, tolerances=1e-7 * np.abs(values)
    )
    missing = _value("Missing", columns=dense[encoding["missing"]])
    blocks = tuple(b for b in (scaled, ramps, flags, missing) if len(b["columns"]))
    sparse = _value("SparseScaled", columns=encoding["sparse"], unit=encoding["unit"])
    return _value(
        "BlockEncoder", blocks=blocks, centre=encoding["centre"], sparse=sparse
    )


def _history(history: State) -> State:
    def curves(prefix: str) -> State:
        return _value("Figures", **{name: history[prefix + name] for name in _FIGURES})

    validation = curves("val_") if "val_loss" in history else None
    return _value("History", training=curves(""), validation=validation)


def _optimizer(arrays: tuple[tuple[np.ndarray, ...], ...], n_steps: int) -> State:
    """Name the arrays: each layer's kernel and bias, and then any gates."""
    parameters = []
    for value, average, mean, *square in arrays:
        moments = _value("Muon", mean=mean)
        if square:
            moments = _value("Adam", mean=mean, square=square[0])
        parameters.append(
            _value("Parameter", value=value, average=average, moments=moments)
        )
    n_layers = len(parameters) // 2
    return _value(
        "OptimizerState",
        kernels=tuple(parameters[0 : 2 * n_layers : 2]),
        biases=tuple(parameters[1 : 2 * n_layers : 2]),
        gates=tuple(parameters[2 * n_layers :]),
        n_steps=np.array(n_steps, np.float32),
    )


def _discriminant(state: State) -> State:
    return _value(
        "Discriminant",
        classes=state["classes_"],
        header=_header(state),
        statistics=_value("ClassStatistics", **state["_statistics"]),
        **{name: state[f"{name}_"] for name in _FISHER_FIELDS},
    )


def _tuned_model(state: State) -> State:
    """Take the options for the goal, since format 2 kept no other record of it."""
    classes, positive = state["classes_"], state["_positive"]
    options = {name: state[name] for name in _GOAL_OPTIONS}
    rule = _value("Threshold", value=state["threshold_"], positive=positive)
    if positive is None:
        rule = _value("Offsets", value=state["threshold_"])
    held_out = None
    if (old := state["_scored"]) is not None:
        held_out = _value(
            "HeldOut",
            labels=_value(
                "Labels", classes=classes, codes=old["codes"], weights=old["weights"]
            ),
            scores=old["scores"],
            positive=positive,
            fold_sizes=tuple(old["fold_sizes"]),
            rows=old["rows"],
            bundles=_value("Bundles", ids=None, grouped=old["grouped"]),
            leaks=_leaks(state["cv"], old["rows"]),
        )
    tuning = _value(
        "Tuning",
        rule=rule,
        held_out=held_out,
        objective=state["best_score_"],
        curve_objectives=state["_curve_scores"],
        fold_thresholds=state["fold_thresholds_"],
    )
    return _value(
        "TunedModel",
        estimator=state["estimator_"],
        response=_value(
            "Response",
            method=state["response_method_"],
            positive=positive,
            may_use_margins=state["response_method"] == "auto",
        ),
        goal=_value("Goal", classes=classes, positive=positive, **options),
        tuning=tuning,
    )


def _leaks(cv: object, rows: np.ndarray | None) -> bool:
    """Return whether a listed split trained on its held-out rows, or repeated them."""
    if rows is None or not isinstance(cv, list | tuple) or len(cv) != 1:
        return False
    train = np.asarray(cv[0][0])
    trained = np.flatnonzero(train) if train.dtype == bool else train
    return len(np.setdiff1d(rows, trained)) < len(rows)


# Format 3 to format 4


def _from_format_3(state: State) -> State:
    """Add the networks' new option. The new fields of saved values have defaults."""
    return state | {"monotonic_cst": None} if "hidden_layer_sizes" in state else state


_MIGRATIONS = (_from_format_1, _from_format_2, _from_format_3)
FORMAT_VERSION = len(_MIGRATIONS) + 1
