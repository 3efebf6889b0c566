import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.metrics import (
    average_precision_score,
    log_loss,
    precision_score,
    recall_score,
)
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skimbal import FocalMLPClassifier, WeightedMLPClassifier
from skimbal._mlp.engine import Engine
from skimbal._mlp.sampling import sampled_epochs
from skimbal._utils.labels import Labels


@pytest.fixture(scope="module")
def split():
    X, y = make_classification(
        8000, 10, n_informative=5, weights=[0.95], random_state=1
    )
    return X[:4000], y[:4000], X[4000:], y[4000:]


def ranking(model, X, y):
    return average_precision_score(y, model.predict_proba(X)[:, 1])


def all_draws(schedule):
    epochs = list(schedule.epochs)
    return np.hstack([e.rows for e in epochs]), np.hstack(
        [e.importance_weights for e in epochs]
    )


@pytest.fixture
def batches(monkeypatch):
    """The features and weights of every call that the engine is given."""
    seen, train = [], Engine.train

    def spy(self, rows, X, codes, weights):
        seen.append((X.copy(), weights.copy(), self.ensemble().first_kernel, rows))
        return train(self, rows, X, codes, weights)

    monkeypatch.setattr(Engine, "train", spy)
    return seen


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_ranks_as_well_as_scikit_learns_network_however_the_rows_are_sorted(split):
    X, y, *test = split
    peer = ranking(MLPClassifier(max_iter=60, random_state=0).fit(X, y), *test)
    for rows in np.arange(len(y)), np.argsort(y):
        model = FocalMLPClassifier(random_state=0).fit(X[rows], y[rows])
        assert ranking(model, *test) > peer - 0.03


def test_a_seed_gives_one_model_and_no_global_seed_changes(rare):
    X, y = rare
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    first, same, other = (
        FocalMLPClassifier(random_state=seed).fit(X, y).decision_function(X)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, same)
    assert not np.allclose(first, other)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_losses_share_their_start_and_their_batches(rare, batches):
    FocalMLPClassifier(random_state=0).fit(*rare)
    n_calls = len(batches)
    WeightedMLPClassifier(random_state=0).fit(*rare)
    assert_array_equal(batches[0][2], batches[n_calls][2])
    for focal, weighted in zip(batches[:n_calls], batches[n_calls:], strict=False):
        assert_array_equal(focal[0], weighted[0])


def test_an_epoch_is_one_pass_over_the_rows_that_have_weight(batches):
    X, y = np.arange(1000.0)[:, None], np.arange(1000) % 10 == 0
    model = FocalMLPClassifier(max_epochs=3, encoding=None, early_stopping=False)
    model.fit(X, y, sample_weight=X[:, 0] >= 100)
    assert model.n_iter_ == len(batches) == 3
    for rows, weights, *_ in batches:
        assert_array_equal(np.sort(rows[:, 0]), X[100:, 0])
        assert_allclose(weights, 1)


@pytest.mark.parametrize("counts", [(990, 10), (500, 500), (900, 60, 37, 3), (3, 0, 9)])
@pytest.mark.parametrize(("ranking", "rtol"), [(None, 0.03), (np.sin, 0.05)])
def test_sampled_epochs_are_weighted_back_to_the_data(counts, ranking, rtol):
    codes = np.repeat(np.arange(len(counts)), counts)
    labels = Labels(np.arange(len(counts)), codes)
    schedule = sampled_epochs(
        labels.class_rows, labels.sizes, 256, ranking, np.random.default_rng(0)
    )
    rows, weights = all_draws(schedule)
    assert_allclose(np.bincount(rows, weights), len(rows) / len(codes), rtol=rtol)


def test_hard_negatives_are_all_trained_on(batches):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200_000, 3)), np.arange(200_000) < 100
    X[y, 0] += 4
    FocalMLPClassifier(early_stopping=False, random_state=0).fit(X, y)
    rows = np.concatenate([call[3] for call in batches])
    weights = np.concatenate([call[1][:, 0] for call in batches])
    assert len(np.unique(rows)) < len(X) / 4
    assert np.isin(np.flatnonzero(X[:, 0] > 3), rows).all()
    assert np.average(X[rows, 0], weights=weights) == pytest.approx(0, abs=0.03)


