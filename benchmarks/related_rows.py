"""Whether the tuner's claims hold on new rows, when the training rows are related."""

from dataclasses import dataclass

import _data
import numpy as np
import pandas as pd
from _common import mean, run, seconds
from scipy.special import expit
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_score, recall_score

from skimbal import FocalMLPClassifier, ThresholdTuner

N_ENTITIES, N_VISITS, N_NEW_ROWS, N_TRAITS = 1000, 4, 20_000, 8
MODELS = {
    "Network": lambda seed: FocalMLPClassifier(random_state=seed),
    "Forest": lambda seed: RandomForestClassifier(50, n_jobs=-1, random_state=seed),
}


@dataclass(frozen=True)
class Visits:
    """Entities that are each seen several times, and whose first trait is the risk."""

    who: np.ndarray
    traits: np.ndarray
    y: np.ndarray
    rng: np.random.Generator

    @classmethod
    def draw(cls, rng, n_entities, n_visits, kept):
        """A visit keeps its entity's label with probability `kept`, or draws anew."""
        traits = rng.normal(size=(n_entities, N_TRAITS))
        risk = expit(1.3 * traits[:, 0] - 3)
        who = rng.permutation(np.arange(n_entities).repeat(n_visits))
        shared, own = rng.random(n_entities) < risk, rng.random(len(who)) < risk[who]
        y = np.where(rng.random(len(who)) < kept, shared[who], own)
        return cls(who, traits[who], y.astype(int), rng)

    def noise(self, n_columns):
        return self.rng.normal(size=(len(self.y), n_columns))

    def by_entity(self, low, high):
        """Draw a whole number for each entity."""
        return self.rng.integers(low, high, self.who.max() + 1)[self.who]


def frame(*columns, **named):
    return pd.DataFrame(np.column_stack(columns)).add_prefix("x").assign(**named)


def logged_again(visits):
    delay = visits.rng.integers(600, size=len(visits.y))
    time = visits.by_entity(1_700_000_000, 1_730_000_000) + delay
    return frame(visits.traits, time=time, line=visits.rng.permutation(len(time)))


def exact_traits(visits):
    return np.column_stack([visits.traits, visits.noise(2)])


def rounded_traits(visits):
    return np.column_stack([visits.traits.round(1), visits.noise(2)])


def id_and_noisy_traits(visits):
    noisy = visits.traits + 0.3 * visits.noise(N_TRAITS)
    return frame(noisy, patient=visits.by_entity(0, 10**9))


def id_age_and_sex(visits):
    age, sex = (50 + 12 * visits.traits[:, 0]).round(), visits.traits[:, 1] > 0
    return frame(age, sex, visits.noise(4), patient=visits.by_entity(0, 10**9))


def noisy_traits_alone(visits):
    return visits.traits + 0.3 * visits.noise(N_TRAITS)


# Each sort of X, and the probabilities that a visit keeps its entity's label.
SORTS = {
    "Another time and row id (frame)": (logged_again, [1]),
    "Exact traits (array)": (exact_traits, [1, 0.8, 0.5]),
    "Rounded traits (array)": (rounded_traits, [1]),
    "Id and noisy traits (frame)": (id_and_noisy_traits, [1, 0.8, 0.5]),
    "Id, age and sex (frame)": (id_age_and_sex, [1, 0.8]),
    "Noisy traits alone (array)": (noisy_traits_alone, [1]),
}


def _claimed_and_true(model, make_X, kept, seed):
    rng = np.random.default_rng(seed)
    old = Visits.draw(rng, N_ENTITIES, N_VISITS, kept)
    new = Visits.draw(rng, N_NEW_ROWS, 1, kept)
    X, X_new, row = make_X(old), make_X(new), {}
    for name, groups in {
        "Found": None,
        "Given": old.who,
        "Off": np.arange(len(old.y)),
    }.items():
        tuner = ThresholdTuner(model, min_recall=0.8).fit(X, old.y, groups=groups)
        flagged, curve = tuner.predict(X_new), tuner.curve_
        point = np.count_nonzero(curve["threshold"][1:] >= tuner.threshold_)
        for rate, metric in ("recall", recall_score), ("precision", precision_score):
            row[f"{name}: claimed {rate}"] = curve[rate][point]
            row[f"{name}: true {rate}"] = metric(new.y, flagged, zero_division=0)
    return row


def claims(seeds=5):
    """Rates for min_recall=0.8: with no groups, the true ones, and one for each row."""
    for sort, (make_X, shares) in SORTS.items():
        for kept in shares:
            for name, make in MODELS.items():
                runs = [
                    _claimed_and_true(make(s), make_X, kept, s) for s in range(seeds)
                ]
                yield {"Rows": sort, "Label kept": kept, "Model": name} | mean(runs)


