"""What each mechanism is worth, on the data where it should matter.

Each seed is fitted with and without the mechanism, on the same rows. A cell has the
mean with it, the mean without it, and their difference ± its standard error over seeds.
A difference of exactly zero means that the mechanism does not act on that set.
"""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache, partial
from unittest.mock import patch

import _data
import numpy as np
import pandas as pd
from _common import PLAIN_RECIPE, fit, mean_and_error, run, score
from explanations import against_mean_features, agreement, rows_of_each_class
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from skimbal import FocalMLPClassifier, ThresholdTuner
from skimbal._mlp import engine
from skimbal._mlp.deeplift import two_group_multipliers
from skimbal._mlp.initialization import DEFAULT_GAINS
from skimbal._mlp.sampling import sampled_epochs
from skimbal._mlp.state import Parameter


def _nothing(*args):
    return None


def _unranked_epochs(class_rows, n_distinct, batch_size, hardness, rng):
    return sampled_epochs(class_rows, n_distinct, batch_size, None, rng)


def _one_group_multipliers(model, reference, by_group, outputs):
    """With all columns in the first group, its multipliers are plain DeepLIFT's."""
    together = np.stack([by_group.sum(axis=0), np.zeros_like(by_group[0])])
    found = two_group_multipliers(model, reference, together, outputs)
    return (own[[0, 0]] for own in found)


def _adam_parameter(value, muon=False, from_value=Parameter.from_value):
    return from_value(value)


# For each mechanism, the private names to replace so as to take it out.
PATCHES = {
    "hard_negatives": {"_mlp.sampling.sampled_epochs": _unranked_epochs},
    "z_score_start": {"_mlp.fit.univariate_scales": _nothing},
    "short_fit_gains": {"_mlp.initialization.SHORT_FIT_GAINS": DEFAULT_GAINS},
    "pairs": {"_encoding.selection._select_pairs": lambda *_: []},
    "ordered_statistics": {"_encoding.selection._time_column_for": _nothing},
    "two_groups": {"_mlp.explain.two_group_multipliers": _one_group_multipliers},
    "counts": {
        "_mlp.estimator.expand_counts": _nothing,
        "tuner.expand_counts": _nothing,
    },
    "bins": {"_encoding.fit.MAX_BINS": 1},
    "spikes": {"_encoding.one_hot._spikes": lambda _: np.empty(0)},
    "feature_scales": {
        "_mlp.optimizer.SCALE_RATE_FACTOR": 0.0,
        # The factor is compiled in, so these fits need a cache of their own.
        "_mlp.engine._compile": cache(engine._compile.__wrapped__),
    },
    "muon": {"_mlp.state.Parameter.from_value": _adam_parameter},
}


def without(mechanism, measure):
    """Return a function that calls `measure` with a mechanism taken out."""

    def patched(*args):
        with ExitStack() as stack:
            for target, replacement in PATCHES[mechanism].items():
                stack.enter_context(patch(f"skimbal.{target}", replacement))
            return measure(*args)

    return patched


def paired(title, names, seeds, measure, changed):
    """Yield each set's row and their mean, for two functions of a name and a seed."""

    def cells(kept, removed):
        return {
            metric: f"{kept[metric].mean():.4f} / {removed[metric].mean():.4f} "
            f"({mean_and_error(kept[metric] - removed[metric])})"
            for metric in kept
        }

    all_kept, all_removed = [], []
    for name in names:
        runs = [(measure(name, seed), changed(name, seed)) for seed in range(seeds)]
        kept, removed = (pd.DataFrame(list(own)) for own in zip(*runs, strict=True))
        all_kept.append(kept)
        all_removed.append(removed)
        yield {title: name} | cells(kept, removed)
    if len(names) > 1:
        means = (sum(own) / len(names) for own in (all_kept, all_removed))
        yield {title: "Mean"} | cells(*means)


def ablate(mechanism, title, names, seeds, measure):
    return paired(title, names, seeds, measure, without(mechanism, measure))


# Measurements, each a function of a set's name and a seed


