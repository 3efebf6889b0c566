"""From each older saved format to the next.

A migration is a pure function of plain state. It names values by their tags and imports
none of their classes, so it stays right however those change.
"""

import numpy as np

from skimbal._persistence.format_4 import from_format_4
from skimbal._persistence.state import State, tagged, without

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
        return without(state, "curve_") | {"_curve_scores": scores}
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
    return without(state, *_FITTED_IN_FORMAT_2) | {"_result": result}


def _header(state: State) -> State:
    names = state.get("feature_names_in_")
    return tagged("Header", n_columns=state["n_features_in_"], names=names)


def _trained_model(state: State) -> State:
    gamma, scale, offsets = state["_output"]
    layers = tuple(tagged("Layer", kernel=k, bias=b) for k, b in state["_layers"])
    model = tagged(
        "Model",
        schema=_schema(state),
        encoder=_encoder(state["_encoding"], state["n_features_in_"]),
        ensemble=tagged("Ensemble", layers=layers),
        gamma=gamma,
        calibration=tagged("Calibration", scale=scale, offsets=offsets),
    )
    shift = np.log(state["class_weight_"]) * bool(state["prior_correction"])
    uncorrected = offsets + (np.diff(shift) if len(offsets) == 1 else shift)
    tally = tagged("Tally", totals=state["_totals"], n_rows=state["_n_rows"])
    return tagged(
        "TrainedModel",
        classes=state["classes_"],
        model=model,
        calibration=tagged("Calibration", scale=scale, offsets=uncorrected),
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
            tagged("Number") if found is None else tagged("Category", levels=(*found,))
            for found in state["_levels"]
        )
    return tagged(
        "Schema", header=_header(state), kinds=kinds, raw=not state["_encoded"]
    )


def _encoder(encoding: State | None, n_columns: int) -> State:
    if encoding is None:
        return tagged("RawEncoder", width=n_columns)
    dense, fill = encoding["dense"], encoding["fill"]
    at, low, high, median, spread = encoding["scaled"]
    scaled = tagged(
        "Scaled", columns=dense[at], low=low, high=high, median=median, spread=spread
    )
    at, low, high, _, _ = encoding["ramps"]
    at, n_bins = np.unique(at, return_counts=True)
    ramps = tagged(
        "Ramps", columns=dense[at], fill=fill[at], n_bins=n_bins, low=low, high=high
    )
    at, values = encoding["flags"]
    flags = tagged(
        "Flags", columns=dense[at], values=values, tolerances=1e-7 * np.abs(values)
    )
    missing = tagged("Missing", columns=dense[encoding["missing"]])
    blocks = tuple(b for b in (scaled, ramps, flags, missing) if len(b["columns"]))
    sparse = tagged("SparseScaled", columns=encoding["sparse"], unit=encoding["unit"])
    return tagged(
        "BlockEncoder", blocks=blocks, centre=encoding["centre"], sparse=sparse
    )


def _history(history: State) -> State:
    def curves(prefix: str) -> State:
        return tagged("Figures", **{name: history[prefix + name] for name in _FIGURES})

    validation = curves("val_") if "val_loss" in history else None
    return tagged("History", training=curves(""), validation=validation)


def _optimizer(arrays: tuple[tuple[np.ndarray, ...], ...], n_steps: int) -> State:
    """Name the arrays: each layer's kernel and bias, and then any gates."""
    parameters = []
    for value, average, mean, *square in arrays:
        moments = tagged("Muon", mean=mean)
        if square:
            moments = tagged("Adam", mean=mean, square=square[0])
        parameters.append(
            tagged("Parameter", value=value, average=average, moments=moments)
        )
    n_layers = len(parameters) // 2
    return tagged(
        "OptimizerState",
        kernels=tuple(parameters[0 : 2 * n_layers : 2]),
        biases=tuple(parameters[1 : 2 * n_layers : 2]),
        gates=tuple(parameters[2 * n_layers :]),
        n_steps=np.array(n_steps, np.float32),
    )


def _discriminant(state: State) -> State:
    return tagged(
        "Discriminant",
        classes=state["classes_"],
        header=_header(state),
        statistics=tagged("ClassStatistics", **state["_statistics"]),
        **{name: state[f"{name}_"] for name in _FISHER_FIELDS},
    )


def _tuned_model(state: State) -> State:
    """Take the options for the goal, since format 2 kept no other record of it."""
    classes, positive = state["classes_"], state["_positive"]
    options = {name: state[name] for name in _GOAL_OPTIONS}
    rule = tagged("Threshold", value=state["threshold_"], positive=positive)
    if positive is None:
        rule = tagged("Offsets", value=state["threshold_"])
    held_out = None
    if (old := state["_scored"]) is not None:
        held_out = tagged(
            "HeldOut",
            labels=tagged(
                "Labels", classes=classes, codes=old["codes"], weights=old["weights"]
            ),
            scores=old["scores"],
            positive=positive,
            fold_sizes=tuple(old["fold_sizes"]),
            rows=old["rows"],
            bundles=tagged("Bundles", ids=None, grouped=old["grouped"]),
            leaks=_leaks(state["cv"], old["rows"]),
        )
    tuning = tagged(
        "Tuning",
        rule=rule,
        held_out=held_out,
        objective=state["best_score_"],
        curve_objectives=state["_curve_scores"],
        fold_thresholds=state["fold_thresholds_"],
    )
    return tagged(
        "TunedModel",
        estimator=state["estimator_"],
        response=tagged(
            "Response",
            method=state["response_method_"],
            positive=positive,
            may_use_margins=state["response_method"] == "auto",
        ),
        goal=tagged("Goal", classes=classes, positive=positive, **options),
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


MIGRATIONS = (_from_format_1, _from_format_2, _from_format_3, from_format_4)