def _shops(rng, n_shops, risk, attributes):
    """Return 20,000 payments, whose labels follow from their shop's `risk`."""
    shop = rng.integers(n_shops, size=20_000)
    X = frame(rng.normal(size=(len(shop), 4)), attributes[shop], shop=shop)
    y = (rng.random(len(shop)) < risk[shop]).astype(int)
    return _data.DataSet("", X.astype({"shop": str}), y).random_split(0.5)


def signal(seeds=3):
    """Average precision where an id is signal, with and without finding groups."""
    n = 1000
    cases = {
        "A merchant that is always fraudulent": lambda rng: (
            rng.random(n) < 0.05,
            np.empty((n, 0)),
        ),
        "The same, with its category": lambda rng: (
            rng.random(n) < 0.05,
            rng.integers(12, size=(n, 1)),
        ),
        "A risky postcode, with its coordinates": lambda rng: (
            expit(rng.normal(-3.5, 2, n)),
            rng.normal(size=(n, 2)),
        ),
    }
    for name, draw in cases.items():
        runs = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            split, row = _shops(rng, n, *draw(rng)), {}
            for title, groups in ("Default", None), ("Off", np.arange(len(split.y))):
                model = MODELS["Network"](seed).fit(split.X, split.y, groups=groups)
                scores = model.decision_function(split.X_test)
                row[title] = average_precision_score(split.y_test, scores)
            runs.append(row)
        yield {"Id": name} | mean(runs)


def _guarantee_holds(rng, sizes, shared, model):
    """Tune on scores that are N(2y, 1), of which a group has the variance `shared`."""
    who = np.arange(len(sizes)).repeat(sizes)
    y = (rng.random(len(sizes)) < 0.15)[who]
    noise = shared**0.5 * rng.normal(size=len(sizes))[who]
    X = (2 * y + noise + (1 - shared) ** 0.5 * rng.normal(size=len(y)))[:, None]
    holds = {}
    for name, limit in {
        "min_recall": 0.8,
        "min_precision": 0.6,
        "max_fpr": 0.05,
        "max_alert_rate": 0.1,
    }.items():
        tuner = ThresholdTuner(model, confidence=0.9, **{name: limit})
        try:
            cut = tuner.fit(X, y, groups=who).threshold_
        except ValueError:  # no claim was made
            holds[name] = np.nan
            continue
        cut = (np.log(cut / (1 - cut)) - model.intercept_[0]) / model.coef_[0, 0]
        recall, fpr = norm.sf(cut, 2), norm.sf(cut)
        alert_rate = 0.15 * recall + 0.85 * fpr
        holds[name] = {
            "min_recall": recall >= limit,
            "min_precision": 0.15 * recall / alert_rate >= limit,
            "max_fpr": fpr <= limit,
            "max_alert_rate": alert_rate <= limit,
        }[name]
    return {name: float(value) for name, value in holds.items()}


def coverage(seeds=1000):
    """How often a limit with confidence=0.9 holds, when held-out rows are in groups."""
    model = FrozenEstimator(LogisticRegression().fit([[0], [1]], [False, True]))
    sizes = {
        "4": lambda rng, n: np.full(n, 4),
        "1 to 11": lambda rng, n: rng.integers(1, 12, n),
        "Log-normal": lambda rng, n: np.ceil(rng.lognormal(1, 1, n)).astype(int),
    }
    for n_groups in 200, 2000:
        for name, draw in sizes.items():
            for shared in 0, 0.6, 1:
                rngs = map(np.random.default_rng, range(seeds))
                runs = [
                    _guarantee_holds(rng, draw(rng, n_groups), shared, model)
                    for rng in rngs
                ]
                row = {"Groups": n_groups, "Rows a group": name, "Shared": shared}
                yield row | mean(runs)


def overhead():
    """The time to find related rows, beside that of a default network's fit."""
    from skimbal._columns.schema import Table
    from skimbal._groups.cells import Cells
    from skimbal._groups.related import find_related_rows
    from skimbal._utils.labels import Labels

    sets = [*map(_data.table_split, _data.table_names()), *_data.numeric_sets()]
    for n_entities in 500, 25_000, 250_000:
        visits = Visits.draw(np.random.default_rng(0), n_entities, N_VISITS, 1)
        sets.append(_data.DataSet("Visits", exact_traits(visits), visits.y))
    for data in sets:
        X, y = data.X, data.y
        table, labels = Table.from_training_data(X), Labels.read(y)
        find = seconds(lambda: find_related_rows(Cells.from_table(table), labels, None))  # noqa: B023
        fit = seconds(lambda: MODELS["Network"](0).fit(X, y), 2)  # noqa: B023
        row = {"Data": data.name, "Rows": len(y), "Finding, ms": 1000 * find}
        yield row | {"Fit, ms": 1000 * fit, "Share": find / fit}


PARTS = claims, signal, coverage, overhead

if __name__ == "__main__":
    run(__doc__, PARTS)