def _test_scores(network, split):
    p = network.predict_proba(split.X_test)
    return score(split.y_test, p) | {
        "Log loss": metrics.log_loss(split.y_test, p[:, 1].astype(float)),
        "F1": metrics.f1_score(split.y_test, network.predict(split.X_test)),
    }


def _network(split, seed, **options):
    network = FocalMLPClassifier(random_state=seed, **options)
    return _test_scores(fit(network, split), split)


def _fold(data, seed):
    """Give each seed a fold of its own. The first three are the other benchmarks'."""
    return data.folds(seed // 3)[seed % 3]


def on_fold(name, seed, **options):
    return _network(_fold(_data.numeric_set(name), seed), seed, **options)


def on_extreme_fold(name, seed):
    return _network(_fold(_data.numeric_set(name, "extreme", np.inf), seed), seed)


def on_scaled_fold(name, seed, **options):
    split = _fold(_data.numeric_set(name), seed)
    scale = StandardScaler().fit(split.X).transform
    split = replace(split, X=scale(split.X), X_test=scale(split.X_test))
    return _network(split, seed, **options)


def on_few_rows(name, seed, n_rows, n_noise_columns=0):
    data = _data.numeric_set(name)
    noise = np.random.default_rng(seed).normal(size=(len(data.y), n_noise_columns))
    data = replace(data, X=np.hstack([data.X, noise]))
    return _network(data.random_split(n_rows, seed), seed)


def on_table(name, seed):
    return _network(_data.table_split(name), seed)


# Several parts compare with the default network on the development sets.
_default_on_fold = cache(on_fold)


def _on_development_sets(mechanism, seeds):
    changed = without(mechanism, on_fold)
    return paired(
        "Development set", _data.set_names(), seeds, _default_on_fold, changed
    )


@lru_cache(maxsize=1)
def _shapley_case(name, seed):
    split = _fold(_data.numeric_set(name), seed)
    network = fit(FocalMLPClassifier(random_state=seed), split)
    size, rng = min(40, split.y_test.sum()), np.random.default_rng(seed)
    rows = rows_of_each_class(split.X_test, split.y_test, size, rng)
    return network, rows, against_mean_features(network, rows)


def explained(name, seed):
    network, rows, shapley = _shapley_case(name, seed)
    return agreement(network.explain(rows)["values"], shapley)


def _counted(name, seed):
    """Return a split of "table: columns" with distinct training rows, and counts."""
    table, columns = name.split(": ")
    whole = _data.table_split(table)
    X = pd.get_dummies(whole.X[columns.split(", ")].astype(str), dtype=float).to_numpy()
    split = _data.DataSet(name, X, whole.y).random_split(0.5, seed)
    labelled = np.column_stack([split.X, split.y])
    rows, counts = np.unique(labelled, axis=0, return_counts=True)
    return replace(split, X=rows[:, :-1], y=rows[:, -1].astype(int)), counts


def network_on_counts(name, seed):
    split, counts = _counted(name, seed)
    network = FocalMLPClassifier(random_state=seed)
    return _test_scores(network.fit(split.X, split.y, sample_weight=counts), split)


def tuner_on_counts(name, seed, make):
    split, counts = _counted(name, seed)
    tuner = ThresholdTuner(make(random_state=seed), random_state=seed)
    tuner.fit(split.X, split.y, sample_weight=counts)
    limited = tuner.retune(min_recall=0.8).predict(split.X_test)
    return {
        "F1": metrics.f1_score(split.y_test, tuner.predict(split.X_test)),
        "Recall, for min_recall=0.8": metrics.recall_score(split.y_test, limited),
        "Its precision": metrics.precision_score(split.y_test, limited),
    }


# Parts


def hard_negatives(seeds=6):
    """Hard-negative mining, against even draws within the majority class."""
    on = partial(ablate, "hard_negatives", seeds=seeds)
    yield from on("Rare class", ["credit_fraud_rounded"], measure=on_extreme_fold)
    tables = _data.CREDITCARD, "talkingdata_clicks", "hotel_noshow"
    yield from on("Table", tables, measure=on_table)
    yield from _on_development_sets("hard_negatives", seeds)


def z_score_start(seeds=10):
    """Feature scales that start from univariate z-scores, against an even start."""
    on = partial(ablate, "z_score_start", seeds=seeds)
    names = "us_crime", "coil_2000", "polish_bankruptcy", "optical_digits"
    names += "sick_euthyroid", "satimage", "bank_marketing"
    yield from on("400 rows", names, measure=partial(on_few_rows, n_rows=400))
    names = "sick_euthyroid", "wilt", "abalone"
    noisy = partial(on_few_rows, n_rows=500, n_noise_columns=100)
    yield from on("500 rows, 100 noise columns", names, measure=noisy)


def short_fit_gains(seeds=9):
    """A short fit's own initial weights, with encoding=None, against the usual ones."""
    names = (
        "us_crime",
        "sick_euthyroid",
        "wilt",
        "optical_digits",
        "wine_quality",
        "pc1",
    )
    fits = {
        "Plain recipe": PLAIN_RECIPE,
        "5 epochs": {"encoding": None, "max_epochs": 5},
    }
    for title, settings in fits.items():
        measure = partial(on_scaled_fold, **settings)
        yield from ablate("short_fit_gains", title, names, seeds, measure)


def pairs(seeds=4):
    """Target encoding of pairs of columns, against that of single columns only."""
    return ablate("pairs", "Table", _data.table_names(), seeds, on_table)


def ordered_statistics(seeds=4):
    """Ordered target statistics, against out-of-fold ones."""
    names = list(filter(_data.is_in_time_order, _data.table_names()))
    return ablate("ordered_statistics", "Table", names, seeds, on_table)


def two_groups(seeds=6):
    """Shapley values of two groups of columns in `explain`, against plain DeepLIFT."""
    narrow = "abalone", "give_me_some_credit", "mammography", "wilt", "wine_quality"
    narrow += ("yeast_me2",)
    wide = "satimage", "sick_euthyroid", "polish_bankruptcy"
    yield from ablate("two_groups", "Against exact values", narrow, seeds, explained)
    yield from ablate("two_groups", "Against sampled values", wide, seeds, explained)


def counts(seeds=6):
    """A table of counts expanded into rows, against taking the counts as weights."""
    names = (
        "vehicle_claims_fraud: Fault",
        "vehicle_claims_fraud: Fault, BasePolicy",
        "kick: WheelType, Auction, VehicleAge",
        "census_income_kdd: education, sex",
        "census_income_kdd: education, sex, major_occupation_code",
    )
    measures = {
        "Network": network_on_counts,
        "Tuned network": partial(tuner_on_counts, make=FocalMLPClassifier),
        "Tuned logistic regression": partial(tuner_on_counts, make=LogisticRegression),
    }
    for title, measure in measures.items():
        yield from ablate("counts", title, names, seeds, measure)


def bins(seeds=9):
    """The piecewise-linear encoding, against scaled values alone."""
    return _on_development_sets("bins", seeds)


def spikes(seeds=9):
    """Indicators for a number's unusually frequent values, against none."""
    return _on_development_sets("spikes", seeds)


def feature_scales(seeds=9):
    """Learned feature scales, against scales that stay where they start."""
    return _on_development_sets("feature_scales", seeds)


def muon(seeds=9):
    """Muon, against AdamW at the same learning rate."""
    return _on_development_sets("muon", seeds)


def options(seeds=9):
    """The default options, against one change at a time."""
    for change in [
        {"n_estimators": 1},
        {"dropout": 0, "weight_decay": 0},
        {"gamma": 0},
        {"gamma": 5},
        {"early_stopping": False},
        {"hidden_layer_sizes": (64, 32)},
    ]:
        title = "Default / " + ", ".join(f"{k}={v}" for k, v in change.items())
        changed = partial(on_fold, **change)
        yield from paired(title, _data.set_names(), seeds, _default_on_fold, changed)


PARTS = [
    hard_negatives,
    z_score_start,
    short_fit_gains,
    pairs,
    ordered_statistics,
    two_groups,
    counts,
    bins,
    spikes,
    feature_scales,
    muon,
    options,
]

if __name__ == "__main__":
    run(__doc__, PARTS)
