"""`monotonic_cst` holds at every input, on data that pulls the other way."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

from skimbal import FocalMLPClassifier, WeightedMLPClassifier

SMALL = {"hidden_layer_sizes": (16, 8), "n_estimators": 2, "random_state": 0}
SIGNS = {"debt": 1, "income": -1, "shop": 1, "day": 1, "late": -1}
FAR = np.geomspace(1e-3, 1e300, 200)


@pytest.fixture(scope="module")
def table():
    """Each constrained column has waves, spikes or levels that a free model follows."""
    rng, n = np.random.default_rng(0), 3000
    X = pd.DataFrame(
        {
            "debt": np.where(rng.random(n) < 0.1, 0.5, rng.normal(size=n)),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "shop": rng.integers(60, size=n),
            "day": 1.7e9 + 86_400 * rng.integers(300, size=n),
            "late": rng.integers(2, size=n),
            "free": rng.normal(size=n),
            "till": rng.integers(60, size=n),
        }
    )
    z = X.debt + np.sin(4 * X.debt) - 3 * (X.debt == 0.5) - X.income.fillna(-2)
    z += 2 * (X.shop % 3 == 0) + 2 * (X.day // 86_400 % 7 == 0) + X.late
    z += 2 * np.abs(X.free) + 2 * (X.till % 5 == 0)
    return X, z + rng.logistic(size=n) > 6


def steps(score, X, column):
    """Return how some rows' scores change as a column rises, near and far."""
    seen = X[column].dropna().to_numpy()
    dense = np.linspace(seen.min(), seen.max(), 200)
    grid = np.unique(np.r_[-FAR, FAR, seen[:200], dense])
    rows = X.loc[X.index[:12].repeat(len(grid))].assign(**{column: np.tile(grid, 12)})
    return np.diff(np.reshape(score(rows), (12, -1)))


def assert_monotonic(score, X):
    for column, sign in SIGNS.items():
        assert (sign * steps(score, X, column)).min() >= 0, column


@pytest.fixture(scope="module")
def model(table):
    return FocalMLPClassifier(monotonic_cst=SIGNS, **SMALL).fit(*table)


def test_a_free_model_breaks_every_direction(table):
    free = FocalMLPClassifier(**SMALL).fit(*table)
    for column, sign in SIGNS.items():
        assert (sign * steps(free.decision_function, table[0], column)).min() < -0.001


def test_the_directions_hold_and_the_rest_is_learned(model, table):
    X, y = table
    assert_monotonic(model.decision_function, X)
    assert_monotonic(lambda rows: model.predict_proba(rows)[:, 1], X)
    allowed = X.debt - X.income.fillna(-2) + 2 * X.free.abs() + 2 * (X.till % 5 == 0)
    learned = model.decision_function(X)
    assert roc_auc_score(y, learned) > roc_auc_score(y, allowed) - 0.02
    assert steps(model.decision_function, X, "debt").sum(axis=1).min() > 1
    free = steps(model.decision_function, X, "free")
    assert free.min() < -0.01 < 0.01 < free.max()
    # A missing income stands outside the order, as a risk of its own.
    gaps, median = (model.decision_function(X.assign(income=v)) for v in (np.nan, 0))
    assert (gaps - median).mean() > 0.5


def test_they_hold_after_saving_more_training_and_export(model, table):
    X, _ = table
    later = pickle.loads(pickle.dumps(model))
    for _ in range(3):
        later.partial_fit(X, X.debt < -1)
    assert_monotonic(later.decision_function, X)
    exported = model.to_keras()
    change = steps(lambda rows: exported(rows.to_numpy(float))[:, 1], X, "debt")
    assert change.min() > -1e-14


@pytest.mark.parametrize("sizes", [(), (1,), (5, 3, 2)])
def test_they_hold_for_any_layers_without_an_encoding(sizes):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    model = WeightedMLPClassifier(
        monotonic_cst=[-1, 0], encoding=None, hidden_layer_sizes=sizes, random_state=0
    ).partial_fit(X, X.a + X.b > 1, classes=[False, True])
    for _ in range(20):
        model.partial_fit(X, X.a + X.b > 1)
    moved = [model.decision_function(X.assign(a=a)) for a in np.linspace(-99, 99, 50)]
    assert np.diff(moved, axis=0).max() <= 0


def test_they_hold_for_columns_that_stay_sparse():
    X = sparse.random_array((1000, 300), density=0.05, rng=0, format="csr")
    y = X[:, :10].sum(axis=1) > 0.5
    signs = np.pad([-1, 1], (0, 298))
    model = FocalMLPClassifier(monotonic_cst=signs, **SMALL).fit(X, y)
    for column in 0, 1:
        rows = np.repeat(X[:5].toarray(), 41, axis=0)
        rows[:, column] = np.tile(np.linspace(-2, 2, 41), 5)
        change = np.diff(model.decision_function(sparse.csr_array(rows)).reshape(5, -1))
        assert (signs[column] * change).min() >= 0
    assert change.sum() > 1