def test_the_epochs_grow_no_faster_than_the_rows():
    def per_row(n):
        labels = Labels.read(np.arange(n) < n // 10)
        return (
            sampled_epochs(
                labels.class_rows, labels.sizes, 256, None, None
            ).rows_per_epoch
            / n
        )

    assert (np.diff([per_row(10**k) for k in range(2, 8)]) < 0).all()


def test_members_hold_out_stratified_folds_but_no_tiny_class(batches):
    codes = np.repeat([0, 1, 2], [100, 10, 2])
    FocalMLPClassifier(max_epochs=1).fit(np.arange(112)[:, None], codes)
    ((_, weights, _, rows),) = batches
    held = weights[rows.argsort()] == 0
    assert_array_equal(held.sum(axis=1), codes < 2)
    assert_array_equal(held[codes == 1].sum(axis=0), 2)


def test_validation_curves_equal_scikit_learns_metrics(split):
    X, y, X_val, y_val = split
    weights = np.random.default_rng(0).uniform(size=len(y_val))
    model = FocalMLPClassifier(
        gamma=0, n_estimators=1, early_stopping=False, max_epochs=4
    )
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    p = model.predict_proba(X_val)[:, 1]
    expected = {
        "val_loss": log_loss(y_val, p, sample_weight=weights),
        "val_precision": precision_score(y_val, p > 0.5, sample_weight=weights),
        "val_recall": recall_score(y_val, p > 0.5, sample_weight=weights),
        "val_average_precision": average_precision_score(
            y_val, p, sample_weight=weights
        ),
    }
    assert model.best_epoch_ is None
    for name, value in expected.items():
        assert model.history_[name][-1] == pytest.approx(value, rel=1e-3)
        assert len(model.history_[name.removeprefix("val_")]) == 4


def test_early_stopping_refuses_to_learn_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 10)), rng.uniform(size=2000) < 0.1
    model = FocalMLPClassifier(max_epochs=500, random_state=0).fit(X[:1000], y[:1000])
    assert model.best_epoch_ + model.n_iter_no_change <= model.n_iter_ < 100
    constant = log_loss(y[1000:], np.full(1000, 0.1))
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < constant + 0.02


def test_a_pipeline_can_transform_the_validation_rows(split):
    X, y, X_val, y_val = split
    network = FocalMLPClassifier(encoding=None, random_state=0)
    with config_context(enable_metadata_routing=True):
        network.set_fit_request(X_val=True, y_val=True)
        steps = [("scale", StandardScaler()), ("mlp", network)]
        pipeline = Pipeline(steps, transform_input=["X_val"])
        pipeline.fit(X + 100, y, X_val=X_val + 100, y_val=y_val)
    assert network.history_["val_average_precision"].max() > 0.6


def test_partial_fit_learns_from_chunks_that_may_hold_one_class(split):
    X, y, *test = split
    model = WeightedMLPClassifier(random_state=0)
    model.partial_fit(X[y == 0][:500], y[y == 0][:500], classes=[0, 1])
    assert not model.predict(X).any()
    for rows in np.tile(np.arange(4000), 10).reshape(40, -1):
        model.partial_fit(X[rows], y[rows])
    whole = WeightedMLPClassifier(random_state=0).fit(X, y)
    assert ranking(model, *test) > ranking(whole, *test) - 0.05
    assert_allclose(model.class_weight_, whole.class_weight_, rtol=0.02)
    assert model.n_iter_ == 41


def test_partial_fit_goes_on_from_fit(split):
    X, y, *test = split
    model = FocalMLPClassifier(random_state=0).fit(X, y)
    before = ranking(model, *test)
    model.partial_fit(X[:200], y[:200])
    assert ranking(model, *test) == pytest.approx(before, abs=0.01)
    assert {len(curve) for curve in model.history_.values()} == {model.n_iter_}
    with pytest.raises(ValueError, match="cannot change between calls"):
        model.set_params(n_estimators=2).partial_fit(X, y)


def test_only_verbose_prints(rare, capfd):
    FocalMLPClassifier().fit(*rare)
    assert capfd.readouterr() == ("", "")
    FocalMLPClassifier(verbose=True).fit(*rare)
    assert "val_loss" in capfd.readouterr().err
