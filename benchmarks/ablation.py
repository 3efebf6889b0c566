"""What each default of FocalMLPClassifier is worth on the binary sets.

Run ``python -m benchmarks.ablation``. A part that is no option is patched out.
"""

from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

from benchmarks._common import data_sets, run_parts
from benchmarks.quality import evaluate
from skimbal import FocalMLPClassifier
from skimbal._encoding import numbers
from skimbal._encoding.profile import Profile
from skimbal._mlp.train import engine, fitting, optimizer
from skimbal._mlp.train.state import Adam, Muon

OPTIONS = {
    "Defaults": {},
    "gamma=0": {"gamma": 0},
    "gamma=5": {"gamma": 5},
    "n_estimators=1": {"n_estimators": 1},
    "hidden_layer_sizes=(64, 32)": {"hidden_layer_sizes": (64, 32)},
    "early_stopping=False": {"early_stopping": False},
    "dropout=0, weight_decay=0": {"dropout": 0, "weight_decay": 0},
}
PATCHES = {
    "No bins": patch.object(numbers, "MAX_BINS", 1),
    "No spike flags": patch.object(Profile, "spikes", lambda _: []),
    "No pilot": patch.object(
        fitting, "likeness", lambda _, rng, rows: rng.random(len(rows))
    ),
    "No gates": patch.object(optimizer, "GATE_SPEED", 0.0),
    "AdamW in place of Muon": patch.object(Muon, "at_rest", Adam.at_rest),
}


def ablation():
    """One change at a time."""
    sets = list(data_sets("binary"))
    for name in OPTIONS | PATCHES:
        make = partial(FocalMLPClassifier, **OPTIONS.get(name, {}))
        if name in ("No gates", "AdamW in place of Muon"):  # they patch traced code
            engine._compile.cache_clear()
        with PATCHES.get(name, nullcontext()):
            results = evaluate(make, sets)
        yield {
            "Change": name,
            **results[["Average precision", "ROC AUC", "Brier"]].mean(),
        }


if __name__ == "__main__":
    run_parts(__doc__, ablation)