def test_every_form_of_the_option_gives_one_model(model, table):
    X, y = table
    by_position = [SIGNS.get(name, 0) for name in X]
    for form in np.array(by_position, float), pd.Series(SIGNS)[::-1]:
        other = FocalMLPClassifier(monotonic_cst=form, **SMALL).fit(X, y)
        assert_array_equal(other.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    ("option", "n_classes", "message"),
    [
        ({"kind": 1}, 2, "column 'kind', which is read as category"),
        ({"note": -1}, 2, "column 'note', which is read as text"),
        ({"x": 1}, 3, r"two classes, but y has 3.*\['x'\]"),
        ({"y": 1}, 2, r"names \['y'\], which X lacks"),
        ({"x": 2}, 2, "has 2 for column 'x'"),
        ({"x": "up"}, 2, "has 'up' for column 'x'"),
        ([1, 0], 2, "each of the 3 columns"),
    ],
)
def test_a_constraint_without_meaning_is_refused(option, n_classes, message):
    row = np.arange(120)
    notes = [f"about the item w{i % 31} and the w{i % 47}" for i in row]
    X = pd.DataFrame({"x": row, "kind": np.where(row % 2, "a", "b"), "note": notes})
    with pytest.raises(ValueError, match=message):
        FocalMLPClassifier(monotonic_cst=option).fit(X, row % n_classes)


def test_it_cannot_change_between_chunks(model, table):
    later = pickle.loads(pickle.dumps(model)).set_params(monotonic_cst=None)
    with pytest.raises(ValueError, match=r"monotonic_cst.* cannot change"):
        later.partial_fit(*table)


class Trained(Exception):
    """Stands in for the training that follows the checks."""


class Untrainable(np.random.RandomState):
    """A `random_state` that ends a fit as soon as it is drawn from."""

    def randint(self, *args, **kwargs):
        raise Trained


def patients(n_cases=150, n_controls=1500, effect=1.0, seed=0):
    """Cases are older and less fit than controls, and sort before them."""
    is_case = np.arange(n_cases + n_controls) < n_cases
    X = np.random.default_rng(seed).normal(effect * is_case[:, None] * [1, -1, 0])
    X = pd.DataFrame(X, columns=["age", "fitness", "noise"])
    return X, np.where(is_case, "case", "control")


def is_refused(signs, X, y, **params):
    model = FocalMLPClassifier(monotonic_cst=signs, random_state=Untrainable())
    with pytest.raises((Trained, ValueError), match=r"^$|clearly oppose") as error:
        model.fit(X, y, **params)
    return error.type is ValueError


def test_signs_meant_for_a_rare_first_class_are_refused_with_a_remedy():
    X, y = patients()
    model = FocalMLPClassifier(monotonic_cst={"age": 1, "fitness": -1}, **SMALL)
    remedy = r"flip the signs to \{'age': -1, 'fitness': 1\}, or fit on y == 'case'"
    with pytest.raises(ValueError, match=remedy):
        model.fit(X, y)
    scores = model.fit(X, y == "case").decision_function(X)
    assert roc_auc_score(y == "case", scores) > 0.8


def test_they_are_refused_in_every_form_of_the_data():
    X, y = patients()
    gaps = X.mask(np.random.default_rng(0).random(X.shape) < 0.5)
    assert is_refused({"age": 1}, gaps, y)
    assert is_refused([1, 0, 0], sparse.csr_array(X.where(X > 1.5, 0)), y)
    with pytest.raises(ValueError, match="clearly oppose"):
        FocalMLPClassifier(monotonic_cst={"age": 1}).partial_fit(X, y, np.unique(y))
    assert is_refused({"age": 1}, X, y, sample_weight=np.where(y == "case", 10, 1))
    X, y = patients(300, 300)
    assert is_refused({"age": 1}, X, y, sample_weight=np.where(y == "case", 1, 99))


def test_other_signs_are_left_alone():
    X, y = patients()
    assert not is_refused({"age": -1}, X, y)
    assert not is_refused({"age": 1, "fitness": 1}, X, y)
    assert not is_refused({"age": 1, "noise": 1}, X, y)
    assert not is_refused({"age": -1}, X, y == "case")
    assert not is_refused({"age": 1}, *patients(300, 300))
    assert not is_refused({"age": 1}, *patients(3000, 30_000, effect=0.15))
    assert not is_refused({"age": 1}, *patients(5, 50, effect=3))
    assert not is_refused({"age": 1}, X.assign(age=1.0), y)
    assert not is_refused({"age": 1}, X.assign(age=X.age.mask(y == "case")), y)
    only_young_cases = (y == "control") | (X.age < 0.5)
    assert not is_refused({"age": 1}, X, y, sample_weight=only_young_cases)


@pytest.mark.parametrize("form", ["plain", "binary", "weighted", "repeated"])
def test_noise_raises_no_alarm(form):
    for seed in range(50):
        X, y = patients(15, 200, effect=0, seed=seed)
        weights = np.exp(2 * X.noise) if form == "weighted" else None
        if form == "binary":
            X = X.assign(age=1.0 * (X.age > 2))
        if form == "repeated":
            X, y = X.loc[X.index.repeat(8)], y.repeat(8)
        assert not is_refused({"age": 1}, X, y, sample_weight=weights)
